//! Energy. A host draws its idle power, rising in proportion to its busy power as its slots fill.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use serde_json::{Value, json};

use super::cluster::Cluster;
use crate::engine::access::{Hosting, Reporting};
use crate::engine::{Acts, Driver, Experiment, Hosts, Table};
use crate::model::{Result, Time};
use crate::policy::dispatch::frontier::Frontier;

const ENERGY: Table = Table { name: "energy", columns: &["host", "slots", "busy_slot_s", "gflop", "joules"] };
const FRONTIER: Table = Table { name: "frontier", columns: &["slack", "time_s", "joules"] };

pub struct Report {
    hosts: Arc<Hosts>,
    cluster: Option<Rc<RefCell<Cluster>>>,
}

impl Report {
    pub fn new(experiment: &Experiment, cluster: Option<Rc<RefCell<Cluster>>>) -> Option<Self> {
        let has_power = experiment.hosts.iter().any(|(_, host)| host.busy_watts.is_some() || host.idle_watts > 0.0);
        has_power.then(|| Self { hosts: experiment.hosts.clone(), cluster })
    }

    /// Writes each host's row, and returns the joules and the GFLOP of them all.
    fn write_hosts(&self, world: &mut (impl Hosting + Reporting), cluster: Option<&Cluster>) -> Result<(f64, f64)> {
        let (topology, mut sums) = (world.topology().clone(), (0.0, 0.0));
        for (id, host) in self.hosts.iter() {
            let slot_seconds = world.slots().meter.slot_seconds(id);
            let watts_per_slot =
                host.busy_watts.map_or(0.0, |busy| busy - host.idle_watts) / f64::from(host.slots.max(1));
            let joules = host.idle_watts * world.now().secs() + watts_per_slot * slot_seconds;
            let gflop = cluster.map_or(0.0, |cluster| cluster.totals.gflop[id.index()]);
            sums = (sums.0 + joules, sums.1 + gflop);
            let name = topology.name(id.node());
            world.record_row(
                &ENERGY,
                &[name.into(), host.slots.into(), slot_seconds.into(), gflop.into(), joules.into()],
            )?;
        }
        Ok(sums)
    }
}

impl Driver for Report {
    fn is_done(&self) -> bool {
        true
    }
}

impl<W: Hosting + Reporting> Acts<W> for Report {
    fn wake(&mut self, _: &mut W, _: &[u64]) -> Result<Time> {
        Ok(Time::NEVER)
    }

    fn finish(&mut self, world: &mut W) -> Result<()> {
        let cluster = self.cluster.as_ref().map(|cluster| cluster.borrow());
        let (joules, gflop) = self.write_hosts(world, cluster.as_deref())?;
        let seconds = cluster.as_ref().and_then(|cluster| cluster.totals.last_end).unwrap_or(world.now()).secs();
        let mut values =
            json!({ "joules": joules, "gflop": gflop, "mean_watts": joules / world.now().secs(), "time_s": seconds });
        let mut text = format!("energy: {joules:.0} J");
        let frontier = cluster.as_ref().filter(|cluster| !cluster.totals.has_timed_work).and_then(|cluster| {
            Frontier::new(gflop, &cluster.workers, |host| cluster.totals.may_work[host.id().index()])
        });
        if let Some(frontier) = frontier {
            text += &format!(" for {gflop:.0} GFLOP{}", compare(&frontier, seconds, &mut values));
            write_frontier(world, &frontier)?;
        }
        world.report_for_run("energy", values, text);
        Ok(())
    }
}

/// Adds to `values` where a run of `seconds` lies against the frontier, and returns the same in words.
fn compare(frontier: &Frontier, seconds: f64, values: &mut Value) -> String {
    let (fastest, (_, bound)) = (frontier.fastest(), frontier.cheapest(seconds));
    (values["fastest_s"], values["slack"], values["bound_joules"]) =
        (json!(fastest), json!(seconds / fastest), json!(bound));
    format!(" in {:.2} times the shortest time; the least possible in that time is {bound:.0} J", seconds / fastest)
}

fn write_frontier(world: &mut impl Reporting, frontier: &Frontier) -> Result<()> {
    /// With more hosts than this, the corners lie so close that some are enough.
    const MOST_POINTS: usize = 200;
    let corners: Vec<f64> = frontier.corners().collect();
    let (fastest, stride) = (frontier.fastest(), corners.len().div_ceil(MOST_POINTS));
    let mut shown =
        corners.iter().enumerate().rev().filter(|&(index, _)| index % stride == 0 || index == corners.len() - 1);
    shown.try_for_each(|(_, &seconds)| {
        world.record_row(&FRONTIER, &[(seconds / fastest).into(), seconds.into(), frontier.cheapest(seconds).1.into()])
    })
}
