//! `comparison.json`: means over seeds, and ratios to the first row.

use std::collections::BTreeSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::pairs::{Paired, Pairs};
use super::{Packed, Trials};
use crate::model::{Bytes, Error, Result, statistics};
use crate::results::Summary;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Comparison {
    pub format: u32,
    pub version: String,
    /// The keys that vary.
    pub keys: Vec<String>,
    pub seeds: usize,
    pub rows: Vec<Row>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    /// One for each key.
    pub values: Vec<String>,
    pub metrics: Vec<Metric>,
    /// Against the first row, for `all`, `large` and `small` coflows, where there are any.
    pub paired: Vec<Paired>,
    /// The summary of each seed, without `wall_s`, so that a comparison repeats exactly.
    pub runs: Vec<Packed>,
    /// The folder of each seed's files, within the sweep's, if those were kept.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub folders: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Metric {
    /// A dotted key of the summary.
    pub name: String,
    /// `None` unless every seed has a value.
    pub mean: Option<f64>,
    /// Half the width of the 95% confidence interval.
    pub ci95: Option<f64>,
    /// This mean over the first row's.
    pub ratio: Option<f64>,
    /// From the seeds' paired residuals (the delta method).
    pub ratio_ci95: Option<f64>,
}

impl Comparison {
    /// Each row has a value for each of `keys`. `trials` has each row's `seeds` in turn.
    pub fn new(
        keys: &[String],
        values: &[&[String]],
        seeds: usize,
        trials: Trials,
        metrics: &[String],
    ) -> Result<Self> {
        let first = trials.summary(0)?;
        let metrics = if metrics.is_empty() { usual_metrics(&first) } else { metrics.to_vec() };
        let bounded: Vec<String> = metrics.iter().map(|name| by_bounds(name, &first)).collect();
        let findings = (0..values.len()).map(|row| Findings::new(&trials, row * seeds..(row + 1) * seeds));
        let findings = findings.collect::<Result<Vec<_>>>()?;
        let mut summaries = trials.into_summaries();
        let runs = values.iter().map(|_| summaries.by_ref().take(seeds).collect()).collect();
        let mut comparison = Self { notes: notes(values, &findings), ..Self::of_runs(keys, values, runs, &bounded)? };
        for (row, findings) in comparison.rows.iter_mut().zip(findings) {
            row.metrics.iter_mut().zip(&metrics).for_each(|(metric, name)| metric.name.clone_from(name));
            (row.paired, row.folders) = (findings.paired, findings.folders);
        }
        Ok(comparison)
    }

    /// As [`Comparison::new`], from what each run printed as JSON.
    pub fn of_runs(keys: &[String], values: &[&[String]], runs: Vec<Vec<Packed>>, metrics: &[String]) -> Result<Self> {
        let known: BTreeSet<String> =
            runs.iter().flat_map(|row| numbers(&row[0].value())).map(|(key, _)| key).collect();
        if let Some(name) = metrics.iter().find(|&name| !known.contains(name)) {
            let known = known.iter().map(String::as_str);
            return Err(Error::unknown("number of the summary", name, known).at_key("--metric"));
        }
        let (seeds, first) = (runs[0].len(), samples(&runs[0], metrics));
        let rows = values.iter().zip(runs).map(|(row, runs)| {
            let both = samples(&runs, metrics).into_iter().zip(&first);
            Row {
                values: row.to_vec(),
                metrics: metrics.iter().zip(both).map(|(name, (own, first))| metric(name, &own, first)).collect(),
                paired: Vec::new(),
                runs,
                folders: Vec::new(),
            }
        });
        Ok(Self {
            format: Summary::FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            keys: keys.to_vec(),
            seeds,
            rows: rows.collect(),
            notes: Vec::new(),
        })
    }
}

/// What the runs of one row show beside their metrics.
#[derive(Default)]
struct Findings {
    paired: Vec<Paired>,
    folders: Vec<String>,
    is_seedless: bool,
    is_cut_short: bool,
    is_overloaded: bool,
}

impl Findings {
    fn new(trials: &Trials, runs: Range<usize>) -> Result<Self> {
        let folders = runs.clone().map(|run| trials.folder(run)).collect::<Option<_>>().unwrap_or_default();
        let mut findings = Self { folders, is_seedless: runs.len() > 1, ..Self::default() };
        let (mut pairs, mut first_outcome) = (Pairs::default(), None);
        for (seed, run) in runs.enumerate() {
            let (summary, coflows) = (trials.summary(run)?, trials.coflows(run)?);
            pairs.add(&coflows, &trials.coflows(seed)?);
            findings.is_cut_short |= summary.flows.finished < summary.flows.count;
            findings.is_overloaded |= summary.fidelity.is_some_and(|fidelity| !fidelity.ok);
            let outcome = (coflows, summary.jobs, summary.elapsed_s);
            findings.is_seedless &= *first_outcome.get_or_insert_with(|| outcome.clone()) == outcome;
        }
        Ok(Self { paired: pairs.finish(), ..findings })
    }
}

