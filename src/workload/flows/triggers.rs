//! Flows that start at a given time or when other flows have ended.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use smallvec::SmallVec;

use crate::model::Time;
use crate::workload::{Arrivals, Coflow, Extent, Transfer};

pub struct Connection {
    /// It starts at `Time::NEVER` if it waits for a trigger.
    pub transfer: Transfer,
    pub id: Option<u64>,
    /// The positions of the triggers that its end fires.
    pub fires: SmallVec<[usize; 2]>,
    pub line: usize,
}

/// Which of its waiting flows a trigger starts.
#[derive(Clone, Copy)]
pub enum Firing {
    /// All of them, once it has been fired this many more times.
    AllAfter(u64),
    /// The next one, whenever it is fired.
    OneEachTime,
}

#[derive(Clone)]
pub struct Trigger {
    firing: Firing,
    waiting: VecDeque<usize>,
}

impl Trigger {
    pub fn new(firing: Firing, waiting: Vec<usize>) -> Self {
        Self { firing, waiting: waiting.into() }
    }

    /// The positions of the flows that start now.
    fn fire(&mut self) -> impl Iterator<Item = usize> {
        let released = match &mut self.firing {
            Firing::AllAfter(left @ 2..) => {
                *left -= 1;
                0
            }
            Firing::AllAfter(_) => self.waiting.len(),
            Firing::OneEachTime => self.waiting.len().min(1),
        };
        self.waiting.drain(..released)
    }
}

pub struct Matrix {
    connections: Vec<Connection>,
    triggers: Vec<Trigger>,
    /// The flows whose start is known, earliest first and then in the order of the file.
    due: BinaryHeap<Reverse<(Time, usize)>>,
    extent: Extent,
}

impl Matrix {
    pub fn new(connections: Vec<Connection>, triggers: Vec<Trigger>) -> Self {
        let (mut due, mut extent) = (BinaryHeap::new(), Extent::default());
        for (position, Connection { transfer, .. }) in connections.iter().enumerate() {
            let start = Some(transfer.start).filter(|&start| start != Time::NEVER);
            due.extend(start.map(|start| Reverse((start, position))));
            extent.add(1, transfer.bytes(), start.unwrap_or_default());
        }
        Self { connections, triggers, due, extent }
    }

    /// The first flow that would still be waiting after all the others had ended, in whatever order.
    pub fn first_stranded(&self) -> Option<&Connection> {
        let mut triggers = self.triggers.clone();
        let mut started: Vec<usize> = self.due.iter().map(|&Reverse((_, position))| position).collect();
        while let Some(position) = started.pop() {
            self.connections[position].fires.iter().for_each(|&trigger| started.extend(triggers[trigger].fire()));
        }
        let first = triggers.iter().filter_map(|trigger| trigger.waiting.front()).min()?;
        Some(&self.connections[*first])
    }
}

impl Arrivals for Matrix {
    fn extent(&self) -> Extent {
        self.extent
    }

    fn next_arrival(&mut self) -> Option<Time> {
        self.due.peek().map(|&Reverse((start, _))| start)
    }

    fn take(&mut self) -> Option<Coflow> {
        let Reverse((start, position)) = self.due.pop()?;
        let Connection { transfer, id, .. } = self.connections[position];
        Some(Coflow::new(id.unwrap_or(transfer.index), [Transfer { start, ..transfer }]))
    }

    fn transfer_ended(&mut self, index: u64, now: Time) {
        for &trigger in &self.connections[index as usize].fires {
            self.due.extend(self.triggers[trigger].fire().map(|position| Reverse((now, position))));
        }
    }

    fn has_dependencies(&self) -> bool {
        !self.triggers.is_empty()
    }
}
