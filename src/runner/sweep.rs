//! The runs of a sweep.

use std::num::NonZeroUsize;
use std::path::Path;
use std::str::FromStr;

use super::Run;
use crate::engine::Progress;
use crate::model::{Error, Result, limits};
use crate::results::compare::{Comparison, Pairing, Trial, Trials};
use crate::results::estimate::Estimate;
use crate::scenario::Scenario;

const MOST_RUNS: u64 = 100_000;

/// A key and the values that it takes in turn: `policy.scheduler=fair,varys`.
#[derive(Clone, Debug, PartialEq)]
pub struct Axis {
    pub key: String,
    pub values: Vec<String>,
}

impl FromStr for Axis {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let malformed = || Error::input("write a key and its values, as in policy.scheduler=fair,varys");
        let (key, list) = text.split_once('=').ok_or_else(malformed)?;
        let (mut depth, mut quote) = (0, None);
        let separates = |c: char| {
            match (c, quote) {
                ('"' | '\'', None) => quote = Some(c),
                (_, Some(opening)) if c == opening => quote = None,
                ('[' | '{', None) => depth += 1,
                (']' | '}', None) => depth -= 1,
                _ => {}
            }
            c == ',' && depth == 0 && quote.is_none()
        };
        let values: Vec<String> = list.split(separates).map(|value| value.trim().to_owned()).collect();
        if values.iter().any(String::is_empty) { Err(malformed()) } else { Ok(Self { key: key.trim().into(), values }) }
    }
}

/// The axes' keys, and every combination of their values, with the last axis changing fastest.
pub fn combinations(axes: &[Axis], seeds: usize) -> Result<(Vec<String>, Vec<Vec<String>>)> {
    limits::check(axes.iter().map(|axis| axis.values.len() as f64).product::<f64>() * seeds as f64, MOST_RUNS, "runs")?;
    let keys: Vec<String> = axes.iter().map(|axis| axis.key.clone()).collect();
    if let Some((_, twice)) = keys.iter().enumerate().find(|(index, key)| keys[..*index].contains(key)) {
        return Err(Error::input(format!("--vary names `{twice}` twice")).with_help("list all its values in one"));
    }
    let combinations = axes.iter().fold(vec![Vec::new()], |so_far: Vec<Vec<String>>, axis| {
        so_far
            .iter()
            .flat_map(|row| axis.values.iter().map(|value| [&row[..], std::slice::from_ref(value)].concat()))
            .collect()
    });
    Ok((keys, combinations))
}

/// One combination as `KEY=VALUE`.
pub fn overrides(keys: &[String], values: &[String]) -> Vec<String> {
    keys.iter().zip(values).map(|(key, value)| format!("{key}={value}")).collect()
}

/// Every combination of some settings of a scenario, each over the same seeds.
pub struct Sweep {
    pub keys: Vec<String>,
    pub rows: Vec<Combination>,
    pub seeds: usize,
}

pub struct Combination {
    /// One for each key.
    pub values: Vec<String>,
    pub scenario: Scenario,
    pub estimate: Estimate,
}

impl Sweep {
    /// Loads and checks every combination, so that no mistake is found hours in. `load` takes `KEY=VALUE` overrides.
    pub fn new(axes: &[Axis], seeds: usize, load: impl Fn(&[String]) -> Result<Scenario>) -> Result<Self> {
        let (keys, combinations) = combinations(axes, seeds)?;
        let rows = combinations.into_iter().map(|values| {
            let scenario = load(&overrides(&keys, &values))?;
            let engine = scenario.engine()?;
            engine.approximations(scenario.mode()).map_err(|error| scenario.locate(error))?;
            let estimate = Estimate::new(&scenario, &engine);
            drop(engine);
            Ok(Combination { values, scenario, estimate })
        });
        Ok(Self { rows: rows.collect::<Result<_>>()?, keys, seeds })
    }

    /// Runs are numbered row by row.
    pub fn run_count(&self) -> usize {
        self.rows.len() * self.seeds
    }

    pub fn row_of(&self, run: usize) -> usize {
        run / self.seeds
    }

    pub fn seed_of(&self, run: usize) -> u64 {
        self.rows[self.row_of(run)].scenario.seed().wrapping_add((run % self.seeds) as u64)
    }

    /// `None` if `watch` stopped it. Its result files go to `out`, if that is given.
    pub fn execute(
        &self,
        run: usize,
        out: Option<&Path>,
        traces: bool,
        watch: impl FnMut(Progress) -> bool,
    ) -> Result<Option<Trial>> {
        let row = &self.rows[self.row_of(run)];
        let scenario = row.scenario.clone().with_seed(self.seed_of(run));
        let mut coflows = Pairing::new(&scenario.experiment.workloads);
        let run = Run::new(&scenario).threads(NonZeroUsize::MIN).watch(watch).observe(&mut coflows);
        let run = run.trace(traces.then(|| row.estimate.sampling()));
        let summary = out.into_iter().fold(run, Run::out).execute()?;
        Ok(summary.complete.then(|| Trial { summary, coflows: coflows.into_unique(), kept: Vec::new(), folder: None }))
    }

    /// `trials` follows the runs. With no `metrics`, those that suit the workloads are shown.
    pub fn compare(&self, trials: Trials, metrics: &[String]) -> Result<Comparison> {
        let values: Vec<&[String]> = self.rows.iter().map(|row| &row.values[..]).collect();
        Comparison::new(&self.keys, &values, self.seeds, trials, metrics)
    }

    /// A run in words, for an error.
    pub fn describe(&self, run: usize) -> String {
        let settings =
            self.keys.iter().zip(&self.rows[self.row_of(run)].values).map(|(key, value)| format!("{key}={value}, "));
        format!("{}seed {}", settings.collect::<String>(), self.seed_of(run))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_split_only_at_their_own_commas() {
        let axis: Axis = r#"k = a, [1, 2],{ x = 1, y = "]," },'p,q'"#.parse().unwrap();
        assert_eq!(axis.key, "k");
        assert_eq!(axis.values, ["a", "[1, 2]", r#"{ x = 1, y = "]," }"#, "'p,q'"]);
        assert!("k=a,,b".parse::<Axis>().is_err());
    }
}
