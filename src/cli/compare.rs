//! `rackem compare`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::{Arc, Mutex, PoisonError};

use rayon::prelude::*;

use super::common::{self, ScenarioArgs};
use super::progress::{self, Interrupt};
use crate::model::source::VARIANT;
use crate::model::{Error, Mode, Result};
use crate::policy::Registry;
use crate::results::compare::{Comparison, Kept, Trials};
use crate::results::folder::Folder;
use crate::results::report::Figures;
use crate::runner::placing::{self, Request};
use crate::runner::store::{self, Store};
use crate::runner::sweep::{Axis, Sweep};
use crate::scenario::Loader;

/// Run every combination of some settings, and compare them in one table
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rackem compare coflows --vary policy.scheduler=fair,varys,aalo --seeds 10\n  \
                        rackem compare my.toml --vary topology.cores=1,2,4 --out sweep --shard 1/8\n  \
                        rackem compare generated --vary policy.placer=sbp,ca-wfd,blender --seeds 10\n\n\
                        A cluster, as `rackem place` takes it, may stand in place of the scenario.")]
pub struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    /// A key and the values that it takes; repeatable. A scenario's variants are all compared, unless some are named
    #[arg(long, value_name = "KEY=A,B")]
    vary: Vec<Axis>,
    /// How many seeds, from the scenario's own up
    #[arg(long, value_name = "N", default_value = "1")]
    seeds: NonZeroUsize,
    /// How the bytes are moved [default: the scenario's mode]
    #[arg(long)]
    mode: Option<Mode>,
    /// Numbers of the summary to compare, such as flows.p99_s [default: those that suit the workloads]
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    metric: Vec<String>,
    /// How to print the comparison
    #[arg(long, default_value = "table")]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Keep each run and the tables in this folder, and run only what is missing there
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Keep these result files of each run in that folder
    #[arg(long, value_name = "KINDS", value_delimiter = ',', requires = "out")]
    keep: Vec<Kept>,
    /// Keep the flows, and then do as `rackem report DIR` does
    #[arg(long, requires = "out")]
    report: bool,
    #[command(flatten)]
    figures: Figures,
    /// Do only share I (from 1) of N of the runs; run again without it for the table
    #[arg(long, value_name = "I/N", requires = "out")]
    shard: Option<Shard>,
    /// How many simulated runs at once [default: one for each core]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
    #[value(alias = "md")]
    Markdown,
}

#[derive(Clone, Copy)]
struct Shard {
    index: usize,
    count: usize,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text.split_once('/').and_then(|(index, count)| Some((index.parse().ok()?, count.parse().ok()?)));
        let shard = numbers
            .map(|(index, count)| Self { index, count })
            .filter(|shard| (1..=shard.count).contains(&shard.index));
        shard.ok_or("write I/N with I from 1 to N, as in 3/8")
    }
}

impl Args {
    pub fn execute(self, registry: Registry) -> Result<()> {
        if placing::is_cluster(&self.scenario.scenario) {
            return self.compare_placements(Arc::new(registry));
        }
        if self.mode.is_some() && self.vary.iter().any(|axis| axis.key == "mode") {
            return Err(Error::input("--mode would override every value of --vary mode").with_help("leave one out"));
        }
        let loader = self.scenario.loader(registry);
        let load = |overrides: &[String]| {
            self.scenario.load_with(&overrides.iter().fold(loader.clone(), Loader::set), self.mode)
        };
        let first: Vec<String> = self.vary.iter().map(|axis| format!("{}={}", axis.key, axis.values[0])).collect();
        let variants = load(&first)?.open_variants().to_vec();
        let variants = (!variants.is_empty()).then(|| Axis { key: VARIANT.into(), values: variants });
        let axes = Vec::from_iter(variants.into_iter().chain(self.vary.iter().cloned()));
        let sweep = Sweep::new(&axes, self.seeds.get(), load)?;
        sweep.rows.iter().find_map(|row| row.estimate.warning(row.scenario.mode())).into_iter().for_each(common::warn);
        let keep = self.keep.iter().copied().chain(self.report.then_some(Kept::Flows)).collect();
        let store = self.out.as_deref().map(|out| Store::open(out, &sweep, keep)).transpose()?;
        let Shard { index, count } = self.shard.unwrap_or(Shard { index: 1, count: 1 });
        let runs: Vec<usize> = (index - 1..sweep.run_count()).step_by(count).collect();
        let trials = self.gather(&sweep, &runs, store.as_ref())?;
        if self.shard.is_some() {
            let (stored, all) = (runs.len(), sweep.run_count());
            common::inform(format_args!("shard {index} of {count}: its {stored} of {all} runs are stored"));
            // The Slurm script looks for these words.
            if sweep.rows.iter().any(|row| row.scenario.mode() == Mode::Testbed) {
                common::inform(
                    "runs in the testbed need a machine to themselves; any with bad fidelity will be run again",
                );
            }
            return Ok(());
        }
        let comparison = sweep.compare(trials, &self.metric)?;
        store.map_or(Ok(()), |store| store.publish(&comparison))?;
        if let Some(out) = self.out.as_deref().filter(|_| self.report) {
            super::report::write(out, None, &self.figures)?.iter().for_each(common::inform);
        }
        self.show(&comparison)
    }

