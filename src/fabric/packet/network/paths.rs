//! Every connection's way there and back, in one table that a packet indexes with its `hop`. An entry is the next hop
//! that one node has for one connection, and only that node reads it.

use std::ops::Range;

use crate::fabric::packet::event::{connection_target, is_connection, slot_of};
use crate::model::LinkId;

/// A stretch of the table: the links out, the connection, the links back, and the connection again.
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

    /// Every hop, out and back.
    pub fn hops(self) -> Range<u32> {
        self.start..self.start + self.len() as u32
    }

    fn len(self) -> usize {
        2 * (self.links as usize + 1)
    }
}

#[derive(Default)]
pub struct Paths {
    targets: Vec<u32>,
    /// Paths to use again, by their number of links.
    unused: Vec<Vec<Path>>,
}

impl Paths {
    pub fn add(&mut self, route: &[LinkId], slot: usize) -> Path {
        let path = self.unused.get_mut(route.len()).and_then(Vec::pop).unwrap_or_else(|| {
            let path = Path { start: self.targets.len() as u32, links: route.len() as u32 };
            self.targets.resize(self.targets.len() + path.len(), 0);
            path
        });
        let end = [connection_target(slot)];
        let out = route.iter().map(|link| link.0).chain(end);
        let back = route.iter().rev().map(|link| link.reverse().0).chain(end);
        self.targets[path.start as usize..].iter_mut().zip(out.chain(back)).for_each(|(entry, target)| *entry = target);
        path
    }

    /// No packet may be left on `path`.
    pub fn remove(&mut self, path: Path) {
        let links = path.links as usize;
        self.unused.resize_with(self.unused.len().max(links + 1), Vec::new);
        self.unused[links].push(path);
    }

    /// How many hops have a number.
    pub fn hop_count(&self) -> usize {
        self.targets.len()
    }

    #[inline(always)]
    pub fn target(&self, hop: u32) -> u32 {
        self.targets[hop as usize]
    }

    /// The link over which a packet came to `hop`.
    pub fn link_before(&self, hop: u32) -> usize {
        self.target(hop - 1) as usize
    }

    /// The links of `path` on the way out.
    pub fn route(&self, path: Path) -> impl Iterator<Item = LinkId> {
        path.hops_out().map(|hop| LinkId(self.target(hop)))
    }

    /// The links of `path`, both ways.
    pub fn links(&self, path: Path) -> impl Iterator<Item = usize> {
        let targets = &self.targets[path.start as usize..][..path.len()];
        targets.iter().filter(|&&target| !is_connection(target)).map(|&link| link as usize)
    }

    /// The slot of the connection that `hop` belongs to.
    pub fn owner(&self, mut hop: u32) -> usize {
        while !is_connection(self.target(hop)) {
            hop += 1;
        }
        slot_of(self.target(hop))
    }
}
