//! Statistics and inference: numbers in, numbers out.

pub mod severity;
