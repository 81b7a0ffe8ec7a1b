//! Every command in the runbook, run by a shell as it is written.

use std::path::Path;
use std::{env, fs};

use serde_json::json;
use tokio::process::Command;
use tokio::time::timeout;

use super::fleets::add_fleet;
use super::shows_no_problem;
use crate::support::{Authority, ControlPlane, Launch, PATIENCE, Policy, Scratch, Server, multi_cluster};

/// These need a kubelet, or the charts' Deployments.
const NOT_RUN: [&str; 1] =
    ["kubectl --context $GATEWAY -n muster port-forward deployment/muster-gateway 8080 &"];

/// Those in code blocks and code spans. The text of a link only names a command.
fn commands(page: &str) -> Vec<String> {
    let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(page)).unwrap();
    let mut found = Vec::new();
    for (n, part) in text.split("```").enumerate() {
        if n % 2 == 1 {
            found.extend(part.lines().map(String::from));
        } else {
            let pieces = Vec::from_iter(part.split('`'));
            let spans = pieces.chunks_exact(2).filter(|it| !it[0].ends_with('['));
            found.extend(spans.map(|it| it[1].replace('\n', " ")));
        }
    }
    found.retain(|it| it.starts_with("muster ") || it.starts_with("kubectl "));
    found
}

#[tokio::test]
async fn every_command_of_the_runbook_works_as_written() {
    // Its own, since the commands act on every namespace's policies.
    let plane = ControlPlane::start().await;
    let games = plane.namespace("games").await;
    let labelled = |it: Server| it.with("metadata.labels", json!({ "agones.dev/fleet": "arena" }));
    games.add_servers(Server::many("arena", 3).map(labelled)).await;
    add_fleet(&games, "arena", 3).await;
    let buffer = json!({ "type": "Buffer", "buffer": { "bufferSize": 1, "maxReplicas": 3 } });
    let autoscaler = json!({
        "apiVersion": "autoscaling.agones.dev/v1", "kind": "FleetAutoscaler", "metadata": { "name": "arena" },
        "spec": { "fleetName": "arena", "policy": buffer },
    });
    let autoscalers = format!("/apis/autoscaling.agones.dev/v1/namespaces/{}/fleetautoscalers", games.name);
    games.api.create(&autoscalers, &autoscaler).await;
    games.api.create("/api/v1/nodes", &json!({ "metadata": { "name": "node-2" } })).await;
    let agent = Launch::agent(&plane).start().await;
    games.add_policy(Policy::new("east", &[agent.address], &games)).await;
    let gateway = Launch::gateway(&plane).start().await;
    let reply = gateway.caller().rest(&multi_cluster(&games.name)).await;
    // Its match ends, or a drain would wait for it.
    games.api.delete(&games.server_path(reply.server())).await;
    shows_no_problem(&gateway).await;

    let folder = Path::new(env!("CARGO_BIN_EXE_muster")).parent().unwrap();
    let (files, client) = (Scratch::new(), Authority::usual().client());
    let file = |name, text: String| files.write(name, text).display().to_string();
    let variables = [
        ("MUSTER_SERVER", gateway.address.to_string()),
        ("MUSTER_SERVER_CA", file("ca.crt", Authority::usual().certificate())),
        ("MUSTER_TLS_CERT", file("tls.crt", client.certificate)),
        ("MUSTER_TLS_KEY", file("tls.key", client.key)),
        ("POLICIES", games.name.clone()),
        ("PATH", format!("{}:{}", folder.display(), env::var("PATH").unwrap())),
        ("HOME", files.path().display().to_string()),
        ("KUBECONFIG", plane.kubeconfig().display().to_string()),
        ("GATEWAY", "test".into()),
        ("REGION", "test".into()),
        ("ADMIN", gateway.admin.to_string()),
        ("CLUSTER", "east".into()),
        ("NAMESPACE", games.name.clone()),
        ("NAME", "arena".into()),
        ("NODE", "node-2".into()),
        ("ID", reply.header("muster-request-id").into()),
    ];
    let run = async |line: &str| {
        let mut shell = Command::new("sh");
        shell.args(["-uc", line]).env_clear().envs(variables.clone()).kill_on_drop(true);
        let output = timeout(PATIENCE, shell.output()).await.expect(line).unwrap();
        assert!(
            output.status.success(),
            "{line}: {}",
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
        );
    };
    let mut all = [commands("docs/alerts.md"), commands("docs/operations.md")].concat();
    all.sort();
    all.dedup();
    all.retain(|it| !NOT_RUN.contains(&it.as_str()));
    for start in [
        "muster doctor",
        "muster get",
        "muster status",
        "muster explain",
        "muster drain",
        "muster undrain",
        "kubectl",
    ] {
        assert!(all.iter().any(|it| it.starts_with(start)), "{start} is not among {all:#?}");
    }
    // A drain changes what the others see, so those come last, and `undrain` after them.
    all.sort_by_key(|it| ["muster drain", "muster undrain"].iter().position(|start| it.starts_with(start)));
    for line in all {
        run(&line).await;
    }
}
