//! `comparison.json`: means over seeds, and ratios to the first row.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Finished, Trial};
use crate::model::statistics::{self, Sorted};
use crate::model::{Bytes, Error, Result};
use crate::results::Summary;

/// A coflow is large if it takes this many seconds alone, as in the 2D-Placement paper.
pub const LARGE_S: f64 = 60.0;
/// The groups of coflows that are paired.
pub const GROUPS: [&str; 3] = ["all", "large", "small"];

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
    pub runs: Vec<Value>,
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Paired {
    pub coflows: String,
    /// Pairs over all seeds.
    pub count: usize,
    /// Of each coflow's time over its own in the first row.
    pub mean_ratio: f64,
    pub median_ratio: f64,
    pub ratio_of_means: f64,
    /// The shares that are more than 1% faster, and slower.
    pub faster: f64,
    pub slower: f64,
}

impl Comparison {
    /// Each row has a value for each of `keys`, and a trial for each seed.
    pub fn new(keys: &[String], values: &[&[String]], by_row: &[&[Trial]], metrics: &[String]) -> Result<Self> {
        let summaries = |row: &&[Trial]| row.iter().map(|trial| serde_json::to_value(&trial.summary)).collect();
        let runs = by_row.iter().map(summaries).collect::<Result<_, _>>().map_err(Error::failed)?;
        let metrics = if metrics.is_empty() { usual_metrics(&by_row[0][0].summary) } else { metrics.to_vec() };
        let bounded: Vec<String> = metrics.iter().map(|name| by_bounds(name, &by_row[0][0].summary)).collect();
        let mut comparison = Self::of_runs(keys, values, runs, &bounded)?;
        for (row, trials) in comparison.rows.iter_mut().zip(by_row) {
            row.metrics.iter_mut().zip(&metrics).for_each(|(metric, name)| metric.name.clone_from(name));
            row.paired = pair(trials, by_row[0]);
            row.folders = trials.iter().map(|trial| trial.folder.clone()).collect::<Option<_>>().unwrap_or_default();
        }
        Ok(Self { notes: notes(values, by_row), ..comparison })
    }

    /// As [`Comparison::new`], from what each run printed as JSON.
    pub fn of_runs(
        keys: &[String],
        values: &[&[String]],
        mut runs: Vec<Vec<Value>>,
        metrics: &[String],
    ) -> Result<Self> {
        runs.iter_mut().flatten().filter_map(Value::as_object_mut).for_each(|run| drop(run.shift_remove("wall_s")));
        let numbers: Vec<Vec<Numbers>> = runs.iter().map(|row| row.iter().map(numbers).collect()).collect();
        metrics.iter().try_for_each(|name| refuse_unknown(name, &numbers))?;
        let rows = values.iter().zip(runs).zip(&numbers).map(|((row, runs), own)| Row {
            values: row.to_vec(),
            metrics: metrics.iter().map(|name| metric(name, own, &numbers[0])).collect(),
            paired: Vec::new(),
            runs,
            folders: Vec::new(),
        });
        Ok(Self {
            format: Summary::FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            keys: keys.to_vec(),
            seeds: numbers[0].len(),
            rows: rows.collect(),
            notes: Vec::new(),
        })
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

fn refuse_unknown(name: &str, rows: &[Vec<Numbers>]) -> Result<()> {
    let known = || rows.iter().flat_map(|row| &row[0]).map(|(key, _)| key.as_str());
    if known().any(|key| key == name) {
        return Ok(());
    }
    Err(Error::unknown("number of the summary", name, known()).at_key("--metric"))
}

fn metric(name: &str, runs: &[Numbers], first_runs: &[Numbers]) -> Metric {
    let samples = |runs: &[Numbers]| {
        let values = runs.iter().map(|run| run.iter().find(|(key, _)| key == name)?.1);
        values.collect::<Option<Vec<f64>>>().unwrap_or_default()
    };
    let (own, first) = (samples(runs), samples(first_runs));
    let (mean, first_mean) = (statistics::mean(&own), statistics::mean(&first).filter(|&mean| mean != 0.0));
    let ratio = mean.zip(first_mean).map(|(mean, first)| mean / first);
    let ratio_ci95 = ratio.zip(first_mean).and_then(|(ratio, first_mean)| {
        statistics::margin(
            &own.iter().zip(&first).map(|(own, first)| (own - ratio * first) / first_mean).collect::<Vec<_>>(),
        )
    });
    Metric { name: name.into(), mean, ci95: statistics::margin(&own), ratio, ratio_ci95 }
}

fn pair(trials: &[Trial], first_trials: &[Trial]) -> Vec<Paired> {
    let pairs = trials.iter().zip(first_trials).flat_map(|(trial, first)| {
        trial.coflows.iter().filter_map(|&Finished(key, time, _)| {
            let Finished(_, first_time, bound) =
                first.coflows[first.coflows.binary_search_by_key(&key, |coflow| coflow.0).ok()?];
            (first_time > 0.0).then_some((time, first_time, bound >= LARGE_S))
        })
    });
    let pairs: Vec<(f64, f64, bool)> = pairs.collect();
    let groups = GROUPS.into_iter().zip([None, Some(true), Some(false)]).filter_map(|(name, wanted)| {
        let group = pairs.iter().filter(|(.., large)| wanted.is_none_or(|wanted| wanted == *large));
        let ratios: Sorted = group.clone().map(|(time, first, _)| time / first).collect();
        let count = ratios.values().len();
        let share = |holds: fn(f64) -> bool| {
            ratios.values().iter().filter(|&&ratio| holds(ratio)).count() as f64 / count as f64
        };
        Some(Paired {
            coflows: name.into(),
            count,
            mean_ratio: statistics::mean(ratios.values())?,
            median_ratio: ratios.median()?,
            ratio_of_means: group.clone().map(|pair| pair.0).sum::<f64>() / group.map(|pair| pair.1).sum::<f64>(),
            faster: share(|ratio| ratio < 0.99),
            slower: share(|ratio| ratio > 1.01),
        })
    });
    groups.collect()
}

fn notes(values: &[&[String]], by_row: &[&[Trial]]) -> Vec<String> {
    let rows_where = |holds: &dyn Fn(&[Trial]) -> bool| {
        let names = values.iter().zip(by_row).filter(|(_, trials)| holds(trials)).map(|(row, _)| row.join(" "));
        match names.collect::<Vec<_>>() {
            none if none.is_empty() => None,
            all if all.len() == by_row.len() => Some("every row".to_owned()),
            some => Some(some.join("; ")),
        }
    };
    let same = |a: &Trial, b: &Trial| {
        a.coflows == b.coflows && (&a.summary.jobs, a.summary.elapsed_s) == (&b.summary.jobs, b.summary.elapsed_s)
    };
    let seedless = rows_where(&|trials| trials.len() > 1 && trials.iter().all(|trial| same(trial, &trials[0])));
    let cut_short =
        rows_where(&|trials| trials.iter().any(|trial| trial.summary.flows.finished < trial.summary.flows.count));
    let overloaded = rows_where(&|trials| {
        trials.iter().any(|trial| trial.summary.fidelity.as_ref().is_some_and(|fidelity| !fidelity.ok))
    });
    let notes = [
        seedless.map(|rows| format!("The seed changes nothing, so one run would do, in: {rows}.")),
        cut_short.map(|rows| format!("Some flows did not finish, and the times leave them out, in: {rows}.")),
        overloaded.map(|rows| format!("The testbed's fidelity was not ok in: {rows}.")),
    ];
    notes.into_iter().flatten().collect()
}
