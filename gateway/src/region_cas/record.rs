//! The CAs that one endpoint has advertised, and the rules for adding and dropping them.

use std::cmp::Reverse;

use jiff::{SignedDuration, Timestamp};
use muster_model::digest::Digest;
use muster_net::Certificate;
use serde::{Deserialize, Serialize};

const MAX_CAS: usize = 6;
/// How old `seen` may grow while its CA is advertised. Each renewal of it is a write.
const REFRESH: SignedDuration = SignedDuration::from_hours(1);
/// Replicas of an agent get a new file at different times, and a rotation may be rolled back.
const RETIREMENT: SignedDuration = SignedDuration::from_hours(24);

/// Whom a record is about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Subject {
    pub(super) endpoint: String,
    pub(super) server_name: Option<String>,
    /// Hashes of the keys of the policy's own CAs, from which all trust in the others comes. So a policy with other
    /// CAs starts afresh, which is how an operator ends trust in a key that has leaked.
    pub(super) pinned_keys: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Record {
    #[serde(flatten)]
    pub(super) subject: Subject,
    pub(super) cas: Vec<FollowedCa>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct FollowedCa {
    pub(super) pem: String,
    /// When it was last advertised.
    pub(super) seen: Timestamp,
}

impl Subject {
    /// Its entry in the ConfigMap.
    pub(super) fn key(&self) -> String {
        let name = self.server_name.as_deref().unwrap_or_default();
        let parts = [&*self.endpoint, name].into_iter().chain(self.pinned_keys.iter().map(String::as_str));
        format!("{:?}.json", Digest::of(&Vec::from_iter(parts.map(str::as_bytes))))
    }
}

/// What one gateway replica believes of one endpoint.
pub(super) struct Following {
    pub(super) record: Record,
    /// The policy's, as PEM.
    roots: Vec<String>,
    /// The agent has advertised a CA that was trusted. Until then, the policy may trust less than it on purpose.
    is_confirmed: bool,
}

impl Following {
    pub(super) fn new(subject: Subject, roots: Vec<String>) -> Self {
        Self { record: Record { subject, cas: Vec::new() }, roots, is_confirmed: false }
    }

    /// Takes in what other replicas have stored, and then what the agent last advertised, as PEM.
    pub(super) fn update(&mut self, stored: Option<&Record>, advertised: &[String], now: Timestamp) {
        let Record { subject, cas } = &mut self.record;
        cas.extend(stored.filter(|it| it.subject == *subject).into_iter().flat_map(|it| it.cas.clone()));
        cas.sort_by(|a, b| (&a.pem, b.seen).cmp(&(&b.pem, a.seen)));
        cas.dedup_by(|later, first| later.pem == first.pem);

        let keys = |pem: &String| Certificate::keys_in(pem.as_bytes());
        let trusted = Vec::from_iter(self.roots.iter().chain(cas.iter().map(|it| &it.pem)).flat_map(keys));
        self.is_confirmed |= advertised.iter().flat_map(keys).any(|key| trusted.contains(&key));
        if self.is_confirmed && !advertised.is_empty() {
            for pem in advertised {
                match cas.iter_mut().find(|it| it.pem == *pem) {
                    Some(known) if now.duration_since(known.seen) > REFRESH => known.seen = now,
                    Some(_) => {}
                    None => cas.push(FollowedCa { pem: pem.clone(), seen: now }),
                }
            }
            cas.retain(|it| now.duration_since(it.seen) <= RETIREMENT);
        }
        cas.retain(|it| !self.roots.contains(&it.pem));
        cas.sort_by_key(|it| (!advertised.contains(&it.pem), Reverse(it.seen)));
        cas.truncate(MAX_CAS);
        cas.sort_by(|a, b| a.pem.cmp(&b.pem));
    }

    /// Whether a gateway that began with `stored` would lack something, or trust a retired CA.
    pub(super) fn differs_from(&self, stored: Option<&Record>, now: Timestamp) -> bool {
        let (own, stored) = (&self.record.cas, stored.map_or(&[][..], |it| &it.cas));
        let is_retired = |it: &FollowedCa| now.duration_since(it.seen) > RETIREMENT;
        // Replicas that see more CAs than fit between them would otherwise overwrite each other for ever.
        let is_wanted =
            |it: &FollowedCa| stored.len() < MAX_CAS || stored.iter().any(|old| old.seen < it.seen);
        own.iter().any(|it| !stored.contains(it) && is_wanted(it))
            || stored.iter().any(|it| is_retired(it) && !own.contains(it))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cas<const N: usize>() -> [String; N] {
        std::array::from_fn(|_| rcgen::generate_simple_self_signed([]).unwrap().cert.pem())
    }

    fn pinning(roots: &[&String]) -> Following {
        let roots = Vec::from_iter(roots.iter().map(|it| it.to_string()));
        let pinned_keys = Certificate::keys_in(roots.concat().as_bytes());
        Following::new(Subject { endpoint: "east:443".into(), server_name: None, pinned_keys }, roots)
    }

    fn hour(n: i64) -> Timestamp {
        Timestamp::UNIX_EPOCH + SignedDuration::from_hours(n)
    }

    /// Takes each advertisement at its hour, and gives the positions in `all` of the CAs that are then followed.
    fn followed(following: &mut Following, all: &[String], steps: &[(i64, &[usize])]) -> Vec<usize> {
        for (at, advertised) in steps {
            following.update(None, &Vec::from_iter(advertised.iter().map(|n| all[*n].clone())), hour(*at));
        }
        (0..all.len()).filter(|n| following.record.cas.iter().any(|it| it.pem == all[*n])).collect()
    }

    #[test]
    fn cas_are_followed_from_the_policys_own_and_retired_a_day_after_they_were_last_advertised() {
        type Case<'a> = (&'a [(i64, &'a [usize])], &'a [usize]);
        let all = cas::<9>();
        let cases: [Case<'_>; 9] = [
            (&[(0, &[0])], &[]),
            (&[(0, &[0, 1])], &[1]),
            (&[(0, &[0]), (1, &[1])], &[1]),
            // The policy trusts something narrower than the agent's file, such as an intermediate.
            (&[(0, &[1]), (1, &[1, 2])], &[]),
            (&[(0, &[0, 1]), (2, &[2]), (24, &[2])], &[1, 2]),
            (&[(0, &[0, 1]), (2, &[2]), (25, &[2])], &[2]),
            (&[(0, &[0, 1]), (1000, &[1])], &[1]),
            (&[(0, &[0, 1]), (1000, &[])], &[1]),
            (&[(0, &[0, 1, 2]), (1, &[3, 4, 5, 6]), (2, &[7, 8])], &[3, 4, 5, 6, 7, 8]),
        ];
        for (steps, want) in cases {
            assert_eq!(followed(&mut pinning(&[&all[0]]), &all, steps), want, "{steps:?}");
        }
    }

    #[test]
    fn a_stored_record_counts_only_for_its_endpoint_and_while_the_policy_has_the_same_cas() {
        let all = cas::<3>();
        let mut first = pinning(&[&all[0]]);
        followed(&mut first, &all, &[(0, &[0, 1])]);
        let changed = |change: fn(&mut Subject)| {
            let mut other = pinning(&[&all[0]]);
            change(&mut other.record.subject);
            other
        };
        let cases = [
            (pinning(&[&all[0]]), vec![1]),
            (pinning(&[&all[0], &all[2]]), vec![]),
            (pinning(&[&all[2]]), vec![]),
            (changed(|it| it.endpoint = "west:443".into()), vec![]),
            (changed(|it| it.server_name = Some("west".into())), vec![]),
        ];
        for (mut restarted, want) in cases {
            restarted.update(Some(&first.record), &[], hour(5000));
            assert_eq!(followed(&mut restarted, &all, &[]), want);
        }
    }

    #[test]
    fn replicas_that_hear_different_cas_agree_and_then_stop_writing() {
        let all = cas::<9>();
        for heard in [[&all[1..2], &all[2..3]], [&all[1..5], &all[5..9]]] {
            let mut replicas = [pinning(&[&all[0]]), pinning(&[&all[0]])];
            let (mut stored, mut writes) = (None::<Record>, 0);
            for (n, turn) in (0..10).map(|turn| (turn % 2, turn)) {
                let now = hour(0) + SignedDuration::from_secs(turn as i64);
                replicas[n].update(None, &all[..1], now);
                replicas[n].update(stored.as_ref(), heard[n], now);
                assert!(heard[n].iter().all(|pem| replicas[n].record.cas.iter().any(|it| it.pem == *pem)));
                if replicas[n].differs_from(stored.as_ref(), now) {
                    (stored, writes) = (Some(replicas[n].record.clone()), writes + 1);
                    assert!(turn < 6, "still writing at turn {turn}");
                }
            }
            assert!(writes >= 2 && stored.unwrap().cas.len() == MAX_CAS.min(2 * heard[0].len()));
        }
    }
}
