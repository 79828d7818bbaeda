//! The flows of a packet capture.

use std::path::Path;

use super::Settings;
use super::listing::{Listed, Listing};
use crate::model::Result;
use crate::model::settings::require;
use crate::workload::capture::{self, Addresses, Tracker};
use crate::workload::{Arrivals, Context};

pub fn open(path: &Path, settings: &Settings, context: &mut Context) -> Result<Box<dyn Arrivals>> {
    let idle_gap = settings.idle_gap.unwrap_or(Tracker::USUAL_IDLE_GAP);
    require(idle_gap.picos() > 0, "idle_gap", "must be above zero")?;
    let flows = capture::read(&[path], idle_gap, context.notes).map_err(|error| error.at_key("path"))?;
    let seen = flows.iter().flat_map(|flow| [flow.src.ip(), flow.dst.ip()]);
    let addresses =
        Addresses::assign(seen, &settings.addresses, context.topology).map_err(|error| error.at_key("addresses"))?;
    let mut listing = Listing::default();
    for flow in &flows {
        let [src, dst] = [flow.src, flow.dst].map(|end| addresses.host(end.ip()));
        let start = capture::since(flows[0].start, flow.start).map_err(|error| error.in_file(path))?;
        listing
            .add(Listed { src, dst, size: Some(flow.bytes), start, stop: None, coflow: None, weight: None }, context)?;
    }
    context.notes.push(addresses.account);
    listing.finish()
}
