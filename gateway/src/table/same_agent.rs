//! Makes one cluster of the policies, within one namespace, that turn out to lead to one agent.

use std::collections::{BTreeMap, BTreeSet};

use muster_model::report::AgentInfo;
use muster_model::validation::quoted;

pub(super) const REGION_LABEL: &str = "region";

/// What one policy says of its cluster.
pub(super) struct Claim<'a> {
    pub(super) policy: &'a str,
    pub(super) agent: Option<&'a AgentInfo>,
    /// The namespace in that cluster. Other namespaces have other servers, and may go by other names.
    pub(super) namespace: &'a str,
    pub(super) cluster: &'a str,
    /// False if the policy's own name stands in for the cluster's.
    pub(super) names_cluster: bool,
    pub(super) region: Option<&'a str>,
    pub(super) drain: Option<&'a str>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Ruling {
    /// The cluster's name, or why the policy is skipped.
    pub(super) cluster: Result<String, String>,
    pub(super) drain: Option<String>,
}

/// One ruling for each claim.
pub(super) fn reconcile(claims: &[Claim<'_>]) -> Vec<Ruling> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    let mut drained_names = BTreeMap::new();
    for claim in claims {
        claim.agent.inspect(|agent| groups.entry((agent.id, claim.namespace)).or_default().push(claim));
        drained_names.extend(claim.drain.map(|reason| (claim.cluster, reason)));
    }
    let drain_by_name = |claim: &Claim<'_>| drained_names.get(claim.cluster).copied();
    let drained_agents: BTreeMap<_, _> =
        claims.iter().filter_map(|it| Some((it.agent?.id, drain_by_name(it)?))).collect();
    let references: BTreeMap<_, _> = groups.iter().map(|(key, group)| (key, reference(group))).collect();
    let rule = |claim: &Claim<'_>| {
        let drain =
            claim.drain.or(drain_by_name(claim)).or_else(|| drained_agents.get(&claim.agent?.id).copied());
        let cluster = match claim.agent {
            Some(agent) => judge(claim, agent, &references[&(agent.id, claim.namespace)]),
            None => Ok(claim.cluster.into()),
        };
        Ruling { cluster, drain: drain.map(String::from) }
    };
    claims.iter().map(rule).collect()
}

/// What is believed of the servers that several policies lead to.
struct Reference<'a> {
    name: &'a Claim<'a>,
    region: Region<'a>,
}

enum Region<'a> {
    Undisputed,
    Is(&'a Claim<'a>),
    /// Nothing tells which of these is right.
    OneOf(BTreeSet<&'a str>),
}

/// The agent's own name settles a conflict.
fn reference<'a>(group: &[&'a Claim<'a>]) -> Reference<'a> {
    let is_confirmed =
        |it: &Claim<'_>| it.agent.is_some_and(|own| [Some(it.cluster), it.region].contains(&Some(&own.name)));
    let name =
        group.iter().min_by_key(|it| (!it.names_cluster, !is_confirmed(it))).expect("a group has a member");
    let regions: BTreeSet<_> = group.iter().filter_map(|it| it.region).collect();
    let confirmed = || group.iter().filter(|it| it.region.is_some() && is_confirmed(it));
    let best = confirmed().find(|it| it.region == it.agent.map(|own| &*own.name));
    let agreed = confirmed().next().filter(|first| confirmed().all(|it| it.region == first.region));
    match best.or(agreed) {
        _ if regions.len() < 2 => Reference { name, region: Region::Undisputed },
        Some(right) => Reference {
            name: if is_confirmed(name) && name.region == right.region { name } else { right },
            region: Region::Is(right),
        },
        None => Reference { name, region: Region::OneOf(regions) },
    }
}

