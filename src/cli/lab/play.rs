//! `rackem lab play`.

use crate::testbed::Description;

use crate::cli::common::{self, ScenarioArgs};
use crate::cli::run::Outputs;
use crate::engine::Event;
use crate::model::{Error, LinkId, Mode, Result, Time};
use crate::policy::Registry;
use crate::scenario::{Loader, Scenario};

/// Play a scenario's workloads and events in a lab that is up, and print a summary
#[derive(clap::Args)]
#[command(
    after_help = "The network is the lab's, so the scenario needs no topology. Its links are left as they were found.

Example:
  rackem lab play demo background.toml --out results"
)]
pub struct Args {
    /// The lab's name
    lab: String,
    #[command(flatten)]
    scenario: ScenarioArgs,
    #[command(flatten)]
    outputs: Outputs,
}

/// A scenario, or an empty one, on the network of `lab`. Its first event fails the links that are down there, so that
/// flows take the paths that work.
pub fn scenario_on(lab: &str, arguments: Option<&ScenarioArgs>, registry: Registry) -> Result<Scenario> {
    let Description { origin, down, .. } = super::find(lab)?.describe()?;
    let loader = arguments.map_or_else(Loader::new, |arguments| arguments.loader(registry));
    let on_lab = loader.clone().on_network(origin.settings.parse().map_err(Error::failed)?);
    let scenario = arguments.map_or_else(|| on_lab.parse("", lab), |arguments| arguments.load_with(&on_lab, None))?;
    let mut scenario = scenario.with_mode(Mode::Testbed);
    let own = arguments.and_then(|arguments| arguments.load_with(&loader, None).ok());
    if own.is_some_and(|own| own.topology().links() != scenario.topology().links()) {
        common::warn(format!("the scenario's own topology is not used: it is played on that of the lab `{lab}`"));
    }
    let failed = down.iter().enumerate().filter(|(_, down)| **down).map(|(link, _)| (LinkId::new(link), 0.0));
    scenario.experiment.events.insert(0, Event { at: Time::ZERO, shares: failed.collect(), free_slots: Vec::new() });
    Ok(scenario)
}

impl Args {
    pub fn execute(self, registry: Registry) -> Result<()> {
        let scenario = scenario_on(&self.lab, Some(&self.scenario), registry)?;
        let last_event = scenario.experiment.events[1..].last().map(|event| event.at);
        let mut engine = scenario.engine()?;
        engine.play_in_lab(self.lab);
        if let Some(last_event) = last_event {
            engine.last_until(scenario.experiment.duration.unwrap_or(last_event));
        }
        self.outputs.run(&scenario, engine, &[])
    }
}
