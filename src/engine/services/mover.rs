//! Carries out a plan. A container serves from its old machine until its state has arrived and it has started anew.

use std::collections::VecDeque;

use super::monitor::Plan;
use crate::engine::Table;
use crate::engine::access::{Reporting, Sending};
use crate::model::{Bytes, Result, Time};
use crate::policy::containers::Move;
use crate::policy::probe::MigrationSettings;
use crate::workload::Transfer;
use crate::workload::cluster::{Cluster, Placement};

/// The index of every transfer that is a container's state.
pub const COPY: u64 = u64::MAX;

const MOVES: Table = Table {
    name: "container_moves",
    columns: &[
        "workload",
        "plan",
        "container",
        "service",
        "from",
        "to",
        "start_s",
        "end_s",
        "cost_before",
        "cost_after",
    ],
};

#[derive(Default)]
pub struct Mover {
    state: Bytes,
    pause: Time,
    waiting: VecDeque<Move>,
    costs: [f64; 2],
    /// The moves that are under way together, since when, and how many of their copies have not arrived.
    wave: Vec<Move>,
    since: Time,
    copies: usize,
    /// When the wave's containers take over.
    ready: Option<Time>,
    pub plans: u64,
    pub moves: u64,
}

impl Mover {
    pub fn new(settings: &MigrationSettings) -> Self {
        Self { state: settings.state, pause: settings.pause, ..Self::default() }
    }

    pub fn is_idle(&self) -> bool {
        self.wave.is_empty() && self.waiting.is_empty()
    }

    pub fn next_wake(&self) -> Time {
        self.ready.unwrap_or(Time::NEVER)
    }

    pub fn begin(&mut self, plan: Plan) {
        (self.waiting, self.costs) = (plan.moves.into(), plan.costs);
        self.plans += 1;
    }

    pub fn copy_ended(&mut self, now: Time) {
        self.copies -= 1;
        self.ready = (self.copies == 0).then(|| now + self.pause);
    }

    /// Ends the wave if it is ready, and starts the next. Returns whether `placement` has changed.
    pub fn advance(
        &mut self,
        world: &mut (impl Sending + Reporting),
        name: &str,
        cluster: &Cluster,
        placement: &mut Placement,
    ) -> Result<bool> {
        let now = world.now();
        let has_ended = self.ready.take_if(|ready| *ready <= now).is_some();
        for Move { container, from, to } in self.wave.extract_if(.., |_| has_ended) {
            placement.0[container] = to;
            self.moves += 1;
            let names = [
                &*cluster.containers[container].name,
                &cluster.service_of(container).name,
                cluster.node_name(from),
                cluster.node_name(to),
            ];
            let (plan, times) = ([name.into(), self.plans.into()], [self.since.into(), now.into()]);
            world.record_row(
                &MOVES,
                &[&plan[..], &names.map(Into::into), &times, &self.costs.map(Into::into)].concat(),
            )?;
        }
        if self.wave.is_empty() && !self.waiting.is_empty() {
            self.start_wave(world, cluster)?;
        }
        Ok(has_ended)
    }

    /// A move may need the room that an earlier one leaves, and then waits for it.
    fn start_wave(&mut self, world: &mut impl Sending, cluster: &Cluster) -> Result<()> {
        let machine = |node: usize| cluster.nodes[node].machine;
        let waits_for = |step: &Move, earlier: &Move| {
            step.container == earlier.container || machine(step.to) == machine(earlier.from)
        };
        while let Some(step) =
            self.waiting.pop_front_if(|step| !self.wave.iter().any(|earlier| waits_for(step, earlier)))
        {
            self.wave.push(step);
        }
        self.since = world.now();
        if self.state == Bytes::ZERO {
            self.ready = Some(self.since + self.pause);
            return Ok(());
        }
        let coflow = world.open_coflow(format!("move{}", self.moves), 1.0);
        for step in &self.wave {
            let [src, dst] = [step.from, step.to].map(|node| cluster.host_of(machine(node)));
            world.add_transfer(coflow, Transfer::new(COPY, src, dst, self.state, self.since))?;
        }
        self.copies = self.wave.len();
        world.close_coflow(coflow)
    }
}
