//! `locality`: delay scheduling, as in Spark.

use rand::seq::IndexedRandom;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Dispatcher, Locality, Round, Task, Worker};
use crate::model::random::Stream;
use crate::model::{HostId, Result, Time};
use crate::policy::Context;

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Locality")]
pub struct Settings {
    /// A task waits this long for a host that has its input, and then as long again for a host in the same rack.
    wait: Time,
}

impl Default for Settings {
    fn default() -> Self {
        Self { wait: Time::from_secs(3) }
    }
}

pub struct Delay {
    wait: Time,
    random: Stream,
}

impl Delay {
    pub fn new(settings: Settings, context: &Context) -> Result<Self> {
        Ok(Self { wait: settings.wait, random: context.random("ties") })
    }

    fn choose(&mut self, round: &mut Round, task: &Task) -> Option<HostId> {
        let mut opens = task.ready();
        for level in Locality::LEVELS {
            if opens > round.now() {
                round.wake_at(opens);
                return None;
            }
            let hosts: Vec<HostId> = round.free_for(task, level).map(Worker::id).collect();
            if let Some(&host) = hosts.choose(&mut self.random) {
                return Some(host);
            }
            if !task.preferred().is_empty() {
                opens += self.wait;
            }
        }
        None
    }
}

impl Dispatcher for Delay {
    fn dispatch(&mut self, round: &mut Round) -> Result<()> {
        round.serve(round.waiting(), |round, task| Ok(self.choose(round, task)))
    }
}
