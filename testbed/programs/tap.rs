//! Follows programs' TCP segments as they leave and reach each host.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::net::SocketAddrV4;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use nix::sched::{CloneFlags, setns};
use pnet_packet::Packet;
use pnet_packet::ethernet::{EtherTypes, EthernetPacket};
use pnet_packet::ipv4::Ipv4Packet;
use pnet_packet::tcp::{TcpFlags, TcpPacket};

use super::transfers::{Segment, Transfers};
use super::{Hosts, Traffic};
use crate::testbed::error::{Context, Error, Result};
use crate::testbed::sys::{self, Arrival, Ring, Shape};
use crate::testbed::{address, bpf, now};

const HEADERS: usize = 64;
/// A host's ring holds a tenth of a second of small requests.
const SLOTS: usize = 16_384;
const SWEEP_EVERY: Duration = Duration::from_millis(10);
/// The kernel pauses for tens of milliseconds over each ring that is opened or closed, but can over many at once.
const MOST_THREADS: usize = 64;

pub struct Taps {
    /// `None` once they are finished.
    reader: Option<(mpsc::Sender<Ring>, JoinHandle<io::Result<Traffic>>)>,
}

impl Taps {
    pub fn start(site: &Hosts) -> Result<Self> {
        let (rings, added) = mpsc::channel();
        let transfers = Transfers::new(site.namespaces.len(), site.mss);
        let reader = std::thread::Builder::new().name("taps".into()).spawn(move || follow(&added, transfers));
        Ok(Self { reader: Some((rings, reader.to("start a thread")?)) })
    }

    pub fn add(&self, networks: &BTreeMap<usize, File>) -> Result<()> {
        let filter = bpf::programs_tcp(HEADERS);
        let shape = Shape {
            interface: 0,
            protocol: libc::ETH_P_ALL,
            kept: HEADERS,
            slots: SLOTS,
            offloads: false,
            filter: &filter,
        };
        let rings = side_by_side(networks.values().collect(), |network| {
            setns(network, CloneFlags::CLONE_NEWNET)?;
            Ring::open(&shape)
        });
        for ring in rings.to("watch a host's traffic")? {
            // If the thread has stopped, `finish` says so.
            self.reader.iter().zip([ring]).for_each(|((rings, _), ring)| drop(rings.send(ring)));
        }
        Ok(())
    }

    pub fn finish(&mut self) -> Result<Traffic> {
        let Some((rings, reader)) = self.reader.take() else { return Ok(Traffic::default()) };
        drop(rings);
        reader.join().map_err(|_| Error::failed("a thread stopped unexpectedly"))?.to("watch the programs' traffic")
    }
}

fn side_by_side<T: Send, U: Send>(mut items: Vec<T>, work: impl Fn(T) -> io::Result<U> + Sync) -> io::Result<Vec<U>> {
    let mut results = Vec::new();
    while !items.is_empty() {
        let some = items.drain(items.len().saturating_sub(MOST_THREADS)..);
        std::thread::scope(|scope| {
            let threads: Vec<_> = some.map(|item| scope.spawn(|| work(item))).collect();
            threads.into_iter().try_for_each(|thread| {
                results.push(thread.join().map_err(|_| io::Error::other("a thread stopped unexpectedly"))??);
                io::Result::Ok(())
            })
        })?;
    }
    Ok(results)
}

fn follow(added: &mpsc::Receiver<Ring>, mut transfers: Transfers) -> io::Result<Traffic> {
    let (mut rings, mut seen, mut is_last) = (Vec::new(), Vec::new(), false);
    while !is_last {
        match added.recv_timeout(SWEEP_EVERY) {
            Ok(ring) => rings.push(ring),
            Err(error) => is_last = error == RecvTimeoutError::Disconnected,
        }
        // A segment that is sent from now on might be seen at its receiver, and not yet at its sender.
        let settled = if is_last { Duration::MAX } else { now() };
        for ring in &mut rings {
            while let Some(segment) = ring.take(|arrival| parse(&arrival)) {
                seen.extend(segment);
            }
        }
        seen.sort_by_key(|segment| segment.at);
        let count = seen.partition_point(|segment| segment.at < settled);
        seen.drain(..count).for_each(|segment| transfers.observe(&segment));
    }
    let missed = side_by_side(rings, |ring| sys::frames_missed(ring.socket()))?;
    Ok(Traffic { transfers: transfers.finish(), missed: missed.iter().sum() })
}

/// `None` for a segment that stays within its host.
fn parse(arrival: &Arrival) -> Option<Segment> {
    let ethernet = EthernetPacket::new(arrival.bytes).filter(|frame| frame.get_ethertype() == EtherTypes::Ipv4)?;
    let ip = Ipv4Packet::new(ethernet.payload()).filter(|_| arrival.interface != address::LOOPBACK_INDEX)?;
    let ip_header = usize::from(ip.get_header_length()) * 4;
    let tcp = TcpPacket::new(ethernet.payload().get(ip_header..)?)?;
    let headers = ip_header + usize::from(tcp.get_data_offset()) * 4;
    Some(Segment {
        at: now().saturating_sub(arrival.age()),
        is_leaving: arrival.outgoing,
        from: SocketAddrV4::new(ip.get_source(), tcp.get_source()),
        to: SocketAddrV4::new(ip.get_destination(), tcp.get_destination()),
        sequence: tcp.get_sequence(),
        length: usize::from(ip.get_total_length()).checked_sub(headers)? as u32,
        opens: tcp.get_flags() & TcpFlags::SYN != 0,
        is_pushed: tcp.get_flags() & TcpFlags::PSH != 0,
    })
}
