//! Measured flows from tables, captures and iperf3's reports, in one form.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use super::iperf3;
use crate::engine::WorkloadKind;
use crate::model::limits::MAX_TIME;
use crate::model::text::{Document, Field, Row, Table};
use crate::model::{Bytes, Error, HostId, Rate, Result, Time};
use crate::scenario::Scenario;
use crate::topology::Topology;
use crate::workload::Transfer;
use crate::workload::capture::{self, Addresses, Tracker};

/// How addresses and captures are read. What is left out is taken from the scenario's own captures.
#[derive(Default)]
pub struct Reading {
    pub addresses: BTreeMap<String, String>,
    pub idle_gap: Option<Time>,
}

#[derive(Default)]
pub struct Timing {
    /// Its position among the files, and its line if that is a table.
    pub file: usize,
    pub line: Option<usize>,
    pub id: Option<u64>,
    pub ends: [Option<End>; 2],
    /// `None` if the network lacks either.
    pub hosts: Option<(HostId, HostId)>,
    pub size: Option<Bytes>,
    /// What was to be sent, where the clock stopped at another size.
    pub asked: Option<Bytes>,
    pub top_rate: Option<Rate>,
    /// In seconds, on any clock.
    pub start: f64,
    pub seconds: Option<f64>,
}

#[derive(Clone, Copy)]
pub enum End {
    Host(HostId),
    Address(IpAddr),
}

pub struct Timings {
    pub files: Vec<PathBuf>,
    /// In order of their starts.
    pub all: Vec<Timing>,
    pub notes: Vec<String>,
}

impl Timings {
    pub fn read(files: &[PathBuf], mut reading: Reading, scenario: &Scenario) -> Result<Self> {
        for workload in &scenario.experiment.workloads {
            if let WorkloadKind::Flows(settings) = &workload.kind {
                reading.addresses = settings.addresses.clone().into_iter().chain(reading.addresses).collect();
                reading.idle_gap = reading.idle_gap.or(settings.idle_gap);
            }
        }
        let mut timings = Self { files: files.into(), all: Vec::new(), notes: Vec::new() };
        let (captures, texts): (Vec<_>, Vec<_>) = (files.iter().map(PathBuf::as_path).enumerate())
            .partition(|(_, path)| capture::is_named_as_capture(path) || capture::is_capture(path));
        for (file, path) in texts {
            let formats = "give a CSV file in UTF-8, iperf3's JSON, or a pcap or pcapng capture that is unpacked";
            let document = Document::read(path).map_err(|error| error.with_help(formats))?;
            let is_json = document.text().trim_start().starts_with('{');
            let read = if is_json {
                iperf3::read(&document, &mut timings.notes)
            } else {
                table(document, scenario, &mut timings.notes)
            };
            timings.all.extend(read?.into_iter().map(|timing| Timing { file, ..timing }));
        }
        timings.add_captures(&captures, reading.idle_gap.unwrap_or(Tracker::USUAL_IDLE_GAP))?;
        if timings.all.iter().all(|timing| timing.seconds.is_none()) {
            return Err(Error::input("no row has a time in `fct_s`").in_file(&files[0]));
        }
        timings.all.sort_by(|a, b| a.start.total_cmp(&b.start));
        timings.find_hosts(&reading.addresses, scenario.topology())?;
        Ok(timings)
    }

    fn add_captures(&mut self, captures: &[(usize, &Path)], idle_gap: Time) -> Result<()> {
        let Some(&(file, _)) = captures.first() else { return Ok(()) };
        let paths: Vec<&Path> = captures.iter().map(|&(_, path)| path).collect();
        let flows = capture::read(&paths, idle_gap, &mut self.notes)?;
        // Seconds since 1970 are too coarse for a datacenter, and are needed only beside other files.
        let origin = if self.all.is_empty() { flows[0].start } else { Default::default() };
        self.all.extend(flows.iter().map(|flow| Timing {
            file,
            ends: [flow.src, flow.dst].map(|end| Some(End::Address(end.ip()))),
            size: Some(flow.bytes),
            start: (flow.start - origin).as_secs_f64(),
            seconds: Some(flow.time.as_secs_f64()),
            ..Timing::default()
        }));
        Ok(())
    }

