//! Flags and files at the start of a server.

use std::net::TcpListener;

use crate::support::{
    Authority, Caller, ControlPlane, Launch, Protocol, ReservedPort, Scratch, Server, request, unique_name,
};

/// Each start must fail with a message that holds all its words.
async fn assert_refused<const N: usize>(cases: [(Launch, &[&str]); N]) {
    let mut faults = Vec::new();
    for (launch, words) in cases {
        let message = launch.run().await.failure();
        if !words.iter().all(|word| message.contains(word)) || message.contains("hush") {
            faults.push(format!("wanted {words:?} in: {message}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[tokio::test]
async fn bad_flags_stop_the_start() {
    let plane = ControlPlane::shared().await;
    let (agent, gateway) = (|| Launch::agent(plane), || Launch::gateway(plane));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = listener.local_addr().unwrap().to_string();
    assert_refused([
        (agent().without_tls(), &["--tls-cert", "--insecure"]),
        (gateway().without("--client-ca"), &["--client-ca"]),
        (gateway().argument("--insecure"), &["--insecure", "--tls-cert"]),
        (agent().without("--cluster-name"), &["--cluster-name"]),
        (agent().flag("--roles", "allocator,juggler"), &["--roles", "juggler"]),
        (agent().flag("--listen", "nowhere"), &["--listen", "nowhere"]),
        (agent().flag("--listen", &taken), &[&taken, "in use"]),
        (gateway().flag("--admin-listen", &taken), &[&taken, "in use"]),
        (gateway().flag("--local-agent", "127.0.0.1:99999"), &["--local-agent", "port"]),
        (gateway().flag("--policies", "policies.yaml"), &["--policies", "--kubeconfig"]),
        (agent().without("--kubeconfig"), &["--kubeconfig"]),
    ])
    .await;
}

#[tokio::test]
async fn bad_files_stop_the_start_naming_file_and_cause() {
    let plane = ControlPlane::shared().await;
    let folder = Scratch::new();
    let missing = |flag| Launch::agent(plane).flag(flag, folder.path().join("missing"));
    let with = |flag, name, text: &str| Launch::agent(plane).flag(flag, folder.write(name, text));
    let policies = |name, text: &[u8]| Launch::gateway_with_files(&folder.write(name, text));
    let local_agent = ReservedPort::new();
    let negative = b"kind: GameServerAllocationPolicy\nmetadata: {name: east}\n\
                     spec: {priority: 1, weight: -1, connectionInfo: {namespace: games}}";
    assert_refused([
        (missing("--tls-cert"), &["missing", "No such file"]),
        (missing("--tls-key"), &["missing", "No such file"]),
        (missing("--client-ca"), &["missing", "No such file"]),
        (missing("--kubeconfig"), &["missing", "No such file"]),
        (with("--tls-cert", "text.crt", "hush"), &["text.crt", "certificate"]),
        (with("--tls-key", "text.key", "hush"), &["text.key", "private key"]),
        (with("--tls-key", "other.key", &Authority::usual().server().key), &["other.key", "match"]),
        (with("--client-ca", "empty.crt", ""), &["empty.crt", "certificate"]),
        (with("--kubeconfig", "cut.yaml", "users: [{name: a, user: {token: hush"), &["cut.yaml", "line 1"]),
        (Launch::gateway_with_files(&folder.path().join("missing")), &["missing", "No such file"]),
        (policies("syntax.yaml", b"kind: Secret\ntls.key: hush: hush"), &["syntax.yaml", "line 2", "YAML"]),
        (policies("kindless.yaml", b"# A\nname: hush"), &["kindless.yaml", "line 2", "kind"]),
        (policies("latin.yaml", b"kind: caf\xe9"), &["latin.yaml", "UTF-8"]),
        (policies("empty.yaml", b""), &["empty.yaml", "no GameServerAllocationPolicy"]),
        (
            policies("negative.yaml", negative).flag("--local-agent", local_agent.address.to_string()),
            &["negative.yaml", "east", "weight"],
        ),
    ])
    .await;
}

#[tokio::test]
async fn flags_may_come_from_the_environment_and_plaintext_is_served_on_request() {
    let plane = ControlPlane::shared().await;
    let games = plane.namespace("games").await;
    games.add_servers(Server::many("server", 2)).await;
    let agent = Launch::new(["agent"])
        .variable("MUSTER_CLUSTER_NAME", unique_name())
        .variable("MUSTER_KUBECONFIG", plane.kubeconfig())
        .variable("MUSTER_LISTEN", "127.0.0.1:0")
        .variable("MUSTER_ADMIN_LISTEN", "127.0.0.1:0")
        .variable("MUSTER_INSECURE", "true")
        .start()
        .await;

    for (protocol, server) in Protocol::BOTH.into_iter().zip(["server-0", "server-1"]) {
        assert_eq!(
            Caller::plaintext(agent.address).call(protocol, &request(&games.name)).await.server(),
            server
        );
    }
}
