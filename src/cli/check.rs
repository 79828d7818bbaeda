//! `rackem check`.

use std::collections::BTreeMap;
use std::fmt;

use clap::ValueEnum;
use serde::Serialize;

use super::common::{self, ScenarioArgs};
use crate::model::{Bytes, HostId, Mode, Result};
use crate::policy::Registry;
use crate::results::estimate::Estimate;
use crate::results::terminal::count;
use crate::runner::{Run, dilation};
use crate::scenario::Scenario;
use crate::topology::Router;

const NOTICEABLE_SECONDS: f64 = 0.1;

/// Validate a scenario or a topology file, and say how large the run is in each mode
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rackem check my.toml --set topology.racks=64")]
pub struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    /// Fail unless this mode can run it [default: the scenario's mode]
    #[arg(long)]
    mode: Option<Mode>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Checked {
    hosts: usize,
    routers: usize,
    cables: usize,
    /// `None` where only the run can tell.
    flows: Option<u64>,
    coflows: Option<u64>,
    bytes: f64,
    estimated_hops: f64,
    /// Why the policies will take long.
    cautions: Vec<String>,
    modes: BTreeMap<String, InMode>,
}

#[derive(Serialize)]
struct InMode {
    estimated_wall_s: f64,
    estimated_memory_bytes: u64,
    #[serde(skip)]
    in_words: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    dilation: Option<f64>,
    approximations: Vec<String>,
    refused: Option<String>,
}

impl Args {
    pub fn execute(self, registry: Registry) -> Result<()> {
        let scenario = self.scenario.load_network(&self.scenario.loader(registry), self.mode)?;
        let mut engine = scenario.engine()?;
        let dilation = dilation::settle(&scenario, &mut engine);
        engine.approximations(scenario.mode()).map_err(|error| scenario.locate(error))?;
        let (topology, extent) = (scenario.topology(), engine.extent());
        let mut estimate = Estimate::new(&scenario, &engine);
        estimate.dilation = *dilation.as_ref().unwrap_or(&1.0);
        let modes = Mode::value_variants().iter().map(|&mode| {
            let factor = (mode == Mode::Testbed).then(|| dilation.clone()).transpose();
            let review = factor.clone().and_then(|_| engine.approximations(mode));
            let dilation = factor.ok().flatten();
            let refused = review.as_ref().err().map(ToString::to_string);
            let (estimated_wall_s, in_words) = (estimate.seconds(mode), estimate.in_words(mode));
            let estimated_memory_bytes =
                engine.footprint(mode).bytes(estimate.demand.flows, estimate.demand.coflows) as u64;
            let approximations = review.unwrap_or_default();
            let verdict =
                InMode { estimated_wall_s, estimated_memory_bytes, in_words, dilation, approximations, refused };
            (mode.to_string(), verdict)
        });
        let checked = Checked {
            hosts: topology.host_count(),
            routers: topology.node_count() - topology.host_count(),
            cables: topology.links().len() / 2,
            flows: Some(extent.all_flows()).filter(|&flows| flows > 0),
            coflows: Some(extent.coflows).filter(|&coflows| coflows > 0),
            bytes: extent.bytes.round(),
            estimated_hops: estimate.hops.round(),
            cautions: estimate.cautions(NOTICEABLE_SECONDS).map(Into::into).collect(),
            modes: modes.collect(),
        };
        if engine.programs().is_none() {
            refuse_cut_network(&scenario)?;
        }
        common::show(&checked, self.json)
    }
}

/// Whether a cut matters depends on where the flows go and when, so a network that has one gets a run in flow mode.
fn refuse_cut_network(scenario: &Scenario) -> Result<()> {
    let experiment = &scenario.experiment;
    let mut router = Router::new(experiment.topology.clone(), experiment.seed);
    for &(link, share) in experiment.events.iter().flat_map(|event| &event.shares) {
        [link, link.reverse()].into_iter().for_each(|link| _ = router.set_failed(link, share == 0.0));
    }
    let first = HostId::new(0);
    if experiment.workloads.is_empty() || experiment.topology.hosts().all(|host| router.route(host, first, 0).is_some())
    {
        return Ok(());
    }
    Run::new(&scenario.clone().with_mode(Mode::Flow)).execute().map(drop)
}

impl fmt::Display for Checked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [hosts, routers, cables] = [self.hosts, self.routers, self.cables].map(|number| count(number as u64));
        writeln!(f, "The scenario is valid.\nNetwork: {hosts} hosts, {routers} routers, {cables} cables.")?;
        let size = Bytes::new(self.bytes as u64);
        match (self.flows, self.coflows) {
            (Some(flows), Some(coflows)) => {
                writeln!(f, "Traffic: {} flows in {} coflows, {size:.3}.", count(flows), count(coflows))
            }
            _ if size == Bytes::ZERO => writeln!(f, "Traffic: known only as it runs."),
            _ => writeln!(f, "Traffic: about {size:.3}."),
        }?;
        self.cautions.iter().try_for_each(|caution| writeln!(f, "Slow: {caution}."))?;
        for (mode, verdict) in &self.modes {
            let memory = Bytes::new(verdict.estimated_memory_bytes);
            match &verdict.refused {
                Some(reason) => writeln!(f, "\n{mode} mode: refused. {reason}")?,
                None => match verdict.dilation.filter(|&factor| factor > 1.0) {
                    Some(factor) => writeln!(
                        f,
                        "\n{mode} mode: {}, dilated {factor} times, in about {memory:.2} of memory",
                        verdict.in_words
                    )?,
                    None => writeln!(f, "\n{mode} mode: {}, in about {memory:.2} of memory", verdict.in_words)?,
                },
            }
            verdict.approximations.iter().try_for_each(|note| writeln!(f, "  - {note}"))?;
        }
        Ok(())
    }
}
