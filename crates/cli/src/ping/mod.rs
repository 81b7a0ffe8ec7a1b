//! `muster ping`.

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  muster ping")]
pub struct Args {}

pub async fn run(_: Args) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("not built yet")
}
