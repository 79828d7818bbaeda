//! Records a scenario's flows once, and plays them in each mode.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use super::Run;
use crate::engine::{Cell, Engine, FlowRecord, LINK_TRACE, Progress, Sampling, Table, replay, send};
use crate::model::{Error, Mode, Result, Time};
use crate::results::Summary;
use crate::results::collector::Observer;
use crate::results::validate::{Script, Take};
use crate::scenario::Scenario;
use crate::workload::Transfer;

/// How many times a take samples its links.
const SAMPLES: f64 = 50.0;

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
            && let &[Cell::Number(time), Cell::Text(from), Cell::Text(to), Cell::Number(rate), _, cable, ..] = cells
        {
            let to = if let Cell::Count(number) = cable { format!("{to}#{number}") } else { to.into() };
            self.throughput.entry((from.into(), to)).or_default().push((time, rate));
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
    // The untraced runs of a fit go side by side.
    let threads = if trace.is_some() { NonZeroUsize::MAX } else { NonZeroUsize::MIN };
    let run = Run::new(scenario).threads(threads).trace(trace.map(Sampling::Widening));
    let summary = run.watch(watch).observe(&mut log).execute_with(engine)?;
    log.flows.sort_by_key(|flow| flow.id);
    if summary.complete { Ok((summary, log)) } else { Err(Error::failed("interrupted")) }
}

/// `scenario` is in flow mode, and `engine` was made from it.
pub fn record(scenario: &Scenario, engine: Engine, watch: impl FnMut(Progress) -> bool) -> Result<Script> {
    let (summary, log) = logged(scenario, engine, None, watch)?;
    if summary.flows.finished == 0 {
        return Err(Error::input("no flow finishes in this scenario, so there are no times to compare"));
    }
    let interval = Time::from_secs_f64(summary.elapsed_s / SAMPLES).max(Time::from_micros(1));
    Ok(Script { scenario: scenario.clone(), flows: log.flows, interval })
}

/// As [`record`], with `transfers` in place of the scenario's workloads.
pub fn record_transfers(
    scenario: &Scenario,
    transfers: Vec<Transfer>,
    watch: impl FnMut(Progress) -> bool,
) -> Result<Script> {
    let engine = Engine::with_drivers(&scenario.experiment, vec![send(transfers)], Vec::new())?;
    record(scenario, engine, watch)
}

pub fn play(script: &Script, mode: Mode, watch: impl FnMut(Progress) -> bool) -> Result<Take> {
    // Reading every counter of a real network more often than this would disturb it.
    let interval = if mode == Mode::Testbed { script.interval.max(Time::from_millis(20)) } else { script.interval };
    take(script, mode, Some(interval), watch)
}

pub fn play_untraced(script: &Script, mode: Mode, watch: impl FnMut(Progress) -> bool) -> Result<Take> {
    take(script, mode, None, watch)
}

fn take(script: &Script, mode: Mode, trace: Option<Time>, watch: impl FnMut(Progress) -> bool) -> Result<Take> {
    let scenario = script.scenario.clone().with_mode(mode);
    let engine = replay(&scenario.experiment, &script.flows)?;
    let (summary, log) = logged(&scenario, engine, trace, watch)?;
    let time = |flow: &FlowRecord| {
        let played = &log.flows[log.flows.binary_search_by_key(&flow.id, |played| played.id).ok()?];
        played.completion_time().map(Time::secs)
    };
    Ok(Take { summary, times: script.flows.iter().map(time).collect(), throughput: log.throughput })
}
