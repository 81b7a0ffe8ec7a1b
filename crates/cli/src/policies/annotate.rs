//! Sets one annotation in a YAML or JSON file, and leaves its comments and layout alone.
//!
//! It tries the few edits that could be right, and takes one only if the file then reads as it should.

use muster_model::manifest;
use serde_json::{Value, json};

/// For the object at `index`. `None` if no edit does just that, as when annotations are shared through an anchor.
pub(super) fn annotated(text: &str, index: usize, key: &str, value: Option<&str>) -> Option<String> {
    let cleared = edit(text, index, key, None)?;
    value.map_or(Some(cleared.clone()), |value| edit(&cleared, index, key, Some(value)))
}

fn edit(text: &str, index: usize, key: &str, value: Option<&str>) -> Option<String> {
    let line = manifest::parse(text).ok()?.get(index)?.line;
    let mut want = objects(text)?;
    let annotations = want[index]["metadata"].get_mut("annotations")?.as_object_mut()?;
    match value {
        Some(value) => drop(annotations.insert(key.into(), value.into())),
        None if annotations.remove(key).is_none() => return Some(text.into()),
        None => {}
    }
    let start: usize = text.split_inclusive('\n').take(line - 1).map(str::len).sum();
    let places = |word| text[start..].match_indices(word).map(move |(at, _)| start + at).take(MOST_PLACES);
    let is_right = |edited: &String| objects(edited).as_ref() == Some(&want);
    let Some(value) = value else {
        return places(key).flat_map(|at| removals(text, at)).find(is_right);
    };
    let entry = format!("{}: {}", json!(key), json!(value));
    let (parent, entry) =
        match places("annotations").flat_map(|at| insertions(text, at, &entry)).find(is_right) {
            Some(edited) => return Some(edited),
            None => ("metadata", format!("\"annotations\": {{{entry}}}")),
        };
    places(parent).flat_map(|at| insertions(text, at, &entry)).find(is_right)
}

/// Each try parses the file. A file on one line can need a try for each of its objects.
const MOST_PLACES: usize = 64;

/// With absent annotations as empty ones.
fn objects(text: &str) -> Option<Vec<Value>> {
    let mut objects: Vec<_> = manifest::parse(text).ok()?.into_iter().map(|found| found.object).collect();
    for metadata in objects.iter_mut().filter_map(|object| object.get_mut("metadata")?.as_object_mut()) {
        metadata.entry("annotations").or_insert(json!({}));
    }
    Some(objects)
}

/// Ways to make `entry` the first of the mapping whose key is at `at`.
fn insertions(text: &str, at: usize, entry: &str) -> Vec<String> {
    let Some((_, after)) = text[at..].split_once(':') else { return Vec::new() };
    if let Some(inside) = after.trim_start().strip_prefix('{') {
        let comma = if inside.trim_start().starts_with('}') { "" } else { ", " };
        return vec![format!("{}{entry}{comma}{inside}", &text[..text.len() - inside.len()])];
    }
    if let Some(rest) = ["null", "~"].iter().find_map(|null| after.trim_start_matches(' ').strip_prefix(null))
    {
        return vec![format!("{} {{{entry}}}{rest}", &text[..text.len() - after.len()])];
    }
    let (line_start, line_end) = line_around(text, at);
    let (head, rest) = text.split_at(line_end);
    let depth = |line: &str| line.len() - line.trim_start_matches([' ', '-']).len();
    let child = rest.lines().find(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#'));
    let newline = if head.ends_with("\r\n") { "\r\n" } else { "\n" };
    let depths = child.map(depth).into_iter().chain([depth(&text[line_start..]) + 2]);
    depths.map(|depth| format!("{head}{}{entry}{newline}{rest}", " ".repeat(depth))).collect()
}

/// Ways to remove the entry whose key is at `at`: with its line, or from among others on it.
fn removals(text: &str, at: usize) -> Vec<String> {
    let (line_start, line_end) = line_around(text, at);
    let inline = text[at..].split_once(':').and_then(|(_, after)| {
        let mut values = serde_json::Deserializer::from_str(after).into_iter::<String>();
        values.next()?.ok()?;
        let rest = &after[values.byte_offset()..];
        Some(
            text[..at].strip_suffix('"').map_or(at, str::len)
                ..text.len() - rest.strip_prefix(", ").unwrap_or(rest).len(),
        )
    });
    // A comment on the line is kept if it can be.
    let has_comment =
        inline.as_ref().and_then(|cut| text.get(cut.end..line_end)).is_some_and(|rest| rest.contains('#'));
    let bare_line = (!has_comment).then_some(line_start..line_end);
    let cuts = bare_line.into_iter().chain(inline).chain(Some(line_start..line_end));
    cuts.map(|cut| [&text[..cut.start], &text[cut.end..]].concat()).collect()
}

fn line_around(text: &str, at: usize) -> (usize, usize) {
    (
        text[..at].rfind('\n').map_or(0, |end| end + 1),
        text[at..].find('\n').map_or(text.len(), |end| at + end + 1),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "muster.dev/drain";
    const REASON: &str = r#"kernel: "6.1", é } # 5"#;

    #[test]
    fn a_drain_and_an_undrain_leave_a_file_as_it_was() {
        let first = "kind: A\nmetadata:\n  name: a\n  annotations: {x: z}\n---\n";
        let seconds = [
            "kind: A\nmetadata:   # metadata\n\n    # who\n    name: b\n",
            "kind: A\nmetadata:\n  annotations:\n    x: z  # why\n  name: b\n",
            "kind: A\nmetadata:\n  annotations:\n  name: b\n",
            "kind: A\nmetadata: {name: b, annotations: {}}\n",
            "kind: List\nitems:\n- metadata:\n    name: b\n  kind: A\n",
            "{\n \"kind\": \"A\",\n \"metadata\": {\n  \"annotations\": {\n   \"x\": \"z\"\n  }\n }\n}\n",
        ];
        for text in seconds.map(|second| format!("{first}{second}")) {
            for text in [text.clone(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
                let drained =
                    annotated(&annotated(&text, 1, KEY, Some("old")).unwrap(), 1, KEY, Some(REASON)).unwrap();
                let reasons: Vec<_> = objects(&drained)
                    .unwrap()
                    .iter()
                    .map(|it| it["metadata"]["annotations"][KEY].clone())
                    .collect();
                assert_eq!(reasons, [Value::Null, json!(REASON)]);
                assert_eq!(annotated(&drained, 1, KEY, None).unwrap(), text);
            }
        }
    }

    #[test]
    fn null_annotations_become_a_mapping() {
        let with = |value: &str| format!("kind: A\nmetadata:\n  annotations: {value} # none\n");
        for null in ["null", "~"] {
            assert_eq!(
                annotated(&with(null), 0, KEY, Some("why")),
                Some(with(r#"{"muster.dev/drain": "why"}"#))
            );
        }
    }

    #[test]
    fn annotations_that_are_shared_are_left_alone() {
        let text = "kind: List\nitems:\n- {kind: A, metadata: {annotations: &all {x: z}}}\n- {kind: A, metadata: {annotations: *all}}\n";
        assert_eq!([0, 1].map(|index| annotated(text, index, KEY, Some("why"))), [None, None]);
    }
}
