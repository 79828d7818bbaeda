//! What is sent: generators and readers of traces.

mod arrivals;

pub use arrivals::{Arrivals, Coflow, Extent, Payload, Transfer};
