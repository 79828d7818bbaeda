//! Every congestion control and balancer by name, and the reading of the tables that choose and tune them.

use toml::{Table, Value};

use super::balance::{adaptive, flowlet, spray};
use super::shelf::{Maker, Shelf};
use super::{Balancer, Congestion, Connection, Switch, bbr, cubic, dcqcn, dctcp, hpcc, line_rate, reno, swift, timely};
use crate::model::settings::{self, PolicySettings};
use crate::model::{Balance, Error, Protocol, Result, Transport};

/// Makes one algorithm, with its settings, for each connection.
pub type Factory = Maker<Connection, dyn Congestion>;

const NO_CONTROL: &str = "none";

#[derive(Clone)]
pub struct Catalog {
    pub algorithms: Shelf<Connection, dyn Congestion>,
    pub balancers: Shelf<Switch, dyn Balancer>,
}

impl Default for Catalog {
    fn default() -> Self {
        let mut catalog = Self { algorithms: Shelf::default(), balancers: Shelf::default() };
        catalog.add("reno", "one segment more each round trip, and half after a loss", reno::Reno::new);
        catalog.add("cubic", "Linux's default: a cubic curve back to the window of the last loss", cubic::Cubic::new);
        catalog.add("dctcp", "falls in proportion to the share of segments that ECN marks", dctcp::Dctcp::new);
        catalog.add("bbr", "paces at the measured bandwidth, and probes for more", bbr::Bbr::new);
        catalog.add("dcqcn", "for RoCE: cuts its rate at ECN marks, and raises it by a timer", dcqcn::Dcqcn::new);
        catalog.add("hpcc", "for RoCE: follows the load that switches write into packets", hpcc::Hpcc::new);
        catalog.add("timely", "for RoCE: follows the slope of the round trip", timely::Timely::new);
        catalog.add("swift", "for RoCE: holds the round trip at a target", swift::Swift::new);
        catalog.add(NO_CONTROL, "for RoCE: always the line rate; and for NDP", line_rate::LineRate::new);
        catalog.add_balancer("spray", "deals packets out to all the shortest paths", spray::Spray::new);
        catalog.add_balancer("flowlet", "moves a flow at random whenever it has paused", flowlet::Flowlet::new);
        catalog.add_balancer("adaptive", "sends each packet to the shortest queue", adaptive::Adaptive::new);
        catalog
    }
}

impl std::fmt::Debug for Catalog {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.algorithms.names().chain(self.balancers.names())).finish()
    }
}

