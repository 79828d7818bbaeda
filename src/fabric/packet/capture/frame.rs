//! The Ethernet, IPv4 and TCP or UDP headers that a packet would have. Its payload is taken to be zeros.

use std::net::Ipv4Addr;

use pnet_packet::ethernet::{EtherTypes, MutableEthernetPacket};
use pnet_packet::ip::IpNextHeaderProtocols;
use pnet_packet::ipv4::{self, Ipv4Flags, MutableIpv4Packet};
use pnet_packet::tcp::{self, MutableTcpPacket, TcpFlags, TcpOption};
use pnet_packet::udp::MutableUdpPacket;

use super::Frame;
use crate::fabric::packet::event::{Event, Kind, flag, widen};
use crate::fabric::packet::tcp::Sack;
use crate::model::{NodeId, Transport};
use crate::topology::Link;

const ETHERNET: usize = 14;
const IPV4: usize = 20;
const TCP: usize = 20;
const UDP: usize = 8;
const MOST_OPTIONS: usize = 40;
const SYN_OPTIONS: usize = 12;
pub const LONGEST_FRAME: usize = ETHERNET + u16::MAX as usize;
const ROOM: &str = "the buffer is made to hold this header";

/// The dynamic ports of RFC 6335, to which Wireshark gives no meaning.
const FIRST_PORT: u16 = 49152;
const PORTS: u64 = 16384;

#[derive(Clone, Default)]
pub struct Conversation {
    pub sender: NodeId,
    pub receiver: NodeId,
    pub transport: usize,
    /// How many connections were made before it.
    pub serial: u64,
    /// Where each of its transfers ends, in segments and in bytes.
    pub ends: Vec<(u64, u64)>,
}

/// One direction of a conversation.
struct Ends {
    addresses: [Ipv4Addr; 2],
    ports: [u16; 2],
}

impl Conversation {
    fn ends(&self, kind: Kind) -> Ends {
        let mut addresses = [self.sender, self.receiver].map(|host| Ipv4Addr::from_bits((10 << 24) + host.0 + 1));
        let mut ports = [self.serial, self.serial / PORTS].map(|number| FIRST_PORT + (number % PORTS) as u16);
        if matches!(kind, Kind::Ack | Kind::SynAck) {
            addresses.reverse();
            ports.reverse();
        }
        Ends { addresses, ports }
    }
}

pub struct Layout {
    mss: u16,
    header: u16,
    sack: bool,
    window_scale: u8,
    /// Empty TCP options that bring a frame to its size on the wire, where that is possible.
    padding: usize,
}

impl Layout {
    pub fn new(transport: &Transport) -> Self {
        let header = transport.header.count() as u16;
        Self {
            mss: transport.mss.count() as u16,
            header,
            sack: transport.sack,
            window_scale: (0..14).find(|shift| 0xffff << shift >= transport.max_window.count()).unwrap_or(14),
            padding: (usize::from(header).saturating_sub(ETHERNET + IPV4 + TCP) / 4 * 4).min(MOST_OPTIONS),
        }
    }

    pub fn add_transfer(&self, conversation: &mut Conversation, size: u64) {
        let (segments, bytes) = conversation.ends.last().copied().unwrap_or_default();
        conversation.ends.push((segments + size.div_ceil(self.mss.into()), bytes + size));
    }

    /// How many bytes come before segment `seq`.
    fn offset(&self, conversation: &Conversation, seq: u64) -> u64 {
        let earlier = &conversation.ends[..conversation.ends.partition_point(|&(end, _)| end <= seq)];
        let (segments, bytes) = earlier.last().copied().unwrap_or_default();
        bytes + (seq - segments) * u64::from(self.mss)
    }

