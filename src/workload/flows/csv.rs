//! Flows in a table.

use super::listing::{Listed, Listing};
use crate::model::text::{Document, Field, Table};
use crate::model::{Result, Time};
use crate::workload::{Arrivals, Context};

const REQUIRED: [&str; 3] = ["src|source", "dst|dest|destination", "bytes|size_bytes"];
const OPTIONAL: [&str; 4] = ["start_s|start_time_s", "stop_s|stop_time_s", "coflow|coflow_id", "weight"];

pub fn open(document: Document, context: &mut Context) -> Result<Box<dyn Arrivals>> {
    let is_other_format = document
        .lines()
        .next()
        .is_some_and(|line| line.rest().starts_with("Nodes ") || line.rest().parse::<u64>().is_ok());
    let table = Table::new(document, &REQUIRED, &OPTIONAL).map_err(|error| match error.line() {
        None if is_other_format => {
            error.with_help("if this is no CSV file, set `format` to \"htsim\", \"hpcc\" or \"ns3-rdma\"")
        }
        _ => error,
    })?;
    let mut listing = Listing::default();
    for row in table.rows() {
        let row = row?;
        let stop = row.optional("stop_s").map(Field::seconds).transpose()?;
        let size = if stop.is_some() { row.assuming("bytes", "a flow with no end") } else { Some(row.get("bytes")?) };
        let flow = Listed {
            src: context.host(row.get("src")?)?,
            dst: context.host(row.get("dst")?)?,
            size: size.map(Field::size).transpose()?,
            stop,
            start: row.assuming("start_s", "0").map_or(Ok(Time::ZERO), Field::seconds)?,
            coflow: row.optional("coflow").map(Field::text),
            weight: row.assuming("weight", "its coflow's weight, or else 1").map(Field::positive).transpose()?,
        };
        listing.add(flow, context).map_err(|error| row.locate(error))?;
    }
    context.notes.extend(table.notes());
    listing.finish()
}

#[cfg(test)]
mod tests {
    use crate::workload::flows::Settings;
    use crate::workload::testing::{open_file, refusal};

    const FLOWS: &str = "src,dst,bytes,start_s,coflow,weight,tos\n\
        h0,1,1e3,2,1,,0\n2,3,5MB,1,,4,0\n4,5.0,7,0.5,1,3,0\n6,7,8,1,b,,0\n";

    #[test]
    fn groups_flows_into_coflows_in_order_of_arrival() {
        let opened = open_file::<Settings>("f.csv", FLOWS, "").unwrap();
        assert_eq!(opened.notes[0], "f.csv: the column `tos` is not used");
        assert!(opened.notes[1].starts_with("f.csv: `weight` is blank in 2 rows from line 2 on"));
        let coflows = opened.coflows();
        let shapes: Vec<_> = coflows.iter().map(|c| (c.label.as_str(), c.weight, c.transfers.len())).collect();
        assert_eq!(shapes, [("1", 3.0, 2), ("flow1", 4.0, 1), ("b", 1.0, 1)]);
        assert_eq!(coflows[1].transfers[0].bytes(), 5e6);
    }

    #[test]
    fn refuses_rows_that_cannot_run() {
        for (from, to, message) in [
            ("2,1,,0", "2,1,2,0", "f.csv:4: weight: is 3, but an earlier flow gave the coflow `1` the weight 2"),
            ("1e3", "1e16", "f.csv:2: bytes: `1e16` is over the limit"),
            ("1e3", "1.5", "f.csv:2: bytes: `1.5` is not a whole number"),
            ("0.5", "-1", "f.csv:4: start_s: `-1` is negative"),
            ("0.5", "1700000000", "f.csv:4: start_s: `1700000000` is beyond the limit of 100 days"),
            ("6,7", "6,h16", "f.csv:5: dst: unknown host `h16`"),
        ] {
            let error = refusal(open_file::<Settings>("f.csv", FLOWS.replace(from, to), ""));
            assert!(error.contains(message), "{error}");
        }
        assert!(refusal(open_file::<Settings>("f.csv", "src,dst,bytes\n", "")).ends_with("f.csv: there are no flows"));
    }
}
