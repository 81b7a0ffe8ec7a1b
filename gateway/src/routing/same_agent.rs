//! Makes one cluster of the policies, within one namespace, that turn out to lead to one agent.

use std::collections::BTreeMap;

use muster_model::report::AgentInfo;
use muster_model::validation::quoted;

/// What one policy says of its cluster.
pub(crate) struct PolicyClaim<'a> {
    pub(crate) policy: &'a str,
    pub(crate) agent: Option<&'a AgentInfo>,
    /// The namespace in that cluster. Other namespaces have other servers, and may go by other names.
    pub(crate) namespace: &'a str,
    pub(crate) cluster: &'a str,
    /// False if the policy's own name stands in for the cluster's.
    pub(crate) names_cluster: bool,
    pub(crate) region: Option<&'a str>,
    pub(crate) drain: Option<&'a str>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Resolution {
    /// The cluster's name, or why the policy is skipped.
    pub(crate) cluster: Result<String, String>,
    pub(crate) drain: Option<String>,
}

/// One resolution for each claim.
pub(crate) fn reconcile(claims: &[PolicyClaim<'_>]) -> Vec<Resolution> {
    let mut by_agent = BTreeMap::<_, Vec<_>>::new();
    claims
        .iter()
        .filter_map(|it| Some((it.agent?.id, it)))
        .for_each(|(id, it)| by_agent.entry(id).or_default().push(it));
    let mut clusters: BTreeMap<_, _> = by_agent.values().flat_map(|group| resolve(group)).collect();
    let clusters = Vec::from_iter(
        claims.iter().map(|it| clusters.remove(it.policy).unwrap_or_else(|| Ok(it.cluster.into()))),
    );

    let usable =
        || claims.iter().zip(&clusters).filter_map(|(claim, cluster)| Some((claim, cluster.as_ref().ok()?)));
    let by_name: BTreeMap<_, _> =
        usable().filter_map(|(it, cluster)| Some((cluster.clone(), it.drain?))).collect();
    let by_agent: BTreeMap<_, _> =
        usable().filter_map(|(it, cluster)| Some((it.agent?.id, *by_name.get(cluster)?))).collect();
    let rule = |(claim, cluster): (&PolicyClaim<'_>, Result<String, String>)| {
        let shared =
            || by_name.get(cluster.as_ref().ok()?).or_else(|| by_agent.get(&claim.agent?.id)).copied();
        Resolution { drain: claim.drain.or_else(shared).map(String::from), cluster }
    };
    claims.iter().zip(clusters).map(rule).collect()
}

/// The cluster of each policy that leads to one agent, or why it is skipped. The agent's own name settles a conflict.
fn resolve<'a>(group: &[&PolicyClaim<'a>]) -> Vec<(&'a str, Result<String, String>)> {
    let own_name = group.iter().find_map(|it| it.agent).map_or("", |agent| &agent.name);
    let mend = format!("the agent there calls itself {}; check allocationEndpoints", quoted(own_name));
    let differs = |other: &PolicyClaim<'_>, what: &str, own: &str, theirs: &str| {
        let (policy, own, theirs) = (quoted(other.policy), quoted(own), quoted(theirs));
        format!(
            "it leads to the same agent as policy {policy}, but its {what} is {own} and not {theirs}; {mend}"
        )
    };
    let named_alike: Vec<_> =
        group.iter().filter(|it| it.cluster == own_name && it.region.is_some()).collect();
    let agreed = named_alike.first().filter(|first| named_alike.iter().all(|it| it.region == first.region));
    let right = group.iter().find(|it| it.region == Some(own_name)).or(agreed.copied());
    let region_fault = |claim: &PolicyClaim<'_>| {
        let own = claim.region?;
        if let Some(right) = right {
            return right
                .region
                .filter(|it| *it != own)
                .map(|theirs| differs(right, "label region", own, theirs));
        }
        // With nothing to tell which is right, neither serves.
        let rival = group
            .iter()
            .find(|it| it.namespace == claim.namespace && it.region.is_some_and(|it| it != own))?;
        Some(differs(rival, "label region", own, rival.region?))
    };
    let faults = Vec::from_iter(group.iter().map(|it| region_fault(it)));

    let mut namers = BTreeMap::new();
    let mut sound =
        Vec::from_iter(group.iter().zip(&faults).filter(|(_, fault)| fault.is_none()).map(|(it, _)| it));
    sound.sort_by_key(|it| (!it.names_cluster, it.cluster != own_name));
    sound.into_iter().for_each(|it| _ = namers.entry(it.namespace).or_insert(it));
    let cluster = |claim: &PolicyClaim<'_>| match namers[claim.namespace] {
        namer if claim.names_cluster && claim.cluster != namer.cluster => {
            Err(differs(namer, "clusterName", claim.cluster, namer.cluster))
        }
        namer => Ok(namer.cluster.into()),
    };
    group
        .iter()
        .zip(faults)
        .map(|(claim, fault)| (claim.policy, fault.map_or_else(|| cluster(claim), Err)))
        .collect()
}

#[cfg(test)]
mod tests {
    use muster_model::digest::Digest;
    use muster_model::report::AgentId;

    use super::*;

    /// Each policy is `NAME AGENT NAMESPACE CLUSTER_NAME REGION DRAIN`, with `-` for none.
    fn resolutions(policies: &[&str]) -> String {
        let fields: Vec<Vec<_>> = policies
            .iter()
            .map(|it| it.split(' ').map(|it| Some(it).filter(|it| *it != "-")).collect())
            .collect();
        let agent = |name: &str| AgentInfo { id: AgentId(Digest::of(&[name.as_bytes()])), name: name.into() };
        let agents: Vec<_> = fields.iter().map(|it| it[1].map(agent)).collect();
        let claims = fields.iter().zip(&agents).map(|(it, agent)| PolicyClaim {
            policy: it[0].unwrap(),
            agent: agent.as_ref(),
            namespace: it[2].unwrap(),
            cluster: it[3].or(it[0]).unwrap(),
            names_cluster: it[3].is_some(),
            region: it[4],
            drain: it[5],
        });
        let words = reconcile(&Vec::from_iter(claims)).into_iter().map(|Resolution { cluster, drain }| {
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
            ("nothing settles it", &["a x g - eu -", "b x g - us -", "c x g - - -"], "skipped skipped c"),
            ("two names", &["a eu g one - -", "b eu g eu - -"], "skipped eu"),
            ("two names that the agent does not use", &["a x g one - -", "b x g two - -"], "one skipped"),
            (
                "policies that name no cluster",
                &["free eu g - eu -", "paid eu g europe eu -"],
                "europe europe",
            ),
            ("other namespaces have other servers", &["a eu g one one -", "b eu h two two -"], "one two"),
            ("but not another region than the agent's", &["a us g eu eu -", "b us h us us -"], "skipped us"),
            ("a skipped policy drains nothing", &["a eu g us us why", "b eu g eu eu -"], "skipped eu"),
            (
                "a drain covers its agent",
                &["a eu g - - why", "b eu h - - -", "c us g - - -"],
                "a(why) b(why) c",
            ),
            ("and its name", &["a - g eu - why", "b - g eu - -"], "eu(why) eu(why)"),
        ];
        for (name, policies, want) in cases {
            assert_eq!(resolutions(policies), *want, "{name}");
        }
    }
}
