//! Wide-area networks from measured round trips and rates: a rack for each region, and a full mesh between them.

use std::path::PathBuf;

use rustc_hash::FxHashMap;

use super::Topology;
use super::builder::Builder;
use super::link_keys::{LinkKeys, with_link_keys};
use super::names::{check_name, numbered};
use super::trees::count;
use crate::model::settings::require_share;
use crate::model::text::{Field, Row, Table};
use crate::model::{Error, Rate, Result, Time};

with_link_keys! {
    pub struct Regions {
        /// This CSV file has the columns `src`, `dst`, `rtt_ms` and `gbps`, and a row for each pair of regions.
        path: PathBuf,
        /// Each region holds this many hosts.
        hosts_per_region: usize,
        /// Each second, the rate between two regions takes a random step between its full value and 1 − `variation` of
        /// it. This is from 0 to 1.
        #[serde(default)]
        pub(super) variation: f64,
    }
}

/// The contents of the file.
#[derive(Default)]
struct Mesh {
    /// In the order in which the file first names them.
    names: Vec<String>,
    position_of: FxHashMap<String, usize>,
    directions: FxHashMap<(usize, usize), (Rate, Time)>,
}

impl Regions {
    pub(super) fn build(&self) -> Result<Topology> {
        let keys = self.link_keys()?;
        require_share(self.variation, "variation")?;
        let per_region = count(self.hosts_per_region, "hosts_per_region")?;
        let (mesh, notes) = self.read().map_err(|error| error.at_key("path"))?;
        let regions = mesh.names.len() as f64;
        let hosts = regions * per_region;
        let mut builder = Builder::new(hosts, hosts + regions * (regions - 1.0) / 2.0)?;
        let (hosts, routers) = (builder.tier("h", hosts as usize), builder.named(mesh.names.iter().cloned()));
        builder.fill_racks(hosts, routers, &keys)?;
        for a in 0..mesh.names.len() {
            for b in a + 1..mesh.names.len() {
                let direction = |from, to| mesh.direction(from, to, keys).map_err(|error| error.in_file(&self.path));
                builder.join_unevenly(routers.node(a), routers.node(b), &direction(a, b)?, &direction(b, a)?)?;
            }
        }
        let mut topology = builder.finish(|_| 0);
        topology.notes = notes;
        Ok(topology)
    }

    fn read(&self) -> Result<(Mesh, Vec<String>)> {
        let table = Table::read(&self.path, &["src|source", "dst|dest|destination", "rtt_ms", "gbps|gbps*"], &[])?;
        let mut mesh = Mesh::default();
        table.rows().try_for_each(|row| mesh.add(&row?))?;
        if mesh.names.is_empty() {
            return Err(table.document().error("the file has no rows"));
        }
        Ok((mesh, table.notes()))
    }
}

impl Mesh {
    fn add(&mut self, row: &Row) -> Result<()> {
        let (src, dst) = (self.region(row.get("src")?)?, self.region(row.get("dst")?)?);
        // A region's row for itself describes its own hosts, which the scenario's keys do.
        if src == dst {
            return Ok(());
        }
        let gbps = row.get("gbps")?;
        let rate = Rate::from_bits_per_sec(gbps.positive()? * 1e9);
        if !(1.0..=1e15).contains(&rate.bits_per_sec()) {
            return Err(gbps.error("Gbit/s is not between 1bit/s and 1000Tbit/s"));
        }
        let delay = row.get("rtt_ms")?.time(Time::from_millis(1))? * 0.5;
        match self.directions.insert((src, dst), (rate, delay)) {
            Some(_) => Err(row.error(format_args!("`{}` to `{}` has a row already", self.names[src], self.names[dst]))),
            None => Ok(()),
        }
    }

    fn region(&mut self, field: Field) -> Result<usize> {
        if let Some(&position) = self.position_of.get(field.text()) {
            return Ok(position);
        }
        field.parse(check_name)?;
        if numbered(field.text(), "h").is_some() {
            return Err(field.error("is the name of a host; call the region something else"));
        }
        self.position_of.insert(field.text().to_owned(), self.names.len());
        self.names.push(field.text().to_owned());
        Ok(self.names.len() - 1)
    }

    /// One row serves both directions if the other has none.
    fn direction(&self, from: usize, to: usize, keys: LinkKeys) -> Result<LinkKeys> {
        let &(rate, delay) =
            self.directions.get(&(from, to)).or(self.directions.get(&(to, from))).ok_or_else(|| {
                Error::input(format!("no row joins `{}` and `{}`", self.names[from], self.names[to]))
                    .with_help("every pair of regions needs a row, in one direction or both")
            })?;
        Ok(LinkKeys { uplink_rate: keys.uplink_rate.or(Some(rate)), delay: Some(delay), ..keys })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::topology::{Selector, from_file};

    const MESH: &str =
        "src,dst,rtt_ms,gbps_64_connections\neast,west,60,4\nwest,east,62,3\neast,north,20,5\nnorth,west,80,2\n";

    fn build(text: &str) -> Result<Topology> {
        from_file(text, "kind = 'regions'\nhosts_per_region = 2\nrate = '1Gbit/s'")
    }

    #[test]
    fn each_direction_has_its_own_row_or_else_the_other_one() {
        let mesh = build(MESH).unwrap();
        let link = |from, to| {
            let link = mesh.link(mesh.find_link(from, to).unwrap());
            format!("{} {}", link.rate, link.delay)
        };
        assert_eq!([link("east", "west"), link("west", "east")], ["4Gbit/s 30ms", "3Gbit/s 31ms"]);
        assert_eq!([link("west", "north"), link("h4", "north")], ["2Gbit/s 40ms", "1Gbit/s 5us"]);
        let west = "west".parse::<Selector>().unwrap().hosts(&mesh).unwrap();
        assert_eq!(west, ["h2", "h3"].map(|name| mesh.find_host(name).unwrap()));
    }

    #[test]
    fn refuses_a_missing_or_repeated_pair() {
        let refusal = |text: String| build(&text).unwrap_err().to_string();
        assert!(refusal(MESH.replace("north,west,80,2\n", "")).contains("no row joins `west` and `north`"));
        assert!(refusal(MESH.replace("west,east", "east,west")).contains(":3: `east` to `west` has a row already"));
    }
}
