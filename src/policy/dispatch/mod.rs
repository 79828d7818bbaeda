//! Dispatchers decide which waiting task runs where, and when.

mod bottleneck_aware;
pub(crate) mod frontier;
mod locality;
mod monitor;
mod ranked;
mod round;
mod slack;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use monitor::MonitorSettings;
pub use round::{Locality, Round, Task, Worker};

use super::{NoSettings, Registry, Slot};
use crate::model::Result;

/// Gives free slots to waiting tasks. One dispatcher serves all the workloads of a run.
///
/// While a task waits and a slot is free, it runs whenever a task becomes ready or ends, and once a second.
///
/// ```
/// use rackem::policy::{Dispatcher, Locality, NoSettings, Registry, Round};
///
/// struct Emptiest;
///
/// impl Dispatcher for Emptiest {
///     fn dispatch(&mut self, round: &mut Round) -> rackem::Result<()> {
///         for task in round.waiting() {
///             let hosts = round.free_for(task, Locality::Anywhere);
///             if let Some(host) = hosts.max_by_key(|host| host.free_slots()) {
///                 round.assign(task.id(), host.id())?;
///             }
///         }
///         Ok(())
///     }
/// }
///
/// Registry::default().add_dispatcher("emptiest", "the host with most room", |_: NoSettings, _| Ok(Emptiest));
/// ```
pub trait Dispatcher {
    /// To leave slots idle for a while, call [`Round::wake_at`]; a run in which nothing happens is ended as stuck.
    fn dispatch(&mut self, round: &mut Round) -> Result<()>;

    /// Whether it heeds [`Worker::forecast`]. Only then is `policy.late_binding` applied to its decisions.
    fn uses_forecasts(&self) -> bool {
        false
    }
}

impl Slot for dyn Dispatcher {
    const KEY: &str = "dispatcher";
    const ROLE: &str = "dispatcher of tasks";
}

/// Whether a host may send a task back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "must be true, false or \"always\"")]
pub enum LateBinding {
    /// The host looks at its own load when the task comes, and again while the input is fetched.
    Flagged(bool),
    /// Every task waits while its host is watched, as in the Lube paper.
    Named(Always),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Always {
    Always,
}

pub fn register(registry: &mut Registry) {
    registry.add_dispatcher("locality", "waits a while for a host near the input", locality::Delay::new);
    registry.add_dispatcher("bottleneck-aware", "the nearest host with no forecast bottleneck", |_: NoSettings, _| {
        Ok(bottleneck_aware::BottleneckAware)
    });
    registry.add_dispatcher("fifo", "the oldest task on the first free host", |_: NoSettings, _| Ok(ranked::fifo()));
    registry.add_dispatcher("sjf", "the smallest job on the first free host", |_: NoSettings, _| Ok(ranked::sjf()));
    registry.add::<dyn Dispatcher, slack::Settings>(
        "ece",
        "the largest task on the most efficient host",
        |settings, _| {
            Ok(match settings.checked_slack()? {
                Some(slack) => Box::new(slack::Planner::new(slack)),
                None => Box::new(ranked::ece()),
            })
        },
    );
    registry.add_dispatcher("ece2", "the largest task on the fastest host", |_: NoSettings, _| Ok(ranked::ece2()));
}
