//! The TCP segment in a frame. Only headers are read, so the payload may be cut off.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use pnet_packet::ethernet::{EtherType, EtherTypes, EthernetPacket};
use pnet_packet::ip::{IpNextHeaderProtocol, IpNextHeaderProtocols as Protocols};
use pnet_packet::ipv4::Ipv4Packet;
use pnet_packet::ipv6::Ipv6Packet;
use pnet_packet::sll::SLLPacket;
use pnet_packet::sll2::SLL2Packet;
use pnet_packet::tcp::{TcpFlags, TcpPacket};
use pnet_packet::vlan::VlanPacket;

/// What comes before the IP header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// With any number of VLAN tags.
    Ethernet,
    /// The two forms that `tcpdump -i any` writes.
    Cooked,
    Cooked2,
    /// The loopback device of macOS and the BSDs.
    Loopback,
    RawIp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Segment {
    /// When it was seen, on any clock.
    pub at: Duration,
    pub src: SocketAddr,
    pub dst: SocketAddr,
    pub sequence: u32,
    pub acknowledged: Option<u32>,
    /// Its payload on the wire, captured or not.
    pub length: u32,
    pub syn: bool,
    pub fin: bool,
}

/// An IP packet that holds TCP.
struct Datagram<'a> {
    addresses: [IpAddr; 2],
    captured: &'a [u8],
    length: usize,
}

impl Segment {
    /// `captured` is the start of a frame of `wire_length` bytes. `None` if it is not TCP, or is a reset.
    pub fn parse(at: Duration, framing: Framing, captured: &[u8], wire_length: usize) -> Option<Self> {
        let packet = ip_packet(framing, captured)?;
        let wire_length = packet.len() + wire_length.saturating_sub(captured.len());
        let Datagram { addresses: [src, dst], captured, length } = match packet.first()? >> 4 {
            4 => ipv4(packet, wire_length)?,
            6 => ipv6(packet, wire_length)?,
            _ => return None,
        };
        let tcp = TcpPacket::new(captured).filter(|tcp| tcp.get_data_offset() >= 5)?;
        let length = length.checked_sub(usize::from(tcp.get_data_offset()) * 4)?;
        let has = |flag| tcp.get_flags() & flag != 0;
        (!has(TcpFlags::RST)).then(|| Self {
            at,
            src: SocketAddr::new(src, tcp.get_source()),
            dst: SocketAddr::new(dst, tcp.get_destination()),
            sequence: tcp.get_sequence(),
            acknowledged: has(TcpFlags::ACK).then(|| tcp.get_acknowledgement()),
            length: length as u32,
            syn: has(TcpFlags::SYN),
            fin: has(TcpFlags::FIN),
        })
    }
}

fn ip_packet(framing: Framing, frame: &[u8]) -> Option<&[u8]> {
    let (mut kind, mut rest): (EtherType, _) = match framing {
        Framing::Ethernet => (EthernetPacket::new(frame)?.get_ethertype(), frame.get(14..)?),
        Framing::Cooked => (SLLPacket::new(frame)?.get_protocol(), frame.get(16..)?),
        Framing::Cooked2 => (SLL2Packet::new(frame)?.get_protocol_type(), frame.get(20..)?),
        Framing::Loopback => return frame.get(4..),
        Framing::RawIp => return Some(frame),
    };
    while matches!(kind, EtherTypes::Vlan | EtherTypes::PBridge | EtherTypes::QinQ) {
        (kind, rest) = (VlanPacket::new(rest)?.get_ethertype(), rest.get(4..)?);
    }
    matches!(kind, EtherTypes::Ipv4 | EtherTypes::Ipv6).then_some(rest)
}

fn ipv4(packet: &[u8], wire_length: usize) -> Option<Datagram<'_>> {
    let ip = Ipv4Packet::new(packet)?;
    let header = usize::from(ip.get_header_length()) * 4;
    if ip.get_next_level_protocol() != Protocols::Tcp || ip.get_fragment_offset() != 0 || header < 20 {
        return None;
    }
    // A packet that the card is to cut into segments may state no length.
    let total = if ip.get_total_length() == 0 { wire_length } else { ip.get_total_length().into() };
    let addresses = [ip.get_source().into(), ip.get_destination().into()];
    Some(Datagram { addresses, captured: packet.get(header..)?, length: total.checked_sub(header)? })
}

fn ipv6(packet: &[u8], wire_length: usize) -> Option<Datagram<'_>> {
    let ip = Ipv6Packet::new(packet)?;
    let (mut protocol, mut header) = (ip.get_next_header(), Ipv6Packet::minimum_packet_size());
    let total = if ip.get_payload_length() == 0 { wire_length } else { header + usize::from(ip.get_payload_length()) };
    while protocol != Protocols::Tcp {
        let &[next, length, offset_high, offset_low] = packet.get(header..)?.first_chunk()?;
        header += match protocol {
            Protocols::Hopopt | Protocols::Ipv6Route | Protocols::Ipv6Opts => (usize::from(length) + 1) * 8,
            Protocols::Ipv6Frag if u16::from_be_bytes([offset_high, offset_low]) >> 3 == 0 => 8,
            _ => return None,
        };
        protocol = IpNextHeaderProtocol(next);
    }
    let addresses = [ip.get_source().into(), ip.get_destination().into()];
    Some(Datagram { addresses, captured: packet.get(header..)?, length: total.checked_sub(header)? })
}
