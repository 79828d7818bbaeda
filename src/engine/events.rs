//! `[[event]]`: what the world does to a run, and when.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::settings::{require, require_share};
use crate::model::{Error, LinkId, RackId, Result, Time};
use crate::topology::{Selector, Topology};

/// An event changes the network until a later event changes it again. It has either `link` with `share`, or `on` with
/// `uplink_share` or `free_slots_per_rack`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EventSettings {
    /// The change happens at this time.
    pub at: Time,
    /// The change applies to these racks.
    pub on: Option<Selector>,
    /// The uplinks of those racks keep this share of their nominal rate, in both directions.
    pub uplink_share: Option<f64>,
    /// Other tenants leave this many slots free in each of those racks, on different hosts where possible.
    pub free_slots_per_rack: Option<u32>,
    /// The change applies to the cables between these two nodes. To pick one of several, add its number, as in
    /// `["tor0", "core0#1"]`.
    pub link: Option<[String; 2]>,
    /// The cable keeps this share of its nominal rate, in both directions. A share of 0 is a failure.
    pub share: Option<f64>,
}

#[derive(Clone, Debug)]
pub struct Event {
    pub at: Time,
    /// Cables, each by one of its directions, and the share of its rate that is left.
    pub shares: Vec<(LinkId, f64)>,
    pub free_slots: Vec<(RackId, u32)>,
}

impl EventSettings {
    pub fn resolve(&self, topology: &Topology) -> Result<Event> {
        let mut event = Event { at: self.at, shares: Vec::new(), free_slots: Vec::new() };
        match (&self.on, &self.link) {
            (Some(on), None) => self.on_racks(on, topology, &mut event)?,
            (None, Some(ends)) => self.on_link(ends, topology, &mut event)?,
            _ => return Err(Error::input("an event needs either `on` or `link`")),
        }
        Ok(event)
    }

    fn on_racks(&self, on: &Selector, topology: &Topology, event: &mut Event) -> Result<()> {
        require(self.share.is_none(), "share", "goes with `link`; with `on`, use `uplink_share`")?;
        let acts = self.uplink_share.is_some() || self.free_slots_per_rack.is_some();
        require(acts, "on", "needs `uplink_share` or `free_slots_per_rack` beside it")?;
        let racks = on.racks(topology).map_err(|error| error.at_key("on"))?;
        if let Some(share) = self.uplink_share {
            require_share(share, "uplink_share")?;
            event.shares = racks.iter().flat_map(|&rack| topology.uplinks(rack)).map(|link| (link, share)).collect();
            require(!event.shares.is_empty(), "uplink_share", "these racks have no uplinks; use `link` and `share`")?;
        }
        if let Some(count) = self.free_slots_per_rack {
            event.free_slots = racks.iter().map(|&rack| (rack, count)).collect();
        }
        Ok(())
    }

    fn on_link(&self, [from, to]: &[String; 2], topology: &Topology, event: &mut Event) -> Result<()> {
        require(self.uplink_share.is_none(), "uplink_share", "goes with `on`; with `link`, use `share`")?;
        require(self.free_slots_per_rack.is_none(), "free_slots_per_rack", "goes with `on`, not with `link`")?;
        let links = topology.find_links(from, to).map_err(|error| error.at_key("link"))?;
        let share = self.share.ok_or_else(|| Error::input("needs `share` beside it").at_key("link"))?;
        require_share(share, "share")?;
        event.shares.extend(links.into_iter().map(|link| (link, share)));
        Ok(())
    }
}
