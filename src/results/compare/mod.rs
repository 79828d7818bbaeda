//! The table that compares every combination of some settings over paired seeds.

mod comparison;
mod pairs;
mod render;
mod trial;
mod trials;

pub use comparison::{Comparison, Row};
pub use trial::{Finished, Kept, Pairing, Trial};
pub use trials::{Packed, Trials};
