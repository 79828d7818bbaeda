//! Turns what happened in runs into files, tables and plots.

pub(crate) mod collector;
pub(crate) mod compare;
pub(crate) mod estimate;
pub(crate) mod files;
pub(crate) mod flow_result;
pub(crate) mod folder;
mod in_order;
pub(crate) mod inference;
pub(crate) mod output;
pub(crate) mod placement;
pub(crate) mod report;
mod samples;
pub(crate) mod sheet;
pub(crate) mod staging;
mod summary;
pub(crate) mod terminal;
pub(crate) mod validate;

pub use flow_result::FlowResult;
pub use summary::{CoflowClass, CoflowTimes, SizeClass, Summary, Times, WorkloadSummary};
