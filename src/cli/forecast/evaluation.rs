//! Runs a forecaster over series, and pools its counts.

use std::fmt;
use std::time::Instant;

use serde::Serialize;

use crate::infer::severity::Score;
use crate::model::{Error, Result};
use crate::policy::forecast::{Forecaster, LAST, Scored, Scores};
use crate::results::terminal::{count, table};
use crate::workload::series::Series;

/// The fewest steps that a forecaster is given to learn from.
const FEWEST_LEARNED: usize = 10;

#[derive(Serialize)]
pub struct Evaluation {
    model: String,
    #[serde(skip)]
    learns: bool,
    horizon: usize,
    #[serde(flatten)]
    scores: Scores,
    series: Vec<Part>,
    /// What was left out or assumed.
    pub notes: Vec<String>,
}

#[derive(Serialize)]
struct Part {
    name: String,
    steps: usize,
    step_s: f64,
    full_scale: f64,
    gaps: usize,
    invalid: usize,
    #[serde(flatten)]
    scores: Scores,
    /// The mean real time that one scored step took: an update and a forecast.
    update_s: f64,
}

impl Evaluation {
    pub fn new(model: &str, horizon: usize) -> Self {
        Self {
            model: model.into(),
            learns: false,
            horizon,
            scores: Scores::default(),
            series: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Returns the forecaster as the series leaves it, unless the series is too short to use.
    pub fn add(
        &mut self,
        series: &Series,
        mut forecaster: Box<dyn Forecaster>,
        is_trained: bool,
    ) -> Option<Box<dyn Forecaster>> {
        let (name, points) = (&series.name, &series.points);
        self.learns = forecaster.learns();
        self.notes.extend(remarks(series).map(|remark| format!("{name}: {remark}")));
        let needed = if is_trained { self.horizon + 1 } else { 2 * FEWEST_LEARNED.max(self.horizon) };
        if points.len() < needed {
            self.notes.push(format!(
                "{name}: too short, so it is left out: it has {} valid steps, and needs {needed}",
                points.len()
            ));
            return None;
        }
        let (learned, scored) = points.split_at(if is_trained { 0 } else { points.len() / 2 - self.horizon });
        learned.iter().for_each(|&(_, value)| forecaster.observe(&[value]));
        let (mut scoring, mut expected, started) = (Scored::new(forecaster, self.horizon), None, Instant::now());
        for &(step, value) in scored {
            if expected.replace(step.saturating_add(1)) != Some(step) {
                scoring.gap();
            }
            scoring.step(&[value], &mut [0.0]);
        }
        self.scores.add(&scoring.scores);
        self.series.push(Part {
            name: name.clone(),
            steps: points.len(),
            step_s: series.step.secs(),
            full_scale: series.full_scale,
            gaps: series.gaps(),
            invalid: series.invalid,
            scores: scoring.scores,
            update_s: started.elapsed().as_secs_f64() / scored.len() as f64,
        });
        Some(scoring.forecaster)
    }

    /// Refuses an evaluation in which no forecast was scored.
    pub fn check(&self) -> Result<()> {
        let error = || Error::input(format!("there is nothing to score\n  {}", self.notes.join("\n  ")));
        (self.scores.model().forecasts > 0).then_some(()).ok_or_else(error)
    }
}

fn remarks(series: &Series) -> impl Iterator<Item = String> {
    let Series { points, invalid, full_scale, .. } = series;
    let is_constant = points.len() > 1 && points.iter().all(|point| (point.1 - points[0].1).abs() < 1e-12);
    let remarks = [
        (*invalid > 0, format!("missing or invalid values are left out ({invalid})")),
        (series.gaps() > 0, format!("no forecast is scored across its gaps ({})", series.gaps())),
        (is_constant, "it is constant, so there is nothing to foresee".to_owned()),
        (
            *full_scale != 100.0 && !points.is_empty(),
            format!("{full_scale} is taken for 100%; `--full-scale` sets that"),
        ),
    ];
    remarks.into_iter().filter_map(|(applies, remark)| applies.then_some(remark))
}

impl fmt::Display for Evaluation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |name: &str, score: Score| {
            let counts = [score.forecasts, score.bottlenecks, score.onsets].map(count);
            [name.to_owned()].into_iter().chain(counts).chain(score.percentages()).collect()
        };
        let header = |first| [first, "forecasts", "bottlenecks", "onsets", "precision", "recall", "onsets foreseen"];
        if self.series.len() > 1 {
            let rows = self.series.iter().map(|part| row(&part.name, part.scores.model()));
            writeln!(f, "{}\n", table(&header(self.model.as_str()), 1, rows))?;
        }
        let last = self.learns.then(|| row(LAST, self.scores.last()));
        let title = format!("{} step{} ahead", self.horizon, if self.horizon == 1 { "" } else { "s" });
        writeln!(
            f,
            "{}\n",
            table(&header(title.as_str()), 1, [row(&self.model, self.scores.model())].into_iter().chain(last))
        )?;
        self.notes.iter().try_for_each(|note| writeln!(f, "{note}"))
    }
}
