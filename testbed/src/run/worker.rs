//! The worker's main thread: it takes requests and drives every socket.

use std::cell::RefCell;
use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use socket2::Type;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::{AbortHandle, LocalSet, spawn_local};

use super::control::{Control, Outbox, State};
use super::flow::{Common, Flow};
use super::messages::{Answer, Findings, Load, Order, Question, Request};
use super::monitor::{Monitor, Strain};
use super::paths::Paths;
use crate::address::MOST_FLOWS;
use crate::capture::Capture;
use crate::error::{Context, Error, Result};
use crate::namespace::{self, Setting};
use crate::network::{Extras, Network};
use crate::plan::{Link, Plan};
use crate::process::{self, Channel};

const REACH: &str = "reach the parent process";

pub fn serve(parent: &mut Channel) -> Result<()> {
    let plan: Plan = parent.receive().to(REACH)?;
    namespace::isolate()?;
    process::exit_with(parent)?;
    let network = Network::build(plan.clone(), extras(&plan))?;
    let captures = plan.captures.iter().map(|(link, path)| Capture::start(&network, *link, path));
    let captures = captures.collect::<Result<_>>()?;

    let (outbox, outgoing) = unbounded_channel();
    let paths = Paths::new(network);
    let control = Control::start(State { monitor: Monitor::new(&paths), paths }, outbox.clone())?;
    let common = Rc::new(Common::new(plan, control));
    let worker = Rc::new(Worker {
        common,
        outbox,
        flows: RefCell::default(),
        findings: RefCell::default(),
        captures: RefCell::new(captures),
    });

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().to("start the runtime")?;
    LocalSet::new().block_on(&runtime, async {
        let socket = parent.socket().try_clone().to(REACH)?;
        let socket = socket.set_nonblocking(true).and_then(|()| UnixStream::from_std(socket)).to(REACH)?;
        let (reader, writer) = socket.into_split();
        worker.tell(Ok(Answer::Done));
        spawn_local(Rc::clone(&worker).watch_timers());
        spawn_local(async move { worker.listen(reader).await.unwrap_or_else(|error| worker.tell(Err(error))) });
        // This fails only when the parent is gone.
        let _ = speak(outgoing, writer).await;
        std::process::exit(0)
    })
}

/// Sizes socket buffers so that `max_window` alone limits a flow, and lets connections outlast any failure.
fn extras(plan: &Plan) -> Extras {
    let room =
        (u64::from(plan.tcps().map(|tcp| tcp.max_window).max().unwrap_or(0)) * 3 + (2 << 20)).min(i32::MAX as u64);
    let buffers = ["ipv4/tcp_rmem", "ipv4/tcp_wmem"].map(|name| (name, format!("4096 {room} {room}")));
    let others = [("ipv4/tcp_moderate_rcvbuf", 0), ("ipv4/tcp_retries2", 255), ("ipv4/tcp_syn_retries", 127)];
    let settings = buffers.into_iter().chain(others.map(|(name, value)| (name, value.to_string())));
    let hosts = settings.map(|(name, value)| Setting::new(name, value)).collect();
    Extras { hosts, junctions: |_| Vec::new(), burst: Link::BURST }
}

async fn speak(mut outgoing: UnboundedReceiver<Result<Answer>>, mut parent: OwnedWriteHalf) -> io::Result<()> {
    let mut messages = Vec::new();
    while outgoing.recv_many(&mut messages, 256).await > 0 {
        let mut lines = Vec::new();
        for message in messages.drain(..) {
            serde_json::to_writer(&mut lines, &message)?;
            lines.push(b'\n');
        }
        parent.write_all(&lines).await?;
    }
    Ok(())
}

enum Slot {
    Open(Rc<Flow>, AbortHandle),
    /// The flow has delivered this much, and will deliver no more.
    Ended(u64),
}

struct Worker {
    common: Rc<Common>,
    outbox: Outbox,
    flows: RefCell<HashMap<usize, Slot>>,
    findings: RefCell<Findings>,
    captures: RefCell<Vec<Capture>>,
}

impl Worker {
    fn tell(&self, message: Result<Answer>) {
        // The receiver lasts as long as the process.
        let _ = self.outbox.send(message);
    }

    async fn listen(self: &Rc<Self>, parent: OwnedReadHalf) -> Result<()> {
        let mut lines = BufReader::new(parent).lines();
        while let Some(line) = lines.next_line().await.to(REACH)? {
            match serde_json::from_str(&line).to(REACH)? {
                Request::Order(order) => self.obey(order)?,
                Request::Question(question) => self.tell(self.answer(question).await),
            }
        }
        Ok(())
    }

