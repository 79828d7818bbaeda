//! Spares a port the news of levels that cannot concern it.
//!
//! An incast's flows are all held by the receiver's port, and each new level there would visit every sender's. But a
//! port that holds nothing cannot be overloaded while no flow through it is above an equal share. It is then made
//! dormant, and its load is worked out from its flows' holders when it is asked for. It wakes when a flow comes or
//! goes, when its link changes, or when a holder's level passes that share.

use super::network::Network;
use super::port::{ByHolders, PortId, UNHELD};
use crate::model::FlowId;

/// Tests have few flows, and must come this way too.
const IS_EAGER: bool = cfg!(test);
/// A holder that reaches more ports than this looks for those that can be dormant, once in so many new levels.
const WIDE_REACH: usize = if IS_EAGER { 1 } else { 64 };
const LEVELS_BETWEEN_LOOKS: u8 = if IS_EAGER { 2 } else { 32 };
/// Waking a port with more bundles would cost what it saves.
const MOST_BUNDLES: usize = 16;

impl Network {
    /// Must come before `holder` takes a new `level`.
    #[inline]
    pub fn foresee_level(&mut self, holder: PortId, level: f64) {
        let port = &mut self.ports[holder as usize];
        if level > port.wakes_above {
            port.wakes_above = f64::INFINITY;
            while let Some(reach) = self.bundles.dormant_reach(holder).first() {
                self.wake(reach.port);
            }
        } else if self.bundles.reach(holder).len() > WIDE_REACH {
            port.levels_since_look = (port.levels_since_look + 1) % LEVELS_BETWEEN_LOOKS;
            if port.levels_since_look == 0 {
                self.lull_reach(holder, level);
            }
        }
    }

    #[cold]
    fn lull_reach(&mut self, holder: PortId, level: f64) {
        // From the last, since a port that becomes dormant changes places with the last that is awake.
        for place in (0..self.bundles.reach(holder).len()).rev() {
            let id = self.bundles.reach(holder)[place].port;
            let (port, bundles) = (&self.ports[id as usize], self.bundles.at(id));
            if port.held_count > 0
                || port.shares_link
                || port.is_touched
                || port.is_queued
                || bundles.len() > MOST_BUNDLES
            {
                continue;
            }
            // Flows at their caps have no holder to speak for them, and no bundle either before the first contest.
            let bundled: usize = bundles.clone().map(|bundle| self.bundles.flows_of(bundle).len()).sum();
            if bundled < port.flow_count as usize {
                continue;
            }
            // With half of it, a level that wavers does not wake the port at once.
            let equal_share = port.room / port.weight;
            let is_slow = |holder: PortId| holder != UNHELD && self.ports[holder as usize].level <= equal_share / 2.0;
            if level <= equal_share / 2.0 && bundles.clone().all(|bundle| is_slow(bundle.holder)) {
                for bundle in bundles {
                    let wakes_above = &mut self.ports[bundle.holder as usize].wakes_above;
                    *wakes_above = wakes_above.min(equal_share);
                }
                let served = self.by_holders(id).served;
                self.ports[id as usize].lull(self.now, served);
                self.bundles.set_dormant(id, true);
                self.dormant += 1;
            }
        }
    }

    pub fn by_holders(&self, id: PortId) -> ByHolders {
        self.bundles.at(id).fold(ByHolders::default(), |sum, bundle| {
            let (holder, weight) = (&self.ports[bundle.holder as usize], self.bundles.weight(bundle));
            ByHolders {
                load: sum.load + weight * holder.level,
                fastest: sum.fastest.max(holder.level),
                served: sum.served + weight * holder.service(self.now),
            }
        })
    }

    #[inline]
    pub fn wake_ports_of(&mut self, flow: FlowId) {
        if self.dormant > 0 {
            (0..self.crossed.get(flow.index()).len()).for_each(|hop| self.wake(self.crossed.get(flow.index())[hop]));
        }
    }

    #[inline]
    pub fn wake(&mut self, id: PortId) {
        if self.ports[id as usize].is_dormant {
            let ByHolders { load, fastest, served } = self.by_holders(id);
            let port = &mut self.ports[id as usize];
            port.wake(self.now, served);
            (port.load, port.fastest_other) = (load, fastest);
            self.bundles.set_dormant(id, false);
            self.dormant -= 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fabric::flow::sender::{PLAIN_TIER, Sender};
    use crate::model::{LinkId, Time};

    #[test]
    fn a_new_level_of_an_incast_reaches_few_ports_and_their_counts_stay_right() {
        const SENDERS: usize = 1000;
        let mut network = Network::new(std::iter::repeat_n(1e6, SENDERS + 1));
        for flow in 0..SENDERS {
            network.senders.push(Sender { cap: f64::INFINITY, ..Sender::new(Some(1e9), PLAIN_TIER) });
            network.enter(FlowId::new(flow), &[LinkId::new(flow), LinkId::new(SENDERS)]);
            network.solve();
            network.now += Time::from_secs(1);
        }
        assert!(network.bundles.reach(network.senders[0].holder).len() < 10);
        for flow in [0, 10, SENDERS - 1] {
            let sent: f64 = (flow + 1..=SENDERS).map(|sharers| 1e6 / sharers as f64).sum();
            assert!((network.carried(LinkId::new(flow)) - sent).abs() < 1e-3, "{flow}");
        }
    }

    #[test]
    fn a_flow_at_its_cap_still_counts_on_a_port_that_an_incast_crosses() {
        const SENDERS: usize = 10;
        let mut network = Network::new(std::iter::repeat_n(1e6, SENDERS).chain([1e4]));
        network.senders.push(Sender { cap: 10.0, ..Sender::new(Some(1e9), PLAIN_TIER) });
        network.enter(FlowId::new(0), &[LinkId::new(0)]);
        for sender in 0..SENDERS {
            network.senders.push(Sender { cap: f64::INFINITY, ..Sender::new(Some(1e9), PLAIN_TIER) });
            network.enter(FlowId::new(sender + 1), &[LinkId::new(sender), LinkId::new(SENDERS)]);
            network.solve();
            network.now += Time::from_secs(1);
        }
        let sent: f64 = (1..=SENDERS).map(|sharers| 10.0 + 1e4 / sharers as f64).sum();
        assert!((network.carried(LinkId::new(0)) - sent).abs() < 1e-6);
    }

    #[test]
    fn flows_that_share_their_whole_route_keep_their_holder() {
        let mut network = Network::new([1e6; 2].into_iter());
        let holders = (0..100).map(|flow| {
            network.senders.push(Sender { cap: f64::INFINITY, ..Sender::new(Some(1e9), PLAIN_TIER) });
            network.enter(FlowId::new(flow), &[LinkId::new(0), LinkId::new(1)]);
            network.solve();
            network.senders[0].holder
        });
        assert!(Vec::from_iter(holders).chunk_by(PartialEq::eq).count() <= 2);
    }
}
