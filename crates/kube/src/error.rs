//! What a failed call means, and above all whether it may have written anything.

use std::error::Error;

use kube::core::Status;

/// After any error but `Unknown`, nothing was written.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ApiError {
    #[error("the object has changed, or exists already")]
    Conflict,
    #[error("the object does not exist")]
    NotFound,
    #[error("the API server refused: {0}")]
    Refused(String),
    /// The wait that the API server asked for is over.
    #[error("the API server is throttling requests")]
    Throttled,
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
    /// A write may have been committed, or may be yet.
    #[error("no clear answer from the API server: {0}")]
    Unknown(String),
}

pub fn classify(error: kube::Error) -> ApiError {
    match error {
        kube::Error::Api(status) => classify_answer(*status),
        kube::Error::BuildRequest(error) => ApiError::Refused(error.to_string()),
        error if is_unsent(&error) => ApiError::Unreachable(root_cause(&error)),
        error => ApiError::Unknown(root_cause(&error)),
    }
}

fn classify_answer(status: Status) -> ApiError {
    match status.code {
        404 if is_absent(&status) => ApiError::NotFound,
        409 if matches!(&*status.reason, "Conflict" | "AlreadyExists") => ApiError::Conflict,
        // These say nothing of the object, and any other would fare the same.
        401 | 404 => ApiError::Unreachable(status.message),
        429 => ApiError::Throttled,
        400..500 if status.code != 408 => ApiError::Refused(status.message),
        500 if is_too_large(&status.message) => ApiError::Refused(status.message),
        // Admission comes before storage.
        500 if status.message.contains("failed calling webhook") => ApiError::Refused(status.message),
        _ => ApiError::Unknown(status.message),
    }
}

/// If the API server answered.
pub fn status_code(error: &kube::Error) -> Option<u16> {
    if let kube::Error::Api(status) = error { Some(status.code) } else { None }
}

/// The API server's message, or else the root cause.
pub fn describe(error: &kube::Error) -> String {
    if let kube::Error::Api(status) = error { status.message.clone() } else { root_cause(error) }
}

/// Whether an object does not exist. A 404 that names none is about the path, or comes from a proxy.
pub fn is_absent(status: &Status) -> bool {
    status.reason == "NotFound" && status.details.as_ref().is_some_and(|details| !details.name.is_empty())
}

/// Whether an object is too large to store. That is a 500, which otherwise may hide a commit.
pub fn is_too_large(message: &str) -> bool {
    // etcd's own refusal, and that of the API server's client for it.
    ["request is too large", "trying to send message larger than max"].iter().any(|it| message.contains(it))
}

/// Whether a request failed before it had a connection, so that no server can have seen it.
fn is_unsent(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Auth(_))
        || std::iter::successors(error.source(), |&error| error.source())
            .filter_map(|error| error.downcast_ref())
            .any(hyper_util::client::legacy::Error::is_connect)
}

/// The innermost cause, which is the one that tells people what to do.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_errors_that_may_hide_a_commit_are_unknown() {
        let cases = [
            (422, "invalid", false),
            (429, "slow down", false),
            (500, r#"Internal error occurred: failed calling webhook "guard.example.com""#, false),
            (500, "rpc error: trying to send message larger than max (2400000 vs. 2097152)", false),
            (500, "etcdserver: request timed out", true),
            (408, "timeout", true),
            (504, "timeout", true),
        ];
        for (code, message, want) in cases {
            let error = classify(kube::Error::Api(Status::failure(message, "").with_code(code).boxed()));
            assert_eq!(matches!(error, ApiError::Unknown(_)), want, "{code} {message}");
        }
    }

    #[test]
    fn only_the_api_servers_own_409_is_a_conflict() {
        let answer = |reason| classify_answer(Status::failure("busy", reason).with_code(409));
        assert_eq!([answer("Conflict"), answer("")], [ApiError::Conflict, ApiError::Refused("busy".into())]);
    }
}
