//! Segments of one flow that travel together, evenly spaced.

use crate::fabric::flow::moment::Moment;
use crate::model::FlowId;
use crate::model::numbers::{larger, smaller};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// Its first segment reaches the port of its hop.
    Arriving,
    /// It waits at that port behind higher classes, until its own class has been served this much.
    Waiting(f64),
    /// Its first ACK reaches the sender.
    Acknowledged,
}

#[derive(Clone, Copy, Debug)]
pub struct Train {
    pub flow: FlowId,
    /// Tells its flow from later ones with the same id.
    pub serial: u64,
    pub stage: Stage,
    pub hop: u32,
    pub class: u8,
    /// Whether its flow has more to send.
    pub is_followed: bool,
    /// How many segments its flow had sent before it, repeats included.
    pub position: u64,
    /// Those that have not been lost. All but the last are full.
    pub segments: u32,
    /// The size of a full one and of the last on the wire.
    pub full: f64,
    pub last: f64,
    /// How much its sender would hand to its card at once, if the card took any amount.
    pub burst: f64,
    /// From its first segment to its last.
    pub span: Moment,
    /// Lost segments that later ones of this train will show to be missing.
    pub lost: u32,
    pub marked_share: f64,
    /// When its first and its last segment were sent.
    pub sent: [Moment; 2],
    /// How many segments had been acknowledged by then, and when the last of those was.
    pub delivered_before: (u64, Moment),
}

impl Train {
    pub fn bytes(&self) -> f64 {
        f64::from(self.segments - 1) * self.full + self.last
    }

    pub fn is(&self, owner: Owner) -> bool {
        (self.serial, self.position) == (owner.serial, owner.position)
    }

    /// Marks those of its last `bytes` that find more than `threshold`, as the backlog goes from one length to another.
    /// Returns how many more segments are marked.
    #[inline]
    pub fn mark(&mut self, bytes: f64, [from, to]: [f64; 2], threshold: f64) -> f64 {
        let (above, change) = (larger(from, to) - threshold, (to - from).abs());
        if above <= 0.0 {
            return 0.0;
        }
        let share = above / larger(change, above) * smaller(bytes / self.bytes(), 1.0);
        let more = larger(share - self.marked_share, 0.0);
        self.marked_share += more;
        more * f64::from(self.segments)
    }

    pub fn first(&self) -> f64 {
        if self.segments > 1 { self.full } else { self.last }
    }
}

/// What a train would meet at a port, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Forecast {
    /// What the link sends from now until the first segment has left.
    pub before_first: f64,
    /// What it sends from the arrival of the last segment until that has left.
    pub before_last: f64,
    /// What the buffer holds when the first segment has come, and when the last has.
    pub queue: [f64; 2],
}

/// Tells a train from later ones in its slot.
#[derive(Clone, Copy)]
pub struct Owner {
    pub slot: u32,
    pub flow: FlowId,
    pub serial: u64,
    pub position: u64,
}
