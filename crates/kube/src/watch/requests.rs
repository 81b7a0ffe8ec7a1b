//! The three requests of a watch, each with a time limit.

use std::fmt::Debug;
use std::io;
use std::time::Duration;

use futures::AsyncBufReadExt;
use futures::stream::{BoxStream, StreamExt};
use kube::api::{ListParams, ObjectList, WatchEvent, WatchParams};
use kube::core::Request;
use kube::runtime::watcher::Config;
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout};

use super::failure::Failure;
use crate::error::root_cause;

/// A page is held in memory twice over while it is read.
const PAGE_SIZE: u32 = 250;
/// The API server itself gives up on a request after a minute.
const LONGEST_WAIT: Duration = Duration::from_secs(65);

pub(super) struct Requests<K> {
    api: Api<K>,
    config: Config,
}

impl<K: Resource + Clone + DeserializeOwned + Debug> Requests<K> {
    pub(super) fn new(api: Api<K>, config: Config) -> Self {
        Self { api, config }
    }

    pub(super) fn path(&self) -> &str {
        self.api.resource_url()
    }

    pub(super) async fn page(&self, continue_token: Option<String>) -> Result<ObjectList<K>, Failure> {
        let label_selector = self.config.label_selector.clone();
        let params = ListParams { label_selector, continue_token, ..self.list_params(PAGE_SIZE) };
        within(LONGEST_WAIT, self.api.list(&params)).await
    }

    /// The API server's present revision. With no label selector, it reads one object to answer.
    pub(super) async fn revision(&self, limit: Duration) -> Result<String, Failure> {
        let list = within(limit, self.api.list(&self.list_params(1))).await?;
        Ok(list.metadata.resource_version.unwrap_or_default())
    }

    pub(super) async fn open(&self, revision: &str, seconds: u32, grace: Duration) -> Result<Term, Failure> {
        let params = WatchParams {
            label_selector: self.config.label_selector.clone(),
            field_selector: self.config.field_selector.clone(),
            timeout: Some(seconds),
            ..WatchParams::default()
        };
        let request =
            Request::new(self.path()).watch(&params, revision).map_err(kube::Error::BuildRequest)?;
        let (asked_at, length) = (Instant::now(), Duration::from_secs(seconds.into()));
        let body = within(length + grace, self.api.clone().into_client().request_stream(request)).await?;
        Ok(Term { lines: body.lines().boxed(), asked_at, due_at: Instant::now() + length, length, grace })
    }

    /// The field selector always stays, since a Role that names one object allows no listing without it.
    fn list_params(&self, limit: u32) -> ListParams {
        ListParams { field_selector: self.config.field_selector.clone(), ..ListParams::default() }
            .limit(limit)
    }
}

async fn within<T>(limit: Duration, call: impl Future<Output = kube::Result<T>>) -> Result<T, Failure> {
    let limit = limit.min(LONGEST_WAIT);
    Ok(timeout(limit, call).await.map_err(|_| Failure::Silent(limit))??)
}

/// One watch request that the API server has accepted.
pub(super) struct Term {
    lines: BoxStream<'static, io::Result<String>>,
    asked_at: Instant,
    due_at: Instant,
    length: Duration,
    grace: Duration,
}

impl Term {
    /// `None` is a clean end.
    pub(super) async fn next<K: DeserializeOwned>(&mut self) -> Result<Option<WatchEvent<K>>, Failure> {
        // The grace starts anew with each read, so that a slow reader is not taken for a silent server.
        let limit = self.due_at.saturating_duration_since(Instant::now()) + self.grace;
        let line = timeout(limit, self.lines.next()).await.map_err(|_| Failure::Silent(limit))?;
        let line = line.transpose().map_err(|error| Failure::Cut(root_cause(&error)))?;
        line.map(|line| serde_json::from_str(&line)).transpose().map_err(|error| match error.is_eof() {
            true => Failure::Cut("it ended within an event".into()),
            false => Failure::Unreadable(error.to_string()),
        })
    }

    pub(super) fn age(&self) -> Duration {
        self.asked_at.elapsed()
    }

    pub(super) fn is_due(&self) -> bool {
        self.age() >= self.length
    }
}
