//! Which segments are lost, and what their senders can know of it.

use rand::RngExt;
use rand_distr::Binomial;

use super::dynamics::Dynamics;
use super::flow::State;
use super::train::{Owner, Stage};
use crate::fabric::flow::moment::Moment;

impl Dynamics {
    /// Drops what a port cannot take now that a train has come, and says whether anything is left of that train.
    #[inline(never)]
    pub fn survives(&mut self, slot: usize, link: usize) -> bool {
        let (train, port) = (self.trains[slot], &self.ports[link]);
        let mut lost = if port.rate > 0.0 { 0 } else { train.segments };
        let overflow = port.overflow(self.now, &train) / train.bytes() * f64::from(train.segments);
        let mut overflow = if overflow > 0.0 { (overflow + self.random.random::<f64>()) as u64 } else { 0 };
        // A fair queue drops a flow's oldest segments, which its very next ACK shows.
        let flow = &mut self.flows[train.flow.index()];
        if overflow > 0
            && lost == 0
            && !flow.is_datagrams
            && port.classes.as_ref().is_some_and(|classes| classes.is_fair)
        {
            let oldest = std::mem::take(&mut overflow).min((train.segments - 1).into());
            flow.unnoticed.extend((oldest > 0).then_some((None, oldest as u32)));
            (self.counts.lost, self.ports[link].drops) = (self.counts.lost + oldest, port.drops + oldest);
            self.trains[slot].segments -= oldest as u32;
        }
        let train = self.trains[slot];
        // A full FIFO drops from all that are coming in, each by its share of the bytes.
        for _ in 0..overflow {
            if lost == train.segments {
                break;
            }
            let (own, fifo) = (f64::from(train.segments - lost) * train.full, &self.ports[link].fifo);
            let rival = fifo.inflow_with(self.now, self.random.random::<f64>() * (own + fifo.to_come));
            let can_lose = |owner: Owner| {
                let (train, flow) = (self.trains.get(owner.slot as usize), &self.flows[owner.flow.index()]);
                let is_open = flow.serial == owner.serial && (flow.is_at_risk || flow.state != State::Landing);
                is_open && train.is_some_and(|train| train.is(owner) && train.segments > 1)
            };
            match rival.filter(|(_, inflow)| can_lose(inflow.owner)) {
                Some((place, inflow)) => {
                    let (port, full) = (&mut self.ports[link], self.trains[inflow.owner.slot as usize].full);
                    port.fifo.thin(self.now, place, full);
                    (port.admitted, port.drops) = (port.admitted - full, port.drops + 1);
                    self.lose(inflow.owner.slot as usize, 1);
                }
                None => lost += 1,
            }
        }
        let port = &mut self.ports[link];
        if port.loss > 0.0 {
            let chances = Binomial::new((train.segments - lost).into(), port.loss).expect("a link's loss is a share");
            lost += self.random.sample(chances) as u32;
        }
        port.drops += u64::from(lost);
        lost == 0 || self.lose(slot, lost)
    }

    /// Takes segments out of a train, and says whether any are left.
    fn lose(&mut self, slot: usize, lost: u32) -> bool {
        let train = &mut self.trains[slot];
        let (id, flow) = (train.flow, &mut self.flows[train.flow.index()]);
        let is_gone = lost == train.segments;
        if !flow.is_datagrams {
            self.counts.lost += u64::from(lost);
            // Nothing in the train can show that its last segment is missing.
            let last = u32::from(self.random.random_ratio(lost, train.segments));
            let unnoticed = if is_gone { lost + train.lost } else { last };
            flow.unnoticed.extend((unnoticed > 0).then_some((Some(train.position), unnoticed)));
            train.lost += lost - last;
            flow.trains -= u32::from(is_gone);
        }
        if train.stage == Stage::Acknowledged {
            // It has been counted as arrived.
            flow.missing += u64::from(lost);
            if std::mem::replace(&mut flow.state, State::Sending) == State::Landing {
                self.timers.set(id.index(), Moment::INFINITY);
            }
        }
        train.segments -= lost;
        if is_gone {
            // Its sender may now have only a timer to wait for.
            if flow.state == State::Sending && flow.trains == 0 && !flow.is_datagrams {
                self.timers.set(id.index(), self.now);
            }
            self.scrap(slot);
        }
        !is_gone
    }
}
