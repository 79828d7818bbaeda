//! The buffer that the ports of one switch share, with dynamic thresholds (Choudhury and Hahne, 1998).
//!
//! A lossy packet counts against the queue that it joins. A lossless one counts against the port that it came in by,
//! which pauses its neighbour at the threshold and keeps headroom for what is on the way by then.

use crate::model::{Bytes, LinkId, NodeId, Time, Treatment};
use crate::topology::Topology;

/// What each lossless class of each port may hold without drawing on the pool.
const RESERVE: u64 = 4096;
/// A pause ends this far below the threshold.
const HYSTERESIS: u64 = 3072;
/// Beside a round trip of bytes, headroom is for the packet that caused the pause, one on the wire at each end of that
/// round trip, and the blur of a calendar's tick.
const HEADROOM_PACKETS: u64 = 4;

pub struct Pool {
    /// Without headroom and reserves.
    size: u64,
    used: u64,
    /// Where its switch's ports begin among those of the part.
    first_port: usize,
    /// By port, from the first.
    pub ingresses: Vec<Ingress>,
}

pub struct Ingress {
    /// The link that arrives here.
    pub link: LinkId,
    alpha: f64,
    is_lossless: bool,
    free_headroom: u64,
    pub accounts: [Account; Treatment::CLASSES],
}

/// What one class has brought in by one port.
#[derive(Clone, Copy, Default)]
pub struct Account {
    /// In its reserve and in the pool.
    bytes: u64,
    in_headroom: u64,
    pub pausing_since: Option<Time>,
}

impl Account {
    fn in_pool(&self) -> u64 {
        self.bytes.saturating_sub(RESERVE)
    }
}

/// For one class of the link `arriving`. Three delays is the rule of HPCC's simulator, and is enough on long cables.
fn headroom(topology: &Topology, arriving: LinkId, full_packet: Bytes) -> u64 {
    let (link, back) = (topology.link(arriving), topology.link(arriving.reverse()));
    let (held_back, overtakers) =
        if link.reorder > 0.0 { (link.delay, super::egress::OVERTAKERS) } else { (Time::ZERO, 0) };
    let in_flight = link.rate.bytes_in(link.delay + back.delay + link.jitter + held_back).count();
    let needed = in_flight.saturating_add((HEADROOM_PACKETS + overtakers) * full_packet.count());
    needed.max(link.rate.bytes_in(link.delay * 3.0).count())
}

impl Pool {
    /// `Ok(None)` if no port of `node` has a shared buffer; the size that would do, if it has too small a one.
    pub fn of(topology: &Topology, node: NodeId, classes: u64, full_packet: Bytes) -> Result<Option<Self>, Bytes> {
        let links = topology.links_from(node);
        let sharing = |link: LinkId| topology.link(link).port.sharing;
        let Some(size) = links.iter().filter_map(|&link| Some(sharing(link)?.size.count())).max() else {
            return Ok(None);
        };
        let ingress = |&link: &LinkId| {
            let (alpha, is_lossless) = sharing(link).map_or((1.0, false), |own| (own.alpha.into(), own.pfc));
            let free_headroom =
                if is_lossless { headroom(topology, link.reverse(), full_packet).saturating_mul(classes) } else { 0 };
            Ingress { link: link.reverse(), alpha, is_lossless, free_headroom, accounts: Default::default() }
        };
        let ingresses: Vec<Ingress> = links.iter().map(ingress).collect();
        let lossless = ingresses.iter().filter(|ingress| ingress.is_lossless);
        let set_aside: Bytes =
            lossless.map(|ingress| Bytes::new(ingress.free_headroom) + Bytes::new(classes * RESERVE)).sum();
        let least = set_aside + Bytes::new(links.len() as u64 * full_packet.count());
        if size < least.count() {
            return Err(least);
        }
        Ok(Some(Self { size: size - set_aside.count(), used: 0, first_port: 0, ingresses }))
    }

    pub fn with_first_port(self, first_port: usize) -> Self {
        Self { first_port, ..self }
    }

    /// The most that the queue or the account of `port` may hold now.
    fn threshold(&self, port: usize) -> u64 {
        (self.ingresses[port].alpha * (self.size - self.used) as i64 as f64) as i64 as u64
    }

    /// Finds room for a packet that came in by `ingress`, and would make the queue of `egress` so long.
    #[inline]
    pub fn admit(&mut self, [ingress, egress]: [usize; 2], class: u8, size: u64, queue: u64) -> bool {
        let (free, ingress, egress) = (self.size - self.used, ingress - self.first_port, egress - self.first_port);
        if !self.ingresses[ingress].is_lossless {
            let fits = size <= free && queue <= self.threshold(egress);
            self.used += if fits { size } else { 0 };
            return fits;
        }
        let threshold = self.threshold(ingress);
        let Ingress { accounts, free_headroom, .. } = &mut self.ingresses[ingress];
        let account = &mut accounts[usize::from(class)];
        let grown = Account { bytes: account.bytes + size, ..*account };
        let drawn = grown.in_pool() - account.in_pool();
        if grown.in_pool() <= threshold && drawn <= free {
            (*account, self.used) = (grown, self.used + drawn);
        } else if size <= *free_headroom {
            *free_headroom -= size;
            account.in_headroom += size;
        } else {
            return false;
        }
        true
    }

    #[inline]
    pub fn release(&mut self, ingress: usize, class: u8, size: u64) {
        let Ingress { accounts, free_headroom, is_lossless: true, .. } = &mut self.ingresses[ingress - self.first_port]
        else {
            return self.used -= size;
        };
        let account = &mut accounts[usize::from(class)];
        let (from_headroom, before) = (size.min(account.in_headroom), account.in_pool());
        account.in_headroom -= from_headroom;
        *free_headroom += from_headroom;
        account.bytes -= size - from_headroom;
        self.used -= before - account.in_pool();
    }

    /// Whether the neighbour must now be told to pause, or to resume; `None` if nothing changes.
    #[inline]
    pub fn decide_pause(&mut self, ingress: usize, class: u8, now: Time) -> Option<bool> {
        let threshold = self.threshold(ingress - self.first_port);
        let account = &mut self.ingresses[ingress - self.first_port].accounts[usize::from(class)];
        let (was_pausing, held) = (account.pausing_since.is_some(), account.in_pool());
        let margin = if was_pausing { HYSTERESIS } else { 0 };
        let pauses = account.in_headroom > 0 || (held > 0 && held + margin >= threshold);
        (pauses != was_pausing).then(|| {
            account.pausing_since = pauses.then_some(now);
            pauses
        })
    }
}
