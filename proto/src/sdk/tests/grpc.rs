use std::sync::Arc;

use axum::body::Body;
use http::Request;
use http_body_util::BodyExt;
use prost::Message;
use prost_types::FieldMask;
use tonic::Code;
use tower::ServiceExt;

use super::Fake;
use crate::generated::beta::{List, UpdateListRequest};
use crate::sdk::grpc::MAX_BYTES;
use crate::sdk::grpc_router;

async fn call(fake: &Arc<Fake>, method: &str, message: &[u8]) -> Code {
    let frame = [&[0][..], &u32::try_from(message.len()).unwrap().to_be_bytes(), message].concat();
    let request =
        Request::post(format!("/agones.dev.sdk.{method}")).header("content-type", "application/grpc");
    let response = grpc_router(fake.clone()).oneshot(request.body(Body::from(frame)).unwrap()).await.unwrap();
    let (head, body) = response.into_parts();
    let body = body.collect().await.unwrap();
    Code::from_bytes(body.trailers().unwrap_or(&head.headers)["grpc-status"].as_bytes())
}

#[tokio::test]
async fn every_declared_method_is_served() {
    let services = [
        ("SDK", include_str!("../../../schema/sdk/sdk.proto"), 9),
        ("beta.SDK", include_str!("../../../schema/sdk/beta.proto"), 6),
        ("alpha.SDK", include_str!("../../../schema/sdk/alpha.proto"), 8),
    ];
    for (service, text, count) in services {
        let names: Vec<_> =
            text.lines().filter_map(|line| line.strip_prefix("  rpc ")?.split('(').next()).collect();
        assert_eq!(names.len(), count);
        for name in names {
            let want = if name == "UpdateList" { Code::InvalidArgument } else { Code::Ok };
            assert_eq!(call(&Arc::default(), &format!("{service}/{name}"), &[]).await, want, "{name}");
        }
    }
}

#[tokio::test]
async fn bad_calls_are_refused() {
    let cases = [
        ("SDK/Dance", Vec::new(), Code::Unimplemented),
        ("SDK/SetLabel", vec![0xFF], Code::InvalidArgument),
        ("SDK/SetLabel", vec![0; MAX_BYTES + 1], Code::InvalidArgument),
        ("beta.SDK/GetList", b"\x0A\x07missing".to_vec(), Code::NotFound),
    ];
    for (method, message, want) in cases {
        assert_eq!(call(&Arc::default(), method, &message).await, want, "{method}");
    }
}

#[tokio::test]
async fn an_empty_mask_means_the_fields_that_are_set() {
    let fake = Arc::default();
    let list = Some(List { name: "seats".into(), capacity: 5, values: Vec::new() });
    let request = UpdateListRequest { list, update_mask: Some(FieldMask::default()) };
    assert_eq!(call(&fake, "beta.SDK/UpdateList", &request.encode_to_vec()).await, Code::Ok);
    assert_eq!(fake.asked(), "list seats (Some(5), None)");
}
