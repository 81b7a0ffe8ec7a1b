//! Offers go out in reports, and demand comes back to the controller.

use futures::StreamExt;
use muster_model::capacity::Group;
use muster_model::demand::{Demand, FleetDemand, GatewayId, ScalableFleet};
use muster_proto::agent::{Interest, Service as _};

use super::*;
use crate::Environment;
use crate::demand::Exchange;

#[tokio::test(start_paused = true)]
async fn offers_are_reported_when_they_change_and_demand_reaches_the_controller() {
    let cluster = Cluster::with(&[]).await;
    let lease = crate::controller::Settings::new("test", "system").lease;
    let exchange = Exchange::new(cluster.store.clone(), &lease, Environment::real());
    let fresh = Group { namespace: "games".into(), ..Group::default() };
    let offers = vec![ScalableFleet { name: "racing".into(), max_replicas: 9, fresh }];
    let wanted =
        FleetDemand { namespace: "games".into(), fleet: "racing".into(), waiters: 3, failover_per_minute: 0 };
    let steps = async {
        let mut reports = cluster.allocator.watch(Interest::Everything, &Default::default());
        assert_eq!(reports.next().await.unwrap().scalable, Some([].into()));
        exchange.offer(offers.clone());
        let told = reports.take(8).filter_map(async |report| report.scalable).collect::<Vec<_>>().await;
        assert_eq!(told, [Arc::from(offers.clone())]);
        assert_eq!(cluster.report().await.scalable, Some(offers.into()));

        let mut demand = exchange.demand();
        cluster
            .allocator
            .demand(Demand { gateway: GatewayId(1), fleets: vec![wanted.clone()] }, &Default::default());
        timeout(Duration::from_secs(1), demand.changed()).await.unwrap().unwrap();
        assert_eq!(**demand.borrow(), [(Key::new("games", "racing"), wanted)].into());
    };
    tokio::select! {
        biased;
        () = exchange.run() => panic!("it never returns"),
        () = steps => {}
    }
}
