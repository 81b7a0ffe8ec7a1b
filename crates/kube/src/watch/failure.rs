//! The ways in which a listing or a watch fails.

use std::time::Duration;

use kube::core::Status;

use crate::error::root_cause;

#[derive(Debug, Clone, thiserror::Error)]
#[error(transparent)]
pub struct WatchError(pub(super) Failure);

impl WatchError {
    /// Whether the API server answered that this client has no right to the resource.
    pub fn is_forbidden(&self) -> bool {
        matches!(self.0, Failure::Forbidden(_))
    }
}

#[derive(Debug, Clone, thiserror::Error)]
pub(super) enum Failure {
    #[error("the API server no longer has the revision that was last read")]
    Expired,
    #[error("the API server is at an earlier revision than was last read, as after a restore of etcd")]
    Restored,
    #[error("cannot read a change: {0}")]
    Unreadable(String),
    #[error("the API server is throttling requests")]
    Throttled,
    #[error("the watch was cut: {0}")]
    Cut(String),
    #[error("the API server was silent for {0:.0?}")]
    Silent(Duration),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    Other(String),
}

impl Failure {
    /// Whether changes were missed, which only a new listing makes up for.
    pub(super) fn is_gap(&self) -> bool {
        matches!(self, Self::Expired | Self::Restored | Self::Unreadable(_))
    }

    /// A healthy cluster has a few of these.
    pub(super) fn is_routine(&self) -> bool {
        matches!(self, Self::Expired | Self::Throttled | Self::Cut(_))
    }
}

impl From<&Status> for Failure {
    fn from(status: &Status) -> Self {
        match status.code {
            403 => Self::Forbidden(status.message.clone()),
            404 => Self::Other(
                "the API server does not know this resource; install the CRDs that `muster crds` prints"
                    .into(),
            ),
            410 => Self::Expired,
            429 => Self::Throttled,
            code if status.message.is_empty() => Self::Other(format!("the API server answered {code}")),
            _ => Self::Other(status.message.clone()),
        }
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::from(&*status),
            error => Self::Other(root_cause(&error)),
        }
    }
}
