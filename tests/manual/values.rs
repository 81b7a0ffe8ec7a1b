//! Makes the page of chart values from the comments in each values.yaml.

use muster_rig::{assert_generated, table};
use serde_json::Value;

use crate::read;

const INTRODUCTION: &str = "# Chart values

A value that the chart does not know is refused. NAME is the release's name, such as `muster-agent`.
";

/// A comment speaks for the values after it, until the next comment, blank line or less indented key.
fn rows(yaml: &str) -> Vec<[String; 3]> {
    let (mut rows, mut path, mut comment) = (Vec::<[String; 3]>::new(), Vec::new(), String::new());
    let mut last_depth = None;
    for line in yaml.lines() {
        let (text, depth) = (line.trim(), (line.len() - line.trim_start().len()) / 2);
        if let Some(words) = text.strip_prefix('#') {
            comment +=
                &words.trim().strip_prefix("- ").map_or(words.into(), |it| format!(" An entry: `{it}`"));
            continue;
        }
        let Some((key, default)) = text.split_once(':') else {
            last_depth = None;
            continue;
        };
        path.truncate(depth);
        path.push(key);
        if default.is_empty() && comment.is_empty() {
            continue;
        }
        let code = |text: &str| if text.is_empty() { String::new() } else { format!("`{text}`") };
        let continues = comment.is_empty() && last_depth.is_some_and(|last| last <= depth);
        assert!(continues || !comment.is_empty(), "{} needs a comment", path.join("."));
        if !continues {
            last_depth = Some(depth);
        }
        let meaning = if continues { "As above".into() } else { std::mem::take(&mut comment).trim().into() };
        rows.push([code(&path.join(".")), code(default.trim()), meaning]);
    }
    rows
}

/// Of the objects that have a fixed set of fields.
fn assert_same_fields(path: &str, values: &Value, schema: &Value) {
    let Some(fields) =
        schema["properties"].as_object().filter(|_| values.as_object().is_some_and(|it| it.len() > 1))
    else {
        return;
    };
    for (name, field) in
        fields.iter().filter(|(name, _)| !["global", "muster-common"].contains(&name.as_str()))
    {
        let value = values.get(name).unwrap_or_else(|| panic!("values.yaml lacks {path}.{name}"));
        assert_same_fields(&format!("{path}.{name}"), value, field);
    }
}

#[test]
fn the_generated_page_of_values_is_fresh() {
    let [agent, gateway] = ["agent", "gateway"].map(|chart| {
        let [yaml, schema] =
            ["yaml", "schema.json"].map(|it| read(&format!("deploy/charts/muster-{chart}/values.{it}")));
        assert_same_fields(
            chart,
            &serde_saphyr::from_str(&yaml).unwrap(),
            &serde_json::from_str(&schema).unwrap(),
        );
        rows(&yaml)
    });
    let section = |title: &str, rows: &[[String; 3]], other: &[[String; 3]], is_shared: bool| {
        // A block of values stays together, so that "As above" is true.
        let block = |row: &[String; 3]| row[0].trim_matches('`').split('.').next().unwrap().to_owned();
        let is_alike = |row: &&[String; 3]| {
            rows.iter().filter(|it| block(it) == block(row)).all(|it| other.contains(it))
        };
        let own = rows.iter().filter(|row| is_alike(row) == is_shared).cloned();
        format!("\n## {title}\n\n{}", table(["Value", "Default", "Meaning"], own))
    };
    let sections = [
        section("muster-agent", &agent, &gateway, false),
        section("muster-gateway", &gateway, &agent, false),
        section("Both charts", &agent, &gateway, true),
    ];
    assert_generated("values.md", "the charts' values.yaml", &(INTRODUCTION.to_owned() + &sections.concat()));
}
