//! Units, ids, errors, random streams, and the types that policies and fabrics share.

mod balance;
mod error;
mod ids;
pub(crate) mod limits;
pub(crate) mod memory;
pub(crate) mod numbers;
mod quantity;
pub(crate) mod random;
pub(crate) mod rows;
mod setting_reader;
pub(crate) mod settings;
pub(crate) mod source;
pub(crate) mod statistics;
pub(crate) mod text;
mod traffic;
mod transport;
mod units;

pub(crate) use balance::Balance;
pub(crate) use error::nearest;
pub use error::{Error, ErrorKind, Result};
pub use ids::{FlowId, HostId, LinkId, NodeId, RackId};
pub use traffic::{Limit, Mode, Route, Treatment};
pub(crate) use transport::{Fluid, Recovery, Transport};
pub use transport::{Protocol, Stack};
pub use units::{Bytes, Power, Rate, Time};
