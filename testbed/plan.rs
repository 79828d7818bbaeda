//! The network to build, and the sizes that follow from it.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    /// Every node, hosts first.
    pub names: Vec<String>,
    pub host_count: usize,
    /// In pairs: `links[i ^ 1]` is the other direction of the cable of `links[i]`.
    pub links: Vec<Link>,
    pub tcp: Tcp,
    /// Those of flows that are set up otherwise. Sizes of frames, SACK and probes are the hosts', and always `tcp`'s.
    pub other_tcps: Vec<Tcp>,
    /// Whether programs may send too, beside flows.
    pub is_open: bool,
    /// On an emulated network, what its [`Switches`](crate::testbed::Switches) are made from.
    pub switches: Option<String>,
    /// Whether that network hands over, as one packet, the segments of a connection that are due together.
    pub joins_segments: bool,
    /// How many times slower than its scenario it runs. Rates and times in a plan are already scaled for it.
    pub dilation: f64,
    /// Decides which packets the lossy links lose.
    pub seed: u64,
    /// Links whose packets, both ways, are written to a capture file each.
    pub captures: Vec<(usize, PathBuf)>,
}

/// One direction of a cable.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub from: usize,
    pub to: usize,
    pub rate: f64,
    pub delay: Duration,
    pub loss: f64,
    /// The most by which a packet's delay is longer, at random.
    pub jitter: Duration,
    /// The chance that a packet is overtaken.
    pub reorder: f64,
    /// `None` holds senders back and drops nothing.
    pub buffer: Option<u64>,
    /// Whether flows take turns.
    pub fair: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tcp {
    pub congestion: String,
    /// Whether connections ask for ECN.
    pub ecn: bool,
    pub mss: u32,
    /// The header that the scenario assumes. Rates and sizes in a plan are already scaled for it.
    pub nominal_header: u32,
    /// In segments.
    pub initial_window: u32,
    pub max_window: u32,
    pub min_rto: Duration,
    pub ack_every_segment: bool,
    pub sack: bool,
    pub tail_loss_probe: bool,
    /// Whether a flow connects when it starts, and not before.
    pub timed_handshake: bool,
}

impl Tcp {
    /// Ethernet, IPv4, and TCP with timestamps.
    pub const HEADER: u32 = 66;
    const ETHERNET_HEADER: u32 = 14;
    /// What the kernel allows.
    pub const MSS_RANGE: std::ops::RangeInclusive<u32> = 88..=65_000;
    pub const LONGEST_RTO: Duration = Duration::from_secs(120);

    /// A full segment on the wire.
    pub fn frame(&self) -> u32 {
        self.mss + Self::HEADER
    }

    pub(in crate::testbed) fn mtu(&self) -> u32 {
        self.frame() - Self::ETHERNET_HEADER
    }
}

impl Link {
    /// Passing through the relay takes about this long by itself.
    pub const SHORTEST_DELAY: Duration = Duration::from_micros(100);
    /// How much unused time a shaper makes up for. It cannot tell a late timer, which must be made up for, from idle
    /// time, which short flows then gain for nothing.
    pub const BURST: Duration = Duration::from_millis(1);
    /// The same while a run sees a queue at the link, so that the time was not idle. A virtual machine's timers are
    /// often 3 ms late.
    pub const BACKLOGGED_BURST: Duration = Duration::from_millis(10);
    /// The same where programs send, which may be while nothing watches the queues.
    pub const OPEN_BURST: Duration = Duration::from_millis(4);
    /// How far a host's shaper runs ahead of its link on an emulated network, as a card's own queue lets a kernel.
    pub const CARD_BURST: Duration = Duration::from_micros(300);

    /// Whether this link's packets must pass through the relay.
    pub fn is_impaired(&self) -> bool {
        !(self.emulated_delay() + self.jitter).is_zero() || self.picks_segments()
    }

    /// Whether something befalls single segments at random.
    pub(in crate::testbed) fn picks_segments(&self) -> bool {
        self.loss > 0.0 || self.reorder > 0.0
    }

