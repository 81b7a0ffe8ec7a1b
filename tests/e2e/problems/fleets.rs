//! Fleets without servers. The allocator and the controller are different processes.

use serde_json::{Value, json};

use super::{log_entry, output, shows, shows_no_problem};
use crate::admin_api::browse;
use crate::support::{
    ApiProxy, ControlPlane, Kubelet, Launch, Muster, Namespace, Policy, Server, Treatment, eventually,
    multi_cluster,
};

struct Site {
    games: Namespace,
    kubelet: Kubelet,
    gateway: Muster,
    allocator: Muster,
    _controller: Muster,
}

impl Site {
    async fn start() -> Self {
        let plane = ControlPlane::shared().await;
        let games = plane.namespace("games").await;
        let allocator = Launch::agent(plane).flag("--watch-namespace", &games.name).start();
        let (allocator, _controller, kubelet) =
            tokio::join!(allocator, Launch::controller(plane, &games).start(), Kubelet::new(&games));
        let gateway = Launch::gateway_for(&[Policy::new("east", &[allocator.address], &games)]).start().await;
        Self { games, kubelet, gateway, allocator, _controller }
    }

    /// Makes a Fleet of one server, and returns the name of its Pod.
    async fn first_pod(&self, fleet: &str) -> String {
        add_fleet(&self.games, fleet, 1).await;
        self.pod_of(fleet).await
    }

    async fn pod_of(&self, fleet: &str) -> String {
        let pod = async || self.games.pods().await.into_keys().find(|name| name.starts_with(fleet));
        eventually("a Pod", pod, Option::is_some).await.unwrap()
    }

    async fn exhaust_quota(&self, resource: &str) {
        let (quotas, none) =
            (format!("/api/v1/namespaces/{}/resourcequotas", self.games.name), json!({ resource: "0" }));
        self.games
            .api
            .create(&quotas, &json!({ "metadata": { "name": "none" }, "spec": { "hard": none } }))
            .await;
        let status = json!({ "status": { "hard": none, "used": none } });
        self.games.api.patch(&format!("{quotas}/none/status"), &status).await;
    }
}

pub(crate) async fn add_fleet(games: &Namespace, name: &str, replicas: u32) {
    let template = json!({ "metadata": { "labels": { "mode": name } }, "spec": Server::new("").0["spec"] });
    let fleet = json!({
        "apiVersion": "agones.dev/v1", "kind": "Fleet", "metadata": { "name": name },
        "spec": { "replicas": replicas, "template": template },
    });
    games.api.create(&format!("/apis/agones.dev/v1/namespaces/{}/fleets", games.name), &fleet).await;
}

