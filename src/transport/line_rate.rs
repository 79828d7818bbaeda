//! No congestion control: RoCE at the rate of its link, which only pauses hold back.

use super::{Ack, Congestion, Connection, Control, NoSettings, Protocol};
use crate::Result;

pub struct LineRate;

impl LineRate {
    pub fn new(_: &NoSettings, _: &Connection) -> Result<Self> {
        Ok(Self)
    }
}

impl Congestion for LineRate {
    fn on_ack(&mut self, _: &Ack, _: &mut Control) {}

    fn protocol(&self) -> Protocol {
        Protocol::Roce
    }
}
