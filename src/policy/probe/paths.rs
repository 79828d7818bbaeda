//! Reads the rates that a user measured between hosts, and finds the links that each crossed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use super::Map;
use crate::infer::links::snapshot::{Evidence, Measurement};
use crate::model::text::{Row, Table, names};
use crate::model::{Error, LinkId, Rate, Result};
use crate::topology::{Router, Topology};

const ENDS: [&str; 2] = ["from|src|source", "to|dst|destination"];
const OPTIONAL: [&str; 3] = ["bits_per_second|rate_bps|bps", "mbit_per_s|mbit_s|mbps", "via|hops"];
/// What stands for all routers where neither a topology nor the file names any.
const NETWORK: &str = "network";

/// The two ends of each of the cables that make one link of the evidence. There are several where a path may have taken any.
pub type Cables = Vec<[String; 2]>;

/// Measurements, with names for all that they concern.
pub struct Survey {
    pub evidence: Evidence,
    pub links: Vec<Cables>,
    /// The ends of each measurement.
    pub ends: Vec<[String; 2]>,
    pub notes: Vec<String>,
}

pub fn ends_of(topology: &Topology, link: LinkId) -> [String; 2] {
    [topology.link(link).from, topology.link(link).to].map(|node| topology.name(node).to_owned())
}

/// The links that the rows cross, in the order in which they come up.
#[derive(Default)]
struct Links {
    positions: BTreeMap<Cables, usize>,
    cables: Vec<Cables>,
    nominal: Vec<f64>,
}

impl Links {
    fn position(&mut self, cables: Cables, nominal: f64) -> usize {
        *self.positions.entry(cables.clone()).or_insert_with(|| {
            self.cables.push(cables);
            self.nominal.push(nominal);
            self.nominal.len() - 1
        })
    }
}

/// `network` is a topology, with the share of a wire rate that is payload. With none, every link is taken to be as fast
/// as the fastest path.
pub fn read(path: &Path, network: Option<(&Arc<Topology>, f64)>, noise: f64) -> Result<Survey> {
    let table = Table::read(path, &ENDS, &OPTIONAL)?;
    let units = [("bits_per_second", 1.0), ("mbit_per_s", 1e6)];
    let (column, unit) = units.into_iter().find(|(column, _)| table.has(column)).ok_or_else(|| {
        table
            .document()
            .error("the column `bits_per_second` is missing")
            .with_help("give `bits_per_second` or `mbit_per_s`")
    })?;
    let mut network = network.map(|(topology, efficiency)| Network::new(topology, efficiency)).transpose()?;
    let (mut links, mut measurements, mut ends) = (Links::default(), Vec::new(), Vec::new());
    for row in table.rows() {
        let row = row?;
        let (from, to) = (row.get("from")?, row.get("to")?);
        if from.text() == to.text() {
            return Err(to.error("is also the sender, so no link lies between them"));
        }
        let mut path = match &mut network {
            Some(network) => network.links_of(&row, &mut links)?,
            None => hops(&row, &[NETWORK])?.into_iter().map(|hop| links.position(vec![hop], 0.0)).collect(),
        };
        let mut seen = BTreeSet::new();
        path.retain(|&link| seen.insert(link));
        measurements
            .push(Measurement { path, rate: row.get(column)?.rate(Rate::from_bits_per_sec(unit))?.bits_per_sec() });
        ends.push([from, to].map(|end| end.text().to_owned()));
    }
    let fastest = measurements.iter().map(|measurement| measurement.rate).reduce(f64::max);
    let fastest = fastest.ok_or_else(|| table.document().error("there are no measurements"))?;
    if network.is_none() {
        links.nominal.fill(fastest.max(1.0));
    }
    let evidence = weigh(measurements, &links, noise);
    Ok(Survey { evidence, links: links.cables, ends, notes: table.notes() })
}

/// A fast path clears only the one of several parallel cables that it took, so it says nothing of those that a slow
/// path may have taken.
fn weigh(measurements: Vec<Measurement>, links: &Links, noise: f64) -> Evidence {
    let mut evidence = Evidence::new(links.nominal.clone(), noise);
    let slow = measurements.iter().filter(|measurement| evidence.is_slow(measurement));
    let in_doubt: BTreeSet<usize> =
        slow.flat_map(|slow| &slow.path).copied().filter(|&link| links.cables[link].len() > 1).collect();
    for mut measurement in measurements {
        if !evidence.is_slow(&measurement) {
            measurement.path.retain(|link| !in_doubt.contains(link));
        }
        evidence.add(measurement);
    }
    evidence
}

/// From each node of a row's path to the next. `otherwise` stands in for an empty `via`.
fn hops(row: &Row, otherwise: &[&str]) -> Result<Vec<[String; 2]>> {
    let via = row.optional("via").map_or(otherwise.to_vec(), |field| names(field.text()).collect());
    let nodes = [&[row.get("from")?.text()], &via[..], &[row.get("to")?.text()]].concat();
    Ok(nodes.windows(2).map(|hop| [hop[0].to_owned(), hop[1].to_owned()]).collect())
}

struct Network {
    map: Map,
    router: Router,
    /// Whether the rows that may take parallel cables say which; they all must, or none.
    names_cables: Option<bool>,
}

impl Network {
    fn new(topology: &Arc<Topology>, efficiency: f64) -> Result<Self> {
        Ok(Self {
            map: Map::new(topology.clone(), efficiency)?,
            router: Router::new(topology.clone(), 0),
            names_cables: None,
        })
    }

    fn links_of(&mut self, row: &Row, links: &mut Links) -> Result<Vec<usize>> {
        let (map, topology) = (&self.map, &*self.map.topology);
        let host = |column| row.get(column)?.parse(|name| topology.find_host(name));
        let (src, dst, via) = (host("from")?, host("to")?, row.optional("via"));
        let route: Vec<LinkId> = match via {
            Some(via) => hops(row, &[])?
                .iter()
                .map(|[from, to]| via.parse(|_| topology.find_link(from, to)))
                .collect::<Result<_>>()?,
            None => self.router.route(src, dst, 0).unwrap_or_default().to_vec(),
        };
        if route.is_empty() {
            return Err(row.error("no link lies between these hosts"));
        }
        let alike = |link: LinkId| {
            let is_trunk = !topology.is_host(topology.link(link).from) && !topology.is_host(topology.link(link).to);
            Some(&map.links[map.merged(link)].cables).filter(|cables| is_trunk && cables.len() > 1)
        };
        let has_choice = route.iter().any(|&link| alike(link).is_some());
        if has_choice && *self.names_cables.get_or_insert(via.is_some()) != via.is_some() {
            let error = Error::input("of the paths that cross parallel cables, some have a `via` and some have none");
            return Err(row.locate(error.with_help("give the routers of all of them, or of none")));
        }
        let position = |link: LinkId| {
            let cables = alike(link).filter(|_| via.is_none()).cloned().unwrap_or(vec![link]);
            let nominal = cables.iter().map(|&cable| 8.0 * map.nominal(cable)).fold(f64::MAX, f64::min);
            links.position(cables.into_iter().map(|cable| ends_of(topology, cable)).collect(), nominal)
        };
        Ok(route.into_iter().map(position).collect())
    }
}
