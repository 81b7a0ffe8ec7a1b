//! Who may allocate where, and how fast.

mod file;
mod listed;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use file::CallersFile;
pub use listed::Listed;
use muster_model::allocation::{Failure, FailureKind};
use muster_model::flow::Flow;
use muster_model::validation::quoted;
use muster_net::Caller;
use muster_net::text_files::FileError;
use prometheus::Registry;
use tokio::time::Instant;

/// The label of those that the file does not list.
const UNLISTED: &str = "(unlisted)";
const WARNING_INTERVAL: Duration = Duration::from_secs(1);

/// The default lets every trusted certificate do everything.
///
/// In its methods, no caller means a call from within this process.
#[derive(Clone, Default)]
pub struct Callers(Option<Arc<CallersFile>>);

#[derive(Clone)]
pub enum Access {
    Unrestricted,
    Listed(Arc<Listed>),
    Unlisted,
}

impl Callers {
    /// Follows the file from now on. `prefix` begins the names of its metrics.
    pub fn open(path: &Path, prefix: &str, registry: &Registry) -> Result<Self, FileError> {
        Ok(Self(Some(CallersFile::open(path, prefix, registry)?)))
    }

    pub fn access(&self, caller: Option<&Caller>) -> Access {
        // A replica has checked its own caller. So has an API server, whose listener vouches for nobody.
        let caller = caller.filter(|it| !it.is_replica() && !it.issuer().is_empty());
        let Some((file, caller)) = self.0.as_ref().zip(caller) else { return Access::Unrestricted };
        let listed = file.listed.read();
        let first = listed.iter().find(|it| it.rule.matches(caller.identity(), caller.issuer()));
        first.cloned().map_or(Access::Unlisted, Access::Listed)
    }

    /// For a call whose body is not yet read. It counts toward its caller's rate, and then `take` decides.
    pub fn admit<T>(
        &self,
        caller: Option<&Caller>,
        take: impl FnOnce(Flow) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let (access, now) = (self.access(caller), Instant::now());
        let refusal = match &access {
            Access::Listed(listed) if !listed.take_turn(now) => {
                listed.count(FailureKind::RateLimited.as_str());
                let (name, rate) = (quoted(&listed.rule.name), listed.rule.rate.unwrap_or_default());
                Failure::new(
                    FailureKind::RateLimited,
                    format!("caller {name} is above its rate of {rate} calls a second"),
                )
            }
            Access::Unlisted => unlisted(caller),
            Access::Listed(listed) => {
                return take(listed.flow).inspect_err(|it| listed.count(it.kind.as_str()));
            }
            Access::Unrestricted => return take(access.flow(caller)),
        };
        if let Some(file) = &self.0 {
            if refusal.kind == FailureKind::Denied {
                file.requests.with_label_values(&[UNLISTED, refusal.kind.as_str()]).inc();
            }
            let mut last = file.last_warning.lock();
            if last.is_none_or(|it| now - it >= WARNING_INTERVAL) {
                *last = Some(now);
                tracing::warn!(
                    caller = caller.map(Caller::identity),
                    cause = refusal.message,
                    "refused a caller"
                );
            }
        }
        Err(refusal)
    }

    pub fn authorize(&self, caller: Option<&Caller>, namespace: &str) -> Result<(), Failure> {
        match self.access(caller) {
            Access::Unlisted => Err(unlisted(caller)),
            Access::Listed(listed) if !listed.rule.allows(namespace) => {
                let message = format!(
                    "caller {} may not use namespace {}",
                    quoted(&listed.rule.name),
                    quoted(namespace)
                );
                Err(Failure::new(FailureKind::Denied, message))
            }
            Access::Listed(_) | Access::Unrestricted => Ok(()),
        }
    }

    /// Why the file is not in force as it stands.
    pub fn problem(&self) -> Option<String> {
        self.0.as_ref()?.problem.lock().clone()
    }
}

impl Access {
    pub fn allows(&self, namespace: &str) -> bool {
        match self {
            Self::Unrestricted => true,
            Self::Listed(listed) => listed.rule.allows(namespace),
            Self::Unlisted => false,
        }
    }

    /// All the certificates that one rule matches are one flow. Without a rule, each identity is.
    pub fn flow(&self, caller: Option<&Caller>) -> Flow {
        match (self, caller) {
            (Self::Listed(listed), _) => listed.flow,
            (_, Some(caller)) => Flow::of(&[b"caller", caller.identity().as_bytes(), caller.issuer()]),
            (_, None) => Flow::default(),
        }
    }
}

impl PartialEq for Access {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Listed(own), Self::Listed(other)) => Arc::ptr_eq(own, other),
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

fn unlisted(caller: Option<&Caller>) -> Failure {
    let (identity, issuer) = caller.map(|it| (it.identity(), it.issuer())).unwrap_or_default();
    let issuer = String::from_iter(issuer.iter().map(|byte| format!("{byte:02x}")));
    Failure::new(
        FailureKind::Denied,
        format!("no listed caller has the name {identity:.300} and the issuer {issuer}"),
    )
}
