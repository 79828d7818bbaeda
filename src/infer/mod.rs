//! Statistics and inference: numbers in, numbers out.

pub mod links;
pub mod arima;
mod correlation;
pub mod hmm;
pub mod linear;
#[cfg(test)]
mod reference;
pub mod severity;
