//! What the engine keeps of a transfer. Millions may be in progress, so whatever few of them have is kept aside.

use crate::engine::keys::CoflowKey;
use crate::engine::network::{Network, Way};
use crate::fabric::Load;
use crate::model::{Bytes, HostId, Limit, Rate, Route, Time, Treatment};
use crate::workload::{self, Connection, Payload};

#[derive(Debug)]
pub struct Transfer {
    pub id: u64,
    /// Its position in its workload.
    pub(super) index: u64,
    /// Where it is now.
    pub(super) src: HostId,
    pub(super) dst: HostId,
    size: Bytes,
    /// As the workload gave it, and the true one once it has started.
    pub(super) start: Time,
    pub(super) ideal: Time,
    pub(super) coflow: CoflowKey,
    pub(super) carrier: Carrier,
    pub(super) started: bool,
    /// The application has stopped sending for now.
    pub(super) held: bool,
    extras: Option<Box<Extras>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Carrier {
    /// It needs no link, and is waiting for its start or held.
    Idle,
    /// It needs no link, and is moving at its top rate.
    Local,
    /// No working path joins its hosts.
    Cut,
    /// The fabric has its flow, and has started that if the transfer has started.
    Fabric,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Extras {
    /// `None` if it is sized.
    other_payload: Option<Payload>,
    pub top_rate: Option<Rate>,
    pub stop: Option<Time>,
    pub is_endless: bool,
    pub connection: Connection,
    /// What chooses among equal paths, if its id does not.
    pub path_key: Option<u64>,
    /// What earlier flows delivered.
    pub banked: Bytes,
    /// Since when its carrier has been `Local`.
    pub local_since: Time,
    /// When it ends without the fabric.
    pub ends_at: Time,
}

static NO_EXTRAS: Extras = Extras {
    other_payload: None,
    top_rate: None,
    stop: None,
    is_endless: false,
    connection: Connection { number: 0, card: None },
    path_key: None,
    banked: Bytes::ZERO,
    local_since: Time::ZERO,
    ends_at: Time::NEVER,
};

impl Transfer {
    pub(super) fn new(id: u64, spec: workload::Transfer, coflow: CoflowKey, path_key: Option<u64>) -> Self {
        let workload::Transfer { index, src, dst, payload, start, top_rate, stop, is_endless, connection } = spec;
        let (size, other_payload) = match payload {
            Payload::Sized(size) => (size, None),
            other => (Bytes::ZERO, Some(other)),
        };
        let extras = Extras { other_payload, top_rate, stop, is_endless, connection, path_key, ..NO_EXTRAS };
        Self {
            id,
            index,
            src,
            dst,
            size,
            start,
            ideal: Time::ZERO,
            coflow,
            carrier: Carrier::Idle,
            started: false,
            held: false,
            extras: (extras != NO_EXTRAS).then(|| Box::new(extras)),
        }
    }

    #[inline]
    pub fn extras(&self) -> &Extras {
        self.extras.as_deref().unwrap_or(&NO_EXTRAS)
    }

    pub(super) fn extras_mut(&mut self) -> &mut Extras {
        self.extras.get_or_insert_with(|| Box::new(NO_EXTRAS))
    }

    #[inline]
    pub(super) fn payload(&self) -> Payload {
        self.extras().other_payload.unwrap_or(Payload::Sized(self.size))
    }

    /// When its timer fires; any other entry in the queue of timers is out of date.
    pub(super) fn due(&self) -> Time {
        if self.started { self.extras().ends_at } else { self.start }
    }

    /// What the application allows of the scheduler's `treatment`.
    pub fn restrict(&self, mut treatment: Treatment) -> Treatment {
        treatment.limit = match (treatment.limit, self.extras().top_rate) {
            _ if self.held => Limit::Paused,
            (Limit::Unlimited, Some(top)) => Limit::Cap(top),
            (Limit::Cap(cap), Some(top)) if top < cap => Limit::Cap(top),
            (limit, _) => limit,
        };
        treatment
    }

    pub fn is_sized(&self) -> bool {
        self.extras().other_payload.is_none()
    }

    /// Whether the run waits for its last byte.
    pub fn must_finish(&self) -> bool {
        self.is_sized() && self.extras().stop.is_none()
    }

    /// Whether the fabric is carrying it.
    pub fn is_on_the_wire(&self) -> bool {
        self.started && self.carrier == Carrier::Fabric
    }

    pub(super) fn find_route(&self, network: &mut Network) -> Option<Route> {
        let Extras { path_key, connection, .. } = *self.extras();
        let way = Way { src: self.src, dst: self.dst, key: path_key.unwrap_or(self.id), card: connection.card };
        network.route(way, path_key.is_some())
    }

    /// What a new flow must carry.
    #[inline]
    pub(super) fn load(&self) -> Load {
        match self.payload() {
            Payload::Sized(size) => Load::Sized(size - self.extras().banked),
            Payload::Endless => Load::Endless,
            Payload::Datagrams { rate, .. } => Load::Datagrams(rate),
        }
    }

    /// What it has moved within one host since it was last connected.
    pub(super) fn local_progress(&self, now: Time) -> Bytes {
        if self.carrier != Carrier::Local {
            return Bytes::ZERO;
        }
        let Extras { top_rate, local_since, ends_at, .. } = *self.extras();
        match (self.load(), top_rate) {
            (Load::Sized(left), Some(rate)) if now < ends_at => rate.bytes_in(now - local_since).min(left),
            (Load::Sized(left), _) => left,
            (Load::Datagrams(rate), _) => rate.bytes_in(now - local_since),
            (Load::Endless, _) => Bytes::ZERO,
        }
    }
}
