//! One run of a scenario, from its inputs to its summary and files.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use super::dilation;
use super::logs::Logs;
use crate::engine::{Engine, Progress, Sampler, Sampling};
use crate::model::{Error, LinkId, Mode, Result};
use crate::results::collector::{Collector, Observer};
use crate::results::files::Files;
use crate::results::flow_result::FlowListener;
use crate::results::folder::Folder;
use crate::results::{FlowResult, Summary};
use crate::scenario::Scenario;

/// Runs a [`Scenario`].
#[must_use]
pub struct Run<'a> {
    scenario: &'a Scenario,
    out: Option<PathBuf>,
    watch: Box<dyn FnMut(Progress) -> bool + 'a>,
    trace: Option<Sampling>,
    captures: Vec<LinkId>,
    threads: NonZeroUsize,
    observer: Option<&'a mut dyn Observer>,
    listener: Option<FlowListener<'a>>,
}

impl<'a> Run<'a> {
    /// A run that writes no files.
    pub fn new(scenario: &'a Scenario) -> Self {
        Self {
            scenario,
            out: None,
            watch: Box::new(|_| true),
            trace: None,
            captures: Vec::new(),
            threads: NonZeroUsize::MAX,
            observer: None,
            listener: None,
        }
    }

    /// Writes the result files to `folder`, which must be new, empty or an earlier result.
    pub fn out(mut self, folder: impl Into<PathBuf>) -> Self {
        self.out = Some(folder.into());
        self
    }

    /// Calls `watch` often. Once it returns false the run stops, and keeps its results so far.
    pub fn watch(mut self, watch: impl FnMut(Progress) -> bool + 'a) -> Self {
        self.watch = Box::new(watch);
        self
    }

    /// Calls `take` with each flow as it ends, and at the end of the run with those that did not.
    ///
    /// [`Scenario::builder`] has an example.
    pub fn on_flow(mut self, take: impl FnMut(FlowResult) + 'a) -> Self {
        self.listener = Some(FlowListener { experiment: &self.scenario.experiment, take: Box::new(take) });
        self
    }

    /// Lets packet mode use at most so many threads, in place of one for each core. No result depends on it.
    pub fn threads(mut self, threads: NonZeroUsize) -> Self {
        self.threads = threads;
        self
    }

    /// Samples links and flows.
    pub(crate) fn trace(mut self, sampling: Option<Sampling>) -> Self {
        self.trace = sampling;
        self
    }

    /// Captures the packets of a cable.
    pub(crate) fn capture(mut self, link: LinkId) -> Self {
        if !self.captures.contains(&link) && !self.captures.contains(&link.reverse()) {
            self.captures.push(link);
        }
        self
    }

    pub(crate) fn observe(mut self, observer: &'a mut dyn Observer) -> Self {
        self.observer = Some(observer);
        self
    }

    /// Runs to the end. On an error no result file is written, unless a program of the scenario failed: then the
    /// results so far are kept, with the logs.
    pub fn execute(self) -> Result<Summary> {
        let engine = self.scenario.engine()?;
        self.execute_with(engine)
    }

    /// As [`Run::execute`], with an engine that was made from the same scenario.
    pub(crate) fn execute_with(self, engine: Engine) -> Result<Summary> {
        let scenario = self.scenario;
        self.try_execute(engine).map_err(|error| scenario.locate(error))
    }

    fn try_execute(mut self, mut engine: Engine) -> Result<Summary> {
        let started = Instant::now();
        let experiment = &self.scenario.experiment;
        if experiment.workloads.is_empty() && !engine.has_drivers() {
            return Err(Error::input("there is nothing to run")
                .with_help("add a table such as `[workload.main]`; `rackem example` shows some")
                .at_key("workload"));
        }
        let folder = self.out.as_deref().map(Folder::create).transpose()?;
        engine.use_threads(self.threads.min(std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)).get());
        if let Some(sampling) = self.trace {
            engine.add_driver(Box::new(Sampler::new(sampling)));
        }
        for (&link, folder) in self.captures.iter().zip(folder.iter().cycle()) {
            engine.capture(link, folder.place(&capture_name(&experiment.topology.link_name(link))));
        }
        let dilation =
            (experiment.mode == Mode::Testbed).then(|| dilation::settle(self.scenario, &mut engine)).transpose()?;
        let approximations = engine.approximations(experiment.mode)?;
        let logs = engine.programs().map(|_| Logs::create(folder.as_ref())).transpose()?;
        logs.iter().for_each(|logs| engine.keep_logs_in(logs.path().into()));
        let files = folder.as_ref().map(|folder| Files::create(experiment, folder)).transpose()?;
        let observer = self.observer.map(|observer| observer as &mut dyn Observer);
        let observer = observer.or(self.listener.as_mut().map(|listener| listener as &mut dyn Observer));
        // Traffic that is sent in place of the workloads counts as the first.
        let mut collector = Collector::new(experiment.workloads.len().max(1), files, observer);
        let mut outcome = engine.run(&mut collector, &mut self.watch)?;
        let failure = outcome.failure.take();
        let approximations = [&approximations[..], &outcome.report.warnings].concat();
        let summary = collector.finish(experiment, outcome)?;
        let summary = Summary { approximations, dilation, wall_s: started.elapsed().as_secs_f64(), ..summary };
        if let Some(folder) = folder {
            folder.write("scenario.toml", self.scenario.to_toml()?)?;
            folder.write_json("summary.json", &summary)?;
            folder.commit()?;
        }
        let Some(error) = failure else { return Ok(summary) };
        let kept = logs.map(|logs| logs.keep(self.out.as_deref())).unwrap_or_default();
        Err(error.with_help(format!("the logs are kept in {}", kept.display())))
    }
}

/// `tor0->core0` is captured to `tor0-core0.pcap`.
fn capture_name(link: &str) -> String {
    let plain = link.replace("->", "-").replace(|c: char| !c.is_alphanumeric() && c != '-', "_");
    format!("{plain}.pcap")
}
