//! What becomes of a packet that does not fit. NDP's loses its payload, and its header goes on ahead of all data, so
//! that the receiver learns of the loss at once (Handley et al., SIGCOMM 2017).

use super::Network;
use crate::fabric::packet::event::{Event, Kind};

impl Network {
    /// `packet` has found its class of a FIFO port full.
    #[inline(never)]
    pub(super) fn overflow(&mut self, index: usize, mut packet: Event, class: u8) {
        let port = &mut self.ports[index];
        // Half the time the last in the queue gives up its place, which keeps flows from locking into a phase.
        if packet.kind == Kind::NdpData
            && !port.has_lanes
            && port.noise.happens(0.5)
            && let Some(last) = port.queue.as_mut().and_then(|queue| queue.last_mut(&mut self.store.buffer, class))
            && (last.kind, last.size) == (packet.kind, packet.size)
        {
            let now = packet.at;
            // The place keeps its account in a shared buffer.
            packet = std::mem::replace(last, Event { target: last.target, ..packet });
            self.wires[index].count_wait(now - std::mem::replace(&mut packet.at, now), packet.size);
        }
        self.refuse(index, packet);
    }

    pub(super) fn refuse(&mut self, index: usize, packet: Event) {
        if packet.kind != Kind::NdpData {
            return self.ports[index].drops += 1;
        }
        self.trims += 1;
        self.send_ahead(index, Event { kind: Kind::NdpHeader, size: packet.options as u16, ..packet });
    }

    /// Nothing overtakes or pauses a header, an ACK or a pull, so it needs no queue: it follows what the wire has been
    /// given, and the data that waits leaves that much later.
    #[inline(never)]
    pub(super) fn send_ahead(&mut self, index: usize, packet: Event) {
        if self.wires[index].idle_at - packet.at >= self.ports[index].ack_ring {
            return self.ports[index].drops += 1;
        }
        self.transmit(index, packet);
    }
}
