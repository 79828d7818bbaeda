//! Completion times that a user took on a real network, matched to a scenario's flows.

mod iperf3;
mod timings;

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use timings::Timing;
pub use timings::{Reading, Timings};

use super::Script;
use crate::model::{Bytes, Error, HostId, Result};

/// With more of the measurements than this unmatched, they are not of the scenario's flows.
const MOST_UNMATCHED: f64 = 0.1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Measured {
    /// In seconds, for each flow of the script.
    #[serde(skip)]
    pub times: Vec<Option<f64>>,
    pub matched: usize,
    /// The lines of the rows that match no flow, if the only file is a table.
    pub unmatched_lines: Vec<usize>,
    /// Otherwise, the file and place of each measurement that matches no flow.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unmatched: Vec<String>,
    /// The ids of the flows that have no time in the files.
    pub unmeasured_flows: Vec<u64>,
    /// How the files were read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

type Ends = (HostId, HostId, Bytes);

impl Measured {
    /// Gives each measurement to the flow of `script` that it is of.
    pub fn matched_to(script: &Script, timings: &Timings) -> Result<Self> {
        let mut unclaimed = by_ends(script);
        let mut claims: Vec<Option<&Timing>> = vec![None; script.flows.len()];
        let mut measured = Self { times: vec![None; claims.len()], notes: timings.notes.clone(), ..Self::default() };
        for timing in &timings.all {
            let Some((position, time)) = find(timing, script, &mut unclaimed) else {
                match timing.line.filter(|_| timings.files.len() == 1) {
                    Some(line) => measured.unmatched_lines.push(line),
                    None => measured.unmatched.push(timings.place(timing)),
                }
                continue;
            };
            if let Some(earlier) = claims[position].replace(timing) {
                let problem =
                    format!("flow {} has a row already: {}", script.flows[position].id, timings.place(earlier));
                return Err(timings.locate(timing, Error::input(problem)));
            }
            measured.times[position] = time;
        }
        measured.unmatched_lines.sort_unstable();
        measured.matched = measured.times.iter().flatten().count();
        let without =
            script.flows.iter().zip(&measured.times).filter(|(flow, time)| time.is_none() && flow.datagrams.is_none());
        measured.unmeasured_flows = without.map(|(flow, _)| flow.id).collect();
        Ok(measured)
    }

    /// For a script that was made of the measurements themselves.
    pub fn replayed(timings: &Timings) -> Self {
        let times: Vec<Option<f64>> = timings.all.iter().map(|timing| timing.seconds).collect();
        let unmeasured_flows = (0..).zip(&times).filter(|(_, time)| time.is_none()).map(|(id, _)| id).collect();
        let notes = [&["the measured flows are sent, and no workload of the scenario".into()], &timings.notes[..]];
        let matched = times.iter().flatten().count();
        Self { times, matched, unmeasured_flows, notes: notes.concat(), ..Self::default() }
    }

    pub fn unmatched_count(&self) -> usize {
        self.unmatched_lines.len() + self.unmatched.len()
    }

    pub fn has_many_unmatched(&self) -> bool {
        self.unmatched_count() as f64 > MOST_UNMATCHED * (self.unmatched_count() + self.matched) as f64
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

/// The position of the flow that was measured, and its time.
fn find(
    timing: &Timing,
    script: &Script,
    unclaimed: &mut BTreeMap<Ends, VecDeque<usize>>,
) -> Option<(usize, Option<f64>)> {
    if let Some(id) = timing.id {
        return Some((script.flows.binary_search_by_key(&id, |flow| flow.id).ok()?, timing.seconds));
    }
    let ((src, dst), size) = timing.hosts.zip(timing.size)?;
    let mut claim = |size| unclaimed.get_mut(&(src, dst, size))?.pop_front();
    claim(size).map(|position| (position, timing.seconds)).or_else(|| {
        let asked = timing.asked?;
        Some((claim(asked)?, timing.seconds.map(|seconds| seconds * asked.as_f64() / size.as_f64())))
    })
}
