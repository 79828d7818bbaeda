//! What all the parts know of the network: which port each link starts at, and which links have failed.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Partition;
use crate::fabric::Setup;
use crate::fabric::packet::target::Site;
use crate::model::{LinkId, NodeId};
use crate::topology::{Router, Topology};

pub struct Layout {
    pub topology: Arc<Topology>,
    /// By part, and then by port. Those of one node lie together.
    pub links: Vec<Vec<LinkId>>,
    /// By link.
    sites: Vec<Site>,
    /// By link. It changes only between rounds.
    is_down: Vec<AtomicBool>,
    /// By cable, which is half a link's index; empty if nothing is captured.
    watched: Vec<bool>,
    /// For balancers, which ask it once for each destination.
    router: Option<Mutex<Router>>,
}

impl Layout {
    pub fn new(setup: &Setup, partition: &Partition) -> Self {
        let topology = setup.topology.clone();
        let (mut links, mut sites) = (vec![Vec::new(); partition.count], vec![Site::default(); topology.links().len()]);
        for &link in (0..topology.node_count()).flat_map(|node| topology.links_from(NodeId::new(node))) {
            let part = partition.part_of(topology.link(link));
            sites[link.index()] = Site::new(part, links[part].len());
            links[part].push(link);
        }
        let mut watched = vec![false; if setup.captures.is_empty() { 0 } else { sites.len() / 2 }];
        setup.captures.iter().for_each(|(link, _)| watched[link.index() / 2] = true);
        let is_down = sites.iter().map(|_| AtomicBool::new(false)).collect();
        let router = (!topology.balance.is_ecmp()).then(|| Router::new(topology.clone(), setup.seed).into());
        Self { topology, links, sites, is_down, watched, router }
    }

    /// The port that sends over `link`.
    #[inline]
    pub fn site(&self, link: LinkId) -> Site {
        self.sites[link.index()]
    }

    #[inline]
    pub fn link(&self, port: Site) -> LinkId {
        self.links[port.part()][port.index()]
    }

    /// The port at the other end of the cable.
    #[inline]
    pub fn opposite(&self, port: Site) -> Site {
        self.site(self.link(port).reverse())
    }

    pub fn is_down(&self, port: Site) -> bool {
        self.is_down[self.link(port).index()].load(Relaxed)
    }

    /// Returns whether that is news.
    pub fn set_down(&self, link: LinkId, is_down: bool) -> bool {
        self.router().into_iter().for_each(|mut router| _ = router.set_failed(link, is_down));
        self.is_down[link.index()].swap(is_down, Relaxed) != is_down
    }

    pub fn has_watched(&self) -> bool {
        !self.watched.is_empty()
    }

    pub fn is_watched(&self, link: LinkId) -> bool {
        self.watched.get(link.index() / 2) == Some(&true)
    }

    pub fn is_balanced(&self) -> bool {
        self.router.is_some()
    }

    pub fn router(&self) -> Option<MutexGuard<'_, Router>> {
        self.router.as_ref().map(|router| router.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
