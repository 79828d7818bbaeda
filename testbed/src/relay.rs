//! Delay and random loss without netem: such a cable is cut in two, and a thread carries frames across the gap.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant, UNIX_EPOCH};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use socket2::Socket;

use crate::error::{Context, Result};
use crate::frames::{self, Arrival};
use crate::namespace::{Namespace, Setting};
use crate::netlink::link::{self, End};
use crate::plan::{Link, Plan};
use crate::{address, sys};

/// Before each frame, the kernel's note on checksums and segmentation. With it, large packets cross whole.
const OFFLOAD_HEADER: usize = 10;
/// About how long a thread takes to wake. It sleeps this much less, and spins for what remains.
const WAKING: Duration = Duration::from_micros(60);
/// A frame that is sent this long after its time counts as late.
const TOLERANCE: Duration = Duration::from_millis(1);

#[derive(Default)]
struct Impairment {
    delay_ns: AtomicU64,
    /// A draw below this loses the frame.
    loss_threshold: AtomicU64,
    lost: AtomicU64,
}

struct Shared {
    socket: Socket,
    links: Vec<Impairment>,
    carried: AtomicU64,
    late: AtomicU64,
    /// Frames lost by accident.
    missed: AtomicU64,
}

pub struct Relay {
    namespace: Namespace,
    shared: Arc<Shared>,
}

impl Relay {
    pub fn start(plan: &Plan) -> Result<Self> {
        let namespace = Namespace::new(Some(Setting::no_ipv6()).filter(Setting::is_known).as_slice())?;
        // One socket serves every cable: the kernel takes tens of milliseconds to close each.
        let socket = frames::open(0, libc::ETH_P_IP).to("open a packet socket")?;
        sys::set_option(&socket, libc::SOL_PACKET, sys::PACKET_VNET_HDR, 1).to("set up a packet socket")?;
        let links = plan.links.iter().map(|_| Impairment::default()).collect();
        let shared = Arc::new(Shared { socket, links, carried: 0.into(), late: 0.into(), missed: 0.into() });
        let carrier = Carrier {
            shared: Arc::clone(&shared),
            random: ChaCha8Rng::seed_from_u64(plan.seed),
            spares_handshakes: !plan.tcps().any(|tcp| tcp.timed_handshake),
            held: BinaryHeap::new(),
            count: 0,
            last_due: vec![Instant::now(); plan.links.len()],
        };
        std::thread::Builder::new().name("relay".into()).spawn(move || carrier.run()).to("start a thread")?;
        Ok(Self { namespace, shared })
    }

    /// Makes `end`, the sender of `link`, with its other end here.
    pub fn attach(&self, link: usize, end: End) -> io::Result<()> {
        let (index, namespace) = (address::relay_interface(link), self.namespace.descriptor());
        let here = End { namespace, index, name: format!("relay{link}"), hardware: None, mtu: end.mtu };
        self.namespace.netlink.apply([link::add_pair(here, end), link::bring_up(index)])
    }

    pub fn impair(&self, index: usize, link: &Link) {
        self.shared.links[index].delay_ns.store(link.emulated_delay().as_nanos() as u64, Relaxed);
        self.shared.links[index].loss_threshold.store((link.loss * u64::MAX as f64) as u64, Relaxed);
    }

    /// The frames that `link` has lost on purpose.
    pub fn lost(&self, link: usize) -> u64 {
        self.shared.links[link].lost.load(Relaxed)
    }

    /// The share of frames that were sent late.
    pub fn late_share(&self) -> f64 {
        self.shared.late.load(Relaxed) as f64 / self.shared.carried.load(Relaxed).max(1) as f64
    }

    /// The frames lost because the thread fell behind.
    pub fn missed(&self) -> Result<u64> {
        let overflowed = sys::packets_missed(&self.shared.socket).to("read a packet socket's counters")?.into();
        Ok(self.shared.missed.fetch_add(overflowed, Relaxed) + overflowed)
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Held {
    due: Instant,
    order: u64,
    link: usize,
    frame: Vec<u8>,
}

struct Carrier {
    shared: Arc<Shared>,
    random: ChaCha8Rng,
    /// A handshake that is not timed must not cost its flow a timeout.
    spares_handshakes: bool,
    held: BinaryHeap<Reverse<Held>>,
    count: u64,
    last_due: Vec<Instant>,
}

impl Carrier {
    fn run(mut self) {
        // Without this, timers are up to 50 µs late, which is no reason to stop.
        let _ = nix::sys::prctl::set_timerslack(1);
        let mut buffer = vec![0; 1 << 17];
        loop {
            let received = self.receive(&mut buffer);
            self.send_due();
            if !received {
                let wait = self.held.peek().map(|next| next.0.due.saturating_duration_since(Instant::now() + WAKING));
                // However the wait ends, the loop looks again.
                let _ = sys::await_input(&self.shared.socket, wait);
            }
        }
    }

    /// Takes one frame, unless none waits.
    fn receive(&mut self, buffer: &mut [u8]) -> bool {
        match frames::receive(&self.shared.socket, buffer) {
            Ok(Some(arrival)) => self.hold(&arrival, &buffer[..arrival.length]),
            Ok(None) => return false,
            Err(_) => drop(self.shared.missed.fetch_add(1, Relaxed)),
        }
        true
    }

    fn hold(&mut self, arrival: &Arrival, frame: &[u8]) {
        let Some(link) = address::link_at_relay(arrival.interface) else { return };
        let impairment = &self.shared.links[link];
        let unlucky = self.random.random::<u64>() < impairment.loss_threshold.load(Relaxed);
        if unlucky && !(self.spares_handshakes && is_handshake(&frame[OFFLOAD_HEADER..])) {
            impairment.lost.fetch_add(1, Relaxed);
            return;
        }
        // The time that this thread took to wake counts towards the delay, but no frame may overtake another.
        let waited = UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(arrival.time).min(Duration::from_secs(1));
        let due = Instant::now() + Duration::from_nanos(impairment.delay_ns.load(Relaxed)) - waited;
        let due = due.max(self.last_due[link]);
        self.last_due[link] = due;
        self.count += 1;
        self.held.push(Reverse(Held { due, order: self.count, link, frame: frame.to_vec() }));
    }

    fn send_due(&mut self) {
        let now = Instant::now();
        while self.held.peek().is_some_and(|next| next.0.due <= now)
            && let Some(Reverse(held)) = self.held.pop()
        {
            let onward = sys::packet_address(address::relay_interface(held.link ^ 1), libc::ETH_P_IP);
            let failed = self.shared.socket.send_to(&held.frame, &onward).is_err();
            self.shared.carried.fetch_add(1, Relaxed);
            self.shared.missed.fetch_add(failed.into(), Relaxed);
            self.shared.late.fetch_add((now - held.due > TOLERANCE).into(), Relaxed);
        }
    }
}

/// Whether a frame is a TCP segment with SYN set. The first data makes up for a handshake's last ACK.
fn is_handshake(frame: &[u8]) -> bool {
    const PROTOCOL: usize = 14 + 9;
    const TCP_FLAGS: usize = 14 + 20 + 13;
    const SYN: u8 = 2;
    frame.get(PROTOCOL) == Some(&(libc::IPPROTO_TCP as u8))
        && frame.get(TCP_FLAGS).is_some_and(|flags| flags & SYN != 0)
}
