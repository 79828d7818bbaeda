//! Timed flows through a network. [`Run`] is the parent's side; the other modules run in the worker.

mod allowance;
mod batch;
mod control;
mod flow;
mod messages;
mod monitor;
mod paths;
mod session;
mod worker;

use std::net::Shutdown;
use std::process::{Child, Stdio};
use std::time::Duration;

pub(in crate::testbed) use control::Control;
use messages::{Answer, Question, Request};
pub use messages::{Ended, Findings, Limit, LinkFindings, Load, Order, Treatment};
use nix::time::ClockId;
pub(in crate::testbed) use session::Session;
pub(in crate::testbed) use worker::{play, serve};

use crate::testbed::error::{Context, Error, Result};
use crate::testbed::plan::Plan;
use crate::testbed::port::Counters;
use crate::testbed::process::{self, Channel};
use crate::testbed::programs::{Hosts, Programs};

const REACH: &str = "reach the testbed's worker";

/// A monotonic clock that, unlike `Instant`, means the same in the worker and in its parent.
pub fn now() -> Duration {
    ClockId::CLOCK_MONOTONIC.now().map(Duration::from).expect("Linux has a monotonic clock")
}

/// Flows in a worker process. Dropping this takes down the network, or leaves a lab as it was found.
pub struct Run {
    /// `None` in a lab.
    worker: Option<Child>,
    worker_id: u32,
    channel: Channel,
    /// The flows that have ended, as far as this process has heard. The caller takes them from here.
    pub ended: Vec<Ended>,
}

impl Run {
    pub fn start(plan: &Plan) -> Result<Self> {
        let (worker, channel) = process::spawn(process::RUN, Stdio::null(), Stdio::inherit())?;
        let mut run = Self { worker_id: worker.id(), worker: Some(worker), channel, ended: Vec::new() };
        let sent = run.channel.send(plan);
        run.check(sent)?;
        run.answer()?;
        Ok(run)
    }

    /// Over a channel on which a lab's holder has just been asked to play.
    pub(in crate::testbed) fn in_lab(holder: u32, channel: Channel) -> Result<Self> {
        let mut run = Self { worker: None, worker_id: holder, channel, ended: Vec::new() };
        run.answer()?;
        Ok(run)
    }

    /// Readies the hosts of `plan`, which is the network's and is open, for programs.
    pub fn admit_programs(&mut self, plan: &Plan) -> Result<Programs> {
        let Answer::Namespaces(namespaces) = self.ask(Question::AdmitPrograms)? else { return Err(confused()) };
        let names = plan.names[..plan.namespace_count()].to_vec();
        Programs::start(&Hosts { worker: self.worker_id, namespaces, names, mss: plan.tcp.mss })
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

    /// Waits until every prepared flow has connected, or for `patience` after its path was set up. Says which.
    pub fn settle(&mut self, patience: Duration) -> Result<bool> {
        let Answer::Settled(all) = self.ask(Question::Settle(patience))? else { return Err(confused()) };
        Ok(all)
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
        // These fail only if the worker is gone already.
        if let Some(worker) = &mut self.worker {
            let _ = worker.kill().and_then(|()| worker.wait());
        } else if self.channel.socket().shutdown(Shutdown::Write).is_ok() {
            // A holder hangs up once its lab is as it was.
            let _ = std::io::copy(&mut self.channel.socket(), &mut std::io::sink());
        }
    }
}
