//! Between which hosts random flows go.

use std::path::Path;

use rand::RngExt;
use rand::distr::weighted::WeightedIndex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Context;
use crate::model::random::Stream;
use crate::model::text::{Field, Table};
use crate::model::{Error, HostId, Result};
use crate::topology::{Selector, Topology};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected \"uniform\", \"cross-rack\", or a square matrix of weights such as [[0, 1], [3, 0]]"
)]
pub enum Pattern {
    Named(Named),
    /// A row for each sender and a column for each receiver, which are the workload's hosts or else their racks.
    Matrix(Vec<Vec<f64>>),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "NamedPattern")]
pub enum Named {
    /// Any host may send to any other.
    Uniform,
    /// Any host may send to any host in another rack.
    CrossRack,
}

pub enum Pairs {
    Uniform(Vec<HostId>),
    /// The hosts rack by rack, each with the position of its rack's first and their number.
    CrossRack(Vec<(HostId, usize, usize)>),
    /// Groups of hosts, and the senders' and the receivers' group for each weight.
    Weighted {
        groups: Vec<Vec<HostId>>,
        cells: Vec<[usize; 2]>,
        weights: WeightedIndex<f64>,
    },
}

impl Pairs {
    pub fn new(pattern: &Pattern, hosts: &[HostId], topology: &Topology) -> Result<Self> {
        let mut racks = hosts.to_vec();
        racks.sort_by_key(|&host| topology.rack_of(host));
        let racks: Vec<&[HostId]> = racks.chunk_by(|&a, &b| topology.rack_of(a) == topology.rack_of(b)).collect();
        match pattern {
            Pattern::Named(Named::Uniform) => Ok(Self::Uniform(hosts.to_vec())),
            Pattern::Named(Named::CrossRack) if racks.len() < 2 => {
                Err(Error::input("`cross-rack` needs hosts in at least two racks"))
            }
            Pattern::Named(Named::CrossRack) => {
                let mut placed = Vec::new();
                for rack in racks {
                    let first = placed.len();
                    placed.extend(rack.iter().map(|&host| (host, first, rack.len())));
                }
                Ok(Self::CrossRack(placed))
            }
            Pattern::Matrix(rows) => {
                let groups = if rows.len() == hosts.len() { hosts.chunks(1).collect() } else { racks };
                Self::of_matrix(rows, groups.into_iter().map(<[_]>::to_vec).collect(), hosts.len())
            }
        }
    }

    fn of_matrix(rows: &[Vec<f64>], groups: Vec<Vec<HostId>>, hosts: usize) -> Result<Self> {
        if rows.len() != groups.len() {
            let (found, racks) = (rows.len(), groups.len());
            return Err(Error::input(format!(
                "has {found} rows, and needs one for each of the {hosts} hosts or of their {racks} racks"
            )));
        }
        let mut cells = Vec::new();
        for (from, row) in rows.iter().enumerate() {
            if row.len() != rows.len() {
                return Err(Error::input(format!("has {} weights, and needs {}", row.len(), rows.len())).at_key(from));
            }
            if let Some(to) = row.iter().position(|weight| !(0.0..f64::INFINITY).contains(weight)) {
                return Err(Error::input("must be a number from 0 up").at_key(to).at_key(from));
            }
            cells.extend(row.iter().enumerate().map(|(to, &weight)| ([from, to], weight)));
        }
        Self::weighted(groups, cells)
    }

    /// From a table whose `src` and `dst` are hosts or selectors.
    pub fn read(path: &Path, context: &mut Context) -> Result<Self> {
        let table = Table::read(path, &["src|source", "dst|dest|destination", "weight"], &[])?;
        let (mut groups, mut cells) = (Vec::new(), Vec::new());
        let select = |field: Field| {
            let selected = |_| field.parse(|text| text.parse::<Selector>()?.hosts(context.topology));
            context.host(field).map(|host| vec![host]).or_else(selected)
        };
        for row in table.rows() {
            let row = row?;
            cells.push(([groups.len(), groups.len() + 1], row.get("weight")?.non_negative()?));
            groups.extend([select(row.get("src")?)?, select(row.get("dst")?)?]);
        }
        context.notes.extend(table.notes());
        Self::weighted(groups, cells).map_err(|error| error.in_file(path))
    }

    /// What a host has for itself is left out.
    fn weighted(groups: Vec<Vec<HostId>>, mut cells: Vec<([usize; 2], f64)>) -> Result<Self> {
        cells.retain(|&([from, to], weight)| weight > 0.0 && (groups[from].len() > 1 || groups[from] != groups[to]));
        let largest = cells.iter().map(|cell| cell.1).fold(0.0, f64::max);
        let weights = WeightedIndex::new(cells.iter().map(|cell| cell.1 / largest));
        let weights = weights.map_err(|_| Error::input("no two different hosts have a weight above zero"))?;
        Ok(Self::Weighted { groups, cells: cells.into_iter().map(|cell| cell.0).collect(), weights })
    }

    pub fn draw(&self, random: &mut Stream) -> [HostId; 2] {
        match self {
            Self::Uniform(hosts) => {
                let src = random.random_range(0..hosts.len());
                [hosts[src], hosts[(src + random.random_range(1..hosts.len())) % hosts.len()]]
            }
            Self::CrossRack(hosts) => {
                let (src, first, count) = hosts[random.random_range(0..hosts.len())];
                [src, hosts[(first + random.random_range(count..hosts.len())) % hosts.len()].0]
            }
            Self::Weighted { groups, cells, weights } => {
                let sides = cells[random.sample(weights)].map(|group| &groups[group]);
                loop {
                    let [src, dst] = sides.map(|hosts| hosts[random.random_range(0..hosts.len())]);
                    if src != dst {
                        return [src, dst];
                    }
                }
            }
        }
    }
}
