//! How long a call may wait for a server, and how that fits its deadline.

use std::time::Duration;

use http::HeaderMap;
use muster_model::allocation::{MAX_TIMEOUT, time_allowed};
use muster_model::validation::{Invalid, quoted};

use super::header_text::read;

/// It steers nothing, so an agent passes it on only with a call that goes to a gateway anyway.
pub const WAIT: &str = "muster-wait";
const MAX_WAIT: Duration = Duration::from_mins(5);
/// What a wait leaves of the caller's deadline, for one last attempt.
const LAST_ATTEMPT: Duration = Duration::from_secs(1);
/// It takes half a second to say "full", a poll may be under way, and an attempt that is cut short can leak a server.
const LAST_ATTEMPTS_AT_AGONES: Duration = Duration::from_millis(1500);

/// `wait` and `total` count from the call's arrival.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct WaitTimes {
    pub wait: Duration,
    pub total: Duration,
    /// For the first try and the last, as far as `total` allows.
    pub per_try: Duration,
}

impl WaitTimes {
    pub fn new(wait: Duration, timeout: Option<Duration>) -> Self {
        let total = timeout.map_or(wait + time_allowed(None), |it| it.min(wait + MAX_TIMEOUT));
        Self { wait: wait.min(total - LAST_ATTEMPT.min(total / 4)), total, per_try: time_allowed(timeout) }
    }

    /// `has_stock_agones` is asked only if the answer matters.
    pub fn for_clusters(self, has_stock_agones: impl FnOnce() -> bool) -> Self {
        let wait = self.total.saturating_sub(LAST_ATTEMPTS_AT_AGONES);
        if wait < self.wait && has_stock_agones() { Self { wait, ..self } } else { self }
    }
}

pub fn wait_in(headers: &HeaderMap) -> Result<Option<Duration>, Invalid> {
    read(headers, WAIT, |text| {
        // A proxy may repeat a header.
        let times: Vec<_> = text.split(',').map(parse_wait).collect::<Result<_, _>>()?;
        let first = times.first().copied().unwrap_or_default();
        times
            .iter()
            .all(|it| *it == first)
            .then_some(first)
            .ok_or("is given twice, with different values".into())
    })
}

pub fn parse_wait(text: &str) -> Result<Duration, String> {
    // In capitals, M would be months.
    match humantime::parse_duration(text.trim().to_ascii_lowercase().as_str()) {
        Ok(wait) if wait <= MAX_WAIT => Ok(wait),
        Ok(_) => Err("the longest wait is 5m".into()),
        Err(_) => Err(format!("expected a time with its unit, such as 20s, not {}", quoted(text))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_read_as_people_write_it_or_refused_by_name() {
        let cases: &[(&[&str], _)] = &[
            (&[], Ok(None)),
            (&[" "], Ok(None)),
            (&["0s"], Ok(Some(0))),
            (&[" 20S "], Ok(Some(20_000))),
            (&["1m30s"], Ok(Some(90_000))),
            (&["1.5s", "1500ms"], Ok(Some(1500))),
            (&["5M"], Ok(Some(300_000))),
            (&["301s"], Err(())),
            (&["20"], Err(())),
            (&["-1s"], Err(())),
            (&["soon"], Err(())),
            (&["1s", "2s"], Err(())),
            (&["99999999999999999999999h"], Err(())),
        ];
        for (values, want) in cases {
            let headers = values.iter().map(|it| (WAIT.parse().unwrap(), it.parse().unwrap())).collect();
            let got = wait_in(&headers).map_err(|error| assert_eq!(error.field, "header muster-wait"));
            assert_eq!(got, want.map(|it| it.map(Duration::from_millis)), "{values:?}");
        }
    }

    #[test]
    fn a_wait_ends_in_time_for_an_answer() {
        let cases = [
            (20_000, None, (20_000, 30_000)),
            (20_000, Some(25_000), (20_000, 25_000)),
            (20_000, Some(10_000), (9000, 10_000)),
            (20_000, Some(400), (300, 400)),
            (300_000, Some(3_600_000), (300_000, 360_000)),
            (0, None, (0, 10_000)),
        ];
        for (wait, timeout, want) in cases {
            let times = WaitTimes::new(Duration::from_millis(wait), timeout.map(Duration::from_millis));
            assert_eq!((times.wait.as_millis(), times.total.as_millis()), want);
        }
        for (timeout, want) in [(1000, 0), (2000, 500), (60_000, 20_000)] {
            let times = WaitTimes::new(Duration::from_secs(20), Some(Duration::from_millis(timeout)));
            assert_eq!(times.for_clusters(|| true).wait.as_millis(), want);
        }
    }
}
