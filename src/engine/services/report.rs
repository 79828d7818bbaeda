//! What a run of services adds to the results: where the containers were, and how long each pair's calls took.

use serde_json::json;

use super::Services;
use crate::engine::Table;
use crate::engine::access::Reporting;
use crate::model::statistics::{self, Sorted};
use crate::model::{Rate, Result, Time};

const CALLS: Table = Table {
    name: "calls",
    columns: &[
        "workload",
        "from",
        "to",
        "rate_bps",
        "calls",
        "finished",
        "on_machine",
        "mean_s",
        "p50_s",
        "p99_s",
        "max_s",
    ],
};
const CONTAINERS: Table =
    Table { name: "containers", columns: &["workload", "container", "service", "host", "vm", "topology_host"] };

const COSTS: Table = Table { name: "container_costs", columns: &["time_s", "workload", "cost"] };

/// What the placement costs under the traffic that the monitor has measured.
pub fn record_cost(world: &mut impl Reporting, workload: &str, cost: f64) -> Result<()> {
    world.record_row(&COSTS, &[world.now().into(), workload.into(), cost.into()])
}

#[derive(Clone, Default)]
pub struct PairTally {
    pub calls: u64,
    /// Those with both ends on one machine.
    pub local: u64,
    /// Of those that finished, in seconds.
    pub times: Vec<f64>,
}

impl Services {
    pub(super) fn report(&mut self, world: &mut impl Reporting) -> Result<()> {
        self.record_containers(world)?;
        let (local, calls) =
            self.tallies.iter().fold((0, 0), |(local, calls), pair| (local + pair.local, calls + pair.calls));
        let on_machine = (calls > 0).then(|| local as f64 / calls as f64);
        let slowest = self.record_pairs(world)?;
        let mut text = format!("placed by {}", self.placer);
        if let Some((kept, links)) = self.scores.on_machine.zip(self.scores.mean_links) {
            text +=
                &format!("; {:.1}% of the traffic stays on a machine, and it crosses {links:.2} links", kept * 100.0);
            text += " on average";
        }
        let (plans, moves) = (self.mover.plans, self.mover.moves);
        if self.monitor.is_some() {
            text += &format!(", at the start. Plans: {plans}; moves: {moves}");
        }
        text.extend(on_machine.map(|share| format!(". Of the calls, {:.1}% stayed on a machine", share * 100.0)));
        let slowest = slowest.map(|(p99, pair)| {
            let pair = self.cluster.pairs[pair];
            let [from, to] = [pair.from, pair.to].map(|service| &self.cluster.services[service].name);
            text +=
                &format!(". The slowest pair is {from} to {to}, with 99% of calls in {:.4}", Time::from_secs_f64(p99));
            json!({ "from": from, "to": to, "p99_s": p99 })
        });
        let values = json!({ "placer": self.placer, "scores": self.scores, "slowest_pair": slowest, "on_machine": on_machine, "plans": plans, "moves": moves });
        world.report("services", values, text + ".");
        Ok(())
    }

    fn record_containers(&self, world: &mut impl Reporting) -> Result<()> {
        for (index, container) in self.cluster.containers.iter().enumerate() {
            let node = &self.cluster.nodes[self.placement[index]];
            let host = world.topology().name(self.cluster.host_of(node.machine).node()).to_owned();
            let (service, machine) = (self.cluster.service_of(index), &self.cluster.machines[node.machine]);
            let names = [&self.name, &container.name, &service.name, &machine.name].map(|name| Some(name.as_str()));
            let names = names.into_iter().chain([node.vm.as_deref(), Some(&host)]);
            world.record_row(&CONTAINERS, &names.map(Into::into).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    /// Returns the highest 99th percentile, and its pair.
    fn record_pairs(&mut self, world: &mut impl Reporting) -> Result<Option<(f64, usize)>> {
        let mut slowest: Option<(f64, usize)> = None;
        for (index, (pair, tally)) in self.cluster.pairs.iter().zip(std::mem::take(&mut self.tallies)).enumerate() {
            let times: Sorted = tally.times.into_iter().collect();
            let p99 = times.percentile(0.99);
            if let Some(p99) = p99.filter(|&p99| slowest.is_none_or(|(highest, _)| p99 > highest)) {
                slowest = Some((p99, index));
            }
            let cells = [
                self.name.as_str().into(),
                self.cluster.services[pair.from].name.as_str().into(),
                self.cluster.services[pair.to].name.as_str().into(),
                Rate::from_bits_per_sec(pair.traffic * 1e6).into(),
                tally.calls.into(),
                times.values().len().into(),
                (tally.calls > 0).then(|| tally.local as f64 / tally.calls as f64).into(),
                statistics::mean(times.values()).into(),
                times.median().into(),
                p99.into(),
                times.max().into(),
            ];
            world.record_row(&CALLS, &cells)?;
        }
        Ok(slowest)
    }
}