    /// How much later than its turn a reordered frame arrives: by the delay, and the time of three full frames.
    pub(in crate::testbed) fn hold_back(&self, full_frame: u32) -> Duration {
        self.emulated_delay() + Duration::from_secs_f64(3.0 * f64::from(full_frame) / self.rate)
    }

    /// The delay where the routers are namespaces.
    pub fn emulated_delay(&self) -> Duration {
        if self.delay < Self::SHORTEST_DELAY { Duration::ZERO } else { self.delay }
    }
}

/// What follows from a plan as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sizes {
    /// How many segments travel as one packet. The kernel's work is by the packet, so more are cheaper, but a packet
    /// must stay brief on the slowest link and small in the smallest buffer.
    pub segments: u32,
    /// The largest packet.
    pub packet: u32,
    /// The most that one flow may queue at a fair port. The kernel cannot share one limit among queues, and the whole
    /// buffer for each would hold far more than the port does; only long paths need that much.
    pub flow_buffer: u64,
}

impl Plan {
    pub const MOST_NODES: usize = 8192;
    pub const MOST_LINKS: usize = 65_536;
    /// The open files that a worker needs besides two for each node and each flow.
    pub const SPARE_FILES: u64 = 32;

    pub fn tcps(&self) -> impl Iterator<Item = &Tcp> {
        std::iter::once(&self.tcp).chain(&self.other_tcps)
    }

    pub(in crate::testbed) fn largest_window(&self) -> u32 {
        self.tcps().map(|tcp| tcp.max_window).max().unwrap_or_default()
    }

    pub fn is_emulated(&self) -> bool {
        self.switches.is_some()
    }

    /// How many of the nodes, from the first, are namespaces.
    pub fn namespace_count(&self) -> usize {
        if self.is_emulated() { self.host_count } else { self.names.len() }
    }

    /// How much unused time the shaper of a link without a queue makes up for.
    pub fn idle_burst(&self) -> Duration {
        match (self.is_emulated(), self.is_open) {
            (true, _) => Link::CARD_BURST,
            (false, true) => Link::OPEN_BURST,
            (false, false) => Link::BURST,
        }
    }

    pub fn sizes(&self) -> Sizes {
        const LARGEST_PACKET: f64 = 65_000.0;
        // Where flows take turns, a packet's size decides less: it changes no flow's share of the link.
        let longest_s = |link: &Link| if link.fair { 0.001 } else { 0.0005 };
        // The wire cuts packets up, so only hosts' ports see them, and those are sized by the scenario's clock.
        let stretch = if self.is_emulated() { self.dilation } else { 1.0 };
        let shaped = self.links.iter().filter(|link| link.from < self.namespace_count());
        let allowed =
            |link: &Link| (link.rate * longest_s(link) * stretch).min(link.buffer.unwrap_or(u64::MAX) as f64 / 8.0);
        let frame = self.tcp.frame();
        let segments = (shaped.map(allowed).fold(LARGEST_PACKET, f64::min) as u32 / frame).max(1);
        let has_delay = self.links.iter().any(|link| !link.emulated_delay().is_zero());
        let flow_buffer = if has_delay { u64::MAX } else { u64::from((segments * 6).max(40) * frame) };
        Sizes { segments, packet: segments * frame, flow_buffer }
    }

    /// The links that leave each node.
    pub(in crate::testbed) fn links_by_node(&self) -> Vec<Vec<usize>> {
        let mut by_node = vec![Vec::new(); self.names.len()];
        for (index, link) in self.links.iter().enumerate() {
            by_node[link.from].push(index);
        }
        by_node
    }

    /// The name of each link's interface at its sending node.
    pub fn interface_names(&self) -> Vec<String> {
        let mut counts = vec![0; self.names.len()];
        let name = |link: &Link| {
            counts[link.from] += 1;
            format!("eth{}", counts[link.from] - 1)
        };
        self.links.iter().map(name).collect()
    }
}
