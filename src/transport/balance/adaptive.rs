//! Adaptive routing: each packet takes the port whose queue will be sent soonest, and among those that are about as
//! soon it is sprayed. With exact lengths, steady flows would each settle on one port, and collide further on.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spray::Spray;
use crate::transport::{Balancer, NextHop, NextHops, NoSettings, Packet, Switch};
use crate::{Result, require};

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Adaptive")]
pub struct Settings {
    /// A queue within this many packets of the shortest counts as equally short. At 0, steady flows each settle on one
    /// port and collide further on.
    margin: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { margin: 2.0 }
    }
}

pub struct Adaptive {
    margin: f64,
    spray: Spray,
}

impl Adaptive {
    pub fn new(&Settings { margin }: &Settings, switch: &Switch) -> Result<Self> {
        require(margin >= 0.0 && margin.is_finite(), "margin", "must be a number from 0 up")?;
        Ok(Self { margin, spray: Spray::new(&NoSettings::default(), switch)? })
    }
}

impl Balancer for Adaptive {
    fn choose(&mut self, packet: &Packet, next_hops: &NextHops) -> usize {
        let wait = |hop: NextHop, less: f64| (hop.is_paused, (hop.queue.as_f64() - less) / hop.rate.bytes_per_sec());
        let sprayed = self.spray.choose(packet, next_hops);
        let (mut best, mut least) = (sprayed, wait(next_hops.get(sprayed), self.margin * packet.size.as_f64()));
        if least > (false, 0.0) {
            for position in (sprayed + 1..next_hops.count()).chain(0..sprayed) {
                let other = wait(next_hops.get(position), 0.0);
                if other < least {
                    (best, least) = (position, other);
                }
            }
        }
        best
    }
}
