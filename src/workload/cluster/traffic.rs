//! The files that give a cluster its traffic: rates by pair, a square matrix, or the transfers that programs made.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::builder::Builder;
use crate::model::text::{Document, Field, Row, Table};
use crate::model::{Error, Result};

const ENDS: [&str; 2] = ["from|src|source", "to|dst|destination"];
const AMOUNTS: [&str; 5] = ["mbit_per_s|mbit_s|mbps", "bits_per_second|rate_bps", "bytes", "start_s", "fct_s"];

/// A name that traffic may use in place of a service's.
pub enum Alias {
    /// The service of each container that bears the name.
    Replicas(Vec<usize>),
    /// The service of each container on the machine of that name.
    Residents(Vec<usize>),
    /// It could mean any of these.
    Unclear(Vec<String>),
}

/// Services, each with its share of one end's traffic.
pub type End = Vec<(usize, f64)>;

pub fn shared_among(services: &[usize]) -> End {
    let mut shares = BTreeMap::<usize, f64>::new();
    services.iter().for_each(|&service| *shares.entry(service).or_default() += 1.0 / services.len() as f64);
    shares.into_iter().collect()
}

pub fn read(path: &Path, builder: &mut Builder) -> Result<()> {
    let document = Document::read(path)?;
    match Table::new(document.clone(), &ENDS, &AMOUNTS) {
        Ok(table) => read_pairs(&table, builder),
        Err(error) => read_matrix(&Table::square(document).ok_or(error)?, builder),
    }
}

fn read_matrix(table: &Table, builder: &mut Builder) -> Result<()> {
    let mut senders = BTreeSet::new();
    for row in table.rows() {
        let row = row?;
        let sender = row.get(Table::CORNER)?;
        if !senders.insert(sender.text().to_owned()) {
            return Err(sender.error("has a row already"));
        }
        let from = sender.parse(|name| builder.end(name))?;
        for cell in row.fields().skip(1).filter(|cell| cell.text() != "-") {
            let (to, rate) = (cell.parse(|_| builder.end(cell.column()))?, cell.non_negative()?);
            builder.add_between(&from, &to, rate).map_err(|error| row.locate(error))?;
        }
    }
    Ok(())
}

fn read_pairs(table: &Table, builder: &mut Builder) -> Result<()> {
    let document = table.document();
    let (column, scale) = if table.has("mbit_per_s") {
        ("mbit_per_s", 1.0)
    } else if table.has("bits_per_second") {
        ("bits_per_second", 1e-6)
    } else if table.has("bytes") {
        let seconds = span(table)?.unwrap_or_else(|| {
            builder.cluster.notes.push(document.remark("it gives no times, so its bytes count as those of one second"));
            1.0
        });
        ("bytes", 8e-6 / seconds)
    } else {
        return Err(document
            .error("the column `mbit_per_s` is missing")
            .with_help("give `mbit_per_s`, `bits_per_second` or `bytes`"));
    };
    let programs = if column == "bytes" { programs_beside(document.path(), builder)? } else { BTreeMap::new() };
    for row in table.rows() {
        let row = row?;
        let mut end = |field: Field| match programs.get(field.text()) {
            Some(services) => Ok(shared_among(services)),
            None => field.parse(|name| builder.end(name)),
        };
        let (from, to, field) = (end(row.get("from")?)?, end(row.get("to")?)?, row.get(column)?);
        let amount = if column == "bytes" { field.size()?.as_f64() } else { field.non_negative()? };
        builder.add_between(&from, &to, amount * scale).map_err(|error| row.locate(error))?;
    }
    builder.cluster.notes.extend(table.notes());
    Ok(())
}

/// The seconds from the start of the first transfer to the end of the last.
fn span(table: &Table) -> Result<Option<f64>> {
    let (mut first, mut last) = (f64::INFINITY, 0f64);
    for row in table.rows().filter(|_| table.has("start_s")) {
        let row: Row = row?;
        let start = row.get("start_s")?.non_negative()?;
        let length = row.assuming("fct_s", "0").map_or(Ok(0.0), Field::non_negative)?;
        (first, last) = (first.min(start), last.max(start + length));
    }
    Ok((last > first).then_some(last - first))
}

/// A run's `program-flows.csv` names hosts, and its `programs.csv` says what ran on each. Returns the services that
/// are named as those programs are, by host.
fn programs_beside(flows: &Path, builder: &mut Builder) -> Result<BTreeMap<String, Vec<usize>>> {
    let (path, mut services) = (flows.with_file_name("programs.csv"), BTreeMap::<String, Vec<usize>>::new());
    if !path.is_file() {
        return Ok(services);
    }
    for row in Table::read(&path, &["name", "host"], &[])?.rows() {
        let row = row?;
        let (name, host) = (row.get("name")?.text(), row.get("host")?.text());
        if let Some(end) = builder.end(name).ok().filter(|_| !builder.has_service(host)) {
            services.entry(host.into()).or_default().extend(end.into_iter().map(|(service, _)| service));
        }
    }
    Ok(services)
}

pub fn unclear(name: &str, meanings: &[String]) -> Error {
    Error::input(format!("`{name}` is in more than one namespace"))
        .with_help(format!("write one of: {}", meanings.join(", ")))
}
