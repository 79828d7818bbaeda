//! The one record that the emulator moves about: a packet without its payload, or a timer.

use super::target::Target;
use crate::model::Time;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Data,
    Ack,
    Syn,
    SynAck,
    /// The third packet of a handshake.
    Confirm,
    Datagram,
    RoceData,
    RoceAck,
    NdpData,
    /// NDP's data once it has been trimmed.
    NdpHeader,
    /// An ACK, a NACK or a pull.
    NdpAnswer,
    /// A port can send the next packet of its queue.
    PortFree,
    /// A frame of priority flow control reaches a port, for the class in `flags`.
    Pause,
    Resume,
    /// It is time to look for a deadlock among pauses.
    Watchdog,
    /// A connection may be able to send.
    SendTimer,
    RetransmitTimer,
    AckTimer,
    /// A host may send its next pull.
    PullTimer,
}

impl Kind {
    /// Whether an event of this kind is a packet arriving over a link.
    pub fn is_arrival(self) -> bool {
        (self as u8) < Self::PortFree as u8
    }

    #[inline(always)]
    pub fn is_for_receiver(self) -> bool {
        self.is_data() || matches!(self, Self::Syn | Self::Confirm | Self::NdpHeader | Self::AckTimer)
    }

    #[inline(always)]
    pub fn is_data(self) -> bool {
        matches!(self, Self::Data | Self::Datagram | Self::RoceData | Self::NdpData)
    }
}

/// Bits of [`Event::flags`].
pub mod flag {
    /// The sender understands ECN marks.
    pub const MARKABLE: u8 = 1;
    /// Data that met congestion, or an ACK that echoes it.
    pub const MARKED: u8 = 2;
    /// Data to be acknowledged at once.
    pub const PUSH: u8 = 4;
    /// Data sent before, or an ACK that answers such data. Real stacks tell this from timestamps.
    pub const RESENT: u8 = 8;
    /// The first data after the window was lowered: CWR of RFC 3168.
    pub const REDUCED: u8 = 16;
    /// An ACK whose first SACK block tells of a segment that came twice (RFC 2883).
    pub const DUPLICATE: u8 = 32;
    /// A RoCE ACK that asks the sender to go back, or NDP's answer to a header.
    pub const NEGATIVE: u8 = 64;
    /// A RoCE packet whose `options` are the place of a record, in which switches write.
    pub const TELEMETRY: u8 = 128;
}

/// 32 bytes, copied from tick to tick, so that the events of one tick lie side by side in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Event {
    pub at: Time,
    /// An ACK's SACK blocks; or what data that has not yet left its host asks of the NIC. Zero is nothing.
    /// RoCE and NDP have the rest of their headers here.
    pub options: u64,
    pub target: Target,
    /// Where it stands in the table of paths.
    pub hop: u32,
    /// The low bits of the segment's number; in an ACK, of the first segment that is missing.
    pub seq: u32,
    /// Bytes on the wire.
    pub size: u16,
    pub kind: Kind,
    pub flags: u8,
}

impl Event {
    #[inline]
    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// Marks it by ECN if it can be, and returns how many marks that makes.
    #[inline(always)]
    pub fn mark(&mut self) -> u64 {
        self.flags |= u8::from(self.has(flag::MARKABLE)) * flag::MARKED;
        self.has(flag::MARKABLE).into()
    }
}

/// The segment number nearest to `near` that has these low bits. Windows are under 2^31 segments.
#[inline]
pub fn widen(low_bits: u32, near: u64) -> u64 {
    near.wrapping_add_signed((low_bits.wrapping_sub(near as u32) as i32).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_is_half_a_cache_line() {
        assert_eq!(size_of::<Event>(), 32);
    }

    #[test]
    fn segment_numbers_survive_the_wrap() {
        for (number, near) in [(5, 0), (0, 5), ((1 << 32) + 3, (1 << 32) - 9), ((7 << 32) - 1, (7 << 32) + (1 << 30))] {
            assert_eq!(widen(number as u32, near), number);
        }
    }
}
