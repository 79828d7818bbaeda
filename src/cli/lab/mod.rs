//! `rackem lab`: a network that stays up for the user's own programs.

mod link;
mod play;
mod run;
mod stats;
mod up;

use std::ffi::OsString;

use crate::testbed::{Description, Lab};
use serde::Serialize;

pub use self::play::scenario_on;
use super::common;
use crate::model::{Error, Result, Time, nearest};
use crate::policy::Registry;
use crate::results::terminal;

/// Keep a network up, with no root, and run your own programs in it
#[derive(clap::Args)]
#[command(after_help = "Example:
  rackem lab up two-racks --name demo
  rackem lab exec demo h5 -- iperf3 -s -D
  rackem lab exec demo h0 -- iperf3 -c h5
  rackem lab down demo")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Up(up::Args),
    /// List the labs that are up
    List {
        /// Print the list as JSON
        #[arg(long)]
        json: bool,
    },
    /// Run a program at a host or router; its exit status is the program's
    Exec {
        /// The lab's name
        lab: String,
        /// The host or router
        node: String,
        /// The program and its arguments [default: your shell]
        #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_hint = clap::ValueHint::CommandWithArguments)]
        command: Vec<OsString>,
    },
    Run(run::Args),
    Play(play::Args),
    Link(link::Args),
    Stats(stats::Args),
    /// Take labs down, and end every program that runs in them
    Down {
        /// The labs' names
        #[arg(required_unless_present = "all")]
        labs: Vec<String>,
        /// Every lab of yours
        #[arg(long, conflicts_with = "labs")]
        all: bool,
    },
}

impl Args {
    pub fn execute(self, registry: Registry) -> Result<()> {
        match self.command {
            Command::Up(args) => args.execute(registry),
            Command::List { json } => list(json),
            Command::Exec { lab, node, command } => exec(&find(&lab)?, &node, &command),
            Command::Run(args) => args.execute(registry),
            Command::Play(args) => args.execute(registry),
            Command::Link(args) => args.execute(),
            Command::Stats(args) => args.execute(),
            Command::Down { labs, all } => down(&labs, all),
        }
    }
}

/// The labs that are up, and the names of those that were found dead.
fn labs() -> Result<(Vec<Lab>, Vec<String>)> {
    let (alive, cleared) = Lab::all()?;
    cleared
        .iter()
        .for_each(|name| common::warn(format!("the process of the lab `{name}` had died; it is now cleared")));
    Ok((alive, cleared))
}

fn find(name: &str) -> Result<Lab> {
    let (mut alive, _) = labs()?;
    let place = alive.iter().position(|lab| lab.name == name).ok_or_else(|| unknown(name, &alive))?;
    Ok(alive.swap_remove(place))
}

fn unknown(name: &str, alive: &[Lab]) -> Error {
    let error = Error::unknown("lab", name, alive.iter().map(|lab| lab.name.as_str()));
    if alive.is_empty() { error.with_help("no lab is up; start one with `rackem lab up SCENARIO`") } else { error }
}

fn find_node(lab: &Description, name: &str) -> Result<usize> {
    let names = &lab.plan.names;
    let found = names.iter().position(|known| known == name);
    found.ok_or_else(|| Error::unknown("host or router", name, names.iter().map(String::as_str)))
}

/// A lab in brief.
#[derive(Serialize)]
struct Listing {
    name: String,
    source: String,
    hosts: usize,
    routers: usize,
    cables: usize,
    uptime_s: f64,
    pid: u32,
}

impl Listing {
    fn of(lab: &Lab) -> Result<Self> {
        let Description { origin, plan, uptime, .. } = lab.describe()?;
        Ok(Self {
            name: lab.name.clone(),
            source: origin.name,
            hosts: plan.host_count,
            routers: plan.names.len() - plan.host_count,
            cables: plan.links.len() / 2,
            uptime_s: uptime.as_secs_f64(),
            pid: lab.holder()?,
        })
    }
}

fn list(json: bool) -> Result<()> {
    let (alive, _) = labs()?;
    let listings: Vec<Listing> = alive.iter().filter_map(|lab| Listing::of(lab).map_err(common::warn).ok()).collect();
    if json {
        return common::show(&serde_json::json!(listings), true);
    }
    if listings.is_empty() {
        return common::print("No lab is up.");
    }
    let rows = listings.into_iter().map(|lab| {
        let uptime = format!("{:.3}", Time::from_secs_f64(lab.uptime_s.round()));
        vec![lab.name, lab.source, lab.hosts.to_string(), lab.routers.to_string(), uptime, lab.pid.to_string()]
    });
    common::print(terminal::table(&["name", "from", "hosts", "routers", "up for", "process"], 2, rows))
}

fn exec(lab: &Lab, node: &str, command: &[OsString]) -> Result<()> {
    let description = lab.describe()?;
    let shell = std::env::var_os("SHELL").unwrap_or_else(|| "/bin/sh".into());
    let (program, arguments) = command.split_first().unwrap_or((&shell, &[]));
    let index = find_node(&description, node)?;
    if index >= description.plan.namespace_count() {
        let error = Error::input(format!("`{node}` is a router, and on an emulated network those run no programs"));
        return Err(error.with_help("use a host, or a lab whose `testbed.network` is \"kernel\""));
    }
    Err(lab.exec(index, node, program, arguments).into())
}

fn down(names: &[String], all: bool) -> Result<()> {
    let (alive, cleared) = labs()?;
    let is_known = |name: &String| cleared.contains(name) || alive.iter().any(|lab| lab.name == *name);
    // A script's clean-up may run twice, and has then got what it wanted.
    for name in names.iter().filter(|name| !is_known(name)) {
        let near = nearest(name, alive.iter().map(|lab| lab.name.as_str()));
        let hint = near.map_or(String::new(), |near| format!("; did you mean `{near}`?"));
        common::warn(format!("no lab `{name}` is up{hint}"));
    }
    Ok(alive.into_iter().filter(|lab| all || names.contains(&lab.name)).try_for_each(Lab::down)?)
}
