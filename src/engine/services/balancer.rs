//! Chooses the machines at the two ends of a call, so that in the long run each link carries what the scores say.

use std::collections::BTreeMap;

use rand::seq::IndexedRandom;

use crate::model::random::Stream;
use crate::workload::cluster::{Balancing, Cluster, Level};

/// Machines, each with a share of one end of a pair's traffic.
type End = Vec<(usize, f64)>;

/// A share of a pair's traffic, within which any caller calls any callee.
struct Pool {
    share: f64,
    ends: [End; 2],
}

pub struct Balancer(Vec<Pool>);

impl Balancer {
    /// Under `local-first` each machine matches what it can, then each rack and each pod, and the rest is spread.
    pub fn new(cluster: &Cluster, mut ends: [End; 2]) -> Self {
        let mut pools = Vec::new();
        for level in Level::ALL.into_iter().filter(|_| cluster.balancing == Balancing::LocalFirst) {
            let mut places = BTreeMap::<usize, [End; 2]>::new();
            for (side, end) in ends.iter_mut().enumerate() {
                end.drain(..)
                    .for_each(|part| places.entry(cluster.place_of(part.0, level)).or_default()[side].push(part));
            }
            for here in places.into_values() {
                let totals = here.each_ref().map(total);
                let share = totals[0].min(totals[1]);
                for side in (0..2).filter(|&side| totals[side] > share) {
                    let left = 1.0 - share / totals[side];
                    ends[side].extend(here[side].iter().map(|&(machine, part)| (machine, part * left)));
                }
                pools.push(Pool { share, ends: here });
            }
        }
        pools.push(Pool { share: total(&ends[0]).min(total(&ends[1])), ends });
        pools.retain(|pool| pool.share > 0.0);
        Self(pools)
    }

    /// The caller's machine and the callee's.
    pub fn draw(&self, random: &mut Stream) -> [usize; 2] {
        const HAS_SHARES: &str = "every service has a replica";
        let pool = self.0.choose_weighted(random, |pool| pool.share).expect(HAS_SHARES);
        pool.ends.each_ref().map(|end| end.choose_weighted(random, |&(_, share)| share).expect(HAS_SHARES).0)
    }
}

fn total(end: &End) -> f64 {
    end.iter().map(|&(_, share)| share).sum()
}
