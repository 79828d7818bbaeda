//! `rackem run`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use super::common::{self, ScenarioArgs};
use super::progress::Interrupt;
use crate::engine::{Engine, Sampling};
use crate::model::{Error, LinkId, Mode, Result, Time};
use crate::policy::Registry;
use crate::results::estimate::Estimate;
use crate::runner::{Run, dilation};
use crate::scenario::Scenario;
use crate::topology::Topology;

/// Run a scenario and print a summary
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  rackem run two-racks --mode flow\n  rackem run my.toml --set policy.scheduler=varys --out results"
)]
pub struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    /// How the bytes are moved [default: the scenario's mode]
    #[arg(long)]
    mode: Option<Mode>,
    #[command(flatten)]
    outputs: Outputs,
    /// Capture a cable's packets, as in tor0,core0 or h0 for a host's own; repeatable
    #[arg(long, value_name = "LINK", requires = "out")]
    pcap: Vec<String>,
}

/// What a run prints and writes.
#[derive(clap::Args)]
pub struct Outputs {
    /// Write the result files to this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
    /// Sample link rates, queues and congestion windows [default: about 500 times a run, and ever less often if it lasts longer than foreseen]
    #[arg(long, value_name = "INTERVAL", requires = "out")]
    trace: Option<Option<Time>>,
    /// The most threads for packet mode, whose results are the same with any number [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

impl Args {
    pub fn execute(self, registry: Registry) -> Result<()> {
        let scenario = self.scenario.load(registry, self.mode)?;
        self.outputs.run(&scenario, scenario.engine()?, &self.pcap)
    }
}

impl Outputs {
    /// Runs `engine`, which was made from `scenario`, and captures the cables named in `pcap`.
    pub fn run(&self, scenario: &Scenario, mut engine: Engine, pcap: &[String]) -> Result<()> {
        let mut estimate = Estimate::new(scenario, &engine);
        if scenario.mode() == Mode::Testbed {
            estimate.dilation = dilation::settle(scenario, &mut engine)?;
        }
        estimate.warning(scenario.mode()).into_iter().for_each(common::warn);
        let sampling = self.trace.map(|interval| interval.map_or_else(|| estimate.sampling(), Sampling::Every));
        if sampling == Some(Sampling::Every(Time::ZERO)) {
            return Err(Error::input("--trace: the interval must be above zero"));
        }
        let mut run =
            Run::new(scenario).trace(sampling).watch(Interrupt::install()?.watch(scenario.mode().to_string()));
        run = self.threads.into_iter().fold(run, Run::threads);
        for name in pcap {
            run = run.capture(find_cable(scenario.topology(), name).map_err(|error| error.at_key("--pcap"))?);
        }
        if let Some(out) = &self.out {
            run = run.out(out);
        }
        let summary = run.execute_with(engine)?;
        common::show(&summary, self.json)?;
        if summary.complete { Ok(()) } else { Err(Error::failed("interrupted; the results so far are kept")) }
    }
}

/// `A,B`, `A:B`, `A->B` or `A-B`; or a node that has one cable.
fn find_cable(topology: &Topology, name: &str) -> Result<LinkId> {
    if let Ok(node) = topology.find_node(name) {
        return match topology.links_from(node) {
            [only] => Ok(*only),
            _ => {
                Err(Error::input(format!("`{name}` has several cables"))
                    .with_help(format!("name both ends: {name},OTHER")))
            }
        };
    }
    // Names may hold a dash themselves, so every place to split is tried.
    let splits = [",", ":", "->", "-"].into_iter().flat_map(|separator| name.match_indices(separator));
    let attempts = splits.map(|(at, separator)| topology.find_link(&name[..at], &name[at + separator.len()..]));
    let found = attempts.reduce(|first, next| first.or_else(|error| next.map_err(|_| error)));
    found.unwrap_or_else(|| topology.find_node(name).map(|_| LinkId::default()))
}
