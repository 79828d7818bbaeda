//! Runs a scenario and turns what happened into files, tables and plots.

pub(crate) mod collector;
pub(crate) mod compare;
pub(crate) mod dilation;
pub(crate) mod estimate;
mod files;
pub(crate) mod folder;
mod in_order;
mod logs;
pub(crate) mod output;
pub(crate) mod placement;
pub(crate) mod probe;
pub(crate) mod report;
mod run;
mod samples;
pub(crate) mod sheet;
mod summary;
pub(crate) mod terminal;
pub(crate) mod validate;

pub use run::Run;
pub use summary::{CoflowClass, CoflowTimes, SizeClass, Summary, Times, WorkloadSummary};
