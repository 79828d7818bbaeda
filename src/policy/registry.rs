//! Every policy by name. Help, errors and the schema take their lists from here.

use std::any::{Any, TypeId};
use std::sync::Arc;

use schemars::{Schema, SchemaGenerator};
use toml::Table;

use super::containers::{ClusterPlacer, Stowing};
use super::place::{AsCoflow, RankPlacer};
use super::{
    ContainerPlacer, Dispatcher, Forecaster, Placer, PolicySettings, Scheduler, VmPlacer, anneal, dispatch, forecast,
    place, schedule,
};
use crate::model::random::{self, Stream};
use crate::model::{Error, Result, settings};
use crate::topology::Topology;
use crate::transport::{Balancer, Catalog, Congestion, Connection, Switch};

/// A trait whose implementations a scenario chooses between by name.
pub trait Slot: 'static {
    /// The key of `[policy]` that chooses it.
    const KEY: &str;
    /// What it is called in help and errors.
    const ROLE: &str;
}

/// What a policy is told when it is made, once for each run.
#[derive(Clone, Debug)]
pub struct Context {
    pub(crate) topology: Arc<Topology>,
    pub(crate) seed: u64,
    /// Tells apart the instances of a policy that several workloads use.
    pub(crate) scope: String,
}

impl Context {
    /// The network.
    pub fn topology(&self) -> &Topology {
        &self.topology
    }

    /// A seed for the policy's own random choices, which follows the scenario's.
    pub fn seed(&self) -> u64 {
        random::derive(self.seed, &self.scope)
    }

    /// For a policy that is used outside any scenario, and reads no topology.
    pub(crate) fn without_network(seed: u64, scope: &str) -> Self {
        Self { topology: Arc::new(Topology::new(0, Vec::new(), Vec::new(), |_| 0)), seed, scope: scope.into() }
    }

    pub(crate) fn random(&self, name: &str) -> Stream {
        random::stream(self.seed(), name)
    }
}

type Build = dyn Fn(Table, &Context) -> Result<Box<dyn Any>> + Send + Sync;

#[derive(Clone)]
pub struct Entry {
    pub name: String,
    pub summary: String,
    pub key: &'static str,
    pub role: &'static str,
    /// Checks a settings table and fills in its defaults.
    pub resolve: fn(Table) -> Result<Table>,
    pub schema: fn(&mut SchemaGenerator) -> Schema,
    /// The keys of its settings.
    keys: fn() -> Vec<String>,
    slot: TypeId,
    build: Arc<Build>,
}

impl Entry {
    pub fn has_key(&self, key: &str) -> bool {
        (self.keys)().iter().any(|own| own == key)
    }
}

fn keys_of<S: PolicySettings>() -> Vec<String> {
    let schema = schemars::schema_for!(S);
    let properties = schema.get("properties").and_then(|properties| properties.as_object());
    properties.into_iter().flat_map(|properties| properties.keys().cloned()).collect()
}

/// The policies, congestion controls and balancers that scenarios may name. The default holds the built-in ones.
#[derive(Clone)]
pub struct Registry {
    entries: Vec<Entry>,
    pub(crate) congestion: Catalog,
}

impl Default for Registry {
    fn default() -> Self {
        let mut registry = Self { entries: Vec::new(), congestion: Catalog::default() };
        schedule::register(&mut registry);
        place::register(&mut registry);
        super::containers::register(&mut registry);
        dispatch::register(&mut registry);
        forecast::register(&mut registry);
        anneal::register(&mut registry);
        registry
    }
}

impl std::fmt::Debug for Registry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.entries.iter().map(|entry| &entry.name)).finish()
    }
}

