//! `muster join`.

mod support;

use base64::prelude::{BASE64_STANDARD, Engine};
use muster_model::manifest;
use serde_json::{Value, json};

use crate::join::support::Installed;
use crate::support::{
    Authority, Identity, Launch, ReservedPort, client_secret, eventually, request, reusing,
};

async fn fails_saying(join: Launch, want: &str) {
    let message = join.run().await.failure();
    assert!(message.lines().last().unwrap().contains(want), "{message}");
}

fn objects(yaml: &str) -> Vec<Value> {
    manifest::parse(yaml).unwrap().into_iter().map(|document| document.object).collect()
}

#[tokio::test]
async fn a_region_is_found_and_joined_and_a_second_run_keeps_what_was_set() {
    let site = Installed::start().await;
    let found = |flags| site.join(flags).without("--agent").without("--gateway");
    fails_saying(found(&[]), "context region has no agent").await;
    for (side, component) in [(&site.region, "agent"), (&site.hub, "gateway")] {
        let labels = json!({ "metadata": { "labels": { "muster.dev/component": component } } });
        side.patch("services", "muster", labels).await;
    }
    let first = found(&["--weight", "7", "--label", "tier=gold"]).run().await;
    assert!(first.stderr.contains("Joined") && !first.stderr.contains("PRIVATE"), "{first:?}");
    assert_eq!(first.success(), "");
    assert_eq!(site.hub.process.caller().grpc(&request(&site.hub.home.name)).await.cluster(), "east");

    let secret = site.hub.get("secrets", "muster-east").await;
    let edit = json!({ "metadata": { "annotations": { "note": "mine" } }, "spec": { "priority": 3 } });
    site.hub.home.api.patch(&site.hub.home.policy_path("east"), &edit).await;
    let endpoint = format!("localhost:{}", site.region.process.address.port());
    site.join(&[]).variable("MUSTER_ENDPOINT", &endpoint).run().await.success();
    site.join(&[]).run().await.success();

    let Value::Object(policy) = site.policy().await else { panic!("a policy is an object") };
    let metadata = &policy["metadata"];
    let spec = &policy["spec"];
    assert_eq!(metadata["labels"], json!({ "region": "east", "tier": "gold" }));
    assert_eq!(metadata["annotations"]["note"], "mine");
    assert_eq!((&spec["priority"], &spec["weight"]), (&json!(3), &json!(7)));
    assert_eq!(spec["connectionInfo"]["allocationEndpoints"], json!([endpoint]));
    assert_eq!(site.hub.get("secrets", "muster-east").await, secret);
    assert_eq!(site.region.clients().await.len(), 1);
}

#[tokio::test]
async fn of_several_game_namespaces_the_policys_namesake_is_taken_and_none_is_guessed() {
    let site = Installed::start().await;
    let offer = async |all: &str| {
        let annotations = json!({ "muster.dev/game-namespace": "poker", "muster.dev/game-namespaces": all });
        site.region.patch("services", "muster", json!({ "metadata": { "annotations": annotations } })).await;
    };
    let own = &site.hub.home.name;
    offer("poker,chess").await;
    fails_saying(site.join(&["--policy-namespace", own]), "choose with --game-namespace: poker,chess").await;
    assert!(site.region.clients().await.is_empty());

    offer(&format!("poker,{own}")).await;
    let run = site.join(&["--policy-namespace", own, "--no-check"]).run().await;
    assert!(run.stderr.contains(&format!("leads to namespace {own} at")), "{run:?}");
    assert_eq!(site.policy().await["spec"]["connectionInfo"]["namespace"], json!(own));
}

#[tokio::test]
async fn rotation_fails_no_call_and_keeps_idempotency_keys_and_other_clients() {
    let site = Installed::start().await;
    let other = json!({ "data": { "other.crt": Identity::self_signed().certificate } });
    site.region.patch("configmaps", "clients", other).await;
    fails_saying(site.join(&["--rotate"]), "nothing to rotate").await;
    site.join(&[]).run().await.success();
    let before = site.region.clients().await;
    let namespace = &site.hub.home.name;
    let caller = site.hub.process.caller();
    let keyed = site.hub.process.caller().with_key("match-1");
    assert_eq!(keyed.grpc(&request(namespace)).await.server(), "east-0");

    let rotate = async {
        site.join(&["--rotate", "--drain-time", "2s"]).run().await.success();
        let loads = async || site.region.process.log().matches("\"trusting\"").count();
        eventually("the agent to drop the old certificate", loads, |loads| *loads == 4).await;
    };
    let load = async {
        loop {
            assert_eq!(caller.grpc(&reusing(namespace)).await.server(), "east-0");
        }
    };
    tokio::select! { () = rotate => {}, () = load => {} }

    let after = site.region.clients().await;
    assert!(after.len() == 2 && after[0] != before[0] && after[1] == "other.crt", "{before:?} {after:?}");
    assert_eq!(keyed.grpc(&request(namespace)).await.server(), "east-0");
}

