//! Statistics and inference: numbers in, numbers out.

pub mod links;
pub mod severity;
