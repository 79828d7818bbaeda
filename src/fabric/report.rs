//! What a fabric has to say when a flow or a run is over.

use serde::{Deserialize, Serialize};

use crate::model::{Bytes, Time};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// By link index.
    pub links: Vec<LinkReport>,
    pub packets: Option<PacketCounts>,
    pub fidelity: Option<Fidelity>,
    /// What the run itself has shown of the mode's limits, for the summary's approximations.
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LinkReport {
    /// On the wire.
    pub bytes: Bytes,
    pub drops: u64,
    pub marks: u64,
    pub mean_queue_bytes: f64,
    pub max_queue: Bytes,
    /// For how long the far end kept some class paused.
    pub paused: Time,
}

/// What TCP met on one flow.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TcpFacts {
    /// The smoothed round trip at the end.
    pub round_trip: Time,
    pub retransmits: u32,
}

/// The work of a run in packet mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct PacketCounts {
    /// Data segments delivered in order.
    pub delivered: u64,
    /// Link crossings, ACKs included.
    pub hops: u64,
    /// Packets lost to full queues, lossy links and failures.
    pub drops: u64,
    /// Packets marked by ECN.
    pub marks: u64,
    /// Segments sent again.
    pub retransmits: u64,
    /// Retransmission timeouts.
    pub timeouts: u64,
    /// Pauses that priority flow control imposed.
    pub pauses: u64,
    /// NDP's packets that a full queue cut down to their headers.
    pub trims: u64,
    /// Segments, not sent again, that arrived after a later one.
    pub reordered: u64,
}

/// The testbed's verdict on itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Fidelity {
    /// False when the machine, not the scenario, set the pace.
    pub ok: bool,
    /// Why not.
    pub reasons: Vec<String>,
}
