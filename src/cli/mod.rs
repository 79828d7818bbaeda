//! The `rackem` command.

mod check;
mod common;
mod compare;
mod completions;
#[cfg(target_os = "linux")]
mod doctor;
mod example;
mod forecast;
#[cfg(target_os = "linux")]
mod lab;
mod place;
mod probe;
mod progress;
mod report;
mod run;
mod schema;
mod topology;
mod validate;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::model::{Balance, Error, ErrorKind, Result};
use crate::policy::Registry;

/// A datacenter network emulator: one scenario as a flow simulation, a packet emulation or real TCP
#[derive(Parser)]
#[command(
    name = "rackem",
    version,
    after_help = "Example:\n  rackem example two-racks > two-racks.toml\n  rackem run two-racks.toml --mode flow"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Check(check::Args),
    Example(example::Args),
    Compare(compare::Args),
    Validate(validate::Args),
    Probe(probe::Args),
    Forecast(forecast::Args),
    Place(place::Args),
    Report(report::Args),
    Topology(topology::Args),
    #[cfg(target_os = "linux")]
    Lab(lab::Args),
    #[cfg(target_os = "linux")]
    Doctor(doctor::Args),
    Schema(schema::Args),
    Completions(completions::Args),
}

impl Command {
    fn execute(self, registry: Registry) -> Result<()> {
        match self {
            Self::Run(args) => args.execute(registry),
            Self::Check(args) => args.execute(registry),
            Self::Place(args) => args.execute(registry),
            Self::Example(args) => args.execute(),
            Self::Compare(args) => args.execute(registry),
            Self::Validate(args) => args.execute(registry),
            Self::Probe(args) => args.execute(registry),
            Self::Forecast(args) => args.execute(registry),
            Self::Report(args) => args.execute(),
            Self::Topology(args) => args.execute(registry),
            #[cfg(target_os = "linux")]
            Self::Lab(args) => args.execute(registry),
            #[cfg(target_os = "linux")]
            Self::Doctor(args) => args.execute(),
            Self::Schema(args) => args.execute(&registry),
            Self::Completions(args) => args.execute(command(&registry)),
        }
    }
}

/// The whole `rackem` command, with the policies of `registry`. Call it from `main`, before any thread starts.
pub fn command_line(registry: Registry) -> ExitCode {
    // Caught, a file that passes `ulimit -f` is an error like any other. Programs that we start get the default again.
    #[cfg(unix)]
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, std::sync::Arc::default());
    crate::serve_if_worker();
    let matches = command(&registry).get_matches();
    match Cli::from_arg_matches(&matches).map_err(Error::input).and_then(|cli| cli.command.execute(registry)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            common::report(&error);
            ExitCode::from(if error.kind() == ErrorKind::Input { 2 } else { 1 })
        }
    }
}

/// The arguments, with the policies listed in the long help of `run`.
fn command(registry: &Registry) -> clap::Command {
    let line = |name: &str, summary: &str| format!("  {name:<18}{summary}\n");
    let mut policies = String::new();
    let mut entries: Vec<_> = registry.entries().iter().collect();
    entries.sort_by_key(|entry| (entry.key, entry.role));
    for group in entries.chunk_by(|a, b| a.role == b.role) {
        policies += &format!("policy.{} ({}):\n", group[0].key, group[0].role);
        group.iter().for_each(|entry| policies += &line(&entry.name, &entry.summary));
        policies.push('\n');
    }
    policies += "transport.congestion:\n";
    registry.congestion.algorithms.entries().for_each(|entry| policies += &line(&entry.name, &entry.summary));
    policies += "\nBalancers (topology.balance):\n";
    policies += &line(Balance::ECMP, "each flow keeps one path, by a hash");
    registry.congestion.balancers.entries().for_each(|entry| policies += &line(&entry.name, &entry.summary));
    policies.push('\n');
    Cli::command().mut_subcommand("run", |run| {
        let examples = run.get_after_help().map(ToString::to_string).unwrap_or_default();
        run.after_long_help(policies + &examples)
    })
}