    fn find_hosts(&mut self, given: &BTreeMap<String, String>, topology: &Topology) -> Result<()> {
        let ends = self.all.iter().flat_map(|timing| timing.ends).flatten();
        let mut seen =
            ends.filter_map(|end| if let End::Address(address) = end { Some(address) } else { None }).peekable();
        let has_addresses = seen.peek().is_some();
        let addresses = Addresses::assign(seen, given, topology).map_err(|error| error.at_key("--address"))?;
        for timing in &mut self.all {
            let [src, dst] = timing.ends.map(|end| match end? {
                End::Host(host) => Some(host),
                End::Address(address) => Some(addresses.host(address)),
            });
            timing.hosts = src.zip(dst);
        }
        self.notes.extend(has_addresses.then_some(addresses.account));
        Ok(())
    }

    /// Whether they are traffic as it was seen, and not rows that were written for a scenario.
    pub fn are_observed(&self) -> bool {
        self.all.iter().all(|timing| timing.line.is_none())
    }

    /// The measured flows as traffic. The first starts at zero.
    pub fn transfers(&self) -> Result<Vec<Transfer>> {
        let transfers = self.all.iter().zip(0..).map(|(timing, index)| {
            let refuse = |problem| self.locate(timing, Error::input(problem));
            let ((src, dst), size) = (timing.hosts.zip(timing.size)).ok_or_else(|| {
                refuse("to be sent, a flow needs `bytes`, and a `src` and `dst` that the network has")
            })?;
            let start = Some(Time::from_secs_f64(timing.start - self.all[0].start)).filter(|&start| start <= MAX_TIME);
            let start = start.ok_or_else(|| refuse("it starts over 100 days after the first measured flow"))?;
            Ok(Transfer { top_rate: timing.top_rate, ..Transfer::new(index, src, dst, size, start) })
        });
        transfers.collect()
    }

    pub fn locate(&self, timing: &Timing, error: Error) -> Error {
        let file = &self.files[timing.file];
        match timing.line {
            Some(line) => error.at_line(file, line),
            None => error.in_file(file),
        }
    }

    pub fn place(&self, timing: &Timing) -> String {
        let name = self.files[timing.file].file_name().unwrap_or_default().display();
        match (timing.line, timing.ends, timing.size) {
            (None, [Some(End::Address(src)), Some(End::Address(dst))], Some(size)) => {
                format!("{size} from {src} to {dst}")
            }
            (line, ..) => format!("line {} of {name}", line.unwrap_or_default()),
        }
    }
}

fn table(document: Document, scenario: &Scenario, notes: &mut Vec<String>) -> Result<Vec<Timing>> {
    let table = Table::new(document, &["fct_s"], &["id", "src", "dst", "bytes", "start_s"])?;
    let timings = table.rows().map(|row| timing(&row?, scenario.topology())).collect();
    notes.extend(table.blank_cells());
    timings
}

/// A time with its unit, or else a `bare` number, which may be on any clock.
fn seconds<'a>(field: Field<'a>, bare: fn(Field<'a>) -> Result<f64>) -> Result<f64> {
    if field.has_unit() && field.text().starts_with(char::is_numeric) {
        field.seconds().map(Time::secs)
    } else {
        bare(field)
    }
}

fn timing(row: &Row, topology: &Topology) -> Result<Timing> {
    let id = row.optional("id").map(|id| id.whole()).transpose()?;
    let field = |column| match row.get(column) {
        Err(error) if id.is_none() => Err(error.with_help("a row needs `id`, or else `src`, `dst` and `bytes`")),
        field => Ok(field.ok()),
    };
    let end = |name: &str| topology.find_host(name).map(End::Host).ok().or_else(|| name.parse().map(End::Address).ok());
    Ok(Timing {
        line: Some(row.line()),
        id,
        ends: [field("src")?, field("dst")?].map(|name| end(name?.text())),
        // A row with an id needs no size, so one that cannot be read is none.
        size: field("bytes")?.map(|bytes| bytes.size()).filter(|size| size.is_ok() || id.is_none()).transpose()?,
        start: row.assuming("start_s", "0").map_or(Ok(0.0), |start| seconds(start, Field::number))?,
        seconds: row.optional("fct_s").map(|time| seconds(time, Field::non_negative)).transpose()?,
        ..Timing::default()
    })
}
