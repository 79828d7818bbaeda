//! `rackem validate`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::common::{self, ScenarioArgs};
use super::progress::{self, Interrupt};
use crate::engine::WorkloadKind;
use crate::model::{Error, Mode, Result, Time};
use crate::policy::Registry;
use crate::results::estimate::Estimate;
use crate::results::folder::Folder;
use crate::results::validate::{Fit, Measured, Reading, Reference, Script, Timings, Validation};
use crate::runner::fit::Fitting;
use crate::runner::replay;
use crate::scenario::{Loader, Scenario};

/// Run the same flows in every mode, and report how far the times agree
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rackem validate two-racks --max-error 2%\n  \
                  rackem validate my.toml --reference testbed --repeat 5\n  \
                  rackem validate my.toml --measured traffic.pcap --fit delay,buffer")]
pub struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    /// The modes to compare [default: all; with --measured, flow and packet]
    #[arg(long, alias = "mode", value_name = "MODE,MODE", value_delimiter = ',')]
    modes: Vec<Mode>,
    /// The mode that the others are compared with [default: flow]
    #[arg(long, value_name = "MODE", conflicts_with = "measured")]
    reference: Option<Mode>,
    /// Run the testbed this many times, and show the spread between the runs beside every error
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=50))]
    repeat: Option<u8>,
    /// Compare with these measurements: captures, iperf3's JSON, or CSV (id or src,dst,bytes; and fct_s)
    #[arg(long, value_name = "FILE", num_args = 1..)]
    measured: Vec<PathBuf>,
    /// The host that a measured address stands for, as in 10.1.2.3=h4; repeatable
    #[arg(long, value_name = "ADDRESS=HOST", value_delimiter = ',', value_parser = address, requires = "measured")]
    address: Vec<(String, String)>,
    /// In a capture, a sender that is silent for this long starts a new flow [default: 50ms]
    #[arg(long, value_name = "TIME", value_parser = idle_gap, requires = "measured")]
    idle_gap: Option<Time>,
    /// Send the measured flows, and none of the scenario's workloads
    #[arg(long, requires = "measured")]
    replay: bool,
    /// Fit these settings to the first half of the measurements, and report the errors on the second
    #[arg(long, value_name = "KEY,KEY", value_delimiter = ',', requires = "measured")]
    fit: Vec<String>,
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

fn address(text: &str) -> Result<(String, String), &'static str> {
    let (address, host) = text.split_once('=').ok_or("write an address and a host, as in 10.1.2.3=h4")?;
    Ok((address.trim().into(), host.trim().into()))
}

fn idle_gap(text: &str) -> Result<Time> {
    Some(text.parse()?).filter(|&gap| gap > Time::ZERO).ok_or_else(|| Error::input("must be above zero"))
}

impl Args {
    pub fn execute(self, registry: Registry) -> Result<()> {
        let loader = self.scenario.loader(registry);
        let scenario = self.scenario.load_with(&loader, Some(Mode::Flow))?;
        let modes = self.modes()?;
        let interrupt = Interrupt::install()?;
        let folder = self.out.as_deref().map(Folder::create).transpose()?;
        let (mut script, mut measured) = self.script(&scenario, &modes, &interrupt)?;
        let fit = match &mut measured {
            Some(measured) if !self.fit.is_empty() => Some(self.fit(&loader, &mut script, measured, &interrupt)?),
            _ => None,
        };

        // A mode that was asked for, or that a check depends on, may not go missing.
        let may_skip = self.modes.is_empty() && !self.has_limit() && !self.needs_testbed();
        let (mut takes, mut skipped) = (Vec::new(), BTreeMap::new());
        let runs = |&mode: &Mode| vec![mode; if mode == Mode::Testbed { self.repeat.unwrap_or(1).into() } else { 1 }];
        for mode in modes.iter().flat_map(runs) {
            match replay::play(&script, mode, interrupt.watch(mode.to_string())) {
                Ok(take) => takes.push(take),
                Err(error) if may_skip && mode == Mode::Testbed && !interrupt.happened() => {
                    skipped.insert(mode.to_string(), error.to_string());
                }
                Err(error) => return Err(error),
            }
        }
        let reference = measured.map_or(Reference::Mode(self.reference.unwrap_or(Mode::Flow)), Reference::Measured);
        let validation = Validation { fit, ..Validation::new(&script, &takes, reference, skipped) };
        folder.map_or(Ok(()), |folder| validation.write(folder, &script, &takes))?;
        common::show(&validation, self.json)?;
        self.judge(&validation)
    }

