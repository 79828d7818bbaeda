//! What a tenant knows of the network, where it probes next, and what it concludes.

mod capacities;
mod estimator;
mod explorer;
mod map;
pub mod paths;
mod settings;
mod surveyor;

pub use capacities::Capacities;
pub use estimator::{Estimator, Sighting};
pub use explorer::{Explorer, Purpose};
pub use map::Map;
pub use settings::{Capacity, InferSettings, MigrationSettings, ProbeSettings};
pub use surveyor::Surveyor;
