//! What a flow writes, and when.

use std::convert::Infallible;
use std::io;
use std::mem::MaybeUninit;
use std::time::Instant;

use socket2::Socket;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::Flow;
use crate::testbed::port::type_of_service;
use crate::testbed::run::allowance::{Allowance, Turn};
use crate::testbed::run::{Limit, Load, batch, now};
use crate::testbed::sys;
use crate::testbed::wire::Stamp;

static ZEROS: [u8; batch::LARGEST as usize] = [0; batch::LARGEST as usize];
/// UDP's header is this much shorter than TCP's. Padding makes a datagram as long on the wire as a segment.
const DATAGRAM_PADDING: u64 = 24;

impl Flow {
    pub(super) async fn datagrams(&self, sender: Socket, receiver: Socket, rate: f64) -> io::Result<Infallible> {
        let (sender, receiver) =
            (sys::register(sender, Interest::WRITABLE)?, sys::register(receiver, Interest::READABLE)?);
        let mss = u64::from(self.tcp().mss);
        sender.get_ref().connect(&receiver.get_ref().local_addr()?)?;
        receiver.get_ref().connect(&sender.get_ref().local_addr()?)?;
        receiver.get_ref().set_recv_buffer_size(4 << 20)?;
        sys::set_option(sender.get_ref(), libc::SOL_UDP, libc::UDP_SEGMENT, (mss + DATAGRAM_PADDING) as i32)?;
        sys::set_option(receiver.get_ref(), libc::SOL_UDP, libc::UDP_GRO, 1_i32)?;
        let count = async {
            let measure = |socket: &Socket| socket.recv_with_flags(&mut [MaybeUninit::uninit()], libc::MSG_TRUNC);
            loop {
                let bytes = receiver.async_io(Interest::READABLE, measure).await? as u64;
                self.taken.update(|taken| taken + bytes / (mss + DATAGRAM_PADDING) * mss);
            }
        };
        tokio::select! {
            failed = self.send(self.sender.get_or_init(|| sender.into()), u64::MAX, Some(rate)) => failed,
            failed = count => failed,
        }
    }

    /// Sends `left` bytes as the flow's treatment allows, and goes on following its class while the rest drains.
    pub(super) async fn send(
        &self,
        sender: &AsyncFd<Socket>,
        mut left: u64,
        own_rate: Option<f64>,
    ) -> io::Result<Infallible> {
        self.start().await;
        self.common.started.update(|count| count + 1);
        let mss = u64::from(self.tcp().mss);
        let mut allowance = Allowance::new(mss, self.common.packet_payload, Instant::now());
        let mut treatments = self.treatment.subscribe();
        loop {
            let Some(treatment) = *treatments.borrow_and_update() else { unreachable!("the flow has started") };
            allowance.set(own_rate.map_or(treatment.limit, Limit::Cap), Instant::now());
            if treatment.class != self.class.get() {
                let flow = self.id;
                self.common
                    .control
                    .ask(move |session, network| session.paths.reclass(network, flow, treatment.class))
                    .await;
                self.class.set(treatment.class);
                sender.get_ref().set_tos_v4(type_of_service(treatment.class))?;
                continue;
            }
            tokio::select! {
                biased;
                _ = treatments.changed() => {}
                sent = self.send_some(sender, &mut allowance, left), if left > 0 => {
                    left -= sent?;
                    // Where the CPU is the limit a socket never fills, and orders would wait for many writes of each.
                    tokio::task::yield_now().await;
                }
            }
        }
    }

    async fn send_some(&self, sender: &AsyncFd<Socket>, allowance: &mut Allowance, left: u64) -> io::Result<u64> {
        let allowed = loop {
            match allowance.turn(left, Instant::now()) {
                Turn::Send(bytes) => break bytes,
                Turn::Wait(span) => tokio::time::sleep(span).await,
            }
        };
        let sent = sender.async_io(Interest::WRITABLE, |socket| self.write(socket, allowed)).await?;
        allowance.spend(sent);
        Ok(sent)
    }

    /// Writes up to `payload` bytes, and returns how many.
    fn write(&self, socket: &Socket, payload: u64) -> io::Result<u64> {
        if let Load::Stream(_) = self.load {
            socket.set_tcp_notsent_lowat(self.batch.size() as u32)?;
            let first = self.stamp().filter(|_| self.first_write.get().is_none());
            let called = first.map(Stamp::await_departure).map(|()| now());
            let sent = socket.send_with_flags(&ZEROS[..payload.min(self.batch.size()) as usize], libc::MSG_NOSIGNAL)?;
            called.into_iter().for_each(|called| _ = self.first_write.set((called, now())));
            return Ok(sent as u64);
        }
        let mss = u64::from(self.tcp().mss);
        let count = (payload / mss).min(self.common.datagrams_per_packet.into());
        socket.send(&ZEROS[..(count * (mss + DATAGRAM_PADDING)) as usize]).map(|_| count * mss)
    }
}
