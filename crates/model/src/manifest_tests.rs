use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::resources::GameServerAllocationPolicy;

fn summary(text: &str) -> String {
    let manifests = parse(text).unwrap_or_else(|error| panic!("{text:?}: {error}"));
    let each = manifests.iter().map(|found| format!("{}:{}/{}", found.line, found.kind(), found.name()));
    each.collect::<Vec<_>>().join(" ")
}

fn only(text: &str) -> Manifest {
    let [manifest] = parse(text).unwrap().try_into().unwrap();
    manifest
}

#[test]
fn files_are_read_as_people_save_them() {
    let cases = [
        ("", ""),
        ("# nothing\n---\n---\nnull\n---\n~\n", ""),
        ("\u{feff}kind: A\r\nmetadata:\r\n  name: a\r\n---\r\n# b\r\nkind: B\r\n", "1:A/a 6:B/"),
        ("---\nkind: A\n...\n---\n\n---\nkind: B", "2:A/ 7:B/"),
        (
            "\u{feff}{\r\n\t\"kind\": \"A\",\r\n\t\"metadata\":{\"name\":\"a\\/\\ud83d\\ude00\"}\r\n}",
            "1:A/a/😀",
        ),
        ("kind: A\n---\n---\nkind: List\nitems:\n- kind: B\n-\n- kind: C\n", "1:A/ 6:B/ 8:C/"),
        ("kind: list\nitems:\n- kind: List\n  items: [{kind: A}]\n", "3:A/"),
        ("kind: SecretList\nitems:\n- metadata: {name: a}\n", "3:Secret/a"),
        ("kind: List\n---\nkind: List\nitems: []\n---\nkind: SecretList\nitems: null\n", ""),
        ("kind: AllowList\n", "1:AllowList/"),
        ("kind: A\nitems: 3\n---\nkind: List\nitems:\n- kind: B\n", "1:A/ 4:B/"),
    ];
    for (text, want) in cases {
        assert_eq!(summary(text), want, "{text:?}");
    }
}

#[test]
fn scalars_anchors_and_merge_keys_follow_yaml_1_1() {
    let text = "kind: A\nbase: &base {a: 1, b: 2}\nmerged: {<<: *base, b: 3}\ngone:\n80: port\n\
                scalars: [yes, Off, 'no', 0644, 0x1f, 1_000, 1.5, 2024-01-01, 1.2.3]\nblock: |\r\n  a\r\n  b\r\n";
    let want = json!({
        "kind": "A", "base": { "a": 1, "b": 2 }, "merged": { "a": 1, "b": 3 }, "80": "port", "block": "a\nb\n",
        "scalars": [true, false, "no", 420, 31, 1000, 1.5, "2024-01-01", "1.2.3"],
    });
    assert_eq!(only(text).object, want);
}

#[test]
fn a_manifest_knows_its_kind_and_namespace() {
    let manifest = only("apiVersion: v1\nkind: SecretList\nitems: [{metadata: {namespace: games}}]");
    assert!(manifest.is("SECRET") && !manifest.is("SecretList"));
    assert_eq!(manifest.object["apiVersion"], "v1");
    assert_eq!(manifest.namespace(), Some("games"));
    assert_eq!(only("kind: A\nmetadata: {namespace: ''}").namespace(), None);
}

#[test]
fn errors_give_line_and_cause_but_no_content() {
    let deep = format!("kind: A\nhush: {}{}", "[".repeat(100), "]".repeat(100));
    let cases = [
        ("hush", "line 1: expected a Kubernetes object"),
        ("kind: A\n---\n- hush\n", "line 3: expected a Kubernetes object"),
        ("kind: A\n---\nkey: hush\n", "line 3: the object has no `kind`"),
        ("kind: [hush]\n", "line 1: the object has no `kind`"),
        ("kind: List\nitems:\n- kind: A\n- key: hush\n", "line 4: the object has no `kind`"),
        ("kind: List\nitems: hush\n", "line 1: the `items` of a list"),
        ("kind: A\nhush: 1\nhush: 2\n", "line 3: a key appears twice"),
        ("kind: A\nkey: hush: hush\n", "line 2: not valid YAML"),
        ("kind: A\nkey: \"hush\n", "line 2: not valid YAML"),
        ("kind: A\nkey: *hush\n", "line 2: an alias names no anchor"),
        ("kind: A\n<<: hush\n", "line 2: `<<` takes a mapping"),
        ("kind: A\nkey: !!int hush\n", "line 2: a key or value has no JSON form"),
        ("kind: A\nhush: .inf\n", "line 2: a number is infinite"),
        (&deep, "line 2: values are nested too deeply"),
    ];
    for (text, want) in cases {
        let message = parse(text).unwrap_err().to_string();
        assert!(message.starts_with(want) && !message.contains("hush"), "{text:?}: {message}");
    }
}

#[test]
fn alias_expansion_is_bounded() {
    let mut doubling = "kind: A\na0: &a0 [x, x]\n".to_owned();
    doubling.extend((1..40).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1)));
    let long_text = format!("kind: A\na: &a {}\nb: [{}]", "x".repeat(100_000), "*a, ".repeat(100_000));
    for text in [doubling, long_text] {
        let message = parse(&text).unwrap_err().to_string();
        assert!(message.contains("too large"), "{message}");
    }
}

#[test]
fn thousands_of_policies_fit_in_one_file() {
    let certificate = "QUJD".repeat(500);
    let policy = |ca: &str| {
        let info = format!("{{namespace: games, allocationEndpoints: [a, b], serverCa: {ca}}}");
        format!(
            "{{kind: GameServerAllocationPolicy, spec: {{priority: 1, weight: 1, connectionInfo: {info}}}}}"
        )
    };
    let documents = format!("---\n{}\n", policy(&certificate)).repeat(2000);
    let items = format!("- {}\n", policy("*ca")).repeat(2000);
    let list = format!("kind: List\nca: &ca {certificate}\nitems:\n{items}");
    for text in [documents, list] {
        let manifests = parse(&text).unwrap();
        assert_eq!(manifests.len(), 2000);
        assert_eq!(manifests[1999].object["spec"]["connectionInfo"]["serverCa"], certificate);
    }
}

#[test]
fn decoding_names_the_field_but_not_its_text() {
    let refusal = |text| only(text).decode::<GameServerAllocationPolicy>().unwrap_err().to_string();
    assert_eq!(
        refusal("kind: P\nmetadata: {}\nspec: {priority: 'hush, expected hush', weight: 1}"),
        "spec.priority: invalid type: string, expected i32"
    );
    assert_eq!(refusal("kind: P\nmetadata: {}\nspec: {priority: 1}"), "spec: missing field `weight`");
    assert_eq!(refusal("kind: P\nmetadata: {}"), "P: missing field `spec`");
    assert_eq!(only("kind: P").decode::<BTreeMap<String, String>>().unwrap()["kind"], "P");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_text_gives_objects_with_kinds_or_an_error(
        text in r"(kind: |List|é|items:|- |\n|---\n|  |&a |\*a|<<: |[\[\]{},:'|#?!]){0,24}",
    ) {
        for manifest in parse(&text).unwrap_or_default() {
            prop_assert!(!manifest.kind().is_empty() && manifest.line > 0);
        }
    }
}
