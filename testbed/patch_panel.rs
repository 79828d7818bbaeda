//! A namespace in which cables end, so that a thread can take their frames and pass them on.

use std::io;
use std::time::Duration;

use crate::testbed::address;
use crate::testbed::error::{Context, Result};
use crate::testbed::namespace::{Namespace, Setting};
use crate::testbed::netlink::link::{self, End};
use crate::testbed::plan::Plan;
use crate::testbed::sys::{Ring, Shape};

pub struct PatchPanel(Namespace);

impl PatchPanel {
    /// About how long a thread takes to wake. It sleeps this much less, and spins for what remains.
    pub const WAKING: Duration = Duration::from_micros(100);

    /// One ring serves every cable: the kernel takes tens of milliseconds to close each.
    pub fn open(plan: &Plan) -> Result<(Self, Ring)> {
        const ROOM: usize = 32 << 20;
        const LARGEST_PACKET: usize = 65_600;
        let namespace = Namespace::new(Some(Setting::no_ipv6()).filter(Setting::is_known).as_slice())?;
        // A lab's packets grow when its links are made faster.
        let kept = if plan.is_open { LARGEST_PACKET } else { plan.sizes().packet as usize };
        let slots = (ROOM / kept).max(1024);
        let shape = Shape { interface: 0, protocol: libc::ETH_P_IP, kept, slots, offloads: true, filter: &[] };
        Ok((Self(namespace), Ring::open(&shape).to("open a packet socket")?))
    }

    /// Makes `end`, the sender of `link`, with its other end here.
    pub fn attach(&self, link: usize, end: End) -> io::Result<()> {
        let (index, namespace) = (address::panel_interface(link), self.0.descriptor());
        let here = End { namespace, index, name: format!("panel{link}"), hardware: None, mtu: end.mtu };
        self.0.netlink.apply([link::add_pair(here, end), link::bring_up(index)])
    }

    pub fn await_carrier(&self, link: usize) -> io::Result<()> {
        self.0.netlink.await_carrier(address::panel_interface(link))
    }
}