    fn obey(self: &Rc<Self>, order: Order) -> Result<()> {
        let control = &self.common.control;
        match order {
            Order::Prepare { flow, .. } if flow >= MOST_FLOWS => {
                return Err(Error::failed(format!("the testbed carries at most {MOST_FLOWS} flows at once")));
            }
            Order::Prepare { flow, route, load, tcp } => self.prepare(flow, route, load, tcp),
            Order::Treat { flow, treatment } => {
                if let Some(Slot::Open(flow, _)) = self.flows.borrow().get(&flow) {
                    flow.treat(treatment);
                }
            }
            Order::Reroute { flow, route } => control.tell(move |state| state.paths.reroute(flow, route)),
            Order::SetRate { link, rate } => control.tell(move |state| state.paths.network.set_rate(link, rate)),
        }
        Ok(())
    }

    fn prepare(self: &Rc<Self>, id: usize, route: Vec<usize>, load: Load, tcp: usize) {
        let flow = Rc::new(Flow::new(id, load, tcp, Rc::clone(&self.common)));
        let tcp = flow.tcp().clone();
        let (kind, size) = match load {
            Load::Stream(size) => (Type::STREAM, size),
            Load::Datagrams(_) => (Type::DGRAM, 0),
        };
        let sockets = self.common.control.ask(move |state| state.paths.open(id, route, kind, tcp));
        let (worker, running) = (Rc::clone(self), Rc::clone(&flow));
        let task = spawn_local(async move {
            let ended = running.run(sockets.await).await;
            worker.flows.borrow_mut().insert(id, Slot::Ended(size));
            worker.common.control.tell(move |state| state.paths.close(id));
            worker.tell(ended.map(Answer::Ended).to("carry a flow"));
        });
        self.flows.borrow_mut().insert(id, Slot::Open(flow, task.abort_handle()));
    }

    async fn answer(&self, question: Question) -> Result<Answer> {
        Ok(match question {
            Question::Settle(patience) => {
                self.common.control.ask(|_| Ok(())).await;
                let start = Instant::now();
                while self.any(|flow| !flow.is_ready()) && start.elapsed() < patience {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
                Answer::Done
            }
            Question::Stop(flow) => {
                let delivered = self.read(&[flow], Flow::delivered, |size| size);
                self.stop(flow);
                Answer::Sizes(delivered?)
            }
            Question::Halt => self.halt().map(|()| Answer::Done)?,
            Question::Delivered(flows) => Answer::Sizes(self.read(&flows, Flow::delivered, |size| size)?),
            Question::Windows(flows) => Answer::Sizes(self.read(&flows, Flow::window, |_| 0)?),
            Question::Counters => Answer::Counters(self.common.control.ask(|state| state.paths.counters()).await),
            Question::Finish => Answer::Findings(self.finish().await?),
        })
    }

    fn any(&self, test: impl Fn(&Flow) -> bool) -> bool {
        self.flows.borrow().values().any(|slot| matches!(slot, Slot::Open(flow, _) if test(flow)))
    }

    fn read(&self, ids: &[usize], open: fn(&Flow) -> io::Result<u64>, ended: fn(u64) -> u64) -> Result<Vec<u64>> {
        let flows = self.flows.borrow();
        let read = |id| match flows.get(id) {
            Some(Slot::Open(flow, _)) => open(flow),
            Some(&Slot::Ended(size)) => Ok(ended(size)),
            None => Ok(0),
        };
        ids.iter().map(read).collect::<io::Result<_>>().to("read a flow's state")
    }

    fn stop(&self, flow: usize) {
        let slot = self.flows.borrow_mut().remove(&flow);
        if let Some(Slot::Open(_, task)) = slot {
            task.abort();
            self.common.control.tell(move |state| state.paths.close(flow));
        }
    }

    fn halt(&self) -> Result<()> {
        let ids: Vec<usize> = self.flows.borrow().keys().copied().collect();
        for (id, delivered) in ids.iter().zip(self.read(&ids, Flow::delivered, |size| size)?) {
            self.stop(*id);
            self.flows.borrow_mut().insert(*id, Slot::Ended(delivered));
        }
        Ok(())
    }

    async fn finish(&self) -> Result<Findings> {
        let mut findings = self.findings.take();
        (findings.started, findings.unready) = (self.common.started.get(), self.common.unready.get());
        let mut findings = self.common.control.ask(|state| state.complete(findings)).await;
        for capture in self.captures.take() {
            findings.capture_missed += u64::from(capture.finish()?);
        }
        Ok(findings)
    }

    /// A timer that fires late shows how long the sockets went unserved.
    async fn watch_timers(self: Rc<Self>) -> Infallible {
        const TICK: Duration = Duration::from_millis(4);
        /// Timers are rounded up to a millisecond, and sockets hold enough for a few more.
        const HARMLESS: Duration = Duration::from_millis(4);
        let mut strain = Strain::default();
        loop {
            let (start, active) = (Instant::now(), self.any(Flow::is_started));
            tokio::time::sleep(TICK).await;
            let (span, active) = (start.elapsed(), active || self.any(Flow::is_started));
            strain.observe(active);
            if active {
                let mut findings = self.findings.borrow_mut();
                findings.active += span;
                findings.late += span.saturating_sub(TICK + HARMLESS);
                (findings.saturated, findings.overworked) = (strain.saturated, strain.overworked);
            }
        }
    }
}