    fn compare_placements(&self, registry: Arc<Registry>) -> Result<()> {
        if self.mode.is_some() || self.shard.is_some() {
            return Err(Error::input("--mode and --shard are for scenarios, and this is a cluster"));
        }
        if self.report || !self.keep.is_empty() {
            return Err(Error::input("--keep and --report are for scenarios, and this is a cluster"));
        }
        let folder = self.out.as_deref().map(Folder::create).transpose()?;
        let ScenarioArgs { scenario: cluster, set, .. } = &self.scenario;
        let read = |overrides: &[String]| Request::read(cluster, &[set, overrides].concat(), &registry);
        let comparison = self.pool()?.install(|| placing::compare(&self.vary, self.seeds.get(), &self.metric, read))?;
        folder.map_or(Ok(()), |folder| store::write_tables(folder, &comparison))?;
        self.show(&comparison)
    }

    fn pool(&self) -> Result<rayon::ThreadPool> {
        rayon::ThreadPoolBuilder::new()
            .num_threads(self.jobs.map_or(0, NonZeroUsize::get))
            .build()
            .map_err(Error::failed)
    }

    fn show(&self, comparison: &Comparison) -> Result<()> {
        match self.format {
            Format::Table => common::show(comparison, self.json),
            Format::Json => common::show(comparison, true),
            Format::Csv => common::print(comparison.to_csv()?),
            Format::Markdown => common::print(comparison.to_markdown()),
        }
    }

    /// The trial of each of `runs`, from the store or by running it.
    fn gather(&self, sweep: &Sweep, runs: &[usize], store: Option<&Store>) -> Result<Trials> {
        let (mut trials, mut missing) = (Trials::new(sweep.run_count())?, Vec::new());
        for &run in runs {
            match store.and_then(|store| store.load(sweep, run)) {
                Some(trial) => trials.insert(run, trial)?,
                None => missing.push(run),
            }
        }
        if missing.len() < runs.len() {
            common::inform(format_args!("{} of {} runs are stored already", runs.len() - missing.len(), runs.len()));
        }
        let (interrupt, bar) = (Interrupt::install()?, progress::bar(missing.len() as u64));
        let trials = Mutex::new(trials);
        let execute = |run: usize| {
            let watch = |_| !interrupt.happened();
            let outcome = match store {
                Some(store) => store.execute(sweep, run, watch),
                None => sweep.execute(run, None, false, watch),
            };
            let trial = outcome.inspect_err(|_| {
                bar.suspend(|| common::inform(format_args!("in the run with {}:", sweep.describe(run))))
            })?;
            let mut trials = trials.lock().unwrap_or_else(PoisonError::into_inner);
            trial.map_or(Ok(()), |trial| trials.insert(run, trial))?;
            bar.inc(1);
            interrupt.check()
        };
        // Real sockets need the machine to themselves.
        let (real, simulated): (Vec<_>, Vec<_>) =
            missing.into_iter().partition(|&run| sweep.rows[sweep.row_of(run)].scenario.mode() == Mode::Testbed);
        self.pool()?.install(|| simulated.into_par_iter().with_max_len(1).try_for_each(execute))?;
        real.into_iter().try_for_each(execute)?;
        Ok(trials.into_inner().unwrap_or_else(PoisonError::into_inner))
    }
}
