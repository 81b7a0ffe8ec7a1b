//! What a process has used, as Linux reports it.

use std::fs;
use std::time::Duration;

/// The unit of times in `/proc`.
const TICK: Duration = Duration::from_millis(10);

#[derive(Debug, Clone, Copy)]
pub struct Usage {
    /// In user and kernel mode, by all threads.
    pub cpu: Duration,
    pub resident_mib: f64,
    /// The resident part that no other process can share (`RssAnon`).
    pub private_mib: f64,
}

impl Usage {
    /// Absent on other systems, and for a process that has ended.
    pub(crate) fn of(process: u32) -> Option<Self> {
        let read = |file| fs::read_to_string(format!("/proc/{process}/{file}")).ok();
        let (stat, status) = (read("stat")?, read("status")?);
        // The name may hold spaces, so fields are counted from its closing bracket.
        let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
        let ticks: u32 = times.map(|field| field.parse::<u32>().ok()).sum::<Option<_>>()?;
        let mib = |key| {
            let value = status.lines().find_map(|line| line.strip_prefix(key))?;
            Some(value.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
        };
        Some(Self { cpu: TICK * ticks, resident_mib: mib("VmRSS:")?, private_mib: mib("RssAnon:")? })
    }
}
