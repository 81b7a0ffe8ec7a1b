//! Answers that a real API server cannot be made to give on cue.

use std::collections::VecDeque;
use std::sync::Arc;

use futures::StreamExt;
use http::Request;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::client::Body;
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::*;

/// `None` never answers.
type Answer = Option<(u16, &'static str)>;

const LIST: Answer =
    Some((200, r#"{"metadata":{"resourceVersion":"5"},"items":[{"metadata":{"name":"a"}}]}"#));
const FIRST_PAGE: Answer = Some((
    200,
    r#"{"metadata":{"resourceVersion":"4","continue":"more"},"items":[{"metadata":{"name":"b"}}]}"#,
));
const EXPIRED: Answer = Some((410, r#"{"kind":"Status","reason":"Expired","code":410}"#));
const THROTTLED: Answer = Some((429, "Too many requests, please try again later."));

/// What a watch asks and gives, in order, until the answers run out.
async fn dialogue(answers: &[Answer]) -> String {
    let log = Arc::new(Mutex::new(Vec::<String>::new()));
    let asked = log.clone();
    let mut answers = VecDeque::from(answers.to_vec());
    let server = tower::service_fn(move |request: Request<Body>| {
        let parameters = request.uri().query().unwrap().split('&');
        let mut position =
            parameters.filter(|it| it.starts_with("resourceVersion") || it.starts_with("continue"));
        let answer = answers.pop_front();
        asked.lock().extend(answer.map(|_| format!("<{}>", position.next().unwrap_or("list"))));
        async move {
            let Some(Some((status, body))) = answer else { return std::future::pending().await };
            Response::builder().status(status).body(Body::from(body.as_bytes().to_vec()))
        }
    });
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("example.com", "v1", "Thing"));
    let api = Api::<DynamicObject>::all_with(Client::new(server, "default"), &resource);
    let mut events = watch(api, watcher::Config::default());
    while let Ok(event) = timeout(Duration::from_secs(600), events.next()).await {
        log.lock().push(match event.unwrap() {
            Ok(Event::Init) => "[".into(),
            Ok(Event::InitDone) => "]".into(),
            Ok(Event::InitApply(it) | Event::Apply(it) | Event::Delete(it)) => it.name_any(),
            Err(_) => "error".into(),
        });
    }
    log.lock().join(" ")
}

#[tokio::test(start_paused = true)]
async fn a_watch_lists_again_only_when_it_may_have_missed_something() {
    let line = |text| Some((200, text));
    let bookmark = line(
        r#"{"type":"BOOKMARK","object":{"apiVersion":"v1","kind":"Thing","metadata":{"resourceVersion":"9"}}}"#,
    );
    let expiry = line(r#"{"type":"ERROR","object":{"reason":"Expired","code":410}}"#);
    let unreadable = line(r#"{"type":"DELETED","object":{"metadata":7}}"#);
    let again = "<resourceVersion=5>";
    let cases: [(&[Answer], &str); 7] = [
        (&[bookmark, None], "<resourceVersion=9>"),
        (&[None, None], again),
        (&[THROTTLED, THROTTLED, THROTTLED, THROTTLED], &[again; 3].join(" ")),
        (&[expiry, LIST], "[ <list> a ]"),
        (&[EXPIRED, LIST], "error [ <list> a ]"),
        (&[unreadable, LIST], "error [ <list> a ]"),
        (&[Some((503, "no healthy upstream")), LIST], "error [ <list> a ]"),
    ];
    for (answers, want) in cases {
        let got = dialogue(&[&[LIST][..], answers].concat()).await;
        assert_eq!(got, format!("[ <list> a ] {again} {want}"), "{answers:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_listing_that_expires_or_goes_silent_starts_over() {
    for second_page in [EXPIRED, None] {
        let got = dialogue(&[FIRST_PAGE, second_page, LIST]).await;
        assert_eq!(got, "[ <list> b <continue=more> error [ <list> a ]", "{second_page:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_busy_servers_retry_after_is_waited_for() {
    let cases = [(429, "2", 2), (503, "1", 1), (429, "32", 8), (429, "soon", 0), (409, "1", 0)];
    for (status, value, want) in cases {
        let start = Instant::now();
        let response = Response::builder().status(status).header(RETRY_AFTER, value).body(()).unwrap();
        assert_eq!(hold_for_retry_after(response).await.unwrap().status(), status);
        assert_eq!(start.elapsed().as_secs(), want, "{status} {value}");
    }
}
