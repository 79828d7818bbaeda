//! Runs an experiment: owns the life of every transfer, asks the policies, and drives the fabric.

mod arrivals;
mod driver;
mod events;
mod experiment;
mod flood;
mod hosts;
mod network;
mod placing;
mod prober;
mod programs;
mod ready;
mod record;
mod replay;
mod run;
mod sampler;
mod services;
mod slots;
mod steering;
mod tasks;
mod tenant;
mod traffic;
mod transfers;
mod workloads;
mod world;

pub use driver::{Driver, Opening};
pub use events::{Event, EventSettings};
pub use experiment::Experiment;
pub use hosts::{HostSettings, Hosts};
pub use prober::Prober;
pub use ready::Engine;
pub use record::{Cell, CoflowRecord, FlowRecord, JobRecord, Recorder, Section, Table};
pub use replay::{replay, send};
pub use run::{Outcome, Progress};
pub use sampler::{LINK_TRACE, Sampler};
pub use workloads::{Workload, WorkloadKind};
pub use world::World;
