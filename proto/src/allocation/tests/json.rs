use muster_model::allocation::{Allocation, Failure};
use muster_model::request::AllocationRequest;
use muster_model::resources::{Counter, List, NodeAddress, StatusPort};
use prost_reflect::DynamicMessage;
use serde_json::{Value, json};

use crate::allocation::rest::failure_to_json;
use crate::allocation::{allocation_to_json, request_from_json, rest::RESPONSE_NAME};
use crate::generated::descriptor;

fn read(body: &str) -> AllocationRequest {
    request_from_json(body.as_bytes()).unwrap_or_else(|error| panic!("{body}: {error}")).0
}

fn repeated(item: &str, count: usize) -> String {
    format!("[{}]", vec![item; count].join(","))
}

#[test]
fn spellings_that_mean_the_same() {
    let cases = [
        (" \r\n", "{}"),
        ("\u{feff}{\"namespace\":\"a\"}\r\n\t ", r#"{"namespace":"a"}"#),
        ("\u{feff}", "{}"),
        (r#"{"selectors":null}"#, "{}"),
        (
            r#"{"selectors":[{}],"required":{},"gameServerSelectors":[{"matchLabels":{"a":"b"},"future":1}]}"#,
            r#"{"requiredGameServerSelector":{"matchLabels":{"a":"b"}}}"#,
        ),
        (r#"{"n\u0061mespace":"\ud83d\ude00 \\ud800"}"#, r#"{"namespace":"😀 \\ud800"}"#),
        (r#"{"future":1e999,"future":[{"x":null}]}"#, "{}"),
        (r#"{"gameServerSelectors":null,"scheduling":null,"counters":null,"metadata":null}"#, "{}"),
        (r#"{"counters":{"c":{"action":null,"amount":null}}}"#, r#"{"counters":{"c":{}}}"#),
        (r#"{"scheduling":"Spread"}"#, "{}"),
        (r#"{"scheduling":7}"#, "{}"),
        (r#"{"scheduling":1}"#, r#"{"scheduling":"distributed"}"#),
        (r#"{"priorities":[{"type":"Gauge","key":"k","order":7}]}"#, r#"{"priorities":[{"key":"k"}]}"#),
        (r#"{"gameServerSelectors":[{"gameServerState":""}]}"#, "{}"),
        (
            r#"{"game_server_selectors":[{"GameServerState":"Allocated","match_labels":{"A_b":"c"}}]}"#,
            r#"{"gameServerSelectors":[{"gameServerState":1,"matchLabels":{"A_b":"c"}}]}"#,
        ),
        (
            r#"{"counters":{"c":{"action":"increment","amount":"5e2","capacity":9007199254740993.0}}}"#,
            r#"{"counters":{"c":{"action":"Increment","amount":500,"capacity":"9007199254740993"}}}"#,
        ),
        (r#"{"multiClusterSetting":{"policySelector":{"matchLabels":{"not ok":""}}}}"#, "{}"),
    ];
    for (body, same) in cases {
        assert_eq!(read(body), read(same), "{body}");
    }
    assert_eq!(read(""), AllocationRequest::any_ready(""));
}

#[test]
fn older_fields_become_the_current_ones() {
    let [a, b, c] = ["a", "b", "c"].map(|mode| json!({ "matchLabels": { "mode": mode } }));
    let patch = json!({ "labels": { "k": "v" } });
    let cases = [
        (
            json!({ "requiredGameServerSelector": a, "gameServerSelectors": [] }),
            json!({ "gameServerSelectors": [a] }),
        ),
        (
            json!({ "requiredGameServerSelector": a, "preferredGameServerSelectors": [b, c] }),
            json!({ "gameServerSelectors": [b, c, a] }),
        ),
        (json!({ "preferredGameServerSelectors": [b] }), json!({ "gameServerSelectors": [b, {}] })),
        (
            json!({ "requiredGameServerSelector": a, "gameServerSelectors": [c] }),
            json!({ "gameServerSelectors": [c] }),
        ),
        (json!({ "metaPatch": patch }), json!({ "metadata": patch })),
        (json!({ "metaPatch": { "labels": { "not ok": "" } }, "metadata": {} }), json!({})),
    ];
    for (older, current) in cases {
        assert_eq!(read(&older.to_string()), read(&current.to_string()), "{older}");
    }
}

#[test]
fn refusals_name_the_field_and_the_cause() {
    let cases = [
        (
            r#"{"namespace":"a"},"gameServerSelectors":[]}"#,
            "body: has more text after its JSON value, which ends at byte 17",
        ),
        ("{}\n{}", "body: has more text"),
        ("{", "body: is not JSON"),
        (r#"{"namespace":"a",}"#, "body: is not JSON"),
        ("null", "body: must be an object, not null"),
        ("[{}]", "body: must be an object, not an array"),
        (r#"{"future":["\ud800"]}"#, "body: a string holds a lone surrogate"),
        (r#"{"\udc00":1}"#, "body: a string holds a lone surrogate"),
        (r#"{"metaPatch":null,"meta_patch":{}}"#, "meta_patch: metaPatch is given twice"),
        (r#"{"metadata":{"labels":{"k":"1","k":"1"}}}"#, r#"metadata.labels["k"]: the key is given twice"#),
        (r#"{"gameServerSelectors":[null]}"#, "gameServerSelectors[0]: must be an object, not null"),
        (r#"{"gameServerSelectors":{}}"#, "gameServerSelectors: must be an array"),
        (r#"{"counters":{"c":null}}"#, r#"counters["c"]: must be an object"#),
        (r#"{"namespace":42}"#, "namespace: must be a string"),
        (r#"{"scheduling":true}"#, "scheduling: must be a name or a number"),
        (r#"{"multiClusterSetting":{"enabled":"true"}}"#, "multiClusterSetting.enabled: must be a boolean"),
        (r#"{"lists":{"l":{"capacity":{"value":1}}}}"#, r#"lists["l"].capacity: must be a number"#),
        (r#"{"lists":{"l":{"capacity":1e999999999}}}"#, r#"lists["l"].capacity: "1e999999999" is out of"#),
        (r#"{"lists":{"l":{"capacity":-1}}}"#, r#"lists["l"].capacity: must not be negative"#),
        (r#"{"counters":{"c":{"amount":1}}}"#, r#"counters["c"].action: must be set"#),
        (r#"{"priorities":[{"type":"List"}]}"#, "priorities[0].key: must not be empty"),
        (
            r#"{"gameServerSelectors":[{"gameServerState":"Reserved"}]}"#,
            "gameServerSelectors[0].gameServerState:",
        ),
        (r#"{"gameServerSelectors":[{"gameServerState":2}]}"#, "gameServerSelectors[0].gameServerState:"),
        (
            r#"{"requiredGameServerSelector":{"matchExpressions":[{"operator":-1}]},"gameServerSelectors":[{}]}"#,
            "requiredGameServerSelector.matchExpressions[0].operator:",
        ),
        (
            r#"{"preferredGameServerSelectors":[{},{"matchLabels":{"x":"-"}}]}"#,
            r#"preferredGameServerSelectors[1].matchLabels["x"]:"#,
        ),
        (r#"{"metaPatch":{"annotations":{"not ok":""}}}"#, r#"metaPatch.annotations["not ok"]:"#),
        (
            r#"{"multiClusterSetting":{"enabled":true,"policySelector":{"matchLabels":{"":""}}}}"#,
            r#"multiClusterSetting.policySelector.matchLabels[""]:"#,
        ),
    ];
    for (body, want) in cases {
        let error = request_from_json(body.as_bytes()).unwrap_err().to_string();
        assert!(error.starts_with(want), "{body}: {error}");
    }
}

#[test]
fn a_selector_is_never_dropped_for_its_name_or_place() {
    let cases = [
        (r#"{"selectors":[$]}"#, "selectors", "use gameServerSelectors"),
        (r#"{"Selectors":[$],"gameServerSelectors":[]}"#, "Selectors", "use gameServerSelectors"),
        (r#"{"selector":$}"#, "selector", "use gameServerSelectors"),
        (r#"{"gameServerSelector":$}"#, "gameServerSelector", "use gameServerSelectors"),
        (r#"{"spec":{"selectors":[$]}}"#, "spec", "use gameServerSelectors"),
        ("$", "matchLabels", "use gameServerSelectors"),
        (r#"{"labelSelector":$}"#, "labelSelector", "use gameServerSelectors"),
        (r#"{"fleet":"a"}"#, "fleet", "use gameServerSelectors"),
        (r#"{"policySelector":$}"#, "policySelector", "policySelector in it"),
        (r#"{"multiClusterSettings":{}}"#, "multiClusterSettings", "policySelector in it"),
        (
            r#"{"multiClusterSetting":{"policySelectors":$}}"#,
            "multiClusterSetting.policySelectors",
            "use policySelector",
        ),
        (
            r#"{"gameServerSelectors":[{"state":"Allocated"}]}"#,
            "gameServerSelectors[0].state",
            "use gameServerState",
        ),
        (
            r#"{"required":$,"preferredGameServerSelectors":[$]}"#,
            "required",
            "use requiredGameServerSelector",
        ),
        (r#"{"preferred":[$]}"#, "preferred", "use preferredGameServerSelectors"),
        (r#"{"gameServerSelectors":[$,{"labels":{}}]}"#, "gameServerSelectors[1].labels", ""),
        (
            r#"{"gameServerSelectors":[{"matchLabel":{},"lists":{"l":{}}}]}"#,
            "gameServerSelectors[0].matchLabel",
            "is matchLabels",
        ),
        (
            r#"{"requiredGameServerSelector":{"lists":{"l":{"minAvaliable":1}}}}"#,
            r#"requiredGameServerSelector.lists["l"].minAvaliable"#,
            "is minAvailable",
        ),
        (
            r#"{"multiClusterSetting":{"policySelector":{"matchExpressions":[]}}}"#,
            "multiClusterSetting.policySelector.matchExpressions",
            "muster-require",
        ),
    ];
    for (body, field, advice) in cases {
        let body = body.replace('$', r#"{"matchLabels":{"a":"b"}}"#);
        let error = request_from_json(body.as_bytes()).unwrap_err();
        assert!(error.field == field && error.reason.ends_with(advice), "{body}: {error}");
    }
}

#[test]
fn each_limit_admits_its_last_value_and_no_more() {
    fn actions(count: usize) -> Value {
        (0..count).map(|n| (n.to_string(), json!({}))).collect()
    }
    type Body = fn(usize) -> String;
    let cases: [(usize, Body); 9] = [
        (1000, |n| format!(r#"{{"gameServerSelectors":{}}}"#, repeated("{}", n))),
        (999, |n| format!(r#"{{"preferredGameServerSelectors":{}}}"#, repeated("{}", n))),
        (256, |n| {
            let expressions = repeated(r#"{"key":"k","operator":"Exists"}"#, n);
            format!(r#"{{"gameServerSelectors":[{{"matchExpressions":{expressions}}}]}}"#)
        }),
        (32, |n| format!(r#"{{"priorities":{}}}"#, repeated(r#"{"key":"k"}"#, n))),
        (1000, |n| json!({ "counters": actions(n) }).to_string()),
        (1000, |n| json!({ "lists": actions(n) }).to_string()),
        (1 << 20, |n| {
            json!({ "lists": { "a": { "addValues": ["x"] }, "b": { "addValues": ["x".repeat(n - 1)] } } })
                .to_string()
        }),
        (100_000, |n| format!(r#"{{"lists":{{"l":{{"addValues":{}}}}}}}"#, repeated(r#""""#, n - 3))),
        (64, |n| format!(r#"{{"future":{}"]"{}}}"#, "[".repeat(n - 1), "]".repeat(n - 1))),
    ];
    for (limit, body) in cases {
        assert_eq!(request_from_json(body(limit).as_bytes()).err(), None);
        let error = request_from_json(body(limit + 1).as_bytes()).unwrap_err();
        assert!(error.reason.contains(&limit.to_string()), "{error}");
    }
}

#[test]
fn skipped_names_are_listed_up_to_a_bound() {
    let body =
        br#"{"selectors":[],"scheduling":"Spread","gameServerSelectors":[{"a\nb":1,"lists":{"l":{}}}]}"#;
    let want = [
        "skipped selectors: there is no such field",
        r#"skipped scheduling: "Spread" is not one of Packed, Distributed"#,
        r#"skipped gameServerSelectors[0]."a\nb": there is no such field"#,
    ];
    assert_eq!(request_from_json(body).unwrap().1, want);

    let body = format!("{{{}}}", vec![r#""x":1"#; 50].join(","));
    assert_eq!(request_from_json(body.as_bytes()).unwrap().1[8..], ["skipped 42 more unknown names"]);
}

pub(super) fn allocation() -> Allocation {
    Allocation {
        name: "duel-1".into(),
        address: "192.0.2.1".into(),
        addresses: vec![NodeAddress { kind: "ExternalIP".into(), address: "192.0.2.1".into() }],
        ports: vec![StatusPort { name: String::new(), port: 7001 }],
        source: Allocation::LOCAL.into(),
        labels: [("mode".into(), "duel".into())].into(),
        counters: [("seats".into(), Counter { count: 0, capacity: i64::MAX })].into(),
        lists: [("guests".into(), List { capacity: 0, values: Vec::new() })].into(),
        ..Default::default()
    }
}

#[test]
fn output_has_every_field() {
    let want = json!({
        "gameServerName": "duel-1",
        "ports": [{ "name": "", "port": 7001 }],
        "address": "192.0.2.1",
        "addresses": [{ "type": "ExternalIP", "address": "192.0.2.1" }],
        "nodeName": "",
        "source": "local",
        "metadata": { "labels": { "mode": "duel" }, "annotations": {} },
        "counters": { "seats": { "count": "0", "capacity": "9223372036854775807" } },
        "lists": { "guests": { "values": [], "capacity": "0" } },
    });
    assert_eq!(serde_json::from_str::<Value>(&allocation_to_json(&allocation())).unwrap(), want);
    assert_eq!(
        failure_to_json(&Failure::full()),
        r#"{"code":8,"message":"there is no available GameServer to allocate","details":[]}"#
    );
}

#[test]
fn unset_messages_and_wrappers_are_written_as_null() {
    let unset = |name| crate::json::to_string(&DynamicMessage::new(descriptor(name)));
    assert_eq!(unset("allocation.ListAction"), r#"{"addValues":[],"capacity":null,"deleteValues":[]}"#);
    assert!(unset(RESPONSE_NAME).contains(r#""metadata":null"#));
}
