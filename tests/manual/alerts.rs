//! Makes the runbook from the alerts' descriptions.

use muster_rig::assert_generated;
use serde_json::Value;

use crate::read;

const INTRODUCTION: &str = r#"# Alerts

[Operations](operations.md#monitoring) says how to load these, and [`alerts.yaml`](../deploy/monitoring/alerts.yaml) has their thresholds.
A critical alert means that players are affected or soon will be. A warning can wait for working hours. Each goes on firing for 10
minutes after its cause ends.

Before you run a command, [reach the gateway](troubleshooting.md#reach-the-gateway), and set the variables that it needs:

| Variable | Value |
|---|---|
| `GATEWAY`, `REGION` | The kube contexts of the hub, and of the cluster that the alert names |
| `ADMIN` | The gateway's admin port, such as `127.0.0.1:8080` |
| `CLUSTER`, `NAMESPACE`, `NAME` | The alert's labels `cluster`, `namespace`, and `fleet` or `name` |
| `POLICIES` | The namespace of the policies |
| `ID`, `NODE` | A request's id, from the matchmaker's or the gateway's log; a node's name |

Start with `muster doctor --admin $ADMIN`, which prints each known problem with its fix. Below, "the status" is what
`muster status --admin $ADMIN` prints.
"#;

#[test]
fn the_generated_page_of_alerts_is_fresh() {
    let file: Value = serde_saphyr::from_str(&read("deploy/monitoring/alerts.yaml")).unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut page = INTRODUCTION.to_owned();
    for group in file["groups"].as_array().unwrap() {
        page += &format!("\n## {}\n", heck::AsTitleCase(text(&group["name"]).trim_start_matches("muster-")));
        for rule in group["rules"].as_array().unwrap() {
            let [name, severity] = [&rule["alert"], &rule["labels"]["severity"]].map(text);
            let (severity, advice) = (heck::AsTitleCase(severity), text(&rule["annotations"]["description"]));
            assert_eq!(rule["annotations"]["runbook"], format!("docs/alerts.md#{}", name.to_lowercase()));
            page += &format!("\n### {name}\n\n**{severity}.** {advice}\n");
        }
    }
    assert_generated("alerts.md", "deploy/monitoring/alerts.yaml", &page);
}
