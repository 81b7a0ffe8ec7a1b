//! What `muster ping` prints.

use serde::Serialize;

use super::measure::Measurement;
use crate::output::{printable, table};

#[derive(Serialize)]
pub(super) struct Report {
    /// The value of `muster-latency`. It leaves out regions that gave no time.
    pub(super) header: String,
    /// The nearest first.
    regions: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    name: String,
    available: bool,
    #[serde(flatten)]
    latency: Option<Latency>,
    problems: Vec<String>,
}

#[derive(Serialize)]
struct Latency {
    /// Rounded up.
    milliseconds: u128,
    address: String,
    sent: usize,
    received: usize,
}

impl Report {
    pub(super) fn new(measurements: Vec<Measurement>) -> Self {
        let mut regions = Vec::from_iter(measurements.into_iter().map(Row::new));
        regions.sort_by_key(|row| {
            (row.latency.as_ref().map_or(u128::MAX, |it| it.milliseconds), row.name.clone())
        });
        let entry = |row: &Row| Some(format!("{}={}", row.name, row.latency.as_ref()?.milliseconds));
        Self { header: Vec::from_iter(regions.iter().filter_map(entry)).join(","), regions }
    }

    pub(super) fn problems(&self) -> impl Iterator<Item = String> {
        self.regions
            .iter()
            .flat_map(|row| row.problems.iter().map(|problem| format!("{}: {problem}", row.name)))
    }

    pub(super) fn text(&self) -> String {
        let titles = ["REGION", "LATENCY", "REPLIES", "ADDRESS", "AVAILABLE"];
        let mut parts = vec![
            table(titles, self.regions.iter().map(Row::cells)),
            self.problems().map(|problem| printable(&problem) + "\n").collect(),
        ];
        if !self.header.is_empty() {
            parts.push(format!("muster-latency: {}\n", printable(&self.header)));
        }
        parts.retain(|part| !part.is_empty());
        parts.join("\n")
    }
}

impl Row {
    fn new(Measurement { region, best, failures }: Measurement) -> Self {
        let latency = best.map(|(address, samples)| Latency {
            milliseconds: samples.median.as_micros().div_ceil(1000),
            address: address.to_string(),
            sent: samples.sent,
            received: samples.received,
        });
        Self { name: region.name, available: region.available, latency, problems: failures }
    }

    fn cells(&self) -> [String; 5] {
        let [latency, replies, address] = match &self.latency {
            Some(it) => [
                format!("{} ms", it.milliseconds),
                format!("{}/{}", it.received, it.sent),
                it.address.clone(),
            ],
            None => ["-"; 3].map(String::from),
        };
        [self.name.clone(), latency, replies, address, if self.available { "yes" } else { "no" }.into()]
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use muster_model::ping::{PingAddress, Region};

    use super::*;
    use crate::ping::samples::Samples;

    #[test]
    fn the_nearest_comes_first_and_a_silent_region_is_not_in_the_header() {
        let measured = |(name, micros): (&str, Option<u64>)| Measurement {
            region: Region { name: name.into(), available: true, ..Region::default() },
            best: micros.map(|micros| {
                let samples = Samples { median: Duration::from_micros(micros), sent: 5, received: 4 };
                (PingAddress::Udp("a:7".into()), samples)
            }),
            failures: Vec::from_iter(micros.is_none().then(|| "no reply".into())),
        };
        let report =
            Report::new([("ap", None), ("eu", Some(95_000)), ("us", Some(200))].map(measured).into());
        let want = "\
REGION  LATENCY  REPLIES  ADDRESS    AVAILABLE
us      1 ms     4/5      udp://a:7  yes
eu      95 ms    4/5      udp://a:7  yes
ap      -        -        -          yes

ap: no reply

muster-latency: us=1,eu=95
";
        assert_eq!(report.text(), want);
    }
}
