//! The answer to an allocation, in one form for gRPC and REST.

use http::HeaderMap;
use serde_json::Value;
use tonic::Code;

#[derive(Debug)]
pub struct Reply {
    pub code: Code,
    pub http_status: u16,
    pub headers: HeaderMap,
    /// The response, or an error's `message`.
    pub body: Value,
}

impl Reply {
    pub fn is_allocated(&self) -> bool {
        self.code == Code::Ok
    }

    /// The name of the server, which the call must have got.
    #[track_caller]
    pub fn server(&self) -> &str {
        assert!(self.is_allocated(), "{self:#?}");
        self.body["gameServerName"].as_str().unwrap()
    }

    /// The cluster of the server, which the call must have got through a gateway.
    #[track_caller]
    pub fn cluster(&self) -> &str {
        assert!(self.is_allocated(), "{self:#?}");
        self.header("muster-cluster")
    }

    /// The message of a call that must have failed with `code`.
    #[track_caller]
    pub fn refusal(&self, code: Code) -> &str {
        assert_eq!(self.code, code, "{self:#?}");
        self.body["message"].as_str().unwrap()
    }

    /// Empty if absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}
