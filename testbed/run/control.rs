//! The thread that owns the network. Netlink blocks, at times on other programs' work, and must not hold up sockets.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;

use super::messages::Answer;
use super::session::Session;
use crate::testbed::error::{Context, Error, Result};
use crate::testbed::network::Network;

/// Messages on their way to the parent. An error ends the run.
pub type Outbox = UnboundedSender<Result<Answer>>;

struct State {
    network: Network,
    /// While flows are played, and where their errors go.
    session: Option<(Session, Outbox)>,
}

type Job = Box<dyn FnOnce(&mut State) + Send>;

/// Runs jobs in the order that they were given.
#[derive(Clone)]
pub struct Control(mpsc::Sender<Job>);

impl Control {
    pub fn start(network: Network) -> Result<Self> {
        let (jobs, queue) = mpsc::channel();
        let run = move || work(State { network, session: None }, &queue);
        std::thread::Builder::new().name("control".into()).spawn(run).to("start a thread")?;
        Ok(Self(jobs))
    }

    fn wait_for<T: Send + 'static>(&self, job: impl FnOnce(&mut State) -> Result<T> + Send + 'static) -> Result<T> {
        let (reply, answer) = mpsc::channel();
        // If the thread has stopped, no answer comes.
        let _ = self.0.send(Box::new(move |state| drop(reply.send(job(state)))));
        answer.recv().map_err(|_| Error::failed("a thread stopped unexpectedly"))?
    }

    /// Runs `job` and waits for it. It is shown the session too, if flows are being played.
    pub fn with_network<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Network, Option<&mut Session>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.wait_for(|state| job(&mut state.network, state.session.as_mut().map(|(session, _)| session)))
    }

    /// Readies the network for flows, of one player at a time.
    pub fn open_session(&self, outbox: Outbox) -> Result<()> {
        self.wait_for(|state| {
            if state.session.is_some() {
                return Err(Error::failed("another scenario is being played in this lab")
                    .with_help("wait for it to end, or put both workloads in one scenario"));
            }
            state.session = Some((Session::new(&state.network)?, outbox));
            Ok(())
        })
    }

    /// Leaves the network as it was before the flows.
    pub fn close_session(&self) -> Result<()> {
        self.wait_for(|state| state.session.take().map_or(Ok(()), |(session, _)| session.clear(&mut state.network)))
    }

    /// Queues `job`. If it fails the player is told.
    pub fn tell(&self, job: impl FnOnce(&mut Session, &mut Network) -> Result<()> + Send + 'static) {
        // The thread outlives every sender.
        let _ = self.0.send(Box::new(|state| state.play(job)));
    }

    /// As [`Control::tell`]. If `job` fails the future never completes.
    pub fn ask<T, F>(&self, job: F) -> impl Future<Output = T> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Session, &mut Network) -> Result<T> + Send + 'static,
    {
        let (reply, answer) = oneshot::channel();
        self.tell(move |session, network| job(session, network).map(|value| drop(reply.send(value))));
        async {
            match answer.await {
                Ok(value) => value,
                Err(_) => std::future::pending().await,
            }
        }
    }
}

impl State {
    fn play(&mut self, job: impl FnOnce(&mut Session, &mut Network) -> Result<()>) {
        if let Some((session, outbox)) = &mut self.session
            && let Err(error) = job(session, &mut self.network)
        {
            // A player that has gone needs no telling.
            let _ = outbox.send(Err(error));
        }
    }
}

fn work(mut state: State, queue: &mpsc::Receiver<Job>) {
    const SAMPLE_EVERY: Duration = Duration::from_micros(9700);
    let mut next_sample = Instant::now();
    loop {
        let is_watched = state.session.is_some();
        match queue.recv_timeout(if is_watched { next_sample - Instant::now() } else { Duration::MAX }) {
            Ok(job) => job(&mut state),
            Err(RecvTimeoutError::Timeout) => {
                state.play(Session::sample);
                next_sample = Instant::now() + SAMPLE_EVERY;
            }
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}
