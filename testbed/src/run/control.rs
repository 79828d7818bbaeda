//! The thread that owns the network. Netlink blocks, at times on other programs' work, and must not hold up sockets.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;

use super::messages::{Answer, Findings};
use super::monitor::Monitor;
use super::paths::Paths;
use crate::error::{Context, Result};

/// Messages on their way to the parent. An error ends the run.
pub type Outbox = UnboundedSender<Result<Answer>>;

pub struct State {
    pub paths: Paths,
    pub monitor: Monitor,
}

impl State {
    /// Adds what this thread knows to `findings`.
    pub fn complete(&self, mut findings: Findings) -> Result<Findings> {
        findings.links.clone_from(&self.monitor.links);
        for (link, counters) in self.paths.counters()? {
            findings.links[link].counters = counters;
        }
        if let Some(relay) = &self.paths.network.relay {
            (findings.relay_late_share, findings.relay_missed) = (relay.late_share(), relay.missed()?);
        }
        Ok(findings)
    }
}

type Job = Box<dyn FnOnce(&mut State) -> Result<()> + Send>;

/// Runs jobs in the order that they were given.
#[derive(Clone)]
pub struct Control(mpsc::Sender<Job>);

impl Control {
    pub fn start(state: State, outbox: Outbox) -> Result<Self> {
        let (jobs, queue) = mpsc::channel();
        let run = move || {
            let mut state = state;
            if let Err(error) = work(&mut state, &queue) {
                let _ = outbox.send(Err(error));
                // Keep the network, or flows would report its loss and hide the cause.
                queue.iter().for_each(drop);
            }
        };
        std::thread::Builder::new().name("control".into()).spawn(run).to("start a thread")?;
        Ok(Self(jobs))
    }

    pub fn tell(&self, job: impl FnOnce(&mut State) -> Result<()> + Send + 'static) {
        // The thread outlives every sender.
        let _ = self.0.send(Box::new(job));
    }

    /// Queues `job` now. If it fails the parent is told, and the future never completes.
    pub fn ask<T, F>(&self, job: F) -> impl Future<Output = T> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut State) -> Result<T> + Send + 'static,
    {
        let (reply, answer) = oneshot::channel();
        self.tell(move |state| job(state).map(|value| drop(reply.send(value))));
        async {
            match answer.await {
                Ok(value) => value,
                Err(_) => std::future::pending().await,
            }
        }
    }
}

fn work(state: &mut State, queue: &mpsc::Receiver<Job>) -> Result<()> {
    const SAMPLE_EVERY: Duration = Duration::from_micros(9700);
    let mut next_sample = Instant::now();
    loop {
        match queue.recv_timeout(next_sample.saturating_duration_since(Instant::now())) {
            Ok(job) => job(state)?,
            Err(RecvTimeoutError::Timeout) => {
                state.monitor.sample(&mut state.paths)?;
                next_sample = Instant::now() + SAMPLE_EVERY;
            }
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
    }
}
