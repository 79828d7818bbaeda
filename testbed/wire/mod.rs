//! The emulated network: one thread takes the hosts' frames, passes them through [`Switches`] by the real clock, and
//! hands them to their receivers.

mod forwarder;
mod frame;
mod stamps;
mod switches;

use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use forwarder::Forwarder;
pub use frame::is_untimed_handshake;
use nix::sys::eventfd::{EfdFlags, EventFd};
use serde::{Deserialize, Serialize};
pub use stamps::{Stamp, Stamps};
pub use switches::{MakeSwitches, Outcome, Packet, PathKey, Switches};

use crate::testbed::error::{Context, Error, Result};
use crate::testbed::patch_panel::PatchPanel;
use crate::testbed::plan::{Link, Plan};
use crate::testbed::port::Counters;

/// Set by a program that can be a worker.
pub static MAKE_SWITCHES: OnceLock<MakeSwitches> = OnceLock::new();

/// How well a thread that holds frames has kept their times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Punctuality {
    pub carried: u64,
    /// The frames that were passed on more than [`Punctuality::TOLERANCE`] after their time.
    pub late: u64,
    /// How long after their times all were passed on, added up.
    pub lateness: Duration,
    /// The frames that were lost by accident.
    pub missed: u64,
}

impl Punctuality {
    pub const TOLERANCE: Duration = Duration::from_millis(1);

    pub(in crate::testbed) fn record(&mut self, lateness: Duration) {
        self.carried += 1;
        self.late += u64::from(lateness > Self::TOLERANCE);
        self.lateness += lateness;
    }

    pub(in crate::testbed) fn since(self, earlier: Self) -> Self {
        Self {
            carried: self.carried - earlier.carried,
            late: self.late - earlier.late,
            lateness: self.lateness - earlier.lateness,
            missed: self.missed - earlier.missed,
        }
    }
}

type Job = Box<dyn FnOnce(&mut Forwarder) + Send>;

pub struct Wire {
    pub panel: PatchPanel,
    pub stamps: Stamps,
    jobs: mpsc::Sender<Job>,
    /// Wakes the thread for a job.
    wakeup: Arc<EventFd>,
}

impl Wire {
    pub fn start(plan: &Plan) -> Result<Self> {
        let make = MAKE_SWITCHES.get().ok_or_else(|| Error::failed("this program has no emulated switches"))?;
        let switches = make(plan).map_err(Error::failed)?;
        let (panel, ring) = PatchPanel::open(plan)?;
        let wakeup = Arc::new(EventFd::from_flags(EfdFlags::EFD_NONBLOCK).to("open an eventfd")?);
        let stamps = Stamps::new();
        let (jobs, queue) = mpsc::channel();
        let forwarder = Forwarder::new(plan, switches, ring, queue, stamps.clone())?;
        let woken = Arc::clone(&wakeup);
        std::thread::Builder::new().name("wire".into()).spawn(move || forwarder.run(&woken)).to("start a thread")?;
        Ok(Self { panel, stamps, jobs, wakeup })
    }

    fn tell(&self, job: impl FnOnce(&mut Forwarder) + Send + 'static) {
        // If the thread has stopped, the next question says so.
        let _ = self.jobs.send(Box::new(job));
        let _ = self.wakeup.write(1);
    }

    fn ask<T: Send + 'static>(&self, job: impl FnOnce(&mut Forwarder) -> Result<T> + Send + 'static) -> Result<T> {
        let (reply, answer) = mpsc::channel();
        self.tell(move |forwarder| drop(reply.send(job(forwarder))));
        answer.recv().map_err(|_| Error::failed("the thread that forwards frames has stopped"))?
    }

    /// See [`Switches::pin`].
    pub fn pin(&self, flow: usize, route: Option<Vec<usize>>) {
        self.tell(move |forwarder| forwarder.switches.pin(flow, route.as_deref()));
    }

    pub fn change(&self, link: usize, settings: Link, down: bool) {
        self.tell(move |forwarder| forwarder.switches.change(link, &settings, down));
    }

    pub fn counters(&self, links: Vec<usize>) -> Result<Vec<Counters>> {
        self.ask(move |forwarder| Ok(links.into_iter().map(|link| forwarder.switches.counters(link)).collect()))
    }

    pub fn punctuality(&self) -> Result<Punctuality> {
        self.ask(Forwarder::punctuality)
    }

    /// Completes the capture files.
    pub fn finish_captures(&self) -> Result<()> {
        self.ask(Forwarder::finish_captures)
    }
}
