//! What is read from stored objects: annotations, receipts, quantities, addresses and whole manifests.

use jiff::Timestamp;
use muster_agent::api::Rules;
use muster_gateway::config::Configuration;
use muster_model::manifest;
use muster_model::ping::PingAddress;
use muster_model::quantity::Quantity;
use muster_model::receipt::Receipt;
use muster_model::resources::{Counter, State};
use muster_model::server::Server;
use muster_model::split::Split;
use muster_net::EndpointAddress;

use crate::{fuzz_text, outcome};

/// What is read is written in a form that reads the same.
fn round_trip<T: std::str::FromStr<Err: ToString> + ToString + PartialEq + std::fmt::Debug>(
    text: &str,
) -> Result<T, String> {
    let read = text.parse::<T>().map_err(|error| error.to_string())?;
    assert_eq!(read.to_string().parse::<T>().ok().as_ref(), Some(&read));
    Ok(read)
}

#[test]
fn quantities() {
    fuzz_text(&["500m", "1.5Gi", "-12e3", "+.5"], |text| {
        let quantity = round_trip::<Quantity>(text)?;
        assert!(!quantity.is_negative() || text.trim().starts_with('-'));
        Ok(())
    });
}

#[test]
fn splits() {
    fuzz_text(&["build: 41=90, 42=10", "example.com/v: a=1000000,b=0"], |text| {
        let split = round_trip::<Split>(text)?;
        assert!([0.0, 0.5, 1.0 - f64::EPSILON].iter().all(|chance| split.draw(*chance).weight > 0));
        Ok(())
    });
}

#[test]
fn addresses() {
    fuzz_text(
        &["example.com:443", "https://[2001:db8::1]:8443/", "dns:///a.b", "link://edge", "192.0.2.1"],
        |text| outcome(round_trip::<EndpointAddress>(text)),
    );
    fuzz_text(&["udp://203.0.113.7:50000, https://[2001:db8::1]/ping?a=1"], |text| {
        PingAddress::parse_list(text)?
            .iter()
            .for_each(|it| _ = round_trip::<PingAddress>(&it.to_string()).unwrap());
        Ok(())
    });
}

#[test]
fn receipts() {
    let seeds = [
        r#"{"v":1,"stamp":"t1","grants":[{"holders":["Vw66ESjK0UFgtPOX"],"sole":true,"key":{"hash":"o8KQ4hrrKqBoORFk","request":"qeadeX_2mqMqZO_j","expires":600000}}]}"#,
        r#"{"v":1,"joins":["Vw66ESjK0UFgtPOX","oPsgqBQKq-tI_9vK"],"complete":true,"occupancy":{"left":"Uv1By_SONmWeDy7n"},
"seats":{"counters":{"rooms":{"count":2,"changes":[["Vw66ESjK0UFgtPOX",1],["oPsgqBQKq-tI_9vK",1]]}},
"lists":{"seats":[["Vw66ESjK0UFgtPOX","fI-NbTT47eF9GGlY"]]},"generation":3},"deliveries":[["oPsgqBQKq-tI_9vK",5]]}"#,
    ];
    fuzz_text(&seeds, |text| {
        let mut receipt = Receipt::parse(text).ok_or("unreadable")?;
        assert_eq!(Receipt::parse(&receipt.to_text()).as_ref(), Some(&receipt));
        let mut server = Server {
            state: State::Allocated,
            labels: Default::default(),
            counters: [("rooms".into(), Counter { count: 2, capacity: 4 })].into(),
            lists: Default::default(),
            players: None,
        };
        receipt.keys().for_each(|it| _ = receipt.find_key(it.key, Timestamp::UNIX_EPOCH));
        for holder in Vec::from_iter(receipt.holders()) {
            receipt.undo(holder);
            receipt.give_up(holder, &mut server);
            assert!((0..=4).contains(&server.counters["rooms"].count), "{server:?}");
        }
        Ok(())
    });
}

#[test]
fn policies() {
    let policy = "kind: GameServerAllocationPolicy\nmetadata:\n  name: a\n  annotations: {muster.dev/plaintext: 'true', \
        muster.dev/drain: why, muster.dev/full-code: '503', muster.dev/split: 'b: 1=1'}\n\
        spec: {priority: 1, weight: 2, connectionInfo: {namespace: games, allocationEndpoints: ['a:1']}}\n";
    let folder = tempfile::tempdir().unwrap();
    fuzz_text(&[policy], |text| {
        outcome(text.parse::<Configuration>())?;
        std::fs::write(folder.path().join("a.yaml"), text).unwrap();
        outcome(muster_gateway::config::PolicyFiles::load(folder.path().into(), false))
    });
}

#[test]
fn fleets_and_autoscalers() {
    let schedule = "kind: FleetAutoscaler\nmetadata: {name: a, annotations: {muster.dev/follow-demand: 'true'}}\n\
        spec: {fleetName: a, policy: {type: Schedule, schedule: {between: {end: '2099-01-02T03:04:05Z'},\n  \
        activePeriod: {timezone: Europe/Paris, startCron: '0 18 * * mon-fri', duration: 1h30m},\n  \
        policy: {type: Buffer, buffer: {bufferSize: 20%, minReplicas: 1, maxReplicas: 5}}}}}\n";
    let fleet = "kind: Fleet\nmetadata: {name: a}\nspec:\n  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 25%, maxUnavailable: 1}}\n  \
        template: {spec: {ports: [{name: a, containerPort: 7}], counters: {b: {count: 1, capacity: 2}},\n    \
        template: {spec: {containers: [{name: game, image: a, resources: {requests: {cpu: 10m}}}]}}}}\n";
    fuzz_text(&[schedule, fleet], |text| {
        let objects = manifest::parse(text).map_err(|error| error.to_string())?;
        let mut faults = objects.iter().flat_map(|it| Rules::default().faults_of(&it.object));
        outcome(faults.next().map_or(Ok(()), Err))
    });
}