#[tokio::test]
async fn rotation_stops_before_the_swap_if_an_agent_does_not_load_the_certificate() {
    let site = Installed::start().await;
    site.join(&[]).run().await.success();
    let secret = site.hub.get("secrets", "muster-east").await;
    site.region
        .patch("configmaps", "clients", json!({ "data": { "broken.crt": "-----BEGIN CERTIFICATE-----\n" } }))
        .await;
    fails_saying(site.join(&["--rotate", "--timeout", "0s"]), "agent Pod muster has not loaded it").await;
    assert_eq!(site.hub.get("secrets", "muster-east").await, secret);

    site.join(&["--drain-time", "0s"]).run().await.success();
    assert_eq!(site.region.clients().await.len(), 2, "the unused certificate goes");
}

#[tokio::test]
async fn an_entry_outlasts_the_loss_of_the_charts_data_and_one_in_data_is_moved() {
    let site = Installed::start().await;
    site.join(&[]).run().await.success();
    let [key] = site.region.clients().await.try_into().unwrap();
    let secret = site.hub.get("secrets", "muster-east").await;
    let pem = String::from_utf8(BASE64_STANDARD.decode(secret["data"]["tls.crt"].as_str().unwrap()).unwrap());
    site.region
        .patch("configmaps", "clients", json!({ "binaryData": null, "data": { &key: pem.unwrap() } }))
        .await;
    site.join(&[]).run().await.success();
    site.region.patch("configmaps", "clients", json!({ "data": null })).await;
    assert_eq!(site.region.clients().await, [key]);
}

#[tokio::test]
async fn a_region_that_trusts_the_gateways_ca_takes_its_renewals_even_after_a_plain_run() {
    let (site, ca) = (Installed::start().await, Authority::new("gateways"));
    let with_ca = || site.join(&[]).flag("--gateway-ca", site.folder.write("ca.crt", ca.certificate()));
    fails_saying(with_ca(), "with a certificate of that CA").await;
    let issue = || {
        let mut secret = client_secret(&ca.client());
        secret["metadata"]["name"] = "muster-east".into();
        secret
    };
    site.hub.home.api.create(&site.hub.path("secrets", ""), &issue()).await;
    let stranger = site.folder.write("stranger.crt", Authority::new("stranger").certificate());
    fails_saying(site.join(&[]).flag("--gateway-ca", stranger), "is not a client's of --gateway-ca").await;
    with_ca().run().await.success();
    let trusted = site.region.clients().await;
    site.join(&["--weight", "7"]).run().await.success();
    site.hub.patch("secrets", "muster-east", issue()).await;
    // It waits for a connection with the new certificate.
    site.join(&[]).run().await.success();
    assert_eq!(site.region.clients().await, trusted);
    fails_saying(site.join(&["--rotate"]), "renew the Secret where it was issued").await;
}

#[tokio::test]
async fn a_joined_region_moves_to_the_gateways_ca_without_failing_a_call() {
    let (site, ca) = (Installed::start().await, Authority::new("gateways"));
    site.join(&[]).run().await.success();
    let (caller, namespace) = (site.hub.process.caller(), &site.hub.home.name);
    assert!(caller.grpc(&request(namespace)).await.is_allocated());
    let with_ca = || {
        site.join(&["--drain-time", "2s"]).flag("--gateway-ca", site.folder.write("ca.crt", ca.certificate()))
    };
    let change = async {
        assert!(with_ca().run().await.stderr.contains("Now put a certificate of that CA"));
        assert_eq!(site.region.clients().await.len(), 2);
        site.hub
            .patch("secrets", "muster-east", json!({ "data": client_secret(&ca.client())["data"] }))
            .await;
        with_ca().run().await.success();
    };
    let load = async {
        loop {
            assert_eq!(caller.grpc(&reusing(namespace)).await.server(), "east-0");
        }
    };
    tokio::select! { () = change => {}, () = load => {} }
    assert_eq!(site.region.clients().await.len(), 1);
}

