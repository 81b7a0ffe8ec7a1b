//! One try at allocating in one cluster: its id, the idempotency key that ties retries together, and its release.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::digest::{Digest, from_base64};
use crate::flow::Flow;

/// How long a key leads back to its server.
pub const KEY_LIFETIME: Duration = Duration::from_mins(10);

/// What a gateway or a replica sends along with a request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Attempt {
    pub id: AttemptId,
    pub key: Option<Keyed>,
    /// Set by a replica that forwards: the caller that it is acting for.
    pub forwarded_for: Option<Scope>,
    /// Set by a replica that forwards, so that it can tell the write that was made for it.
    pub delivery: Option<Delivery>,
    /// The call's earlier attempts, which its gateway has given up.
    pub replaces: Vec<PendingRelease>,
    /// How long it may wait behind other writes, if its gateway has another cluster to turn to.
    pub max_queue: Option<Duration>,
    /// Which of its sender's own callers it is for.
    pub flow: Flow,
}

/// One arrival of an attempt at an agent. A proxy can make an attempt arrive twice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery(pub u64);

/// Who vouched for a caller. Two issuers can give their callers the same name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Issuer(pub Digest);

/// Random, and known only to whoever made the attempt.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AttemptId(pub [u8; 16]);

/// What a receipt stores of an attempt. Reading it does not give the right to release the server.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Holder(Digest);

/// A request's idempotency key, hashed where it entered Muster.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Keyed {
    pub key: Digest,
    pub issuer: Option<Issuer>,
    /// Of the request as its caller sent it.
    pub request: Digest,
    /// Asks only for the server that the key already has.
    pub replay_only: bool,
}

/// An agent's name for one of its callers. Keys of different scopes never meet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Scope(pub Digest);

/// A key as an agent stores it: for one of its callers and one of its namespaces.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StoredKey {
    pub hash: Digest,
    /// Beside the hash, whose recipe is part of the stored format.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub issuer: Option<Issuer>,
}

/// What became of an attempt that was given up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Release {
    /// It has allocated nothing so far. If it still does, the agent reclaims that too.
    NotFound,
    /// The write that reclaims its server has not landed yet.
    Pending,
    /// Its server is no longer Allocated, or its seat is free again.
    Reclaimed,
    /// A retry with the same key has its server.
    HandedOn,
    /// Players may be using what it took, so that stays.
    Kept,
}

/// An attempt that has been given up for good, so its id is no longer a secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct PendingRelease {
    #[serde(serialize_with = "write_id", deserialize_with = "read_id")]
    pub attempt: AttemptId,
    /// Where it went, by the policy's name for that cluster.
    pub cluster: ClusterRef,
    /// The same by the agent's id, which outlasts a renaming and means the same to every hub.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<ClusterRef>,
}

/// Names a cluster to gateways that know it, and tells the agent that stores it nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ClusterRef(pub Digest);

/// A gateway leaves copies of its pending releases with the agents of other clusters, so that another gateway
/// delivers them if it dies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Backup {
    Keep(PendingRelease),
    /// It is settled.
    Forget(AttemptId),
}

impl Attempt {
    /// The most earlier attempts that one carries.
    pub const MAX_REPLACED: usize = 8;

    pub fn new(id: AttemptId) -> Self {
        Self {
            id,
            key: None,
            forwarded_for: None,
            delivery: None,
            replaces: Vec::new(),
            max_queue: None,
            flow: Flow::default(),
        }
    }
}

impl AttemptId {
    pub fn holder(&self) -> Holder {
        Holder(Digest::of(&[b"holder", &self.0]))
    }
}

impl std::fmt::Debug for AttemptId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.holder().fmt(f)
    }
}

impl Keyed {
    pub fn new(caller: &str, namespace: &str, key: &[u8], request: Digest) -> Self {
        Self {
            key: Digest::of(&[b"key", caller.as_bytes(), namespace.as_bytes(), key]),
            issuer: None,
            request,
            replay_only: false,
        }
    }

    /// Adds the issuer of one more caller on the key's way. It is empty without TLS.
    pub fn issued_by(self, issuer: &[u8]) -> Self {
        if issuer.is_empty() {
            return self;
        }
        let earlier = self.issuer.as_ref().map_or(&[][..], |issuer| issuer.0.as_bytes());
        Self { issuer: Some(Issuer(Digest::of(&[b"issuer", issuer, earlier]))), ..self }
    }

    pub fn stored(&self, scope: Scope, namespace: &str) -> StoredKey {
        let hash =
            Digest::of(&[b"stored key", scope.0.as_bytes(), namespace.as_bytes(), self.key.as_bytes()]);
        StoredKey { hash, issuer: self.issuer }
    }

    /// A number in `0.0..1.0` that every gateway derives alike, in place of a random draw.
    pub fn draw(&self, purpose: &str, cluster: &str) -> f64 {
        Digest::of(&[purpose.as_bytes(), self.key.as_bytes(), cluster.as_bytes()]).fraction()
    }
}

impl StoredKey {
    /// A key whose issuer is not known belongs to every caller of that name.
    pub fn matches(self, other: Self) -> bool {
        self.hash == other.hash && self.issuer.zip(other.issuer).is_none_or(|(own, theirs)| own == theirs)
    }
}

impl Scope {
    pub fn of(caller: &str) -> Self {
        Self(Digest::of(&[b"scope", caller.as_bytes()]))
    }
}

impl Release {
    /// Whether asking again can change nothing.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::NotFound | Self::Pending)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::NotFound => "not_found",
            Self::Pending => "pending",
            Self::Reclaimed => "reclaimed",
            Self::HandedOn => "handed_on",
            Self::Kept => "kept",
        }
    }
}

impl ClusterRef {
    pub fn by_name(policy_namespace: &str, cluster: &str) -> Self {
        Self(Digest::of(&[b"cluster name", policy_namespace.as_bytes(), cluster.as_bytes()]))
    }
}

fn write_id<S: Serializer>(id: &AttemptId, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&URL_SAFE_NO_PAD.encode(id.0))
}

fn read_id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<AttemptId, D::Error> {
    from_base64(deserializer).map(AttemptId)
}
