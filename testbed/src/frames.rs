//! Packet sockets, which the relay and the captures read whole frames from.

use std::io::{self, IoSliceMut};
use std::os::fd::AsRawFd;
use std::time::Duration;

use libc::c_int;
use nix::errno::Errno;
use nix::sys::socket::{ControlMessageOwned, LinkAddr, MsgFlags, recvmsg, setsockopt, sockopt};
use socket2::{Domain, Socket, Type};

use crate::sys;

/// Listens for `protocol` on an interface of the calling thread's namespace, or with index 0 on all of them.
pub fn open(interface: u32, protocol: c_int) -> io::Result<Socket> {
    // The kernel cuts this down to what the machine allows.
    const ROOM: usize = 64 << 20;
    let socket = Socket::new(Domain::PACKET, Type::RAW, None)?;
    socket.set_recv_buffer_size(ROOM)?;
    socket.set_send_buffer_size(ROOM)?;
    setsockopt(&socket, sockopt::ReceiveTimestampns, &true)?;
    socket.bind(&sys::packet_address(interface, protocol))?;
    Ok(socket)
}

pub struct Arrival {
    /// The whole frame's, even if less was kept.
    pub length: usize,
    pub interface: u32,
    /// When the kernel received it, since 1970.
    pub time: Duration,
}

/// Takes the next frame into `buffer`, if one is there.
pub fn receive(socket: &Socket, buffer: &mut [u8]) -> io::Result<Option<Arrival>> {
    let (parts, mut control) = (&mut [IoSliceMut::new(buffer)], nix::cmsg_space!(libc::timespec));
    let flags = MsgFlags::MSG_TRUNC | MsgFlags::MSG_DONTWAIT;
    let message = match recvmsg::<LinkAddr>(socket.as_raw_fd(), parts, Some(&mut control), flags) {
        Err(Errno::EAGAIN) => return Ok(None),
        received => received?,
    };
    let (Some(ControlMessageOwned::ScmTimestampns(time)), Some(from)) = (message.cmsgs()?.next(), message.address)
    else {
        return Err(io::Error::other("a frame came without its time or its interface"));
    };
    Ok(Some(Arrival { length: message.bytes, interface: from.ifindex() as u32, time: time.into() }))
}
