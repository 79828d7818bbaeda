//! The queues of a port that chooses what to send: strict classes, in each of which flows may take turns.
//!
//! A whole train counts as waiting from when its first segment comes.

use super::constants::RIVAL_STAY;
use super::meter::Meter;
use super::train::{Forecast, Train};
use crate::fabric::flow::moment::Moment;
use crate::model::numbers::{larger, smaller};
use crate::model::{FlowId, Treatment};

struct FlowQueue {
    flow: FlowId,
    waiting: f64,
    is_followed: bool,
}

#[derive(Default)]
struct Class {
    backlog: f64,
    served: f64,
    /// In a fair queue, what each flow has waiting, the most first.
    flows: Vec<FlowQueue>,
}

#[derive(Default)]
pub struct Classes {
    pub is_fair: bool,
    /// What a flow sends in its turn, and the largest packet, which nothing overtakes once it has begun.
    turn: f64,
    largest_packet: f64,
    /// The size of the packets of the last train.
    packet: f64,
    classes: [Class; Treatment::CLASSES],
}

impl Class {
    fn serve(&mut self, amount: f64) {
        (self.backlog, self.served) = (self.backlog - amount, self.served + amount);
        // Each flow gets the same, and one that runs empty leaves the rest to the others.
        let mut left = amount;
        while let Some(&FlowQueue { waiting: shortest, .. }) = self.flows.last()
            && (self.backlog <= 0.0 || shortest * self.flows.len() as f64 <= left)
        {
            left -= shortest;
            self.flows.pop();
        }
        let each = left / self.flows.len() as f64;
        self.flows.iter_mut().for_each(|queue| queue.waiting -= each);
    }

    fn take_queue(&mut self, flow: FlowId) -> f64 {
        self.flows.iter().position(|queue| queue.flow == flow).map_or(0.0, |place| self.flows.remove(place).waiting)
    }

    fn put_queue(&mut self, train: &Train, waiting: f64) {
        self.flows.insert(
            self.flows.partition_point(|queue| queue.waiting > waiting),
            FlowQueue { flow: train.flow, waiting, is_followed: train.is_followed },
        );
    }
}

impl Classes {
    pub fn new(is_fair: bool, turn: f64, largest_packet: f64) -> Self {
        Self { is_fair, turn, largest_packet, ..Self::default() }
    }

    pub fn backlog(&self) -> f64 {
        self.above(Treatment::CLASSES as u8)
    }

    /// What waits in the classes that go before `class`.
    pub fn above(&self, class: u8) -> f64 {
        self.classes[..class.into()].iter().map(|class| class.backlog).sum()
    }

    /// What is left of the packet on the wire, if that is one which a newcomer to `class` would otherwise pass.
    pub fn rest_of_packet(&self, class: u8, flow: Option<FlowId>) -> f64 {
        let rivals = self.classes[usize::from(class)].flows.iter().filter(|queue| Some(queue.flow) != flow);
        let passed = self.backlog() - self.above(class + 1) + rivals.map(|queue| queue.waiting).sum::<f64>();
        if self.above(class) > 0.0 { 0.0 } else { smaller(passed, self.packet) / 2.0 }
    }

    pub fn served(&self, class: u8) -> f64 {
        self.classes[usize::from(class)].served
    }

    pub fn catch_up(&mut self, now: Moment, rate: f64, meter: &mut Meter) {
        let budget = rate * (now - meter.since);
        meter.follow(self.backlog(), -rate, now);
        self.serve(budget);
    }

    pub fn serve(&mut self, mut budget: f64) {
        for class in self.classes.iter_mut().filter(|class| class.backlog > 0.0) {
            let amount = smaller(budget, class.backlog);
            class.serve(amount);
            budget -= amount;
        }
    }

    pub fn forecast(&self, rate: f64, train: &Train) -> Forecast {
        let (class, above) = (&self.classes[usize::from(train.class)], self.above(train.class));
        let own = class.flows.iter().find(|queue| queue.flow == train.flow).map_or(0.0, |queue| queue.waiting);
        // A rival that waits and has more to send will still be there at its next turns.
        let rivals = || class.flows.iter().filter(|queue| queue.flow != train.flow);
        let others =
            || rivals().map(|queue| if queue.is_followed { RIVAL_STAY * queue.waiting } else { queue.waiting });
        // What the class sends until `bytes` of the train have left.
        let until = |bytes: f64| match self.is_fair {
            true => own + bytes + others().map(|waiting| smaller(waiting, larger(own + bytes, self.turn))).sum::<f64>(),
            false => class.backlog + bytes,
        };
        let (bytes, sent_meanwhile) = (train.bytes(), rate * train.span);
        let queue = [class.backlog + train.first(), class.backlog + bytes - larger(sent_meanwhile - above, 0.0)];
        Forecast {
            before_first: above + until(train.first()),
            before_last: larger(above + until(bytes) - sent_meanwhile, train.last),
            queue,
        }
    }

    /// Whether another flow would lose in place of this train, as a fair queue drops from its longest flow.
    pub fn spares(&self, train: &Train) -> bool {
        let flows = &self.classes[usize::from(train.class)].flows;
        let own = flows.iter().find(|queue| queue.flow == train.flow).map_or(0.0, |queue| queue.waiting);
        flows.first().is_some_and(|longest| own + train.bytes() < longest.waiting)
    }

    pub fn admit(&mut self, train: &Train) {
        self.packet = smaller(larger(train.burst, train.full), self.largest_packet);
        let class = &mut self.classes[usize::from(train.class)];
        class.backlog += train.bytes();
        if self.is_fair {
            let waiting = class.take_queue(train.flow);
            class.put_queue(train, waiting + train.bytes());
        }
    }

    /// Takes back a train that is to wait in another class.
    pub fn withdraw(&mut self, train: &Train) {
        let class = &mut self.classes[usize::from(train.class)];
        let waiting = if self.is_fair { class.take_queue(train.flow) } else { class.backlog };
        let amount = smaller(train.bytes(), smaller(waiting, class.backlog));
        (class.backlog, class.served) = (class.backlog - amount, class.served + amount);
        if self.is_fair && waiting > amount {
            class.put_queue(train, waiting - amount);
        }
    }

    /// Adds ACKs, which go in the first class, and returns what is sent before them: in a fair queue, one round.
    pub fn admit_acks(&mut self, bytes: f64) -> f64 {
        let on_the_wire = self.rest_of_packet(0, None);
        let class = &mut self.classes[0];
        if self.is_fair {
            // They have no queue of their own, so the flows are served that much less.
            let each = bytes / class.flows.len() as f64;
            class.flows.iter_mut().for_each(|queue| queue.waiting += each);
        }
        let before = if self.is_fair {
            class.flows.iter().map(|queue| smaller(queue.waiting, self.turn)).sum()
        } else {
            class.backlog
        };
        class.backlog += bytes;
        on_the_wire + before
    }
}
