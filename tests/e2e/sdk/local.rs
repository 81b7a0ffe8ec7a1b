//! The sidecar without a cluster, and its flags.

use std::net::{Ipv6Addr, TcpListener, TcpStream};

use serde_json::json;

use crate::sdk::support::Sidecar;
use crate::support::Scratch;

#[tokio::test]
async fn local_mode_takes_agones_flags_and_variables() {
    let flags =
        ["--local=true", "--graceful-termination=false", "--feature-gates", "PlayerTracking=true&A=false"];
    let variables =
        [("LOG_LEVEL", "Debug"), ("FILE", ""), ("DELAY", ""), ("MUSTER_DELAY", ""), ("TEST", "ready")];
    let mut sidecar = Sidecar::spawn(&flags, &variables);
    let mut sdk = sidecar.sdk().await;

    assert_eq!(sdk.get_gameserver().await.unwrap().object_meta.unwrap().name, "local");
    assert_eq!(sdk.beta().clone().get_list_values("players").await.unwrap(), ["test0", "test1", "test2"]);
    for (path, state) in [("/allocate", "Allocated"), ("/shutdown", "Shutdown"), ("/ready", "Ready")] {
        assert_eq!(sidecar.rest("POST", path, json!({})).await.0, 200);
        assert_eq!(sdk.get_gameserver().await.unwrap().status.unwrap().state, state);
    }
    let has_ipv6 = TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).is_ok();
    assert_eq!(TcpStream::connect((Ipv6Addr::LOCALHOST, sidecar.port("http").await)).is_ok(), has_ipv6);
    assert!(sidecar.logged("listening").await["health"].is_null());
    assert!(sidecar.stop().await.success());
}

#[tokio::test]
async fn a_file_is_reloaded_and_a_broken_edit_changes_nothing() {
    let folder = Scratch::new();
    let yaml =
        "\u{feff}---\r\napiVersion: agones.dev/v1\r\nkind: GameServer\r\nmetadata:\r\n  name: first\r\n";
    let file = folder.write("server.yaml", yaml);
    let sidecar = Sidecar::spawn(&["--local", "-f", file.to_str().unwrap()], &[]);
    let mut watch = sidecar.sdk().await.watch_gameserver().await.unwrap();
    let mut next_name = async || watch.message().await.unwrap().unwrap().object_meta.unwrap().name;
    assert_eq!(next_name().await, "first");

    folder.write("server.yaml", "kind: GameServer\nmetadata: [");
    let warning = sidecar.logged("keeping the GameServer as it was").await;
    assert!(warning["error"].as_str().unwrap().contains("not valid YAML"), "{warning}");
    sidecar.shows("/object_meta/name", "first").await;

    folder
        .write("server.yaml", json!({ "kind": "GameServer", "metadata": { "name": "second" } }).to_string());
    sidecar.shows("/object_meta/name", "second").await;
    assert_eq!(next_name().await, "second");
}

#[tokio::test]
async fn test_mode_passes_only_on_exactly_the_expected_calls() {
    let cases = [
        ("gameserver,ready,setannotation", "exactly the expected calls", true),
        ("gameserver,ready,setannotation,setlabel", r#"missing ["setlabel"]"#, false),
        ("gameserver,setannotation", r#"unexpected ["ready"]"#, false),
    ];
    for (calls, verdict, passes) in cases {
        let mut sidecar = Sidecar::spawn(&[], &[("TEST", calls), ("ADDRESS", "")]);
        let mut sdk = sidecar.sdk().await;
        let uid = sdk.get_gameserver().await.unwrap().object_meta.unwrap().uid;
        sdk.ready().await.unwrap();
        sdk.set_annotation("uid", uid).await.unwrap();
        sdk.set_label("created", "never").await.unwrap();
        assert_eq!(sidecar.stop().await.success(), passes);
        assert!(sidecar.log().contains(verdict), "{}", sidecar.log());
    }
}

#[tokio::test]
async fn it_ends_by_itself_at_its_timeout_or_on_a_mistake() {
    let cases: [(&[&str], _, _); 5] = [
        (&["--local", "--delay=1", "--timeout=1"], 0, "listening"),
        (&["--local=false"], 1, "--gameserver-name"),
        (&["--local", "--file=absent.yaml"], 1, "absent.yaml"),
        (&["--local", "--address=somewhere"], 2, "expected an IP address"),
        (&["--gameserver-name=a,b"], 2, "lower-case"),
    ];
    for (flags, code, said) in cases {
        let mut sidecar = Sidecar::spawn(flags, &[]);
        assert_eq!(sidecar.exited().await.code(), Some(code), "{flags:?}");
        assert!(sidecar.log().contains(said), "{}", sidecar.log());
    }
}
