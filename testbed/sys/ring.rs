//! A packet socket whose frames arrive in memory that is shared with the kernel.
//!
//! Reading takes no system call, and the room does not depend on `net.core.rmem_max`, which is small on most machines.

use std::io;
use std::num::NonZeroUsize;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use libc::{c_int, sockaddr_ll, tpacket2_hdr};
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use socket2::{Domain, SockFilter, Socket, Type};

use super::{option, packet_address, set_option};
use crate::testbed::bpf::Instruction;

/// What the kernel puts in a slot before the frame, at most.
const PREAMBLE: usize = 128;
/// Slots come in blocks of this size, each of which the kernel allocates whole.
const BLOCK: usize = 1 << 20;

/// Which frames a [`Ring`] gets, and how it keeps them.
pub struct Shape<'a> {
    /// An interface of the calling thread's namespace, or 0 for all of them.
    pub interface: u32,
    pub protocol: c_int,
    /// How much of each frame is kept.
    pub kept: usize,
    pub slots: usize,
    /// Whether frames come, and are sent, behind the kernel's note on offloads. With it, large packets stay whole.
    pub offloads: bool,
    /// If empty, every frame is wanted.
    pub filter: &'a [Instruction],
}

pub struct Arrival<'a> {
    /// What was kept, behind the note on offloads if the ring has those.
    pub bytes: &'a [u8],
    /// The whole frame's, even if less was kept.
    pub length: usize,
    pub interface: u32,
    /// Whether the interface sent it.
    pub outgoing: bool,
    /// When the kernel saw it, since 1970.
    pub time: Duration,
}

impl Arrival<'_> {
    /// How long it has waited in the ring. The time of day can be set, so the answer is bounded.
    pub fn age(&self) -> Duration {
        UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(self.time).min(Duration::from_secs(1))
    }
}

pub struct Ring {
    socket: Socket,
    memory: NonNull<u8>,
    blocks: usize,
    slot: usize,
    next: usize,
    note: usize,
}

// SAFETY: the mapping belongs to this value alone, and is tied to no thread.
unsafe impl Send for Ring {}

impl Ring {
    /// The length of the kernel's note on offloads, a `virtio_net_hdr`.
    pub const OFFLOAD_NOTE: usize = 10;

    pub fn open(shape: &Shape) -> io::Result<Self> {
        let socket = Socket::new(Domain::PACKET, Type::RAW, None)?;
        let slot = (PREAMBLE + shape.kept).next_multiple_of(64);
        let blocks = shape.slots.div_ceil(BLOCK / slot);
        let request = libc::tpacket_req {
            tp_block_size: BLOCK as u32,
            tp_block_nr: blocks as u32,
            tp_frame_size: slot as u32,
            tp_frame_nr: (BLOCK / slot * blocks) as u32,
        };
        set_option(&socket, libc::SOL_PACKET, libc::PACKET_VERSION, libc::tpacket_versions::TPACKET_V2 as c_int)?;
        set_option(&socket, libc::SOL_PACKET, libc::PACKET_VNET_HDR, c_int::from(shape.offloads))?;
        set_option(&socket, libc::SOL_PACKET, libc::PACKET_RX_RING, request)?;
        if !shape.filter.is_empty() {
            let compile = |&Instruction(code, yes, no, operand)| SockFilter::new(code, yes, no, operand);
            socket.attach_filter(&shape.filter.iter().map(compile).collect::<Vec<_>>())?;
        }
        // The kernel cuts this down to what the machine allows.
        socket.set_send_buffer_size(16 << 20)?;
        socket.bind(&packet_address(shape.interface, shape.protocol))?;
        let length = NonZeroUsize::new(blocks * BLOCK).ok_or(io::ErrorKind::InvalidInput)?;
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: a new mapping, at an address of the kernel's choosing, of the ring that was just made.
        let memory = unsafe { mmap(None, length, access, MapFlags::MAP_SHARED, &socket, 0) }?.cast();
        Ok(Self { socket, memory, blocks, slot, next: 0, note: if shape.offloads { Self::OFFLOAD_NOTE } else { 0 } })
    }

    pub fn socket(&self) -> &Socket {
        &self.socket
    }

    /// Shows the next frame to `read`, if one is there, and gives its slot back to the kernel.
    pub fn take<T>(&mut self, read: impl FnOnce(Arrival) -> T) -> Option<T> {
        let per_block = BLOCK / self.slot;
        // SAFETY: `next` is below the number of slots, so the whole slot lies in the mapping.
        let start = unsafe { self.memory.add(self.next / per_block * BLOCK + self.next % per_block * self.slot) };
        // SAFETY: a slot is aligned and starts with its status, by which the kernel and this thread take turns.
        let status = unsafe { AtomicU32::from_ptr(start.cast().as_ptr()) };
        if status.load(Ordering::Acquire) & libc::TP_STATUS_USER == 0 {
            return None;
        }
        // SAFETY: the kernel has filled the slot with these two and the frame, and leaves it alone until it is given
        // back. The rest of the slot is initialized, since the mapping began as zeros.
        let (header, from, slot) = unsafe {
            let from = start.add(size_of::<tpacket2_hdr>()).cast::<sockaddr_ll>().read();
            (start.cast::<tpacket2_hdr>().read(), from, std::slice::from_raw_parts(start.as_ptr(), self.slot))
        };
        let frame = usize::from(header.tp_mac);
        let result = read(Arrival {
            bytes: &slot[frame - self.note..frame + header.tp_snaplen as usize],
            length: header.tp_len as usize,
            interface: from.sll_ifindex as u32,
            outgoing: from.sll_pkttype == libc::PACKET_OUTGOING,
            time: Duration::new(header.tp_sec.into(), header.tp_nsec),
        });
        status.store(libc::TP_STATUS_KERNEL, Ordering::Release);
        self.next = (self.next + 1) % (per_block * self.blocks);
        Some(result)
    }
}

/// How many frames found the ring of `socket` full, since this was last asked.
pub fn frames_missed(socket: &Socket) -> io::Result<u64> {
    // SAFETY: an array of integers.
    let [_seen, missed]: [u32; 2] = unsafe { option(socket, libc::SOL_PACKET, libc::PACKET_STATISTICS) }?;
    Ok(missed.into())
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `open` made, and no frame outlives `take`.
        let _ = unsafe { munmap(self.memory.cast(), self.blocks * BLOCK) };
    }
}
