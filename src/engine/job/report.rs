//! `ranks.csv`, `iterations.csv`, `timeline.csv`, and a job's figures in the summary.

use crate::engine::Table;
use crate::engine::access::Reporting;
use crate::model::{HostId, Result};
use crate::workload::Layout;
use crate::workload::graph::{Event, Rank};

const RANKS: Table = Table { name: "ranks", columns: &["workload", "rank", "host"] };
const ITERATIONS: Table =
    Table { name: "iterations", columns: &["workload", "iteration", "start_s", "end_s", "exposed_s"] };
const TIMELINE: Table =
    Table { name: "timeline", columns: &["workload", "rank", "iteration", "phase", "microbatch", "start_s", "end_s"] };

pub fn ranks(workload: &str, layout: &Layout, hosts: &[HostId], world: &mut impl Reporting) -> Result<()> {
    let topology = world.topology().clone();
    (0..layout.ranks as Rank).try_for_each(|rank| {
        world.record_row(
            &RANKS,
            &[workload.into(), rank.into(), topology.name(hosts[layout.seat_of(rank)].node()).into()],
        )
    })
}

pub fn event(workload: &str, event: Event, world: &mut impl Reporting) -> Result<()> {
    match event {
        Event::Job { start, end } => world.record_job(start, end),
        Event::Iteration { number, start, end, exposed } => {
            world.record_row(&ITERATIONS, &[workload.into(), number.into(), start.into(), end.into(), exposed.into()])
        }
        Event::Phase { rank, iteration, name, microbatch, start, end } => {
            let cells = [
                workload.into(),
                rank.into(),
                iteration.into(),
                name.into(),
                microbatch.into(),
                start.into(),
                end.into(),
            ];
            world.record_row(&TIMELINE, &cells)
        }
        Event::Figure { key, value, text } => {
            world.report(key, value.into(), text);
            Ok(())
        }
    }
}
