//! Every number of the model that is no setting. Times are in picoseconds.

const MILLISECOND: f64 = 1e9;

// Fitted to packet mode, on the scenarios that `scripts/prediction.py grain` runs and on no others. The first three
// are the grain of the model: finer is nearer to packet mode, and slower.

/// A window is sent as about this many trains,
pub const TRAINS_IN_A_WINDOW: f64 = 2.0;
/// of about this many segments at the least and at the most.
pub const SHORT_TRAIN: f64 = 45.0;
pub const LONG_TRAIN: f64 = 128.0;
/// A train leaves in this share of the time over which its ACKs came, since Linux gathers segments into bursts.
pub const BUNCHING: f64 = 0.7;
/// In a fair queue, a rival with more to send is expected to send this many times what it has waiting.
pub const RIVAL_STAY: f64 = 4.0;

// Not fitted: they bound what a long flow costs.

/// A paced train lasts for its share of a round trip, or for this long if that is more.
pub const SHORT_PACED_SPAN: f64 = 0.1 * MILLISECOND;
/// TCP has settled when, since the last flow began, this many trains have been sent, this many for each flow that is
/// young, and each flow has had this many round trips. A flow is young until it has sent this many segments.
pub const CALM_TRAINS: u64 = 5000;
pub const CALM_TRAINS_OF_A_FLOW: u64 = 16;
pub const CALM_ROUND_TRIPS: f64 = 50.0;
pub const YOUNG_FLOW: u64 = 16;

// Linux's own.

/// A socket keeps what it sends in this time in its host's queue, at the pace that its window and round trip give.
pub const HOST_QUEUE_TIME: f64 = 1000.0 / 1024.0 * MILLISECOND;
pub const MOST_IN_HOST_QUEUE: f64 = 4.0 * 1024.0 * 1024.0;
/// That pace, in windows a round trip.
pub const PACE_IN_SLOW_START: f64 = 2.0;
pub const PACE_IN_AVOIDANCE: f64 = 1.2;
/// A socket may always queue two offloaded packets, each of what its link sends in this time and of at most this size.
pub const OFFLOAD_TIME: f64 = 0.5 * MILLISECOND;
pub const LARGEST_OFFLOAD: f64 = 65_536.0;
/// It offloads a packet once this share of its window is free.
pub const BURST_SHARE: f64 = 1.0 / 3.0;
/// What a tail-loss probe waits beyond two round trips.
pub const PROBE_MARGIN: f64 = 2.0 * MILLISECOND;
pub const LONGEST_TIMEOUT: f64 = 120_000.0 * MILLISECOND;
/// HyStart wants this many samples of a round trip, so a train in slow start is acknowledged in up to that many parts.
pub const HYSTART_SAMPLES: u32 = 9;

// Where the summary says that a run is beyond the model.

/// The share of segments that is lost.
pub const HEAVY_LOSS: f64 = 0.02;
/// The share of flows that meet a timeout.
pub const MANY_TIMEOUTS: f64 = 0.02;
