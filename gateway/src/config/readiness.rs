//! Whether enough Secrets have been read for a gateway to take calls.

use super::configuration::{Configuration, SecretError};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Readiness {
    /// A Secret that is missing, malformed or forbidden only breaks the policies that name it.
    Ready,
    /// Some policies are usable, and others have a Secret whose calls fail.
    Partial,
    /// No policy is usable, and a Secret cannot be read. Holds the reason.
    Blocked(String),
}

impl Readiness {
    pub(crate) fn of(configuration: &Configuration, usable_policies: usize) -> Self {
        let errors =
            configuration.secrets.iter().filter_map(|(name, data)| Some((name, data.as_ref().err()?)));
        let mut unread = errors.filter(|(_, error)| !matches!(error, SecretError::Malformed(_)));
        if usable_policies == 0 {
            unread.next().map_or(Self::Ready, |(name, error)| {
                Self::Blocked(format!("no policy is usable; cannot read Secret {name}: {error}"))
            })
        } else if unread.any(|(_, error)| matches!(error, SecretError::Unavailable(_))) {
            Self::Partial
        } else {
            Self::Ready
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Name;

    #[test]
    fn one_teams_secret_does_not_hold_the_others_back() {
        let forbidden = SecretError::Forbidden("no".into());
        let (down, malformed) =
            (SecretError::Unavailable("503".into()), SecretError::Malformed("bad".into()));
        let blocked =
            |error| Readiness::Blocked(format!("no policy is usable; cannot read Secret hub/0: {error}"));
        let cases = [
            (vec![], 0, Readiness::Ready),
            (vec![&malformed], 0, Readiness::Ready),
            (vec![&forbidden], 0, blocked(&forbidden)),
            (vec![&down], 0, blocked(&down)),
            (vec![&forbidden, &malformed], 1, Readiness::Ready),
            (vec![&forbidden, &down], 1, Readiness::Partial),
        ];
        for (errors, usable, want) in cases {
            let name = |number: usize| Name { namespace: "hub".into(), name: number.to_string() };
            let secrets =
                errors.iter().enumerate().map(|(number, &error)| (name(number), Err(error.clone())));
            let configuration = Configuration { secrets: secrets.collect(), ..Configuration::default() };
            assert_eq!(Readiness::of(&configuration, usable), want, "{errors:?} {usable}");
        }
    }
}
