use std::fs;

use pcap_file::DataLink;
use pcap_file::pcap::{PcapHeader, PcapPacket, PcapWriter};
use pcap_file::pcapng::PcapNgWriter;
use pcap_file::pcapng::blocks::enhanced_packet::EnhancedPacketBlock;
use pcap_file::pcapng::blocks::interface_description::InterfaceDescriptionBlock;

use super::*;
use crate::workload::flows::Settings;
use crate::workload::testing::{open_file, refusal};

/// Near the wrap of the sequence numbers.
const FIRST: u32 = u32::MAX - 1500;

/// Bytes `from..to` of the client's, at `millis`.
fn data(millis: u64, from: u32, to: u32) -> Segment {
    Segment {
        at: Duration::from_millis(1000 + millis),
        src: "10.0.0.3:40000".parse().unwrap(),
        dst: "10.0.0.1:80".parse().unwrap(),
        sequence: FIRST.wrapping_add(from),
        acknowledged: Some(8),
        length: to - from,
        syn: false,
        fin: false,
    }
}

fn ack(millis: u64, to: u32) -> Segment {
    let Segment { src, dst, sequence, .. } = data(0, to, to);
    Segment { src: dst, dst: src, sequence: 8, acknowledged: Some(sequence), ..data(millis, 0, 0) }
}

/// A handshake as seen at a point that is these round trips from the server and from the client.
fn handshake(to_server: u64, to_client: u64) -> Vec<Segment> {
    vec![
        Segment { syn: true, sequence: FIRST - 1, acknowledged: None, ..data(0, 0, 0) },
        Segment { syn: true, sequence: 7, ..ack(to_server, 0) },
        data(to_server + to_client, 0, 0),
    ]
}

/// The bytes, start and time of each flow, in milliseconds.
fn flows(segments: impl IntoIterator<Item = Segment>) -> Vec<(u64, u128, u128)> {
    let mut tracker = Tracker::new(Tracker::USUAL_IDLE_GAP);
    segments.into_iter().for_each(|segment| tracker.observe(&segment));
    let row = |flow: &TcpFlow| (flow.bytes.count(), flow.start.as_millis() - 1000, flow.time.as_millis());
    tracker.finish().flows.iter().map(row).collect()
}

#[test]
fn a_flow_has_the_same_time_wherever_it_is_captured() {
    // The path takes 100 ms each way, and the second flight leaves when the first has been acknowledged.
    for from_sender in [0, 30, 100] {
        let (there, back) = (2 * (100 - from_sender), 2 * from_sender);
        let flight = |sent: u64, from, to| [data(sent + from_sender, from, to), ack(sent + from_sender + there, to)];
        let segments = [handshake(there, back), flight(300, 0, 1000).into(), flight(500, 1000, 3000).into()];
        assert_eq!(flows(segments.concat()), [(3000, 300, 300)], "{from_sender}");
    }
}

#[test]
fn a_queue_beyond_the_capture_counts_and_a_delayed_ack_does_not() {
    let sent = |last_ack| flows([handshake(2, 0), vec![data(10, 0, 1000), last_ack]].concat());
    assert_eq!(sent(ack(20, 1000)), [(1000, 10, 9)]);
    assert_eq!(sent(ack(52, 1000)), [(1000, 10, 1)]);
    assert_eq!(sent(Segment { length: 5, ..ack(20, 1000) })[0], (1000, 10, 1));
}

#[test]
fn a_timeout_splits_nothing_and_its_bytes_count_once() {
    let segments = [data(10, 0, 1000), data(10, 1000, 2000), ack(12, 1000), data(220, 1000, 2000), ack(222, 2000)];
    let later = [data(223, 2000, 2500), ack(225, 2500), data(900, 2499, 2500), data(950, 2500, 2600), ack(952, 2600)];
    assert_eq!(flows([handshake(2, 0), segments.into(), later.into()].concat()), [(2500, 10, 214), (100, 950, 1)]);
}

#[test]
fn a_capture_may_begin_late_miss_segments_and_see_one_direction() {
    let segments = [data(0, 1000, 2000), data(1, 0, 1000), data(2, 5000, 6000), data(100, 6000, 6500)];
    assert_eq!(flows(segments), [(6000, 0, 2), (500, 100, 0)]);
}

