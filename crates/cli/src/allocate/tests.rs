use std::io::Write as _;

use clap::Parser;
use http::HeaderMap;
use muster_model::allocation::Allocation;
use muster_model::request::AllocationRequest;
use muster_model::resources::StatusPort;
use muster_proto::allocation::request_from_json;

use serde_json::json;

use super::*;

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    args: Args,
}

fn parse(flags: &str) -> Result<Args, clap::Error> {
    Command::try_parse_from(["allocate"].into_iter().chain(flags.split_whitespace()))
        .map(|command| command.args)
}

fn build(flags: &str) -> Result<AllocationRequest, String> {
    let args = parse(flags).map_err(|error| error.to_string())?;
    args.request.build().map_err(|error| format!("{error:#}"))
}

fn rest(body: &str) -> AllocationRequest {
    request_from_json(body.as_bytes()).unwrap().0
}

#[test]
fn flags_say_what_the_rest_form_says() {
    assert_eq!(build(""), Ok(AllocationRequest::any_ready("default")));
    let flags = "-n games --fleet duel -l map=dust,mode= --state Allocated --scheduling distributed \
                 --label match=7 --annotation note=a,b=c --policy-selector region=eu";
    let want = rest(
        r#"{"namespace": "games", "scheduling": "Distributed",
            "gameServerSelectors": [{"gameServerState": "ALLOCATED",
                "matchLabels": {"agones.dev/fleet": "duel", "map": "dust", "mode": ""}}],
            "metadata": {"labels": {"match": "7"}, "annotations": {"note": "a,b=c"}},
            "multiClusterSetting": {"enabled": true, "policySelector": {"matchLabels": {"region": "eu"}}}}"#,
    );
    assert_eq!(build(flags), Ok(want));
}

#[test]
fn selectors_follow_kubectl_and_keep_equalities_in_match_labels() {
    let selector = "build in (41, 42),mode==duel,!beta";
    let args =
        Command::parse_from(["allocate", "-l", selector, "-l", "", "--policy-selector", selector]).args;
    let request = args.request.build().unwrap();
    let want = rest(
        r#"{"gameServerSelectors": [{"matchLabels": {"mode": "duel"}, "matchExpressions": [
            {"key": "build", "operator": "In", "values": ["41", "42"]},
            {"key": "beta", "operator": "DoesNotExist"}]}]}"#,
    );
    assert_eq!(request.selectors, want.selectors);
    assert_eq!(request.multi_cluster.as_ref(), Some(&want.selectors[0].labels));
}

#[test]
fn bad_flags_are_named() {
    let cases = [
        ("--label mode", "KEY=VALUE"),
        ("-l mode=a/b", "--selector"),
        ("--state Unhealthy", "expected ready or allocated"),
        ("--fleet a -l agones.dev/fleet=b", "two values"),
        ("--label muster.dev/x=y", "reserved"),
        ("-f request.json --fleet duel", "cannot be used with"),
        ("-f no-such-file.json", "no-such-file.json"),
    ];
    for (flags, want) in cases {
        let error = build(flags).unwrap_err();
        assert!(error.contains(want), "{flags}: {error}");
    }
}

#[test]
fn files_are_read_as_people_save_them() {
    let want = rest(
        r#"{"gameServerSelectors":[{"matchLabels":{"pvp":"on"}}],"metadata":{"annotations":{"a":"😀/"}}}"#,
    );
    for text in [
        "\u{feff}{\r\n\t\"gameServerSelectors\":[{\"matchLabels\":{\"pvp\":\"on\"}}],\r\n\
         \t\"metadata\":\t{\"annotations\":{\"a\":\"\\ud83d\\ude00\\/\"}}\r\n}\r\n",
        "\u{feff}# A duel\r\n---\r\ngameServerSelectors:\r\n- matchLabels: {pvp: on} # only\r\n\
         metadata:\r\n  annotations:\r\n    a: 😀/\r\n---\r\n",
        "kind: List\nitems:\n- kind: GameServerAllocation\n  spec:\n    required: {matchLabels: {pvp: on}}\n    \
         metadata: {annotations: {a: 😀/}}\n    counters:\n  metadata: {creationTimestamp: null}\n  status:\n",
    ] {
        assert_eq!(file::parse(text).unwrap(), want, "{text}");
    }
}

