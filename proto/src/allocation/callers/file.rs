//! The `--callers` file, followed as it changes.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use muster_model::callers::{self, CallerRule};
use muster_net::text_files::{self, FileError};
use parking_lot::{Mutex, RwLock};
use prometheus::{IntCounterVec, IntGauge, Registry};
use tokio::time::{Instant, sleep};

use super::listed::Listed;

const MAX_MIB: u64 = 1;
const POLL_INTERVAL: Duration = Duration::from_millis(400);

pub(super) struct CallersFile {
    pub(super) listed: RwLock<Vec<Arc<Listed>>>,
    pub(super) problem: Mutex<Option<String>>,
    pub(super) requests: IntCounterVec,
    pub(super) last_warning: Mutex<Option<Instant>>,
    is_ok: IntGauge,
}

type Text = Result<String, FileError>;

impl CallersFile {
    pub(super) fn open(path: &Path, prefix: &str, registry: &Registry) -> Result<Arc<Self>, FileError> {
        let text = text_files::read(path, MAX_MIB);
        let rules = parse(path, &text)?;
        let file = Arc::new(Self::register(prefix, registry).map_err(|error| FileError::new(path, error))?);
        file.apply(Ok(rules));
        tokio::spawn(follow(Arc::downgrade(&file), path.into(), text));
        Ok(file)
    }

    fn register(prefix: &str, registry: &Registry) -> prometheus::Result<Self> {
        Ok(Self {
            listed: RwLock::default(),
            problem: Mutex::default(),
            last_warning: Mutex::default(),
            requests: prometheus::register_int_counter_vec_with_registry!(
                format!("{prefix}_caller_requests_total"),
                "Readable requests, by outcome and by the caller's name in the callers file, or (unlisted).",
                &["caller", "outcome"],
                registry
            )?,
            is_ok: prometheus::register_int_gauge_with_registry!(
                "muster_callers_file_ok",
                "0 while the callers file cannot be used, and its last good rules are in force.",
                registry
            )?,
        })
    }

    fn apply(&self, rules: Result<Vec<CallerRule>, FileError>) {
        *self.problem.lock() = rules.as_ref().err().map(FileError::to_string);
        self.is_ok.set(rules.is_ok().into());
        let rules = match rules {
            Ok(rules) => rules,
            Err(error) => {
                return tracing::warn!(%error, "cannot load the callers; keeping the last good ones");
            }
        };
        let old = self.listed.read().clone();
        old.iter()
            .filter(|old| rules.iter().all(|it| it.name != old.rule.name))
            .for_each(|it| it.forget(&self.requests));
        let keep_or_begin = |rule| {
            let same = old.iter().find(|it| it.rule == rule).cloned();
            same.unwrap_or_else(|| Arc::new(Listed::new(rule, &self.requests, Instant::now())))
        };
        let new = Vec::from_iter(rules.into_iter().map(keep_or_begin));
        tracing::info!(callers = new.len(), "loaded callers");
        *self.listed.write() = new;
    }
}

fn parse(path: &Path, text: &Text) -> Result<Vec<CallerRule>, FileError> {
    callers::parse(text.as_ref().map_err(FileError::clone)?).map_err(|cause| FileError::new(path, cause))
}

/// Half of a file that is being written can be valid, so a change counts once it has been read twice.
async fn follow(file: Weak<CallersFile>, path: PathBuf, mut applied: Text) {
    let mut last = applied.clone();
    loop {
        sleep(POLL_INTERVAL).await;
        let read = tokio::task::spawn_blocking({
            let path = path.clone();
            move || text_files::read(&path, MAX_MIB)
        });
        let (Ok(text), Some(file)) = (read.await, file.upgrade()) else { return };
        if text == last && text != applied {
            file.apply(parse(&path, &text));
            applied.clone_from(&text);
        }
        last = text;
    }
}
