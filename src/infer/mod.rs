//! Statistics and inference: numbers in, numbers out.

pub mod arima;
mod correlation;
pub mod hmm;
pub mod linear;
pub mod links;
#[cfg(test)]
mod reference;
pub mod severity;