#[test]
fn ports_that_are_used_again_are_another_connection() {
    let again = [Segment { syn: true, ..data(5, 70_000, 70_000) }, data(6, 70_001, 70_101)];
    let sizes = flows([handshake(0, 0), vec![data(1, 0, 1000)], again.into()].concat());
    assert_eq!(sizes, [(1000, 1, 0), (100, 6, 0)]);
}

#[test]
fn a_flow_may_be_longer_than_the_sequence_numbers() {
    let segment = |step: u32| Segment { length: 1 << 16, sequence: step.wrapping_mul(1 << 16), ..data(0, 0, 0) };
    assert_eq!(flows((0..100_000).map(segment))[0].0, 100_000 << 16);
}

/// The headers of an IP packet from 10.0.0.3 or ::3, with `length` bytes of payload that are cut off.
fn headers(version: u8, sequence: u32, length: u16, states_length: bool) -> Vec<u8> {
    let stated = |headers: u16| if states_length { (headers + length).to_be_bytes() } else { [0; 2] };
    let tcp = [&[0x9c, 0x40, 0, 80][..], &sequence.to_be_bytes(), &[0, 0, 0, 1, 0x50, 0x10, 1, 0, 0, 0, 0, 0]].concat();
    if version == 4 {
        return [&[0x45, 0][..], &stated(40), &[0, 0, 0x40, 0, 64, 6, 0, 0, 10, 0, 0, 3, 10, 0, 0, 1], &tcp].concat();
    }
    let (hop_by_hop, [src, dst]) = ([6, 0, 1, 4, 0, 0, 0, 0], [3u128, 2].map(u128::to_be_bytes));
    [&[0x60, 0, 0, 0][..], &stated(28), &[0, 64], &src, &dst, &hop_by_hop, &tcp].concat()
}

/// Two segments, of 1,000 and 60,000 bytes, the second one offloaded; each with its length on the wire.
fn frames(prefix: &[u8], version: u8) -> [(Vec<u8>, u32); 2] {
    [(0, 1000, true), (1000, 60_000, false)].map(|(sequence, length, states_length)| {
        let frame = [prefix, &headers(version, sequence, length, states_length)].concat();
        let wire_length = frame.len() as u32 + u32::from(length);
        (frame, wire_length)
    })
}

fn pcap(datalink: DataLink, frames: &[(Vec<u8>, u32)]) -> Vec<u8> {
    let mut writer = PcapWriter::with_header(Vec::new(), PcapHeader { datalink, ..PcapHeader::default() }).unwrap();
    for (frame, length) in frames {
        writer.write_packet(&PcapPacket::new(Duration::from_secs(9), *length, &frame[..]).unwrap()).unwrap();
    }
    writer.into_inner()
}

fn pcapng(link: DataLink, frames: &[(Vec<u8>, u32)]) -> Vec<u8> {
    let mut writer = PcapNgWriter::new(Vec::new()).unwrap();
    writer.write_pcapng_block(InterfaceDescriptionBlock::new(link, 0)).unwrap();
    for (frame, length) in frames {
        let packet = EnhancedPacketBlock { original_len: *length, data: frame.into(), ..Default::default() };
        writer.write_pcapng_block(packet).unwrap();
    }
    writer.into_inner()
}

#[test]
fn every_framing_gives_the_same_flow_in_both_formats() {
    for (version, kind) in [(4, [0x08, 0]), (6, [0x86, 0xdd])] {
        for (link, prefix) in [
            (DataLink::ETHERNET, [&[0; 12][..], &kind].concat()),
            (DataLink::ETHERNET, [&[0; 12][..], &[0x88, 0xa8, 0, 1, 0x81, 0, 0, 2], &kind].concat()),
            (DataLink::LINUX_SLL, [&[0; 14][..], &kind].concat()),
            (DataLink::LINUX_SLL2, [&kind[..], &[0; 18]].concat()),
            (DataLink::NULL, vec![2, 0, 0, 0]),
            (DataLink::RAW, Vec::new()),
        ] {
            for file in [pcap, pcapng].map(|write| write(link, &frames(&prefix, version))) {
                let (src, dst) = if version == 4 { (2, 0) } else { (0, 1) };
                let rows = open_file::<Settings>("c.pcap", file, "").unwrap().rows();
                assert_eq!(rows, [(0, src, dst, 61_000.0, 0.0)], "{link:?}");
            }
        }
    }
}

