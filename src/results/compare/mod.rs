//! The table that compares every combination of some settings over paired seeds.

mod comparison;
mod render;
mod trial;

pub use comparison::{Comparison, Row};
pub use trial::{Finished, Kept, Pairing, Trial};
