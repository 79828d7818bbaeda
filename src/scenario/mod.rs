//! From a TOML file and `--set` overrides to a checked [`Scenario`].

mod builder;
mod document;
mod schema;

use std::path::Path;
use std::sync::Arc;

use toml::{Table, Value};

use crate::engine::{Engine, Experiment};
use crate::fabric::TestbedSettings;
use crate::model::source::Source;
use crate::model::{Error, Mode, Result, settings, text};
use crate::policy::{Registry, external};
use crate::topology::Topology;
use crate::workload::programs;
pub use builder::{Network, ScenarioBuilder, Transfer, Workload};
use document::Document;
pub(crate) use schema::schema;

/// A network, its traffic and its policies, checked and ready to [`Run`](crate::Run).
#[derive(Clone, Debug)]
pub struct Scenario {
    pub(crate) experiment: Experiment,
    /// With every default filled in.
    document: Document,
    source: Arc<Source>,
}

impl Scenario {
    /// Reads a scenario file that uses the built-in policies.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Loader::new().load(path)
    }

    /// The same scenario in another mode.
    #[must_use]
    pub fn with_mode(mut self, mode: Mode) -> Self {
        (self.experiment.mode, self.document.mode) = (mode, mode);
        self
    }

    /// The same scenario with other random choices.
    #[must_use]
    pub fn with_seed(mut self, seed: u64) -> Self {
        (self.experiment.seed, self.document.seed) = (seed, seed);
        self
    }

    /// How its bytes are moved.
    pub fn mode(&self) -> Mode {
        self.experiment.mode
    }

    /// What its random choices follow.
    pub fn seed(&self) -> u64 {
        self.experiment.seed
    }

    /// Its network.
    pub fn topology(&self) -> &Topology {
        &self.experiment.topology
    }

    /// A scenario file with every default filled in, which gives the same results.
    pub fn to_toml(&self) -> Result<String> {
        toml::to_string(&self.document).map_err(Error::failed)
    }

    /// The tables that make its network, with `testbed` for its own.
    pub(crate) fn network_to_toml(&self, testbed: TestbedSettings) -> Result<String> {
        let mut document = self.document.clone();
        document.testbed = testbed;
        let mut table = settings::to_table(&document)?;
        table.retain(|key, _| ["topology", "transport", "testbed"].contains(&key));
        Ok(table.to_string())
    }

    /// Reads and checks the workloads' files and makes the policies, ready for one run.
    pub(crate) fn engine(&self) -> Result<Engine<'_>> {
        Engine::new(&self.experiment).map_err(|error| self.locate(error))
    }

    /// The names of its variants, unless one was chosen.
    pub(crate) fn open_variants(&self) -> &[String] {
        if self.source.chosen_variants.is_empty() { &self.source.variants } else { &[] }
    }

    /// The folder of its file.
    pub(crate) fn folder(&self) -> &Path {
        self.source.folder()
    }

    /// Adds the file and line of the key that `error` names.
    pub(crate) fn locate(&self, error: Error) -> Error {
        self.source.locate(error)
    }
}

/// Reads scenarios with overrides, or with policies of your own.
#[derive(Clone, Debug, Default)]
pub struct Loader {
    registry: Arc<Registry>,
    overrides: Vec<String>,
    allows_exec: bool,
    network: Table,
}

impl Loader {
    /// With the built-in policies and no overrides.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the policies that scenarios may name from `registry`.
    #[must_use]
    pub fn registry(mut self, registry: Registry) -> Self {
        self.registry = Arc::new(registry);
        self
    }

    /// Overrides a key as `--set` does, given `KEY=VALUE`.
    #[must_use]
    pub fn set(mut self, assignment: impl Into<String>) -> Self {
        self.overrides.push(assignment.into());
        self
    }

    /// Lets scenarios start programs, as `--allow-exec` does. Such a scenario can do all that you can.
    #[must_use]
    pub fn allow_exec(mut self, allowed: bool) -> Self {
        self.allows_exec = allowed;
        self
    }

    /// Puts scenarios on the network of [`Scenario::network_to_toml`]. Only their own `[transport]` keys still count.
    pub(crate) fn on_network(self, network: Table) -> Self {
        Self { network, ..self }
    }

    /// Reads a scenario file. Paths in it are relative to it.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Scenario> {
        self.assemble(text::Document::read(path.as_ref())?)
    }

    /// Reads a scenario from `text`, as if that were the file at `path`.
    pub fn parse(&self, text: &str, path: impl AsRef<Path>) -> Result<Scenario> {
        self.assemble(text::Document::new(path.as_ref(), text))
    }

    /// Checks a scenario that was made in Rust. Paths in it are relative to the current folder.
    pub fn build(&self, builder: ScenarioBuilder) -> Result<Scenario> {
        self.resolve(Source::of_table("scenario", builder.into_table()?, &self.overrides)?)
    }

    fn assemble(&self, file: text::Document) -> Result<Scenario> {
        self.resolve(Source::assemble(file, &self.overrides)?)
    }

    fn resolve(&self, (source, mut table): (Source, Table)) -> Result<Scenario> {
        for (key, value) in self.network.clone() {
            let value = match (value, table.remove(&key)) {
                (Value::Table(base), Some(Value::Table(own))) if key == "transport" => {
                    settings::overlay(base, own).into()
                }
                (value, _) => value,
            };
            table.insert(key, value);
        }
        let registry = programs::adopt(&mut table, source.folder(), self.allows_exec)
            .and_then(|()| external::adopt(&mut table, source.folder(), &self.registry, self.allows_exec));
        let resolved = registry.and_then(|registry| Document::resolve(table, &registry));
        let (document, experiment) = resolved.map_err(|error| source.locate(error))?;
        let experiment = Experiment { allows_exec: self.allows_exec, ..experiment };
        Ok(Scenario { experiment, document, source: Arc::new(source) })
    }
}