impl Registry {
    /// Makes `scheduler = "NAME"` call `build` with the `[policy.NAME]` table.
    pub fn add_scheduler<S: PolicySettings, P: Scheduler + 'static>(
        &mut self,
        name: &str,
        summary: &str,
        build: impl Fn(S, &Context) -> Result<P> + Send + Sync + 'static,
    ) {
        self.add::<dyn Scheduler, S>(name, summary, move |settings, context| Ok(Box::new(build(settings, context)?)));
    }

    /// Makes `placer = "NAME"` call `build` with the `[policy.NAME]` table, to place coflows.
    ///
    /// For the ranks of a job it is asked once, about a coflow with all their traffic. A rank goes where its sender does.
    pub fn add_placer<S: PolicySettings, P: Placer + 'static>(
        &mut self,
        name: &str,
        summary: &str,
        build: impl Fn(S, &Context) -> Result<P> + Send + Sync + 'static,
    ) {
        let for_coflows = Arc::new(build);
        let for_ranks = for_coflows.clone();
        self.add::<dyn Placer, S>(name, summary, move |settings, context| {
            Ok(Box::new(for_coflows(settings, context)?))
        });
        self.add::<dyn RankPlacer, S>(name, summary, move |settings, context| {
            Ok(Box::new(AsCoflow(for_ranks(settings, context)?)))
        });
    }

    /// Makes `dispatcher = "NAME"` call `build` with the `[policy.NAME]` table.
    pub fn add_dispatcher<S: PolicySettings, P: Dispatcher + 'static>(
        &mut self,
        name: &str,
        summary: &str,
        build: impl Fn(S, &Context) -> Result<P> + Send + Sync + 'static,
    ) {
        self.add::<dyn Dispatcher, S>(name, summary, move |settings, context| Ok(Box::new(build(settings, context)?)));
    }

    /// Makes `forecaster = "NAME"` call `build` for each host, with the `[policy.NAME]` table.
    ///
    /// `rackem forecast --model NAME` calls it for each series, with an empty network.
    pub fn add_forecaster<S: PolicySettings, P: Forecaster + 'static>(
        &mut self,
        name: &str,
        summary: &str,
        build: impl Fn(S, &Context) -> Result<P> + Send + Sync + 'static,
    ) {
        self.add::<dyn Forecaster, S>(name, summary, move |settings, context| Ok(Box::new(build(settings, context)?)));
    }

    /// Makes `placer = "NAME"` call `build` with the `[policy.NAME]` table, to place the VMs of a `vms` workload.
    pub fn add_vm_placer<S: PolicySettings, P: VmPlacer + 'static>(
        &mut self,
        name: &str,
        summary: &str,
        build: impl Fn(S, &Context) -> Result<P> + Send + Sync + 'static,
    ) {
        self.add::<dyn VmPlacer, S>(name, summary, move |settings, context| Ok(Box::new(build(settings, context)?)));
    }

    /// Makes `placer = "NAME"` call `build` with the `[policy.NAME]` table, to place the containers of a `services`
    /// workload or of `rackem place`.
    pub fn add_container_placer<S: PolicySettings, P: ContainerPlacer + 'static>(
        &mut self,
        name: &str,
        summary: &str,
        build: impl Fn(S, &Context) -> Result<P> + Send + Sync + 'static,
    ) {
        self.add::<dyn ClusterPlacer, S>(name, summary, move |settings, context| {
            Ok(Box::new(Stowing(build(settings, context)?)))
        });
    }

    /// Makes `transport.congestion = "NAME"` call `build` for each connection, with the `[transport.NAME]` table.
    ///
    /// `build` is also called when a scenario is read, so that a setting which it refuses is named with its line.
    pub fn add_congestion<S: PolicySettings + Send + Sync, C: Congestion + 'static>(
        &mut self,
        name: &str,
        summary: &str,
        build: impl Fn(&S, &Connection) -> Result<C> + Send + Sync + 'static,
    ) {
        self.congestion.add(name, summary, build);
    }

    /// Makes `topology.balance = "NAME"` call `build` for each switch, with the `[topology.NAME]` table.
    ///
    /// `build` is also called when a scenario is read, so that a setting which it refuses is named with its line.
    pub fn add_balancer<S: PolicySettings + Send + Sync, B: Balancer + 'static>(
        &mut self,
        name: &str,
        summary: &str,
        build: impl Fn(&S, &Switch) -> Result<B> + Send + Sync + 'static,
    ) {
        self.congestion.add_balancer(name, summary, build);
    }

    /// A name that is taken is replaced, so a user's policy survives a later built-in one of the same name.
    pub(crate) fn add<P: Slot + ?Sized, S: PolicySettings>(
        &mut self,
        name: &str,
        summary: &str,
        build: impl Fn(S, &Context) -> Result<Box<P>> + Send + Sync + 'static,
    ) {
        let slot = TypeId::of::<P>();
        self.entries.retain(|entry| entry.slot != slot || entry.name != name);
        self.entries.push(Entry {
            name: name.into(),
            summary: summary.into(),
            key: P::KEY,
            role: P::ROLE,
            resolve: |table| settings::to_table(&settings::read::<S>(table)?),
            schema: S::json_schema,
            keys: keys_of::<S>,
            slot,
            build: Arc::new(move |table, context| Ok(Box::new(build(settings::read(table)?, context)?))),
        });
    }

    pub(crate) fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The policies of every slot that have this name.
    pub(crate) fn named(&self, name: &str) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| entry.name == name)
    }

    /// What `entry` reads of the table that it shares with its namesakes: the keys that it declares. A key that none
    /// declares goes to the last that has any, or else to the last of all, to be read or refused there.
    pub(crate) fn part_for(&self, entry: &Entry, mut table: Table) -> Table {
        let namesakes = || self.named(&entry.name);
        let takes_rest = || {
            let last = namesakes().max_by_key(|other| !(other.keys)().is_empty());
            last.is_some_and(|last| last.slot == entry.slot)
        };
        table.retain(|key, _| entry.has_key(key) || (takes_rest() && !namesakes().any(|other| other.has_key(key))));
        table
    }

    /// Refuses a name that nothing chosen by `key` has.
    pub(crate) fn check_name(&self, key: &str, name: &str) -> Result<()> {
        let names = || self.entries.iter().filter(|entry| entry.key == key).map(|entry| entry.name.as_str());
        if names().any(|known| known == name) { Ok(()) } else { Err(Error::unknown(key, name, names())) }
    }

    pub(crate) fn find<P: Slot + ?Sized>(&self, name: &str) -> Result<&Entry> {
        self.check_name(P::KEY, name)?;
        let fitting = || self.entries.iter().filter(|entry| entry.slot == TypeId::of::<P>());
        fitting().find(|entry| entry.name == name).ok_or_else(|| {
            let names: Vec<&str> = fitting().map(|entry| entry.name.as_str()).collect();
            Error::input(format!("`{name}` is not a {}, which is what is needed here", P::ROLE))
                .with_help(format!("use one of: {}", names.join(", ")))
        })
    }

    /// Makes the policy `name` from its settings table.
    pub(crate) fn build<P: Slot + ?Sized>(&self, name: &str, table: Table, context: &Context) -> Result<Box<P>> {
        let built = (self.find::<P>(name)?.build)(table, context)?;
        Ok(*built.downcast::<Box<P>>().expect("an entry builds what its slot names"))
    }
}
