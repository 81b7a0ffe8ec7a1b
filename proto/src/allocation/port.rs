//! What a call goes through, whichever protocol it came by.

use std::convert::Infallible;
use std::future::ready;
use std::mem::take;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use axum::routing::{MethodRouter, post_service};
use futures::future::BoxFuture;
use http::{Extensions, HeaderMap, StatusCode};
use muster_model::allocation::Failure;
use muster_model::request::AllocationRequest;
use tonic::{Code, Status};

use super::admission::admit;
use super::budget::{Budget, Share};
use super::service::{Call, Reply, Service};
use super::{header_names, headers};
use crate::protocol::{error_response, is_grpc};
use crate::trace::{self, CallSpan, Outcome};

/// What the calls of one port share.
pub(super) struct Port {
    pub(super) service: Arc<dyn Service>,
    pub(super) budget: Budget,
}

/// How Allocate's request is read and its reply written.
pub(super) trait Protocol: 'static {
    /// The answer to a request that is not one of this protocol's calls, or asks for a feature that it lacks.
    fn unsupported(_service: &dyn Service, _headers: &HeaderMap) -> Option<Response> {
        None
    }

    fn read(
        share: &mut Share<'_>,
        headers: &HeaderMap,
        body: Body,
        warnings: &mut Vec<String>,
    ) -> impl Future<Output = Result<AllocationRequest, Failure>> + Send;

    fn respond(reply: Reply) -> Response;
}

/// A call that the service has in hand. It can stay so for minutes, so nothing is kept of reading it.
pub(super) struct Answering<'a> {
    reply: BoxFuture<'a, Reply>,
    span: CallSpan,
    warnings: Vec<String>,
    _share: Share<'a>,
}

impl Port {
    pub(super) fn new(service: Arc<dyn Service>) -> Arc<Self> {
        Arc::new(Self { service, budget: Budget::default() })
    }

    pub(super) fn route<P: Protocol>(self: &Arc<Self>) -> MethodRouter {
        let port = self.clone();
        post_service(tower::service_fn(move |request| {
            let port = port.clone();
            async move {
                let mut answering = match Box::pin(port.begin::<P>(request)).await {
                    Ok(answering) => answering,
                    Err(refusal) => return Ok::<_, Infallible>(*refusal),
                };
                Ok(P::respond(answering.reply().await))
            }
        }))
    }

    async fn begin<P: Protocol>(&self, request: Request) -> Result<Answering<'_>, Box<Response>> {
        let (mut parts, body) = request.into_parts();
        if let Some(refusal) = P::unsupported(&*self.service, &parts.headers) {
            return Err(refusal.into());
        }
        let body = admit(&*self.service, &mut parts, body).await.map_err(|refusal| P::respond(*refusal))?;
        let (mut share, mut warnings) = (self.budget.share(), Vec::new());
        let request = P::read(&mut share, &parts.headers, body, &mut warnings).await;
        Ok(ask(&*self.service, share, request, warnings, parts.headers, parts.extensions))
    }
}

pub(super) fn no_route(headers: &HeaderMap) -> Response {
    if is_grpc(headers) {
        return Status::unimplemented("no such method").into_http();
    }
    let message = "no such path; allocate with POST /gameserverallocation";
    error_response(Code::NotFound, StatusCode::NOT_FOUND, message)
}

/// Asks the service, if the request is valid and there is room for it.
pub(super) fn ask<'a>(
    service: &'a dyn Service,
    mut share: Share<'a>,
    request: Result<AllocationRequest, Failure>,
    mut warnings: Vec<String>,
    mut headers: HeaderMap,
    extensions: Extensions,
) -> Answering<'a> {
    let span = trace::incoming(&headers);
    let call = request.and_then(|request| {
        warnings.extend(header_names::check(&headers, |name| service.maps_header(name))?);
        share.hold(&request)?;
        Ok(Call {
            request,
            timeout: headers::timeout_in(&headers)?,
            idempotency_key: headers::take_idempotency_key(&mut headers)?,
            attempt: headers::take_attempt(&mut headers)?,
            headers,
            extensions,
        })
    });
    let reply = match call {
        Ok(call) => service.allocate(call),
        Err(failure) => {
            service.count_refusal(failure.kind);
            Box::pin(ready(Reply { outcome: Err(failure), headers: HeaderMap::new() }))
        }
    };
    if !service.keeps_headers() {
        share.give_back_headers();
    }
    Answering { reply, span, warnings, _share: share }
}

impl Answering<'_> {
    /// With its headers completed.
    pub(super) async fn reply(&mut self) -> Reply {
        let mut reply = trace::within(&self.span, &mut self.reply).await;
        match &mut reply.outcome {
            Ok(allocation) => self.warnings.extend(take(&mut allocation.warnings)),
            Err(failure) => headers::set_reason(&mut reply.headers, failure.kind),
        }
        headers::add_warnings(&mut reply.headers, &self.warnings);
        let outcome =
            reply.outcome.as_ref().map_or_else(|it| Outcome::Refused(it.kind), |_| Outcome::Allocated);
        self.span.finish(outcome, &reply.headers);
        reply
    }
}
