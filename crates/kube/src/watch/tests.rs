//! Watches on virtual time, against answers that a real API server cannot be made to give on cue.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::StreamBody;
use hyper::body::Frame;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::client::Body;
use kube::{Client, ResourceExt};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout_at};

use super::*;

#[derive(Debug, Clone, Copy)]
enum Answer {
    Whole(u16, &'static str),
    /// A listing that takes this many seconds.
    SlowList(u64),
    /// A watch that gives this text, and ends on time.
    Term(&'static str),
    /// A watch that gives this text, and is cut after a second.
    Cut(&'static str),
    OnlyHeaders,
    Silence,
}
use Answer::*;

const LISTED: &str = r#"{"metadata":{"resourceVersion":"5"},"items":[{"metadata":{"name":"a"}}]}"#;
const LIST: Answer = Whole(200, LISTED);
const EARLIER_LIST: Answer = Whole(200, r#"{"metadata":{"resourceVersion":"3"},"items":[]}"#);
const FIRST_PAGE: Answer = Whole(
    200,
    r#"{"metadata":{"resourceVersion":"5","continue":"more"},"items":[{"metadata":{"name":"b"}}]}"#,
);
const EXPIRED: Answer = Whole(410, r#"{"kind":"Status","reason":"Expired","code":410}"#);
const THROTTLED: Answer = Whole(429, "Too many requests, please try again later.");
const DOWN: Answer = Whole(503, "no healthy upstream");
const IDLE: Answer = Term("");
const EXPIRY: Answer = Term("{\"type\":\"ERROR\",\"object\":{\"reason\":\"Expired\",\"code\":410}}\n");
const CHANGE: &str =
    "{\"type\":\"ADDED\",\"object\":{\"metadata\":{\"name\":\"c\",\"resourceVersion\":\"7\"}}}\n";

/// What a watch asked and gave, each with its time in seconds.
#[derive(Clone)]
struct Log(Arc<Mutex<Vec<(f64, String)>>>, Instant);

impl Log {
    fn add(&self, entry: &str) {
        self.0.lock().push((self.1.elapsed().as_secs_f64(), entry.into()));
    }

    fn times(&self, prefix: &str) -> Vec<f64> {
        self.0.lock().iter().filter(|(_, entry)| entry.starts_with(prefix)).map(|(at, _)| *at).collect()
    }

    fn text(&self) -> String {
        Vec::from_iter(self.0.lock().iter().map(|(_, entry)| entry.clone())).join(" ")
    }
}

struct Run {
    updates: BoxStream<'static, WatchUpdate<DynamicObject>>,
    status: WatchStatus,
    log: Log,
}

impl Run {
    /// `answer` is told `<list>`, `<page>`, `<check>` or `<from REVISION>`. Its `None` is silence, and is not logged.
    fn start(pace: Pace, mut answer: impl FnMut(&str) -> Option<Answer> + Send + 'static) -> Self {
        let log = Log(Arc::default(), Instant::now());
        let asked = log.clone();
        let server = tower::service_fn(move |request: Request<Body>| {
            let query = request.uri().query().unwrap();
            let value = |key| query.split('&').find_map(|it| it.strip_prefix(key)?.strip_prefix('='));
            let name = match (value("resourceVersion"), value("continue"), value("limit")) {
                (Some(revision), ..) => format!("<from {revision}>"),
                (_, Some(_), _) => "<page>".into(),
                (.., Some("1")) => "<check>".into(),
                _ => "<list>".into(),
            };
            let answer = answer(&name).inspect(|_| asked.add(&name));
            respond(answer.unwrap_or(Silence), value("timeoutSeconds").map_or(0, |it| it.parse().unwrap()))
        });
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("example.com", "v1", "Thing"));
        let api = Api::all_with(Client::new(server, "default"), &resource);
        let (updates, status) = watch_at(pace, api, Config::default());
        Self { updates, status, log }
    }

    fn scripted(pace: Pace, answers: &[Answer]) -> Self {
        let mut answers = Vec::from(answers).into_iter();
        Self::start(pace, move |_| answers.next())
    }

    /// Reads until this many seconds from the start, and tells whether the watch is then current.
    async fn until(&mut self, seconds: f64) -> bool {
        let end = self.log.1 + Duration::from_secs_f64(seconds);
        while let Ok(update) = timeout_at(end, self.updates.next()).await {
            self.log.add(&match update.unwrap() {
                WatchUpdate::Event(Event::Init) => "[".into(),
                WatchUpdate::Event(Event::InitDone) => "]".into(),
                WatchUpdate::Event(Event::InitApply(it) | Event::Apply(it) | Event::Delete(it)) => {
                    it.name_any()
                }
                WatchUpdate::Failed(_) => "failed".into(),
                WatchUpdate::Recovered => "recovered".into(),
            });
        }
        self.status.is_current()
    }
}

type Frames = BoxStream<'static, std::io::Result<Frame<Bytes>>>;

async fn respond(answer: Answer, term: u64) -> http::Result<Response<StreamBody<Frames>>> {
    let after = |seconds, end: Option<std::io::Error>| -> Frames {
        stream::once(sleep(Duration::from_secs(seconds)))
            .map(|()| None)
            .chain(stream::iter([end.map(Err)]))
            .filter_map(std::future::ready)
            .boxed()
    };
    let (status, text, rest) = match answer {
        Whole(status, text) => (status, text, stream::empty().boxed()),
        SlowList(seconds) => (200, LISTED, after(seconds, None)),
        Term(text) => (200, text, after(term, None)),
        Cut(text) => (200, text, after(1, Some(std::io::ErrorKind::UnexpectedEof.into()))),
        OnlyHeaders => (200, "", stream::pending().boxed()),
        Silence => std::future::pending().await,
    };
    let frames = stream::iter([Ok(Frame::data(Bytes::from(text)))]).chain(rest);
    Response::builder().status(status).body(StreamBody::new(frames.boxed()))
}

async fn assert_dialogue(answers: &[Answer], want: &str) {
    let mut run = Run::scripted(Pace::Prompt, answers);
    run.until(600.0).await;
    // The silence after the last answer is a failure too.
    assert_eq!(run.log.text().trim_end_matches(" failed"), want, "{answers:?}");
}

fn gaps(times: &[f64]) -> Vec<f64> {
    times.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

#[tokio::test(start_paused = true)]
async fn a_watch_lists_again_only_when_it_may_have_missed_something() {
    let bookmark = Term(
        "{\"type\":\"BOOKMARK\",\"object\":{\"apiVersion\":\"v1\",\"kind\":\"Thing\",\"metadata\":{\"resourceVersion\":\"9\"}}}\n",
    );
    let unreadable = Term("{\"type\":\"DELETED\",\"object\":{\"metadata\":7}}\n");
    let cases: [(&[Answer], &str); 12] = [
        (&[bookmark, IDLE], "<from 9>"),
        (&[Cut(CHANGE), IDLE], "c <from 7>"),
        (&[Term(r#"{"type":"ADD"#), IDLE], "<from 5>"),
        (&[THROTTLED, THROTTLED, THROTTLED, IDLE], "<from 5> <from 5> failed <from 5> recovered"),
        (&[Silence, LIST, IDLE], "failed <check> <from 5> recovered"),
        (&[OnlyHeaders, LIST, IDLE], "failed <check> <from 5> recovered"),
        (&[DOWN, DOWN, DOWN, LIST, IDLE], "failed <check> <check> <check> <from 5> recovered"),
        (&[DOWN, EARLIER_LIST, EARLIER_LIST, IDLE], "failed <check> <list> [ ] <from 3> recovered"),
        (&[EXPIRY, LIST], "<list> [ a ]"),
        (&[EXPIRED, LIST], "<list> [ a ]"),
        (&[unreadable, LIST], "failed <list> [ a ]"),
        (&[Whole(200, ""), Whole(200, ""), LIST, IDLE], "<from 5> <check> <from 5>"),
    ];
    for (answers, want) in cases {
        assert_dialogue(&[&[LIST][..], answers].concat(), &format!("<list> [ a ] <from 5> {want}")).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_page_is_repeated_unless_its_token_has_expired() {
    let cases = [
        (THROTTLED, "<page> a ]"),
        (DOWN, "failed <page> a ] recovered"),
        (Silence, "failed <page> a ] recovered"),
        (EXPIRED, "<list> [ a ]"),
    ];
    for (second_page, want) in cases {
        assert_dialogue(&[FIRST_PAGE, second_page, LIST], &format!("<list> [ b <page> {want}")).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_token_is_given_up_once_it_must_have_expired() {
    let mut run = Run::start(Pace::Prompt, |asked| Some(if asked == "<list>" { FIRST_PAGE } else { DOWN }));
    run.until(700.0).await;
    assert!(matches!(run.log.times("<list>")[..], [_, again] if again > 600.0), "{}", run.log.text());
}

#[tokio::test(start_paused = true)]
async fn terms_are_as_long_as_the_pace_says_and_end_without_a_failure() {
    for (pace, want) in [(Pace::Close, 4.0..4.1), (Pace::Prompt, 45.0..60.1), (Pace::Patient, 300.0..600.1)] {
        let mut run = Run::start(pace, |asked| Some(if asked == "<list>" { LIST } else { IDLE }));
        for tenth in 1..100 {
            assert!(run.until(want.end * f64::from(tenth) / 10.0).await);
        }
        let terms = gaps(&run.log.times("<from"));
        assert!(terms.len() >= 9 && terms.iter().all(|term| want.contains(term)), "{terms:?}");
        assert_eq!(run.log.text().replace(" <from 5>", ""), "<list> [ a ]");
    }
}

#[test]
fn a_patient_watch_dials_a_dead_server_seldom_whatever_its_luck() {
    // Whether each of the first eight pauses is its shortest or its longest.
    for luck in 0..256_u32 {
        let dials = Vec::from_iter((0..30).scan(0.0, |at, failure| {
            *at += Pace::Patient.retries().pause(failure + 1, (luck >> failure & 1).into()).as_secs_f64();
            Some(*at)
        }));
        let within = |from: f64| dials.iter().filter(|at| (from..from + 40.0).contains(at)).count();
        assert!(within(0.0) <= 6 && (40..300).all(|from| within(from.into()) <= 3), "{dials:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_wait_after_an_outage_is_in_proportion_to_it() {
    let cases = [
        (Pace::Close, 600, 3.5),
        (Pace::Prompt, 10, 4.5),
        (Pace::Prompt, 600, 31.0),
        (Pace::Patient, 600, 31.5),
    ];
    for (pace, outage, longest) in cases {
        let back_at = Instant::now() + Duration::from_secs(outage);
        let mut run = Run::start(pace, move |asked| match asked {
            "<list>" => Some(LIST),
            _ if Instant::now() < back_at => Some(DOWN),
            "<check>" => Some(LIST),
            // As from an API server that has restarted.
            _ => Some(EXPIRY),
        });
        run.until(outage as f64 + longest).await;
        assert!(run.log.times("]").len() > 1, "{pace:?} {outage}: {}", run.log.text());
    }
}

#[tokio::test(start_paused = true)]
async fn a_close_watch_is_stale_from_a_failure_until_it_has_proof() {
    // The answers after the listing, and whether it is current at each of some times.
    type Case = (&'static [Answer], &'static [(f64, bool)]);
    let cases: [Case; 5] = [
        (&[OnlyHeaders, LIST, IDLE, IDLE], &[(5.9, true), (6.1, false), (7.0, false), (7.2, true)]),
        (&[Cut(""), Term(CHANGE)], &[(0.9, true), (1.01, false), (1.2, true)]),
        (&[Cut(""), OnlyHeaders], &[(1.01, false), (3.0, false), (20.0, false)]),
        (&[THROTTLED, IDLE], &[(0.5, false), (1.2, true)]),
        (&[EXPIRY, LIST, IDLE], &[(0.5, false), (1.2, true)]),
    ];
    for (answers, want) in cases {
        let mut run = Run::scripted(Pace::Close, &[&[LIST][..], answers].concat());
        assert!(!run.status.is_current());
        for &(at, is_current) in want {
            assert_eq!(run.until(at).await, is_current, "{answers:?} at {at}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_does_not_make_its_watch_stale() {
    let mut run = Run::scripted(Pace::Close, &[LIST, Term(CHANGE), IDLE]);
    while !matches!(run.updates.next().await, Some(WatchUpdate::Event(Event::Apply(_)))) {}
    sleep(Duration::from_secs(30)).await;
    assert!(run.until(31.0).await);
    assert_eq!(run.log.text(), "<list> <from 5> <from 7>");
}

#[tokio::test(start_paused = true)]
async fn listings_stand_in_for_watches_that_keep_failing_and_grow_rarer() {
    for (watch, listing, least_rest) in
        [(DOWN, 0, 10.0), (OnlyHeaders, 0, 10.0), (Silence, 0, 10.0), (DOWN, 8, 40.0)]
    {
        let mut run = Run::start(Pace::Close, move |asked| match asked {
            "<list>" => Some(SlowList(listing)),
            "<check>" => Some(LIST),
            _ => Some(watch),
        });
        assert!(!run.until(200.0).await);
        let (listings, stale_at) = (run.log.times("<list>"), run.log.times("failed")[0]);
        assert!(listings[1] - stale_at <= 5.0, "{watch:?}: {listings:?}");
        assert!(gaps(&listings[4..]).iter().all(|gap| (least_rest..55.0).contains(gap)), "{listings:?}");
        assert!(run.log.times("recovered").is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn listings_that_each_expire_at_once_grow_rarer_too() {
    let mut run = Run::start(Pace::Close, |asked| Some(if asked == "<list>" { LIST } else { EXPIRY }));
    run.until(100.0).await;
    assert!((6..15).contains(&run.log.times("<list>").len()), "{:?}", run.log.times("<list>"));
}

#[tokio::test(start_paused = true)]
async fn reopening_resumes_at_once_but_not_often() {
    let mut run = Run::scripted(Pace::Close, &[LIST, OnlyHeaders, Term(CHANGE), IDLE, IDLE]);
    assert!(run.until(1.0).await);
    run.status.reopen();
    assert!(!run.status.is_current());
    assert!(run.until(1.1).await);
    run.status.reopen();
    assert!(run.until(1.5).await);
    assert_eq!(run.log.text(), "<list> [ a ] <from 5> <from 5> c");

    let always = WatchStatus::default();
    always.reopen();
    assert!(always.is_current());
}

#[tokio::test(start_paused = true)]
async fn reopening_ends_a_pause() {
    let mut run = Run::start(Pace::Patient, |asked| Some(if asked == "<list>" { LIST } else { DOWN }));
    run.until(100.0).await;
    let before = run.log.times("<check>").len();
    run.status.reopen();
    run.until(100.01).await;
    assert_eq!(run.log.times("<check>").len(), before + 1);
}
