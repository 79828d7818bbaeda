//! `validation.json`: each mode's errors against the reference.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::errors::{self, Comparison, Times};
use super::fit::Fit;
use super::takes::by_mode;
use super::verdict::verdict;
use super::{Measured, Script, Take};
use crate::fabric::Fidelity;
use crate::model::Mode;
use crate::results::Summary;

const WORST_NAMED: usize = 5;
const LINKS_SHOWN: usize = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Validation {
    pub format: u32,
    pub version: String,
    /// A mode, or `measured`.
    pub reference: String,
    pub flow_count: usize,
    /// Each mode that is compared with the reference, by name.
    pub modes: BTreeMap<String, Agreement>,
    /// Modes that could not run, and why.
    pub skipped: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub measured: Option<Measured>,
    /// If the reference is the testbed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reference_fidelity: Option<Fidelity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub noise_floor: Option<NoiseFloor>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fit: Option<Fit>,
    /// The busiest links over time.
    pub links: Vec<LinkThroughput>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Agreement {
    #[serde(flatten)]
    pub errors: Comparison,
    /// Which flows this mode can be trusted for.
    pub verdict: Option<String>,
    /// Flows that have a time in the reference and did not finish here.
    pub unfinished: usize,
    pub worst: Vec<Disagreement>,
    pub approximations: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fidelity: Option<Fidelity>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NoiseFloor {
    /// Of the testbed.
    pub runs: usize,
    #[serde(flatten)]
    pub errors: Comparison,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Disagreement {
    pub id: u64,
    pub src: String,
    pub dst: String,
    pub bytes: u64,
    pub reference_s: f64,
    pub fct_s: f64,
    pub error: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinkThroughput {
    pub link: String,
    /// By mode: the end of each interval in seconds, and the bits a second in it.
    pub throughput_bps: BTreeMap<String, Vec<(f64, f64)>>,
}

/// What the modes are compared with.
pub enum Reference {
    /// One of the takes.
    Mode(Mode),
    Measured(Measured),
}

impl Validation {
    /// The takes of one mode are side by side.
    pub fn new(script: &Script, takes: &[Take], reference: Reference, skipped: BTreeMap<String, String>) -> Self {
        let runs_in = |mode| by_mode(takes).find(|runs| runs[0].summary.mode == mode).unwrap_or_default();
        let (name, theirs, measured) = match reference {
            Reference::Mode(mode) => (mode.to_string(), runs_in(mode), None),
            Reference::Measured(measured) => ("measured".into(), &[][..], Some(measured)),
        };
        let reference = measured.as_ref().map_or_else(|| times(theirs), |measured| vec![&measured.times[..]]);
        let noise_floor = Some(times(runs_in(Mode::Testbed)))
            .filter(|runs| runs.len() > 1)
            .map(|runs| NoiseFloor { runs: runs.len(), errors: Comparison::among(&script.flows, &runs) });
        let noise = noise_floor.as_ref().map(|noise| &noise.errors);
        let modes =
            by_mode(takes).map(|runs| (runs[0].summary.mode.to_string(), runs)).filter(|(mode, _)| *mode != name);
        Self {
            format: Summary::FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            flow_count: script.flows.iter().filter(|flow| flow.datagrams.is_none()).count(),
            modes: modes.map(|(mode, runs)| (mode, agreement(script, &reference, runs, noise))).collect(),
            reference: name,
            skipped,
            links: busiest_links(takes),
            measured,
            reference_fidelity: fidelity(theirs),
            noise_floor,
            fit: None,
        }
    }

    /// How many runs a mode, or `measured`, has.
    pub fn runs_of(&self, side: &str) -> usize {
        self.noise_floor.as_ref().filter(|_| side == Mode::Testbed.to_string()).map_or(1, |noise| noise.runs)
    }
}

fn times(runs: &[Take]) -> Vec<Times<'_>> {
    runs.iter().map(|take| &take.times[..]).collect()
}

/// That of the first run that was not ok, if any.
fn fidelity(runs: &[Take]) -> Option<Fidelity> {
    runs.iter().flat_map(|take| &take.summary.fidelity).min_by_key(|fidelity| fidelity.ok).cloned()
}

fn agreement(script: &Script, reference: &[Times], runs: &[Take], noise: Option<&Comparison>) -> Agreement {
    let mut pairs = errors::pairs(&script.flows, reference, &times(runs));
    let errors = Comparison::of(&pairs);
    pairs.sort_by(|a, b| b.error().abs().total_cmp(&a.error().abs()));
    let name = |host: crate::model::HostId| script.scenario.topology().name(host.node()).to_owned();
    let mut named = std::collections::BTreeSet::new();
    let worst = pairs.iter().filter(|pair| named.insert(pair.flow.id)).take(WORST_NAMED).map(|pair| Disagreement {
        id: pair.flow.id,
        src: name(pair.flow.src),
        dst: name(pair.flow.dst),
        bytes: pair.flow.size.count(),
        reference_s: pair.reference,
        fct_s: pair.time,
        error: pair.error(),
    });
    let is_unfinished = |&flow: &usize| {
        reference.iter().any(|times| times[flow].is_some()) && runs.iter().any(|take| take.times[flow].is_none())
    };
    Agreement {
        verdict: Some(verdict(&runs[0].summary.mode.to_string(), &errors, noise)),
        errors,
        unfinished: (0..script.flows.len()).filter(is_unfinished).count(),
        worst: worst.collect(),
        approximations: runs[0].summary.approximations.clone(),
        fidelity: fidelity(runs),
    }
}

fn busiest_links(takes: &[Take]) -> Vec<LinkThroughput> {
    let total = |series: &[(f64, f64)]| series.iter().map(|&(_, rate)| rate).sum::<f64>();
    let mut links: Vec<_> = takes[0].throughput.iter().map(|(ends, series)| (total(series), ends)).collect();
    links.sort_by(|a, b| b.0.total_cmp(&a.0));
    let shown = links.into_iter().take(LINKS_SHOWN).map(|(_, ends)| {
        let series =
            |take: &Take| (take.summary.mode.to_string(), take.throughput.get(ends).cloned().unwrap_or_default());
        let throughput_bps = by_mode(takes).map(|runs| series(&runs[0])).collect();
        LinkThroughput { link: format!("{}->{}", ends.0, ends.1), throughput_bps }
    });
    shown.collect()
}
