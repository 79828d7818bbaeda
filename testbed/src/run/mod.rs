//! Timed flows through a network. [`Run`] is the parent's side; the other modules run in the worker.

mod allowance;
mod batch;
mod control;
mod flow;
mod messages;
mod monitor;
mod paths;
mod worker;

use std::process::{Child, Stdio};
use std::time::Duration;

use messages::{Answer, Question, Request};
pub use messages::{Ended, Findings, Limit, LinkFindings, Load, Order, Treatment};
use nix::time::ClockId;
pub(crate) use worker::serve;

use crate::error::{Context, Error, Result};
use crate::plan::Plan;
use crate::port::Counters;
use crate::process::{self, Channel};

const REACH: &str = "reach the testbed's worker";

/// A monotonic clock that, unlike `Instant`, means the same in the worker and in its parent.
pub fn now() -> Duration {
    ClockId::CLOCK_MONOTONIC.now().map(Duration::from).expect("Linux has a monotonic clock")
}

/// A network in a worker process. Dropping this takes it all down.
pub struct Run {
    worker: Child,
    channel: Channel,
    /// The flows that have ended, as far as this process has heard. The caller takes them from here.
    pub ended: Vec<Ended>,
}

impl Run {
    pub fn start(plan: &Plan) -> Result<Self> {
        let (worker, channel) = process::spawn(process::RUN, Stdio::null(), Stdio::inherit())?;
        let mut run = Self { worker, channel, ended: Vec::new() };
        let sent = run.channel.send(plan);
        run.check(sent)?;
        run.answer()?;
        Ok(run)
    }

    /// Queues an order. Orders leave at the next call of any other method.
    pub fn order(&mut self, order: Order) -> Result<()> {
        let sent = self.channel.send(&Request::Order(order));
        self.check(sent)
    }

    /// Waits up to `patience` for a flow to end.
    pub fn wait(&mut self, mut patience: Duration) -> Result<()> {
        self.flush()?;
        while self.channel.is_ready(patience).to(REACH)? {
            self.receive()?;
            patience = Duration::ZERO;
        }
        Ok(())
    }

    /// Waits until every prepared flow has connected, or for `patience` after its path was set up.
    pub fn settle(&mut self, patience: Duration) -> Result<()> {
        self.ask(Question::Settle(patience)).map(drop)
    }

    /// Abandons a flow, withdraws any report of its end, and returns the payload that it delivered.
    pub fn stop(&mut self, flow: usize) -> Result<u64> {
        let delivered = self.sizes(Question::Stop(flow))?;
        self.ended.retain(|end| end.flow != flow);
        delivered.first().copied().ok_or_else(confused)
    }

    /// Abandons every flow at once. Each then keeps the count of what it delivered, until it is stopped.
    pub fn halt(&mut self) -> Result<()> {
        self.ask(Question::Halt).map(drop)
    }

    /// The payload that each of `flows` has delivered in order.
    pub fn delivered(&mut self, flows: Vec<usize>) -> Result<Vec<u64>> {
        self.sizes(Question::Delivered(flows))
    }

    /// The congestion window of each of `flows`, in bytes of payload.
    pub fn windows(&mut self, flows: Vec<usize>) -> Result<Vec<u64>> {
        self.sizes(Question::Windows(flows))
    }

    /// The counters of each link that a flow has used.
    pub fn counters(&mut self) -> Result<Vec<(usize, Counters)>> {
        let Answer::Counters(counters) = self.ask(Question::Counters)? else { return Err(confused()) };
        Ok(counters)
    }

    pub fn finish(mut self) -> Result<Findings> {
        let Answer::Findings(findings) = self.ask(Question::Finish)? else { return Err(confused()) };
        Ok(findings)
    }

    fn sizes(&mut self, question: Question) -> Result<Vec<u64>> {
        let Answer::Sizes(sizes) = self.ask(question)? else { return Err(confused()) };
        Ok(sizes)
    }

    fn ask(&mut self, question: Question) -> Result<Answer> {
        let sent = self.channel.send(&Request::Question(question));
        self.check(sent)?;
        self.answer()
    }

    fn answer(&mut self) -> Result<Answer> {
        self.flush()?;
        loop {
            if let Some(answer) = self.receive()? {
                return Ok(answer);
            }
        }
    }

    fn receive(&mut self) -> Result<Option<Answer>> {
        match self.channel.receive::<Result<Answer>>().to(REACH)?? {
            Answer::Ended(end) => self.ended.push(end),
            answer => return Ok(Some(answer)),
        }
        Ok(None)
    }

    fn flush(&mut self) -> Result<()> {
        let flushed = self.channel.flush();
        self.check(flushed)
    }

    /// A worker that takes no more orders may have said why.
    fn check(&mut self, sent: std::io::Result<()>) -> Result<()> {
        while sent.is_err() && self.channel.is_ready(Duration::ZERO).to(REACH)? {
            self.receive()?;
        }
        sent.to(REACH)
    }
}

fn confused() -> Error {
    Error::failed("the testbed's worker answered another question")
}

impl Drop for Run {
    fn drop(&mut self) {
        // Both fail only if the worker is gone already.
        let _ = self.worker.kill();
        let _ = self.worker.wait();
    }
}
