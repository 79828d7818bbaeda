//! Each metric of a sweep, row by row or along a key that takes numbers.

use std::collections::BTreeSet;

use super::plot::{Axis, Ink, Mark, Plot, Point, Unit};
use super::stored::{Groups, Stored};
use super::{Figures, Page, energy, study};
use crate::model::{Bytes, Rate, Result, Time};
use crate::results::compare::{Comparison, Row};

const MOST_BARS: usize = 24;

pub fn add(stored: &Stored, figures: &Figures, page: &mut Page) -> Result<()> {
    const FILE: &str = "comparison.json";
    let mut comparison: Comparison = stored.json(FILE)?;
    let Comparison { keys, rows, .. } = &comparison;
    let fits = |row: &Row| row.values.len() == keys.len() && row.metrics.len() == rows[0].metrics.len();
    if rows.is_empty() || !rows.iter().all(fits) {
        return Err(stored.document(FILE)?.error("it has no rows, or they differ in their keys or metrics"));
    }
    page.print(&comparison);
    shorten_paths(&mut comparison);
    let Comparison { keys, rows, seeds, .. } = &comparison;
    let caption = match seeds {
        1 => "One seed.".into(),
        seeds => format!("Means of {seeds} seeds, with 95% confidence intervals."),
    };
    let along = (0..keys.len()).rev().find_map(|key| Along::new(&comparison, key));
    let barred = &rows[..rows.len().min(MOST_BARS)];
    if along.is_none() && barred.len() < rows.len() {
        page.notes.push(format!("The bars show the first {MOST_BARS} rows; the table has all {}.", rows.len()));
    }
    for (index, metric) in rows[0].metrics.iter().enumerate() {
        let title = in_words(&metric.name);
        let values = Axis::linear(&title, Unit::of_key(&metric.name));
        let plot = match &along {
            Some(along) => along.plot(values, index),
            None => bars(barred, values, index),
        };
        page.plot(&format!("metric-{}", index + 1), &title, format!("{}. {caption}", metric.name), &plot)?;
    }
    study::add(stored, rows, figures, page)?;
    energy::add_sweep(rows, page)
}

/// Leaves of each file that a key takes no more of its path than tells it from the others.
fn shorten_paths(Comparison { keys, rows, .. }: &mut Comparison) {
    let names_files = |key: &str| key == "topology" || key.ends_with("path");
    let ending = |path: &str, parts: usize| {
        let path = path.trim_matches(['"', '\'']);
        path.rmatch_indices('/').nth(parts).map_or(path, |(at, _)| &path[at + 1..]).to_owned()
    };
    for key in (0..keys.len()).filter(|&key| names_files(&keys[key])) {
        let kinds = |parts| rows.iter().map(|row| ending(&row.values[key], parts)).collect::<BTreeSet<_>>().len();
        let parts = (0..).find(|&parts| kinds(parts) == kinds(usize::MAX)).unwrap_or_default();
        let files = rows.iter_mut().map(|row| &mut row.values[key]).filter(|value| !value.starts_with('{'));
        files.for_each(|value| *value = ending(value, parts));
    }
}

/// `coflows.p95_s` as `Coflow completion time, p95`. Keys that are less usual stay as they are.
fn in_words(metric: &str) -> String {
    let levels = [("flows.", "Flow"), ("coflows.", "Coflow"), ("jobs.", "Job")];
    let time = levels.into_iter().find_map(|(prefix, level)| {
        let statistic = metric.strip_prefix(prefix)?.strip_suffix("_s").filter(|rest| !rest.contains(['.', '_']))?;
        Some(format!("{level} completion, {statistic}"))
    });
    match metric {
        "elapsed_s" => "Length of the run".into(),
        "energy.joules" => "Energy".into(),
        _ => time.unwrap_or_else(|| metric.into()),
    }
}

fn bars(rows: &[Row], values: Axis, metric: usize) -> Plot {
    let names = rows.iter().map(|row| row.values.join(", ")).collect();
    let mut plot = Plot::bars(values, names, &[("", rows.iter().map(|row| row.metrics[metric].mean).collect())]);
    let whiskers = rows.iter().enumerate().filter_map(|(y, row)| {
        let (y, (low, high)) = (y as f64, interval(row, metric)?);
        Some(vec![(low, y - 0.12), (low, y + 0.12), (low, y), (high, y), (high, y - 0.12), (high, y + 0.12)])
    });
    plot.add("", Ink::DARK, Mark::Strokes(whiskers.collect()));
    plot
}

fn interval(row: &Row, metric: usize) -> Option<(f64, f64)> {
    let (mean, margin) = row.metrics[metric].mean.zip(row.metrics[metric].ci95)?;
    Some((mean - margin, mean + margin))
}

/// The rows as lines along one key, with a line for each combination of the other keys.
struct Along<'a> {
    axis: Axis,
    lines: Vec<(String, Vec<(f64, &'a Row)>)>,
}

impl<'a> Along<'a> {
    /// `None` unless the key takes three or more numbers in one unit, and the lines can be told apart.
    fn new(comparison: &'a Comparison, key: usize) -> Option<Self> {
        let unit = quantity(&comparison.rows[0].values[key])?.1;
        let mut lines = Groups::<Vec<(f64, &Row)>>::default();
        for row in &comparison.rows {
            let mut others = row.values.clone();
            let (value, _) = quantity(&others.remove(key)).filter(|&(_, own)| own == unit)?;
            lines.of(&others.join(", ")).push((value, row));
        }
        let mut lines = lines.list;
        lines.iter_mut().for_each(|(_, rows)| rows.sort_by(|a, b| a.0.total_cmp(&b.0)));
        let name = &comparison.keys[key];
        let axis = if lines[0].1[0].0 > 0.0 { Axis::log(name, unit) } else { Axis::tight(name, unit) };
        (lines.len() <= Ink::DISTINCT && lines[0].1.len() >= 3).then_some(Self { axis, lines })
    }

    fn plot(&self, values: Axis, metric: usize) -> Plot {
        let mut plot = Plot::new(self.axis.clone(), values);
        for (index, (name, rows)) in self.lines.iter().enumerate() {
            let means: Vec<Point> = rows.iter().filter_map(|&(x, row)| Some((x, row.metrics[metric].mean?))).collect();
            let whiskers =
                rows.iter().filter_map(|&(x, row)| interval(row, metric).map(|(low, high)| vec![(x, low), (x, high)]));
            plot.add("", Ink::nth(index), Mark::Strokes(whiskers.collect()));
            plot.add(name, Ink::nth(index), Mark::Line(means.clone()));
            plot.add("", Ink::nth(index), Mark::Dots(means));
        }
        plot
    }
}

fn quantity(text: &str) -> Option<(f64, Unit)> {
    let plain = text.parse().ok().filter(|number: &f64| number.is_finite()).map(|number| (number, Unit::Plain));
    plain
        .or_else(|| Some((text.parse::<Time>().ok()?.secs(), Unit::Seconds)))
        .or_else(|| Some((text.parse::<Bytes>().ok()?.as_f64(), Unit::Bytes)))
        .or_else(|| Some((text.parse::<Rate>().ok()?.bits_per_sec(), Unit::BitRate)))
}
