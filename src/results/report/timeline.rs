//! What each rank of a training job did, and when.

use super::Page;
use super::plot::{Axis, Ink, Mark, Plot, Point};
use super::stored::{Cells, Groups, Stored};
use crate::model::Result;

const PHASES: [(&str, &str); 3] =
    [("forward", "forward"), ("backward", "backward"), ("gradients", "waiting for gradients")];
const MOST_JOBS: usize = 4;
const MOST_ROWS: usize = 32;
const MOST_ITERATIONS: f64 = 3.0;
/// The share of a bar that is left out, so that passes of one kind can be told apart.
const JOINT: f64 = 0.06;

struct Bar {
    rank: u64,
    phase: usize,
    start: f64,
    end: f64,
}

pub fn add(stored: &Stored, page: &mut Page) -> Result<()> {
    let mut jobs = Groups::<Vec<Bar>>::default();
    stored.each_row("timeline.csv", &["workload", "rank", "iteration", "phase", "start_s", "end_s"], |row| {
        let phase = PHASES.iter().position(|(name, _)| *name == row.text("phase"));
        if let Some(phase) = phase.filter(|_| row.number("iteration").is_ok_and(|number| number < MOST_ITERATIONS)) {
            let (rank, start, end) = (row.get("rank")?.whole()?, row.number("start_s")?, row.number("end_s")?);
            jobs.of(row.name("workload")?).push(Bar { rank, phase, start, end });
        }
        Ok(())
    })?;
    if jobs.list.len() > MOST_JOBS {
        page.notes.push(format!("Only {MOST_JOBS} jobs have their timeline drawn; timeline.csv has them all."));
    }
    for (number, (name, bars)) in jobs.list.iter().take(MOST_JOBS).enumerate() {
        let mut ranks: Vec<u64> = bars.iter().map(|bar| bar.rank).collect();
        ranks.sort_unstable();
        ranks.dedup();
        let every = ranks.len().div_ceil(MOST_ROWS);
        let shown: Vec<u64> = ranks.into_iter().step_by(every).collect();
        let mut plot = Plot::new(Axis::time(), Axis::rows("Rank", shown.iter().map(u64::to_string).collect()));
        for (phase, (_, label)) in PHASES.into_iter().enumerate() {
            let boxes: Vec<_> =
                bars.iter().filter(|bar| bar.phase == phase).filter_map(|bar| bar.corners(&shown)).collect();
            if !boxes.is_empty() {
                plot.add(label, Ink::nth(phase), Mark::Boxes(boxes));
            }
        }
        let thinned = if every > 1 { format!(" One rank in {every} is shown.") } else { String::new() };
        let caption = format!(
            "Up to {MOST_ITERATIONS} iterations. A pass includes its exchanges within the stage, and a gap is a wait for another stage.{thinned}"
        );
        page.plot(&format!("timeline-{}", number + 1), &format!("The ranks of {name}"), caption, &plot)?;
    }
    Ok(())
}

impl Bar {
    fn corners(&self, shown: &[u64]) -> Option<[Point; 2]> {
        let row = shown.binary_search(&self.rank).ok()? as f64;
        Some([(self.start, row - 0.4), (self.end - JOINT * (self.end - self.start), row + 0.4)])
    }
}
