//! Steady load on real processes with their default timeouts, while one fault follows another.
//!
//! It goes through the faults once, and then goes on for as long as `MUSTER_SOAK_TIME` says, such as `10m`.

#![allow(clippy::unwrap_used, reason = "in a test's helpers too, a panic is the failure")]

mod audit;
mod faults;
mod load;
mod record;
mod region;
mod site;
mod summary;

use std::env;
use std::time::{Duration, Instant};

use muster_rig::eventually;

use crate::audit::audit;
use crate::faults::{Fault, Strike};
use crate::load::Load;
use crate::record::{CallId, GatewayEnd};
use crate::site::Site;
use crate::summary::Summary;

#[tokio::test(flavor = "multi_thread")]
async fn every_server_is_accounted_for_after_faults_under_load() {
    let time =
        env::var("MUSTER_SOAK_TIME").map_or(Duration::ZERO, |text| humantime::parse_duration(&text).unwrap());
    let mut site = Site::start().await;
    let (load, start) = (Load::start(site.entrances()), Instant::now());
    let (mut faults, mut ends, mut audited) = (Vec::new(), Vec::new(), 0);

    while faults.len() < Fault::ALL.len() || start.elapsed() < time {
        let strike = Strike::number(faults.len());
        println!("{:>4} s  {strike}", start.elapsed().as_secs());
        ends.extend(strike.inflict_and_heal(&mut site, &load).await);
        faults.push(strike.fault);
        site.becomes_healthy().await;
        audited = settle(&site, &load, &ends, audited).await;
    }
    let calls = load.finish().await;
    site.finishes_releases().await;

    // A gateway that stopped may have left the last of a release to an agent.
    let inspect = async || site.servers().await.map(|servers| audit(&calls, &servers, &ends));
    let is_clean =
        |found: &Option<audit::Findings>| found.as_ref().is_some_and(|it| it.violations.is_empty());
    let findings = eventually("a clean audit", inspect, is_clean).await.unwrap();
    let summary = Summary::new(&calls, &faults, &findings);
    println!("\n{summary}");

    site.assert_no_panic();
    assert!(findings.reclaimed > 0, "no fault caught an attempt in flight");
    assert!(summary.failed_over > 0, "no call failed over");
    assert!(summary.saved_by_retry > 0, "no retry succeeded");
    assert!(4 * summary.succeeded > 3 * calls.len(), "over a quarter of the calls failed");
}

/// Waits until the finished calls after `audited` pass the audit, so that no later fault can excuse what
/// an earlier one left. Returns the call up to which all have now passed.
async fn settle(site: &Site, load: &Load, ends: &[GatewayEnd], audited: CallId) -> CallId {
    let inspect = async || {
        let calls = load.finished_after(audited);
        let mut servers = site.servers_taken_after(audited).await?;
        servers.retain(|_, server| {
            server.marks.retain(|call| calls.contains_key(call));
            !server.marks.is_empty()
        });
        let passed = (audited..).find(|call| !calls.contains_key(&(call + 1)))?;
        Some((passed, audit(&calls, &servers, ends).violations))
    };
    let is_clean = |found: &Option<(_, Vec<_>)>| found.as_ref().is_some_and(|(_, wrong)| wrong.is_empty());
    eventually("the fault's abandoned servers to be reclaimed", inspect, is_clean).await.unwrap().0
}
