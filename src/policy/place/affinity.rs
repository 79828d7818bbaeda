//! Affinity: a job goes into few racks and pods, and the ranks that exchange most share them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::ranks::{Job, RankPlacer};
use crate::model::{HostId, Result};
use crate::policy::View;
use crate::topology::Topology;

pub struct Affinity;

impl RankPlacer for Affinity {
    fn place_ranks(&mut self, view: &View, job: &Job) -> Result<Vec<HostId>> {
        Ok(arrange(job, compact(job, view.topology()), view.topology()))
    }
}

/// The hosts that a job may have, by pod and by rack.
pub fn pods(job: &Job, topology: &Topology) -> Vec<Vec<Vec<HostId>>> {
    let mut pods = BTreeMap::<_, BTreeMap<_, Vec<HostId>>>::new();
    for &host in &job.hosts {
        let rack = topology.rack_of(host);
        pods.entry(topology.pod_of(rack)).or_default().entry(rack).or_default().push(host);
    }
    pods.into_values().map(|racks| racks.into_values().collect()).collect()
}

/// Enough hosts for the job, from the racks and the pods that have the most.
pub fn compact(job: &Job, topology: &Topology) -> Vec<HostId> {
    let mut pods = pods(job, topology);
    pods.iter_mut().for_each(|racks| racks.sort_by_key(|hosts| Reverse(hosts.len())));
    pods.sort_by_key(|racks| Reverse((racks[0].len() >= job.ranks, racks.iter().map(Vec::len).sum::<usize>())));
    pods.into_iter().flatten().flatten().take(job.ranks).collect()
}

/// Gives each rank one of `hosts`, so that few bytes leave their rack and fewer their pod.
pub fn arrange(job: &Job, mut hosts: Vec<HostId>, topology: &Topology) -> Vec<HostId> {
    let place = |host: HostId| [topology.pod_of(topology.rack_of(host)), topology.rack_of(host).index()];
    hosts.sort_by_key(|&host| place(host));
    let cost = |hosts: &[HostId]| -> f64 {
        let crossed =
            |from: usize, to: usize| place(hosts[from]).iter().zip(place(hosts[to])).filter(|(a, b)| *a != b).count();
        job.flows.iter().map(|flow| flow.bytes * crossed(flow.sender, flow.receiver) as f64).sum()
    };
    let grown = grow(job, &hosts, place);
    if cost(&grown) < cost(&hosts) { grown } else { hosts }
}

/// Greedy graph growing: each host in turn takes the rank that exchanges most with its rack so far; of equals, with its
/// pod; and of those, with any rank that has a host.
fn grow(job: &Job, hosts: &[HostId], place: impl Fn(HostId) -> [usize; 2]) -> Vec<HostId> {
    let mut peers = vec![Vec::new(); job.ranks];
    for flow in &job.flows {
        peers[flow.sender].push((flow.receiver, flow.bytes));
        peers[flow.receiver].push((flow.sender, flow.bytes));
    }
    let (mut pulls, mut chosen) = (vec![[0.0; 3]; job.ranks], vec![HostId::default(); job.ranks]);
    let (mut left, mut last) = (Vec::from_iter(0..job.ranks), None);
    for &host in hosts {
        let [pod, rack] = place(host);
        if let Some([last_pod, _]) = last.replace([pod, rack]).filter(|&[_, last_rack]| last_rack != rack) {
            pulls.iter_mut().for_each(|pull| pull[..1 + usize::from(last_pod != pod)].fill(0.0));
        }
        let strongest = (0..left.len()).reduce(|best, at| if pulls[left[at]] > pulls[left[best]] { at } else { best });
        let Some(rank) = strongest.map(|at| left.remove(at)) else { break };
        chosen[rank] = host;
        peers[rank].iter().for_each(|&(peer, bytes)| pulls[peer].iter_mut().for_each(|pull| *pull += bytes));
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::RequestFlow;
    use crate::topology::from_toml;

    #[test]
    fn ranks_that_exchange_most_share_a_rack_whatever_their_numbers() {
        let tree =
            from_toml("kind = 'leaf-spine'\nracks = 4\nhosts_per_rack = 3\ncores = 1\nrate = '1Gbit/s'").unwrap();
        let flow = |sender: usize, by: usize, bytes| RequestFlow { sender, receiver: (sender + by) % 9, bytes };
        let flows = (0..9).flat_map(|rank| [flow(rank, 3, 100.0), flow(rank, 1, 1.0)]).collect();
        let job = Job { ranks: 9, flows, hosts: tree.hosts().skip(1).collect() };
        let racks = arrange(&job, compact(&job, &tree), &tree).into_iter().map(|host| tree.rack_of(host).index());
        assert_eq!(racks.collect::<Vec<_>>(), [1, 2, 3, 1, 2, 3, 1, 2, 3]);
    }
}
