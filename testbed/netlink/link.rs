//! Interfaces, their addresses and their neighbours.

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::RawFd;

use netlink_packet_core::{NLM_F_CREATE, NLM_F_EXCL, NLM_F_REPLACE, NetlinkBuffer};
use netlink_packet_route::address::{AddressAttribute, AddressMessage};
use netlink_packet_route::link::{
    InfoData, InfoKind, InfoVeth, LinkAttribute, LinkFlags, LinkHeader, LinkInfo, LinkMessage,
};
use netlink_packet_route::neighbour::{NeighbourAddress, NeighbourAttribute, NeighbourMessage, NeighbourState};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage as Message};

use super::Request;

/// One end of a veth pair.
pub struct End {
    pub namespace: RawFd,
    pub index: u32,
    pub name: String,
    pub hardware: Option<Vec<u8>>,
    pub mtu: u32,
}

fn about(index: u32, attributes: Vec<LinkAttribute>) -> LinkMessage {
    let mut message = LinkMessage::default();
    message.header.index = index;
    message.attributes = attributes;
    message
}

impl End {
    fn describe(self) -> LinkMessage {
        use LinkAttribute::{Address, IfName, Mtu, NetNsFd, NumRxQueues, NumTxQueues};
        let mut attributes =
            vec![IfName(self.name), NetNsFd(self.namespace), Mtu(self.mtu), NumTxQueues(1), NumRxQueues(1)];
        attributes.extend(self.hardware.map(Address));
        about(self.index, attributes)
    }
}

/// Makes both ends straight in their namespaces: moving an interface takes tens of milliseconds.
pub fn add_pair(near: End, far: End) -> Request {
    let mut message = near.describe();
    let peer = LinkInfo::Data(InfoData::Veth(InfoVeth::Peer(far.describe())));
    message.attributes.push(LinkAttribute::LinkInfo(vec![LinkInfo::Kind(InfoKind::Veth), peer]));
    Request(Message::NewLink(message), NLM_F_CREATE | NLM_F_EXCL)
}

/// Removes both ends of a pair.
pub fn remove(index: u32) -> Request {
    Request(Message::DelLink(about(index, Vec::new())), 0)
}

pub fn bring_up(index: u32) -> Request {
    let mut message = about(index, Vec::new());
    message.header.flags = LinkFlags::Up;
    message.header.change_mask = LinkFlags::Up;
    Request(Message::SetLink(message), 0)
}

/// Packets of more segments than this are split as they leave, and local sockets make none.
pub fn limit_segments(index: u32, segments: u32) -> Request {
    Request(Message::SetLink(about(index, vec![LinkAttribute::GsoMaxSegs(segments)])), 0)
}

pub fn get(index: u32) -> Request {
    Request(Message::GetLink(about(index, Vec::new())), 0)
}

/// Reads the answer to [`get`].
pub fn is_running(answer: &[u8]) -> io::Result<bool> {
    let header = LinkHeader::parse(NetlinkBuffer::new_checked(answer).map_err(io::Error::other)?.payload());
    // A link whose state the kernel has not yet looked at shows as running, but without its carrier.
    Ok(header.map_err(io::Error::other)?.flags.contains(LinkFlags::Running | LinkFlags::LowerUp))
}

pub fn add_address(index: u32, address: Ipv4Addr) -> Request {
    let mut message = AddressMessage::default();
    message.header.family = AddressFamily::Inet;
    message.header.prefix_len = 32;
    message.header.index = index;
    message.attributes = vec![AddressAttribute::Local(address.into()), AddressAttribute::Address(address.into())];
    Request(Message::NewAddress(message), NLM_F_CREATE | NLM_F_REPLACE)
}

/// A permanent entry, which does not count against the ARP table that all namespaces share.
pub fn add_neighbour(index: u32, address: Ipv4Addr, hardware: Vec<u8>) -> Request {
    let mut message = NeighbourMessage::default();
    message.header.family = AddressFamily::Inet;
    message.header.ifindex = index;
    message.header.state = NeighbourState::Permanent;
    message.attributes = vec![
        NeighbourAttribute::Destination(NeighbourAddress::Inet(address)),
        NeighbourAttribute::LinkLayerAddress(hardware),
    ];
    Request(Message::NewNeighbour(message), NLM_F_CREATE | NLM_F_REPLACE)
}
