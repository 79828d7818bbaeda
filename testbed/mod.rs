//! Network namespaces, shaped links and timed TCP flows, with no root.
//!
//! A [`Plan`] describes a network. A worker process builds it and holds each namespace by a descriptor alone, so
//! nothing outlives that process. A [`Run`] drives timed flows through it; a [`Lab`] stays up for other programs.
//! The routers are namespaces too, or else [`Switches`] that the caller supplies.
//!
//! Times are real ones. Rates are in bytes a second and sizes in bytes, both as Ethernet frames without their checksum unless they are
//! called payload. This folder imports nothing from `src`.

mod address;
mod bpf;
mod capture;
pub mod congestion;
mod error;
mod identity;
mod lab;
mod namespace;
mod netlink;
mod network;
mod patch_panel;
mod plan;
mod port;
mod process;
pub mod programs;
mod relay;
mod routes;
mod run;
mod settings;
#[allow(unsafe_code)]
mod sys;
mod wire;

pub use address::of_node as node_address;
pub use error::{Error, ErrorKind};
pub use lab::{Description, Lab, Lifetime, LinkState, Origin};
pub use namespace::most_open_files;
pub use plan::{Link, Plan, Sizes, Tcp};
pub use port::Counters;
pub use process::{ask_to_end, serve_if_worker};
pub use run::{Ended, Findings, Limit, LinkFindings, Load, Order, Run, Treatment, now};
pub use sys::end_with_this_thread;
pub use wire::{Outcome, Packet, PathKey, Punctuality, Switches};
