//! Both ends of one flow.

mod sending;

use std::cell::{Cell, OnceCell};
use std::io;
use std::num::NonZeroU64;
use std::rc::Rc;
use std::time::{Duration, Instant};

use socket2::Socket;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::watch;

use super::batch::Batch;
use super::control::Control;
use super::{Ended, Load, Treatment, now};
use crate::testbed::plan::{Link, Plan, Tcp};
use crate::testbed::port::UNTIMED;
use crate::testbed::sys;
use crate::testbed::wire::{Stamp, Stamps};

/// What all flows have in common.
pub struct Common {
    tcp: Tcp,
    dilation: f64,
    packet_payload: u64,
    /// Older kernels cannot pass a batch of datagrams through the relay or the wire.
    datagrams_per_packet: u32,
    /// On an emulated network.
    stamps: Option<Stamps>,
    pub control: Control,
    pub started: Cell<u64>,
    /// How long started flows have waited for their connections, in all.
    pub unready: Cell<Duration>,
}

impl Common {
    pub fn new(plan: Plan, stamps: Option<Stamps>, control: Control) -> Self {
        const MOST_DATAGRAMS: u32 = 64;
        let segments = plan.sizes().segments;
        let is_relayed = plan.is_emulated() || plan.is_open || plan.links.iter().any(Link::is_impaired);
        Self {
            packet_payload: (segments * plan.tcp.mss).into(),
            datagrams_per_packet: if is_relayed { 1 } else { segments.min(MOST_DATAGRAMS) },
            dilation: plan.dilation,
            tcp: plan.tcp,
            stamps,
            control,
            started: Cell::default(),
            unready: Cell::default(),
        }
    }
}

pub struct Flow {
    id: usize,
    load: Load,
    tcp: Tcp,
    batch: Batch,
    common: Rc<Common>,
    treatment: watch::Sender<Option<Treatment>>,
    started_at: OnceCell<Instant>,
    /// When this thread first got round to it after that, by [`now`].
    began: OnceCell<Duration>,
    /// When its first write began, and returned.
    first_write: OnceCell<(Duration, Duration)>,
    sender: OnceCell<Rc<AsyncFd<Socket>>>,
    receiver: OnceCell<Rc<AsyncFd<Socket>>>,
    /// The class that its socket and its queues are set to.
    class: Cell<u8>,
    /// What earlier flows delivered over its connection.
    inherited: u64,
    /// The payload that has been read.
    taken: Cell<u64>,
}

impl Flow {
    pub fn new(id: usize, load: Load, tcp: Option<Tcp>, common: Rc<Common>) -> Self {
        let batch = Batch::new(common.tcp.mss.into(), common.packet_payload);
        let (sender, receiver, started_at, began, first_write) = Default::default();
        Self {
            id,
            load,
            tcp: tcp.unwrap_or_else(|| common.tcp.clone()),
            batch,
            common,
            treatment: watch::Sender::new(None),
            started_at,
            began,
            first_write,
            sender,
            receiver,
            class: 0.into(),
            inherited: 0,
            taken: 0.into(),
        }
    }

    /// The next flow on the connection of this one, which has ended.
    pub fn followed_by(&self, size: u64) -> Self {
        Self {
            batch: self.batch.clone(),
            sender: self.sender.clone(),
            receiver: self.receiver.clone(),
            class: self.class.clone(),
            inherited: self.inherited + self.taken.get(),
            ..Self::new(self.id, Load::Stream(size), Some(self.tcp.clone()), Rc::clone(&self.common))
        }
    }

    /// The payload that has been read.
    pub fn taken(&self) -> u64 {
        self.taken.get()
    }

    pub fn tcp(&self) -> &Tcp {
        &self.tcp
    }

    pub fn treat(&self, treatment: Treatment) {
        self.started_at.get_or_init(Instant::now);
        self.treatment.send_replace(Some(treatment));
    }

    pub fn is_started(&self) -> bool {
        self.started_at.get().is_some()
    }

