//! A task's input crosses the network before the task computes.

use std::collections::BTreeMap;

use super::cluster::{Cluster, Site};
use super::live::Live;
use crate::engine::access::{Measuring, Sending};
use crate::model::{Bytes, HostId, Result, Time};
use crate::policy::Locality;
use crate::workload::jobs::Input;

impl Cluster {
    /// Starts an attempt at a task that holds a slot of `host`.
    pub fn fetch(&mut self, world: &mut impl Site, id: u64, host: HostId) -> Result<()> {
        let (live, position) = self.find(id);
        let (mut own, mut shuffled) = (stored_parts(world, live, position, host), shuffled_parts(live, position, host));
        let (label, state) = (live.coflow_label(position), &live.states[position]);
        let (has_joined_shuffle, is_retry) = (state.start.is_some(), state.retries > 0);
        world.act_for(self.sources[live.source].driver);
        self.watch.counts(host).retried += u32::from(is_retry);
        if has_joined_shuffle {
            own.append(&mut shuffled);
        } else {
            self.join_shuffle(world, id, host, &shuffled)?;
        }
        if !own.is_empty() {
            let coflow = world.open_coflow(label, 1.0);
            self.fetches.start(world, coflow, id, host, &own)?;
            world.close_coflow(coflow)?;
        }
        let state = self.state(id);
        (state.host, state.start, state.compute_start) = (Some(host), Some(world.now()), None);
        state.fetches_left = own.len() + shuffled.len();
        if state.fetches_left == 0 { self.compute(world, id, host) } else { Ok(()) }
    }

    /// A shuffle's coflow opens with its first transfer, and closes when the last of its tasks has started.
    fn join_shuffle(
        &mut self,
        world: &mut impl Sending,
        id: u64,
        host: HostId,
        parts: &[(HostId, Bytes)],
    ) -> Result<()> {
        let (live, position) = self.find_mut(id);
        let label = format!("{}/shuffle", live.coflow_label(position));
        let Some(shuffle) = live.shuffles.get_mut(&live.job.tasks[position].after) else { return Ok(()) };
        shuffle.unstarted -= 1;
        if !parts.is_empty() && shuffle.coflow.is_none() {
            shuffle.coflow = Some(world.open_coflow(label, 1.0));
        }
        let (Some(coflow), is_last) = (shuffle.coflow, shuffle.unstarted == 0) else { return Ok(()) };
        self.fetches.start(world, coflow, id, host, parts)?;
        if is_last { world.close_coflow(coflow) } else { Ok(()) }
    }

    pub fn fetched(&mut self, world: &mut impl Site, index: u64) -> Result<()> {
        let (task, dst, size) = self.fetches.end(index as usize);
        let state = self.state(task);
        state.fetched += size;
        state.fetches_left -= 1;
        if state.fetches_left == 0 { self.compute(world, task, dst) } else { Ok(()) }
    }
}

fn stored_parts(world: &mut impl Measuring, live: &Live, position: usize, host: HostId) -> Vec<(HostId, Bytes)> {
    match &live.job.tasks[position].input {
        Input::Coflow { mapper, sizes, .. } => sizes.iter().map(|&size| (*mapper, size)).collect(),
        Input::Stored { replicas, size } if *size == Bytes::ZERO || replicas.contains(&host) => Vec::new(),
        Input::Stored { replicas, size } => {
            let nearest = replicas.iter().min_by_key(|&&replica| distance(world, replica, host));
            nearest.map(|&replica| (replica, *size)).into_iter().collect()
        }
    }
}

/// Any working path is nearer than none, and one within the rack is nearer than one with less delay.
fn distance(world: &mut impl Measuring, from: HostId, to: HostId) -> (bool, Locality, Time) {
    let route = world.path(from, to);
    let delay = route.as_ref().map_or(Time::NEVER, |route| world.topology().delay(route));
    (route.is_none(), Locality::of(to, &[from], world.topology()), delay)
}

/// One transfer from each other host on which earlier tasks left output.
fn shuffled_parts(live: &Live, position: usize, host: HostId) -> Vec<(HostId, Bytes)> {
    let mut parts: BTreeMap<HostId, Bytes> = BTreeMap::new();
    for &earlier in live.job.tasks[position].after.iter() {
        *parts.entry(live.states[earlier].host.unwrap_or(host)).or_default() += live.job.tasks[earlier].output;
    }
    parts.into_iter().filter(|&(src, size)| src != host && size > Bytes::ZERO).collect()
}
