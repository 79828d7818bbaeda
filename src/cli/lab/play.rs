//! `rackem lab play`.

use rackem_testbed::Description;

use crate::cli::common::{self, ScenarioArgs};
use crate::cli::run::Outputs;
use crate::engine::Event;
use crate::model::{Error, LinkId, Mode, Result, Time};
use crate::policy::Registry;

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

impl Args {
    pub fn execute(self, registry: Registry) -> Result<()> {
        let Description { origin, down, .. } = super::find(&self.lab)?.describe()?;
        let loader = self.scenario.loader(registry);
        let on_lab = loader.clone().on_network(origin.settings.parse().map_err(Error::failed)?);
        let mut scenario = self.scenario.load_with(&on_lab, Some(Mode::Testbed))?;
        if self.scenario.load_with(&loader, None).is_ok_and(|own| own.topology().links() != scenario.topology().links())
        {
            common::warn(format!(
                "the scenario's own topology is not used: it is played on that of the lab `{}`",
                self.lab
            ));
        }
        // So that flows take the paths that work.
        let failed = down.iter().enumerate().filter(|(_, down)| **down).map(|(link, _)| (LinkId::new(link), 0.0));
        let failures = Event { at: Time::ZERO, shares: failed.collect(), free_slots: Vec::new() };
        let events = &mut scenario.experiment.events;
        let last_event = events.last().map(|event| event.at);
        events.insert(0, failures);

        let mut engine = scenario.engine()?;
        engine.play_in_lab(self.lab);
        if let Some(last_event) = last_event {
            engine.last_until(scenario.experiment.duration.unwrap_or(last_event));
        }
        self.outputs.run(&scenario, engine, &[])
    }
}
