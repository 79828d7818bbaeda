//! Completion times that a user took on a real network, matched to a scenario's flows.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Script;
use crate::model::text::{Row, Table};
use crate::model::{Bytes, HostId, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measured {
    /// In seconds, for each flow of the script.
    #[serde(skip)]
    pub times: Vec<Option<f64>>,
    pub matched: usize,
    /// The lines of the rows that match no flow.
    pub unmatched_lines: Vec<usize>,
    /// The ids of the flows that have no time in the file.
    pub unmeasured_flows: Vec<u64>,
}

type Ends = (HostId, HostId, Bytes);

impl Measured {
    pub fn read(path: &Path, script: &Script) -> Result<Self> {
        let table = Table::read(path, &["fct_s"], &["id", "src", "dst", "bytes", "start_s"])?;
        let mut rows = Vec::new();
        for row in table.rows() {
            let row = row?;
            rows.push((row.optional("start_s").map_or(Ok(0.0), |start| start.number())?, row));
        }
        rows.sort_by(|a, b| a.0.total_cmp(&b.0));

        let mut unclaimed = by_ends(script);
        let mut claimed_at = vec![None; script.flows.len()];
        let mut measured = Self {
            times: vec![None; script.flows.len()],
            matched: 0,
            unmatched_lines: Vec::new(),
            unmeasured_flows: Vec::new(),
        };
        for (_, row) in &rows {
            let time = row.optional("fct_s").map(|time| time.non_negative()).transpose()?;
            let Some(position) = find(row, script, &mut unclaimed)? else {
                measured.unmatched_lines.push(row.line());
                continue;
            };
            if let Some(line) = claimed_at[position].replace(row.line()) {
                return Err(
                    row.error(format_args!("flow {} has a row already, on line {line}", script.flows[position].id))
                );
            }
            measured.times[position] = time;
        }
        measured.unmatched_lines.sort_unstable();
        measured.matched = measured.times.iter().flatten().count();
        let without =
            script.flows.iter().zip(&measured.times).filter(|(flow, time)| time.is_none() && flow.datagrams.is_none());
        measured.unmeasured_flows = without.map(|(flow, _)| flow.id).collect();
        if measured.matched == 0 {
            let error = table.document().error("no row with a time matches a flow of the scenario");
            return Err(error
                .with_help("give `id` as in flows.csv, or `src`, `dst` and `bytes` exactly as the scenario has them"));
        }
        Ok(measured)
    }
}

/// The positions of the flows with the same hosts and size, in order of their starts.
fn by_ends(script: &Script) -> BTreeMap<Ends, VecDeque<usize>> {
    let mut order: Vec<usize> = (0..script.flows.len()).collect();
    order.sort_by_key(|&position| script.flows[position].start);
    let mut groups: BTreeMap<Ends, VecDeque<usize>> = BTreeMap::new();
    for position in order {
        let flow = &script.flows[position];
        groups.entry((flow.src, flow.dst, flow.size)).or_default().push_back(position);
    }
    groups
}

fn find(row: &Row, script: &Script, unclaimed: &mut BTreeMap<Ends, VecDeque<usize>>) -> Result<Option<usize>> {
    if let Some(id) = row.optional("id") {
        return Ok(script.flows.binary_search_by_key(&id.whole()?, |flow| flow.id).ok());
    }
    let field =
        |column| row.get(column).map_err(|error| error.with_help("a row needs `id`, or else `src`, `dst` and `bytes`"));
    let host = |column| field(column).map(|name| script.scenario.topology().find_host(name.text()).ok());
    let (hosts, size) = (host("src")?.zip(host("dst")?), field("bytes")?.size()?);
    Ok(hosts.and_then(|(src, dst)| unclaimed.get_mut(&(src, dst, size))?.pop_front()))
}
