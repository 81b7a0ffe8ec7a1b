use std::future::ready;

use tonic_health::pb::HealthCheckResponse;
use tonic_health::pb::health_client::HealthClient;

use super::*;

const SERVING: &[u8] = &[0, 0, 0, 0, 2, 8, 1];

type Headers = &'static [(&'static str, &'static str)];

fn headers(pairs: Headers) -> HeaderMap {
    pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
}

#[test]
fn only_one_whole_uncompressed_message_is_unframed() {
    assert_eq!(framed(&HealthCheckResponse { status: 1 }), SERVING);
    assert_eq!((unframed(SERVING), unframed(&[0; 5])), (Some(&[8, 1][..]), Some(&[][..])));
    for body in [&[][..], &[0; 4], &SERVING[..6], &SERVING.repeat(2), &[1, 0, 0, 0, 0]] {
        assert_eq!(unframed(body), None, "{body:?}");
    }
}

#[tokio::test]
async fn every_kind_of_reply_is_read_as_tonic_reads_it() {
    let heads: [Headers; 5] = [
        &[("a", "1")],
        &[("grpc-status", "0")],
        &[("grpc-status", "8"), ("a", "1")],
        &[("grpc-encoding", "identity")],
        &[("grpc-encoding", "gzip")],
    ];
    let bodies =
        [&[][..], SERVING, &SERVING[..6], &SERVING.repeat(2), &[0, 0, 0, 0, 1, 255], &[0, 1, 0, 0, 0]];
    let ends: [Headers; 3] = [&[], &[("grpc-status", "0"), ("b", "2")], &[("grpc-status", "14"), ("b", "2")]];
    let outline = |reply: Result<(HealthCheckResponse, HeaderMap), Status>| {
        reply.map_err(|it| (it.code(), ["a", "b"].map(|name| it.metadata().contains_key(name))))
    };
    for (status, head) in [200, 503].into_iter().flat_map(|status| heads.map(|head| (status, head))) {
        for (body, end) in bodies.into_iter().flat_map(|body| ends.map(|end| (body, end))) {
            let response = || {
                let frames = [Frame::data(Bytes::copy_from_slice(body)), Frame::trailers(headers(end))];
                let body = StreamBody::new(stream::iter(frames.map(Ok::<_, Infallible>)));
                let mut response = Response::builder().status(status).body(body).unwrap();
                *response.headers_mut() = headers(head);
                response
            };
            let own = async { Reply::begin(response())?.finish().await }.await;
            let server = tower::service_fn(|_| ready(Ok::<_, Infallible>(response())));
            let theirs =
                HealthClient::new(server).check(tonic_health::pb::HealthCheckRequest::default()).await;
            let theirs = theirs.map(|it| (*it.get_ref(), it.into_parts().0.into_headers()));
            assert_eq!(outline(own), outline(theirs), "{status} {head:?} {body:?} {end:?}");
        }
    }
}
