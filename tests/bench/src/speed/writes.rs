//! Writes, as the API server counts them.

use std::collections::BTreeMap;

const VERBS: [&str; 6] = ["POST", "PUT", "PATCH", "APPLY", "DELETE", "DELETECOLLECTION"];

/// Refused ones are included. Leases are not, since their writes follow the clock and not the load.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Writes {
    /// By names such as `PATCH pods/status`. None is 0.
    pub(crate) by_kind: BTreeMap<String, usize>,
    /// How many were answered with 409.
    pub(crate) conflicts: usize,
}

impl Writes {
    /// From the API server's `/metrics`.
    pub(crate) fn parse(page: &str) -> Self {
        let mut writes = Self::default();
        for (kind, code, count) in page.lines().filter_map(series) {
            *writes.by_kind.entry(kind).or_default() += count;
            writes.conflicts += if code == "409" { count } else { 0 };
        }
        writes
    }

    pub(crate) fn total(&self) -> usize {
        self.by_kind.values().sum()
    }

    pub(crate) fn without(&self, other: &Self) -> Self {
        let rest = |(kind, count): (&String, &usize)| {
            let rest = count.saturating_sub(other.by_kind.get(kind).copied().unwrap_or_default());
            (rest > 0).then(|| (kind.clone(), rest))
        };
        let conflicts = self.conflicts.saturating_sub(other.conflicts);
        Self { by_kind: self.by_kind.iter().filter_map(rest).collect(), conflicts }
    }
}

/// The kind, status code and count in a line, if it counts writes.
fn series(line: &str) -> Option<(String, &str, usize)> {
    let (labels, count) = line.strip_prefix("apiserver_request_total{")?.split_once("} ")?;
    let label = |name: &str| {
        labels.split(',').find_map(|pair| pair.strip_prefix(name)?.strip_prefix("=\"")?.strip_suffix('"'))
    };
    let (verb, resource) = (label("verb")?, label("resource")?);
    if !VERBS.contains(&verb) || resource == "leases" {
        return None;
    }
    let kind = format!("{verb} {resource}/{}", label("subresource")?);
    Some((kind.trim_end_matches('/').into(), label("code")?, count.parse::<f64>().ok()? as usize))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn writes<const N: usize>(by_kind: [(&str, usize); N], conflicts: usize) -> Writes {
        Writes { by_kind: by_kind.into_iter().map(|(kind, count)| (kind.into(), count)).collect(), conflicts }
    }

    #[test]
    fn refused_writes_count_and_reads_and_leases_do_not() {
        let page = r#"# TYPE apiserver_request_total counter
apiserver_request_total{code="200",resource="gameservers",subresource="",verb="PATCH"} 1.2e+06
apiserver_request_total{code="409",resource="gameservers",subresource="",verb="PATCH"} 3
apiserver_request_total{code="201",subresource="binding",resource="pods",verb="POST"} 5
apiserver_request_total{code="200",resource="pods",subresource="",verb="GET"} 7
apiserver_request_total{code="409",resource="leases",subresource="",verb="PUT"} 11
apiserver_request_terminations_total{code="429",resource="pods",subresource="",verb="POST"} 13"#;
        assert_eq!(
            Writes::parse(page),
            writes([("PATCH gameservers", 1_200_003), ("POST pods/binding", 5)], 3)
        );
    }

    #[test]
    fn a_difference_keeps_only_the_kinds_that_grew() {
        let before = writes([("POST pods", 2), ("POST nodes", 1)], 1);
        let after = writes([("POST pods", 5), ("POST nodes", 1), ("DELETE pods", 4)], 3);
        assert_eq!(after.without(&before), writes([("POST pods", 3), ("DELETE pods", 4)], 2));
    }
}
