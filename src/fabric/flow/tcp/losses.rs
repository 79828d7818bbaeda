//! Which segments are lost, and what their senders can know of it.

use rand::RngExt;
use rand_distr::Binomial;

use super::dynamics::Dynamics;
use super::flow::State;
use super::train::Stage;
use crate::fabric::flow::moment::Moment;

impl Dynamics {
    /// Drops what a port cannot take now that a train has come, and says whether anything is left of that train.
    #[inline(never)]
    pub fn survives(&mut self, slot: usize, link: usize) -> bool {
        let (train, port) = (self.trains[slot], &self.ports[link]);
        let mut lost = if port.rate > 0.0 { 0 } else { train.segments };
        let overflow = port.overflow(self.now, &train) / train.bytes() * f64::from(train.segments);
        let overflow = if overflow > 0.0 { (overflow + self.random.random::<f64>()) as u64 } else { 0 };
        // A full FIFO drops from all that are coming in, each by its share of the bytes.
        for _ in 0..overflow {
            if lost == train.segments {
                break;
            }
            let (own, fifo) = (f64::from(train.segments - lost) * train.full, &self.ports[link].fifo);
            let rival = fifo.bringer(self.now, self.random.random::<f64>() * (own + fifo.to_come));
            let can_lose = |(slot, position)| {
                let train = self.trains.get(slot).filter(|train| train.position == position && train.segments > 1)?;
                let flow = &self.flows[train.flow.index()];
                (train.serial == flow.serial && (flow.is_at_risk || flow.state != State::Landing)).then_some(train)
            };
            match rival.filter(|(_, inflow)| can_lose(inflow.train).is_some_and(|train| train.flow == inflow.flow)) {
                Some((place, inflow)) => {
                    let (port, full) = (&mut self.ports[link], self.trains[inflow.train.0].full);
                    port.fifo.thin(self.now, place, full);
                    (port.admitted, port.drops) = (port.admitted - full, port.drops + 1);
                    self.lose(inflow.train.0, 1);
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
            flow.unnoticed.extend((unnoticed > 0).then_some((train.position, unnoticed)));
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