    /// Whether starting now would find the flow as ready as it is meant to be.
    pub fn is_ready(&self) -> bool {
        self.sender.get().is_some() || self.tcp().timed_handshake
    }

    pub fn delivered(&self) -> io::Result<u64> {
        let (Load::Stream(size), Some(sender), Some(receiver)) = (self.load, self.sender.get(), self.receiver.get())
        else {
            return Ok(self.taken.get());
        };
        let in_order = sys::tcp_info(receiver.get_ref())?.tcpi_bytes_received - self.inherited;
        if size < u64::MAX {
            return Ok(in_order);
        }
        // An endless flow is measured for its rate, so what has arrived behind a lost segment counts too. Otherwise a
        // reading during a recovery would be out by a whole queue. The SYN is acknowledged as one byte.
        let sent = sys::tcp_info(sender.get_ref())?;
        let behind_a_gap = u64::from(sent.tcpi_sacked) * u64::from(self.tcp().mss);
        Ok(in_order.max(sent.tcpi_bytes_acked.saturating_sub(1) + behind_a_gap))
    }

    pub fn window(&self) -> io::Result<u64> {
        let (Load::Stream(_), Some(sender)) = (self.load, self.sender.get()) else { return Ok(0) };
        Ok(u64::from(sys::tcp_info(sender.get_ref())?.tcpi_snd_cwnd) * u64::from(self.tcp().mss))
    }

    /// Runs the flow over bound sockets until its last byte has arrived.
    pub async fn run(&self, [sender, receiver]: [Socket; 2]) -> io::Result<Ended> {
        match self.load {
            Load::Stream(size) => self.stream(sender, receiver, size).await,
            Load::Datagrams(rate) => self.datagrams(sender, receiver, rate).await.map(|never| match never {}),
        }
    }

    async fn start(&self) {
        // The sender is in `self`, so the channel cannot close.
        let _ = self.treatment.subscribe().wait_for(Option::is_some).await;
        self.began.get_or_init(now);
    }

    async fn stream(&self, sender: Socket, listener: Socket, size: u64) -> io::Result<Ended> {
        let sender = self.connect(sender, &listener).await?;
        let accept = async {
            let listener = sys::register(listener, Interest::READABLE)?;
            let (accepted, _) = listener.async_io(Interest::READABLE, Socket::accept).await?;
            let accepted = sys::register(accepted, Interest::READABLE)?;
            Ok(&**self.receiver.get_or_init(|| accepted.into()))
        };
        self.carry(self.sender.get_or_init(|| sender.into()), accept, size).await
    }

    /// Runs a flow that [`Flow::followed_by`] made.
    pub async fn resume(&self) -> io::Result<Ended> {
        let (Load::Stream(size), Some(sender), Some(receiver)) = (self.load, self.sender.get(), self.receiver.get())
        else {
            return Err(io::ErrorKind::NotConnected.into());
        };
        let earlier = sys::tcp_info(sender.get_ref())?.tcpi_total_retrans;
        let ended = self.carry(sender, async { Ok(&**receiver) }, size).await?;
        Ok(Ended { retransmits: ended.retransmits - earlier, ..ended })
    }

    async fn carry(
        &self,
        sender: &AsyncFd<Socket>,
        receiver: impl Future<Output = io::Result<&AsyncFd<Socket>>>,
        size: u64,
    ) -> io::Result<Ended> {
        let at = tokio::select! {
            failed = self.send(sender, size, None) => match failed? {},
            at = async { self.receive(receiver.await?, size).await } => at?,
        };
        let info = sys::tcp_info(sender.get_ref())?;
        let round_trip = Duration::from_micros(info.tcpi_rtt.into());
        let began = self.began.get().map_or(at, |&began| began + self.time_to_port());
        Ok(Ended { flow: self.id, began, at, round_trip, retransmits: info.tcpi_total_retrans })
    }

