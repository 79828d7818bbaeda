//! The whole `rackem` command with one more balancer, `best-of`, which looks at a few ports and takes the emptiest.
//!
//! ```text
//! cargo run --release --example own_balancer -- compare ndp-incast --vary topology.balance=ecmp,spray,best-of
//! ```

use std::process::ExitCode;

use rackem::policy::Registry;
use rackem::transport::{Balancer, NextHops, Packet, Switch};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The keys of `[topology.best-of]`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    /// How many ports are drawn for each packet.
    draws: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { draws: 2 }
    }
}

struct BestOf {
    draws: usize,
    random: Xoshiro256PlusPlus,
}

impl BestOf {
    fn new(settings: &Settings, switch: &Switch) -> rackem::Result<Self> {
        rackem::require((1..=64).contains(&settings.draws), "draws", "must be from 1 to 64")?;
        Ok(Self { draws: settings.draws, random: SeedableRng::seed_from_u64(switch.seed) })
    }
}

impl Balancer for BestOf {
    fn choose(&mut self, _: &Packet, next_hops: &NextHops) -> usize {
        let drawn = (0..self.draws).map(|_| self.random.random_range(..next_hops.count()));
        drawn.min_by_key(|&position| next_hops.get(position).queue).unwrap_or_default()
    }
}

fn main() -> ExitCode {
    let mut registry = Registry::default();
    registry.add_balancer("best-of", "the emptiest of a few ports that are drawn at random", BestOf::new);
    rackem::command_line(registry)
}
