//! Logs, on standard error.

mod json;

use std::io::{IsTerminal, stderr};

use clap::ValueEnum;
use json::JsonLines;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(clap::Args)]
#[command(next_help_heading = "Logs")]
pub struct LogArgs {
    /// The least severe messages to log: error, warn, info, debug or trace
    #[arg(long, env = "MUSTER_LOG_LEVEL", value_name = "LEVEL", default_value = "info", value_parser = level)]
    log_level: Level,
    /// The form of each line [default: text on a terminal, otherwise json]
    #[arg(long, env = "MUSTER_LOG_FORMAT", value_name = "FORMAT", ignore_case = true)]
    log_format: Option<LogFormat>,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Json,
    Text,
}

/// In any letter case, and with the other names that Agones takes.
fn level(text: &str) -> Result<Level, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "warning" => Ok(Level::WARN),
        "fatal" | "panic" => Ok(Level::ERROR),
        text => text.parse().map_err(|_| "expected error, warn, info, debug or trace"),
    }
}

impl LogArgs {
    pub fn install(&self) {
        self.install_without(&[]);
    }

    /// Of the modules in `routine`, only warnings and errors show at the usual level.
    pub fn install_without(&self, routine: &[&str]) {
        // Libraries stay quiet: Muster reports their errors itself, and their debug output can hold Secrets.
        let filter = Targets::new().with_target("muster", self.log_level);
        let quieter = if self.log_level == Level::INFO { Level::WARN } else { self.log_level };
        let filter = filter.with_targets(routine.iter().map(|module| (*module, quieter)));
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(stderr)
            .with_target(false)
            .log_internal_errors(false);
        let is_terminal = stderr().is_terminal();
        let lines =
            match self.log_format.unwrap_or(if is_terminal { LogFormat::Text } else { LogFormat::Json }) {
                LogFormat::Json => lines.json().event_format(JsonLines::default()).boxed(),
                LogFormat::Text => lines.with_ansi(is_terminal).boxed(),
            };
        tracing_subscriber::registry().with(lines).with(filter).init();
    }
}
