//! Which coflow a scheduler serves first, so that a placer can tell who would wait for whom.

use super::aalo;

/// The rule by which a scheduler ranks coflows, least first. Ties go to the earlier arrival.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Order {
    /// None: flows share links.
    Shared,
    /// By arrival alone.
    Arrival,
    /// By the time that the fullest link needs.
    #[default]
    Bottleneck,
    /// By the most that one flow has left.
    LargestFlow,
    /// By the number of unfinished flows.
    Width,
    /// By the bytes left in all.
    Remaining,
    /// By the bytes sent, in Aalo's queues.
    LeastSent,
}

/// What orders go by.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outline {
    pub serial: u64,
    /// In seconds.
    pub bottleneck: f64,
    pub width: usize,
    pub largest_flow: f64,
    pub left: f64,
    pub sent: f64,
}

impl Order {
    pub(crate) fn key(self, coflow: &Outline) -> f64 {
        match self {
            Self::Shared | Self::Arrival => 0.0,
            Self::Bottleneck => coflow.bottleneck,
            Self::LargestFlow => coflow.largest_flow,
            Self::Width => coflow.width as f64,
            Self::Remaining => coflow.left,
            Self::LeastSent => aalo::queue(coflow.sent) as f64,
        }
    }

    /// The share of what `rival` has left that is served before `coflow` ends, where they meet.
    pub(crate) fn share_ahead(self, rival: &Outline, coflow: &Outline) -> f64 {
        match self {
            Self::Shared => (coflow.largest_flow / rival.largest_flow).min(1.0),
            Self::LeastSent => {
                // The rival is served until it drops behind the queue in which the coflow will end.
                let last_queue = aalo::queue(coflow.sent + coflow.left);
                let ahead_in = last_queue.checked_sub(usize::from(rival.serial > coflow.serial));
                ((ahead_in.map_or(0.0, aalo::ceiling) - rival.sent) / rival.left).clamp(0.0, 1.0)
            }
            _ => f64::from((self.key(rival), rival.serial) < (self.key(coflow), coflow.serial)),
        }
    }
}
