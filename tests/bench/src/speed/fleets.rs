//! The scenarios of the controller: whole lives of servers, and a large Fleet that starts.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::sleep;

use crate::cluster::Cluster;
use crate::report::Figure;
use crate::scale::Scale;
use crate::stand_ins::StandIns;

const CALLERS: usize = 8;
const SMALL: usize = 5;

/// The clock stops when every server that was taken is gone and replaced.
pub(crate) async fn lifecycle(scale: Scale) -> Result<Vec<Figure>> {
    let (cluster, size) = (Cluster::start().await?, scale.count(100));
    let fleets = StandIns::start(&cluster.plane, size).await;
    time_fleet(&fleets, "arena", size).await?;
    fleets.settle_at(size).await?;
    let (before, own_before) = (cluster.totals_at_rest().await?, fleets.writes());

    let start = Instant::now();
    let take = async |number| {
        fleets.have_started(number).await?;
        cluster.allocate(&fleets.games.name).await
    };
    let calls = stream::iter(1..).take_until(sleep(scale.seconds(40.0))).map(take);
    let names: Vec<_> = calls.buffer_unordered(CALLERS.min(size)).try_collect().await?;
    fleets.have_started(size + names.len()).await?;
    fleets.settle_at(size).await?;
    let (seconds, lives) = (start.elapsed().as_secs_f64(), names.len() as f64);

    let after = cluster.totals_at_rest().await?;
    let all = after.writes.without(&before.writes);
    let muster = all.without(&fleets.writes().without(&own_before));
    let each = |count: usize| count as f64 / lives;
    let ms_each =
        |from: Option<Duration>, to: Option<Duration>| Some((to? - from?).as_secs_f64() * 1e3 / lives);
    let mut figures = vec![
        muster_writes(Some(each(muster.total()))),
        Figure::new("lives a second", lives / seconds),
        Figure::new("lives", lives),
        Figure::new("all writes per life", each(all.total())),
        Figure::new("all conflicts per life", each(all.conflicts)),
        // A slower cluster would have written these too.
        Figure::new("Events dropped per life", each(after.dropped_events - before.dropped_events)),
        Figure::new("agent CPU per life, ms", ms_each(before.agent_cpu, after.agent_cpu)),
        Figure::new("control plane CPU per life, ms", ms_each(before.plane_cpu, after.plane_cpu)),
        Figure::faults("given twice", names.len() - HashSet::<_>::from_iter(&names).len()),
    ];
    let part = |(kind, count)| Figure::part(format!("Muster's {kind} per life"), each(count));
    figures.extend(muster.by_kind.into_iter().map(part));
    Ok(figures)
}

pub(crate) fn muster_writes(per_life: Option<f64>) -> Figure {
    Figure::new("Muster's writes per life", per_life).at_most(8.0)
}

/// The small Fleet has a namespace and stand-ins of its own, so it waits only for Muster and the API server.
pub(crate) async fn scale_up(scale: Scale) -> Result<Vec<Figure>> {
    let (cluster, size) = (Cluster::start().await?, scale.count(2000));
    let large = StandIns::start(&cluster.plane, size).await;
    let small = StandIns::start(&cluster.plane, 3 * SMALL).await;
    // The first Fleet may have to wait for the controller's Lease.
    time_fleet(&small, "warm-up", SMALL).await?;
    let alone = time_fleet(&small, "alone", SMALL).await?;

    let meanwhile = async {
        large.have_started(size / 4).await?;
        Ok((time_fleet(&small, "meanwhile", SMALL).await?, large.started()))
    };
    let (seconds, (meanwhile, by_then)) = tokio::try_join!(time_fleet(&large, "large", size), meanwhile)?;
    large.settle_at(size).await?;
    Ok(vec![
        small_fleet(Some(meanwhile)),
        Figure::new("small Fleet alone, s", alone),
        Figure::new("large Fleet, s", seconds),
        Figure::new("share Ready when the small Fleet is", by_then as f64 / size as f64),
        Figure::new("Ready servers", large.started() as f64),
    ])
}

pub(crate) fn small_fleet(seconds: Option<f64>) -> Figure {
    Figure::new("small Fleet meanwhile, s", seconds).at_most(2.0)
}

/// The seconds from its creation until all of it is Ready.
async fn time_fleet(fleets: &StandIns, name: &str, replicas: usize) -> Result<f64> {
    let (start, earlier) = (Instant::now(), fleets.started());
    fleets.add_fleet(name, replicas).await;
    fleets.have_started(earlier + replicas).await?;
    Ok(start.elapsed().as_secs_f64())
}
