//! The keys that describe links, which every kind of topology takes.

use super::port::Sharing;
use super::{Link, Port, Queue, Red};
use crate::model::settings::require;
use crate::model::{Bytes, Error, NodeId, Rate, Result, Time};

const DEFAULT_DELAY: Time = Time::from_micros(5);
const DEFAULT_ALPHA: f64 = 0.125;
const LEAST_DEFAULT_BUFFER: Bytes = Bytes::new(150_000);
const LEAST_DEFAULT_BUFFER_TIME: Time = Time::from_micros(1200);

/// Defines a settings struct with its own fields and the link keys; `flatten` would let unknown keys through.
///
/// The keys of a `layer` stay unset unless they are given, so that it can lie over other keys.
macro_rules! with_link_keys {
    ($(#[$meta:meta])* pub struct $($rest:tt)*) => {
        with_link_keys! {
            @[#[serde(default = "super::link_keys::default_delay")]]
            [#[serde(default = "super::link_keys::default_queue")]]
            [#[serde(default = "super::link_keys::default_loss")]]
            $(#[$meta])* $($rest)*
        }
    };
    ($(#[$meta:meta])* pub layer $($rest:tt)*) => {
        with_link_keys! { @[] [] [] $(#[$meta])* $($rest)* }
    };
    (@[$(#[$delay:meta])?] [$(#[$queue:meta])?] [$(#[$loss:meta])?]
     $(#[$meta:meta])* $name:ident { $($fields:tt)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($fields)*
            /// A host's link has this wire rate in each direction. It is required unless every link has its own.
            rate: Option<$crate::model::Rate>,
            /// A link between routers has this wire rate. The default is `rate`.
            uplink_rate: Option<$crate::model::Rate>,
            /// Each link has this propagation delay, one way.
            $(#[$delay])?
            delay: Option<$crate::model::Time>,
            /// This much may wait at each port of a router. The default is the largest of 150 kB, what the link sends
            /// in 1.2 ms, and what it sends in twice its delay.
            buffer: Option<$crate::model::Bytes>,
            /// If set, a host's own port has this buffer and drops what does not fit. If left out, the port holds
            /// senders back, as Linux does.
            host_buffer: Option<$crate::model::Bytes>,
            /// This chooses how a port orders the packets of one priority class.
            $(#[$queue])?
            queue: Option<super::Queue>,
            /// A link loses each packet with this chance, which must be below 1.
            $(#[$loss])?
            loss: Option<f64>,
            /// Each packet is delayed by up to this much more, at random, and keeps its order.
            jitter: Option<$crate::model::Time>,
            /// A packet is held back with this chance, so that those behind it overtake it.
            reorder: Option<f64>,
            /// A port marks the packets that arrive to a longer queue than this. A host's port marks only if it has a
            /// `host_buffer`.
            ecn_threshold: Option<$crate::model::Bytes>,
            /// If set, a port marks packets at random as they leave (RED).
            ecn: Option<super::Red>,
            /// All the ports of a router share one pool of this size, in place of `buffer`. If they give different
            /// sizes, the largest holds.
            shared_buffer: Option<$crate::model::Bytes>,
            /// A port may hold this many times the free part of the shared pool. The default is 0.125.
            buffer_alpha: Option<f64>,
            /// If true, a router pauses its neighbour instead of dropping packets (priority flow control). This needs
            /// `shared_buffer`.
            pfc: Option<bool>,
            /// If set, `ecn`, `ecn_threshold` and `buffer_alpha` are meant for a port of this rate, and a port of twice
            /// the rate gets twice as much.
            reference_rate: Option<$crate::model::Rate>,
            /// This many cables join two routers, and one if left out. For a host's cables, set it in `tier.host` or on
            /// the link itself.
            parallel: Option<u32>,
        }

        impl $name {
            fn link_keys(&self) -> $crate::model::Result<super::link_keys::LinkKeys> {
                let keys = super::link_keys::LinkKeys {
                    rate: self.rate,
                    uplink_rate: self.uplink_rate,
                    delay: self.delay,
                    buffer: self.buffer,
                    host_buffer: self.host_buffer,
                    queue: self.queue,
                    loss: self.loss,
                    jitter: self.jitter,
                    reorder: self.reorder,
                    ecn_threshold: self.ecn_threshold,
                    ecn: self.ecn,
                    shared_buffer: self.shared_buffer,
                    buffer_alpha: self.buffer_alpha,
                    pfc: self.pfc,
                    reference_rate: self.reference_rate,
                    parallel: self.parallel,
                    host_parallel: None,
                };
                keys.validated()
            }
        }
    };
}
pub(super) use with_link_keys;

pub(super) fn default_delay() -> Option<Time> {
    Some(DEFAULT_DELAY)
}

pub(super) fn default_queue() -> Option<Queue> {
    Some(Queue::default())
}

pub(super) fn default_loss() -> Option<f64> {
    Some(0.0)
}

/// What has been said about some links.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct LinkKeys {
    pub rate: Option<Rate>,
    pub uplink_rate: Option<Rate>,
    pub delay: Option<Time>,
    pub buffer: Option<Bytes>,
    pub host_buffer: Option<Bytes>,
    pub queue: Option<Queue>,
    pub loss: Option<f64>,
    pub jitter: Option<Time>,
    pub reorder: Option<f64>,
    pub ecn_threshold: Option<Bytes>,
    pub ecn: Option<Red>,
    pub shared_buffer: Option<Bytes>,
    pub buffer_alpha: Option<f64>,
    pub pfc: Option<bool>,
    pub reference_rate: Option<Rate>,
    pub parallel: Option<u32>,
    /// `parallel`, if it was given for these very cables.
    pub host_parallel: Option<u32>,
}

impl LinkKeys {
    pub fn validated(self) -> Result<Self> {
        require(self.parallel != Some(0), "parallel", "must be at least 1")?;
        for (key, rate) in
            [("rate", self.rate), ("uplink_rate", self.uplink_rate), ("reference_rate", self.reference_rate)]
        {
            require(rate.is_none_or(|rate| rate.bits_per_sec() >= 1.0), key, "must be at least 1bit/s")?;
        }
        for (key, buffer) in [("buffer", self.buffer), ("host_buffer", self.host_buffer)] {
            require(buffer != Some(Bytes::ZERO), key, "must be above zero")?;
        }
        for (key, chance) in [("loss", self.loss), ("reorder", self.reorder)] {
            let chance = chance.unwrap_or_default();
            require((0.0..1.0).contains(&chance), key, format_args!("must be from 0 to below 1, not {chance}"))?;
        }
        if let Some(Red { min, max, probability }) = self.ecn {
            require(min <= max, "ecn.min", "must be at most `max`")?;
            require((0.0..=1.0).contains(&probability), "ecn.probability", "must be from 0 to 1")?;
        }
        let alpha = self.buffer_alpha.unwrap_or(DEFAULT_ALPHA);
        require(alpha > 0.0 && alpha <= 1024.0, "buffer_alpha", "must be above 0 and at most 1024")?;
        Ok(self)
    }

    /// These keys, and those of `base` where these say nothing.
    pub fn over(self, base: Self) -> Self {
        Self {
            rate: self.rate.or(base.rate),
            uplink_rate: self.uplink_rate.or(self.rate).or(base.uplink_rate),
            delay: self.delay.or(base.delay),
            buffer: self.buffer.or(base.buffer),
            host_buffer: self.host_buffer.or(base.host_buffer),
            queue: self.queue.or(base.queue),
            loss: self.loss.or(base.loss),
            jitter: self.jitter.or(base.jitter),
            reorder: self.reorder.or(base.reorder),
            ecn_threshold: self.ecn_threshold.or(base.ecn_threshold),
            ecn: self.ecn.or(base.ecn),
            shared_buffer: self.shared_buffer.or(base.shared_buffer),
            buffer_alpha: self.buffer_alpha.or(base.buffer_alpha),
            pfc: self.pfc.or(base.pfc),
            reference_rate: self.reference_rate.or(base.reference_rate),
            parallel: self.parallel.or(base.parallel),
            host_parallel: self.parallel,
        }
    }

    /// How many cables join `a` and `b`, in a network whose first `host_count` nodes are hosts.
    pub fn cables(&self, a: NodeId, b: NodeId, host_count: usize) -> u32 {
        if a.min(b).index() >= host_count { self.parallel } else { self.host_parallel }.unwrap_or(1)
    }

    fn sharing(&self, scale: f64) -> Result<Option<Sharing>> {
        let (pfc, alpha) = (self.pfc.unwrap_or_default(), (self.buffer_alpha.unwrap_or(DEFAULT_ALPHA) * scale) as f32);
        let Some(size) = self.shared_buffer else {
            require(self.buffer_alpha.is_none(), "buffer_alpha", "needs a `shared_buffer`")?;
            return require(!pfc, "pfc", "needs a `shared_buffer`, such as \"32MiB\"").map(|()| None);
        };
        require(self.buffer.is_none(), "buffer", "cannot stand beside `shared_buffer`, which takes its place")?;
        require(!pfc || self.host_buffer.is_none(), "host_buffer", "would drop what `pfc` holds back; leave it out")?;
        Ok(Some(Sharing { size, alpha, pfc }))
    }

    /// One direction of a cable, in a network whose first `host_count` nodes are hosts.
    pub fn link(&self, from: NodeId, to: NodeId, host_count: usize) -> Result<Link> {
        let between_routers = from.min(to).index() >= host_count;
        let rate = self.uplink_rate.filter(|_| between_routers).or(self.rate).ok_or_else(|| {
            Error::input("the key `rate` is missing").with_help("give the links a rate, such as rate = \"10Gbit/s\"")
        })?;
        let delay = self.delay.unwrap_or(DEFAULT_DELAY);
        let scale = self.reference_rate.map_or(1.0, |reference| rate.bits_per_sec() / reference.bits_per_sec());
        let scaled = |length: Bytes| Bytes::new((length.as_f64() * scale).round() as u64);
        let sharing = self.sharing(scale)?.filter(|_| from.index() >= host_count);
        let buffer = if from.index() < host_count {
            self.host_buffer
        } else {
            self.buffer
                .or(self.shared_buffer)
                .or(Some(LEAST_DEFAULT_BUFFER.max(rate.bytes_in(LEAST_DEFAULT_BUFFER_TIME.max(delay + delay)))))
        };
        // A port that holds its senders back has no queue to mark.
        let ecn_threshold = buffer.and(self.ecn_threshold).map(scaled);
        let red = buffer.and(self.ecn).map(|red| Red { min: scaled(red.min), max: scaled(red.max), ..red });
        let port = Port { buffer, queue: self.queue.unwrap_or_default(), ecn_threshold, red, sharing };
        let (loss, reorder) = (self.loss.unwrap_or_default(), self.reorder.unwrap_or_default());
        Ok(Link { from, to, rate, delay, loss, jitter: self.jitter.unwrap_or_default(), reorder, port })
    }
}