    /// The runtime gets a socket only once it connects or listens: before that it shows as closed, which the runtime
    /// would never forget, and every wait on it would spin.
    async fn connect(&self, socket: Socket, listener: &Socket) -> io::Result<AsyncFd<Socket>> {
        for end in [&socket, listener] {
            end.set_tcp_congestion(self.tcp().congestion.as_bytes())?;
            // Closing drops what is unsent, and leaves nothing behind to meet the next flow with these addresses.
            end.set_linger(Some(Duration::ZERO))?;
            end.set_tos_v4(if self.tcp().timed_handshake { 0 } else { UNTIMED.into() })?;
        }
        if self.common.dilation > 1.0 {
            // A socket may have 1 ms of its rate in its host's queue, and more by twice the delay that it declares
            // here. Only the fq queue would really delay it. Kernels before 5.3 lack the option, and keep the 1 ms.
            const TCP_TX_DELAY: libc::c_int = 37;
            let micros = (512.0 * (self.common.dilation - 1.0)) as libc::c_int;
            let _ = sys::set_option(&socket, libc::IPPROTO_TCP, TCP_TX_DELAY, micros);
        }
        socket.set_tcp_nodelay(true)?;
        self.clamp_window(listener)?;
        listener.listen(1)?;
        if self.tcp().timed_handshake {
            self.note_readiness();
            self.start().await;
        }
        match socket.connect(&listener.local_addr()?) {
            Err(error) if error.raw_os_error() == Some(libc::EINPROGRESS) => {}
            connected => connected?,
        }
        let sender = sys::register(socket, Interest::WRITABLE)?;
        drop(sender.writable().await?);
        if !self.tcp().timed_handshake {
            self.note_readiness();
        }
        sender.get_ref().take_error()?.map_or(Ok(sender), Err)
    }

    fn stamp(&self) -> Option<&Stamp> {
        self.common.stamps.as_ref().map(|stamps| stamps.of(self.id))
    }

    /// How long the first data took through the sender's stack. It was at the host's port when it left there, or when
    /// the write returned, whichever was first.
    fn time_to_port(&self) -> Duration {
        let (Some(stamp), Some(&(called, returned))) = (self.stamp(), self.first_write.get()) else {
            return Duration::ZERO;
        };
        stamp.first_departure().min(returned).saturating_sub(called)
    }

    fn note_readiness(&self) {
        let waited = self.started_at.get().map_or(Duration::ZERO, Instant::elapsed);
        self.common.unready.update(|total| total + waited);
    }

    fn clamp_window(&self, receiver: &Socket) -> io::Result<()> {
        sys::set_option(receiver, libc::IPPROTO_TCP, libc::TCP_WINDOW_CLAMP, self.tcp().max_window as i32)
    }

    /// Returns when the last byte arrived.
    async fn receive(&self, receiver: &AsyncFd<Socket>, size: u64) -> io::Result<Duration> {
        // Waking for a batch, not for each packet, saves most of the CPU time.
        let mut since = Instant::now();
        while self.taken.get() < size {
            let wake_at = self.batch.size().min(size - self.taken.get());
            sys::set_option(receiver.get_ref(), libc::SOL_SOCKET, libc::SO_RCVLOWAT, wake_at as i32)?;
            // The kernel widens the window again as it learns how much memory a packet takes.
            self.clamp_window(receiver.get_ref())?;
            let mut ready = receiver.readable().await?;
            let Ok(read) = ready.try_io(|socket| sys::discard(socket.get_ref())) else { continue };
            let bytes = NonZeroU64::new(read? as u64).ok_or(io::ErrorKind::UnexpectedEof)?.get();
            // That took all that there was.
            ready.clear_ready();
            self.taken.update(|taken| taken + bytes);
            let before = std::mem::replace(&mut since, Instant::now());
            self.batch.observe(bytes, since - self.started_at.get().map_or(before, |&start| before.max(start)));
        }
        Ok(self.stamp().map_or_else(now, Stamp::last_arrival))
    }
}