    pub fn frame(&self, packet: Event, link: &Link, conversation: &Conversation, progress: u64) -> Frame {
        let ends = conversation.ends(packet.kind);
        let (protocol, inner, left_out) = if packet.kind == Kind::Datagram {
            let payload = packet.size.saturating_sub((ETHERNET + IPV4 + UDP) as u16);
            (IpNextHeaderProtocols::Udp, datagram(&ends, payload), 0)
        } else {
            // Both sides start from sequence number zero, which their SYN takes.
            let byte = |seq| (self.offset(conversation, seq) + 1) as u32;
            let header = self.tcp_header(packet, widen(packet.seq, progress), &ends, byte);
            (IpNextHeaderProtocols::Tcp, header, packet.size - self.header)
        };
        let mut bytes = [&[0; ETHERNET + IPV4][..], &inner].concat();

        let mut ethernet = MutableEthernetPacket::new(&mut bytes).expect(ROOM);
        ethernet.set_source(mac_address(link.from).into());
        ethernet.set_destination(mac_address(link.to).into());
        ethernet.set_ethertype(EtherTypes::Ipv4);

        let mut ip = MutableIpv4Packet::new(&mut bytes[ETHERNET..]).expect(ROOM);
        ip.set_version(4);
        ip.set_header_length(IPV4 as u8 / 4);
        ip.set_ecn(ecn_field(packet));
        ip.set_total_length((IPV4 + inner.len()) as u16 + left_out);
        ip.set_flags(Ipv4Flags::DontFragment);
        ip.set_ttl(64);
        ip.set_next_level_protocol(protocol);
        ip.set_source(ends.addresses[0]);
        ip.set_destination(ends.addresses[1]);
        ip.set_checksum(ipv4::checksum(&ip.to_immutable()));
        Frame { at: packet.at, bytes, left_out }
    }

    fn tcp_header(&self, packet: Event, seq: u64, ends: &Ends, byte: impl Fn(u64) -> u32) -> Vec<u8> {
        let flag_if = |flag, tcp_flag| if packet.has(flag) { tcp_flag } else { 0 };
        let (sequence, acknowledgement, flags) = match packet.kind {
            Kind::Syn => (0, 0, TcpFlags::SYN),
            Kind::SynAck => (0, 1, TcpFlags::SYN | TcpFlags::ACK),
            Kind::Ack => (1, byte(seq), TcpFlags::ACK | flag_if(flag::MARKED, TcpFlags::ECE)),
            Kind::Data => (
                byte(seq),
                1,
                TcpFlags::ACK | flag_if(flag::PUSH, TcpFlags::PSH) | flag_if(flag::REDUCED, TcpFlags::CWR),
            ),
            _ => (1, 1, TcpFlags::ACK),
        };
        let edges: Vec<u32> =
            Sack(packet.options).blocks(seq).flat_map(|block| [block.start, block.end]).map(byte).collect();
        let (options, needed) = match edges.len() {
            _ if flags & TcpFlags::SYN != 0 => {
                let always = [TcpOption::mss(self.mss), TcpOption::nop(), TcpOption::wscale(self.window_scale)];
                (always.into_iter().chain(self.sack.then(TcpOption::sack_perm)).collect(), SYN_OPTIONS)
            }
            0 => (Vec::new(), 0),
            count => (vec![TcpOption::nop(), TcpOption::nop(), TcpOption::selective_ack(&edges)], 4 + 4 * count),
        };
        let length = TCP + self.padding.max(needed);
        let mut bytes = vec![0; length + usize::from(packet.size - self.header)];
        let mut tcp = MutableTcpPacket::new(&mut bytes).expect(ROOM);
        tcp.set_source(ends.ports[0]);
        tcp.set_destination(ends.ports[1]);
        tcp.set_sequence(sequence);
        tcp.set_acknowledgement(acknowledgement);
        tcp.set_data_offset(length as u8 / 4);
        tcp.set_flags(flags);
        tcp.set_window(u16::MAX);
        tcp.set_options(&options);
        tcp.set_checksum(tcp::ipv4_checksum(&tcp.to_immutable(), &ends.addresses[0], &ends.addresses[1]));
        bytes[..length].to_vec()
    }
}

/// Whole, since Wireshark complains of one that is cut short; and with no checksum, which IPv4 allows.
fn datagram(ends: &Ends, payload: u16) -> Vec<u8> {
    let mut bytes = vec![0; UDP + usize::from(payload)];
    let mut udp = MutableUdpPacket::new(&mut bytes).expect(ROOM);
    udp.set_source(ends.ports[0]);
    udp.set_destination(ends.ports[1]);
    udp.set_length(UDP as u16 + payload);
    bytes
}

/// A locally administered address.
fn mac_address(node: NodeId) -> [u8; 6] {
    let [a, b, c, d] = (node.0 + 1).to_be_bytes();
    [2, 0, a, b, c, d]
}

/// RFC 3168 §5.
fn ecn_field(packet: Event) -> u8 {
    match (packet.has(flag::MARKABLE), packet.has(flag::MARKED)) {
        (false, _) => 0b00,
        (true, false) => 0b10,
        (true, true) => 0b11,
    }
}
