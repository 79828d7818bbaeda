//! Energy against time, beside the least that any dispatcher could use.

use super::Page;
use super::plot::{Axis, Ink, Mark, Plot, Point, Unit};
use super::stored::{Cells, Stored};
use crate::model::Result;
use crate::model::statistics::mean;
use crate::results::Summary;
use crate::results::compare::Row;

const TITLE: &str = "Energy frontier";

fn axes() -> Plot {
    Plot::new(Axis::tight("Time to the last task's end", Unit::Seconds), Axis::tight("Energy", Unit::Joules))
}

pub fn add(stored: &Stored, summary: &Summary, page: &mut Page) -> Result<()> {
    let mut frontier =
        stored.rows("frontier.csv", &["time_s", "joules"], |row| Ok((row.number("time_s")?, row.number("joules")?)))?;
    let own =
        summary.sections.get("energy").and_then(|energy| energy["time_s"].as_f64().zip(energy["joules"].as_f64()));
    let Some(own) = own.filter(|_| !frontier.is_empty()) else { return Ok(()) };
    frontier.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut plot = axes();
    plot.add("least possible", Ink::nth(0), Mark::Line(frontier));
    plot.add("this run", Ink::nth(1), Mark::Dots(vec![own]));
    page.plot("energy-frontier", TITLE, "The least energy that does the same work within each time.", &plot)
}

/// A sweep keeps no frontier, but each run has the frontier's value at its own time.
pub fn add_sweep(rows: &[Row], page: &mut Page) -> Result<()> {
    let point = |row: &Row, key: &str| {
        let over_seeds = |key: &str| {
            mean(&row.runs.iter().map(|run| run.value()["energy"][key].as_f64()).collect::<Option<Vec<_>>>()?)
        };
        over_seeds("time_s").zip(over_seeds(key))
    };
    let mut plot = axes();
    let gaps = rows.iter().filter_map(|row| Some(vec![point(row, "bound_joules")?, point(row, "joules")?]));
    let gaps: Vec<Vec<Point>> = gaps.collect();
    if !gaps.is_empty() {
        let mut bounds: Vec<Point> = gaps.iter().map(|gap| gap[0]).collect();
        bounds.sort_by(|a, b| a.0.total_cmp(&b.0));
        plot.add("", Ink::GREY, Mark::Strokes(gaps));
        plot.add("least possible", Ink::DARK, Mark::Dashed(bounds));
    }
    if rows.len() > Ink::DISTINCT {
        plot.add(
            "rows of the table",
            Ink::nth(0),
            Mark::Dots(rows.iter().filter_map(|row| point(row, "joules")).collect()),
        );
    } else {
        for (index, row) in rows.iter().enumerate() {
            plot.add(row.values.join(", "), Ink::nth(index), Mark::Dots(point(row, "joules").into_iter().collect()));
        }
    }
    let caption = "Means over the seeds. The dashed line joins the least energy possible at each row's own time.";
    page.plot("energy-frontier", TITLE, caption, &plot)
}
