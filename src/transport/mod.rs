//! Congestion control and load balancing: the traits that packet mode's senders and switches call, and what is built in.
//!
//! An algorithm is made for each connection. It reads [`Ack`]s and changes a [`Control`]. The stack does the rest: it
//! finds losses, sends again, paces and keeps the timers. A [`Balancer`] is made for each switch, and picks next hops.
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

mod balance;
mod bbr;
mod catalog;
mod congestion;
mod cubic;
mod dcqcn;
mod dctcp;
mod hpcc;
mod line_rate;
mod reno;
mod shelf;
mod swift;
mod timely;

pub use balance::{Balancer, NextHop, NextHops, Packet, Switch};
pub(crate) use catalog::{Catalog, Factory};
pub use congestion::{Ack, Congestion, Connection, Control, Delivery, Hop, Phase, Signal};

pub use crate::model::settings::NoSettings;
pub use crate::model::{Protocol, Stack};
