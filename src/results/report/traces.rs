//! Throughput, queues and congestion windows over time, from `--trace`.

use super::Page;
use super::plot::{Axis, Plot, Point, Unit};
use super::stored::{Cells, Groups, Stored, greatest};
use crate::model::Result;

const SHOWN: usize = 4;

/// The samples of one link. While it is idle it has one sample of zeros, and then none.
#[derive(Default)]
struct Samples {
    rates: Vec<Point>,
    queues: Vec<Point>,
    /// In any unit.
    carried: f64,
}

pub fn add(stored: &Stored, page: &mut Page) -> Result<()> {
    if !stored.has("trace-links.csv") {
        page.notes.push("For throughput, queues and windows over time, run again with --trace.".into());
        return Ok(());
    }
    let (links, interval) = read(stored)?;
    let busiest = greatest(&links.list, SHOWN, |(_, link)| link.carried);
    let lines = busiest.into_iter().map(|(name, link)| (name, intervals(&link.rates, interval)));
    let caption = "The links that carried the most, as means over each sampling interval.";
    page.plot("throughput", "Throughput over time", caption, &throughput().with_lines(lines))?;

    let queued = links.list.iter().filter(|(_, link)| peak(&link.queues) > 0.0);
    let fullest = greatest(queued, SHOWN, |(_, link)| peak(&link.queues));
    let lines = fullest.into_iter().map(|(name, link)| (name, instants(&link.queues, interval)));
    let plot = Plot::new(Axis::time(), Axis::linear("Queue", Unit::Bytes)).with_lines(lines);
    page.plot("queues", "Queues over time", "The ports with the longest queues, at each sample.", &plot)?;
    if links.list.iter().all(|(_, link)| link.queues.is_empty()) {
        page.notes.push("This trace has no queues or windows. For those, run with --mode packet --trace.".into());
        return Ok(());
    }
    add_windows(stored, page)
}

/// Each link's samples, and the longest time that one stands for.
fn read(stored: &Stored) -> Result<(Groups<Samples>, f64)> {
    let (mut links, mut times, mut is_even) = (Groups::<Samples>::default(), vec![0.0], true);
    stored.each_row("trace-links.csv", &["time_s", "from", "to", "throughput_bps", "queue_bytes"], |row| {
        let (ends, cable) = ([row.name("from")?, row.name("to")?].join("→"), row.text("cable"));
        let (time, link) =
            (row.number("time_s")?, links.of(&if cable.is_empty() { ends } else { format!("{ends}#{cable}") }));
        times.extend((times.last() != Some(&time)).then_some(time));
        let (rate, queue) = (row.number("throughput_bps")?, row.number_if_any("queue_bytes")?);
        let interval = row.number_if_any("interval_s")?;
        // Format 1 has no such column, and one interval throughout.
        is_even &= interval.is_none();
        let last_time = link.rates.last().map_or(0.0, |last| last.0);
        if let Some(idle_until) =
            interval.map(|interval| time - interval).filter(|&start| start > last_time * (1.0 + 1e-9))
        {
            link.rates.push((idle_until, 0.0));
            link.queues.extend(queue.map(|_| (idle_until, 0.0)));
        }
        link.rates.push((time, rate));
        link.queues.extend(queue.map(|queue| (time, queue)));
        link.carried += rate * interval.unwrap_or(1.0);
        Ok(())
    })?;
    // The last sample is at the end of the run, and so comes early.
    let gaps = times.windows(2).map(|pair| pair[1] - pair[0]).take(times.len().saturating_sub(2).max(1));
    let interval = gaps.filter(|_| is_even).fold(f64::INFINITY, f64::min);
    Ok((links, interval))
}

/// The port with the longest queue in a trace, and that queue over time.
pub fn fullest_queue(stored: &Stored) -> Result<Option<(String, Vec<Point>)>> {
    let (links, interval) = read(stored)?;
    let fullest = greatest(links.list, 1, |(_, link)| peak(&link.queues)).pop();
    Ok(fullest.filter(|(_, link)| !link.queues.is_empty()).map(|(name, link)| (name, instants(&link.queues, interval))))
}

fn peak(samples: &[Point]) -> f64 {
    samples.iter().map(|sample| sample.1).fold(0.0, f64::max)
}

fn add_windows(stored: &Stored, page: &mut Page) -> Result<()> {
    let mut flows = Groups::<Vec<Point>>::default();
    stored.each_row("trace-flows.csv", &["time_s", "id", "cwnd_bytes"], |row| {
        if let Some(window) = row.number_if_any("cwnd_bytes")? {
            flows.of(row.text("id")).push((row.number("time_s")?, window));
        }
        Ok(())
    })?;
    let longest = greatest(flows.list, SHOWN, |(_, samples)| samples.len() as f64);
    let plot = Plot::new(Axis::time(), Axis::linear("Congestion window", Unit::Bytes))
        .with_lines(longest.into_iter().map(|(id, samples)| (format!("flow {id}"), samples)));
    page.plot("windows", "Congestion windows", "The flows that ran the longest, at each sample.", &plot)
}

pub fn throughput() -> Plot {
    Plot::new(Axis::time(), Axis::linear("Throughput", Unit::BitRate))
}

/// A staircase of means, each given at the end of its interval. After a zero, samples may be missing.
pub fn intervals(samples: &[Point], interval: f64) -> Vec<Point> {
    let mut points: Vec<Point> = vec![(0.0, 0.0)];
    for &(end, mean) in samples {
        let (last_end, last_mean) = points[points.len() - 1];
        let start = if last_mean == 0.0 { last_end.max(end - interval) } else { last_end };
        points.extend([(start, last_mean), (start, mean), (end, mean)]);
    }
    points
}

/// A line through readings, which stays at zero where samples are missing.
fn instants(samples: &[Point], interval: f64) -> Vec<Point> {
    let mut points: Vec<Point> = vec![(0.0, 0.0)];
    for &(time, value) in samples {
        let (last_time, last_value) = points[points.len() - 1];
        points.extend((last_value == 0.0).then(|| (last_time.max(time - interval), 0.0)));
        points.push((time, value));
    }
    points
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_is_idle_where_its_samples_are_missing() {
        let steps = intervals(&[(1.0, 8.0), (2.0, 0.0), (9.0, 4.0), (9.5, 2.0)], 1.0);
        let carried: f64 = steps.windows(2).map(|pair| (pair[1].0 - pair[0].0) * pair[0].1).sum();
        assert_eq!(carried, 8.0 + 4.0 + 1.0);
        assert!(steps.contains(&(8.0, 0.0)));
    }
}
