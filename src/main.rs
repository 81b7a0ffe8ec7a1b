//! The `muster` command: parses flags, wires the parts together, and prints.

mod agent;
mod gateway;
#[cfg(test)]
mod reference;
mod sidecar;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use muster_cli::{
    allocate, certificates, crds, dev, doctor, drain, explain, get, join, load, migrate, output, ping, split,
    status,
};
use tokio::runtime::{Builder, Runtime};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// One global endpoint for game servers in many Kubernetes clusters, compatible with Agones.
#[derive(Parser)]
#[command(version, max_term_width = 110, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "\
Flags are also environment variables: --admin-listen is MUSTER_ADMIN_LISTEN.

Examples:
  muster dev                          Run a gateway and three regions on this machine
  muster allocate                     Get a server from it
  muster explain                      See why that region was chosen
  muster get                          List the servers of every region
  muster doctor                       Check that everything works
  muster dev -f fleet.yaml            Run your own game there
  muster crds | kubectl apply -f -    Install the resource definitions";

#[derive(Subcommand)]
enum Command {
    /// Route allocations among clusters, by policy
    Gateway(Box<gateway::Args>),
    /// Serve one cluster's GameServers
    Agent(Box<agent::Args>),
    /// Serve the SDK to one game, in its Pod or on this machine
    Sidecar(sidecar::Args),
    /// Run a gateway and three regions of real games on this machine, with no set-up
    Dev(Box<dev::Args>),
    /// Ask a gateway or an agent for a game server
    Allocate(Box<allocate::Args>),
    /// Load-test a gateway, an agent or an Agones allocator
    Load(Box<load::Args>),
    /// Tell why a request went to its cluster, or where one would go
    Explain(Box<explain::Args>),
    /// Show the clusters, fleets and policies that a gateway sees
    Status(status::Args),
    /// List the game servers of every region
    Get(Box<get::Args>),
    /// Check the whole way from a matchmaker to each cluster, and say how to mend what is wrong
    Doctor(Box<doctor::Args>),
    /// Measure the latency to each region, and print the muster-latency header
    Ping(Box<ping::Args>),
    /// Share new matches between builds, and show how each fares
    Split(Box<split::Args>),
    /// Connect a region's agent to a gateway, given both kube contexts
    Join(Box<join::Args>),
    /// Take a cluster over from Agones, undo that, or remove Agones
    Migrate(Box<migrate::Args>),
    /// Start no new matches in a cluster
    #[command(after_help = drain::EXAMPLES)]
    Drain(Box<drain::DrainArgs>),
    /// Open a drained cluster again
    #[command(after_help = drain::EXAMPLES)]
    Undrain(Box<drain::UndrainArgs>),
    /// Print the CustomResourceDefinitions as YAML
    Crds(crds::Args),
    /// Print a shell's completion script
    #[command(
        after_help = "Examples:\n  muster completions bash > ~/.local/share/bash-completion/completions/muster"
    )]
    Completions { shell: clap_complete::Shell },
    /// The Job of the charts
    #[command(hide = true)]
    Certificates(Box<certificates::Args>),
    /// The game of `muster dev`
    #[command(hide = true)]
    DemoGame(dev::game::Args),
}

fn main() -> ExitCode {
    run(Cli::parse().command).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    let runtime = match &command {
        // There are many sidecars and demo games, so their memory must not grow with the node's cores.
        Command::Sidecar(_) | Command::DemoGame(_) => {
            Builder::new_current_thread().max_blocking_threads(1).enable_all().build()?
        }
        // One connection carries every call, so more threads would only pass them around.
        Command::Load(_) => Builder::new_current_thread().enable_all().build()?,
        _ => Runtime::new()?,
    };
    let outcome = runtime.block_on(async {
        match command {
            Command::Gateway(args) => gateway::run(*args).await?,
            Command::Agent(args) => agent::run(*args).await?,
            Command::Sidecar(args) => sidecar::run(args).await?,
            Command::Join(args) => join::run(*args).await?,
            Command::Drain(args) => drain::drain(*args).await?,
            Command::Undrain(args) => drain::undrain(*args).await?,
            Command::Dev(args) => dev::run(*args).await?,
            Command::Allocate(args) => return allocate::run(*args).await,
            Command::Load(args) => return load::run(*args).await,
            Command::Migrate(args) => return migrate::run(*args).await,
            Command::Ping(args) => return ping::run(*args).await,
            Command::Split(args) => return split::run(*args).await,
            Command::Get(args) => return get::run(*args).await,
            Command::Doctor(args) => return doctor::run(*args).await,
            Command::Explain(args) => explain::run(*args).await?,
            Command::Status(args) => status::run(args).await?,
            Command::Completions { shell } => print_completions(shell)?,
            Command::Crds(args) => crds::print(&args)?,
            Command::Certificates(args) => certificates::run(*args).await?,
            Command::DemoGame(args) => dev::game::play(&args).await?,
        }
        Ok(ExitCode::SUCCESS)
    });
    // A name lookup or a read of standard input may still block a thread.
    runtime.shutdown_background();
    outcome
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "muster", &mut script);
    output::show(&String::from_utf8(script)?)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn commands() -> Vec<clap::Command> {
        Cli::command().get_subcommands().filter(|command| !command.is_hide_set()).cloned().collect()
    }

    #[test]
    fn every_command_has_examples_that_parse() {
        for command in commands().into_iter().chain([Cli::command()]) {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let examples: Vec<_> = help.lines().filter(|line| line.starts_with("  muster ")).collect();
            assert!(!examples.is_empty(), "{command} has no example");
            for example in examples {
                assert!(example.len() <= 100, "this would wrap in a pipe: {example}");
                let words = example.trim().split(' ').take_while(|word| !["", "|", ">"].contains(word));
                Cli::command()
                    .try_get_matches_from(words)
                    .unwrap_or_else(|error| panic!("{example}: {error}"));
            }
        }
    }

    #[test]
    fn the_generated_page_of_commands_is_fresh() {
        reference::check(Cli::command());
    }

    #[test]
    fn agones_own_forms_of_its_flags_parse() {
        for line in [
            "muster sidecar --local --graceful-termination false",
            "muster sidecar --graceful-termination --local=true",
            "muster agent --cluster-name lab --insecure --http-unallocated-status-code=503",
        ] {
            Cli::command()
                .try_get_matches_from(line.split(' '))
                .unwrap_or_else(|error| panic!("{line}: {error}"));
        }
    }

    #[test]
    fn every_flag_has_the_variable_of_its_name() {
        // There, MUSTER_GATEWAY would be the agent's address for its gateway.
        for command in commands().iter().filter(|command| command.get_name() != "crds") {
            for (flag, argument) in command.get_arguments().filter_map(|it| Some((it.get_long()?, it))) {
                let want = format!("MUSTER_{}", heck::AsShoutySnakeCase(flag));
                assert_eq!(argument.get_env(), Some(want.as_ref()), "{command} --{flag}");
            }
        }
    }
}