#[tokio::test]
async fn a_failure_says_which_side_rejected_what() {
    let site = Installed::start().await;
    let ends_up_saying = async |flags: &[&str], want: &str| {
        let join = async || site.join(flags).flag("--timeout", "0s").run().await.failure();
        eventually(want, join, |message| message.lines().last().unwrap().contains(want)).await;
    };
    // With no Pod to nudge, the agent's mount stays empty.
    site.region.patch("pods", "muster/status", json!({ "status": { "phase": "Pending" } })).await;
    ends_up_saying(&[], "refused the gateway's certificate").await;
    let labels = json!({ "metadata": { "annotations": { "muster.dev/full-code": "soon" } } });
    site.hub.home.api.patch(&site.hub.home.policy_path("east"), &labels).await;
    ends_up_saying(&[], "it skipped the policy: metadata.annotations").await;
    site.hub.home.api.delete(&site.hub.home.policy_path("east")).await;

    // This certificate names 127.0.0.1, and the one that is served does not.
    let tls = json!({ "stringData": { "tls.crt": Authority::usual().server().certificate } });
    site.region.patch("secrets", "tls", tls).await;
    ends_up_saying(&[], "the gateway rejects the name").await;
    site.set_region_ca(&Authority::new("stranger").certificate()).await;
    ends_up_saying(&[], "the gateway distrusts the certificate").await;
    let closed = ReservedPort::new();
    ends_up_saying(&["--endpoint", &closed.address.to_string()], "is unreachable (connection refused)").await;
    site.join(&["--no-check"]).run().await.success();

    fails_saying(site.join(&[]).flag("--gateway-context", "guest"), "context guest may not get services")
        .await;
    fails_saying(site.join(&[]).flag("--gateway-context", "typo"), "has no context \"typo\"").await;
    fails_saying(site.join(&["--policy-namespace", "unwatched"]), "reads policies only from").await;
    fails_saying(site.join(&["--rotate", "--no-check"]), "cannot go with").await;
}

#[tokio::test]
async fn printing_writes_nothing_shows_a_key_only_on_request_and_can_be_applied() {
    let site = Installed::start().await;
    fails_saying(site.join(&["--print"]), "--print-key").await;
    let own = Identity::self_signed();
    let with_key = site
        .folder
        .write("both.pem", format!("\u{feff}{}{}", own.key, own.certificate).replace('\n', "\r\n"));
    let keyless = objects(&site.join(&["--print"]).flag("--client-cert", with_key).run().await.success());
    assert_eq!(keyless.len(), 4);
    assert!(keyless[0]["data"].as_object().unwrap().values().eq([&json!(own.certificate)]), "{keyless:?}");

    let [clients, secret, policy, role, binding] =
        objects(&site.join(&["--print-key"]).run().await.success()).try_into().unwrap();
    assert!(site.region.clients().await.is_empty());
    site.region.patch("configmaps", "clients", clients.clone()).await;
    site.hub.home.api.create(&site.hub.path("secrets", ""), &secret).await;
    site.hub.home.api.create(&site.hub.home.policy_path(""), &policy).await;
    site.hub.process.logged("list it in the chart's policySecrets").await;
    assert_eq!(role["rules"][0]["resourceNames"], json!(["muster-east"]));
    site.hub.home.api.create(&site.hub.rbac_path("roles"), &role).await;
    site.hub.home.api.create(&site.hub.rbac_path("rolebindings"), &binding).await;
    site.region.refresh_mount().await;
    site.hub.process.reports("muster_gateway_endpoint_connected{cluster=east}", 1).await;
    assert_eq!(objects(&site.join(&["--print"]).run().await.success()), [clients, policy, role, binding]);

    let own_map = json!({ "metadata": { "annotations": { "muster.dev/gateways": "gateways" } } });
    site.region.patch("services", "muster", own_map).await;
    assert_eq!(objects(&site.join(&["--print"]).run().await.success())[0]["metadata"]["name"], "gateways");
}

