//! `rackem place`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::common;
use crate::model::{Error, Result};
use crate::policy::containers::ClusterPlacer;
use crate::policy::{Registry, Slot};
use crate::results::folder::Folder;
use crate::results::placement;
use crate::runner::placing::Request;
use crate::workload::cluster::{Balancing, Patches};

/// Place containers by their traffic, and score the placement
#[derive(clap::Args)]
#[command(after_help = "Examples:
  rackem place generated --placer blender --set generate.skew=4
  rackem place cluster.toml --placer affinity --out placement.csv
  rackem place cluster.toml --current placement.csv --max-moves 50 --plan moves.csv
  rackem place kubectl.json --traffic-file traffic.csv --out patches.yaml
  rackem place M3.json --score theirs.json --traffic local-first")]
pub struct Args {
    /// A cluster in TOML, the output of `kubectl get nodes,pods -A -o json`, ByteDance's JSON, or `generated` for one like the Blender paper's
    #[arg(value_hint = clap::ValueHint::FilePath)]
    cluster: PathBuf,
    /// affinity, blender, sbp, ca-wfd, random, or given for the current placement [default: affinity]
    #[arg(long, value_name = "NAME")]
    placer: Option<String>,
    /// Score this placement, in CSV or JSON, and make none
    #[arg(long, value_name = "FILE", conflicts_with_all = ["placer", "max_moves"])]
    score: Option<PathBuf>,
    /// How the traffic between two services spreads over their replicas [default: even]
    #[arg(long, value_name = "HOW")]
    traffic: Option<Balancing>,
    /// The traffic, as a CSV file: from,to,mbit_per_s; a square matrix of Mbit/s; or a program-flows.csv
    #[arg(long, value_name = "FILE")]
    traffic_file: Option<PathBuf>,
    /// The label of Kubernetes' nodes that names their rack [default: topology.kubernetes.io/zone]
    #[arg(long, value_name = "LABEL")]
    rack_label: Option<String>,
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
    /// Write the placement to this file: patches for kubectl if it ends in .yaml, and else CSV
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

fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| ["yaml", "yml"].iter().any(|yaml| extension.eq_ignore_ascii_case(yaml)))
}

impl Args {
    pub fn execute(self, registry: Registry) -> Result<()> {
        let request = self.request(Arc::new(registry))?;
        let mut cluster = request.cluster(self.seed)?;
        cluster.balancing = self.traffic.unwrap_or(cluster.balancing);
        self.current.iter().try_for_each(|path| cluster.read_current(path))?;
        cluster.notes.iter().for_each(common::warn);

        // Opened first, so that a bad name is refused before a long search.
        self.refuse_clashing_outputs()?;
        let folder = self.results.as_deref().map(Folder::create).transpose()?;
        let patches = self.out.as_deref().filter(|path| is_yaml(path)).map(|_| Patches::new(&cluster)).transpose()?;
        let open = if patches.is_some() { placement::patches_output } else { placement::placement_output };
        let out = self.out.as_deref().map(open).transpose()?;
        let plan = self.plan.as_deref().map(placement::moves_output).transpose()?;

        let (placement, report) = match &self.score {
            Some(path) => request.score(&cluster, self.seed, path),
            None => request.place(&cluster, self.seed),
        }?;
        match (out, patches) {
            (Some(out), Some(patches)) => {
                let (text, notes) = patches.write(&cluster, &placement);
                out.commit(|path| std::fs::write(path, text).map_err(|cause| Error::unwritable(path, cause)))?;
                notes.iter().for_each(common::warn);
            }
            (Some(out), None) => out.commit(|path| placement::write_placement(path, &cluster, &placement))?,
            (None, _) => {}
        }
        if let Some((plan, steps)) = plan.zip(report.plan.as_ref()) {
            plan.commit(|path| placement::write_moves(path, steps))?;
        }
        if let Some(folder) = folder {
            placement::write_folder(folder, &report, &cluster, &placement)?;
        }
        common::show(&report, self.json)
    }

    fn request(&self, registry: Arc<Registry>) -> Result<Request> {
        let placers = registry.entries().iter().filter(|entry| entry.role == <dyn ClusterPlacer>::ROLE);
        let names: Vec<&str> = placers.map(|entry| entry.name.as_str()).collect();
        if let Some(name) = self.placer.as_ref().filter(|name| !names.contains(&name.as_str())) {
            return Err(Error::unknown("placer", name, names).at_key("--placer"));
        }
        let file = self.traffic_file.as_ref().map(|path| path.display().to_string());
        let flags =
            [("traffic", file), ("rack_label", self.rack_label.clone()), ("policy.placer", self.placer.clone())];
        let flags = flags.into_iter().filter_map(|(key, value)| Some(format!("{key}={}", toml::Value::from(value?))));
        let mut request =
            Request::read(&self.cluster, &self.set.iter().cloned().chain(flags).collect::<Vec<_>>(), &registry)?;
        request.file.max_moves = self.max_moves.or(request.file.max_moves);
        Ok(request)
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