fn judge(claim: &Claim<'_>, agent: &AgentInfo, reference: &Reference<'_>) -> Result<String, String> {
    let mend = format!("the agent there calls itself {}; check allocationEndpoints", quoted(&agent.name));
    let differs = |other: &Claim<'_>, what: &str, own: &str, theirs: &str| {
        let (policy, own, theirs) = (quoted(other.policy), quoted(own), quoted(theirs));
        Err(format!(
            "it leads to the same servers as policy {policy}, but its {what} is {own} and not {theirs}; {mend}"
        ))
    };
    match (&reference.region, claim.region) {
        (Region::Is(right), Some(own)) if right.region != Some(own) => {
            differs(right, "label region", own, right.region.unwrap_or_default())
        }
        (Region::OneOf(regions), Some(_)) => {
            let regions = Vec::from_iter(regions.iter().take(4).map(|it| quoted(it))).join(" and ");
            Err(format!("policies that lead to the same servers put them in the regions {regions}; {mend}"))
        }
        _ if claim.names_cluster && claim.cluster != reference.name.cluster => {
            differs(reference.name, "clusterName", claim.cluster, reference.name.cluster)
        }
        _ => Ok(reference.name.cluster.into()),
    }
}

#[cfg(test)]
mod tests {
    use muster_model::digest::Digest;
    use muster_model::report::AgentId;

    use super::*;

    /// Each policy is `NAME AGENT NAMESPACE CLUSTER_NAME REGION DRAIN`, with `-` for none.
    fn rulings(policies: &[&str]) -> String {
        let fields: Vec<Vec<_>> = policies
            .iter()
            .map(|it| it.split(' ').map(|it| Some(it).filter(|it| *it != "-")).collect())
            .collect();
        let agent = |name: &str| AgentInfo { id: AgentId(Digest::of(&[name.as_bytes()])), name: name.into() };
        let agents: Vec<_> = fields.iter().map(|it| it[1].map(agent)).collect();
        let claims = fields.iter().zip(&agents).map(|(it, agent)| Claim {
            policy: it[0].unwrap(),
            agent: agent.as_ref(),
            namespace: it[2].unwrap(),
            cluster: it[3].or(it[0]).unwrap(),
            names_cluster: it[3].is_some(),
            region: it[4],
            drain: it[5],
        });
        let words = reconcile(&Vec::from_iter(claims)).into_iter().map(|Ruling { cluster, drain }| {
            cluster.map_or("skipped".into(), |name| {
                name + &drain.map(|it| format!("({it})")).unwrap_or_default()
            })
        });
        Vec::from_iter(words).join(" ")
    }

    #[test]
    fn one_agent_is_one_cluster_in_one_region() {
        let cases: &[(&str, &[&str], &str)] = &[
            ("two agents", &["a eu g eu eu -", "b us g us us -"], "eu us"),
            ("a policy may call a cluster what it likes", &["a eu g paris france -"], "paris"),
            ("agents that are not known yet", &["a - g eu eu -", "b - g us us -"], "eu us"),
            ("a copied endpoint", &["a eu g us us -", "b eu g eu eu -"], "skipped eu"),
            ("the same without cluster names", &["a eu g - us -", "b eu g - eu -"], "skipped b"),
            ("one name in two regions", &["a eu g eu us -", "b eu g eu eu -"], "skipped eu"),
            (
                "the cluster's name settles it",
                &["a paris g rome it -", "b paris g paris fr -"],
                "skipped paris",
            ),
            ("nothing settles it", &["a x g - eu -", "b x g - us -", "c x g - - -"], "skipped skipped a"),
            ("two names", &["a eu g one - -", "b eu g eu - -"], "skipped eu"),
            ("two names that the agent does not use", &["a x g one - -", "b x g two - -"], "one skipped"),
            (
                "policies that name no cluster",
                &["free eu g - eu -", "paid eu g europe eu -"],
                "europe europe",
            ),
            ("other namespaces have other servers", &["a eu g one one -", "b eu h two two -"], "one two"),
            (
                "a drain covers its agent",
                &["a eu g - - why", "b eu h - - -", "c us g - - -"],
                "a(why) b(why) c",
            ),
            ("and its name", &["a - g eu - why", "b - g eu - -"], "eu(why) eu(why)"),
        ];
        for (name, policies, want) in cases {
            assert_eq!(rulings(policies), *want, "{name}");
        }
    }
}
