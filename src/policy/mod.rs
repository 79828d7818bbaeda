//! Policies read a [`View`] and return decisions; the engine checks and applies them.

pub(crate) mod anneal;
pub(crate) mod containers;
pub(crate) mod dispatch;
pub(crate) mod external;
pub(crate) mod forecast;
pub(crate) mod place;
pub(crate) mod probe;
mod registry;
pub(crate) mod schedule;
mod settings;
pub(crate) mod view;

pub use crate::model::settings::{NoSettings, PolicySettings};
pub use crate::workload::jobs::Resource;
pub use anneal::{Demand, Proposal, Situation, VmPlacer};
pub use containers::{Container, ContainerPlacer, Node, ServiceTraffic, Stowage};
pub use dispatch::{Dispatcher, Locality, Round, Task, Worker};
pub use forecast::Forecaster;
pub use place::{Endpoint, Placement, Placer, Request, RequestFlow};
pub(crate) use registry::Slot;
pub use registry::{Context, Registry};
pub use schedule::{Order, Plan, Scheduler};
pub(crate) use settings::{Policies, Reschedule, Settings};
pub use view::{Coflow, Flow, LinkLoad, View};
