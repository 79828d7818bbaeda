//! Sweeps: every combination of some settings over paired seeds, and the table that compares them.

mod comparison;
mod render;
mod store;
mod sweep;

pub use comparison::{Comparison, Row};
pub use store::Store;
pub use sweep::{Axis, Sweep, Trial};
