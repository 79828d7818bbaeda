//! LetFlow (Vanini et al., NSDI 2017): a flow that has paused for a gap takes a port at random. Flows on a slow path
//! pause more often, and so drift away from it.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::transport::{Balancer, NextHops, Packet, Switch};
use crate::{LinkId, Result, Time};

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Flowlet")]
pub struct Settings {
    /// A flow may change its port once it has sent nothing for longer than this.
    gap: Time,
}

impl Default for Settings {
    fn default() -> Self {
        Self { gap: Time::from_micros(500) }
    }
}

pub struct Flowlet {
    gap: Time,
    /// By flow: its last packet's time, and that packet's position and link.
    table: FxHashMap<u64, (Time, usize, LinkId)>,
    /// At this size the table forgets the flowlets that are over.
    sweep_at: usize,
    random: Xoshiro256PlusPlus,
}

impl Flowlet {
    pub fn new(&Settings { gap }: &Settings, switch: &Switch) -> Result<Self> {
        Ok(Self { gap, table: FxHashMap::default(), sweep_at: 0, random: SeedableRng::seed_from_u64(switch.seed) })
    }
}

impl Balancer for Flowlet {
    fn choose(&mut self, &Packet { now, flow, .. }: &Packet, next_hops: &NextHops) -> usize {
        if let Some((last, position, link)) = self.table.get_mut(&flow)
            && now - *last <= self.gap
        {
            *last = now;
            if *position < next_hops.count() && next_hops.get(*position).link == *link {
                return *position;
            } else if let Some(moved) = next_hops.iter().position(|hop| hop.link == *link) {
                return moved;
            }
        }
        if self.table.len() >= self.sweep_at {
            self.table.retain(|_, (last, ..)| now - *last <= self.gap);
            self.sweep_at = 2 * self.table.len() + 16;
        }
        let position = self.random.random_range(..next_hops.count());
        self.table.insert(flow, (now, position, next_hops.get(position).link));
        position
    }
}