#[test]
fn a_file_never_quietly_means_any_server() {
    let cases = [
        ("spec: {required: {matchLabels: {a: b}}}", "GameServerAllocation"),
        ("# A\nkind: Fleet\nspec: {}", "line 2: kind: must be GameServerAllocation"),
        ("kind: GameServerAllocation\n---\nkind: ConfigMap", "line 3: a second object"),
        ("selectors: [{matchLabels: {a: b}}]", "`selectors`"),
        ("{\n  // duels\n  \"gameServerSelectors\": [{}]\n}", "comment"),
        ("# nothing\n", "no request"),
        ("namespace: a\n---\nnamespace: b", "2 documents"),
        ("namespace: a\nnamespace: b", "duplicate"),
        ("[]", "mapping"),
        ("selector: {}", "use gameServerSelectors"),
        ("counter: {}", "counter: there is no such field"),
        ("scheduling: Spread", "is not one of Packed, Distributed"),
        ("kind: GameServerAllocation\nspec: {gameServerSelectors: [{}]}", "use selectors"),
    ];
    for (text, want) in cases {
        let error = format!("{:#}", file::parse(text).unwrap_err());
        assert!(error.contains(want), "{text}: {error}");
    }
}

#[test]
fn the_flag_fills_in_a_files_namespace_but_never_overrides_it() {
    let cases = [
        ("{}", "", Some("default")),
        ("{}", "-n b", Some("b")),
        ("namespace: a", "", Some("a")),
        ("namespace: a", "-n a", Some("a")),
        ("namespace: a", "-n b", None),
    ];
    for (text, flags, want) in cases {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(text.as_bytes()).unwrap();
        let request = build(&format!("-f {} {flags}", file.path().display()));
        assert_eq!(request.ok().map(|request| request.namespace).as_deref(), want, "{text} {flags}");
    }
}

#[test]
fn people_see_every_port_and_the_cluster() {
    let ports = [("game", 7001), ("voice", 7002)].map(|(name, port)| StatusPort { name: name.into(), port });
    let allocation = Allocation {
        name: "duel-1".into(),
        address: "2001:db8::1".into(),
        ports: ports.into(),
        ..Default::default()
    };
    let mut headers = HeaderMap::new();
    headers.insert("muster-cluster", "eu-west".parse().unwrap());
    let mut out = Vec::new();
    describe(&Answer { allocation, headers }, &mut out).unwrap();
    assert_eq!(
        String::from_utf8(out).unwrap(),
        "server   duel-1\naddress  [2001:db8::1]:7001 (game)\naddress  [2001:db8::1]:7002 (voice)\ncluster  eu-west\n"
    );
}

#[tokio::test]
async fn scripts_get_local_failures_in_the_rest_form() {
    let mut out = Vec::new();
    let mut err = Vec::new();
    let code = allocate_and_print(&parse("-o json --fleet a/b").unwrap(), &mut out, &mut err).await.unwrap();
    let error: serde_json::Value = serde_json::from_slice(&out).unwrap();
    assert_eq!((code, &error["code"], err.len()), (1, &json!(3), 0));
}

#[test]
fn a_manifest_has_yaml_s_booleans_and_a_chart_s_unset_values_as_kubectl_reads_them() {
    let read = |spec: &str| file::parse(&format!("kind: GameServerAllocation\nspec: {spec}")).unwrap();
    for (written, meant) in [
        ("{multiClusterSetting: {enabled: no}}", "{multiClusterSetting: {enabled: false}}"),
        ("{multiClusterSetting: {enabled: On}}", "{multiClusterSetting: {enabled: true}}"),
        (
            "{selectors: [{matchLabels: {mode: , rain: no}}]}",
            "{selectors: [{matchLabels: {mode: '', rain: 'no'}}]}",
        ),
        ("{selectors: [{counters: {seats: }}]}", "{selectors: [{counters: {seats: {}}}]}"),
    ] {
        assert_eq!(read(written), read(meant), "{written}");
    }
}
