//! The ports that changes have reached, which `solve` has yet to look at.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::port::{Port, PortId};
use crate::model::{FlowId, Time};

#[derive(Default)]
pub struct Unsettled {
    /// Ports whose load has changed, not yet looked at.
    pub touched: Vec<PortId>,
    /// Ports to settle, by tier and then by the bits of their likely level.
    pub queue: BinaryHeap<Reverse<(u8, u64, PortId)>>,
    pub rivals: Vec<Rival>,
    pub moving: Vec<FlowId>,
}

/// Flows through a port that it does not hold.
pub struct Rival {
    pub rate: f64,
    pub weight: f64,
    pub flows: RivalFlows,
}

pub enum RivalFlows {
    HeldBy(PortId),
    AtCap(FlowId),
}

impl Unsettled {
    /// Readies a port for a change.
    #[inline]
    pub fn touch<'a>(&mut self, ports: &'a mut [Port], id: PortId, now: Time) -> &'a mut Port {
        let port = &mut ports[id as usize];
        if !port.is_touched {
            port.is_touched = true;
            port.catch_up(now);
            self.touched.push(id);
        }
        port
    }

    #[inline]
    pub fn queue_if_affected(&mut self, port: &mut Port, id: PortId) {
        if !port.is_queued && (port.held_count > 0 || port.is_overloaded()) {
            port.is_queued = true;
            let equal_share = port.room / port.weight;
            let level = if port.held_count > 0 { port.level.max(equal_share) } else { port.fastest_other };
            self.queue.push(Reverse((port.tier, level.to_bits(), id)));
        }
    }

    /// Gives the tiers under a port what it now leaves.
    #[inline]
    pub fn pass_down(&mut self, ports: &mut [Port], mut above: PortId) {
        while let Some(id) = ports[above as usize].below {
            let room = ports[above as usize].leftover();
            let port = &mut ports[id as usize];
            if port.room == room {
                break;
            }
            port.room = room;
            self.queue_if_affected(port, id);
            above = id;
        }
    }
}