#[test]
fn the_summary_says_how_addresses_became_hosts() {
    let open = |version, keys| open_file::<Settings>("c.pcapng", pcapng(DataLink::RAW, &frames(&[], version)), keys);
    let given = open(4, "addresses = { '10.0.0.3' = 'h0' }").unwrap();
    assert_eq!(given.notes, ["addresses are hosts as given (10.0.0.3 is h0); in order of appearance (10.0.0.1 is h1)"]);
    assert_eq!(open(4, "").unwrap().notes, ["addresses are hosts as in a lab (10.0.0.3 is h2, 10.0.0.1 is h0)"]);
    assert!(refusal(open(6, "addresses = { '10.0.0' = 'h0' }")).contains("addresses: `10.0.0` is not an IPv4"));
    assert!(refusal(open(6, "addresses = { '::3' = 'h99' }")).contains("unknown host `h99`"));
}

#[test]
fn a_file_cut_anywhere_gives_its_whole_packets_or_an_error() {
    for file in [pcap, pcapng].map(|write| write(DataLink::RAW, &frames(&[], 4))) {
        let cut = open_file::<Settings>("c.pcap", &file[..file.len() - 3], "").unwrap();
        assert_eq!(cut.notes[0], "c.pcap: the record after packet 1 is cut off");
        for length in 0..file.len() {
            match open_file::<Settings>("c.pcap", &file[..length], "") {
                Ok(opened) => assert_eq!(opened.rows()[0].3, 1000.0),
                Err(error) => assert!(error.file().is_some(), "{error}"),
            }
        }
    }
}

#[test]
fn no_changed_byte_causes_a_panic() {
    for file in [pcap, pcapng].map(|write| write(DataLink::RAW, &frames(&[], 6))) {
        let changes = (0..file.len()).flat_map(|place| [(place, 0), (place, 0xff)]);
        let opened = changes.filter(|&(place, byte)| {
            let changed = [&file[..place], &[byte], &file[place + 1..]].concat();
            open_file::<Settings>("c.pcap", changed, "").is_ok()
        });
        assert!((1..2 * file.len()).contains(&opened.count()));
    }
}

#[test]
fn what_holds_no_flows_is_refused_with_the_cause() {
    let mut udp = frames(&[], 4);
    udp.iter_mut().for_each(|(frame, _)| frame[9] = 17);
    let mut overlong = pcap(DataLink::RAW, &frames(&[], 4));
    overlong.resize(overlong.len() + (3 << 20), 0x7f);
    for (file, cause) in [
        (b"src,dst,bytes\n".to_vec(), "this is not a pcap or pcapng capture"),
        (pcap(DataLink::RAW, &udp), "there is no TCP in its 2 packets"),
        (pcap(DataLink::IEEE802_11, &udp), "its link type is IEEE802_11"),
        (pcap(DataLink::RAW, &[(headers(4, 0, 0, true), 40)]), "no TCP segment in the capture carries data"),
        (overlong, "the capture is damaged after packet 2"),
    ] {
        let error = refusal(open_file::<Settings>("c.pcap", file, ""));
        assert!(error.contains(&format!("c.pcap: {cause}")), "{error}");
    }
}

#[test]
fn a_connection_in_two_files_counts_once() {
    let (folder, frames) = (tempfile::tempdir().unwrap(), frames(&[], 4));
    let paths = ["a", "b"].map(|name| folder.path().join(name));
    fs::write(&paths[0], pcap(DataLink::RAW, &frames[..1])).unwrap();
    fs::write(&paths[1], pcap(DataLink::RAW, &frames)).unwrap();
    let flows = read(&[&paths[0], &paths[1]], Tracker::USUAL_IDLE_GAP, &mut Vec::new()).unwrap();
    assert_eq!(flows.iter().map(|flow| flow.bytes.count()).collect::<Vec<_>>(), [61_000]);
}
