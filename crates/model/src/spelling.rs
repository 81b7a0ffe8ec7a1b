//! Which known name a misspelt one stands for.

/// Longer text is no slip of any name, and comparing it would only take time.
const LONGEST: usize = 64;

/// Whether they differ only in letter case and underscores, as a field's protobuf and JSON names do.
pub fn is_same_name(one: &str, other: &str) -> bool {
    letters(one).eq(letters(other))
}

/// Letter case and separators do not count. `None` only if nothing is known.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = folded(name);
    let scored = known.into_iter().map(|known| (strsim::jaro_winkler(&name, &folded(known)), known));
    scored.min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, known)| known)
}

/// Whether `name` is `known` but for a slip or two.
pub fn resembles(name: &str, known: &str) -> bool {
    let (name, known) = (folded(name), folded(known));
    let slips = if known.len() < 8 { 1 } else { 2 };
    name.len().abs_diff(known.len()) <= slips && strsim::osa_distance(&name, &known) <= slips
}

fn folded(name: &str) -> String {
    letters(name).filter(|c| *c != '-').take(LONGEST).collect()
}

fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|c| *c != '_').map(|c| c.to_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_name_is_found_and_only_a_slip_resembles_it() {
        let known = ["container", "counters", "env", "envFrom", "replicas", "server-name"];
        let cases = [
            ("Replicas", "replicas", true),
            ("repilcas", "replicas", true),
            ("counter", "counters", true),
            ("envs", "env", true),
            ("ServerName", "server-name", true),
            ("replicaCount", "replicas", false),
        ];
        for (name, want, is_slip) in cases {
            assert_eq!((nearest(name, known), resembles(name, want)), (Some(want), is_slip), "{name}");
        }
    }
}
