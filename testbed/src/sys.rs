//! System calls, above all those that have no safe wrapper. All of the crate's `unsafe` is here.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use libc::c_int;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use socket2::{SockAddr, SockAddrStorage, Socket};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

// From linux/if_packet.h.
const PACKET_STATISTICS: c_int = 6;
pub const PACKET_VNET_HDR: c_int = 15;

pub fn set_option(socket: &Socket, level: c_int, name: c_int, value: c_int) -> io::Result<()> {
    let length = size_of::<c_int>() as libc::socklen_t;
    // SAFETY: the pointer and the length describe `value`, which outlives the call.
    Errno::result(unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, (&raw const value).cast(), length) })?;
    Ok(())
}

/// Hands a socket to the current tokio runtime.
pub fn register(socket: Socket, interest: Interest) -> io::Result<AsyncFd<Socket>> {
    // SAFETY: a `Socket` owns one descriptor for life, and this crate never replaces the one inside an `AsyncFd`.
    Ok(unsafe { AsyncFd::register_with_interest(socket, interest) }?)
}

/// # Safety
///
/// Every bit pattern must be a valid `T`.
unsafe fn option<T>(socket: &Socket, level: c_int, name: c_int) -> io::Result<T> {
    let mut value = MaybeUninit::<T>::zeroed();
    let mut length = size_of::<T>() as libc::socklen_t;
    // SAFETY: the kernel writes at most `length` bytes, which is the size of `value`.
    Errno::result(unsafe {
        libc::getsockopt(socket.as_raw_fd(), level, name, value.as_mut_ptr().cast(), &mut length)
    })?;
    // SAFETY: every byte is initialized, and the caller vouches for any bit pattern.
    Ok(unsafe { value.assume_init() })
}

pub fn tcp_info(socket: &Socket) -> io::Result<libc::tcp_info> {
    // SAFETY: `tcp_info` holds only integers.
    unsafe { option(socket, libc::IPPROTO_TCP, libc::TCP_INFO) }
}

/// How many packets found a packet socket full, since this was last asked.
pub fn packets_missed(socket: &Socket) -> io::Result<u32> {
    // SAFETY: an array of integers.
    let [_seen, missed]: [u32; 2] = unsafe { option(socket, libc::SOL_PACKET, PACKET_STATISTICS) }?;
    Ok(missed)
}

/// Takes what has arrived without copying it, and returns its size.
pub fn discard(socket: &Socket) -> io::Result<usize> {
    let flags = libc::MSG_TRUNC | libc::MSG_DONTWAIT;
    // SAFETY: with MSG_TRUNC, TCP writes nothing to the buffer, and the kernel would refuse a null one, not follow it.
    Ok(Errno::result(unsafe { libc::recv(socket.as_raw_fd(), std::ptr::null_mut(), 1 << 30, flags) })? as usize)
}

/// The link-layer address of `protocol` on an interface, or with index 0 on all of them.
pub fn packet_address(interface: u32, protocol: c_int) -> SockAddr {
    let mut storage = SockAddrStorage::zeroed();
    // SAFETY: `sockaddr_ll` is one of this platform's socket address types.
    let address = unsafe { storage.view_as::<libc::sockaddr_ll>() };
    address.sll_family = libc::AF_PACKET as u16;
    address.sll_protocol = (protocol as u16).to_be();
    address.sll_ifindex = interface as c_int;
    // SAFETY: the storage holds a `sockaddr_ll`, with its family set, and this is its length.
    unsafe { SockAddr::new(storage, size_of::<libc::sockaddr_ll>() as libc::socklen_t) }
}

/// Whether `socket` has something to read within `patience`. A signal ends the wait early.
pub fn await_input(socket: impl AsFd, patience: Option<Duration>) -> io::Result<bool> {
    match ppoll(&mut [PollFd::new(socket.as_fd(), PollFlags::POLLIN)], patience.map(Into::into), None) {
        Err(Errno::EINTR) => Ok(false),
        ready => Ok(ready? > 0),
    }
}

/// Makes `command` start in a session of its own, with no terminal.
pub fn detach(command: &mut Command) {
    // SAFETY: `setsid` is async-signal-safe, and the closure touches no memory.
    unsafe { command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
}

/// Closes what a worker has inherited beyond its standard streams, so that a lab keeps no lock or pipe of its user's
/// shell open. Kernels before 5.9 cannot, which does no other harm.
pub fn close_inherited() {
    // SAFETY: this runs at the top of `main` in a worker, where nothing owns a descriptor, and which never returns to
    // the program's own code.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
}

/// Lets the next program run by this process keep its power over the network, though its user is not root.
pub fn keep_network_capabilities() -> io::Result<()> {
    // From linux/capability.h: binding low ports, administering interfaces, and raw sockets.
    const KEPT: [libc::c_ulong; 3] = [10, 12, 13];
    const VERSION_3: u32 = 0x2008_0522;
    let mask = KEPT.iter().fold(0_u32, |mask, capability| mask | 1 << capability);
    // The header names this process. The sets are the effective, permitted and inheritable ones, in two halves.
    let (mut header, sets) = ([VERSION_3, 0], [[mask; 3], [0; 3]]);
    // SAFETY: both pointers are to live arrays with the layouts that this version of the call expects.
    Errno::result(unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr()) })?;
    for capability in KEPT {
        let (raise, unused) = (libc::PR_CAP_AMBIENT_RAISE as libc::c_ulong, 0 as libc::c_ulong);
        // SAFETY: every argument is a number.
        Errno::result(unsafe { libc::prctl(libc::PR_CAP_AMBIENT, raise, capability, unused, unused) })?;
    }
    Ok(())
}
