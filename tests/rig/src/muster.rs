//! A running `muster` server, as its operator sees it.

use std::net::SocketAddr;
use std::process::ExitStatus;

use crate::{Process, Scratch, Usage, eventually, http_get};

/// A running server, killed on drop.
pub struct Muster {
    pub address: SocketAddr,
    pub admin: SocketAddr,
    process: Process,
    _folder: Scratch,
}

impl Muster {
    pub(crate) fn new(address: SocketAddr, admin: SocketAddr, process: Process, folder: Scratch) -> Self {
        Self { address, admin, process, _folder: folder }
    }

    /// With a client certificate from the usual authority.
    #[cfg(feature = "caller")]
    pub fn caller(&self) -> crate::Caller {
        crate::Caller::usual(self.address)
    }

    pub fn usage(&self) -> Option<Usage> {
        self.process.usage()
    }

    pub async fn is_ready(&self) -> bool {
        http_get(self.admin, "/ready").await.is_ok_and(|reply| reply.status() == 200)
    }

    /// Waits for a [`metric`](Self::metric) to have this value.
    pub async fn reports(&self, query: &str, value: usize) {
        let what = format!("{query} to be {value}");
        eventually(&what, async || self.metric(query).await, |seen| *seen == Some(value)).await;
    }

    /// The sum of the series that match `name` or `name{label=value,...}`, if there are any.
    pub async fn metric(&self, query: &str) -> Option<usize> {
        let mut wanted = query.split_terminator(['{', ',', '}']);
        let (name, labels) = (wanted.next(), wanted.collect::<Vec<_>>());
        let page = self.metrics_page().await.replace('"', "");
        let values = page.lines().filter_map(|line| {
            let (series, value) = line.rsplit_once(' ')?;
            let parts: Vec<_> = series.split(['{', ',', '}']).collect();
            let matches = name == Some(parts[0]) && labels.iter().all(|label| parts.contains(label));
            matches.then(|| value.parse::<usize>().unwrap())
        });
        values.reduce(|sum, value| sum + value)
    }

    /// A gateway's attempts with these labels, such as `cluster=east,outcome=full`. Empty means all.
    pub async fn attempts(&self, labels: &str) -> usize {
        let query = format!("muster_gateway_attempts_total{{{labels}}}").replace("{}", "");
        self.metric(&query).await.unwrap()
    }

    pub async fn metrics_page(&self) -> String {
        String::from_utf8(http_get(self.admin, "/metrics").await.unwrap().into_body().into()).unwrap()
    }

    /// Waits for a log line that holds `text`.
    pub async fn logged(&self, text: &str) {
        let found = async || self.log().contains(text);
        eventually(&format!("{text:?} in the log"), found, |found| *found).await;
    }

    pub fn stdout(&self) -> String {
        self.process.stdout()
    }

    pub fn log(&self) -> String {
        self.process.stderr()
    }

    /// `signal` is a name such as `STOP`.
    pub fn signal(&mut self, signal: &str) {
        self.process.signal(signal);
    }

    /// Sends SIGTERM, and waits until the server has noticed.
    pub async fn terminate(&mut self) {
        self.process.signal("TERM");
        eventually("muster to stop being ready", async || self.is_ready().await, |ready| !ready).await;
    }

    pub async fn exited(&mut self) -> ExitStatus {
        self.process.exited().await
    }
}
