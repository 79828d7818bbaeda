//! The `coflow-trace` workload: the formats of the Coflow Benchmark and of Sincronia's workload generator.

mod entry;

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::entry::{Entry, Flows};
use super::arrivals::in_order;
use super::distribution::whole_bytes;
use super::source::{check_flows, check_width};
use super::{Arrivals, Coflow, Context, Extent, Source, Transfer};
use crate::model::limits::{MAX_SIZE, MAX_TIME};
use crate::model::settings::{require, require_positive};
use crate::model::text::{Document, Field};
use crate::model::{Bytes, HostId, Result, Time};

/// Coflows from a trace of the Coflow Benchmark or of Sincronia's workload generator.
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

/// A coflow before it is expanded into its transfers.
struct Resolved {
    label: String,
    arrival: Time,
    first_index: u64,
    /// A reducer's size is what it gets from each mapper.
    flows: Flows<HostId, Bytes>,
}

impl Source for Settings {
    fn open(&self, context: &mut Context) -> Result<Box<dyn Arrivals>> {
        require_positive(self.size_scale, "size_scale")?;
        require(self.time_scale >= 0.0 && self.time_scale.is_finite(), "time_scale", "must be zero or more")?;
        require(self.limit != Some(0), "limit", "must be at least 1")?;
        let document = Document::read(&self.path).map_err(|error| error.at_key("path"))?;
        let (mut coflows, mut extent) = (Vec::new(), Extent::default());
        entry::for_each(&document, |entry| {
            let width = entry.flows.width();
            if self.max_width.is_none_or(|most| width <= most) && self.limit.is_none_or(|most| extent.coflows < most) {
                check_width(width as f64).map_err(|error| entry.id.locate(error))?;
                let coflow = self.resolve(&entry, extent.flows, context)?;
                extent.add(width, coflow.bytes(), coflow.arrival);
                coflows.push(coflow);
            }
            Ok(())
        })?;
        check_flows(extent.flows as f64).map_err(|error| error.in_file(&self.path))?;
        require(!coflows.is_empty(), "max_width", "leaves none of the trace's coflows")?;
        coflows.sort_by_key(|coflow| coflow.arrival);
        Ok(in_order(extent, coflows.into_iter().map(Resolved::expand)))
    }
}

impl Settings {
    fn resolve(&self, entry: &Entry, first_index: u64, context: &Context) -> Result<Resolved> {
        let arrival = Time::from_secs_f64(entry.arrival.non_negative()? / 1e3 * self.time_scale);
        if arrival > MAX_TIME {
            return Err(entry.arrival.error("ms, times `time_scale`, is beyond the limit of 100 days"));
        }
        let size = |megabytes: Field, senders: usize| {
            let share = megabytes.non_negative()? * 1e6 * self.size_scale / senders as f64;
            if share > MAX_SIZE.as_f64() {
                return Err(megabytes.error(format_args!("MB, times `size_scale`, is over the limit of {MAX_SIZE:.1}")));
            }
            Ok(if share == 0.0 { Bytes::ZERO } else { whole_bytes(share) })
        };
        let host = |port| context.host(port);
        let flows = match &entry.flows {
            Flows::Shuffle { mappers, reducers } => {
                let reducers = reducers.iter().map(|&(port, total)| Ok((host(port)?, size(total, mappers.len())?)));
                let mappers = mappers.iter().map(|&port| host(port)).collect::<Result<_>>()?;
                Flows::Shuffle { mappers, reducers: reducers.collect::<Result<_>>()? }
            }
            Flows::List(flows) => {
                let flows = flows.iter().map(|&(src, dst, own)| Ok((host(src)?, host(dst)?, size(own, 1)?)));
                Flows::List(flows.collect::<Result<_>>()?)
            }
        };
        Ok(Resolved { label: entry.id.text().to_owned(), arrival, first_index, flows })
    }
}

impl Resolved {
    fn bytes(&self) -> f64 {
        match &self.flows {
            Flows::Shuffle { mappers, reducers } => {
                reducers.iter().map(|(_, size)| size.as_f64()).sum::<f64>() * mappers.len() as f64
            }
            Flows::List(flows) => flows.iter().map(|(.., size)| size.as_f64()).sum(),
        }
    }

    fn expand(self) -> Coflow {
        let mut transfers = Vec::with_capacity(self.flows.width() as usize);
        let mut add = |src, dst, size| {
            transfers.push(Transfer::new(self.first_index + transfers.len() as u64, src, dst, size, self.arrival));
        };
        match &self.flows {
            Flows::Shuffle { mappers, reducers } => {
                mappers.iter().for_each(|&src| reducers.iter().for_each(|&(dst, size)| add(src, dst, size)));
            }
            Flows::List(flows) => flows.iter().for_each(|&(src, dst, size)| add(src, dst, size)),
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
    fn reads_flows_that_are_listed_one_by_one() {
        let text = "16 2\n0 250 2 2 1 3 5 4 4 5 1\n1 9 1 1 1 6 7 2.5\n";
        let rows = open_file::<Settings>("t.txt", text, "").unwrap().rows();
        assert_eq!(rows, [(2, 6, 7, 2.5e6, 0.009), (0, 3, 5, 4e6, 0.25), (1, 4, 5, 1e6, 0.25)]);
        assert!(refusal(open_file::<Settings>("t.txt", text.replace(" 2.5", ""), "")).contains(":3: the line ends"));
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
