//! `fifo`, `sjf`, `ece` and `ece2`: the best task on the best free host, each by a ranking of its own.

use std::collections::BTreeSet;

use super::{Dispatcher, Locality, Round, Task, Worker};
use crate::model::{Error, Result};
use crate::topology::Topology;

pub struct Ranked {
    /// Least first; ties go to the older task.
    rank: fn(&Task) -> u64,
    /// Greatest first; ties go to the first host.
    merit: fn(&Worker, &Topology) -> Result<f64>,
    queue: BTreeSet<(u64, u64)>,
}

pub fn fifo() -> Ranked {
    Ranked { rank: |_| 0, merit: |_, _| Ok(0.0), queue: BTreeSet::new() }
}

// The bits of a number that is not negative sort as the number does.
pub fn sjf() -> Ranked {
    Ranked { rank: |task| task.job_work().to_bits(), ..fifo() }
}

pub fn ece2() -> Ranked {
    Ranked { rank: |task| !task.work().to_bits(), merit: gflops, ..fifo() }
}

pub fn ece() -> Ranked {
    Ranked { merit: |host, topology| Ok(gflops(host, topology)? / busy_watts(host, topology)?), ..ece2() }
}

fn gflops(host: &Worker, topology: &Topology) -> Result<f64> {
    host.gflops().ok_or_else(|| lacks(host, topology, "gflops"))
}

pub fn busy_watts(host: &Worker, topology: &Topology) -> Result<f64> {
    host.busy_watts().ok_or_else(|| lacks(host, topology, "busy_power"))
}

fn lacks(host: &Worker, topology: &Topology, key: &str) -> Error {
    Error::input(format!("it ranks hosts by `{key}`, which {} does not have", topology.name(host.id().node())))
        .with_help("set it in a `[hosts.NAME]` table, or give that host `slots = 0`")
        .at_root_key("policy.dispatcher")
}

impl Dispatcher for Ranked {
    fn dispatch(&mut self, round: &mut Round) -> Result<()> {
        self.queue.extend(round.newly_waiting().map(|task| ((self.rank)(task), task.id())));
        let (waiting, mut served) = (round.waiting, Vec::new());
        round.serve(self.queue.iter().filter_map(|(_, id)| waiting.get(id)), |round, task| {
            let mut best = None;
            for host in round.free_for(task, Locality::Anywhere) {
                let merit = (self.merit)(host, round.topology())?;
                if best.is_none_or(|(most, _)| merit > most) {
                    best = Some((merit, host.id()));
                }
            }
            served.extend(best.map(|_| ((self.rank)(task), task.id())));
            Ok(best.map(|(_, host)| host))
        })?;
        for key in served {
            self.queue.remove(&key);
        }
        Ok(())
    }
}
