//! `muster allocate`.

use crate::support::{Authority, Cluster, ControlPlane, Launch, ReservedPort, Scratch};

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
