//! `muster dev` and `muster allocate`.

use serde_json::{Value, json};

use crate::support::{
    Authority, Caller, Cluster, ControlPlane, Launch, Protocol, ReservedPort, Scratch, multi_cluster, request,
};

#[tokio::test]
async fn dev_serves_three_regions_with_no_set_up() {
    let mut dev = Launch::server("dev").start().await;
    let caller = Caller::plaintext(dev.address);

    for protocol in Protocol::BOTH {
        assert_ne!(caller.call(protocol, &request("default")).await.server(), "");
        for region in ["eu-west", "us-east", "ap-south"] {
            let mut request = multi_cluster("default");
            request["multiClusterSetting"]["policySelector"] = json!({ "matchLabels": { "region": region } });
            assert_eq!(caller.call(protocol, &request).await.cluster(), region);
        }
    }
    dev.terminate().await;
    assert!(dev.exited().await.success());
}

#[tokio::test]
async fn the_command_that_dev_prints_gets_servers_for_people_and_scripts() {
    let dev = Launch::server("dev").start().await;
    let welcome = dev.stdout();
    let command =
        welcome.lines().find_map(|line| line.find("allocate ").map(|start| &line[start..])).unwrap();
    assert!(command.contains(&dev.address.to_string()), "{welcome}");
    let allocate = || Launch::new(command.split(' '));

    let text = allocate().flag("--policy-selector", "region=us-east").run().await.success();
    assert!(text.contains("cluster  us-east") && text.contains("address  127.0.0.1:"), "{text}");

    let folder = Scratch::new();
    let file = folder.write("request.yaml", "\u{feff}metadata:\r\n  labels:\r\n    mode: duel\r\n");
    let json = allocate().flag("-f", file).flag("-o", "json").run().await.success();
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap()["metadata"]["labels"]["mode"], "duel");

    let none = allocate().flag("--fleet", "no-such-fleet").flag("-o", "json").run().await;
    assert_eq!(none.status.code(), Some(3), "{none:#?}");
    assert_eq!(serde_json::from_str::<Value>(&none.stdout).unwrap()["code"], 8);
}

#[tokio::test]
async fn allocate_calls_an_agent_over_mutual_tls() {
    let east = Cluster::start(ControlPlane::shared().await, "east", 1).await;
    let (folder, client) = (Scratch::new(), Authority::usual().client());
    let allocate = Launch::new(["allocate", "--server", &east.agent.address.to_string()])
        .flag("--namespace", &east.games.name)
        .flag("--tls-cert", folder.write("client.crt", client.certificate))
        .flag("--tls-key", folder.write("client.key", client.key))
        .flag("--server-ca", folder.write("ca.crt", Authority::usual().certificate()));

    assert_eq!(allocate.run().await.success(), "server   east-0\naddress  192.0.2.1:7001\n");
    assert_eq!(east.games.allocated().await, ["east-0"]);
}

#[tokio::test]
async fn allocate_says_which_server_it_could_not_reach() {
    let port = ReservedPort::new();
    let address = port.address.to_string();
    let message = Launch::new(["allocate", "--insecure", "--server", &address]).run().await.failure();
    assert!(message.contains(&address) && message.contains("refused"), "{message}");
}
