//! Packet spraying: in each round a flow sends one packet by every port, beginning at one that is drawn anew. Its load is
//! then even at every later switch too, and no two flows stay in step.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::Result;
use crate::transport::{Balancer, NextHops, NoSettings, Packet, Switch};

/// Flows whose hashes meet in the table share their rounds.
const TABLE: usize = 512;

#[derive(Clone, Copy, Default)]
struct Round {
    position: u32,
    left: u32,
}

pub struct Spray {
    /// Empty until the switch has a choice, which a core of a tree never has.
    rounds: Vec<Round>,
    random: Xoshiro256PlusPlus,
}

impl Spray {
    pub fn new(_: &NoSettings, switch: &Switch) -> Result<Self> {
        Ok(Self { rounds: Vec::new(), random: SeedableRng::seed_from_u64(switch.seed) })
    }
}

impl Balancer for Spray {
    fn choose(&mut self, packet: &Packet, next_hops: &NextHops) -> usize {
        self.rounds.resize(TABLE, Round::default());
        let (count, round) = (next_hops.count() as u32, &mut self.rounds[packet.flow as usize % TABLE]);
        *round = match round.left {
            0 => Round { position: self.random.random_range(..count), left: count - 1 },
            left => Round { position: if round.position + 1 < count { round.position + 1 } else { 0 }, left: left - 1 },
        };
        round.position as usize
    }
}
