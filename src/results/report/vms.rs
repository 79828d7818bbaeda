//! Inferred against true capacity with the moves that followed, and where the VMs were.

use super::Page;
use super::plot::{Axis, Ink, Mark, Plot, Point, Unit, held};
use super::stored::{Cells, Groups, Stored, greatest};
use crate::model::Result;

const LINKS_SHOWN: usize = 3;

/// The samples of one link, as one workload inferred it.
#[derive(Default)]
struct Estimates {
    workload: String,
    link: String,
    mean: Vec<Point>,
    low: Vec<Point>,
    high: Vec<Point>,
    truth: Vec<Point>,
}

struct Move {
    time: f64,
    workload: String,
    bottleneck: String,
}

pub fn add(stored: &Stored, page: &mut Page) -> Result<()> {
    let moves = stored.rows("vm_moves.csv", &["time_s", "workload", "outcome", "bottleneck"], |row| {
        let (time, workload, bottleneck) =
            (row.number("time_s")?, row.name("workload")?.into(), row.text("bottleneck").into());
        Ok((row.name("outcome")? == "moved").then_some(Move { time, workload, bottleneck }))
    })?;
    let moves: Vec<Move> = moves.into_iter().flatten().collect();
    let links = read_estimates(stored)?;
    // First the links whose capacity changed most, then those that were blamed for a move.
    let interest = |link: &&Estimates| {
        let (least, most) =
            link.truth.iter().fold((f64::INFINITY, 0f64), |(a, b), &(_, rate)| (a.min(rate), b.max(rate)));
        1.0 - least / most.max(1.0) + f64::from(moves.iter().any(|moved| moved.bottleneck == link.link))
    };
    for (index, link) in greatest(&links, LINKS_SHOWN, interest).into_iter().enumerate() {
        let mut plot = Plot::new(Axis::time(), Axis::linear("Capacity", Unit::BitRate));
        plot.add("90% interval", Ink::nth(0), Mark::Band(link.low.clone(), link.high.clone()));
        let times: Vec<f64> =
            moves.iter().filter(|moved| moved.workload == link.workload).map(|moved| moved.time).collect();
        plot.add(if times.is_empty() { "" } else { "move" }, Ink::nth(1), Mark::Rules(times));
        plot.add("inferred", Ink::nth(0), Mark::Line(link.mean.clone()));
        plot.add("true", Ink::DARK, Mark::Dashed(held(&link.truth)));
        let caption =
            format!("As `{}` inferred it from its probes, with the times at which it moved VMs.", link.workload);
        page.plot(&format!("capacity-{}", index + 1), &format!("Capacity of {}", link.link), caption, &plot)?;
    }
    add_locations(stored, page)
}

fn read_estimates(stored: &Stored) -> Result<Vec<Estimates>> {
    let mut links = Groups::<Estimates>::default();
    let columns = ["time_s", "workload", "link", "mean_bps", "low_bps", "high_bps", "true_bps"];
    stored.each_row("vm_estimates.csv", &columns, |row| {
        let (time, workload, name) = (row.number("time_s")?, row.name("workload")?, row.name("link")?);
        let link = links.of(&format!("{workload}\n{name}"));
        (link.workload, link.link) = (workload.into(), name.into());
        let series = [&mut link.mean, &mut link.low, &mut link.high, &mut link.truth];
        series
            .into_iter()
            .zip(&columns[3..])
            .try_for_each(|(points, column)| row.number(column).map(|rate| points.push((time, rate))))
    })?;
    Ok(links.list.into_iter().map(|(_, link)| link).collect())
}

fn add_locations(stored: &Stored, page: &mut Page) -> Result<()> {
    const MOST_STAYS: usize = 2000;
    let (mut workloads, mut racks) = (Groups::<Vec<(usize, f64, f64)>>::default(), Groups::<()>::default());
    let mut stays = stored.rows("vm_locations.csv", &["workload", "rack", "start_s", "end_s"], |row| {
        Ok((
            row.name("rack")?.to_owned(),
            row.name("workload")?.to_owned(),
            row.number("start_s")?,
            row.number("end_s")?,
        ))
    })?;
    let caption = if stays.len() > MOST_STAYS { format!("The {MOST_STAYS} longest stays: ") } else { String::new() };
    stays = greatest(stays, MOST_STAYS, |(.., start, end)| end - start);
    // So that `rack2` comes before `rack10`.
    stays.sort_by(|a, b| (a.0.len(), &a.0).cmp(&(b.0.len(), &b.0)));
    for (rack, workload, start, end) in &stays {
        workloads.of(workload).push((racks.position(rack), *start, *end));
    }
    let mut plot = Plot::new(Axis::time(), Axis::rows("", racks.list.into_iter().map(|(name, ())| name).collect()));
    let thickness = 0.7 / workloads.list.len() as f64;
    for (index, (name, stays)) in workloads.list.into_iter().enumerate() {
        let bars = stays.into_iter().map(|(rack, start, end)| {
            let top = rack as f64 - 0.35 + thickness * index as f64;
            [(start, top), (end, top + thickness)]
        });
        plot.add(name, Ink::nth(index), Mark::Boxes(bars.collect()));
    }
    page.plot("vm-locations", "Where the VMs were", caption + "A bar while a rack held any of a workload's VMs.", &plot)
}
