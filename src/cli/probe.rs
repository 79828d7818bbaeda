//! `rackem probe`.

use std::path::PathBuf;

use rayon::prelude::*;

use super::common::{self, ScenarioArgs};
use super::progress::{self, Interrupt};
use crate::model::{Error, Mode, Result, Time, limits};
use crate::policy::Registry;
use crate::policy::probe::InferSettings;
use crate::runner::inference;
use crate::runner::probe::{Matrix, Probing, rack_pairs};
use crate::scenario::Scenario;

const MOST_PAIRS: u64 = 100_000;

/// Measure what a new flow would get, on one path or between all racks, or infer what every link has
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rackem probe two-racks --from h0 --to h4 --mode testbed\n  \
                        rackem probe two-racks --with-traffic --at 100ms --window 400ms\n  \
                        rackem probe one-way --infer\n  \
                        rackem probe --lab demo --infer\n  \
                        rackem probe network.toml --infer --measured paths.csv")]
#[command(mut_arg("scenario", |arg| arg.required(false).required_unless_present_any(["lab", "measured"])))]
pub struct Args {
    #[command(flatten)]
    scenario: Option<ScenarioArgs>,
    /// Infer what each link has available in each direction, beside the scenario's traffic
    #[arg(long, conflicts_with = "from")]
    infer: bool,
    /// Infer from this CSV file of from,to,bits_per_second, and send no probes
    #[arg(long, value_name = "FILE", requires = "infer", conflicts_with_all = ["mode", "with_traffic", "at", "window"])]
    measured: Option<PathBuf>,
    /// How much measurements of one path differ, such as 10% [default: policy.infer.noise, which is 5%]
    #[arg(long, value_name = "SHARE", requires = "infer", value_parser = common::share)]
    noise: Option<f64>,
    /// Probe the network of this lab, which is up
    #[arg(long, value_name = "NAME", conflicts_with = "mode")]
    lab: Option<String>,
    /// The sending host [default: every pair of racks, as a matrix]
    #[arg(long, value_name = "HOST", requires = "to")]
    from: Option<String>,
    /// The receiving host
    #[arg(long, value_name = "HOST", requires = "from")]
    to: Option<String>,
    /// How the bytes are moved [default: the scenario's mode]
    #[arg(long)]
    mode: Option<Mode>,
    /// Run the scenario's workloads meanwhile
    #[arg(long)]
    with_traffic: bool,
    /// When in the scenario to start
    #[arg(long, value_name = "TIME", default_value = "0s")]
    at: Time,
    /// How long to flood; the first quarter is discarded
    #[arg(long, value_name = "TIME", default_value = "1s")]
    window: Time,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn execute(self, registry: Registry) -> Result<()> {
        if self.window < Time::from_micros(1) {
            return Err(Error::input("--window: must be at least 1us"));
        }
        let scenario = self.load(registry)?;
        let mut settings =
            scenario.as_ref().map_or_else(InferSettings::default, |own| own.experiment.policies.settings.infer.clone());
        settings.noise = self.noise.unwrap_or(settings.noise);
        settings.validate().map_err(|error| error.with_help("see --noise"))?;
        if let Some(path) = &self.measured {
            return common::show(&inference::from_file(path, scenario.as_ref(), &settings)?, self.json);
        }
        let scenario = scenario.ok_or_else(|| Error::input("name a scenario, or a lab with --lab"))?;
        let probing =
            Probing { at: self.at, window: self.window, with_traffic: self.with_traffic || self.infer, lab: self.lab };
        let interrupt = Interrupt::install()?;
        if self.infer {
            let inferred = inference::by_probing(&scenario, &probing, &settings, interrupt.watch("probes".into()))?;
            return common::show(&inferred, self.json);
        }
        let Some((from, to)) = self.from.zip(self.to) else {
            return common::show(&matrix(&scenario, &probing, &interrupt)?, self.json);
        };
        let host = |name: &str, flag: &str| scenario.topology().find_host(name).map_err(|error| error.at_key(flag));
        let ends = (host(&from, "--from")?, host(&to, "--to")?);
        if ends.0 == ends.1 {
            return Err(Error::input("--from and --to are the same host, and no link lies between them"));
        }
        common::show(&probing.measure(&scenario, ends, interrupt.watch("probe".into()))?, self.json)
    }

    fn load(&self, registry: Registry) -> Result<Option<Scenario>> {
        match (&self.lab, &self.scenario) {
            #[cfg(target_os = "linux")]
            (Some(lab), scenario) => super::lab::scenario_on(lab, scenario.as_ref(), registry).map(Some),
            #[cfg(not(target_os = "linux"))]
            (Some(_), _) => Err(Error::input("--lab: labs need Linux")),
            (None, scenario) => {
                scenario.as_ref().map(|own| own.load_network(&own.loader(registry), self.mode)).transpose()
            }
        }
    }
}

fn matrix(scenario: &Scenario, probing: &Probing, interrupt: &Interrupt) -> Result<Matrix> {
    let topology = scenario.topology();
    limits::check((topology.racks().len() as f64).powi(2), MOST_PAIRS, "pairs of racks")
        .map_err(|error| error.with_help("probe one path, with --from and --to"))?;
    let pairs = rack_pairs(topology);
    let bar = progress::bar(pairs.len() as u64);
    let measure = |ends: &Option<_>| {
        let probe = ends.map(|ends| probing.measure(scenario, ends, |_| !interrupt.happened())).transpose();
        bar.inc(1);
        probe
    };
    let probes: Result<Vec<_>> = if scenario.mode() == Mode::Testbed {
        pairs.iter().map(measure).collect()
    } else {
        pairs.par_iter().map(measure).collect()
    };
    Ok(Matrix::new(topology, probes?))
}
