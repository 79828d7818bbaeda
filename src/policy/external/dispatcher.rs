//! A program as a dispatcher of tasks.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};

use super::Conversation;
use crate::model::{HostId, Result};
use crate::policy::{Dispatcher, Round, Task, Worker};
use crate::workload::jobs::Shares;

pub struct Program {
    conversation: Conversation,
    /// The tasks that the program holds to be waiting.
    waiting: BTreeSet<u64>,
    /// What it was last told of each host: free slots, load and forecast.
    hosts: Vec<Option<(u32, Shares, Shares)>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Answer {
    assign: Vec<(u64, u32)>,
    wake_s: Option<f64>,
}

impl Program {
    pub fn new(conversation: Conversation) -> Self {
        Self { conversation, waiting: BTreeSet::new(), hosts: Vec::new() }
    }

    fn changes(&mut self, round: &Round) -> Value {
        let tasks = Value::from_iter(round.newly_waiting().map(describe_task));
        self.waiting.extend(round.newly_waiting().map(Task::id));
        // Tasks seldom leave unassigned, and a long queue is searched only when some have.
        let mut gone = Vec::new();
        if self.waiting.len() != round.waiting.len() {
            gone.extend(self.waiting.extract_if(.., |&id| round.task(id).is_none()));
        }
        self.hosts.resize(round.hosts().len(), None);
        let hosts = round.hosts().iter().zip(&mut self.hosts).filter_map(|(host, told)| {
            let state = (host.free_slots, host.load, host.forecast);
            (told.replace(state) != Some(state)).then(|| describe_host(host))
        });
        json!({"tasks": tasks, "gone": gone, "hosts": Value::from_iter(hosts)})
    }
}

impl Dispatcher for Program {
    fn dispatch(&mut self, round: &mut Round) -> Result<()> {
        self.conversation.open()?;
        let question = self.changes(round);
        let answer: Answer = self.conversation.ask("dispatch", round.now(), question)?;
        for (task, host) in answer.assign {
            let host = HostId(host);
            round.assign(task, host).map_err(|cause| self.conversation.refuse(cause))?;
            self.waiting.remove(&task);
            // Told again even if the slot is free by then, since the program may have counted it off.
            self.hosts[host.index()] = None;
        }
        self.conversation.wake_time(answer.wake_s)?.into_iter().for_each(|time| round.wake_at(time));
        Ok(())
    }

    fn uses_forecasts(&self) -> bool {
        self.conversation.settings.uses_forecasts
    }
}

fn describe_task(task: &Task) -> Value {
    let indices = |hosts: &[HostId]| Value::from_iter(hosts.iter().map(|host| host.index()));
    json!({
        "id": task.id(),
        "job": task.job(),
        "ready_s": task.ready().secs(),
        "work": task.work(),
        "job_work": task.job_work(),
        "work_unit": if task.work.gflop().is_some() { "gflop" } else { "s" },
        "demand": task.demand,
        "input_bytes": task.input().count(),
        "preferred": indices(task.preferred()),
        "allowed": task.allowed().map(indices),
    })
}

fn describe_host(host: &Worker) -> Value {
    json!({
        "id": host.id().index(),
        "slots": host.slots(),
        "free_slots": host.free_slots(),
        "gflops": host.gflops(),
        "busy_watts": host.busy_watts(),
        "idle_watts": host.idle_watts(),
        "load": host.load,
        "forecast": host.forecast,
    })
}
