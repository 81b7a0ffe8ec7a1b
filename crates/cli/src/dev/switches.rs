//! Taking a region down and up: by typing, by a route, and by the command that calls that route.

use std::sync::Arc;

use anyhow::ensure;
use axum::Router;
use axum::extract::Path;
use axum::routing::post;
use clap::ValueEnum;
use http::StatusCode;
use tokio::sync::watch;

use super::network::Reach;
use super::region_name::Name;
use crate::client::ConnectionArgs;
use crate::output::say;

const HELP: &str = "Type `down REGION` or `up REGION`. The regions are eu-west, us-east and ap-south.";

#[derive(clap::Args)]
pub(super) struct Args {
    #[arg(ignore_case = true)]
    region: Name,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub(super) async fn call(args: Args, reach: Reach) -> anyhow::Result<()> {
    let status = args.connection.post(&format!("/dev/{}/{}", reach.as_str(), args.region)).await?;
    ensure!(status.is_success(), "the server answered {status}: only `muster dev` takes this command");
    say(news(args.region, reach));
    Ok(())
}

fn news(region: Name, reach: Reach) -> String {
    match reach {
        Reach::Down => format!("{region} is down: the gateway hears nothing from it. Its matches go on."),
        Reach::Up => format!("{region} is up, and gets its share back within a few seconds."),
    }
}

pub(super) struct Switches(pub(super) Vec<(Name, watch::Sender<Reach>)>);

impl Switches {
    fn set(&self, reach: &str, region: &str) -> Option<String> {
        let (reach, region) = (Reach::from_str(reach, true).ok()?, Name::from_str(region, true).ok()?);
        self.0.iter().find(|(name, _)| *name == region)?.1.send_replace(reach);
        Some(news(region, reach)).inspect(|news| say(news))
    }

    pub(super) fn router(self: Arc<Self>) -> Router {
        let set = move |Path((reach, region)): Path<(String, String)>| {
            let usage = "expected /dev/down/REGION or /dev/up/REGION, with eu-west, us-east or ap-south\n";
            let news = self.set(&reach, &region).map(|news| news + "\n");
            std::future::ready(news.ok_or((StatusCode::NOT_FOUND, usage)))
        };
        Router::new().route("/dev/{reach}/{region}", post(set))
    }

    pub(super) fn obey(&self, line: &str) {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [] => {}
            [reach, region] if self.set(reach, region).is_some() => {}
            _ => say(HELP),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typed_lines_are_read_loosely_and_others_change_nothing() {
        let switch = watch::Sender::new(Reach::Up);
        let switches = Switches(vec![(Name::EuWest, switch.clone())]);
        let lines = [
            ("down", "up"),
            ("down mars", "up"),
            (" Down\tEU-West\r\n", "down"),
            ("help", "down"),
            ("up eu-west", "up"),
        ];
        for (line, want) in lines {
            switches.obey(line);
            assert_eq!(switch.borrow().as_str(), want, "{line}");
        }
    }
}
