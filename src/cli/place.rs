//! `rackem place`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use super::common;
use crate::model::text::Document;
use crate::model::{Error, Result};
use crate::policy::containers::ContainerPlacer;
use crate::policy::{Context, Policies, Registry, Slot};
use crate::results::folder::Folder;
use crate::results::placement::{self, Origin, Report};
use crate::workload::cluster::{Balancing, ClusterFile, Surroundings};

/// What stands for a cluster file that holds only `[generate]`.
const GENERATED: &str = "generated";

/// Place containers by their traffic, and score the placement
#[derive(clap::Args)]
#[command(after_help = "Examples:
  rackem place generated --placer blender --set generate.skew=4
  rackem place cluster.toml --placer affinity --out placement.csv
  rackem place cluster.toml --current placement.csv --max-moves 50 --plan moves.csv
  rackem place M3.json --score theirs.json --traffic local-first")]
pub struct Args {
    /// A cluster in TOML or in ByteDance's JSON, or `generated` for one like the Blender paper's
    #[arg(value_hint = clap::ValueHint::FilePath)]
    cluster: PathBuf,
    /// affinity, blender, sbp, ca-wfd, random, or given for the current placement [default: affinity]
    #[arg(long, value_name = "NAME")]
    placer: Option<String>,
    /// Score this placement, in CSV or JSON, and make none
    #[arg(long, value_name = "FILE", conflicts_with_all = ["placer", "max_moves"])]
    score: Option<PathBuf>,
    /// How the traffic between two services spreads over their replicas
    #[arg(long, value_name = "HOW", default_value = "even")]
    traffic: Balancing,
    /// Where the containers are now, in place of what the cluster says
    #[arg(long, value_name = "FILE")]
    current: Option<PathBuf>,
    /// Plan a migration of at most this many moves from the current placement
    #[arg(long, value_name = "N")]
    max_moves: Option<usize>,
    /// Override a key of the cluster, as in constraints.max_use=0.8 or policy.affinity.effort=4; repeatable
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// What the placer's and the generator's random choices follow
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Write the placement to this CSV file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Write the migration plan to this CSV file
    #[arg(long, value_name = "FILE", requires = "max_moves")]
    plan: Option<PathBuf>,
    /// Write the placement, its scores and its loads to this folder, for `rackem report`
    #[arg(long, value_name = "DIR")]
    results: Option<PathBuf>,
    /// Print the scores as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn execute(self, registry: Registry) -> Result<()> {
        let file = self.read_cluster()?;
        let (name, mut placer) = self.make_placer(&file, registry)?;
        let mut cluster = file.build(Surroundings::seeded(self.seed))?;
        cluster.balancing = self.traffic;
        self.current.iter().try_for_each(|path| cluster.read_current(path))?;
        cluster.notes.iter().for_each(common::warn);

        // Opened first, so that a bad name is refused before a long search.
        self.refuse_clashing_outputs()?;
        let folder = self.results.as_deref().map(Folder::create).transpose()?;
        let out = self.out.as_deref().map(placement::placement_output).transpose()?;
        let plan = self.plan.as_deref().map(placement::moves_output).transpose()?;

        let started = Instant::now();
        let (placement, moves) = match (&self.score, self.max_moves) {
            (Some(path), _) => (cluster.read_placement(path)?, None),
            (None, Some(most)) => placer.migrate(&cluster, most).map(|(placement, moves)| (placement, Some(moves)))?,
            (None, None) => (placer.propose(&cluster)?, None),
        };
        let origin = Origin {
            cluster: self.cluster.file_name().unwrap_or_default().display().to_string(),
            placer: self.score.is_none().then_some(name),
            seed: self.seed,
            wall_s: started.elapsed().as_secs_f64(),
            moves,
        };
        let report = Report::new(&cluster, &placement, origin);
        if let Some(out) = out {
            out.commit(|path| placement::write_placement(path, &cluster, &placement))?;
        }
        if let Some((plan, steps)) = plan.zip(report.plan.as_ref()) {
            plan.commit(|path| placement::write_moves(path, steps))?;
        }
        if let Some(folder) = folder {
            placement::write_folder(folder, &report, &cluster, &placement)?;
        }
        common::show(&report, self.json)
    }

    fn read_cluster(&self) -> Result<ClusterFile> {
        if self.cluster == Path::new(GENERATED) && !self.cluster.is_file() {
            return ClusterFile::parse(Document::new(GENERATED, "[generate]"), &self.set);
        }
        ClusterFile::read(&self.cluster, &self.set)
    }

    fn make_placer(&self, file: &ClusterFile, registry: Registry) -> Result<(String, Box<dyn ContainerPlacer>)> {
        let mut table = file.policy.clone();
        if let Some(name) = &self.placer {
            let placers = registry.entries().iter().filter(|entry| entry.role == <dyn ContainerPlacer>::ROLE);
            let names: Vec<&str> = placers.map(|entry| entry.name.as_str()).collect();
            if !names.contains(&name.as_str()) {
                return Err(Error::unknown("placer", name, names).at_key("--placer"));
            }
            table.insert("placer".into(), name.as_str().into());
        }
        table.entry("placer").or_insert("affinity".into());
        let locate = |error: Error| file.source.locate(error);
        let policies =
            Policies::read(table, Arc::new(registry), &[]).map_err(|error| locate(error.at_key("policy")))?;
        let (name, context) = (&policies.settings.placer, Context::without_network(self.seed, "placer"));
        Ok((name.clone(), policies.build(name, "policy.placer", &context).map_err(locate)?))
    }

    fn refuse_clashing_outputs(&self) -> Result<()> {
        let absolute = |path: &Option<PathBuf>| path.as_ref().and_then(|path| std::path::absolute(path).ok());
        let [out, plan, results] = [&self.out, &self.plan, &self.results].map(absolute);
        let is_in_results = |file: &PathBuf| results.as_ref().is_some_and(|folder| file.starts_with(folder));
        if (out.is_some() && out == plan) || out.iter().chain(&plan).any(is_in_results) {
            return Err(Error::input("--out, --plan and --results must name different places")
                .with_help("the folder of --results gets a placement.csv and a moves.csv of its own"));
        }
        Ok(())
    }
}