impl Catalog {
    pub fn add<S: PolicySettings + Send + Sync, C: Congestion + 'static>(
        &mut self,
        name: &str,
        summary: &str,
        build: impl Fn(&S, &Connection) -> Result<C> + Send + Sync + 'static,
    ) {
        self.algorithms.add(name, summary, move |settings, connection| Ok(Box::new(build(settings, connection)?)));
    }

    pub fn add_balancer<S: PolicySettings + Send + Sync, B: Balancer + 'static>(
        &mut self,
        name: &str,
        summary: &str,
        build: impl Fn(&S, &Switch) -> Result<B> + Send + Sync + 'static,
    ) {
        self.balancers.add(name, summary, move |settings, switch| Ok(Box::new(build(settings, switch)?)));
    }

    /// The means to make the algorithm that `transport` names.
    pub fn factory(&self, transport: &Transport) -> Result<Factory> {
        let (name, known) = (&transport.congestion, self.algorithms.names());
        let unknown = || transport.blame("congestion", Error::unknown("congestion control", name, known));
        let table = transport.algorithms.get(name).and_then(Value::as_table).cloned().unwrap_or_default();
        (self.algorithms.find(name).ok_or_else(unknown)?.configure)(table).map_err(|error| transport.blame(name, error))
    }

    /// Whether `transport` changes any setting of the algorithm that it names.
    pub fn is_tuned(&self, transport: &Transport) -> bool {
        let defaults = self.algorithms.find(&transport.congestion).and_then(|entry| (entry.resolve)(Table::new()).ok());
        transport.algorithms.get(&transport.congestion).is_some_and(|table| table.as_table() != defaults.as_ref())
    }

    /// Reads and checks a `[transport]` table. The algorithm that it names may be one that only the kernel has.
    pub fn read(&self, table: Table) -> Result<Transport> {
        let (mut tables, common) = self.algorithms.split(table);
        let defaults = match common.get("protocol").and_then(Value::as_str) {
            Some("roce") => toml::toml!(congestion = "dcqcn" ack_every = 1),
            Some("ndp") => toml::toml!(congestion = NO_CONTROL ack_every = 1 min_rto = "1ms"),
            _ => Table::new(),
        };
        let names = Vec::from_iter(self.algorithms.names());
        let mut transport: Transport = settings::read_beside(settings::overlay(defaults, common), &names)?;
        transport.validate()?;
        tables.entry(&transport.congestion).or_insert_with(|| Table::new().into());
        let trial = Connection::like(&transport);
        transport.algorithms = self.algorithms.resolve(tables, &trial)?;
        let algorithm = self.factory(&transport).and_then(|factory| factory(&trial)).ok();
        check_protocol(&transport, algorithm.as_ref().map(|algorithm| algorithm.protocol()))?;
        transport.overhead = algorithm.map(|algorithm| algorithm.overhead()).unwrap_or_default();
        transport.validate().map(|()| transport)
    }

    /// Takes `balance` and the balancers' settings out of a `[topology]` table. Returns them with their defaults too.
    pub fn read_balance(&self, topology: &mut Table, protocol: Protocol) -> Result<(Balance, Table)> {
        let (mut tables, mut rest) = self.balancers.split(std::mem::take(topology));
        let default = if protocol == Protocol::Ndp { "spray" } else { Balance::ECMP };
        let name = settings::read::<String>(rest.remove("balance").unwrap_or(default.into()));
        let name = name.map_err(|error| error.at_key("balance"))?;
        *topology = rest;
        if name != Balance::ECMP && self.balancers.find(&name).is_none() {
            let known = std::iter::once(Balance::ECMP).chain(self.balancers.names());
            return Err(Error::unknown("balancer", &name, known).at_key("balance"));
        }
        tables.entry(&name).or_insert_with(|| Table::new().into());
        let mut resolved = self.balancers.resolve(tables, &Switch::default())?;
        let settings = resolved.get(&name).and_then(Value::as_table).cloned().unwrap_or_default();
        resolved.insert("balance".into(), name.clone().into());
        Ok((Balance { name, settings }, resolved))
    }

    /// The means to make each switch's balancer; `None` under ECMP.
    pub fn balancer(&self, balance: &Balance) -> Result<Option<Maker<Switch, dyn Balancer>>> {
        let entry = self.balancers.find(&balance.name).filter(|_| !balance.is_ecmp());
        entry.map(|entry| (entry.configure)(balance.settings.clone())).transpose()
    }

    /// The names of the algorithms for `protocol`.
    #[cfg(test)]
    pub fn names_for(&self, protocol: Protocol) -> impl Iterator<Item = &str> {
        let entries = self.algorithms.entries().filter(move |entry| {
            (entry.configure)(Table::new()).unwrap()(&Connection::default()).unwrap().protocol() == protocol
        });
        entries.map(|entry| entry.name.as_str())
    }
}

/// `needed` is the protocol of the algorithm, if that is known here.
fn check_protocol(transport: &Transport, needed: Option<Protocol>) -> Result<()> {
    let help = match needed {
        _ if transport.protocol == Protocol::Ndp && transport.congestion == NO_CONTROL => return Ok(()),
        _ if transport.protocol == Protocol::Ndp => "NDP's receivers set the pace; leave `congestion` out".into(),
        Some(needed) if needed != transport.protocol => {
            format!("set `protocol = \"{needed}\"`, or choose another algorithm")
        }
        _ => return Ok(()),
    };
    let error = Error::input(format!("`{}` does not run over `{}`", transport.congestion, transport.protocol));
    Err(error.with_help(help).at_key("congestion"))
}
