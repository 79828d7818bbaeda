//! Runs scenarios: once, as a sweep, as a replay in each mode, or to probe or fit them. Places containers too.

pub(crate) mod dilation;
pub(crate) mod fit;
pub(crate) mod inference;
mod logs;
mod parameter;
pub(crate) mod placing;
pub(crate) mod probe;
pub(crate) mod replay;
mod run;
pub(crate) mod store;
pub(crate) mod sweep;

pub use run::Run;
