//! Runs the speed benchmark at a tiny scale, so that it cannot rot. It judges counts, and never speed.
//!
//! It needs the `muster` that the end-to-end tests build, and HAProxy: `tests/run --test e2e --test smoke benchmark`.

#![allow(clippy::unwrap_used, reason = "in a test's helpers too, a panic is the failure")]

use muster_rig::{Authority, ControlPlane, Launch, Namespace, Policy, Scratch, Server};
use serde_json::Value;
use tokio::process::Command;

fn speed() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_speed"));
    command.args(["--scale=0.01", "--runs=1", "--output=json"]).kill_on_drop(true);
    command
}

fn speed_in(plane: &ControlPlane, games: &Namespace) -> Command {
    let mut command = speed();
    command.args(["--namespace", &games.name, "--kubeconfig"]).arg(plane.kubeconfig());
    command
}

async fn report_of(speed: &mut Command) -> Value {
    let output = speed.output().await.unwrap();
    assert!(output.status.success(), "{output:#?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Checks the counts, and gives the figures that have no value.
fn unmeasured(report: &Value) -> Vec<String> {
    for (scenario, calls) in [("idle", 2.0), ("burst", 20.0), ("scale-busy", 10.0), ("open", 40.0)] {
        assert_eq!(report[scenario]["succeeded"]["value"], calls, "{report:#}");
    }
    let mut missing = Vec::new();
    for (scenario, figures) in report.as_object().unwrap() {
        for (name, figure) in figures.as_object().unwrap() {
            match figure["value"].as_f64() {
                None => missing.push(format!("{scenario}: {name}")),
                Some(value) if figure["target"] == "zero" => assert_eq!(value, 0.0, "{scenario}: {name}"),
                // So few calls can take less than a tick of CPU.
                Some(value) => assert!(
                    value > 0.0 || ["CPU", "lost", "dropped", "conflicts"].iter().any(|it| name.contains(it)),
                    "{scenario}: {name}"
                ),
            }
        }
    }
    assert_eq!(report.as_object().unwrap().len(), 13, "{report:#}");
    assert_eq!(report["hot"]["miscounted"]["holds"], true);
    missing.sort();
    missing
}

#[tokio::test]
async fn the_benchmark_runs_on_processes_of_its_own() {
    let folder = Scratch::new();
    let plot = folder.write("plot.svg", "");
    let report = report_of(speed().arg("--plot").arg(&plot)).await;
    let missing = unmeasured(&report);
    assert_eq!(std::fs::read_to_string(plot).unwrap().matches("<circle").count(), 6);
    assert_eq!(missing.is_empty(), cfg!(target_os = "linux"), "{missing:?}");

    assert_eq!(report["route"]["failed through HAProxy"]["holds"], true);
    assert_eq!(report["scale-up"]["Ready servers"]["value"], 20.0);
    let lifecycle = |name: &str| report["lifecycle"][name]["value"].as_f64();
    for write in ["POST gameservers", "POST pods", "DELETE gameservers"] {
        assert!(lifecycle(&format!("Muster's {write} per life")) >= Some(1.0), "{write}: {report:#}");
    }
    for write in ["POST pods/binding", "PATCH pods/status", "PUT leases", "PATCH leases"] {
        assert_eq!(lifecycle(&format!("Muster's {write} per life")), None, "{report:#}");
    }
    // The stand-ins at least bind and delete the Pod, and write RequestReady and Shutdown.
    let others = lifecycle("all writes per life").unwrap() - lifecycle("Muster's writes per life").unwrap();
    assert!(others > 3.99, "{report:#}");
}

#[tokio::test]
async fn the_benchmark_runs_beside_a_controller_and_leaves_nothing() {
    let (plane, folder) = (ControlPlane::shared().await, Scratch::new());
    let games = plane.namespace("games").await;
    let _controller = Launch::controller(plane, &games).start().await;
    let agent = Launch::agent(plane).start().await;
    let gateway = Launch::gateway_for(&[Policy::new("east", &[agent.address], &games)]).start().await;

    let (mut speed, client) = (speed_in(plane, &games), Authority::usual().client());
    speed.args(["--endpoint", &agent.address.to_string()]);
    speed.args(["--gateway", &gateway.address.to_string(), "--gateway-namespace=default"]);
    speed.arg("--tls-cert").arg(folder.write("tls.crt", client.certificate));
    speed.arg("--tls-key").arg(folder.write("tls.key", client.key));
    speed.arg("--server-ca").arg(folder.write("ca.crt", Authority::usual().certificate()));
    let want = [
        "burst: agent CPU per call, ms",
        "burst: gateway CPU per call, ms",
        "far: share served by the far region",
        "latency: CPU / CPU of a plain call",
        "lifecycle: Muster's writes per life",
        "route: rate / rate without gateway",
        "scale-busy: agent CPU per call, ms",
        "scale-busy: agent RSS, MiB",
        "scale-up: small Fleet meanwhile, s",
        "sidecar: private memory, MiB",
        "teams: light caller's calls lost",
    ];
    assert_eq!(unmeasured(&report_of(&mut speed).await), want);
    assert!(gateway.attempts("").await >= 2 + 20 + 40);
    assert!(games.servers().await.is_empty() && games.pods().await.is_empty());
}

#[tokio::test]
async fn the_benchmark_spares_other_servers_and_clears_its_own_after_a_failure() {
    let (plane, closed) = (ControlPlane::shared().await, muster_rig::ReservedPort::new());
    let games = plane.namespace("games").await;
    let failure = async || {
        let mut speed = speed_in(plane, &games);
        let output =
            speed.args(["--insecure", "--endpoint", &closed.address.to_string()]).output().await.unwrap();
        assert_eq!(output.status.code(), Some(1), "{output:#?}");
        String::from_utf8(output.stderr).unwrap()
    };
    assert!(failure().await.contains("cannot reach"));
    assert!(games.servers().await.is_empty());

    games.add_servers([Server::ready("real")]).await;
    let before = games.servers().await;
    assert!(failure().await.contains("holds 1 other GameServers"));
    assert_eq!(games.servers().await, before);
}
