//! `validation.json`: each mode's errors against the reference. An error is a time over the reference's, less 1.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Measured, Script, Take};
use crate::fabric::Fidelity;
use crate::model::Mode;
use crate::model::statistics::{self, Sorted};
use crate::results::Summary;
use crate::results::collector::{SIZE_CLASSES, size_class};

const WORST_NAMED: usize = 5;
const LINKS_SHOWN: usize = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Validation {
    pub format: u32,
    pub version: String,
    /// `flow`, or `measured`.
    pub reference: String,
    pub flow_count: usize,
    /// Each mode that is compared with the reference, by name.
    pub modes: BTreeMap<String, Agreement>,
    /// Modes that could not run, and why.
    pub skipped: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub measured: Option<Measured>,
    /// The busiest links over time.
    pub links: Vec<LinkThroughput>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Agreement {
    pub flows: Errors,
    pub coflows: Errors,
    pub by_size: Vec<SizeErrors>,
    /// Of the time at which the last flow ended.
    pub last_end_error: Option<f64>,
    /// Flows that have a time in the reference and did not finish here.
    pub unfinished: usize,
    pub worst: Vec<Disagreement>,
    pub approximations: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fidelity: Option<Fidelity>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Errors {
    pub count: usize,
    /// Of the absolute errors.
    pub median_error: Option<f64>,
    pub p95_error: Option<f64>,
    pub max_error: Option<f64>,
    /// The mean of the signed errors: below zero, this mode ends early.
    pub bias: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SizeErrors {
    pub from_bytes: u64,
    pub below_bytes: Option<u64>,
    #[serde(flatten)]
    pub errors: Errors,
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

/// A flow that has a time on both sides.
struct Pair<'a> {
    flow: &'a crate::engine::FlowRecord,
    reference: f64,
    time: f64,
}

impl Pair<'_> {
    fn error(&self) -> f64 {
        self.time / self.reference - 1.0
    }
}

impl Validation {
    /// The reference is `measured`, or else the take in flow mode, which must then be the first.
    pub fn new(script: &Script, takes: &[Take], measured: Option<Measured>, skipped: BTreeMap<String, String>) -> Self {
        let (reference, compared) = match &measured {
            Some(measured) => (&measured.times, takes),
            None => (&takes[0].times, &takes[1..]),
        };
        Self {
            format: Summary::FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            reference: if measured.is_some() { "measured".into() } else { Mode::Flow.to_string() },
            flow_count: script.flows.iter().filter(|flow| flow.datagrams.is_none()).count(),
            modes: compared
                .iter()
                .map(|take| (take.summary.mode.to_string(), agreement(script, reference, take)))
                .collect(),
            skipped,
            links: busiest_links(takes),
            measured,
        }
    }
}

fn agreement(script: &Script, reference: &[Option<f64>], take: &Take) -> Agreement {
    let sides = || script.flows.iter().zip(reference).zip(&take.times);
    // A flow within one host takes no time, and so has no relative error.
    let pairs = sides().filter_map(|((flow, &reference), &time)| {
        Some(Pair { flow, reference: reference.filter(|&time| time > 0.0)?, time: time? })
    });
    let mut pairs: Vec<Pair> = pairs.collect();
    let mut coflows: BTreeMap<u64, Vec<&Pair>> = BTreeMap::new();
    pairs.iter().for_each(|pair| coflows.entry(pair.flow.coflow_serial).or_default().push(pair));
    let span_error = |pairs: &[&Pair], from: f64| {
        let span = |time: fn(&Pair) -> f64| {
            pairs.iter().map(|pair| pair.flow.start.secs() + time(pair) - from).reduce(f64::max)
        };
        Some(span(|pair| pair.time)? / span(|pair| pair.reference)? - 1.0)
    };
    let coflow_errors =
        coflows.values().filter_map(|pairs| span_error(pairs, pairs.iter().map(|pair| pair.flow.start).min()?.secs()));
    let coflows = errors(coflow_errors);
    let last_end_error = span_error(&pairs.iter().collect::<Vec<_>>(), 0.0);
    let by_size = (0..SIZE_CLASSES.len()).map(|class| SizeErrors {
        from_bytes: SIZE_CLASSES[class],
        below_bytes: SIZE_CLASSES.get(class + 1).copied(),
        errors: errors(pairs.iter().filter(|pair| size_class(pair.flow.size) == class).map(Pair::error)),
    });
    let by_size = by_size.filter(|class| class.errors.count > 0).collect();
    pairs.sort_by(|a, b| b.error().abs().total_cmp(&a.error().abs()));
    let name = |host: crate::model::HostId| script.scenario.topology().name(host.node()).to_owned();
    let worst = pairs.iter().take(WORST_NAMED).map(|pair| Disagreement {
        id: pair.flow.id,
        src: name(pair.flow.src),
        dst: name(pair.flow.dst),
        bytes: pair.flow.size.count(),
        reference_s: pair.reference,
        fct_s: pair.time,
        error: pair.error(),
    });
    Agreement {
        flows: errors(pairs.iter().map(Pair::error)),
        coflows,
        by_size,
        last_end_error,
        unfinished: sides().filter(|((_, reference), time)| reference.is_some() && time.is_none()).count(),
        worst: worst.collect(),
        approximations: take.summary.approximations.clone(),
        fidelity: take.summary.fidelity.clone(),
    }
}

fn errors(signed: impl Iterator<Item = f64>) -> Errors {
    let signed: Vec<f64> = signed.collect();
    let absolute: Sorted = signed.iter().map(|error| error.abs()).collect();
    Errors {
        count: signed.len(),
        median_error: absolute.median(),
        p95_error: absolute.percentile(0.95),
        max_error: absolute.max(),
        bias: statistics::mean(&signed),
    }
}

fn busiest_links(takes: &[Take]) -> Vec<LinkThroughput> {
    let total = |series: &[(f64, f64)]| series.iter().map(|&(_, rate)| rate).sum::<f64>();
    let mut links: Vec<_> = takes[0].throughput.iter().map(|(ends, series)| (total(series), ends)).collect();
    links.sort_by(|a, b| b.0.total_cmp(&a.0));
    let shown = links.into_iter().take(LINKS_SHOWN).map(|(_, ends)| {
        let series =
            |take: &Take| (take.summary.mode.to_string(), take.throughput.get(ends).cloned().unwrap_or_default());
        LinkThroughput { link: format!("{}->{}", ends.0, ends.1), throughput_bps: takes.iter().map(series).collect() }
    });
    shown.collect()
}
