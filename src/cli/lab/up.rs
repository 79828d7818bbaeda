//! `rackem lab up`.

use std::time::Instant;

use rackem_testbed::Lab;
use serde::Serialize;

use super::Listing;
use crate::cli::common::{self, ScenarioArgs};
use crate::engine::Experiment;
use crate::fabric::{Setup, testbed};
use crate::model::{Mode, Result, Time, text};
use crate::policy::Registry;
use crate::scenario::Scenario;

/// Build the network of a scenario or of a topology file, and leave it up
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    /// What to call the lab [default: the file's name]
    #[arg(long)]
    name: Option<String>,
    /// Print the lab as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Started {
    #[serde(flatten)]
    lab: Listing,
    wall_s: f64,
    approximations: Vec<String>,
    addresses: serde_json::Map<String, serde_json::Value>,
}

impl Args {
    pub fn execute(self, registry: Registry) -> Result<()> {
        let start = Instant::now();
        let scenario = self.load(registry)?;
        let Experiment { topology, transport, seed, .. } = scenario.experiment.clone();
        let setup = Setup::new(topology, transport, seed);
        let mut approximations =
            testbed::review_for(&setup, testbed::Use::Lab).map_err(|error| scenario.locate(error))?;
        let mut plan = testbed::plan(&setup);
        plan.tcp.timed_handshake = true;
        if !scenario.experiment.events.is_empty() {
            approximations.push("a lab plays no events; change its links with `rackem lab link`".into());
        }

        let path = &self.scenario.scenario;
        let name = self.name.unwrap_or_else(|| path.file_stem().unwrap_or_default().display().to_string());
        // Says which labs were found dead, before starting one clears them in silence.
        super::labs()?;
        let lab = Lab::up(&name, &plan, &path.display().to_string())?;
        let address =
            |(node, name): (usize, &String)| (name.clone(), rackem_testbed::node_address(node).to_string().into());
        let addresses = plan.names.iter().enumerate().map(address).collect();
        let started =
            Started { lab: Listing::of(&lab)?, wall_s: start.elapsed().as_secs_f64(), approximations, addresses };
        common::show(&started, self.json)
    }

    /// A file with `kind` at its top is a topology alone.
    fn load(&self, registry: Registry) -> Result<Scenario> {
        let path = &self.scenario.scenario;
        let table =
            path.is_file().then(|| text::Document::read(path).ok()?.text().parse::<toml::Table>().ok()).flatten();
        if table.is_some_and(|table| table.contains_key("kind")) {
            let file = toml::Value::from(path.file_name().unwrap_or_default().display().to_string());
            return self.scenario.loader(registry).parse(&format!("topology = {file}"), path.with_extension("lab"));
        }
        self.scenario.load(registry, Some(Mode::Testbed))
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
