//! The loads of a placement of containers, current beside proposed.

use super::Page;
use super::plot::{Axis, Ink, Mark, Plot, Unit, held};
use super::stored::{Cells, Groups, Stored, greatest};
use crate::model::Result;
use crate::policy::containers::Scores;
use crate::results::placement::Report;

/// Each has the same ink in every plot.
const PLACEMENTS: [&str; 2] = ["proposed", "current"];

pub fn add(stored: &Stored, page: &mut Page) -> Result<()> {
    let report: Report = stored.json("placement.json")?;
    page.print(&report);
    let caption = "The share of all traffic between containers that goes each distance.";
    page.plot("locality", "How far traffic goes", caption, &locality(&report))?;
    let sent = format!("Traffic sent ({})", report.traffic_unit.as_deref().unwrap_or("relative"));
    for (name, of, column, title, unit) in [
        ("machine-traffic", "machine", "sent", sent.as_str(), Unit::Plain),
        ("rack-traffic", "rack", "sent", sent.as_str(), Unit::Plain),
        ("rack-uplinks", "rack", "uplink_use", "Uplink use", Unit::Share),
        ("machine-cpu", "machine", "cpu_use", "CPU use", Unit::Share),
        ("machine-memory", "machine", "memory_use", "Memory use", Unit::Share),
    ] {
        let mut loads = Groups::<Vec<f64>>::default();
        stored.each_row(&format!("{of}s.csv"), &["placement", column], |row| {
            loads.of(row.name("placement")?).extend(row.number_if_any(column)?);
            Ok(())
        })?;
        let ranks = Axis::linear(format!("Share of {of}s, highest first"), Unit::Share);
        let mut plot = Plot::new(ranks, Axis::linear(title, unit));
        for (ink, placement) in PLACEMENTS.into_iter().enumerate() {
            let falling = greatest(loads.of(placement).iter().copied(), usize::MAX, |&load| load);
            let Some(&last) = falling.last() else { continue };
            let points = falling
                .iter()
                .chain([&last])
                .enumerate()
                .map(|(rank, &load)| (rank as f64 / falling.len() as f64, load));
            plot.add(placement, Ink::nth(ink), Mark::Line(held(&points.collect::<Vec<_>>())));
        }
        let heading = format!("{} by {of}", title.split(" (").next().unwrap_or(title));
        page.plot(name, &heading, format!("Each placement's {of}s in falling order."), &plot)?;
    }
    Ok(())
}

fn locality(report: &Report) -> Plot {
    let shares = |scores: &Scores| {
        let near = scores.on_machine?;
        Some(scores.in_rack.map_or(vec![near, 1.0 - near], |in_rack| vec![near, in_rack - near, 1.0 - in_rack]))
    };
    let names: &[&str] = match report.scores.in_rack {
        Some(_) => &["on one machine", "within a rack", "between racks"],
        None => &["on one machine", "between machines"],
    };
    let sides = PLACEMENTS.into_iter().zip([Some(&report.scores), report.current.as_ref()]);
    let series = sides.filter_map(|(name, scores)| Some((name, shares(scores?)?.into_iter().map(Some).collect())));
    let names = names.iter().map(ToString::to_string).collect();
    Plot::bars(Axis::linear("Traffic", Unit::Share), names, &series.collect::<Vec<_>>())
}
