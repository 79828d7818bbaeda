//! `rackem probe`.

use rayon::prelude::*;

use super::common::{self, ScenarioArgs};
use super::progress::{self, Interrupt};
use crate::model::{Error, Mode, Result, Time, limits};
use crate::policy::Registry;
use crate::runner::probe::{Matrix, Probing, rack_pairs};
use crate::scenario::Scenario;

const MOST_PAIRS: u64 = 100_000;

/// Measure what a new flow would get, on one path or between all racks
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rackem probe two-racks --from h0 --to h4 --mode testbed\n  \
                        rackem probe two-racks --with-traffic --at 100ms --window 400ms")]
pub struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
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
        let scenario = self.scenario.load(registry, self.mode)?;
        let probing = Probing { at: self.at, window: self.window, with_traffic: self.with_traffic };
        let interrupt = Interrupt::install()?;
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
