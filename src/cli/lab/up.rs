//! `rackem lab up`.

use std::time::Instant;

use crate::testbed::{Lab, Lifetime, Origin};
use serde::Serialize;

use super::Listing;
use crate::cli::common::{self, ScenarioArgs};
use crate::fabric::{Dilation, Setup, testbed};
use crate::model::{Mode, Result, Time};
use crate::policy::Registry;

/// Build the network of a scenario or of a topology file, and leave it up
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// Print the lab as JSON
    #[arg(long)]
    json: bool,
}

/// What a lab is made from.
#[derive(clap::Args)]
pub struct Source {
    #[command(flatten)]
    scenario: ScenarioArgs,
    /// What to call the lab [default: the file's name]
    #[arg(long)]
    name: Option<String>,
}

#[derive(Serialize)]
struct Started {
    #[serde(flatten)]
    lab: Listing,
    wall_s: f64,
    approximations: Vec<String>,
    addresses: serde_json::Map<String, serde_json::Value>,
}

impl Source {
    /// Returns the lab, and what it approximates or leaves out.
    pub fn build(self, registry: Registry, lifetime: Lifetime) -> Result<(Lab, Vec<String>)> {
        // No workload is played, so none starts a program.
        let loader = self.scenario.loader(registry).allow_exec(true);
        let scenario = self.scenario.load_network(&loader, Some(Mode::Testbed))?;
        let experiment = &scenario.experiment;
        let plain = Setup::new(experiment.topology.clone(), experiment.transport.clone(), experiment.seed);
        let mut setup = Setup { testbed: experiment.testbed, runs_programs: true, uses_classes: false, ..plain };
        if let Dilation::Auto(_) = setup.testbed.dilation {
            setup.testbed.dilation = Dilation::Factor(testbed::least_dilation(&setup, None)?);
        }
        let mut notes = testbed::review(&setup).map_err(|error| scenario.locate(error))?;

        let path = &self.scenario.scenario;
        let name = self.name.unwrap_or_else(|| path.file_stem().unwrap_or_default().display().to_string());
        let unplayed = match (experiment.workloads.is_empty(), experiment.events.is_empty()) {
            (true, true) => None,
            (true, false) => Some("events"),
            (false, true) => Some("workloads"),
            (false, false) => Some("workloads and events"),
        };
        let remedy = format!("`rackem lab play {name} {}`", path.display());
        notes.extend(unplayed.map(|things| format!("the scenario's {things} are not played until {remedy}")));
        let origin = Origin { name: path.display().to_string(), settings: scenario.network_to_toml(setup.testbed)? };
        // Says which labs were found dead, before starting one clears them in silence.
        super::labs()?;
        // A scenario that is played later may put its flows in classes.
        let plan = testbed::plan(&Setup { uses_classes: true, ..setup });
        let lab = Lab::up(&name, plan, origin, lifetime).map_err(|error| match error.kind {
            crate::testbed::ErrorKind::Congestion => scenario.locate(error.into()),
            _ => error.into(),
        })?;
        Ok((lab, notes))
    }
}

impl Args {
    pub fn execute(self, registry: Registry) -> Result<()> {
        let start = Instant::now();
        let (lab, approximations) = self.source.build(registry, Lifetime::UntilDown)?;
        let (wall_s, plan) = (start.elapsed().as_secs_f64(), lab.describe()?.plan);
        let address =
            |(node, name): (usize, &String)| (name.clone(), crate::testbed::node_address(node).to_string().into());
        let addresses = plan.names[..plan.namespace_count()].iter().enumerate().map(address).collect();
        common::show(&Started { lab: Listing::of(&lab)?, wall_s, approximations, addresses }, self.json)
    }
}

impl std::fmt::Display for Started {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Listing { name, hosts, routers, cables, .. } = &self.lab;
        let wall = Time::from_secs_f64(self.wall_s);
        writeln!(f, "The lab `{name}` came up in {wall:.3} (hosts: {hosts}, routers: {routers}, cables: {cables}).")?;
        self.approximations.iter().try_for_each(|note| writeln!(f, "Approximated: {note}"))?;
        writeln!(f, "Run a program with `rackem lab exec {name} HOST -- PROGRAM`; end with `rackem lab down {name}`.")
    }
}
