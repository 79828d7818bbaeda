//! Chooses a job's hosts.

use std::collections::BTreeMap;

use crate::engine::access::{Placing, Residing};
use crate::model::{HostId, Result};
use crate::policy::RequestFlow;
use crate::policy::place::{Job, RankPlacer};
use crate::workload::Layout;
use crate::workload::graph::Traffic;

/// Jobs share a host only where they must.
pub fn choose(
    layout: &Layout,
    placer: Option<&mut (dyn RankPlacer + 'static)>,
    traffic: impl FnOnce() -> Traffic,
    world: &mut (impl Placing + Residing),
) -> Result<Vec<HostId>> {
    let (needed, mut hosts) = (layout.hosts_needed(), layout.hosts.clone());
    if layout.may_stray && placer.is_some() {
        let mut is_named = vec![false; world.topology().host_count()];
        hosts.iter().for_each(|host| is_named[host.index()] = true);
        hosts.extend(world.topology().hosts().filter(|host| !is_named[host.index()]));
    }
    let mut emptiest: Vec<(u32, usize)> =
        hosts.iter().enumerate().map(|(at, &host)| (world.jobs_on(host), at)).collect();
    emptiest.sort_unstable();
    let last = emptiest[needed - 1];
    let Some(placer) = placer else {
        let taken = hosts.iter().enumerate().filter(|&(at, &host)| (world.jobs_on(host), at) <= last);
        return Ok(taken.map(|(_, &host)| host).collect());
    };
    hosts.retain(|&host| world.jobs_on(host) <= last.0);
    let job = Job { ranks: needed, flows: between_hosts(layout, traffic(), world), hosts };
    placer.place_ranks(&world.view()?, &job)
}

fn between_hosts(layout: &Layout, traffic: Traffic, world: &impl Placing) -> Vec<RequestFlow> {
    let mut pairs = Vec::from_iter(traffic);
    pairs.sort_unstable_by_key(|&(ranks, _)| ranks);
    let mut between = BTreeMap::<_, f64>::new();
    for (index, ((from, to), bytes)) in (0..).zip(pairs) {
        *between.entry((layout.seat_of(from), layout.seat_of(to))).or_default() += bytes * world.misjudgement(index);
    }
    let crossing = between.into_iter().filter(|&((sender, receiver), bytes)| sender != receiver && bytes > 0.0);
    crossing.map(|((sender, receiver), bytes)| RequestFlow { sender, receiver, bytes }).collect()
}
