//! Delay, jitter, reordering and loss without netem: such a cable is cut in two, and a thread carries its frames.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use socket2::Socket;

use crate::testbed::address;
use crate::testbed::error::{Context, Result};
use crate::testbed::patch_panel::PatchPanel;
use crate::testbed::plan::{Link, Plan};
use crate::testbed::sys::{self, Arrival, Ring};
use crate::testbed::wire::{Punctuality, is_untimed_handshake};

/// What the thread shares with its owner.
struct RelayState {
    links: Vec<Link>,
    /// The frames that each link has lost on purpose.
    lost: Vec<u64>,
    punctuality: Punctuality,
}

#[derive(Clone)]
struct Shared(Arc<Mutex<RelayState>>);

impl Shared {
    fn state(&self) -> MutexGuard<'_, RelayState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Relay {
    pub panel: PatchPanel,
    socket: Socket,
    shared: Shared,
}

impl Relay {
    pub fn start(plan: &Plan) -> Result<Self> {
        let (panel, ring) = PatchPanel::open(plan)?;
        let socket = ring.socket().try_clone().to("open a packet socket")?;
        let state =
            RelayState { links: plan.links.clone(), lost: vec![0; plan.links.len()], punctuality: Default::default() };
        let shared = Shared(Arc::new(Mutex::new(state)));
        let carrier = Carrier {
            shared: shared.clone(),
            random: ChaCha8Rng::seed_from_u64(plan.seed),
            full_frame: plan.tcp.frame(),
            held: BinaryHeap::new(),
            count: 0,
            last_due: vec![Instant::now(); plan.links.len()],
        };
        std::thread::Builder::new().name("relay".into()).spawn(move || carrier.run(ring)).to("start a thread")?;
        Ok(Self { panel, socket, shared })
    }

    pub fn impair(&self, index: usize, link: &Link) {
        self.shared.state().links[index] = *link;
    }

    /// The frames that `link` has lost on purpose.
    pub fn lost(&self, link: usize) -> u64 {
        self.shared.state().lost[link]
    }

    pub fn punctuality(&self) -> Result<Punctuality> {
        let overflowed = sys::frames_missed(&self.socket).to("read a packet socket's counters")?;
        let mut state = self.shared.state();
        state.punctuality.missed += overflowed;
        Ok(state.punctuality)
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
    shared: Shared,
    random: ChaCha8Rng,
    full_frame: u32,
    held: BinaryHeap<Reverse<Held>>,
    count: u64,
    last_due: Vec<Instant>,
}

impl Carrier {
    fn run(mut self, mut ring: Ring) {
        // Without this, timers are up to 50 µs late, which is no reason to stop.
        let _ = nix::sys::prctl::set_timerslack(1);
        loop {
            let received = ring.take(|arrival| self.hold(&arrival)).is_some();
            self.send_due(ring.socket());
            if !received {
                let early = Instant::now() + PatchPanel::WAKING;
                // However the wait ends, the loop looks again.
                let _ = sys::await_input(ring.socket(), self.held.peek().map(|next| next.0.due - early));
            }
        }
    }

    fn hold(&mut self, arrival: &Arrival) {
        let Some(link) = address::link_at_panel(arrival.interface) else { return };
        let settings = self.shared.state().links[link];
        let unlucky = self.random.random::<f64>() < settings.loss;
        if unlucky && !is_untimed_handshake(arrival.bytes) {
            self.shared.state().lost[link] += 1;
            return;
        }
        // The time that this thread took to wake counts towards the delay. Jitter lets no frame overtake another.
        let delay = settings.emulated_delay() + settings.jitter.mul_f64(self.random.random());
        let mut due = (Instant::now() + delay - arrival.age()).max(self.last_due[link]);
        self.last_due[link] = due;
        if self.random.random::<f64>() < settings.reorder {
            due += settings.hold_back(self.full_frame);
        }
        self.count += 1;
        self.held.push(Reverse(Held { due, order: self.count, link, frame: arrival.bytes.to_vec() }));
    }

    fn send_due(&mut self, socket: &Socket) {
        let now = Instant::now();
        while self.held.peek().is_some_and(|next| next.0.due <= now)
            && let Some(Reverse(held)) = self.held.pop()
        {
            let failed = sys::send_frames(socket, [(address::panel_interface(held.link ^ 1), &held.frame[..])]);
            let punctuality = &mut self.shared.state().punctuality;
            punctuality.record(now - held.due);
            punctuality.missed += failed;
        }
    }
}
