//! `rackem topology`.

use super::common::{self, ScenarioArgs};
use crate::model::Result;
use crate::policy::Registry;
use crate::results::report;

/// Print a scenario's network as GraphML, DOT or SVG
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  rackem topology two-racks > racks.graphml\n  rackem topology my.toml --format svg > network.svg"
)]
pub struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    /// How to write it
    #[arg(long, default_value = "graphml")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Graphml,
    Dot,
    Svg,
}

impl Args {
    pub fn execute(self, registry: Registry) -> Result<()> {
        // Nothing runs, so no program starts.
        let scenario = self.scenario.load_network(&self.scenario.loader(registry).allow_exec(true), None)?;
        let topology = scenario.topology();
        common::print(match self.format {
            Format::Graphml => topology.to_graphml(),
            Format::Dot => topology.to_dot(),
            Format::Svg => report::draw_network(topology)?,
        })
    }
}
