//! `rackem validate`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::common::{self, ScenarioArgs};
use super::progress::Interrupt;
use crate::model::{Error, Mode, Result};
use crate::policy::Registry;
use crate::results::estimate::Estimate;
use crate::results::folder::Folder;
use crate::results::validate::{Measured, Script, Validation};

/// Run the same flows in every mode, and report how far the times agree
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  rackem validate two-racks --max-error 2%\n  rackem validate my.toml --measured times.csv"
)]
pub struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    /// The modes to compare [default: all; with --measured, flow and packet]
    #[arg(long, alias = "mode", value_name = "MODE,MODE", value_delimiter = ',')]
    modes: Vec<Mode>,
    /// Compare with the times in this CSV (id or src,dst,bytes; and fct_s), not with flow mode
    #[arg(long, value_name = "FILE")]
    measured: Option<PathBuf>,
    /// Fail if a mode's median error is above this, as 2% or 0.02
    #[arg(long, value_name = "SHARE", value_parser = common::share)]
    max_error: Option<f64>,
    /// Fail if the 95th percentile of a mode's errors is above this
    #[arg(long, value_name = "SHARE", value_parser = common::share)]
    max_p95_error: Option<f64>,
    /// Write each flow's times and each link's throughput to this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn execute(self, registry: Registry) -> Result<()> {
        let scenario = self.scenario.load(registry, Some(Mode::Flow))?;
        let modes = self.modes()?;
        let engine = scenario.engine()?;
        let estimate = Estimate::new(&scenario, engine.extent());
        modes.iter().filter_map(|&mode| estimate.warning(mode)).for_each(common::warn);
        let interrupt = Interrupt::install()?;
        let folder = self.out.as_deref().map(Folder::create).transpose()?;
        let script = Script::record(&scenario, engine, interrupt.watch("recording".into()))?;
        let measured = self.measured.as_deref().map(|path| Measured::read(path, &script)).transpose()?;

        // A mode that was asked for, or that a check depends on, may not go missing.
        let may_skip = self.modes.is_empty() && self.max_error.or(self.max_p95_error).is_none();
        let (mut takes, mut skipped) = (Vec::new(), BTreeMap::new());
        for mode in modes {
            match script.play(mode, interrupt.watch(mode.to_string())) {
                Ok(take) => takes.push(take),
                Err(error) if may_skip && mode == Mode::Testbed && !interrupt.happened() => {
                    skipped.insert(mode.to_string(), error.to_string());
                }
                Err(error) => return Err(error),
            }
        }
        let validation = Validation::new(&script, &takes, measured, skipped);
        folder.map_or(Ok(()), |folder| validation.write(folder, &script, &takes))?;
        common::show(&validation, self.json)?;
        self.judge(&validation)
    }

    /// In a fixed order, with flow mode first whenever it is the reference.
    fn modes(&self) -> Result<Vec<Mode>> {
        let wanted = |mode: &Mode| match (self.modes.is_empty(), self.measured.is_some()) {
            (true, measured) => !measured || *mode != Mode::Testbed,
            (false, measured) => self.modes.contains(mode) || (!measured && *mode == Mode::Flow),
        };
        let modes: Vec<Mode> = [Mode::Flow, Mode::Packet, Mode::Testbed].into_iter().filter(wanted).collect();
        if modes == [Mode::Flow] && self.measured.is_none() {
            return Err(
                Error::input("--modes: flow mode is the reference").with_help("name another mode, or give --measured")
            );
        }
        Ok(modes)
    }

    fn judge(&self, validation: &Validation) -> Result<()> {
        for (mode, agreement) in &validation.modes {
            let flows = &agreement.flows;
            for (what, error, limit) in [
                ("median", flows.median_error, self.max_error),
                ("95th percentile", flows.p95_error, self.max_p95_error),
            ] {
                match (error, limit) {
                    (None, Some(_)) => return Err(Error::failed(format!("no flow could be compared in {mode} mode"))),
                    (Some(error), Some(limit)) if error > limit => {
                        let (error, limit) = (error * 100.0, limit * 100.0);
                        return Err(Error::failed(format!(
                            "the {what} error in {mode} mode is {error:.3}%, above {limit:.3}%"
                        )));
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }
}
