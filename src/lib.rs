//! A datacenter network emulator: one scenario as a flow simulation, a packet emulation or real TCP.
//!
//! ```
//! use rackem::{Loader, Mode, Run};
//!
//! let text = r#"
//!     topology = { kind = "switch", hosts = 9, rate = "1Gbit/s" }
//!     workload.burst = { kind = "incast", receiver = "h0", senders = 8, size = "1MB" }
//! "#;
//! let scenario = Loader::new().parse(text, "incast.toml")?.with_mode(Mode::Flow);
//! let summary = Run::new(&scenario).execute()?;
//! assert_eq!(summary.flows.finished, 8);
//! # Ok::<(), rackem::Error>(())
//! ```
//!
//! [`Scenario::builder`] makes a scenario from values, and [`Run::on_flow`] hands over what became of each flow.
//!
//! A program that uses [`Mode::Testbed`] must call [`serve_if_worker`] first in `main`. To add a policy, see [`policy`];
//! for a congestion control or a load balancer, [`transport`].

#![warn(missing_docs)]
// Some of the core serves only the testbed and its labs.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

mod cli;
mod engine;
mod fabric;
mod infer;
mod model;
pub mod policy;
mod results;
mod runner;
mod scenario;
#[cfg(target_os = "linux")]
#[path = "../testbed/mod.rs"]
mod testbed;
mod topology;
pub mod transport;
mod workload;

pub use cli::command_line;
pub use engine::Progress;
#[doc(hidden)]
pub use fabric::conformance;
pub use fabric::testbed::serve_if_worker;
pub use fabric::{Fidelity, PacketCounts};
pub use model::settings::require;
pub use model::{
    Bytes, Error, ErrorKind, FlowId, HostId, Limit, LinkId, Mode, NodeId, RackId, Rate, Result, Time, Treatment,
};
pub use results::{CoflowClass, CoflowTimes, FlowResult, SizeClass, Summary, Times, WorkloadSummary};
pub use runner::Run;
pub use scenario::{Loader, Network, Scenario, ScenarioBuilder, Transfer, Workload};
pub use topology::{Link, Topology};
