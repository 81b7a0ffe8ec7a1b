//! Passes multi-cluster requests on to a gateway.

use std::error::Error;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use muster_model::allocation::{Allocation, Failure, FailureKind};
use muster_model::attempt::Attempt;
use muster_model::validation::Invalid;
use muster_net::{Address, Channel, ClientSecurity, SendError};
use muster_proto::allocation::header_names::{CLUSTER, POLICY, RELAYED, REQUEST_ID};
use muster_proto::allocation::{
    self, Answer, CONSTRAINTS, Call, CallError, ConcurrencyLimit, PREFERENCES, WAIT, WaitTimes,
    attempt_header, key_header, routing_headers, wait_in,
};
use muster_proto::peer::retry_unsent;
use tokio::time::{Instant, timeout_at};

/// The gateway's own report of a timeout says more than ours, so it gets time to arrive.
const GRACE: Duration = Duration::from_millis(250);
const MAX_CALLS: usize = 10_000;

pub(super) struct Relay {
    gateway: Option<Channel>,
    calls: ConcurrencyLimit,
}

impl Relay {
    pub(super) fn new(gateway: Option<(Address, ClientSecurity)>) -> Self {
        Self {
            gateway: gateway.map(|(address, security)| Channel::new(address, security)),
            calls: ConcurrencyLimit::new(MAX_CALLS, "already wait for the gateway"),
        }
    }

    /// What makes the call a gateway's to route, if anything does.
    pub(super) fn cause(&self, call: &Call) -> Option<String> {
        if call.request.multi_cluster.is_some() {
            return Some("multiClusterSetting.enabled".into());
        }
        let preference = first_sent(call, PREFERENCES).filter(|_| self.gateway.is_some());
        first_sent(call, CONSTRAINTS).or(preference).map(|name| format!("header {name}"))
    }

    /// For a call that this agent serves by itself.
    pub(super) fn warning(call: &Call) -> Option<String> {
        let Some(name) = first_sent(call, PREFERENCES) else {
            return first_sent(call, &[WAIT]).map(|name| {
                format!("skipped header {name}: only a gateway lets a call wait, and this is an agent")
            });
        };
        Some(format!("skipped header {name}: this is one cluster's agent, with no --gateway"))
    }

    pub(super) async fn pass_on(
        &self,
        call: &Call,
        attempt: &Attempt,
        cause: &str,
        route: &mut HeaderMap,
    ) -> Result<Allocation, Failure> {
        let refusal = |reason| Failure::from(Invalid::new(cause, reason));
        if call.headers.contains_key(RELAYED) {
            return Err(refusal("an agent passed this on to an agent; its --gateway must name a gateway"));
        }
        let gateway = self.gateway.as_ref().ok_or_else(|| {
            refusal("this is one cluster's agent; send this to a gateway, or start the agent with --gateway")
        })?;
        let _permit = self.calls.try_acquire(attempt.flow)?;
        let answer = ask(gateway, call, attempt).await;
        let headers = match &answer {
            Ok(answer) => &answer.headers,
            Err(error) => error.status.metadata().as_ref(),
        };
        for name in [CLUSTER, POLICY, REQUEST_ID] {
            route.extend(headers.get(&name).map(|value| (name, value.clone())));
        }
        answer.map(|answer| answer.allocation).map_err(failure)
    }
}

fn first_sent<'a>(call: &Call, names: &[&'a str]) -> Option<&'a str> {
    let has_text = |value: &HeaderValue| !value.as_bytes().trim_ascii().is_empty();
    names.iter().copied().find(|name| call.headers.get_all(*name).iter().any(has_text))
}

async fn ask(gateway: &Channel, call: &Call, attempt: &Attempt) -> Result<Answer, CallError> {
    // The gateway refuses a wait that cannot be read.
    let wait = wait_in(&call.headers).ok().flatten().unwrap_or_default();
    let deadline = Instant::now() + WaitTimes::new(wait, call.timeout).total;
    let mut headers = HeaderMap::from_iter([(RELAYED, HeaderValue::from_static("true"))]);
    for name in routing_headers() {
        headers.extend(
            call.headers.get_all(name).iter().map(|value| (HeaderName::from_static(name), value.clone())),
        );
    }
    // The gateway sees only this agent, so the key carries its caller within it, and the attempt that caller's issuer.
    headers
        .extend(attempt.key.into_iter().flat_map(|keyed| [key_header(keyed.key), attempt_header(attempt)]));
    let own_error = |kind, message| CallError { status: tonic::Status::unknown(message), reason: Some(kind) };
    let unreachable =
        |cause| own_error(FailureKind::Unavailable, format!("cannot reach the gateway: {cause}"));
    let try_once = || async {
        let connected = timeout_at(deadline, gateway.connect()).await;
        let connection = connected
            .map_err(|_| unreachable("no connection within the deadline".into()))?
            .map_err(|error| unreachable(error.to_string()))?;
        let sent =
            allocation::allocate(connection, &call.request, deadline - Instant::now(), headers.clone());
        timeout_at(deadline + GRACE, sent).await.unwrap_or_else(|_| {
            gateway.reset();
            Err(own_error(FailureKind::TimedOut, "the gateway did not answer".into()))
        })
    };
    retry_unsent(try_once, |answer| answer.as_ref().is_err_and(|error| SendError::never_sent(&error.status)))
        .await
}

fn failure(CallError { status, reason }: CallError) -> Failure {
    let message = status.message();
    match reason {
        Some(kind) => Failure::new(kind, message),
        // It may have allocated, and this is the kind that says so.
        None if status.source().is_some() && !SendError::never_sent(&status) => {
            Failure::new(FailureKind::TimedOut, format!("the gateway did not answer: {message}"))
        }
        None => Failure::new(FailureKind::Unavailable, format!("the gateway failed: {message}")),
    }
}
