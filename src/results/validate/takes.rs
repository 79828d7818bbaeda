//! Records a scenario's flows once, and plays them in each mode.

use std::collections::BTreeMap;

use crate::engine::{Cell, Engine, FlowRecord, LINK_TRACE, Progress, Table, replay, send};
use crate::model::{Error, Mode, Result, Time};
use crate::results::collector::Observer;
use crate::results::{Run, Summary};
use crate::scenario::Scenario;
use crate::workload::Transfer;

/// How many times a take samples its links.
const SAMPLES: f64 = 50.0;

/// The flows of a run in flow mode, in order of their ids, with the hosts that its policies chose.
pub struct Script {
    pub scenario: Scenario,
    pub flows: Vec<FlowRecord>,
    pub interval: Time,
}

/// One mode's playing of a script.
pub struct Take {
    pub summary: Summary,
    /// In seconds, for each flow of the script; `None` if it did not finish.
    pub times: Vec<Option<f64>>,
    /// For each link, by its two ends: the end of each interval in seconds, and the bits a second in it.
    pub throughput: BTreeMap<(String, String), Vec<(f64, f64)>>,
}

/// The runs of each mode.
pub fn by_mode(takes: &[Take]) -> impl Iterator<Item = &[Take]> {
    takes.chunk_by(|a, b| a.summary.mode == b.summary.mode)
}

#[derive(Default)]
struct Log {
    flows: Vec<FlowRecord>,
    throughput: BTreeMap<(String, String), Vec<(f64, f64)>>,
}

impl Observer for Log {
    fn flow(&mut self, flow: &FlowRecord) {
        self.flows.push(flow.clone());
    }

    fn row(&mut self, table: &Table, cells: &[Cell]) {
        if table.name == LINK_TRACE.name
            && let &[Cell::Number(time), Cell::Text(from), Cell::Text(to), Cell::Number(rate), ..] = cells
        {
            self.throughput.entry((from.into(), to.into())).or_default().push((time, rate));
        }
    }
}

fn logged(
    scenario: &Scenario,
    engine: Engine,
    trace: Option<Time>,
    watch: impl FnMut(Progress) -> bool,
) -> Result<(Summary, Log)> {
    let mut log = Log::default();
    let summary = Run::new(scenario).trace(trace).watch(watch).observe(&mut log).execute_with(engine)?;
    log.flows.sort_by_key(|flow| flow.id);
    if summary.complete { Ok((summary, log)) } else { Err(Error::failed("interrupted")) }
}

impl Script {
    /// `scenario` is in flow mode, and `engine` was made from it.
    pub fn record(scenario: &Scenario, engine: Engine, watch: impl FnMut(Progress) -> bool) -> Result<Self> {
        let (summary, log) = logged(scenario, engine, None, watch)?;
        if summary.flows.finished == 0 {
            return Err(Error::input("no flow finishes in this scenario, so there are no times to compare"));
        }
        let interval = Time::from_secs_f64(summary.elapsed_s / SAMPLES).max(Time::from_micros(1));
        Ok(Self { scenario: scenario.clone(), flows: log.flows, interval })
    }

    /// As [`Script::record`], with `transfers` in place of the scenario's workloads.
    pub fn of_transfers(
        scenario: &Scenario,
        transfers: Vec<Transfer>,
        watch: impl FnMut(Progress) -> bool,
    ) -> Result<Self> {
        let engine = Engine::with_drivers(&scenario.experiment, vec![send(transfers)], Vec::new())?;
        Self::record(scenario, engine, watch)
    }

    pub fn play(&self, mode: Mode, watch: impl FnMut(Progress) -> bool) -> Result<Take> {
        // Reading every counter of a real network more often than this would disturb it.
        let interval = if mode == Mode::Testbed { self.interval.max(Time::from_millis(20)) } else { self.interval };
        self.take(mode, Some(interval), watch)
    }

    pub fn play_untraced(&self, mode: Mode, watch: impl FnMut(Progress) -> bool) -> Result<Take> {
        self.take(mode, None, watch)
    }

    fn take(&self, mode: Mode, trace: Option<Time>, watch: impl FnMut(Progress) -> bool) -> Result<Take> {
        let scenario = self.scenario.clone().with_mode(mode);
        let engine = replay(&scenario.experiment, &self.flows)?;
        let (summary, log) = logged(&scenario, engine, trace, watch)?;
        let time = |flow: &FlowRecord| {
            let played = &log.flows[log.flows.binary_search_by_key(&flow.id, |played| played.id).ok()?];
            played.completion_time().map(Time::secs)
        };
        Ok(Take { summary, times: self.flows.iter().map(time).collect(), throughput: log.throughput })
    }
}
