//! Static routes.

use std::net::Ipv4Addr;

use netlink_packet_core::{DefaultNla, NLM_F_CREATE, NLM_F_REPLACE};
use netlink_packet_route::route::{
    RouteAddress, RouteAttribute, RouteHeader, RouteMessage, RouteMetric, RouteNextHop, RouteNextHopFlags,
    RouteProtocol, RouteScope, RouteType,
};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage as Message};

use super::Request;
use crate::testbed::address::LOOPBACK_INDEX;
use crate::testbed::plan::Tcp;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Prefix {
    pub start: Ipv4Addr,
    pub length: u8,
}

impl From<Ipv4Addr> for Prefix {
    fn from(start: Ipv4Addr) -> Self {
        Self { start, length: 32 }
    }
}

fn towards(prefix: Prefix) -> RouteMessage {
    let mut message = RouteMessage::default();
    message.header.address_family = AddressFamily::Inet;
    message.header.destination_prefix_length = prefix.length;
    message.header.table = RouteHeader::RT_TABLE_MAIN;
    message.header.protocol = RouteProtocol::Static;
    message.attributes.push(RouteAttribute::Destination(RouteAddress::Inet(prefix.start)));
    message
}

/// Adds or replaces a route through `gateways`, each an interface and the neighbour on it.
pub fn set(
    prefix: Prefix,
    gateways: impl Iterator<Item = (u32, Ipv4Addr)>,
    metrics: Option<RouteAttribute>,
) -> Request {
    let hops = gateways.map(|(interface, neighbour)| {
        let mut hop = RouteNextHop::default();
        hop.flags = RouteNextHopFlags::Onlink;
        hop.interface_index = interface;
        hop.attributes.push(RouteAttribute::Gateway(RouteAddress::Inet(neighbour)));
        hop
    });
    let mut message = towards(prefix);
    message.header.kind = RouteType::Unicast;
    message.attributes.push(RouteAttribute::MultiPath(hops.collect()));
    message.attributes.extend(metrics);
    Request(Message::NewRoute(message), NLM_F_CREATE | NLM_F_REPLACE)
}

/// What connections take from the route that they start on. A route may name any congestion control, but that
/// overrides the one that a program chose before it connected.
pub fn metrics(tcp: &Tcp, with_congestion: bool) -> RouteAttribute {
    const RTAX_RTO_MIN: u32 = 13;
    const RTAX_FEATURE_ECN: u32 = 1;
    const RTAX_CC_ALGO: u16 = 16;
    let mut metrics = vec![
        RouteMetric::Lock(1 << RTAX_RTO_MIN),
        RouteMetric::RtoMin(tcp.min_rto.as_micros().div_ceil(1000).min(Tcp::LONGEST_RTO.as_millis()) as u32),
        RouteMetric::InitCwnd(tcp.initial_window),
        RouteMetric::InitRwnd(tcp.initial_window.max(44)),
        RouteMetric::Features(if tcp.ecn { RTAX_FEATURE_ECN } else { 0 }),
        RouteMetric::QuickAck(tcp.ack_every_segment.into()),
    ];
    let congestion = || RouteMetric::Other(DefaultNla::new(RTAX_CC_ALGO, [tcp.congestion.as_bytes(), &[0]].concat()));
    metrics.extend(with_congestion.then(congestion));
    RouteAttribute::Metrics(metrics)
}

pub fn remove(prefix: Prefix) -> Request {
    Request(Message::DelRoute(towards(prefix)), 0)
}

fn local(address: Ipv4Addr) -> RouteMessage {
    let mut message = towards(address.into());
    message.header.table = libc::RT_TABLE_LOCAL;
    message.header.kind = RouteType::Local;
    message.header.scope = RouteScope::Host;
    message.attributes.push(RouteAttribute::Oif(LOOPBACK_INDEX));
    message
}

/// Makes `address` one of the namespace's own.
pub fn claim(address: Ipv4Addr) -> Request {
    Request(Message::NewRoute(local(address)), NLM_F_CREATE | NLM_F_REPLACE)
}

pub fn release(address: Ipv4Addr) -> Request {
    Request(Message::DelRoute(local(address)), 0)
}
