//! Reno (RFC 5681 §3.1): one segment more each round trip, and half after a loss.

use super::{Ack, Congestion, Connection, Control, NoSettings};
use crate::Result;

pub struct Reno;

impl Reno {
    pub fn new(_: &NoSettings, _: &Connection) -> Result<Self> {
        Ok(Self)
    }
}

impl Congestion for Reno {
    #[inline]
    fn on_ack(&mut self, ack: &Ack, control: &mut Control) {
        let segments = control.slow_start(ack);
        control.window += if segments < control.window { segments / control.window } else { 1.0 };
    }

    fn measures_delivery(&self) -> bool {
        false
    }
}
