//! Every connection's way there and back, in one table that a packet indexes with its `hop`.
//!
//! All the parts read the table, and it is written only between rounds, so its atomics need no ordering. Where switches
//! balance, a packet keeps the first hop of its way, which says where it is going.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::fabric::packet::prefetch;
use crate::fabric::packet::target::{Role, Site, Target};
use crate::model::{HostId, NodeId};

/// A way has two hops at least, which leaves room for a [`Goal`].
const GOAL_WORDS_A_HOP: usize = 3;

/// A stretch of the table: the ports out, the receiver, the ports back, and the sender.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Path {
    start: u32,
    links: u32,
}

impl Path {
    /// The first hop of data.
    #[inline]
    pub fn out(self) -> u32 {
        self.start
    }

    /// The first hop of ACKs.
    #[inline]
    pub fn back(self) -> u32 {
        self.start + self.links + 1
    }

    pub fn hops_out(self) -> Range<u32> {
        self.out()..self.out() + self.links
    }

    /// Every hop over a link, out and back.
    pub fn hops(self) -> impl Iterator<Item = u32> {
        self.hops_out().chain(self.back()..self.back() + self.links)
    }

    fn entries(self) -> Range<usize> {
        self.start as usize..(self.back() + self.links + 1) as usize
    }
}

/// Where one way of a balanced path ends.
#[derive(Clone, Copy)]
pub struct Goal {
    /// The node that paths are sought to, and its position among those that have been.
    pub gateway: NodeId,
    pub gateway_index: u32,
    /// The port from the gateway to the host, if those differ.
    pub last_port: Site,
    pub host: HostId,
    pub flow_hash: u32,
    pub end: Target,
}

#[derive(Clone, Default)]
struct Column(Arc<[AtomicU32]>);

impl Column {
    #[inline(always)]
    fn get(&self, hop: u32) -> u32 {
        self.0[hop as usize].load(Relaxed)
    }

    fn set(&self, hop: u32, value: u32) {
        self.0[hop as usize].store(value, Relaxed);
    }

    fn grow(&mut self, len: usize) {
        self.0 = (0..len).map(|hop| self.0.get(hop).map_or(0, |value| value.load(Relaxed)).into()).collect();
    }
}

/// The columns, by hop.
#[derive(Clone, Default)]
pub struct Paths {
    targets: Column,
    lanes: Column,
    classes: Column,
    goals: Column,
}

impl Paths {
    #[inline(always)]
    pub fn target(&self, hop: u32) -> Target {
        Target(self.targets.get(hop))
    }

    #[inline(always)]
    pub fn prefetch(&self, hop: u32) {
        prefetch::element(&self.targets.0, hop as usize, 1);
    }

    /// What a port with a queue reads.
    #[inline(always)]
    pub fn prefetch_columns(&self, hop: u32) {
        match self.goals.0.is_empty() {
            true => prefetch::element(&self.lanes.0, hop as usize, 1),
            false => prefetch::element(&self.goals.0, hop as usize * GOAL_WORDS_A_HOP, 1),
        }
    }

    /// Where the port of `hop` keeps its flow apart from others.
    #[inline(always)]
    pub fn lane(&self, hop: u32) -> u32 {
        self.lanes.get(hop)
    }

    pub fn set_lane(&self, hop: u32, lane: u32) {
        self.lanes.set(hop, lane);
    }

    #[inline(always)]
    pub fn class(&self, hop: u32) -> u8 {
        self.classes.0.get(hop as usize).map_or(0, |class| class.load(Relaxed) as u8)
    }

    pub fn set_class(&self, hop: u32, class: u8) {
        self.classes.set(hop, class.into());
    }

    #[inline(always)]
    pub fn goal(&self, first_hop: u32) -> Goal {
        let words = &self.goals.0[first_hop as usize * GOAL_WORDS_A_HOP..][..6];
        let [gateway, gateway_index, last_port, host, flow_hash, end] =
            std::array::from_fn(|word| words[word].load(Relaxed));
        Goal {
            gateway: NodeId(gateway),
            gateway_index,
            last_port: Site(last_port),
            host: HostId(host),
            flow_hash,
            end: Target(end),
        }
    }

    pub fn set_goal(&self, first_hop: u32, Goal { gateway, gateway_index, last_port, host, flow_hash, end }: Goal) {
        let words = (first_hop * GOAL_WORDS_A_HOP as u32..).zip([
            gateway.0,
            gateway_index,
            last_port.0,
            host.0,
            flow_hash,
            end.0,
        ]);
        words.for_each(|(word, value)| self.goals.set(word, value));
    }

    /// The ports of `path`, both ways.
    pub fn ports(&self, path: Path) -> impl Iterator<Item = Site> {
        path.hops().map(|hop| self.target(hop).site())
    }
}

/// Hands out stretches of the table.
#[derive(Default)]
pub struct PathTable {
    pub paths: Paths,
    /// By hop: the slot of its connection.
    owners: Vec<u32>,
    /// Paths to use again, by their number of links.
    unused: Vec<Vec<Path>>,
    has_classes: bool,
    has_goals: bool,
}

impl PathTable {
    pub fn new(has_classes: bool, has_goals: bool) -> Self {
        Self { has_classes, has_goals, ..Self::default() }
    }

    /// `ports` are those of each link and of its reverse, and `ends` the sender and the receiver. Returns whether the
    /// columns have moved too.
    pub fn add(
        &mut self,
        ports: impl ExactSizeIterator<Item = [Site; 2]>,
        ends: [Site; 2],
        slot: usize,
    ) -> (Path, bool) {
        let links = ports.len() as u32;
        let unused = self.unused.get_mut(links as usize).and_then(Vec::pop);
        let path = unused.unwrap_or(Path { start: self.owners.len() as u32, links });
        self.owners.resize(self.owners.len().max(path.entries().end), 0);
        self.owners[path.entries()].fill(slot as u32);
        let has_moved = self.owners.len() > self.paths.targets.0.len();
        if has_moved {
            self.grow(2 * self.owners.len());
        }
        let set = |hop, role, site| self.paths.targets.set(hop, Target::new(role, site).0);
        for (step, [out, back]) in (0..).zip(ports) {
            set(path.out() + step, Role::Egress, out);
            set(path.back() + links - 1 - step, Role::Egress, back);
        }
        set(path.out() + links, Role::End, ends[1]);
        set(path.back() + links, Role::End, ends[0]);
        (path, has_moved)
    }

    fn grow(&mut self, hops: usize) {
        self.paths.targets.grow(hops);
        self.paths.lanes.grow(hops);
        self.paths.classes.grow(if self.has_classes { hops } else { 0 });
        self.paths.goals.grow(if self.has_goals { hops * GOAL_WORDS_A_HOP } else { 0 });
    }

    /// No packet may be left on `path`.
    pub fn remove(&mut self, path: Path) {
        let links = path.links as usize;
        self.unused.resize_with(self.unused.len().max(links + 1), Vec::new);
        self.unused[links].push(path);
    }

    /// The slot of the connection that `hop` belongs to.
    pub fn owner(&self, hop: u32) -> usize {
        self.owners[hop as usize] as usize
    }
}
