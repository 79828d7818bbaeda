//! The same flows in several modes, and how far their times agree with a reference.

mod agreement;
mod measured;
mod render;
mod takes;

pub use agreement::Validation;
pub use measured::Measured;
pub use takes::{Script, Take};
