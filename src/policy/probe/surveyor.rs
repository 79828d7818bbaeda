//! Chooses the probes that tell a network's links apart: first one across each link, and then, for each slow path, ones
//! that cross some of its suspects and avoid the others.

use std::collections::BTreeSet;

use rand::RngExt;

use crate::infer::links::snapshot::Evidence;
use crate::model::random::Stream;
use crate::model::{HostId, LinkId};
use crate::topology::{Router, Topology};

/// How many random paths there are to choose from, for each link of the network.
const PATHS_PER_LINK: usize = 16;
/// How many of those across a link are weighed for one probe.
const MOST_WEIGHED: usize = 256;
/// A congested link is measured this often, for the sake of its interval.
const REPEATS: usize = 3;

#[derive(Clone, Debug)]
pub struct Path {
    pub src: HostId,
    pub dst: HostId,
    /// What makes the router choose it, as a port number does in a real network.
    pub key: u64,
    pub links: Vec<usize>,
}

pub struct Surveyor {
    /// The shortest first.
    paths: Vec<Path>,
    /// By link, the paths that cross it.
    crossing: Vec<Vec<usize>>,
    is_used: Vec<bool>,
    /// The most that the probes of one round may send together, in the unit of the evidence.
    budget: f64,
}

/// Probes that share no cable, and so may run together.
#[derive(Default)]
struct Round {
    paths: Vec<Path>,
    busy: BTreeSet<usize>,
    rate: f64,
}

impl Surveyor {
    pub fn new(topology: &Topology, router: &mut Router, budget: f64, random: &mut Stream) -> Self {
        let rings = topology.racks().flat_map(|rack| {
            let hosts = topology.hosts_in(rack);
            hosts.iter().copied().zip(hosts.iter().copied().cycle().skip(1))
        });
        let senders = topology.hosts().cycle().take(PATHS_PER_LINK * topology.links().len());
        let anywhere = senders.map(|src| (src, HostId::new(random.random_range(0..topology.host_count()))));
        let paths = rings.chain(anywhere).zip(0..).filter_map(|((src, dst), key)| {
            let route = router.route(src, dst, key).filter(|route| !route.is_empty())?;
            Some(Path { src, dst, key, links: route.iter().map(|link| link.index()).collect() })
        });
        let mut paths: Vec<Path> = paths.collect();
        paths.sort_by_key(|path| path.links.len());
        let mut crossing = vec![Vec::new(); topology.links().len()];
        paths.iter().zip(0..).for_each(|(path, index)| path.links.iter().for_each(|&link| crossing[link].push(index)));
        Self { is_used: vec![false; paths.len()], paths, crossing, budget }
    }

    /// Empty once no probe would tell more.
    pub fn next_round(&mut self, evidence: &Evidence) -> Vec<Path> {
        let (mut round, congested, doubts) = (Round::default(), evidence.congested(), evidence.doubts());
        let suspected: BTreeSet<usize> = doubts.iter().flat_map(|(_, suspects)| suspects).copied().collect();
        let in_doubt = |path: &Path| path.links.iter().filter(|link| suspected.contains(link)).count();
        for (rate, suspects) in &doubts {
            let among = |links: &[usize]| suspects.iter().map(|suspect| links.contains(suspect)).collect::<Vec<bool>>();
            let room =
                |link: usize| if congested.contains(&link) { evidence.proven(link) } else { evidence.nominal(link) };
            for &link in suspects.iter().filter(|link| !congested.contains(link)) {
                let tried: BTreeSet<_> = evidence.crossing(link).map(|measurement| among(&measurement.path)).collect();
                let could_clear = |path: &Path| path.links.iter().all(|&link| evidence.is_below(*rate, room(link)));
                self.choose(link, &mut round, evidence, |path| {
                    (could_clear(path) && !tried.contains(&among(&path.links))).then(|| (in_doubt(path), 0))
                });
            }
        }
        for link in 0..self.crossing.len() {
            if evidence.crossing(link).len() < if congested.contains(&link) { REPEATS } else { 1 } {
                let known = |path: &Path| path.links.iter().filter(|&&link| evidence.crossing(link).len() > 0).count();
                self.choose(link, &mut round, evidence, |path| Some((in_doubt(path), known(path))));
            }
        }
        round.paths
    }

    /// Adds to `round` the path across `link` with the least `drawback`, of those that have one and fit.
    fn choose(
        &mut self,
        link: usize,
        round: &mut Round,
        evidence: &Evidence,
        drawback: impl Fn(&Path) -> Option<(usize, usize)>,
    ) {
        if round.busy.contains(&link) {
            return;
        }
        let rate_of = |path: &Path| path.links.iter().map(|&link| evidence.nominal(link)).fold(f64::MAX, f64::min);
        let fits = |path: &Path| {
            let is_affordable = round.paths.is_empty() || round.rate + rate_of(path) <= self.budget;
            is_affordable && path.links.iter().all(|link| !round.busy.contains(link))
        };
        let open = self.crossing[link].iter().filter(|&&index| !self.is_used[index] && fits(&self.paths[index]));
        let weighed = open.filter_map(|&index| Some((drawback(&self.paths[index])?, index))).take(MOST_WEIGHED);
        let Some((_, index)) = weighed.min() else { return };
        let path = self.paths[index].clone();
        self.is_used[index] = true;
        // ACKs come back along the same cables.
        round.busy.extend(path.links.iter().flat_map(|&link| [link, LinkId::new(link).reverse().index()]));
        round.rate += rate_of(&path);
        round.paths.push(path);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::infer::links::snapshot::Measurement;
    use crate::model::random;

    #[test]
    fn any_one_slow_link_of_a_fat_tree_is_singled_out() {
        let topology = Arc::new(crate::topology::from_toml("kind = 'fat-tree'\nk = 4\nrate = '1Gbit/s'").unwrap());
        for slow in 0..topology.links().len() {
            let (mut router, mut random) = (Router::new(topology.clone(), 1), random::stream(slow as u64, "test"));
            let mut surveyor = Surveyor::new(&topology, &mut router, f64::INFINITY, &mut random);
            let (mut evidence, mut probes) = (Evidence::new(vec![1.0; topology.links().len()], 0.05), 0);
            while let round @ [_, ..] = &surveyor.next_round(&evidence)[..] {
                for Path { links, .. } in round {
                    evidence
                        .add(Measurement { path: links.clone(), rate: if links.contains(&slow) { 0.3 } else { 1.0 } });
                    probes += 1;
                }
            }
            assert_eq!(evidence.congested(), [slow].into());
            assert!(probes < 60, "{probes} probes for 240 pairs of hosts");
        }
    }
}
