//! Frames as a real cable would carry them: cut to size, and marked by the ports.

use std::hash::BuildHasher;

use bytes::BytesMut;
use pnet_packet::Packet;
use pnet_packet::ethernet::MutableEthernetPacket;
use pnet_packet::ip::IpNextHeaderProtocols::{Tcp, Udp};
use pnet_packet::ipv4::{self, Ipv4Packet, MutableIpv4Packet};
use pnet_packet::tcp::{MutableTcpPacket, TcpFlags, TcpPacket};
use pnet_packet::udp::{MutableUdpPacket, UdpPacket};
use rustc_hash::FxBuildHasher;

use super::PathKey;
use crate::testbed::address;
use crate::testbed::port::UNTIMED;
use crate::testbed::sys::Ring;

/// Where the Ethernet and IP headers begin, behind the kernel's note on offloads.
const ETHERNET: usize = Ring::OFFLOAD_NOTE;
const IP: usize = ETHERNET + 14;
/// In that note: the kind of segmentation, the length of the headers, and the payload of each segment.
const SEGMENTATION: std::ops::Range<usize> = 1..6;
const SEGMENT_SIZE: usize = 4;
/// The values of the note's first two bytes for a packet of several TCP segments.
const CHECKSUM_UNDONE: u8 = 1;
const TCP_SEGMENTS: u8 = 1;
/// The value of the ECN field that says that a packet met congestion.
const CONGESTED: u8 = 3;

/// One packet behind its note, whose IP header is known to be whole.
pub struct Frame(BytesMut);

impl Frame {
    fn ip(&self) -> Ipv4Packet<'_> {
        Ipv4Packet::new(&self.0[IP..]).expect("`cut` saw the header")
    }

    fn edit_ip(&mut self, edit: impl FnOnce(&mut MutableIpv4Packet)) {
        let mut ip = MutableIpv4Packet::new(&mut self.0[IP..]).expect("`cut` saw the header");
        edit(&mut ip);
        ip.set_checksum(ipv4::checksum(&ip.to_immutable()));
    }

    fn above_ip(&self) -> &[u8] {
        self.0.get(IP + usize::from(self.ip().get_header_length()) * 4..).unwrap_or_default()
    }

    /// With the note, as the kernel takes it.
    pub fn noted(&self) -> &[u8] {
        &self.0
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0[ETHERNET..]
    }

    /// The path of a frame that the host `from` sent; `None` if no host has its destination.
    pub fn path(&self, from: usize, host_count: usize) -> Option<PathKey> {
        let ip = self.ip();
        if let Some((flow, is_back)) = address::flow_at(ip.get_destination()) {
            return Some(PathKey::Pinned { flow, is_back });
        }
        let to = address::node_at(ip.get_destination()).filter(|&to| to < host_count && to != from)?;
        let protocol = ip.get_next_level_protocol();
        let has_ports = [Tcp, Udp].contains(&protocol) && ip.get_fragment_offset() == 0;
        let ports = self.above_ip().get(..4).filter(|_| has_ports);
        Some(PathKey::Free { from, to, connection: FxBuildHasher.hash_one((from, to, protocol.0, ports)) })
    }

    /// The top three bits of the DSCP.
    pub fn class(&self) -> u8 {
        self.ip().get_dscp() >> 3
    }

    pub fn is_markable(&self) -> bool {
        self.ip().get_ecn() != 0
    }

    pub fn mark(&mut self) {
        self.edit_ip(|ip| ip.set_ecn(CONGESTED));
    }

    fn segment_size(&self) -> usize {
        u16::from_ne_bytes([self.0[SEGMENT_SIZE], self.0[SEGMENT_SIZE + 1]]).into()
    }

    /// Its TCP header and its payload, if it is a segment whose checksum is left undone.
    fn as_segment(&self) -> Option<(TcpPacket<'_>, &[u8], &[u8])> {
        let is_plain = self.ip().get_next_level_protocol() == Tcp && self.0[0] == CHECKSUM_UNDONE;
        let tcp = TcpPacket::new(self.above_ip()).filter(|_| is_plain)?;
        let (header, payload) = self.above_ip().split_at_checked(usize::from(tcp.get_data_offset()) * 4)?;
        Some((tcp, header, payload))
    }

    /// Takes in `next` if that continues it, as the receive offload of a card would. Returns whether it did.
    pub fn join(&mut self, next: &Self) -> bool {
        let (Some((own, own_header, so_far)), Some((tcp, header, payload))) = (self.as_segment(), next.as_segment())
        else {
            return false;
        };
        let size = if self.segment_size() == 0 { so_far.len() } else { self.segment_size() };
        let ends = |frame: &Self| (frame.ip().get_source(), frame.ip().get_destination(), frame.ip().get_ecn());
        let fields =
            |tcp: &TcpPacket| (tcp.get_source(), tcp.get_destination(), tcp.get_acknowledgement(), tcp.get_window());
        let options = TcpPacket::minimum_packet_size()..;
        let (length, flags) = (self.0.len() - IP + payload.len(), tcp.get_flags());
        let continues = (1..=size).contains(&payload.len())
            && so_far.len().is_multiple_of(size)
            && own.get_sequence().wrapping_add(so_far.len() as u32) == tcp.get_sequence()
            && [own.get_flags(), flags & !TcpFlags::PSH] == [TcpFlags::ACK; 2]
            && (ends(self), fields(&own), own_header.get(options.clone()))
                == (ends(next), fields(&tcp), header.get(options));
        let Some(length) = u16::try_from(length).ok().filter(|_| continues) else { return false };
        let transport = self.0.len() - self.above_ip().len();
        self.0[SEGMENTATION.start] = TCP_SEGMENTS;
        self.0[SEGMENT_SIZE..][..2].copy_from_slice(&(size as u16).to_ne_bytes());
        self.0.extend_from_slice(payload);
        self.edit_ip(|ip| ip.set_total_length(length));
        MutableTcpPacket::new(&mut self.0[transport..]).into_iter().for_each(|mut tcp| tcp.set_flags(flags));
        true
    }

    /// Addresses the frame as the last router would.
    pub fn address(&mut self, from: usize, to: usize) {
        let mut ethernet = MutableEthernetPacket::new(&mut self.0[ETHERNET..]).expect("`cut` saw the header");
        ethernet.set_source(address::hardware(from).into());
        ethernet.set_destination(address::hardware(to).into());
    }
}

