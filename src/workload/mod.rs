//! What is sent: generators and readers of traces.

mod arrivals;
pub(crate) mod flows;
pub(crate) mod incast;
mod source;
#[cfg(test)]
mod testing;
pub(crate) mod trace;

pub use arrivals::{Arrivals, Coflow, Extent, Payload, Transfer};
pub use source::{Context, Source};