fn usual_metrics(summary: &Summary) -> Vec<String> {
    let training = summary.workloads.iter().filter(|(_, workload)| workload.sections.contains_key("iteration_s"));
    let iterations: Vec<String> = training.map(|(name, _)| format!("workloads.{name}.iteration_s")).collect();
    if !iterations.is_empty() {
        return iterations;
    }
    let level = match (summary.jobs.count, summary.coflows.times.count) {
        (jobs, coflows) if jobs > 0 && (jobs != coflows || summary.jobs.max_s != summary.coflows.times.max_s) => "jobs",
        (_, coflows) if coflows != summary.flows.count => "coflows",
        _ => "flows",
    };
    let energy = summary.sections.contains_key("energy").then(|| "energy.joules".into());
    [format!("{level}.mean_s"), format!("{level}.p95_s"), "elapsed_s".into()].into_iter().chain(energy).collect()
}

/// Every number of a summary, or the place for one, by its dotted key.
type Numbers = Vec<(String, Option<f64>)>;

fn numbers(value: &Value) -> Numbers {
    let inner: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(key, inner)| (key.clone(), inner)).collect(),
        Value::Array(items) => {
            let bounds = |item: &Value| Some(class_name(item["from_bytes"].as_u64()?, item["below_bytes"].as_u64()));
            items
                .iter()
                .enumerate()
                .map(|(index, item)| (bounds(item).unwrap_or_else(|| index.to_string()), item))
                .collect()
        }
        Value::Number(_) | Value::Null => return vec![(String::new(), value.as_f64())],
        _ => Vec::new(),
    };
    let join = |outer: &str, rest: String| if rest.is_empty() { outer.into() } else { format!("{outer}.{rest}") };
    inner
        .iter()
        .flat_map(|(key, inner)| numbers(inner).into_iter().map(|(rest, number)| (join(key, rest), number)))
        .collect()
}

/// `10kB-100kB`, or `100MB-` for the last.
fn class_name(from: u64, below: Option<u64>) -> String {
    format!("{}-{}", Bytes::new(from), below.map(|below| Bytes::new(below).to_string()).unwrap_or_default())
}

/// A summary lists only the classes that have flows, so `slowdown.0` stands for the class that is first in `first`.
fn by_bounds(metric: &str, first: &Summary) -> String {
    let named =
        metric.strip_prefix("slowdown.").and_then(|rest| rest.split_once('.')).and_then(|(position, statistic)| {
            let class = first.slowdown.get(position.parse::<usize>().ok()?)?;
            Some(format!("slowdown.{}.{statistic}", class_name(class.from_bytes, class.below_bytes)))
        });
    named.unwrap_or_else(|| metric.into())
}

/// For each of `metrics`, its value in each run; none unless every run has one.
fn samples(runs: &[Packed], metrics: &[String]) -> Vec<Vec<f64>> {
    let mut samples = vec![Vec::new(); metrics.len()];
    for numbers in runs.iter().map(|run| numbers(&run.value())) {
        for (name, values) in metrics.iter().zip(&mut samples) {
            values.extend(numbers.iter().find(|(key, _)| key == name).and_then(|&(_, number)| number));
        }
    }
    samples.iter_mut().filter(|values| values.len() < runs.len()).for_each(Vec::clear);
    samples
}

fn metric(name: &str, own: &[f64], first: &[f64]) -> Metric {
    let (mean, first_mean) = (statistics::mean(own), statistics::mean(first).filter(|&mean| mean != 0.0));
    let ratio = mean.zip(first_mean).map(|(mean, first)| mean / first);
    let ratio_ci95 = ratio.zip(first_mean).and_then(|(ratio, first_mean)| {
        statistics::margin(
            &own.iter().zip(first).map(|(own, first)| (own - ratio * first) / first_mean).collect::<Vec<_>>(),
        )
    });
    Metric { name: name.into(), mean, ci95: statistics::margin(own), ratio, ratio_ci95 }
}

fn notes(values: &[&[String]], by_row: &[Findings]) -> Vec<String> {
    let rows_where = |holds: fn(&Findings) -> bool| {
        let names = values.iter().zip(by_row).filter(|(_, findings)| holds(findings)).map(|(row, _)| row.join(" "));
        match names.collect::<Vec<_>>() {
            none if none.is_empty() => None,
            all if all.len() == by_row.len() => Some("every row".to_owned()),
            some => Some(some.join("; ")),
        }
    };
    let seedless = rows_where(|row| row.is_seedless);
    let cut_short = rows_where(|row| row.is_cut_short);
    let overloaded = rows_where(|row| row.is_overloaded);
    let notes = [
        seedless.map(|rows| format!("The seed changes nothing, so one run would do, in: {rows}.")),
        cut_short.map(|rows| format!("Some flows did not finish, and the times leave them out, in: {rows}.")),
        overloaded.map(|rows| format!("The testbed's fidelity was not ok in: {rows}.")),
    ];
    notes.into_iter().flatten().collect()
}
