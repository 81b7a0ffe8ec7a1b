//! What the charts hold copies of. `tests/run node` installs them.

use std::path::PathBuf;

use crate::support::Launch;

fn in_chart(chart: &str, file: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "deploy/charts", chart, file].iter().collect()
}

fn read(chart: &str, file: &str) -> String {
    std::fs::read_to_string(in_chart(chart, file)).unwrap()
}

#[tokio::test]
async fn the_crds_are_fresh() {
    for (chart, command) in [("muster-agent", "crds"), ("muster-gateway", "crds --gateway")] {
        let fresh = Launch::new(command.split(' ')).run().await.success();
        let file = "crds.yaml";
        assert!(read(chart, file) == fresh, "run: muster {command} > {}", in_chart(chart, file).display());
    }
}

#[test]
fn the_charts_share_their_common_templates_and_the_version() {
    let file = "charts/muster-common/templates/_common.tpl";
    assert!(read("muster-agent", file) == read("muster-gateway", file), "the copies of {file} differ");
    for chart in ["muster-agent", "muster-gateway"] {
        let version = env!("CARGO_PKG_VERSION");
        assert!(
            read(chart, "Chart.yaml").contains(&format!("\nversion: {version}\nappVersion: {version}\n"))
        );
    }
}
