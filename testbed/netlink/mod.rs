//! A blocking route netlink socket, and the messages that the testbed sends on it.

pub mod link;
pub mod route;
pub mod tc;

use std::io;
use std::time::{Duration, Instant};

use netlink_packet_core::{NLM_F_ACK, NLM_F_ECHO, NLM_F_REQUEST, NetlinkBuffer, NetlinkMessage, NetlinkPayload};
use netlink_packet_route::RouteNetlinkMessage;
use netlink_sys::{Socket, protocols::NETLINK_ROUTE};

/// A message and its flags.
pub struct Request(RouteNetlinkMessage, u16);

/// Talks to the namespace that it was opened in.
pub struct Netlink(Socket);

impl Netlink {
    pub fn open() -> io::Result<Self> {
        let socket = Socket::new(NETLINK_ROUTE)?;
        socket.set_cap_ack(true)?;
        Ok(Self(socket))
    }

    /// Carries out `requests` in order, and stops at the first that fails.
    pub fn apply(&self, requests: impl IntoIterator<Item = Request>) -> io::Result<()> {
        requests.into_iter().try_for_each(|Request(message, flags)| self.exchange(message, flags | NLM_F_ACK).map(drop))
    }

    /// Sends a request that has one answer, and returns that undecoded.
    pub fn ask(&self, Request(message, flags): Request) -> io::Result<Vec<u8>> {
        self.exchange(message, flags | NLM_F_ECHO)
    }

    /// Waits until the kernel has noticed the carrier of an interface that is up. It drops packets until then.
    pub fn await_carrier(&self, interface: u32) -> io::Result<()> {
        const PATIENCE: Duration = Duration::from_secs(5);
        let start = Instant::now();
        // Asking makes recent kernels look at once.
        while !link::is_running(&self.ask(link::get(interface))?)? {
            if start.elapsed() > PATIENCE {
                return Err(io::Error::other("it gets no carrier"));
            }
            std::thread::sleep(Duration::from_micros(200));
        }
        // The kernel shows the carrier a moment before it starts the queue, under a lock that this waits for.
        self.apply([link::bring_up(interface)])
    }

    fn exchange(&self, message: RouteNetlinkMessage, flags: u16) -> io::Result<Vec<u8>> {
        let mut message = NetlinkMessage::from(message);
        message.header.flags = flags | NLM_F_REQUEST;
        message.finalize();
        let mut bytes = vec![0; message.buffer_len()];
        message.serialize(&mut bytes);
        self.0.send(&bytes, 0)?;

        let mut answer = Vec::with_capacity(8192);
        // The kernel has answered by the time that `send` returns.
        self.0.recv(&mut answer, libc::MSG_DONTWAIT)?;
        let kind = NetlinkBuffer::new_checked(&answer).map_err(io::Error::other)?.message_type();
        if i32::from(kind) == libc::NLMSG_ERROR
            && let NetlinkPayload::Error(error) = decode(&answer)?
            && error.code.is_some()
        {
            return Err(error.to_io());
        }
        Ok(answer)
    }
}

fn decode(answer: &[u8]) -> io::Result<NetlinkPayload<RouteNetlinkMessage>> {
    Ok(NetlinkMessage::deserialize(answer).map_err(io::Error::other)?.payload)
}
