//! A scenario from values in place of a file.

use serde::Serialize;
use toml::{Table, Value};

use super::{Loader, Scenario};
use crate::model::source::set_key;
use crate::model::{Bytes, Error, Mode, Rate, Result, Time};

/// The keys of one table, or the first that could not be set.
#[derive(Clone, Debug)]
struct Keys(Result<Table>);

impl Keys {
    fn of_kind(kind: &str) -> Self {
        Self(Ok(Table::new())).set("kind", kind)
    }

    fn set(self, key: &str, value: impl Serialize) -> Self {
        Self(self.0.and_then(|mut table| {
            let value = Value::try_from(value).map_err(Error::input);
            value.and_then(|value| set_key(&mut table, key, value)).map_err(|error| error.at_key(key))?;
            Ok(table)
        }))
    }
}

/// Makes a [`Scenario`] in Rust. See [`Scenario::builder`].
///
/// What has no method here is reached with `set` and its key, as in a scenario file.
#[derive(Clone, Debug)]
#[must_use]
pub struct ScenarioBuilder(Keys);

impl Scenario {
    /// Starts a scenario on `network`, with every other setting at its default.
    ///
    /// ```
    /// use rackem::{Bytes, Mode, Network, Rate, Run, Scenario, Time, Transfer, Workload};
    ///
    /// let network = Network::switch(3, Rate::from_bits_per_sec(1e9)).delay(Time::from_micros(10));
    /// let transfers = [1, 2].map(|host| Transfer::new(host, 0, Bytes::new(1_000_000)));
    /// let scenario = Scenario::builder(network)
    ///     .mode(Mode::Flow)
    ///     .workload("pair", Workload::flows(transfers))
    ///     .set("transport.header", Bytes::ZERO)
    ///     .build()?;
    ///
    /// let mut flows = Vec::new();
    /// Run::new(&scenario).on_flow(|flow| flows.push(flow)).execute()?;
    /// // Two flows of 8 Mbit share one link of 1 Gbit/s.
    /// assert!(flows.iter().all(|flow| (flow.completion_time.unwrap().secs() - 0.016).abs() < 1e-4));
    /// # assert_eq!(flows.len(), 2);
    /// # Ok::<(), rackem::Error>(())
    /// ```
    pub fn builder(network: Network) -> ScenarioBuilder {
        let table = network.0.0.map(|network| Table::from_iter([("topology".into(), network.into())]));
        ScenarioBuilder(Keys(table.map_err(|error| error.at_key("topology"))))
    }
}

impl ScenarioBuilder {
    /// How the bytes are moved.
    pub fn mode(self, mode: Mode) -> Self {
        self.set("mode", mode)
    }

    /// What every random choice follows.
    pub fn seed(self, seed: u64) -> Self {
        self.set("seed", seed)
    }

    /// Stops the run at this time, and reports unfinished flows as such.
    pub fn duration(self, duration: Time) -> Self {
        self.set("duration", duration)
    }

    /// Adds a workload. It replaces any that has the same name.
    pub fn workload(self, name: &str, workload: Workload) -> Self {
        match workload.0.0 {
            Ok(table) => self.set(&format!("workload.{}", toml::Value::from(name)), table),
            Err(error) => Self(Keys(self.0.0.and(Err(error.at_key(name).at_key("workload"))))),
        }
    }

    /// Sets a dotted key, such as `policy.scheduler`, to a name, a number, a [`Time`], a list or a table.
    pub fn set(self, key: &str, value: impl Serialize) -> Self {
        Self(self.0.set(key, value))
    }

    /// Checks the scenario, which may name the built-in policies. For your own, see [`Loader::build`].
    pub fn build(self) -> Result<Scenario> {
        Loader::new().build(self)
    }

    pub(super) fn into_table(self) -> Result<Table> {
        self.0.0
    }
}

/// The `[topology]` table of a [`ScenarioBuilder`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Network(Keys);

impl Network {
    /// Any kind of topology, such as `three-tier`. Its keys follow with [`Network::set`].
    pub fn of_kind(kind: &str) -> Self {
        Self(Keys::of_kind(kind))
    }

    /// Every host on one switch.
    pub fn switch(hosts: usize, rate: Rate) -> Self {
        Self::of_kind("switch").set("hosts", hosts).set("rate", rate)
    }

    /// Racks, each joined to every core.
    pub fn leaf_spine(racks: usize, hosts_per_rack: usize, cores: usize, rate: Rate) -> Self {
        let racks = Self::of_kind("leaf-spine").set("racks", racks).set("hosts_per_rack", hosts_per_rack);
        racks.set("cores", cores).set("rate", rate)
    }

    /// A fat-tree of routers with `k` ports.
    pub fn fat_tree(k: usize, rate: Rate) -> Self {
        Self::of_kind("fat-tree").set("k", k).set("rate", rate)
    }

    /// The propagation delay of each link.
    pub fn delay(self, delay: Time) -> Self {
        self.set("delay", delay)
    }

    /// What may wait at a router's port.
    pub fn buffer(self, buffer: Bytes) -> Self {
        self.set("buffer", buffer)
    }

    /// Sets any key of the table.
    pub fn set(self, key: &str, value: impl Serialize) -> Self {
        Self(self.0.set(key, value))
    }
}

/// A `[workload.NAME]` table of a [`ScenarioBuilder`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Workload(Keys);

impl Workload {
    /// Any kind of workload, such as `collective`. Its keys follow with [`Workload::set`].
    pub fn of_kind(kind: &str) -> Self {
        Self(Keys::of_kind(kind))
    }

    /// These flows. Their ids in the results follow their order here.
    pub fn flows(transfers: impl IntoIterator<Item = Transfer>) -> Self {
        Self::of_kind("flows").set("list", Vec::from_iter(transfers.into_iter().map(|transfer| transfer.0)))
    }

    /// So many `senders` each send `size` to the first host at once.
    pub fn incast(senders: usize, size: Bytes) -> Self {
        Self::of_kind("incast").set("senders", senders).set("size", size)
    }

    /// `count` flows of `size` between random hosts, which fill the share `load` of the hosts' links.
    pub fn poisson(load: f64, size: Bytes, count: u64) -> Self {
        Self::of_kind("poisson").set("load", load).set("size", size).set("count", count)
    }

    /// Sets any key of the table.
    pub fn set(self, key: &str, value: impl Serialize) -> Self {
        Self(self.0.set(key, value))
    }
}

/// One flow of [`Workload::flows`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Transfer(Listed);

#[derive(Clone, Debug, Serialize)]
struct Listed {
    src: usize,
    dst: usize,
    size: Bytes,
    start: Option<Time>,
    coflow: Option<String>,
    weight: Option<f64>,
}

impl Transfer {
    /// It starts at once, and is a coflow by itself. A host is known by its number, as in a file of flows.
    pub fn new(src: usize, dst: usize, size: Bytes) -> Self {
        Self(Listed { src, dst, size, start: None, coflow: None, weight: None })
    }

    /// When it starts.
    pub fn start(self, start: Time) -> Self {
        Self(Listed { start: Some(start), ..self.0 })
    }

    /// Flows with the same label are one coflow.
    pub fn coflow(self, label: impl Into<String>) -> Self {
        Self(Listed { coflow: Some(label.into()), ..self.0 })
    }

    /// The weight of its coflow.
    pub fn weight(self, weight: f64) -> Self {
        Self(Listed { weight: Some(weight), ..self.0 })
    }
}
