//! System calls, above all those that have no safe wrapper. All of rackem's `unsafe` is in this module.

mod ring;

use std::fs::File;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use libc::c_int;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, fork};
pub use ring::{Arrival, Ring, Shape, frames_missed};
use socket2::{SockAddr, SockAddrStorage, Socket};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub fn set_option<T: Copy>(socket: &Socket, level: c_int, name: c_int, value: T) -> io::Result<()> {
    let length = size_of::<T>() as libc::socklen_t;
    // SAFETY: the pointer and the length describe `value`, which outlives the call.
    Errno::result(unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, (&raw const value).cast(), length) })?;
    Ok(())
}

/// Hands a socket to the current tokio runtime.
pub fn register(socket: Socket, interest: Interest) -> io::Result<AsyncFd<Socket>> {
    // SAFETY: a `Socket` owns one descriptor for life, and the testbed never replaces the one inside an `AsyncFd`.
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

/// Takes what has arrived without copying it, and returns its size.
pub fn discard(socket: &Socket) -> io::Result<usize> {
    let flags = libc::MSG_TRUNC | libc::MSG_DONTWAIT;
    // SAFETY: with MSG_TRUNC, TCP writes nothing to the buffer, and the kernel would refuse a null one, not follow it.
    Ok(Errno::result(unsafe { libc::recv(socket.as_raw_fd(), std::ptr::null_mut(), 1 << 30, flags) })? as usize)
}

/// The link-layer address of `protocol` on an interface, or with index 0 on all of them.
fn packet_address(interface: u32, protocol: c_int) -> SockAddr {
    let mut storage = SockAddrStorage::zeroed();
    // SAFETY: `sockaddr_ll` is one of this platform's socket address types.
    let address = unsafe { storage.view_as::<libc::sockaddr_ll>() };
    address.sll_family = libc::AF_PACKET as u16;
    address.sll_protocol = (protocol as u16).to_be();
    address.sll_ifindex = interface as c_int;
    // SAFETY: the storage holds a `sockaddr_ll`, with its family set, and this is its length.
    unsafe { SockAddr::new(storage, size_of::<libc::sockaddr_ll>() as libc::socklen_t) }
}

/// Sends each frame on its interface, many to a system call, and returns how many could not be sent.
pub fn send_frames<'a>(socket: &Socket, frames: impl IntoIterator<Item = (u32, &'a [u8])>) -> u64 {
    let describe = |(interface, frame)| (packet_address(interface, libc::ETH_P_IP), IoSlice::new(frame));
    let parts: Vec<(SockAddr, IoSlice)> = frames.into_iter().map(describe).collect();
    let header = |(address, frame): &(SockAddr, IoSlice)| {
        // SAFETY: it holds only integers and pointers.
        let mut header: libc::mmsghdr = unsafe { std::mem::zeroed() };
        (header.msg_hdr.msg_name, header.msg_hdr.msg_namelen) = (address.as_ptr().cast_mut().cast(), address.len());
        (header.msg_hdr.msg_iov, header.msg_hdr.msg_iovlen) = (std::ptr::from_ref(frame).cast_mut().cast(), 1);
        header
    };
    let mut headers: Vec<libc::mmsghdr> = parts.iter().map(header).collect();
    let (mut next, mut failed) = (0, 0);
    while let rest @ [_, ..] = &mut headers[next..] {
        // SAFETY: the headers point into `parts`, which the kernel only reads, and an `IoSlice` is an `iovec`.
        match unsafe { libc::sendmmsg(socket.as_raw_fd(), rest.as_mut_ptr(), rest.len() as u32, 0) } {
            sent @ 1.. => next += sent as usize,
            _ => (next, failed) = (next + 1, failed + 1),
        }
    }
    failed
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

/// Makes the kernel kill the program of `command` when the thread that starts it ends.
pub fn end_with_this_thread(command: &mut Command) {
    // SAFETY: `prctl` is async-signal-safe, and the closure touches no memory.
    unsafe { command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?)) };
}

/// Closes what a worker has inherited beyond its standard streams, so that a lab keeps no lock or pipe of its user's
/// shell open. Kernels before 5.9 cannot, which does no other harm.
pub fn close_inherited() {
    // SAFETY: this runs at the top of `main` in a worker, where nothing owns a descriptor, and which never returns to
    // the program's own code.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
}

/// Makes `command` run at the node with this `network` and `name`, with no signal blocked.
pub fn move_to_node(command: &mut Command, network: File, name: String) {
    let prepare =
        move || crate::testbed::identity::assume(&network, &name).and_then(|()| Ok(SigSet::empty().thread_set_mask()?));
    // SAFETY: these make system calls alone: they take no lock and allocate nothing.
    unsafe { command.pre_exec(prepare) };
}

/// Returns in a new child of this process, which must have one thread. From then on each ends with the other.
pub fn continue_in_child() -> io::Result<()> {
    // SAFETY: with one thread, no lock is held and the child can go on as the parent would have.
    let ForkResult::Parent { child } = unsafe { fork() }? else {
        return Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?);
    };
    while waitpid(child, None) == Err(Errno::EINTR) {}
    std::process::exit(0)
}