/// Whether a packet, behind its note, is a SYN of a flow whose handshake is not timed. The first data makes up for a
/// handshake's last ACK.
pub fn is_untimed_handshake(packet: &[u8]) -> bool {
    let Some(ip) = packet.get(IP..).and_then(Ipv4Packet::new) else { return false };
    let is_untimed = address::flow_at(ip.get_destination()).is_some() && (ip.get_dscp() << 2) & UNTIMED != 0;
    is_untimed && TcpPacket::new(ip.payload()).is_some_and(|tcp| tcp.get_flags() & TcpFlags::SYN != 0)
}

/// Cuts offloaded packets into segments, as a network card does.
///
/// Their TCP and UDP checksums stay undone. The note tells the receiving kernel so, and it then trusts them.
#[derive(Default)]
pub struct Segmenter {
    /// Frames are split off this, so that few need memory of their own.
    room: BytesMut,
}

impl Segmenter {
    const ROOM: usize = 100_000;

    /// Adds the frames of `packet`, which is behind its note, to `frames`. What is malformed gives none.
    pub fn cut(&mut self, packet: &[u8], frames: &mut Vec<Frame>) -> Option<()> {
        let ip = Ipv4Packet::new(packet.get(IP..)?)?;
        let size = usize::from(u16::from_ne_bytes([packet[SEGMENT_SIZE], packet[SEGMENT_SIZE + 1]]));
        if size == 0 {
            frames.push(self.copy(packet, &[]));
            return Some(());
        }
        let transport = IP + usize::from(ip.get_header_length()) * 4;
        let is_tcp = ip.get_next_level_protocol() == Tcp;
        let header = match is_tcp {
            true => usize::from(TcpPacket::new(packet.get(transport..)?)?.get_data_offset()) * 4,
            false => UdpPacket::minimum_packet_size(),
        };
        let (headers, payload) = packet.split_at_checked(transport + header)?;
        for (index, part) in payload.chunks(size).enumerate() {
            let mut frame = self.copy(headers, part);
            frame.0[SEGMENTATION].fill(0);
            frame.edit_ip(|ip| {
                ip.set_total_length((headers.len() - IP + part.len()) as u16);
                ip.set_identification(ip.get_identification().wrapping_add(index as u16));
            });
            if is_tcp {
                let mut tcp = MutableTcpPacket::new(&mut frame.0[transport..])?;
                let only_first = if index == 0 { 0 } else { TcpFlags::CWR };
                let only_last = if (index + 1) * size >= payload.len() { 0 } else { TcpFlags::FIN | TcpFlags::PSH };
                tcp.set_flags(tcp.get_flags() & !only_first & !only_last);
                tcp.set_sequence(tcp.get_sequence().wrapping_add((index * size) as u32));
            } else {
                MutableUdpPacket::new(&mut frame.0[transport..])?.set_length((header + part.len()) as u16);
            }
            frames.push(frame);
        }
        Some(())
    }

