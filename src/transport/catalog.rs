//! Every congestion control by name, and the reading of `[transport]` tables, which hold their settings.

use std::sync::Arc;

use schemars::{Schema, SchemaGenerator};
use toml::{Table, Value};

use super::{Congestion, Connection, bbr, cubic, dcqcn, dctcp, hpcc, line_rate, reno, swift, timely};
use crate::model::settings::{self, PolicySettings};
use crate::model::{Error, Protocol, Result, Transport};

/// Makes one algorithm, with its settings, for each connection.
pub type Factory = Arc<dyn Fn(&Connection) -> Result<Box<dyn Congestion>> + Send + Sync>;

#[derive(Clone)]
pub struct Entry {
    pub name: String,
    pub summary: String,
    pub schema: fn(&mut SchemaGenerator) -> Schema,
    /// Checks a settings table and fills in its defaults.
    resolve: fn(Table) -> Result<Table>,
    configure: Arc<dyn Fn(Table) -> Result<Factory> + Send + Sync>,
}

#[derive(Clone)]
pub struct Catalog {
    entries: Vec<Entry>,
}

impl Default for Catalog {
    fn default() -> Self {
        let mut catalog = Self { entries: Vec::new() };
        catalog.add("reno", "one segment more each round trip, and half after a loss", reno::Reno::new);
        catalog.add("cubic", "Linux's default: a cubic curve back to the window of the last loss", cubic::Cubic::new);
        catalog.add("dctcp", "falls in proportion to the share of segments that ECN marks", dctcp::Dctcp::new);
        catalog.add("bbr", "paces at the measured bandwidth, and probes for more", bbr::Bbr::new);
        catalog.add("dcqcn", "for RoCE: cuts its rate at ECN marks, and raises it by a timer", dcqcn::Dcqcn::new);
        catalog.add("hpcc", "for RoCE: follows the load that switches write into packets", hpcc::Hpcc::new);
        catalog.add("timely", "for RoCE: follows the slope of the round trip", timely::Timely::new);
        catalog.add("swift", "for RoCE: holds the round trip at a target", swift::Swift::new);
        catalog.add("none", "for RoCE: always the line rate", line_rate::LineRate::new);
        catalog
    }
}

impl std::fmt::Debug for Catalog {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.names()).finish()
    }
}

impl Catalog {
    /// A name that is taken is replaced, so a user's algorithm survives a later built-in one of the same name.
    pub fn add<S: PolicySettings + Send + Sync, C: Congestion + 'static>(
        &mut self,
        name: &str,
        summary: &str,
        build: impl Fn(&S, &Connection) -> Result<C> + Send + Sync + 'static,
    ) {
        let build = Arc::new(build);
        self.entries.retain(|entry| entry.name != name);
        self.entries.push(Entry {
            name: name.into(),
            summary: summary.into(),
            schema: S::json_schema,
            resolve: |table| settings::to_table(&settings::read::<S>(table)?),
            configure: Arc::new(move |table| {
                let (settings, build) = (settings::read::<S>(table)?, Arc::clone(&build));
                Ok(Arc::new(move |connection| Ok(Box::new(build(&settings, connection)?))))
            }),
        });
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|entry| entry.name.as_str())
    }

    fn find(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.name == name)
    }

    /// The means to make the algorithm that `transport` names.
    pub fn factory(&self, transport: &Transport) -> Result<Factory> {
        let name = &transport.congestion;
        let unknown = || transport.blame("congestion", Error::unknown("congestion control", name, self.names()));
        let table = transport.algorithms.get(name).and_then(Value::as_table).cloned().unwrap_or_default();
        (self.find(name).ok_or_else(unknown)?.configure)(table).map_err(|error| transport.blame(name, error))
    }

    /// Whether `transport` changes any setting of the algorithm that it names.
    pub fn is_tuned(&self, transport: &Transport) -> bool {
        let defaults = self.find(&transport.congestion).and_then(|entry| (entry.resolve)(Table::new()).ok());
        transport.algorithms.get(&transport.congestion).is_some_and(|table| table.as_table() != defaults.as_ref())
    }

    /// Reads and checks a `[transport]` table. The algorithm that it names may be one that only the kernel has.
    pub fn read(&self, table: Table) -> Result<Transport> {
        let (mut tables, mut common): (Table, Table) =
            table.into_iter().partition(|(key, value)| value.is_table() && self.find(key).is_some());
        if common.get("protocol").and_then(Value::as_str) == Some("roce") {
            common.entry("congestion").or_insert("dcqcn".into());
            common.entry("ack_every").or_insert(1.into());
        }
        let mut transport: Transport = settings::read_beside(common, &self.names().collect::<Vec<_>>())?;
        transport.validate()?;
        tables.entry(&transport.congestion).or_insert_with(|| Table::new().into());
        let trial = Connection::like(&transport);
        for (name, value) in tables {
            let (Some(entry), Value::Table(table)) = (self.find(&name), value) else { continue };
            let checked = (entry.configure)(table.clone()).and_then(|factory| factory(&trial));
            let algorithm = checked.map_err(|error| error.at_key(&name))?;
            let resolved = (entry.resolve)(table).map_err(|error| error.at_key(&name))?;
            if name == transport.congestion {
                check_protocol(&transport, algorithm.protocol())?;
                transport.overhead = algorithm.overhead();
                transport.validate()?;
            }
            if !resolved.is_empty() {
                transport.algorithms.insert(name, resolved.into());
            }
        }
        Ok(transport)
    }

    /// The names of the algorithms for `protocol`.
    #[cfg(test)]
    pub fn names_for(&self, protocol: Protocol) -> impl Iterator<Item = &str> {
        let trial = |entry: &Entry| (entry.configure)(Table::new()).unwrap()(&Connection::default()).unwrap();
        self.entries.iter().filter(move |entry| trial(entry).protocol() == protocol).map(|entry| entry.name.as_str())
    }
}

fn check_protocol(transport: &Transport, needed: Protocol) -> Result<()> {
    if transport.protocol == needed {
        return Ok(());
    }
    Err(Error::input(format!("`{}` does not run over `{}`", transport.congestion, transport.protocol))
        .with_help(format!("set `protocol = \"{needed}\"`, or choose another algorithm"))
        .at_key("congestion"))
}
