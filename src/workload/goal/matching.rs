//! Pairs each send with a `recv`, in the order in which they start, as MPI does.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::schedule::{Action, Schedule, Step};
use crate::workload::graph::Rank;

/// A sender, a receiver and a tag.
type Envelope = (Rank, Rank, u64);

/// Steps are known by their positions.
pub struct Matching {
    /// By rank: the sends to it that no `recv` has taken, and its that have none.
    unmatched: Vec<[VecDeque<usize>; 2]>,
    /// How many more sends there are than `recv`s that name them. A wildcard takes only those: a schedule has lost the
    /// communicators that kept it from taking a collective's message.
    spare: FxHashMap<Envelope, i64>,
}

/// `None` for a wildcard or a `calc`.
fn envelope(step: &Step) -> Option<Envelope> {
    match step.action {
        Action::Send { to, tag, .. } => Some((step.rank, to, tag)),
        Action::Receive { from, tag } => Some((from?, step.rank, tag?)),
        Action::Compute { .. } => None,
    }
}

impl Matching {
    pub fn new(schedule: &Schedule) -> Self {
        let mut spare = FxHashMap::default();
        for (step, envelope) in schedule.steps.iter().filter_map(|step| Some((step, envelope(step)?))) {
            *spare.entry(envelope).or_default() += if let Action::Send { .. } = step.action { 1 } else { -1 };
        }
        spare.retain(|_, count| *count > 0);
        Self { unmatched: vec![Default::default(); schedule.ranks as usize], spare }
    }

    /// Notes that a send or a `recv` starts, and returns its partner if that has started.
    pub fn start(&mut self, steps: &[Step], position: usize) -> Option<usize> {
        let step = &steps[position];
        let (rank, side) = if let Action::Send { to, .. } = step.action { (to, 0) } else { (step.rank, 1) };
        let mut takes = |send: &Step, receive: &Step| {
            let mut take_spare = || {
                let left = envelope(send).and_then(|sent| self.spare.get_mut(&sent)).filter(|left| **left > 0);
                left.map(|left| *left -= 1).is_some()
            };
            receive.accepts(send) && (envelope(receive).is_some() || take_spare())
        };
        let waiting = &mut self.unmatched[rank as usize];
        let mut others = waiting[1 - side].iter().map(|&other| &steps[other]);
        let found = others.position(|other| if side == 0 { takes(step, other) } else { takes(other, step) });
        waiting[side].extend(found.is_none().then_some(position));
        waiting[1 - side].remove(found?)
    }

    pub fn unreceived(&self) -> Vec<usize> {
        self.unmatched.iter().flat_map(|[sends, _]| sends).copied().collect()
    }
}