#[tokio::test]
async fn the_endpoint_follows_the_type_of_the_service() {
    let site = Installed::start().await;
    let port = site.region.process.address.port();
    let certificate = Identity::self_signed().certificate;
    let print = || {
        site.join(&["--print", "--timeout", "0s"])
            .flag("--client-cert", site.folder.write("own.crt", &certificate))
    };
    let endpoints = async || {
        objects(&print().run().await.success())[1]["spec"]["connectionInfo"]["allocationEndpoints"].take()
    };
    let balance = async |ingress| {
        site.region
            .patch(
                "services",
                "muster/status",
                json!({ "status": { "loadBalancer": { "ingress": ingress } } }),
            )
            .await;
    };
    balance(json!([{ "hostname": "lb.example.com" }, { "ip": "2001:db8::1" }])).await;
    assert_eq!(endpoints().await, json!([format!("lb.example.com:{port}"), format!("[2001:db8::1]:{port}")]));
    balance(Value::Null).await;
    fails_saying(print(), "has no address yet; give one with --endpoint").await;

    let retype =
        async |kind| site.region.patch("services", "muster", json!({ "spec": { "type": kind } })).await;
    retype("ClusterIP").await;
    let ip = site.region.get("services", "muster").await["spec"]["clusterIP"].take();
    assert_eq!(endpoints().await, json!([format!("{}:{port}", ip.as_str().unwrap())]));
    retype("NodePort").await;
    fails_saying(print(), "NodePort Service has no address of its own").await;
}

#[tokio::test]
async fn a_link_is_set_up_once_both_sides_can_have_one_and_later_runs_keep_it() {
    let site = Installed::start().await;
    let annotate = |key: &str, value| json!({ "metadata": { "annotations": { key: value } } });
    let join = |more: &[&str]| site.join(&[&["--link", "--no-check"], more].concat());
    fails_saying(join(&[]), "upgrade the muster-gateway chart with link.enabled=true").await;
    site.hub.patch("services", "muster", annotate("muster.dev/link-service", "muster")).await;
    fails_saying(join(&[]), "upgrade the muster-agent chart with link.enabled=true").await;
    site.region.patch("services", "muster", annotate("muster.dev/link-config", "link")).await;
    fails_saying(join(&[]), "reissue it with the DNS name east").await;
    assert!(site.region.clients().await.is_empty());

    let certificate = Authority::usual().server_named("east").certificate;
    site.region.patch("secrets", "tls", json!({ "stringData": { "tls.crt": certificate } })).await;
    let (api, labels) = (&site.region.home.api, json!({ "app": "muster" }));
    let deployments = format!("/apis/apps/v1/namespaces/{}/deployments", site.region.home.name);
    let pod = json!({ "metadata": { "labels": labels }, "spec": { "containers": [{ "name": "muster", "image": "muster" }] } });
    let spec = json!({ "selector": { "matchLabels": labels }, "template": pod });
    api.create(&deployments, &json!({ "metadata": { "name": "muster" }, "spec": spec })).await;
    let dialled = async || {
        let template = api.get(&format!("{deployments}/muster")).await["spec"]["template"].take();
        let addresses = site.region.get("configmaps", "link").await["data"]["MUSTER_LINK_TO"].take();
        assert_eq!(template["metadata"]["annotations"]["muster.dev/link-to"], addresses);
        addresses
    };
    // No link arrives, so the endpoint stays.
    site.join(&["--no-check"]).run().await.success();
    site.join(&["--link", "--timeout", "1s"]).run().await.failure();
    let endpoints = site.policy().await["spec"]["connectionInfo"]["allocationEndpoints"].take();
    assert_eq!(endpoints, json!(["link://east", site.region.process.address]));
    join(&[]).run().await.success();
    assert_eq!(dialled().await, site.hub.process.address.to_string());

    site.region
        .patch("configmaps", "link", json!({ "data": { "gateway_other": "a.example.com:443" } }))
        .await;
    join(&["--link-to", "b.example.com"]).run().await.success();
    site.join(&["--no-check", "--weight", "7"]).run().await.success();
    assert_eq!(dialled().await, "a.example.com:443,b.example.com:443");
    let policy = site.policy().await;
    assert_eq!(policy["spec"]["connectionInfo"]["allocationEndpoints"], json!(["link://east"]));
    assert_eq!(policy["metadata"]["annotations"]["muster.dev/server-name"], Value::Null);
}
