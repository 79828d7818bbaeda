//! A comparison as a table for the terminal, as Markdown and as CSV.

use std::fmt;

use super::Comparison;
use super::comparison::{Metric, Row};
use super::pairs::{GROUPS, LARGE_S};
use crate::engine::Cell;
use crate::model::Result;
use crate::results::sheet;
use crate::results::terminal::{self, count, percent};

/// A header, how many of its columns are labels, and rows.
struct Grid(Vec<String>, usize, Vec<Vec<String>>);

impl Comparison {
    fn means(&self) -> Grid {
        let has_ratios = self.rows.len() > 1;
        let columns = self.rows[0]
            .metrics
            .iter()
            .flat_map(|metric| [metric.name.clone()].into_iter().chain(has_ratios.then(|| "ratio".into())));
        let rows = self.rows.iter().map(|row| {
            let cells = row.metrics.iter().flat_map(|metric| {
                [estimate(metric.mean, metric.ci95)].into_iter().chain(has_ratios.then(|| ratio(metric)))
            });
            row.values.iter().cloned().chain(cells).collect()
        });
        Grid(self.keys.iter().cloned().chain(columns).collect(), self.keys.len(), rows.collect())
    }

    fn pairs(&self) -> Option<Grid> {
        let columns = ["coflows", "pairs", "mean ratio", "median ratio", "ratio of means", "faster", "slower"];
        let rows = self.rows.iter().skip(1).flat_map(|row| {
            // With only large or only small coflows, the split would repeat `all`.
            row.paired.iter().take(if row.paired.len() == 2 { 1 } else { 3 }).map(|paired| {
                let ratios =
                    [paired.mean_ratio, paired.median_ratio, paired.ratio_of_means].map(|ratio| format!("{ratio:.3}"));
                let shares = [paired.faster, paired.slower].map(percent);
                [&row.values[..], &[paired.coflows.clone(), count(paired.count as u64)], &ratios, &shares].concat()
            })
        });
        let rows: Vec<Vec<String>> = rows.collect();
        let header = self.keys.iter().cloned().chain(columns.map(String::from)).collect();
        (!rows.is_empty()).then_some(Grid(header, self.keys.len() + 1, rows))
    }

    /// Captions, tables and notes, with a blank line between them.
    fn page(&self, draw: impl Fn(Grid) -> String, quote: impl Fn(&str) -> String) -> String {
        let caption = match self.seeds {
            1 => "One seed; ratios are to the first row.".to_owned(),
            seeds => format!("Means of {seeds} paired seeds with 95% intervals; ratios are to the first row."),
        };
        let mut parts = vec![caption, draw(self.means())];
        if let Some(pairs) = self.pairs() {
            let is_split = self.rows.iter().any(|row| row.paired.len() > 1);
            let legend = if is_split { format!(" (large: {LARGE_S} s or more alone)") } else { String::new() };
            parts.push(format!("Each coflow against itself in the first row{legend}."));
            parts.push(draw(pairs));
        }
        parts.extend(self.notes.iter().map(|note| quote(note)));
        parts.join("\n\n") + "\n"
    }

    pub fn to_markdown(&self) -> String {
        let draw = |Grid(header, labels, rows): Grid| {
            let line = |cells: &[String]| {
                format!("| {} |", cells.iter().map(|cell| escape(cell)).collect::<Vec<_>>().join(" | "))
            };
            let rule: String = (0..header.len()).map(|column| if column < labels { "|---" } else { "|--:" }).collect();
            [line(&header), rule + "|"]
                .into_iter()
                .chain(rows.iter().map(|row| line(row)))
                .collect::<Vec<_>>()
                .join("\n")
        };
        self.page(draw, escape)
    }

    pub fn to_csv(&self) -> Result<String> {
        let metrics = self.rows[0]
            .metrics
            .iter()
            .flat_map(|metric| ["", "_ci95", "_ratio", "_ratio_ci95"].map(|part| format!("{}{part}", metric.name)));
        let groups = GROUPS.iter().flat_map(|group| PAIRED.map(|part| format!("paired_{group}_{part}")));
        let header: Vec<String> =
            self.keys.iter().cloned().chain(["seeds".into()]).chain(metrics).chain(groups).collect();
        sheet::to_string(&header, self.rows.iter().map(|row| csv_row(row, self.seeds)))
    }
}

const PAIRED: [&str; 4] = ["count", "mean_ratio", "median_ratio", "ratio_of_means"];

fn csv_row(row: &Row, seeds: usize) -> Vec<Cell<'_>> {
    let metrics = row
        .metrics
        .iter()
        .flat_map(|metric| [metric.mean, metric.ci95, metric.ratio, metric.ratio_ci95].map(Cell::from));
    let groups = GROUPS.iter().flat_map(|&group| match row.paired.iter().find(|paired| paired.coflows == group) {
        Some(paired) => {
            [paired.count.into(), paired.mean_ratio.into(), paired.median_ratio.into(), paired.ratio_of_means.into()]
        }
        None => [Cell::Empty; PAIRED.len()],
    });
    row.values.iter().map(|value| Cell::Text(value)).chain([seeds.into()]).chain(metrics).chain(groups).collect()
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.page(|Grid(header, labels, rows)| terminal::table(&header, labels, rows), str::to_owned))
    }
}

/// Four significant digits, and the margin to the same place.
fn estimate(mean: Option<f64>, margin: Option<f64>) -> String {
    let Some(mean) = mean else { return "-".into() };
    let decimals = if mean == 0.0 { 0 } else { (3.0 - mean.abs().log10().floor()).max(0.0) as usize };
    margin.map_or(format!("{mean:.decimals$}"), |margin| format!("{mean:.decimals$} ± {margin:.decimals$}"))
}

fn ratio(metric: &Metric) -> String {
    match (metric.ratio, metric.ratio_ci95.filter(|&margin| margin >= 0.0005)) {
        (Some(ratio), Some(margin)) => format!("{ratio:.3} ± {margin:.3}"),
        (Some(ratio), None) => format!("{ratio:.3}"),
        (None, _) => "-".into(),
    }
}

/// Keeps a user's value from becoming markup.
fn escape(text: &str) -> String {
    let characters = text.chars().flat_map(|c| {
        "\\|*`<>[]&".contains(c).then_some('\\').into_iter().chain([if c.is_control() { ' ' } else { c }])
    });
    characters.collect()
}
