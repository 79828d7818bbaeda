//! What the files that a sweep has kept show across its rows: slowdown by size, distributions, and queues.

use std::str::FromStr;

use super::plot::{Axis, Ink, Mark, Plot, Point, Unit, cumulative};
use super::stored::{Cells, Stored};
use super::{Page, traces};
use crate::model::statistics::{Sorted, margin, mean};
use crate::model::{Bytes, Error, Result};
use crate::results::compare::Row;
use crate::results::terminal::count;

/// How the flows of a sweep are drawn.
#[derive(clap::Args, Clone, Debug)]
pub struct Figures {
    /// Of a sweep that kept its flows: the percentile of slowdown to draw against size
    #[arg(long, value_name = "P", default_value = "99", value_parser = percentile)]
    percentile: f64,
    /// How many ranges of size, with equal counts of flows; or their bounds, as in 10kB,100kB,1MB
    #[arg(long, value_name = "N|SIZES", default_value = "10")]
    bins: Bins,
    /// Draw only the flows of this workload
    #[arg(long, value_name = "NAME")]
    workload: Option<String>,
}

fn percentile(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|percent| (0.0..=100.0).contains(percent))
        .ok_or("write a number from 0 to 100, such as 99.9")
}

#[derive(Clone, Debug)]
enum Bins {
    Equal(usize),
    /// Where each but the first begins.
    From(Vec<f64>),
}

impl FromStr for Bins {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Ok(count @ 1..=1000) = text.parse() {
            return Ok(Self::Equal(count));
        }
        let bounds = text.split(',').map(|size| size.trim().parse().map(Bytes::as_f64)).collect::<Result<Vec<_>>>()?;
        if bounds.is_sorted() { Ok(Self::From(bounds)) } else { Err(Error::input("the sizes must rise")) }
    }
}

struct Flow {
    size: f64,
    time: f64,
    slowdown: f64,
}

/// A row's name, and the finished flows of each of its seeds.
type Line = (String, Vec<Vec<Flow>>);

pub fn add(stored: &Stored, rows: &[Row], figures: &Figures, page: &mut Page) -> Result<()> {
    if rows.iter().any(|row| row.folders.is_empty()) {
        page.notes
            .push("For slowdown by size, distributions and queues, compare again with --keep flows,trace.".into());
        return Ok(());
    }
    if rows.len() > Ink::DISTINCT {
        page.notes.push(format!("The plots of flows and queues show the first {} rows.", Ink::DISTINCT));
    }
    let rows = &rows[..rows.len().min(Ink::DISTINCT)];
    add_flows(stored, rows, figures, page)?;
    let mut queues = Plot::new(Axis::time(), Axis::linear("Queue", Unit::Bytes));
    for (index, row) in rows.iter().enumerate() {
        if let Some((port, points)) = traces::fullest_queue(&Stored::new(&stored.path(&row.folders[0])))? {
            queues.add(format!("{}: {port}", row.values.join(", ")), Ink::nth(index), Mark::Line(points));
        }
    }
    page.plot("queues", "Queues over time", "The port with the longest queue in each row's first run.", &queues)
}

