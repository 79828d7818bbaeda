//! Each mode against the reference.

use super::plot::{Axis, Ink, Mark, Plot, Point, Unit, cumulative};
use super::stored::{Cells, Stored};
use super::{Page, traces};
use crate::model::{Bytes, Result};
use crate::results::collector::{SIZE_CLASSES, size_class};
use crate::results::terminal::size_range;
use crate::results::validate::{Validation, time_column};

/// A mode has the same ink in every plot.
const MODES: [&str; 3] = ["packet", "testbed", "flow"];

pub fn add(stored: &Stored, page: &mut Page) -> Result<()> {
    let validation: Validation = stored.json("validation.json")?;
    page.print(&validation);
    add_distributions(stored, &validation, page)?;
    add_times(stored, &validation, page)?;
    for (index, link) in validation.links.iter().enumerate() {
        let mut plot = traces::throughput();
        for (ink, mode) in MODES.iter().enumerate() {
            let Some(samples) = link.throughput_bps.get(*mode) else { continue };
            let gaps = samples.windows(2).map(|pair| pair[1].0 - pair[0].0).rev().skip(1);
            let steps = traces::intervals(samples, gaps.fold(f64::INFINITY, f64::min));
            plot.add(*mode, Ink::nth(ink), Mark::Line(steps));
        }
        let title = format!("Throughput of {}", link.link.replace("->", "→"));
        page.plot(&format!("throughput-{}", index + 1), &title, "One of the busiest links, in each mode.", &plot)?;
    }
    Ok(())
}

/// A plot for each class of sizes, with a line for each run.
fn add_distributions(stored: &Stored, validation: &Validation, page: &mut Page) -> Result<()> {
    let inks = MODES.iter().enumerate().map(|(ink, &mode)| (mode, Ink::nth(ink))).chain([("measured", Ink::DARK)]);
    let sides = inks.filter(|&(side, _)| side == validation.reference || validation.modes.contains_key(side));
    let runs = sides.flat_map(|(side, ink)| (0..validation.runs_of(side)).map(move |run| (side, ink, run)));
    let runs: Vec<_> =
        runs.map(|(side, ink, run)| (if run == 0 { side } else { "" }, ink, time_column(side, run))).collect();
    let reference = time_column(&validation.reference, 0);
    let columns: Vec<&str> = runs.iter().map(|(.., column)| column.as_str()).chain(["bytes"]).collect();
    let mut times = vec![vec![Vec::new(); runs.len()]; SIZE_CLASSES.len()];
    stored.each_row("validation-flows.csv", &columns, |row| {
        if row.number_if_any(&reference)?.is_some() {
            let class = &mut times[size_class(Bytes::new(row.number("bytes")? as u64))];
            for (times, column) in class.iter_mut().zip(&columns) {
                times.extend(row.number_if_any(column)?);
            }
        }
        Ok(())
    })?;
    for (class, times) in times.into_iter().enumerate() {
        let mut plot = Plot::new(Axis::log("Flow completion time", Unit::Seconds), Axis::linear("Flows", Unit::Share));
        for (&(label, ink, _), times) in runs.iter().zip(times) {
            plot.add(label, ink, Mark::Line(cumulative(times)));
        }
        let title = format!("Flows: {}", size_range(SIZE_CLASSES[class], SIZE_CLASSES.get(class + 1).copied()));
        let caption = "The share done within each time, with a line for each run.";
        page.plot(&format!("distribution-{}", class + 1), &title, caption, &plot)?;
    }
    Ok(())
}

fn add_times(stored: &Stored, validation: &Validation, page: &mut Page) -> Result<()> {
    let reference = match validation.measured {
        Some(_) => "Measured time".into(),
        None => format!("Time in {} mode", validation.reference),
    };
    let mut times = Plot::new(Axis::log(reference, Unit::Seconds), Axis::log("Time in each mode", Unit::Seconds));
    let mut errors = Plot::new(Axis::log("Flow size", Unit::Bytes), Axis::linear("Error", Unit::Share));
    let (mut least, mut most) = (f64::INFINITY, 0f64);
    for (ink, mode) in MODES.iter().enumerate().filter(|(_, mode)| validation.modes.contains_key(**mode)) {
        let (theirs, own) = (format!("{}_s", validation.reference), format!("{mode}_s"));
        let (mut pairs, mut by_size): (Vec<Point>, Vec<Point>) = Default::default();
        stored.each_row("validation-flows.csv", &["bytes", &theirs, &own], |row| {
            let both = row.number_if_any(&theirs)?.zip(row.number_if_any(&own)?);
            if let Some((reference, time)) = both.filter(|&(reference, time)| reference > 0.0 && time > 0.0) {
                (least, most) = (least.min(reference.min(time)), most.max(reference.max(time)));
                pairs.push((reference, time));
                by_size.push((row.number("bytes")?, time / reference - 1.0));
            }
            Ok(())
        })?;
        times.add(*mode, Ink::nth(ink), Mark::Dots(pairs));
        errors.add(*mode, Ink::nth(ink), Mark::Dots(by_size));
    }
    times.add("equal", Ink::DARK, Mark::Dashed(vec![(least, least), (most, most)]));
    let title = match validation.measured {
        Some(_) => "Simulated against measured".into(),
        None => format!("Each mode against {} mode", validation.reference),
    };
    page.plot("agreement", &title, "The completion time of each flow. Above the line, a mode is slower.", &times)?;
    page.plot("errors", "Error by flow size", "Each flow's time over its time in the reference, less 1.", &errors)
}
