//! Addresses and interface numbers. All are computed, so nothing has to be looked up.

use std::net::Ipv4Addr;

pub const LOOPBACK_INDEX: u32 = 1;
/// Some kernels put tunnel devices in every new namespace, and those take the low numbers.
const FIRST_INDEX: u32 = 100;
const FIRST_RELAY_INDEX: u32 = 1 << 20;

/// The /16 that holds the receiving end of every flow.
pub const RECEIVERS: Ipv4Addr = Ipv4Addr::new(10, 128, 0, 0);
const SENDERS: Ipv4Addr = Ipv4Addr::new(10, 129, 0, 0);
pub const MOST_FLOWS: usize = 1 << 16;

fn after(base: Ipv4Addr, offset: usize) -> Ipv4Addr {
    Ipv4Addr::from_bits(base.to_bits() + offset as u32)
}

pub fn of_node(node: usize) -> Ipv4Addr {
    after(Ipv4Addr::new(10, 0, 0, 1), node)
}

/// Both ends of a flow have an address of their own, so that routes can pin its data and its ACKs.
pub fn of_sender(flow: usize) -> Ipv4Addr {
    after(SENDERS, flow)
}

pub fn of_receiver(flow: usize) -> Ipv4Addr {
    after(RECEIVERS, flow)
}

/// The Ethernet address of every interface of `node`.
pub fn hardware(node: usize) -> Vec<u8> {
    [&[2, 0], &of_node(node).octets()[..]].concat()
}

/// The interface that sends on `link`.
pub fn interface(link: usize) -> u32 {
    FIRST_INDEX + link as u32
}

/// The relay's interface that receives from `link`'s sender.
pub fn relay_interface(link: usize) -> u32 {
    FIRST_RELAY_INDEX + link as u32
}

pub fn link_at_relay(interface: u32) -> Option<usize> {
    interface.checked_sub(FIRST_RELAY_INDEX).map(|link| link as usize)
}
