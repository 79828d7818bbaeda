//! The same flows in several modes, and how far their times agree with a reference.

mod agreement;
pub(crate) mod errors;
mod files;
mod fit;
mod measured;
mod render;
mod takes;
mod verdict;

pub use agreement::{Reference, Validation};
pub use files::time_column;
pub use fit::{Fit, Fitted};
pub use measured::{Measured, Reading, Timings};
pub use takes::{Script, Take};
