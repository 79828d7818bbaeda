//! Infers what every link has available: from rounds of probes, or from the user's own measurements.

use std::path::Path;

use super::probe::Probing;
use crate::engine::{ProbePath, Progress};
use crate::infer::links::snapshot::{Evidence, Measurement};
use crate::model::settings::require;
use crate::model::{Mode, Result, limits, random};
use crate::policy::probe::paths::{self, Survey};
use crate::policy::probe::{InferSettings, Surveyor};
use crate::results::inference::Inference;
use crate::scenario::Scenario;
use crate::topology::Router;

const MOST_LINKS: u64 = 50_000;
/// The bits a second that probes on real sockets may send together, unless one alone sends more.
const TESTBED_BUDGET: f64 = 1e9;

pub fn by_probing(
    scenario: &Scenario,
    probing: &Probing,
    settings: &InferSettings,
    mut watch: impl FnMut(Progress) -> bool,
) -> Result<Inference> {
    let experiment = &scenario.experiment;
    let topology = &experiment.topology;
    limits::check(topology.links().len() as f64, MOST_LINKS, "links to infer")?;
    require(topology.balance.is_ecmp(), "topology.balance", "must be `ecmp`, or a probe has no one path")?;
    // A real network's routing knows which links have failed, and so may the probes.
    let mut is_down = vec![false; topology.links().len()];
    for &(link, share) in
        experiment.events.iter().filter(|event| event.at <= probing.at).flat_map(|event| &event.shares)
    {
        [link, link.reverse()].into_iter().for_each(|link| is_down[link.index()] = share == 0.0);
    }
    let mut router = Router::new(topology.clone(), experiment.seed);
    for link in topology.link_ids() {
        router.set_failed(link, is_down[link.index()]);
    }

    let mut random = random::stream(experiment.seed, "inference");
    let budget = if experiment.mode == Mode::Testbed { TESTBED_BUDGET } else { f64::INFINITY };
    let mut surveyor = Surveyor::new(topology, &mut router, budget, &mut random);
    let nominal = topology.links().iter().map(|link| link.rate.bits_per_sec() * experiment.transport.efficiency());
    let links = topology.link_ids().map(|link| vec![paths::ends_of(topology, link)]).collect();
    let evidence = Evidence::new(nominal.collect(), settings.noise);
    let mut survey = Survey { evidence, links, ends: Vec::new(), notes: Vec::new() };
    while let round @ [_, ..] = &surveyor.next_round(&survey.evidence)[..] {
        let wanted = round.iter().map(|path| ProbePath { src: path.src, dst: path.dst, key: Some(path.key) });
        let (readings, fidelity) = probing.flood(scenario, wanted.collect(), &mut watch)?;
        for (path, reading) in round.iter().zip(readings) {
            survey.evidence.add(Measurement { path: path.links.clone(), rate: reading.rate.bits_per_sec() });
            survey.ends.push([path.src, path.dst].map(|host| topology.name(host.node()).into()));
        }
        let doubt =
            fidelity.and_then(|fidelity| fidelity.reasons.into_iter().next()).filter(|_| survey.notes.is_empty());
        survey.notes.extend(doubt.map(|reason| format!("the testbed's fidelity was not ok: {reason}")));
    }
    let findings = survey.evidence.conclude(settings.sweeps, &mut random);
    Ok(Inference::new(Some(experiment.mode), survey, findings, |link| is_down[link]))
}

/// `scenario` gives the network, if that is known.
pub fn from_file(path: &Path, scenario: Option<&Scenario>, settings: &InferSettings) -> Result<Inference> {
    let experiment = scenario.map(|scenario| &scenario.experiment);
    let network = experiment.map(|experiment| (&experiment.topology, experiment.transport.efficiency()));
    let survey = paths::read(path, network, settings.noise)?;
    let mut random = random::stream(experiment.map_or(1, |experiment| experiment.seed), "inference");
    let findings = survey.evidence.conclude(settings.sweeps, &mut random);
    Ok(Inference::new(None, survey, findings, |_| false))
}
