//! The `[transport]` table, which the engine and all three fabrics read.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toml::Table;

use super::settings::{self, require};
use super::{Bytes, Error, Result, Time};

/// What carries a flow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Protocol {
    /// Flows use the TCP that `stack` chooses.
    #[default]
    Tcp,
    /// Flows use RDMA over Converged Ethernet, and start at the line rate.
    Roce,
    /// Switches trim packets that do not fit, and receivers pull what they have room for.
    Ndp,
}

impl std::fmt::Display for Protocol {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// How RoCE repairs a loss.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Recovery {
    /// The receiver drops all that follows a gap, and the sender starts again from there.
    #[default]
    GoBackN,
    /// The receiver keeps what follows a gap, and only what was lost is sent again.
    Selective,
}

/// Whose TCP packet mode runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Stack {
    /// It models the Linux kernel's TCP, which the testbed runs.
    #[default]
    Linux,
    /// It models the textbook TCP of ns-3 and htsim.
    Rfc,
}

/// What flow mode knows of TCP.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Fluid {
    /// Flows get their max-min fair share at once.
    #[default]
    Ideal,
    /// Flows have windows, wait in queues and lose segments.
    Tcp,
}

/// These keys set how senders and receivers behave.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Transport {
    /// This chooses the transport protocol.
    pub protocol: Protocol,
    /// This chooses how RoCE repairs a loss.
    pub recovery: Recovery,
    /// This chooses which TCP packet mode runs.
    pub stack: Stack,
    /// This chooses how flow mode models TCP. It is the same for every workload of a run.
    pub fluid: Fluid,
    /// This names the congestion control, which may also be your own or, in the testbed, any that the kernel offers.
    /// Under RoCE the default is `dcqcn`, and NDP has `none`.
    pub congestion: String,
    /// If true, ports may mark segments, and the sender treats a mark like a loss (RFC 3168). DCTCP is marked without
    /// this key.
    pub ecn: bool,
    /// A full segment carries this much payload.
    pub mss: Bytes,
    /// Each segment adds this much to its payload on the wire, and an ACK has this size.
    pub header: Bytes,
    /// A connection starts with a congestion window of this many segments.
    pub initial_window: u32,
    /// A connection starts with a slow-start threshold of this many segments. If left out, there is none.
    pub initial_ssthresh: Option<u32>,
    /// A flow never has more than this in flight. Raise it to fill a long, fast path with one flow.
    pub max_window: Bytes,
    /// A retransmission timeout lasts at least this long. Under NDP the default is 1 ms.
    pub min_rto: Time,
    /// One ACK covers this many segments. Under RoCE the default is 1.
    pub ack_every: u32,
    /// If true, TCP recovers from losses with selective acknowledgements. If false, it recovers as NewReno.
    pub sack: bool,
    /// If true, a lost last segment is sent again after about two round trips, without waiting for a timeout.
    pub tail_loss_probe: bool,
    /// If true, a flow's time includes opening its connection.
    pub handshake: bool,
    /// If true, a flow takes over an idle connection between its two hosts, with that connection's window and path.
    pub reuse: bool,
    /// Each new segment after a connection's first window leaves its host late by a random time up to this. The default
    /// is the time of one full segment on the slowest link of the path, and half of that under `rfc`.
    pub jitter: Option<Time>,
    /// The `linux` stack rounds its timers up to this, which is one over the kernel's `CONFIG_HZ`. `0s` makes them
    /// exact.
    pub tick: Time,
    /// Each `[transport.NAME]`, with its defaults filled in.
    #[serde(skip)]
    pub algorithms: Table,
    /// What the algorithm adds to `header`.
    #[serde(skip)]
    pub overhead: Bytes,
    /// The workload that has these settings to itself.
    #[serde(skip)]
    pub workload: Option<String>,
    /// Packet mode and the testbed keep its connections even without `reuse`, which also gives two hosts one path.
    #[serde(skip)]
    pub keeps_connections: bool,
}

impl Default for Transport {
    fn default() -> Self {
        Self {
            protocol: Protocol::default(),
            recovery: Recovery::default(),
            stack: Stack::default(),
            fluid: Fluid::default(),
            congestion: "cubic".into(),
            ecn: false,
            mss: Bytes::new(1448),
            header: Bytes::new(66),
            initial_window: 10,
            initial_ssthresh: None,
            max_window: Bytes::new(4 << 20),
            min_rto: Time::from_millis(200),
            ack_every: 2,
            sack: true,
            tail_loss_probe: true,
            handshake: false,
            reuse: false,
            jitter: None,
            tick: Time::from_millis(4),
            algorithms: Table::new(),
            overhead: Bytes::ZERO,
            workload: None,
            keeps_connections: false,
        }
    }
}

impl Transport {
    /// IPv4 and TCP without options.
    pub const SMALLEST_REAL_HEADER: Bytes = Bytes::new(40);
    const LARGEST_PACKET: Bytes = Bytes::new(65_535);
    /// The most that TCP's window scaling can advertise (RFC 7323).
    const LARGEST_WINDOW: Bytes = Bytes::new(1 << 30);

    /// The share of a wire rate that is payload.
    pub fn efficiency(&self) -> f64 {
        self.mss.as_f64() / (self.mss + self.header).as_f64()
    }

    /// A full segment on the wire in packet mode.
    pub fn full_packet(&self) -> Bytes {
        self.mss + self.header + self.overhead
    }

    /// The table that reads back as these settings.
    pub fn resolved(&self) -> Result<Table> {
        Ok(settings::to_table(self)?.into_iter().chain(self.algorithms.clone()).collect())
    }

    /// Lays `error` at `key` of the table that these settings came from.
    pub fn blame(&self, key: &str, error: Error) -> Error {
        self.locate(error.at_key(key))
    }

    /// Puts the table that these settings came from in front of the key of `error`.
    pub fn locate(&self, error: Error) -> Error {
        let error = error.at_key("transport");
        self.workload.iter().fold(error, |error, name| error.at_key(name).at_key("workload"))
    }

    pub fn validate(&self) -> Result<()> {
        require(self.mss > Bytes::ZERO, "mss", "must be at least 1B")?;
        require(self.full_packet() <= Self::LARGEST_PACKET, "mss", "with the header, must be at most 65535B")?;
        require(self.initial_window >= 1, "initial_window", "must be at least 1 segment")?;
        require(self.initial_ssthresh.is_none_or(|n| n >= 2), "initial_ssthresh", "must be at least 2 segments")?;
        require(self.max_window >= self.mss, "max_window", "must hold at least one segment")?;
        require(self.max_window <= Self::LARGEST_WINDOW, "max_window", "must be at most 1GiB, as in TCP")?;
        require(self.min_rto > Time::ZERO, "min_rto", "must be above zero")?;
        require(self.jitter.is_none_or(|time| time <= Time::from_secs(1)), "jitter", "must be at most 1s")?;
        require(self.tick <= Time::from_secs(1), "tick", "must be at most 1s")?;
        require(!self.handshake || self.protocol == Protocol::Tcp, "handshake", "is for TCP alone")?;
        require(self.ack_every >= 1, "ack_every", "must be at least 1 segment")
    }
}
