//! A real Prometheus, and `promtool`. Both must be on the `PATH`.

use std::fs::File;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{Muster, Process, ReservedPort, Scratch, eventually, http_get};

pub(crate) struct Prometheus {
    _process: Process,
    port: ReservedPort,
    _folder: Scratch,
}

impl Prometheus {
    /// Waits until it has scraped every server.
    pub(crate) async fn scraping(servers: &[&Muster]) -> Self {
        let (folder, port) = (Scratch::new(), ReservedPort::new());
        let targets: Vec<SocketAddr> = servers.iter().map(|server| server.admin).collect();
        let job = json!({ "job_name": "muster", "scrape_interval": "1s", "static_configs": [{ "targets": targets }] });
        let config = folder.write("prometheus.yml", json!({ "scrape_configs": [job] }).to_string());
        let mut command = Command::new("prometheus");
        command.arg("--config.file").arg(config).arg("--storage.tsdb.path").arg(folder.path().join("data"));
        command.arg(format!("--web.listen-address={}", port.address));
        let started = Self { _process: Process::spawn("prometheus", &mut command), port, _folder: folder };
        let up = async || started.query("up == 1").await;
        eventually("every target", up, |up| up.as_ref().is_ok_and(|up| up.len() == targets.len()))
            .await
            .unwrap();
        started
    }

    /// The value of each series now, apart from those that are not a number.
    pub(crate) async fn query(&self, query: &str) -> Result<Vec<f64>, String> {
        let escaped: String = query.bytes().flat_map(|byte| ['%', hex(byte >> 4), hex(byte & 15)]).collect();
        let reply = http_get(self.port.address, &format!("/api/v1/query?query={escaped}")).await;
        let reply = reply.map_err(|error| format!("{error:?}"))?;
        let answer: Value = serde_json::from_slice(reply.body()).map_err(|_| format!("{reply:?}"))?;
        let series = answer["data"]["result"].as_array().ok_or_else(|| answer.to_string())?;
        let values = series.iter().map(|it| it["value"][1].as_str().unwrap().parse::<f64>().unwrap());
        Ok(values.filter(|value| value.is_finite()).collect())
    }
}

fn hex(digit: u8) -> char {
    char::from_digit(digit.into(), 16).unwrap()
}

/// Runs it in `folder`, where it must succeed.
#[track_caller]
pub(crate) fn promtool(folder: &Path, arguments: &[&str], input: &str) {
    let scratch = Scratch::new();
    let input = File::open(scratch.write("input", input)).unwrap();
    let output = Command::new("promtool").args(arguments).current_dir(folder).stdin(input).output();
    let output = output.unwrap_or_else(|error| panic!("cannot start promtool: {error}"));
    let said = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "promtool {arguments:?}: {}", String::from_utf8_lossy(&said));
}
