//! How far some runs' times are from a reference's. An error is a time over the reference's, less 1.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::engine::FlowRecord;
use crate::model::statistics::{self, Sorted};
use crate::results::collector::{SIZE_CLASSES, size_class};

/// One run's time for each flow of a script, in seconds; `None` if it has none.
pub type Times<'a> = &'a [Option<f64>];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Comparison {
    pub flows: Errors,
    pub coflows: Errors,
    pub by_size: Vec<SizeErrors>,
    /// Of the time at which the last flow ended.
    pub last_end_error: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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
    /// The signed error of each statistic of the times, and no statistic of the errors.
    pub mean_error: Option<f64>,
    pub p50_error: Option<f64>,
    pub p90_error: Option<f64>,
    pub p99_error: Option<f64>,
}

/// A flow that has a time on both sides.
pub struct Pair<'a> {
    pub flow: &'a FlowRecord,
    pub reference: f64,
    pub time: f64,
    /// Which run was set against which.
    pairing: usize,
}

impl Pair<'_> {
    pub fn error(&self) -> f64 {
        self.time / self.reference - 1.0
    }
}

/// Sets each of `runs` against each run of the reference, flow by flow.
pub fn pairs<'a>(flows: &'a [FlowRecord], reference: &[Times], runs: &[Times]) -> Vec<Pair<'a>> {
    let pairings = reference.iter().flat_map(|&theirs| runs.iter().map(move |&own| (theirs, own))).enumerate();
    let pairs = pairings.flat_map(|(pairing, (theirs, own))| {
        // A flow within one host takes no time, and so has no relative error.
        let sides =
            flows.iter().zip(theirs).zip(own).filter(|((flow, _), _)| flow.src != flow.dst || flow.top_rate.is_some());
        sides.filter_map(move |((flow, &reference), &time)| {
            Some(Pair { flow, reference: reference.filter(|&time| time > 0.0)?, time: time?, pairing })
        })
    });
    pairs.collect()
}

impl Comparison {
    pub fn of(pairs: &[Pair]) -> Self {
        let by_size = (0..SIZE_CLASSES.len()).map(|class| {
            SizeErrors::of(class, &pairs.iter().filter(|pair| size_class(pair.flow.size) == class).collect::<Vec<_>>())
        });
        let coflows = groups(pairs, |flow| flow.coflow_serial).into_iter().filter_map(|((_, serial), pairs)| {
            Some((serial, span_error(&pairs, pairs.iter().map(|pair| pair.flow.start).min()?.secs())?))
        });
        let last_ends: Vec<f64> = groups(pairs, |_| 0).values().filter_map(|pairs| span_error(pairs, 0.0)).collect();
        Self {
            flows: Errors::of(pairs.iter().map(|pair| (pair.flow.id, pair.error()))),
            coflows: Errors::of(coflows),
            by_size: by_size.filter(|class| class.errors.count > 0).collect(),
            last_end_error: statistics::mean(&last_ends),
        }
    }

    /// How far runs of one mode are from each other: each figure is the largest, without its sign, that any one of them
    /// has against the rest.
    pub fn among(flows: &[FlowRecord], runs: &[Times]) -> Self {
        let against_the_rest = (0..runs.len())
            .map(|run| Self::of(&pairs(flows, &[&runs[..run], &runs[run + 1..]].concat(), &runs[run..=run])));
        against_the_rest.fold(Self::default(), Self::widened)
    }

    fn widened(self, mut other: Self) -> Self {
        other.flows.widen(&self.flows);
        other.coflows.widen(&self.coflows);
        widen(&mut other.last_end_error, self.last_end_error);
        for class in &mut other.by_size {
            let earlier = self.class(class.from_bytes).unwrap_or(class).clone();
            class.errors.widen(&earlier.errors);
            let statistics = [&mut class.mean_error, &mut class.p50_error, &mut class.p90_error, &mut class.p99_error];
            statistics.into_iter().zip(earlier.statistics()).for_each(|(own, earlier)| widen(own, earlier));
        }
        other
    }

    pub fn class(&self, from_bytes: u64) -> Option<&SizeErrors> {
        self.by_size.iter().find(|class| class.from_bytes == from_bytes)
    }
}

impl Errors {
    /// Of signed errors, each with the id of what has it.
    fn of(errors: impl Iterator<Item = (u64, f64)>) -> Self {
        let (mut ids, signed): (Vec<u64>, Vec<f64>) = errors.unzip();
        ids.sort_unstable();
        ids.dedup();
        let absolute: Sorted = signed.iter().map(|error| error.abs()).collect();
        Self {
            count: ids.len(),
            median_error: absolute.median(),
            p95_error: absolute.percentile(0.95),
            max_error: absolute.max(),
            bias: statistics::mean(&signed),
        }
    }

    pub fn figures(&self) -> [Option<f64>; 4] {
        [self.median_error, self.p95_error, self.max_error, self.bias]
    }

    fn widen(&mut self, other: &Self) {
        let figures = [&mut self.median_error, &mut self.p95_error, &mut self.max_error, &mut self.bias];
        figures.into_iter().zip(other.figures()).for_each(|(own, other)| widen(own, other));
    }
}

impl SizeErrors {
    fn of(class: usize, pairs: &[&Pair]) -> Self {
        let reference: Sorted = pairs.iter().map(|pair| pair.reference).collect();
        let own: Sorted = pairs.iter().map(|pair| pair.time).collect();
        let error = |statistic: fn(&Sorted) -> Option<f64>| Some(statistic(&own)? / statistic(&reference)? - 1.0);
        Self {
            from_bytes: SIZE_CLASSES[class],
            below_bytes: SIZE_CLASSES.get(class + 1).copied(),
            errors: Errors::of(pairs.iter().map(|pair| (pair.flow.id, pair.error()))),
            mean_error: error(|times| statistics::mean(times.values())),
            p50_error: error(Sorted::median),
            p90_error: error(|times| times.percentile(0.9)),
            p99_error: error(|times| times.percentile(0.99)),
        }
    }

    pub fn statistics(&self) -> [Option<f64>; 4] {
        [self.mean_error, self.p50_error, self.p90_error, self.p99_error]
    }
}

fn widen(figure: &mut Option<f64>, other: Option<f64>) {
    *figure = figure.iter().chain(&other).map(|figure| figure.abs()).reduce(f64::max);
}

/// The pairs of each pairing that have the same `key`.
fn groups<'a>(pairs: &'a [Pair], key: fn(&FlowRecord) -> u64) -> BTreeMap<(usize, u64), Vec<&'a Pair<'a>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    pairs.iter().for_each(|pair| groups.entry((pair.pairing, key(pair.flow))).or_default().push(pair));
    groups
}

/// Of the time from `from` until the last of these flows ended.
fn span_error(pairs: &[&Pair], from: f64) -> Option<f64> {
    let span =
        |time: fn(&Pair) -> f64| pairs.iter().map(|pair| pair.flow.start.secs() + time(pair) - from).reduce(f64::max);
    Some(span(|pair| pair.time)? / span(|pair| pair.reference)? - 1.0)
}
