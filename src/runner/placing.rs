//! Places the containers of a cluster: once, or for every combination of some settings.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use rayon::prelude::*;

use super::sweep::{self, Axis};
use crate::model::Result;
use crate::model::text::Document;
use crate::policy::containers::ClusterPlacer;
use crate::policy::{Context, Policies, Registry};
use crate::results::compare::{Comparison, Packed};
use crate::results::placement::{Origin, Report};
use crate::workload::cluster::{Cluster, ClusterFile, Placement, Surroundings};

/// What stands for a cluster file that holds only `[generate]`.
const GENERATED: &str = "generated";
const USUAL_METRICS: [&str; 4] = ["scores.cost", "scores.on_machine", "scores.cpu.variance", "scores.memory.variance"];

fn is_generated(path: &Path) -> bool {
    path == Path::new(GENERATED) && !path.is_file()
}

/// Whether `path` names a cluster, and so no scenario.
pub fn is_cluster(path: &Path) -> bool {
    is_generated(path) || ClusterFile::is_at(path)
}

/// A cluster as it was asked for, before a seed is chosen.
pub struct Request {
    pub file: ClusterFile,
    name: String,
    policies: Policies,
}

impl Request {
    /// `overrides` are `KEY=VALUE`.
    pub fn read(path: &Path, overrides: &[String], registry: &Arc<Registry>) -> Result<Self> {
        let file = match is_generated(path) {
            true => ClusterFile::parse(Document::new(GENERATED, "[generate]"), overrides),
            false => ClusterFile::read(path, overrides),
        }?;
        let mut table = file.policy.clone();
        table.entry("placer").or_insert("affinity".into());
        let policies =
            Policies::read(table, registry.clone(), &[]).map_err(|error| file.source.locate(error.at_key("policy")))?;
        let request = Self { file, name: path.file_name().unwrap_or_default().display().to_string(), policies };
        request.placer(0)?;
        Ok(request)
    }

    fn placer(&self, seed: u64) -> Result<Box<dyn ClusterPlacer>> {
        let (name, context) = (&self.policies.settings.placer, Context::without_network(seed, "placer"));
        self.policies.build(name, "policy.placer", &context).map_err(|error| self.file.source.locate(error))
    }

    pub fn cluster(&self, seed: u64) -> Result<Cluster> {
        self.file.build(Surroundings::seeded(seed))
    }

    pub fn place(&self, cluster: &Cluster, seed: u64) -> Result<(Placement, Report)> {
        let (mut placer, started) = (self.placer(seed)?, Instant::now());
        let (placement, moves) = match self.file.max_moves {
            Some(most) => placer.migrate(cluster, most).map(|(placement, moves)| (placement, Some(moves)))?,
            None => (placer.propose(cluster)?, None),
        };
        let (placer, wall_s) = (Some(self.policies.settings.placer.clone()), started.elapsed().as_secs_f64());
        let report =
            Report::new(cluster, &placement, Origin { cluster: self.name.clone(), placer, seed, wall_s, moves });
        Ok((placement, report))
    }

    /// Scores the placement in the file `path`.
    pub fn score(&self, cluster: &Cluster, seed: u64, path: &Path) -> Result<(Placement, Report)> {
        let placement = cluster.read_placement(path)?;
        let origin = Origin { cluster: self.name.clone(), placer: None, seed, wall_s: 0.0, moves: None };
        Ok((placement.clone(), Report::new(cluster, &placement, origin)))
    }
}

/// Places every combination of `axes` with the seeds from 1 up, on the current pool of threads. `read` takes overrides.
pub fn compare(
    axes: &[Axis],
    seeds: usize,
    metrics: &[String],
    read: impl Fn(&[String]) -> Result<Request>,
) -> Result<Comparison> {
    let (keys, rows) = sweep::combinations(axes, seeds)?;
    let requests = rows.iter().map(|values| read(&sweep::overrides(&keys, values))).collect::<Result<Vec<_>>>()?;
    let run = |request: &Request, seed: u64| {
        let report = request.place(&request.cluster(seed)?, seed)?.1;
        Packed::of_run(&Report { plan: None, ..report })
    };
    let runs =
        requests.par_iter().map(|request| (1..=seeds as u64).into_par_iter().map(|seed| run(request, seed)).collect());
    let metrics = if metrics.is_empty() { USUAL_METRICS.map(String::from).into() } else { metrics.to_vec() };
    let values: Vec<&[String]> = rows.iter().map(Vec::as_slice).collect();
    Comparison::of_runs(&keys, &values, runs.collect::<Result<_>>()?, &metrics)
}