    /// The scenario's flows; or the measured ones, if it has none or if observed traffic is not its own.
    fn script(&self, scenario: &Scenario, modes: &[Mode], interrupt: &Interrupt) -> Result<(Script, Option<Measured>)> {
        let record = || {
            let engine = scenario.engine()?;
            let estimate = Estimate::new(scenario, &engine);
            modes.iter().filter_map(|&mode| estimate.warning(mode)).for_each(common::warn);
            replay::record(scenario, engine, interrupt.watch("recording".into()))
        };
        if self.measured.is_empty() {
            return Ok((record()?, None));
        }
        let reading = Reading { addresses: self.address.iter().cloned().collect(), idle_gap: self.idle_gap };
        let timings = Timings::read(&self.measured, reading, scenario)?;
        // What programs send is known only from the measurements.
        let mut kinds = scenario.experiment.workloads.iter().map(|workload| &workload.kind);
        let is_simulable = kinds.len() > 0 && !kinds.any(|kind| matches!(kind, WorkloadKind::Programs(_)));
        if !self.replay && is_simulable {
            let script = record()?;
            let measured = Measured::matched_to(&script, &timings)?;
            if measured.matched == 0 && !timings.are_observed() {
                let help = "give `id` as in flows.csv, or `src`, `dst` and `bytes` exactly as the scenario has them; \
                            or send the measured flows themselves with `--replay`";
                let error = Error::input("no row with a time matches a flow of the scenario").with_help(help);
                return Err(error.in_file(&self.measured[0]));
            }
            if !timings.are_observed() || !measured.has_many_unmatched() {
                return Ok((script, Some(measured)));
            }
        }
        let script = replay::record_transfers(scenario, timings.transfers()?, interrupt.watch("recording".into()))?;
        Ok((script, Some(Measured::replayed(&timings))))
    }

    fn fit(&self, loader: &Loader, script: &mut Script, measured: &mut Measured, interrupt: &Interrupt) -> Result<Fit> {
        let mode =
            [Mode::Packet, Mode::Flow].into_iter().find(|mode| self.modes.is_empty() || self.modes.contains(mode));
        let mode = mode.ok_or_else(|| Error::input("--fit: only packet mode and flow mode can be fitted"))?;
        let load = |settings: &[String]| {
            self.scenario.load_with(&settings.iter().fold(loader.clone(), Loader::set), Some(Mode::Flow))
        };
        // A search for two settings takes about this many runs.
        let bar = progress::bar(100).with_message("fitting");
        let watch = |runs: usize| {
            if bar.position() != runs as u64 {
                bar.set_position(runs as u64);
            }
            !interrupt.happened()
        };
        Fitting { keys: &self.fit, mode, load: &load, watch: &watch }.run(script, measured)
    }

    fn has_limit(&self) -> bool {
        self.max_error.or(self.max_p95_error).is_some()
    }

    fn needs_testbed(&self) -> bool {
        self.repeat.is_some() || self.reference == Some(Mode::Testbed)
    }

    /// In a fixed order, with the reference among them.
    fn modes(&self) -> Result<Vec<Mode>> {
        let reference = self.measured.is_empty().then(|| self.reference.unwrap_or(Mode::Flow));
        let wanted = |&mode: &Mode| match self.modes.is_empty() {
            true => mode != Mode::Testbed || reference.is_some() || self.needs_testbed(),
            false => self.modes.contains(&mode) || reference == Some(mode),
        };
        let modes: Vec<Mode> = [Mode::Flow, Mode::Packet, Mode::Testbed].into_iter().filter(wanted).collect();
        if let (Some(reference), [_]) = (reference, &modes[..]) {
            return Err(Error::input(format!("--modes: {reference} mode is the reference"))
                .with_help("name another mode, or give --measured"));
        }
        if self.repeat.is_some() && !modes.contains(&Mode::Testbed) {
            return Err(Error::input(
                "--repeat: only the testbed differs from run to run, and it is not among the modes",
            ));
        }
        Ok(modes)
    }

    fn judge(&self, validation: &Validation) -> Result<()> {
        if let Some(measured) = validation.measured.as_ref().filter(|it| self.has_limit() && it.has_many_unmatched()) {
            let (unmatched, all) = (measured.unmatched_count(), measured.unmatched_count() + measured.matched);
            return Err(Error::failed(format!(
                "{unmatched} of {all} measured rows match no flow, so no limit can hold"
            )));
        }
        for (mode, agreement) in &validation.modes {
            let flows = &agreement.errors.flows;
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