fn unscheduled(message: &str) -> Value {
    json!({ "conditions": [{ "type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message }] })
}

#[tokio::test]
async fn a_fleet_whose_pods_fail_is_named_with_its_cause_everywhere() {
    let site = Site::start().await;
    let Site { games, kubelet, gateway, .. } = &site;
    add_fleet(games, "idle", 0).await;
    shows(gateway, &["/idle east 0 0 it is scaled to zero"]).await;
    shows_no_problem(gateway).await;

    let pod = site.first_pod("crash").await;
    kubelet.start(&pod).await;
    games.reaches(&pod, "Scheduled").await;
    kubelet.exit(&pod, 3).await;
    let pod = site.first_pod("image").await;
    kubelet.bind(&pod).await;
    let waiting = json!({ "reason": "ErrImagePull", "message": "<b>game:1</b> not found" });
    let container = json!({
        "name": "game", "image": "game:1", "imageID": "", "restartCount": 0, "ready": false, "state": { "waiting": waiting },
    });
    kubelet.report(&pod, json!({ "containerStatuses": [container] })).await;
    kubelet.report(&site.first_pod("large").await, unscheduled("1 Insufficient cpu")).await;
    let no_port = unscheduled("1 node(s) didn't have free ports for the requested pod ports");
    // A server with a drawn port would just be replaced.
    add_fleet(games, "ports", 0).await;
    let ports = json!([{ "portPolicy": "Static", "containerPort": 1, "hostPort": 7000 }]);
    let change = json!({ "spec": { "replicas": 1, "template": { "spec": { "ports": ports } } } });
    games.api.patch(&format!("/apis/agones.dev/v1/namespaces/{}/fleets/ports", games.name), &change).await;
    kubelet.report(&site.pod_of("ports").await, no_port).await;

    let cases = [
        ("crash", "crashing", "crash before they are Ready", "exited with code 3", "logs POD"),
        ("image", "image_pull", "its image cannot be pulled", "not found", "pull secret"),
        ("large", "unschedulable", "fit on no node", "Insufficient cpu", "Add nodes"),
        ("ports", "no_free_port", "no free port", "requested pod ports", "port range"),
    ];
    for (fleet, cause, words, detail, fix) in cases {
        let subject = format!("error: Fleet {}/{fleet} in cluster east", games.name);
        assert!(shows(gateway, &[&subject, words, detail]).await.contains(fix), "{fleet}");
        shows(gateway, &[&format!("/{fleet} east 0 0"), words]).await;
        gateway
            .reports(&format!("muster_gateway_fleet_failing{{cluster=east,fleet={fleet},cause={cause}}}"), 1)
            .await;

        let mut request = multi_cluster("default");
        request["gameServerSelectors"] = json!([{ "matchLabels": { "mode": fleet } }]);
        assert!(!gateway.caller().rest(&request).await.is_allocated());
        for story in
            [output(gateway, "explain").await, output(gateway, &format!("explain --fleet {fleet}")).await]
        {
            assert!(story.contains(words) && story.contains(detail), "{story}");
        }
    }
    assert!(output(gateway, "explain --fleet idle").await.contains("scaled to zero"));
    assert!(!output(gateway, "explain --fleet other").await.contains("scaled to zero"));
    for server in [gateway, &site.allocator] {
        assert_eq!(log_entry(server, "servers do not start").await["namespace"], games.name);
    }
    let (page, log) = browse(gateway).await;
    for text in ["4 problems", "exited with code 3", "&lt;b&gt;game:1", "scaled to zero", "Target namespace"]
    {
        assert!(page.contains(text), "{text}: {page}");
    }
    assert!(!page.contains("<b>") && !log.contains("Content Security Policy"), "{page}{log}");

    let _node = kubelet.automate(games);
    shows_no_problem(gateway).await;
    assert_eq!(gateway.metric("muster_gateway_fleet_failing").await, None);
}

#[tokio::test]
async fn a_quota_on_pods_or_servers_is_named() {
    let check = async |resource| {
        let site = Site::start().await;
        site.exhaust_quota(resource).await;
        add_fleet(&site.games, "arena", 1).await;
        let fix = shows(&site.gateway, &["error: Fleet", "a quota refuses its servers", resource]).await;
        assert!(fix.contains("describe resourcequota"), "{fix}");
    };
    tokio::join!(check("pods"), check("count/gameservers.agones.dev"));
}

#[tokio::test]
async fn a_pod_that_admission_refuses_is_named() {
    let site = Site::start().await;
    let strict = json!({ "metadata": { "labels": { "pod-security.kubernetes.io/enforce": "baseline" } } });
    site.games.api.patch(&format!("/api/v1/namespaces/{}", site.games.name), &strict).await;
    add_fleet(&site.games, "arena", 1).await;
    shows(&site.gateway, &["error: Fleet", "their Pods are refused", "violates PodSecurity"]).await;
}

/// The test writes the states, and no message, as Agones' controller does.
#[tokio::test]
async fn without_messages_or_the_right_to_fleets_it_goes_by_states_and_still_allocates() {
    let plane = ControlPlane::shared().await;
    let (games, api) =
        tokio::join!(plane.namespace("games"), async { ApiProxy::start(&plane.kubeconfig()).await });
    api.set_rule(|request| if request.is_for("fleets") { Treatment::Answer(403) } else { Treatment::Pass });
    let server = |fleet, state| {
        Server::ready(fleet)
            .with("metadata.labels", json!({ "agones.dev/fleet": fleet }))
            .with("status.state", state)
    };
    games
        .add_servers([server("crash", "Scheduled"), server("denied", "Error"), server("good", "Ready")])
        .await;
    let agent =
        Launch::agent(plane).flag("--kubeconfig", api.kubeconfig()).flag("--watch-namespace", &games.name);
    let agent = agent.start().await;
    let gateway = Launch::gateway_for(&[Policy::new("east", &[agent.address], &games)]).start().await;
    shows(&gateway, &["/crash east 0 0 its servers are starting"]).await;
    games.set_state("crash", "Unhealthy").await;

    shows(&gateway, &["error: Fleet", "/crash", "crash before they are Ready"]).await;
    shows(&gateway, &["error: Fleet", "/denied", "state Error"]).await;
    assert_eq!(gateway.caller().rest(&multi_cluster("default")).await.server(), "good");
    assert!(api.requests().iter().any(|it| it.is_for("fleets")));
}
