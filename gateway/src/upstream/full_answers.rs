//! Recent "full" answers: all that is known of a plain allocator's capacity, and of what a summary
//! could only call "maybe".

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use muster_model::request::Selector;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::state::EndpointState;

const MAX_ANSWERS: u64 = 50_000;

pub(super) struct FullAnswers {
    /// By a hash of the endpoint and the request. A collision changes only the order of attempts.
    answers: Cache<u64, Answer>,
    /// When the last of them expires. Most calls come later, and need no look.
    last_expiry: Mutex<Instant>,
    hasher: RandomState,
    memory: Duration,
}

#[derive(Clone, Copy)]
struct Answer {
    expires: Instant,
    generation: u64,
}

impl FullAnswers {
    pub(super) fn new(memory: Duration) -> Self {
        // The default policy may refuse a new key, which is the very one that is about to be asked for.
        let answers =
            Cache::builder().max_capacity(MAX_ANSWERS).eviction_policy(EvictionPolicy::lru()).build();
        Self { answers, last_expiry: Mutex::new(Instant::now()), hasher: RandomState::new(), memory }
    }

    /// `generation` is the endpoint's from before the attempt, since capacity may have come during it.
    pub(super) fn remember(
        &self,
        endpoint: &EndpointState,
        namespace: &str,
        selectors: &[Selector],
        generation: u64,
    ) {
        let answer = Answer { expires: Instant::now() + self.memory, generation };
        self.answers.insert(self.key(endpoint, namespace, selectors), answer);
        let mut last_expiry = self.last_expiry.lock();
        *last_expiry = answer.expires.max(*last_expiry);
    }

    /// One address can lead to several clusters, told apart by server name or credentials. Each is an endpoint of its own.
    fn key(&self, endpoint: &EndpointState, namespace: &str, selectors: &[Selector]) -> u64 {
        self.hasher.hash_one((std::ptr::from_ref(endpoint), namespace, selectors))
    }

    pub(super) fn recalls(&self, endpoint: &EndpointState, namespace: &str, selectors: &[Selector]) -> bool {
        let now = Instant::now();
        if now >= *self.last_expiry.lock() {
            return false;
        }
        let answer = self.answers.get(&self.key(endpoint, namespace, selectors));
        answer.is_some_and(|answer| now < answer.expires && answer.generation == endpoint.generation())
    }
}
