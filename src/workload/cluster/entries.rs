//! The lists that make up a cluster. Each is a CSV file, or a TOML list whose keys are the same as the columns.

use std::fmt;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::de::value::SeqAccessDeserializer;
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::model::text::{Document, Field, Row, Table, names};
use crate::model::{Error, Result};

/// The name of a CSV file, or the entries themselves.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum List<T> {
    File(PathBuf),
    Inline(Vec<T>),
}

pub trait Entry: Clone {
    const REQUIRED: &[&str];
    const OPTIONAL: &[&str];

    fn read(row: &Row) -> Result<Self>;
}

impl<T: Clone> List<T> {
    /// Hands each inline entry to `take`, and places its errors; or else returns the file, which is looked for in
    /// `folder`. With no folder, files are refused.
    pub fn inline(&self, folder: Option<&Path>, mut take: impl FnMut(T) -> Result<()>) -> Result<Option<PathBuf>> {
        match (self, folder) {
            (Self::Inline(entries), _) => {
                let mut numbered = entries.iter().cloned().enumerate();
                numbered.try_for_each(|(index, entry)| take(entry).map_err(|error| error.at_key(index))).map(|()| None)
            }
            (Self::File(name), Some(folder)) => Ok(Some(folder.join(name))),
            (Self::File(_), None) => Err(Error::input("a cluster inside a scenario cannot name a CSV file")
                .with_help("list the entries here, or move the cluster to a file and give that as `path`")),
        }
    }
}

impl<T: Entry> List<T> {
    /// As [`List::inline`], and reads the file too. Returns the table's notes.
    pub fn each(&self, folder: Option<&Path>, mut take: impl FnMut(T) -> Result<()>) -> Result<Vec<String>> {
        let Some(path) = self.inline(folder, &mut take)? else { return Ok(Vec::new()) };
        let table = Table::new(Document::read(&path)?, T::REQUIRED, T::OPTIONAL)?;
        for row in table.rows() {
            let row = row?;
            take(T::read(&row)?).map_err(|error| row.locate(error))?;
        }
        Ok(table.notes())
    }
}

/// `untagged` would lose the key that an error concerns.
impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Either<T> {
            type Value = List<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("the name of a CSV file, or a list of tables")
            }

            fn visit_str<E: de::Error>(self, name: &str) -> Result<List<T>, E> {
                Ok(List::File(name.into()))
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, entries: A) -> Result<List<T>, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(entries)).map(List::Inline)
            }
        }

        deserializer.deserialize_any(Either(PhantomData))
    }
}

const MACHINE: &str = "machine|host|node|name";
const CORES: &str = "cores|cpu|cpus";
const MEMORY: &str = "memory_gib";

fn name(row: &Row, column: &str) -> Result<String> {
    Ok(row.get(column)?.text().into())
}

fn optional_name(row: &Row, column: &str) -> Option<String> {
    row.optional(column).map(|field| field.text().into())
}

fn count(field: Field) -> Result<u32> {
    field.whole()?.try_into().map_err(|_| field.error("is too large"))
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MachineEntry {
    /// This is the machine's name.
    pub machine: String,
    /// The machine is in this rack. Give a rack for every machine or for none.
    pub rack: Option<String>,
    /// The machine has this many cores.
    pub cores: f64,
    /// The machine has this many GiB of memory.
    pub memory_gib: f64,
}

impl Entry for MachineEntry {
    const REQUIRED: &[&str] = &[MACHINE, CORES, MEMORY];
    const OPTIONAL: &[&str] = &["rack"];

    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            machine: name(row, "machine")?,
            rack: optional_name(row, "rack"),
            cores: row.get("cores")?.positive()?,
            memory_gib: row.get("memory_gib")?.positive()?,
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VmEntry {
    /// This is the VM's name.
    pub vm: String,
    /// The VM runs on this machine.
    pub machine: String,
    /// The VM has this many cores.
    pub cores: f64,
    /// The VM has this many GiB of memory.
    pub memory_gib: f64,
}

impl Entry for VmEntry {
    const REQUIRED: &[&str] = &["vm|name", "machine|host", CORES, MEMORY];
    const OPTIONAL: &[&str] = &[];

    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            vm: name(row, "vm")?,
            machine: name(row, "machine")?,
            cores: row.get("cores")?.positive()?,
            memory_gib: row.get("memory_gib")?.positive()?,
        })
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServiceEntry {
    /// This is the service's name.
    pub service: String,
    /// The service belongs to this application. If left out, services that exchange traffic form one application.
    pub application: Option<String>,
    /// The service has this many containers, and one if left out.
    pub replicas: Option<u32>,
    /// Each replica needs this many cores.
    pub cores: f64,
    /// Each replica needs this many GiB of memory.
    pub memory_gib: f64,
    /// Only these machines and racks may hold the service. In a CSV file, separate them by spaces.
    pub allowed: Option<Vec<String>>,
    /// This replaces `constraints.max_per_machine` for the service.
    pub max_per_machine: Option<u32>,
    /// This replaces `constraints.min_racks` for the service.
    pub min_racks: Option<u32>,
}

impl Entry for ServiceEntry {
    const REQUIRED: &[&str] = &["service|name", CORES, MEMORY];
    const OPTIONAL: &[&str] =
        &["application|app", "replicas", "allowed|allowed_machines|machines", "max_per_machine", "min_racks"];

    fn read(row: &Row) -> Result<Self> {
        let optional_count = |column| row.optional(column).map(count).transpose();
        let listed = |field: Field| names(field.text()).map(String::from).collect();
        Ok(Self {
            service: name(row, "service")?,
            application: optional_name(row, "application"),
            replicas: row.assuming("replicas", "1").map(count).transpose()?,
            cores: row.get("cores")?.non_negative()?,
            memory_gib: row.get("memory_gib")?.non_negative()?,
            allowed: row.optional("allowed").filter(|field| field.text() != "*").map(listed),
            max_per_machine: optional_count("max_per_machine")?,
            min_racks: optional_count("min_racks")?,
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TrafficEntry {
    /// This service sends.
    pub from: String,
    /// This service receives.
    pub to: String,
    /// All their replicas together carry this many Mbit/s. Rows for the same pair add up.
    pub mbit_per_s: f64,
}

/// Each entry says where one container is.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HostEntry {
    /// This is the container's name. Replicas are called `SERVICE-0`, `SERVICE-1` and so on.
    pub container: String,
    /// This names the container's service, so that the container may have any name.
    pub service: Option<String>,
    /// The container is on this machine or VM.
    pub host: String,
    /// The container is in this VM of the machine.
    pub vm: Option<String>,
}

impl Entry for HostEntry {
    const REQUIRED: &[&str] = &["container", "host|machine|node"];
    const OPTIONAL: &[&str] = &["service", "vm"];

    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            container: name(row, "container")?,
            service: optional_name(row, "service"),
            host: name(row, "host")?,
            vm: optional_name(row, "vm"),
        })
    }
}
