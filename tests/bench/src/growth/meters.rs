//! This process's own memory and CPU time.

use std::time::Duration;

use anyhow::Context;
use cap::Cap;
use mimalloc::MiMalloc;

/// The allocator is that of `muster`.
#[global_allocator]
static HEAP: Cap<MiMalloc> = Cap::new(MiMalloc, usize::MAX);

/// Asked for and not yet freed. Unlike resident memory, it owes nothing to what ran earlier.
pub(crate) fn heap_bytes() -> f64 {
    HEAP.allocated() as f64
}

pub(crate) fn thread_cpu() -> anyhow::Result<Duration> {
    // The kernel brings the figure up to date when it schedules.
    std::thread::yield_now();
    let text =
        std::fs::read_to_string("/proc/thread-self/schedstat").context("CPU time is read from /proc")?;
    Ok(Duration::from_nanos(text.split(' ').next().unwrap_or_default().parse()?))
}

pub(crate) fn micros_each(total: Duration, count: usize) -> f64 {
    total.as_secs_f64() * 1e6 / count as f64
}
