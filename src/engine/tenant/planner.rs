//! Puts what the controller knows before its placer, and checks what comes back.

use std::sync::Arc;

use super::app::{App, Exchange};
use super::migration::{Migration, Step};
use super::sampler::Sampler;
use crate::model::{Bytes, Error, HostId, Rate, Result};
use crate::policy::anneal::{Demand, Situation, VmPlacer, gain};
use crate::policy::probe::{Capacities, Map, MigrationSettings};

pub struct Planner {
    pub map: Arc<Map>,
    pub placer: Box<dyn VmPlacer>,
    pub migration: MigrationSettings,
}

impl Planner {
    pub fn place(&mut self, app: &App, capacities: &Capacities, free: &[u32]) -> Result<Vec<HostId>> {
        let demands: Vec<Demand> = app.exchanges.iter().map(|exchange| demand(exchange, exchange.pair.size)).collect();
        let Self { map, placer, migration } = self;
        let situation = Situation { map, capacities, migration, vms: app.vms.len(), demands: &demands, free };
        let hosts = placer.place(&situation)?;
        check(&situation, &[], &hosts).map(|()| hosts)
    }

    /// A move of the running VMs, found by the first of `views`, that gains enough by all of them.
    pub fn improve(
        &mut self,
        app: &App,
        sampler: &Sampler,
        views: &[Capacities],
        free: &[u32],
    ) -> Result<Option<Migration>> {
        let Some(capacities) = views.first() else { return Ok(None) };
        let Self { map, placer, migration } = self;
        let running: Vec<usize> = (0..app.vms.len()).filter(|&vm| app.vms[vm].is_running()).collect();
        let hosts: Vec<HostId> = running.iter().map(|&vm| app.vms[vm].host).collect();
        let among_running = |bytes: &dyn Fn(&Exchange) -> Bytes| -> Vec<Demand> {
            let demands = app.exchanges.iter().enumerate().filter_map(|(index, exchange)| {
                let [src, dst] = [exchange.pair.src, exchange.pair.dst].map(|vm| running.binary_search(&vm).ok());
                let (src, dst) = (src?, dst?);
                let capacity = capacities.path(map, hosts[src], hosts[dst]);
                let utilization = sampler.throughput(app, index).map_or(1.0, |rate| (rate / capacity).min(1.0));
                Some(Demand { src, dst, utilization, ..demand(exchange, bytes(exchange)) })
            });
            demands.filter(|demand| demand.bytes > 0.0).collect()
        };
        let demands = among_running(&|exchange| app.left(exchange));
        if demands.is_empty() {
            return Ok(None);
        }
        let situation = Situation { map, capacities, migration, vms: running.len(), demands: &demands, free };
        let proposal = placer.improve(&situation, &hosts)?.filter(|proposal| proposal.gain() >= migration.min_gain);
        let Some(proposal) = proposal else { return Ok(None) };
        check(&situation, &hosts, &proposal.hosts)?;
        let of_stage =
            |exchange: &Exchange| if exchange.pair.stage < app.stage { Bytes::ZERO } else { exchange.pair.size };
        let whole = migration.settle.then(|| among_running(&of_stage));
        let pays = |capacities| {
            let situation = Situation { capacities, demands: whole.as_ref().unwrap_or(&demands), ..situation };
            gain(placer.cost(&situation, &hosts), placer.cost(&situation, &proposal.hosts)) >= migration.min_gain
        };
        if !views.iter().all(pays) {
            return Ok(None);
        }
        let steps = running.iter().zip(hosts.iter().zip(&proposal.hosts));
        let steps =
            steps.map(|(&vm, (&from, &to))| Step { vm, from, to }).filter(|step| step.from != step.to).collect();
        let Some((bottleneck, change)) = explain(&situation, &running, &hosts, &proposal.hosts) else {
            return Ok(None);
        };
        let reason = format!("the cost falls by {:.0}%: {change}", 100.0 * proposal.gain());
        Ok(Some(Migration { steps, proposal, bottleneck, reason }))
    }
}

/// Refuses `new` unless it has a slot for each VM, among those that are free and those that the VMs hold on `old`.
fn check(situation: &Situation, old: &[HostId], new: &[HostId]) -> Result<()> {
    let mut room = situation.free.to_vec();
    old.iter().for_each(|host| room[host.index()] += 1);
    let take =
        |host: &HostId| room.get_mut(host.index()).filter(|slots| **slots > 0).map(|slots| *slots -= 1).is_some();
    let fits = new.len() == situation.vms && new.iter().all(take);
    fits.then_some(()).ok_or_else(|| Error::failed("the placer did not give each VM a free slot"))
}

fn demand(Exchange { pair, .. }: &Exchange, bytes: Bytes) -> Demand {
    let top_rate = pair.top_rate.map_or(f64::INFINITY, Rate::bytes_per_sec);
    Demand { src: pair.src, dst: pair.dst, bytes: bytes.as_f64(), top_rate, utilization: 1.0 }
}

/// Of the pairs that move, takes the one whose time falls most. Returns the narrowest link on its old path, and words.
fn explain(situation: &Situation, vms: &[usize], old: &[HostId], new: &[HostId]) -> Option<(Option<String>, String)> {
    let Situation { map, capacities, demands, .. } = *situation;
    let capacity = |demand: &Demand, hosts: &[HostId]| capacities.path(map, hosts[demand.src], hosts[demand.dst]);
    let saving = |demand: &Demand| demand.bytes / capacity(demand, old) - demand.bytes / capacity(demand, new);
    let moving = demands.iter().filter(|demand| [demand.src, demand.dst].iter().any(|&vm| old[vm] != new[vm]));
    let pair = moving.max_by(|a, b| saving(a).total_cmp(&saving(b)))?;
    let links = map.between(old[pair.src], old[pair.dst]);
    let narrowest = links.min_by(|&a, &b| capacities.single[a].total_cmp(&capacities.single[b]));
    let bottleneck = narrowest.map(|link| map.links[link].name());
    let [before, after] = [old, new].map(|hosts| Rate::from_bytes_per_sec(capacity(pair, hosts)));
    let (src, dst) = (vms[pair.src], vms[pair.dst]);
    let change = match &bottleneck {
        _ if after <= before => "its own flows crowd each other less".into(),
        Some(link) if new[pair.src] == new[pair.dst] => {
            format!("VM {src} reaches VM {dst} at {before:.1} through {link} and will share its host")
        }
        Some(link) => format!("VM {src} reaches VM {dst} at {before:.1} through {link} and expects {after:.1}"),
        None => format!("VM {src} and VM {dst} share a host"),
    };
    Some((bottleneck, change))
}
