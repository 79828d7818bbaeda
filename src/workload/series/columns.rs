//! Which columns of a table hold a series' times, its values and its machine.

use super::Options;
use super::times::unit_named;
use crate::model::Result;
use crate::model::text::{Field, Row, Table, date, normal_heading};
use crate::workload::jobs::Resource;

/// Alibaba's `machine_usage` has no header.
const ALIBABA: [&str; 9] = ["machine", "time", "cpu", "memory", "mem_gps", "mkpi", "net_in", "net_out", "disk"];
const MACHINES: [&str; 9] = ["machine", "machine_id", "host", "hostname", "vm", "vm_id", "vmid", "instance", "series"];
const ROWS_LOOKED_AT: usize = 50;

/// Positions in the table.
pub struct Columns {
    pub time: usize,
    /// The time of day, where it stands apart from the date.
    pub clock: Option<usize>,
    pub value: usize,
    /// Tells several series apart.
    pub machine: Option<usize>,
    pub is_alibaba: bool,
}

pub fn is_time_heading(heading: &str) -> bool {
    let heading = normal_heading(heading);
    let is_time = |word| ["time", "timestamp", "t", "ts", "date", "datetime", "seconds"].contains(&word);
    let is_detail = |word| ["stamp", "in", "utc", "unix", "epoch"].contains(&word) || unit_named(word).is_some();
    heading.split('_').any(is_time) && heading.split('_').all(|word| is_time(word) || is_detail(word))
}

impl Columns {
    pub fn find(table: &Table, options: &Options) -> Result<Self> {
        let rows = table.rows().take(ROWS_LOOKED_AT).collect::<Result<Vec<Row>>>()?;
        let first = rows.first().ok_or_else(|| table.document().error("the file has no rows"))?;
        let (headings, all) = (table.headings(), 0..table.columns().len());
        let headed = |names: &[&str]| headings.iter().position(|heading| names.contains(&&*normal_heading(heading)));
        let used = Vec::from_iter(all.clone().filter(|&at| match headings.get(at) {
            Some(heading) => !heading.is_empty() || all.len() == 2,
            None => at < 2 || rows.iter().any(|row| row.at(at).is_some()),
        }));
        let machine = match headings {
            _ if used.len() == 2 => None,
            [] => used.iter().copied().find(|&at| first.at(at).is_some_and(is_name)),
            _ => headed(&MACHINES),
        };
        let times = Vec::from_iter((0..headings.len()).filter(|&at| is_time_heading(&headings[at])));
        let is_clock = |at| first.at(at).is_some_and(|field| field.text().contains(':') && is_name(field));
        let (time, clock) = match times[..] {
            [time] => (time, None),
            [day, clock] if is_clock(clock) => (day, Some(clock)),
            [] if headings.len() <= 2 || headings[0].is_empty() => (usize::from(machine == Some(0)), None),
            [] => return Err(table.document().error("no column is headed `time`, `timestamp` or `date`")),
            [one, other, ..] => {
                let (one, other) = (&headings[one], &headings[other]);
                return Err(table.document().error(format_args!("both `{one}` and `{other}` are the time; keep one")));
            }
        };
        let has_alibabas_width = all.len() >= ALIBABA.len() && used.last() < Some(&ALIBABA.len());
        let may_be =
            |at: usize, start| headings.get(at).is_none_or(|heading| normal_heading(heading).starts_with(start));
        let is_alibaba = has_alibabas_width
            && (machine, time) == (Some(0), 1)
            && may_be(2, "cpu")
            && may_be(3, "mem")
            && may_be(8, "disk");
        let others = Vec::from_iter(used.into_iter().filter(|&at| ![Some(time), clock, machine].contains(&Some(at))));
        let has_numbers =
            |&at: &usize| rows.iter().any(|row| row.at(at).is_some_and(|cell| super::value(Some(cell)).is_ok()));
        let numeric = Vec::from_iter(others.iter().copied().filter(has_numbers));
        let value = match (options.column.as_deref(), if numeric.is_empty() { &others[..] } else { &numeric }) {
            (Some(wanted), _) => named(wanted, table, &others, options)?,
            (None, _) if is_alibaba => of_alibaba(options.resource, table)?,
            (None, _) if let Some(value) = headed(&["value"]) => value,
            (None, &[only]) => only,
            (None, among) => {
                let error = table.document().error("it is not clear which column is the load");
                return Err(error.with_help(choices(table, among, options)));
            }
        };
        Ok(Self { time, clock, value, machine, is_alibaba })
    }
}

fn is_name(field: Field) -> bool {
    super::value(Some(field)).is_err() && date::readings(field.text()) == [None; 3]
}

fn of_alibaba(resource: Resource, table: &Table) -> Result<usize> {
    ALIBABA.iter().position(|&name| name == resource.name()).ok_or_else(|| {
        table.document().error("Alibaba's network columns are counters, not loads").with_help("use cpu, memory or disk")
    })
}

/// By its heading as written, by its heading in any case and with any marks, or by its number from 1.
fn named(wanted: &str, table: &Table, among: &[usize], options: &Options) -> Result<usize> {
    let only = |matches: &dyn Fn(usize) -> bool| {
        let mut found = among.iter().copied().filter(|&at| matches(at));
        found.next().filter(|_| found.next().is_none())
    };
    only(&|at| table.columns()[at] == wanted.trim())
        .or_else(|| only(&|at| normal_heading(&table.columns()[at]) == normal_heading(wanted)))
        .or_else(|| only(&|at| wanted.parse() == Ok(at + 1)))
        .ok_or_else(|| {
            let error = table.document().error(format_args!("`{wanted}` is not one column of values"));
            error.with_help(choices(table, among, options))
        })
}

fn choices(table: &Table, among: &[usize], options: &Options) -> String {
    let name = |&at: &usize| table.headings().get(at).map_or((at + 1).to_string(), |heading| format!("\"{heading}\""));
    match among {
        [] => "the file needs a column of values beside its times".into(),
        _ => {
            format!("give `{}` one of: {}", options.spell("column"), Vec::from_iter(among.iter().map(name)).join(", "))
        }
    }
}
