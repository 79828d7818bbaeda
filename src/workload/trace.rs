//! The `coflow-trace` workload: the format of the Coflow Benchmark.

use std::path::PathBuf;

use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arrivals::in_order;
use super::distribution::whole_bytes;
use super::source::{check_flows, check_width};
use super::{Arrivals, Coflow, Context, Extent, Source, Transfer};
use crate::model::limits::{MAX_SIZE, MAX_TIME};
use crate::model::settings::{require, require_positive};
use crate::model::text::{Document, Field, Line};
use crate::model::{Bytes, HostId, Result, Time};

const HEADER_FORM: &str = "PORTS COFLOWS";
const COFLOW_FORM: &str = "ID ARRIVAL_MS MAPPERS PORT... REDUCERS PORT:MEGABYTES...";

/// Shuffles from mappers to reducers, from a file.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "CoflowTrace")]
pub struct Settings {
    /// This names the trace.
    path: PathBuf,
    /// Coflows with more flows than this are skipped.
    max_width: Option<u64>,
    /// Only the first so many of the remaining coflows are kept.
    limit: Option<u64>,
    /// Every size is multiplied by this.
    #[serde(default = "super::source::one::<f64>")]
    size_scale: f64,
    /// Every arrival time is multiplied by this. With 0, all coflows arrive together.
    #[serde(default = "super::source::one::<f64>")]
    time_scale: f64,
}

/// One line of the trace, checked for its form only.
struct Entry<'a> {
    id: Field<'a>,
    arrival: Field<'a>,
    mappers: Vec<Field<'a>>,
    /// Each reducer's port and megabytes.
    reducers: Vec<(Field<'a>, Field<'a>)>,
}

/// A coflow before it is expanded into its flows.
struct Shuffle {
    label: String,
    arrival: Time,
    first_index: u64,
    mappers: Vec<HostId>,
    /// Each reducer, and what it gets from each mapper.
    reducers: Vec<(HostId, Bytes)>,
}

impl Source for Settings {
    fn open(&self, context: &mut Context) -> Result<Box<dyn Arrivals>> {
        require_positive(self.size_scale, "size_scale")?;
        require(self.time_scale >= 0.0 && self.time_scale.is_finite(), "time_scale", "must be zero or more")?;
        require(self.limit != Some(0), "limit", "must be at least 1")?;
        let document = Document::read(&self.path).map_err(|error| error.at_key("path"))?;
        let (mut shuffles, mut extent) = (Vec::new(), Extent::default());
        for_each_entry(&document, |entry| {
            let width = entry.mappers.len() as u64 * entry.reducers.len() as u64;
            if self.max_width.is_none_or(|most| width <= most) && self.limit.is_none_or(|most| extent.coflows < most) {
                check_width(width as f64).map_err(|error| entry.id.locate(error))?;
                let shuffle = self.resolve(&entry, extent.flows, context)?;
                let from_each: f64 = shuffle.reducers.iter().map(|(_, size)| size.as_f64()).sum();
                extent.add(width, from_each * shuffle.mappers.len() as f64, shuffle.arrival);
                shuffles.push(shuffle);
            }
            Ok(())
        })?;
        check_flows(extent.flows as f64).map_err(|error| error.in_file(&self.path))?;
        require(!shuffles.is_empty(), "max_width", "leaves none of the trace's coflows")?;
        shuffles.sort_by_key(|shuffle| shuffle.arrival);
        Ok(in_order(extent, shuffles.into_iter().map(Shuffle::expand)))
    }
}

impl Settings {
    fn resolve(&self, entry: &Entry, first_index: u64, context: &Context) -> Result<Shuffle> {
        let arrival = Time::from_secs_f64(entry.arrival.non_negative()? / 1e3 * self.time_scale);
        if arrival > MAX_TIME {
            return Err(entry.arrival.error("ms, times `time_scale`, is beyond the limit of 100 days"));
        }
        let reducers = entry.reducers.iter().map(|&(port, megabytes)| {
            let share = megabytes.non_negative()? * 1e6 * self.size_scale / entry.mappers.len() as f64;
            if share > MAX_SIZE.as_f64() {
                return Err(megabytes.error(format_args!("MB, times `size_scale`, is over the limit of {MAX_SIZE:.1}")));
            }
            Ok((context.host(port)?, if share == 0.0 { Bytes::ZERO } else { whole_bytes(share) }))
        });
        let mappers = entry.mappers.iter().map(|&port| context.host(port)).collect::<Result<_>>()?;
        let label = entry.id.text().to_owned();
        Ok(Shuffle { label, arrival, first_index, mappers, reducers: reducers.collect::<Result<_>>()? })
    }
}

