//! What `rackem place` prints and writes.

mod files;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use files::{moves_output, patches_output, placement_output, write_folder, write_moves, write_placement};

use super::Summary;
use super::terminal::{count, percent, table};
use crate::model::Rate;
use crate::policy::containers::{Assessment, LinkUse, Move, Scores, Spread};
use crate::workload::cluster::{Balancing, Cluster, Placement};

/// The contents of `placement.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub format: u32,
    pub version: String,
    pub cluster: String,
    /// `None` for a placement that was read from a file.
    pub placer: Option<String>,
    pub seed: u64,
    pub traffic: Balancing,
    /// `None` where the traffic is relative.
    pub traffic_unit: Option<String>,
    pub machines: usize,
    pub racks: usize,
    pub services: usize,
    pub containers: usize,
    pub wall_s: f64,
    pub scores: Scores,
    pub current: Option<Scores>,
    /// How many containers are not where the current placement has them.
    pub moved: Option<usize>,
    pub plan: Option<Vec<Step>>,
    pub notes: Vec<String>,
}

/// One move of a migration plan.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub step: usize,
    pub container: String,
    pub service: String,
    /// A machine, or a VM.
    pub from: String,
    pub to: String,
}

/// How a placement came about.
pub struct Origin {
    pub cluster: String,
    pub placer: Option<String>,
    pub seed: u64,
    pub wall_s: f64,
    pub moves: Option<Vec<Move>>,
}

/// A score in words, where the cluster has it.
type Format<'a> = &'a dyn Fn(&Scores) -> Option<String>;

impl Report {
    pub fn new(cluster: &Cluster, placement: &Placement, origin: Origin) -> Self {
        let step = |(Move { container, from, to }, step)| Step {
            step,
            container: cluster.containers[container].name.clone(),
            service: cluster.service_of(container).name.clone(),
            from: cluster.node_name(from).into(),
            to: cluster.node_name(to).into(),
        };
        Self {
            format: Summary::FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            cluster: origin.cluster,
            placer: origin.placer,
            seed: origin.seed,
            traffic: cluster.balancing,
            traffic_unit: cluster.has_units.then(|| "Mbit/s".into()),
            machines: cluster.machines.len(),
            racks: if cluster.has_racks { cluster.racks.len() } else { 0 },
            services: cluster.services.len(),
            containers: cluster.containers.len(),
            wall_s: origin.wall_s,
            scores: Assessment::new(cluster, placement).scores(),
            current: cluster.current.as_ref().map(|current| Assessment::new(cluster, current).scores()),
            moved: cluster.current.as_ref().map(|current| current.moves_to(placement)),
            plan: origin.moves.map(|moves| moves.into_iter().zip(1..).map(step).collect()),
            notes: cluster.notes.clone(),
        }
    }

    /// The header and rows of the scores, the current placement beside the proposed one.
    pub fn score_table(&self) -> (Vec<String>, Vec<Vec<String>>) {
        let proposed = (self.placer.as_deref().unwrap_or("scored"), &self.scores);
        let columns: Vec<_> = self.current.iter().map(|scores| ("current", scores)).chain([proposed]).collect();
        let cost =
            self.traffic_unit.as_ref().map_or("cost (traffic x links)".into(), |unit| format!("cost ({unit} x links)"));
        let rows: [(&str, Format); 12] = [
            (&cost, &|scores| Some(amount(scores.cost))),
            ("mean links crossed", &|scores| scores.mean_links.map(|links| format!("{links:.3}"))),
            ("traffic kept on a machine", &|scores| scores.on_machine.map(percent)),
            ("traffic kept in a rack", &|scores| scores.in_rack.map(percent)),
            ("busiest host link", &|scores| scores.busiest_host_link.as_ref().map(|link| self.link(link))),
            ("busiest uplink", &|scores| scores.busiest_uplink.as_ref().map(|link| self.link(link))),
            ("overloaded links", &|scores| scores.overloaded_links.map(whole)),
            ("services lost with a rack", &|scores| scores.services_lost_with_a_rack.map(whole)),
            ("CPU use: mean, variance", &|scores| Some(spread(scores.cpu))),
            ("memory use: mean, variance", &|scores| Some(spread(scores.memory))),
            ("machines used", &|scores| Some(whole(scores.machines_used))),
            ("broken constraints", &|scores| Some(whole(scores.violations.len()))),
        ];
        let rows = rows.into_iter().filter_map(|(name, cell)| {
            [Some(name.to_owned())].into_iter().chain(columns.iter().map(|(_, scores)| cell(scores))).collect()
        });
        ([""].into_iter().chain(columns.iter().map(|&(name, _)| name)).map(String::from).collect(), rows.collect())
    }

    fn link(&self, link: &LinkUse) -> String {
        let load = match link.utilization {
            Some(share) => percent(share),
            None if self.traffic_unit.is_some() => format!("{:.3}", Rate::from_bits_per_sec(link.traffic * 1e6)),
            None => amount(link.traffic),
        };
        format!("{load} ({} {})", link.name, link.direction)
    }
}

fn whole(number: usize) -> String {
    count(number as u64)
}

fn amount(number: f64) -> String {
    if number >= 1000.0 { count(number.round() as u64) } else { format!("{number:.4}") }
}

fn spread(spread: Spread) -> String {
    format!("{}, {:.4}", percent(spread.mean), spread.variance)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST_LISTED: usize = 20;
        let [containers, services, machines] = [self.containers, self.services, self.machines].map(whole);
        let racks = if self.racks > 0 { format!(" in {} racks", whole(self.racks)) } else { String::new() };
        let traffic = if self.traffic == Balancing::Even { "even" } else { "local-first" };
        writeln!(
            f,
            "{containers} containers of {services} services on {machines} machines{racks}; {traffic} traffic\n"
        )?;
        let (header, rows) = self.score_table();
        writeln!(f, "{}\n", table(&header, 1, rows))?;
        for broken in self.scores.violations.iter().take(MOST_LISTED) {
            writeln!(f, "Broken: {broken}")?;
        }
        if let Some(moved) = self.moved {
            writeln!(f, "Containers that change place: {}.", whole(moved))?;
        }
        let Some(plan) = self.plan.as_ref().filter(|plan| !plan.is_empty()) else { return Ok(()) };
        let rows = plan
            .iter()
            .take(MOST_LISTED)
            .map(|step| vec![step.step.to_string(), step.container.clone(), step.from.clone(), step.to.clone()]);
        writeln!(f, "\n{}", table(&["step", "container", "from", "to"], 4, rows))?;
        if plan.len() > MOST_LISTED {
            writeln!(f, "The plan has {} steps; `--plan FILE` writes them all.", whole(plan.len()))?;
        }
        Ok(())
    }
}