    fn copy(&mut self, headers: &[u8], payload: &[u8]) -> Frame {
        if self.room.capacity() < headers.len() + payload.len() {
            self.room.reserve(Self::ROOM);
        }
        self.room.extend_from_slice(headers);
        self.room.extend_from_slice(payload);
        Frame(self.room.split())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2,500 bytes over TCP in segments of 1,000, to the receiver of flow 7, by a sender that understands marks.
    fn offloaded(flags: u8) -> Vec<u8> {
        let mut packet = vec![0; IP + 40];
        packet[..2].copy_from_slice(&[CHECKSUM_UNDONE, TCP_SEGMENTS]);
        packet[SEGMENT_SIZE..][..2].copy_from_slice(&1000_u16.to_ne_bytes());
        let mut ip = MutableIpv4Packet::new(&mut packet[IP..]).unwrap();
        ip.set_header_length(5);
        ip.set_ecn(2);
        ip.set_next_level_protocol(Tcp);
        ip.set_destination(address::of_receiver(7));
        let mut tcp = MutableTcpPacket::new(&mut packet[IP + 20..]).unwrap();
        tcp.set_data_offset(5);
        tcp.set_sequence(u32::MAX - 999);
        tcp.set_flags(flags);
        packet.extend((0..2500).map(|position| (position / 1000) as u8));
        packet
    }

    #[test]
    fn an_offloaded_packet_is_cut_as_a_card_would_cut_it() {
        let mut frames = Vec::new();
        Segmenter::default().cut(&offloaded(TcpFlags::CWR | TcpFlags::FIN), &mut frames).unwrap();
        let brief = |frame: &Frame| {
            let tcp = TcpPacket::new(frame.above_ip()).unwrap();
            (frame.ip().get_total_length(), tcp.get_sequence(), tcp.get_flags(), *frame.bytes().last().unwrap())
        };
        let expected = [(1040, u32::MAX - 999, TcpFlags::CWR, 0), (1040, 0, 0, 1), (540, 1000, TcpFlags::FIN, 2)];
        assert_eq!(frames.iter().map(brief).collect::<Vec<_>>(), expected);
        assert_eq!(frames[1].path(0, 2), Some(PathKey::Pinned { flow: 7, is_back: false }));
        frames[1].mark();
        assert_eq!(frames[1].ip().get_ecn(), CONGESTED);
        assert_eq!(frames[1].ip().get_checksum(), ipv4::checksum(&frames[1].ip()));
    }

    #[test]
    fn only_segments_in_order_and_marked_alike_are_joined() {
        let cut = || {
            let mut frames = Vec::new();
            Segmenter::default().cut(&offloaded(TcpFlags::ACK | TcpFlags::PSH), &mut frames).unwrap();
            <[Frame; 3]>::try_from(frames).ok().unwrap()
        };
        let [mut first, second, third] = cut();
        assert_eq!([&third, &second, &third].map(|next| first.join(next)), [false, true, true]);
        assert_eq!((first.ip().get_total_length(), first.segment_size()), (2540, 1000));
        assert_eq!(first.above_ip(), &offloaded(TcpFlags::ACK | TcpFlags::PSH)[IP + 20..]);
        let [mut first, mut second, _] = cut();
        second.mark();
        assert!(!first.join(&second));
    }

    #[test]
    fn a_packet_that_is_cut_short_gives_no_frame() {
        let mut frames = Vec::new();
        (0..=IP + 40).for_each(|length| _ = Segmenter::default().cut(&offloaded(0)[..length], &mut frames));
        assert!(frames.is_empty());
    }
}
