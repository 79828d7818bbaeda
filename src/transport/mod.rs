//! Congestion control: the trait that packet mode's senders call, and the built-in algorithms.
//!
//! An algorithm is made for each connection. It reads [`Ack`]s and changes a [`Control`]. The stack does the rest: it
//! finds losses, sends again, paces and keeps the timers.
//!
//! ```
//! use rackem::policy::{NoSettings, Registry};
//! use rackem::transport::{Ack, Congestion, Control};
//!
//! /// Keeps twenty segments in flight.
//! struct Fixed;
//!
//! impl Congestion for Fixed {
//!     fn on_ack(&mut self, _: &Ack, control: &mut Control) {
//!         control.window = 20.0;
//!     }
//! }
//!
//! let mut registry = Registry::default();
//! registry.add_congestion("fixed", "a window of 20 segments", |_: &NoSettings, _| Ok(Fixed));
//! ```

mod bbr;
mod catalog;
mod congestion;
mod cubic;
mod dcqcn;
mod dctcp;
mod hpcc;
mod line_rate;
mod reno;
mod swift;
mod timely;

pub(crate) use catalog::{Catalog, Factory};
pub use congestion::{Ack, Congestion, Connection, Control, Delivery, Hop, Phase, Signal};

pub use crate::model::{Protocol, Stack};
