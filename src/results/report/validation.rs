//! Each mode against the reference.

use super::plot::{Axis, Ink, Mark, Plot, Point, Unit};
use super::stored::{Cells, Stored};
use super::{Page, traces};
use crate::model::Result;
use crate::results::validate::Validation;

/// A mode has the same ink in every plot.
const MODES: [&str; 3] = ["packet", "testbed", "flow"];

pub fn add(stored: &Stored, page: &mut Page) -> Result<()> {
    let validation: Validation = stored.json("validation.json")?;
    page.print(&validation);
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

fn add_times(stored: &Stored, validation: &Validation, page: &mut Page) -> Result<()> {
    let reference = if validation.measured.is_some() { "Measured time" } else { "Time in flow mode" };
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
    let title =
        if validation.measured.is_some() { "Simulated against measured" } else { "Each mode against flow mode" };
    page.plot("agreement", title, "The completion time of each flow. Above the line, a mode is slower.", &times)?;
    page.plot("errors", "Error by flow size", "Each flow's time over its time in the reference, less 1.", &errors)
}
