//! A request that names something which nothing has is told what it probably meant.

use serde_json::json;

use crate::support::{Cluster, ControlPlane, Launch, Server};

#[tokio::test]
async fn a_misspelt_fleet_label_region_or_namespace_gets_the_nearest() {
    let east = Cluster::start(ControlPlane::shared().await, "east", 0).await;
    let labels = json!({ "agones.dev/fleet": "demo", "mode": "duel" });
    east.games.add_servers([Server::ready("one").with("metadata.labels", labels)]).await;
    let gateway = Launch::gateway_for(&[east.policy()]).without_tls().argument("--insecure").start().await;
    gateway.reports("muster_gateway_cluster_servers{state=ready}", 1).await;
    let command = |name, flags: &'static str| Launch::new([name].into_iter().chain(flags.split(' ')));
    let allocate = |flags| {
        command("allocate", flags).flag("--server", gateway.address.to_string()).argument("--insecure").run()
    };
    let cases = [
        ("--fleet Demo", r#"Fleet "Demo", and the nearest is "demo""#),
        ("-l mode=dual", "the nearest is mode=duel"),
        ("--require region=eats", "the nearest is region=east"),
        ("--policy-selector regoin=east", "the nearest is region=east"),
        ("--latency eats=20 --max-latency 50ms", "the nearest is region=east"),
        ("--namespace defualt", r#"the nearest is "default""#),
        ("--prefer region=eats", "no policy has the label region=eats, and the nearest is region=east"),
    ];
    for (flags, want) in cases {
        let explained =
            command("explain", flags).flag("--admin", gateway.admin.to_string()).run().await.success();
        let allocated = allocate(flags).await.stderr;
        assert!(explained.contains(want) && allocated.contains(want), "{flags}: {explained}{allocated}");
    }
    let full = allocate("--fleet demo").await.failure();
    assert!(full.contains("no available GameServer") && !full.contains("nearest"), "{full}");
}
