//! How long flows, coflows and jobs took.

use super::Page;
use super::plot::{Axis, Ink, Mark, Plot, Unit, cumulative};
use super::stored::{Cells, Groups, Stored, greatest};
use crate::model::Result;
use crate::results::terminal::{count, size_range};
use crate::results::{SizeClass, Summary};

const MOST_ON_TIMELINE: usize = 200;

struct Coflow {
    id: String,
    arrival: f64,
    /// The end of the run, if it did not finish.
    end: f64,
    is_finished: bool,
    bound: f64,
}

pub fn add(stored: &Stored, summary: &Summary, page: &mut Page) -> Result<()> {
    let (plot, caption) = distribution(stored, "flows.csv", "fct_s", "Flow")?;
    page.plot("flow-times", "Flow completion times", caption, &plot)?;
    if summary.coflows.times.count != summary.flows.count {
        add_coflows(stored, summary.elapsed_s, page)?;
    }
    if summary.slowdown.len() > 1 {
        let caption = "A flow's completion time over its time alone on the network.";
        page.plot("slowdown", "Slowdown by flow size", caption, &slowdown(&summary.slowdown))?;
    }
    let (plot, caption) = distribution(stored, "jobs.csv", "completion_s", "Job")?;
    page.plot("job-times", "Job completion times", caption, &plot)
}

/// A line for each workload, or one for all if they are too many to tell apart; and the caption.
fn distribution(stored: &Stored, file: &str, column: &str, what: &str) -> Result<(Plot, String)> {
    let (mut workloads, mut unfinished) = (Groups::<Vec<f64>>::default(), 0);
    stored.each_row(file, &["workload", column], |row| {
        match row.number_if_any(column)? {
            Some(time) => workloads.of(row.name("workload")?).push(time),
            None => unfinished += 1,
        }
        Ok(())
    })?;
    let mut lines = workloads.list;
    if lines.len() > Ink::DISTINCT {
        lines = vec![("all workloads".into(), lines.into_iter().flat_map(|(_, times)| times).collect())];
    }
    let finished: usize = lines.iter().map(|(_, times)| times.len()).sum();
    let left_out = if unfinished > 0 { format!("; {} more did not", count(unfinished)) } else { String::new() };
    let caption =
        format!("The share done within each time, of the {} that finished{left_out}.", count(finished as u64));
    let times = Axis::log(format!("{what} completion time"), Unit::Seconds);
    let plot = Plot::new(times, Axis::linear(format!("{what}s"), Unit::Share));
    Ok((plot.with_lines(lines.into_iter().map(|(name, times)| (name, cumulative(times)))), caption))
}

fn add_coflows(stored: &Stored, elapsed: f64, page: &mut Page) -> Result<()> {
    let coflows = stored.rows("coflows.csv", &["id", "arrival_s", "end_s", "bound_s"], |row| {
        let (arrival, end, bound) = (row.number("arrival_s")?, row.number_if_any("end_s")?, row.number("bound_s")?);
        Ok(Coflow {
            id: row.text("id").into(),
            arrival,
            end: end.unwrap_or(elapsed),
            is_finished: end.is_some(),
            bound,
        })
    })?;
    let (mut plot, caption) = distribution(stored, "coflows.csv", "cct_s", "Coflow")?;
    let bounds = coflows.iter().filter(|coflow| coflow.is_finished).map(|coflow| coflow.bound);
    plot.add("each alone on the network", Ink::DARK, Mark::Dashed(cumulative(bounds)));
    page.plot("coflow-times", "Coflow completion times", caption, &plot)?;

    let mut shown = greatest(&coflows, MOST_ON_TIMELINE, |coflow| coflow.end - coflow.arrival);
    shown.sort_by(|a, b| a.arrival.total_cmp(&b.arrival));
    let which = if shown.len() < coflows.len() {
        format!("The {} longest of {} coflows", shown.len(), count(coflows.len() as u64))
    } else {
        "Each coflow".into()
    };
    page.plot(
        "coflow-timeline",
        "Coflow timeline",
        format!("{which}, from its arrival to its last byte."),
        &timeline(&shown),
    )
}

fn timeline(coflows: &[&Coflow]) -> Plot {
    let (mut alone, mut delayed, mut unfinished) = (Vec::new(), Vec::new(), Vec::new());
    for (row, coflow) in coflows.iter().enumerate() {
        let bar = |from, to| [(from, row as f64 - 0.4), (to, row as f64 + 0.4)];
        let earliest = coflow.end.min(coflow.arrival + coflow.bound);
        if coflow.is_finished {
            alone.push(bar(coflow.arrival, earliest));
            // Any bar is drawn wide enough to see, so a trifling delay gets none.
            delayed.extend((coflow.end - earliest > coflow.bound * 0.01).then(|| bar(earliest, coflow.end)));
        } else {
            unfinished.push(bar(coflow.arrival, coflow.end));
        }
    }
    let names = coflows.iter().map(|coflow| coflow.id.clone()).collect();
    let mut plot = Plot::new(Axis::time(), Axis::rows("Coflow", names));
    let kinds =
        [("delay", Ink::nth(1), delayed), ("time alone", Ink::nth(0), alone), ("unfinished", Ink::GREY, unfinished)];
    for (label, ink, bars) in kinds.into_iter().filter(|(.., bars)| !bars.is_empty()) {
        plot.add(label, ink, Mark::Boxes(bars));
    }
    plot
}

fn slowdown(classes: &[SizeClass]) -> Plot {
    let names = classes.iter().map(|class| size_range(class.from_bytes, class.below_bytes)).collect();
    let of = |statistic: fn(&SizeClass) -> f64| classes.iter().map(|class| Some(statistic(class))).collect();
    let series = [("median", of(|class| class.p50)), ("99th percentile", of(|class| class.p99))];
    Plot::bars(Axis::linear("Slowdown (times)", Unit::Plain), names, &series)
}