fn for_each_entry(document: &Document, mut visit: impl FnMut(Entry) -> Result<()>) -> Result<()> {
    let mut lines = document.lines_below_title();
    let mut header = lines.next().ok_or_else(|| document.error(format_args!("no line is `{HEADER_FORM}`")))?;
    header.word("port count")?.whole()?;
    let declared = header.word("coflow count")?.whole()?;
    header.end(HEADER_FORM)?;
    let mut line_of = FxHashMap::default();
    for line in lines {
        if line_of.len() as u64 == declared {
            return Err(line.error(format_args!("the file declares {declared} coflows, and this is one more")));
        }
        let entry = Entry::read(line).map_err(|error| error.with_help(format!("a coflow is `{COFLOW_FORM}`")))?;
        if let Some(earlier) = line_of.insert(entry.id.text(), line.number()) {
            return Err(entry.id.error(format_args!("is also the id on line {earlier}")));
        }
        visit(entry)?;
    }
    match line_of.len() {
        found if (found as u64) < declared => Err(document.truncated(found, declared, "coflows")),
        0 => Err(document.error("the trace has no coflows")),
        _ => Ok(()),
    }
}

impl<'a> Entry<'a> {
    fn read(mut line: Line<'a>) -> Result<Self> {
        let (id, arrival) = (line.word("id")?, line.word("arrival")?);
        arrival.non_negative()?;
        let mappers = counted(&mut line, "mapper count", "mapper", |port| port.whole().map(|_| port))?;
        let reducers = counted(&mut line, "reducer count", "reducer", |reducer| {
            let (port, megabytes) = reducer.split(":", "PORT:MEGABYTES")?;
            port.whole().and(megabytes.non_negative()).map(|_| (port, megabytes))
        })?;
        line.end(COFLOW_FORM)?;
        Ok(Self { id, arrival, mappers, reducers })
    }
}

/// Reads a count and then that many words. Memory follows the words that are there, not the count.
fn counted<'a, T>(
    line: &mut Line<'a>,
    count_name: &'a str,
    name: &'a str,
    read: impl Fn(Field<'a>) -> Result<T>,
) -> Result<Vec<T>> {
    let declared = line.word(count_name)?;
    let (count, mut items) = (declared.whole()?, Vec::new());
    if count == 0 {
        return Err(declared.error("must be at least 1"));
    }
    for found in 0..count {
        let word = line.optional(name);
        items.push(read(
            word.ok_or_else(|| line.error(format_args!("the line ends after {found} of {count} {name}s")))?,
        )?);
    }
    Ok(items)
}

impl Shuffle {
    fn expand(self) -> Coflow {
        let mut transfers = Vec::with_capacity(self.mappers.len() * self.reducers.len());
        for &mapper in &self.mappers {
            for &(reducer, size) in &self.reducers {
                let index = self.first_index + transfers.len() as u64;
                transfers.push(Transfer::new(index, mapper, reducer, size, self.arrival));
            }
        }
        Coflow { label: self.label, weight: 1.0, transfers }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::testing::{open_file, refusal};

    const TRACE: &str = "16 3\n7 2000 2 0 1 2 2:4.0 3:1\n8 500 1 4 1 5:0.5\n9 3000 1 6 1 7:2\n";

    #[test]
    fn splits_each_reducer_over_the_mappers_and_orders_by_arrival() {
        let rows = open_file::<Settings>("t.txt", TRACE, "limit = 2").unwrap().rows();
        let wide = [(0, 0, 2, 2e6, 2.0), (1, 0, 3, 5e5, 2.0), (2, 1, 2, 2e6, 2.0), (3, 1, 3, 5e5, 2.0)];
        assert_eq!((rows[0], &rows[1..]), ((4, 4, 5, 5e5, 0.5), &wide[..]));
    }

    #[test]
    fn skips_wide_coflows_before_the_limit_and_scales_the_rest() {
        let keys = "max_width = 3\nlimit = 2\nsize_scale = 0.1\ntime_scale = 2";
        let rows = open_file::<Settings>("t.txt", TRACE, keys).unwrap().rows();
        assert_eq!(rows, [(0, 4, 5, 5e4, 1.0), (1, 6, 7, 2e5, 6.0)]);
    }

    #[test]
    fn only_an_empty_reducer_gives_empty_flows() {
        let rows = open_file::<Settings>("t.txt", "3 1\n1 0 1 0 2 1:0.0 2:1e-9\n", "").unwrap().rows();
        assert_eq!((rows[0].3, rows[1].3), (0.0, 1.0));
    }

    #[test]
    fn refuses_a_damaged_trace_even_past_the_limit() {
        for (from, to, message) in [
            ("16 3", "16 4", "t.txt: the file declares 4 coflows, but ends after 3"),
            ("16 3", "16 2", "t.txt:4: the file declares 2 coflows, and this is one more"),
            (" 7:2", "", "t.txt:4: the line ends after 0 of 1 reducers"),
            (" 7:2", " 7:", "t.txt:4: reducer: `7:` is not of the form PORT:MEGABYTES"),
            ("9 3000 1", "9 3000 99999999999", "t.txt:4: mapper: `7:2` is not a number"),
            ("9 3000", "7 3000", "t.txt:4: id: `7` is also the id on line 2"),
            ("3:1", "16:1", "t.txt:2: reducer: unknown host `16`"),
        ] {
            let error = refusal(open_file::<Settings>("t.txt", TRACE.replace(from, to), "limit = 1"));
            assert!(error.contains(message), "{error}");
        }
    }
}
