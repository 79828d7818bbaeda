//! Addresses and interface numbers. All are computed, so nothing has to be looked up.

use std::net::Ipv4Addr;

pub const LOOPBACK_INDEX: u32 = 1;
/// Some kernels put tunnel devices in every new namespace, and those take the low numbers.
const FIRST_INDEX: u32 = 100;
const FIRST_PANEL_INDEX: u32 = 1 << 20;

/// The /16 that holds the receiving end of every flow.
pub const RECEIVERS: Ipv4Addr = Ipv4Addr::new(10, 128, 0, 0);
const SENDERS: Ipv4Addr = Ipv4Addr::new(10, 129, 0, 0);
/// The bits in which all of those, senders too, equal [`RECEIVERS`].
pub const FLOW_MASK: u32 = u32::MAX << 17;
pub const MOST_FLOWS: usize = 1 << 16;

fn after(base: Ipv4Addr, offset: usize) -> Ipv4Addr {
    Ipv4Addr::from_bits(base.to_bits() + offset as u32)
}

pub fn of_node(node: usize) -> Ipv4Addr {
    after(Ipv4Addr::new(10, 0, 0, 1), node)
}

/// The node that would have `address`, in a network that is large enough.
pub fn node_at(address: Ipv4Addr) -> Option<usize> {
    address.to_bits().checked_sub(of_node(0).to_bits()).map(|node| node as usize)
}

/// Both ends of a flow have an address of their own, so that routes can pin its data and its ACKs.
pub fn of_sender(flow: usize) -> Ipv4Addr {
    after(SENDERS, flow)
}

pub fn of_receiver(flow: usize) -> Ipv4Addr {
    after(RECEIVERS, flow)
}

/// The flow that `address` is an end of, and whether that is its sender.
pub fn flow_at(address: Ipv4Addr) -> Option<(usize, bool)> {
    let bits = address.to_bits();
    (bits & FLOW_MASK == RECEIVERS.to_bits()).then_some((bits as usize % MOST_FLOWS, address >= SENDERS))
}

/// The Ethernet address of every interface of `node`.
pub fn hardware(node: usize) -> [u8; 6] {
    let [a, b, c, d] = of_node(node).octets();
    [2, 0, a, b, c, d]
}

/// The interface that sends on `link`.
pub fn interface(link: usize) -> u32 {
    FIRST_INDEX + link as u32
}

/// The interface at a patch panel that receives from `link`'s sender.
pub fn panel_interface(link: usize) -> u32 {
    FIRST_PANEL_INDEX + link as u32
}

pub fn link_at_panel(interface: u32) -> Option<usize> {
    interface.checked_sub(FIRST_PANEL_INDEX).map(|link| link as usize)
}
