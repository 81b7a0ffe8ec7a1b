//! Which of a region's namespaces a policy leads to. A wrong guess would hand out another team's servers.

use anyhow::{bail, ensure};

/// What an agent's Service says of its game namespaces.
#[derive(Debug, Clone, Copy)]
pub(super) enum GameNamespaces<'a> {
    /// Separated by commas.
    All(&'a str),
    /// There may be others.
    First(&'a str),
}

/// `stated` is from the flag or the existing policy. `is_picked` says that `--policy-namespace` was given.
pub(super) fn choose<'a>(
    offered: GameNamespaces<'a>,
    stated: Option<&'a str>,
    policy_namespace: &'a str,
    is_picked: bool,
) -> anyhow::Result<&'a str> {
    match (offered, stated) {
        (GameNamespaces::All(all), Some(stated)) => {
            ensure!(
                all.split(',').any(|it| it == stated),
                "the agent has no game namespace {stated}; choose with --game-namespace: {all}"
            );
            Ok(stated)
        }
        (GameNamespaces::All(only), None) if !only.contains(',') => Ok(only),
        (GameNamespaces::All(all), None) if all.split(',').any(|it| it == policy_namespace) => {
            Ok(policy_namespace)
        }
        (GameNamespaces::All(all), None) => {
            bail!("the agent has several game namespaces; choose with --game-namespace: {all}")
        }
        (GameNamespaces::First(_), Some(stated)) => Ok(stated),
        (GameNamespaces::First(first), None) if first == policy_namespace || !is_picked => Ok(first),
        (GameNamespaces::First(first), None) => bail!(
            "the agent names only its first game namespace, {first}; \
             give the one for policies in {policy_namespace} with --game-namespace"
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::GameNamespaces::{All, First};
    use super::*;

    #[test]
    fn a_namespace_is_chosen_only_when_it_is_clear() {
        for (offered, stated, is_picked, want) in [
            (All("games"), None, true, Some("games")),
            (All("poker,chess"), None, true, Some("chess")),
            (All("poker,go"), None, false, None),
            (All("poker,chess"), Some("poker"), true, Some("poker")),
            (All("poker,chess"), Some("ches"), true, None),
            (First("chess"), None, true, Some("chess")),
            (First("games"), None, false, Some("games")),
            (First("poker"), None, true, None),
            (First("poker"), Some("go"), true, Some("go")),
        ] {
            assert_eq!(choose(offered, stated, "chess", is_picked).ok(), want, "{offered:?} {stated:?}");
        }
    }
}