fn add_flows(stored: &Stored, rows: &[Row], figures: &Figures, page: &mut Page) -> Result<()> {
    let (mut unfinished, mut workloads) = (0, std::collections::BTreeSet::new());
    let mut read = |folder: &String| {
        let mut flows = Vec::new();
        stored.each_row(
            &format!("{folder}/flows.csv"),
            &["workload", "bytes", "end_s", "fct_s", "slowdown"],
            |row| {
                let workload = row.name("workload")?;
                workloads.extend((!workloads.contains(workload)).then(|| workload.to_owned()));
                if figures.workload.as_ref().is_none_or(|wanted| wanted == workload) {
                    unfinished += u64::from(row.text("end_s").is_empty());
                    let (size, done) =
                        (row.number("bytes")?, row.number_if_any("fct_s")?.zip(row.number_if_any("slowdown")?));
                    flows.extend(done.map(|(time, slowdown)| Flow { size, time, slowdown }));
                }
                Ok(())
            },
        )?;
        Ok(flows)
    };
    let lines =
        rows.iter().map(|row| Ok((row.values.join(", "), row.folders.iter().map(&mut read).collect::<Result<_>>()?)));
    let lines: Vec<Line> = lines.collect::<Result<_>>()?;
    if let Some(name) = figures.workload.as_ref().filter(|&name| !workloads.contains(name)) {
        return Err(Error::unknown("workload", name, workloads.iter().map(String::as_str)).at_key("--workload"));
    }
    let left_out = if unfinished > 0 {
        format!(" {} flows did not finish, and are left out.", count(unfinished))
    } else {
        String::new()
    };
    let seeds = match rows[0].folders.len() {
        1 => "One seed.".into(),
        seeds => format!("Means of {seeds} seeds, with 95% confidence intervals."),
    };
    let caption = format!(
        "Completion time over the time alone. A point stands at the median size of its range. {seeds}{left_out}"
    );
    page.plot("slowdown", "Slowdown by flow size", caption, &slowdown(&lines, figures))?;
    let distribution = |axis, value: fn(&Flow) -> f64| {
        let curves = lines.iter().map(|(name, runs)| (name, cumulative(runs.iter().flatten().map(value))));
        Plot::new(axis, Axis::linear("Flows", Unit::Share)).with_lines(curves)
    };
    let caption = format!("The flows of all seeds together.{left_out}");
    let times = distribution(Axis::log("Flow completion time", Unit::Seconds), |flow| flow.time);
    page.plot("flow-times", "Flow completion times", &caption, &times)?;
    page.plot(
        "flow-slowdowns",
        "Slowdowns",
        caption,
        &distribution(Axis::log("Slowdown", Unit::Plain), |flow| flow.slowdown),
    )
}

fn slowdown(lines: &[Line], figures: &Figures) -> Plot {
    let sizes: Sorted = lines.iter().flat_map(|(_, runs)| runs).flatten().map(|flow| flow.size).collect();
    let bounds = match &figures.bins {
        Bins::From(bounds) => bounds.clone(),
        Bins::Equal(bins) => (1..*bins).filter_map(|bin| sizes.percentile_below(bin as f64 / *bins as f64)).collect(),
    };
    let bin_of = |size: f64| bounds.partition_point(|&bound| bound <= size);
    let title = format!("Slowdown, p{}", figures.percentile);
    let mut plot = Plot::new(Axis::log("Flow size", Unit::Bytes), Axis::log(title, Unit::Plain));
    for (index, (name, runs)) in lines.iter().enumerate() {
        let (mut means, mut whiskers): (Vec<Point>, _) = (Vec::new(), Vec::new());
        for alike in sizes.values().chunk_by(|&a, &b| bin_of(a) == bin_of(b)) {
            let (size, within) = (alike[alike.len() / 2], alike[0]..=alike[alike.len() - 1]);
            let of_run = |flows: &Vec<Flow>| {
                let slowdowns: Sorted =
                    flows.iter().filter(|flow| within.contains(&flow.size)).map(|flow| flow.slowdown).collect();
                slowdowns.percentile(figures.percentile / 100.0)
            };
            let values: Vec<f64> = runs.iter().filter_map(of_run).collect();
            let Some(mean) = mean(&values) else { continue };
            means.push((size, mean));
            // No flow is faster than it is alone.
            whiskers.extend(margin(&values).map(|by| vec![(size, (mean - by).max(mean.min(1.0))), (size, mean + by)]));
        }
        plot.add("", Ink::nth(index), Mark::Strokes(whiskers));
        plot.add(name, Ink::nth(index), Mark::Line(means.clone()));
        plot.add("", Ink::nth(index), Mark::Dots(means));
    }
    plot
}
