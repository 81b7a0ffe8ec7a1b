//! An HTTP proxy before a real API server, which can answer, cut, hold or pace chosen requests.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use http::header::{CONTENT_TYPE, HOST};
use http::{Method, Request, Response, Uri};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use kube::client::Body;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{Instant, sleep_until};

use crate::{Api, ReservedPort, Scratch};

/// What becomes of one request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Treatment {
    Pass,
    /// Answered with this status, and not passed on.
    Answer(u16),
    /// Its connection is closed, and it is not passed on.
    Cut,
    /// Never answered, and not passed on.
    Hold,
    /// Passed on in turn with the other paced requests, this many a second. One whose caller has left is dropped.
    Pace(u32),
}

#[derive(Debug, Clone)]
pub struct ApiRequest {
    pub method: Method,
    pub uri: Uri,
}

impl ApiRequest {
    /// As the URI spells it.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.uri.query()?.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    /// Whether it is for this resource, such as `gameservers`, or for one of its objects.
    pub fn is_for(&self, plural: &str) -> bool {
        self.uri.path().split('/').any(|segment| segment == plural)
    }

    pub fn is_watch(&self) -> bool {
        self.parameter("watch") == Some("true")
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    Open,
    Stalled,
    Cut,
}

type Rule = Box<dyn FnMut(&ApiRequest) -> Treatment + Send>;
type Frames = BoxStream<'static, io::Result<Frame<Bytes>>>;

struct State {
    upstream: Api,
    rule: Rule,
    requests: Vec<ApiRequest>,
    open: Vec<(ApiRequest, watch::Sender<Flow>)>,
    next_turn: Instant,
}

/// Its callers act as the user of the upstream kubeconfig. It belongs to the runtime that made it.
pub struct ApiProxy {
    state: Arc<Mutex<State>>,
    listening: JoinHandle<()>,
    folder: Scratch,
    _port: ReservedPort,
}

impl ApiProxy {
    /// Passes everything to the API server of `kubeconfig`, until it is given a rule.
    pub async fn start(kubeconfig: &Path) -> Self {
        let (port, folder) = (ReservedPort::new(), Scratch::new());
        let own = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "proxy",
            "contexts": [{ "name": "proxy", "context": { "cluster": "proxy", "user": "proxy" } }],
            "clusters": [{ "name": "proxy", "cluster": { "server": format!("http://{}", port.address) } }],
            "users": [{ "name": "proxy", "user": {} }],
        });
        folder.write("kubeconfig", own.to_string());
        let state = Arc::new(Mutex::new(State {
            upstream: Api::connect(kubeconfig).await,
            rule: Box::new(|_| Treatment::Pass),
            requests: Vec::new(),
            open: Vec::new(),
            next_turn: Instant::now(),
        }));
        let listening = tokio::spawn(accept(TcpListener::bind(port.address).await.unwrap(), state.clone()));
        Self { state, listening, folder, _port: port }
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join("kubeconfig")
    }

    /// For requests from now on.
    pub fn set_rule(&self, rule: impl FnMut(&ApiRequest) -> Treatment + Send + 'static) {
        self.state.lock().unwrap().rule = Box::new(rule);
    }

    pub fn pass_all(&self) {
        self.set_rule(|_| Treatment::Pass);
    }

    /// Sends requests from now on to another API server.
    pub async fn redirect(&self, kubeconfig: &Path) {
        let upstream = Api::connect(kubeconfig).await;
        self.state.lock().unwrap().upstream = upstream;
    }

    /// Every request so far, whatever became of it.
    pub fn requests(&self) -> Vec<ApiRequest> {
        self.state.lock().unwrap().requests.clone()
    }

    /// The chosen requests that are under way get nothing more, and stay open. Returns how many there were.
    pub fn stall(&self, chosen: impl Fn(&ApiRequest) -> bool) -> usize {
        self.set_flow(chosen, Flow::Stalled)
    }

    /// Closes the connections of the chosen requests that are under way. Returns how many there were.
    pub fn cut(&self, chosen: impl Fn(&ApiRequest) -> bool) -> usize {
        self.set_flow(chosen, Flow::Cut)
    }

    fn set_flow(&self, chosen: impl Fn(&ApiRequest) -> bool, flow: Flow) -> usize {
        let state = self.state.lock().unwrap();
        state.open.iter().filter(|(request, sender)| chosen(request) && sender.send(flow).is_ok()).count()
    }
}

impl Drop for ApiProxy {
    fn drop(&mut self) {
        self.listening.abort();
    }
}

async fn accept(listener: TcpListener, state: Arc<Mutex<State>>) {
    let mut connections = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        socket.set_nodelay(true).ok();
        let state = state.clone();
        let service = service_fn(move |request| serve(state.clone(), request));
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}

/// An error closes the connection.
async fn serve(
    state: Arc<Mutex<State>>,
    request: Request<Incoming>,
) -> io::Result<Response<StreamBody<Frames>>> {
    let seen = ApiRequest { method: request.method().clone(), uri: request.uri().clone() };
    let (sender, mut flow) = watch::channel(Flow::Open);
    let (treatment, turn, upstream) = {
        let mut state = state.lock().unwrap();
        let treatment = (state.rule)(&seen);
        let turn = state.next_turn.max(Instant::now());
        if let Treatment::Pace(rate) = treatment {
            state.next_turn = turn + Duration::from_secs(1) / rate;
        }
        state.requests.push(seen.clone());
        state.open.retain(|(_, sender)| !sender.is_closed());
        state.open.push((seen, sender));
        (treatment, turn, state.upstream.clone())
    };
    let answer = async {
        let (mut head, body) = request.into_parts();
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
        match treatment {
            Treatment::Pass => {}
            Treatment::Answer(code) => return Ok(status(code)),
            Treatment::Cut => return Err(io::ErrorKind::ConnectionReset.into()),
            Treatment::Hold => std::future::pending().await,
            Treatment::Pace(_) => sleep_until(turn).await,
        }
        head.headers.remove(HOST);
        upstream.0.send(Request::from_parts(head, body.into())).await.map_err(io::Error::other)
    };
    let response = while_open(&mut flow, answer).await??;
    Ok(response.map(|body| StreamBody::new(frames(body, flow))))
}

fn frames(body: Body, flow: watch::Receiver<Flow>) -> Frames {
    let frames = stream::try_unfold((body, flow), |(mut body, mut flow)| async move {
        let frame = while_open(&mut flow, body.frame()).await?.transpose().map_err(io::Error::other)?;
        Ok(frame.map(|frame| (frame, (body, flow))))
    });
    frames.boxed()
}

async fn while_open<T>(flow: &mut watch::Receiver<Flow>, work: impl Future<Output = T>) -> io::Result<T> {
    tokio::select! {
        biased;
        _ = flow.wait_for(|flow| *flow != Flow::Open) => {}
        done = work => return Ok(done),
    }
    flow.wait_for(|flow| *flow == Flow::Cut).await.ok();
    Err(io::ErrorKind::ConnectionReset.into())
}

fn status(code: u16) -> Response<Body> {
    let message = format!("the proxy answered {code}");
    let status = json!({ "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": message });
    let response = Response::builder().status(code).header(CONTENT_TYPE, "application/json");
    response.body(status.to_string().into_bytes().into()).unwrap()
}
