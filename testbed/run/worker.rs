//! The thread that takes a player's requests and drives every socket.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use socket2::Type;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{ReadHalf, WriteHalf};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::{AbortHandle, LocalSet, spawn_local};

use super::control::{Control, Outbox};
use super::flow::{Common, Flow};
use super::messages::{Answer, Ended, Findings, Load, Order, Question, Request};
use super::monitor::Strain;
use crate::testbed::address::MOST_FLOWS;
use crate::testbed::capture::Capture;
use crate::testbed::error::{Context, Error, Result};
use crate::testbed::namespace::{self, Namespace};
use crate::testbed::network::Network;
use crate::testbed::plan::{Plan, Tcp};
use crate::testbed::process::{self, Channel};

const REACH: &str = "reach the parent process";

pub fn serve(parent: &mut Channel) -> Result<()> {
    let plan: Plan = parent.receive().to(REACH)?;
    namespace::isolate()?;
    process::exit_with(parent)?;
    let network = Network::build(plan)?;
    // The wire writes its own.
    let wanted = network.plan.captures.iter().filter(|_| network.wire.is_none());
    let captures = wanted.map(|(link, path)| Capture::start(&network, *link, path)).collect::<Result<_>>()?;
    play(parent, &Control::start(network)?, captures)
}

/// Plays the flows of `player` until it hangs up.
pub fn play(player: &Channel, control: &Control, captures: Vec<Capture>) -> Result<()> {
    let (plan, stamps) = control
        .with_network(|network, _| Ok((network.plan.clone(), network.wire.as_ref().map(|wire| wire.stamps.clone()))))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().to("start the runtime")?;
    let socket = player.socket().try_clone().to(REACH)?;
    let (outbox, outgoing) = unbounded_channel();
    control.open_session(outbox.clone())?;
    let worker = Rc::new(Worker {
        common: Rc::new(Common::new(plan, stamps, control.clone())),
        outbox,
        flows: RefCell::default(),
        has_programs: false.into(),
        findings: RefCell::default(),
        captures: RefCell::new(captures),
    });
    let played = LocalSet::new().block_on(&runtime, async move {
        let mut socket = socket.set_nonblocking(true).and_then(|()| UnixStream::from_std(socket)).to(REACH)?;
        let (reader, writer) = socket.split();
        worker.tell(Ok(Answer::Done));
        spawn_local(Rc::clone(&worker).watch_timers());
        // Either returns only when the player is gone.
        tokio::select! {
            () = worker.listen(reader) => {}
            _ = speak(outgoing, writer) => {}
        }
        Ok(())
    });
    control.close_session().and(played)
}

async fn speak(mut outgoing: UnboundedReceiver<Result<Answer>>, mut player: WriteHalf<'_>) -> io::Result<()> {
    let mut messages = Vec::new();
    while outgoing.recv_many(&mut messages, 256).await > 0 {
        let mut lines = Vec::new();
        for message in messages.drain(..) {
            serde_json::to_writer(&mut lines, &message)?;
            lines.push(b'\n');
        }
        player.write_all(&lines).await?;
    }
    Ok(())
}

enum Slot {
    Open(Rc<Flow>, AbortHandle),
    /// The flow has delivered this much, and will deliver no more.
    Ended(u64),
    /// The flow has ended, and its connection waits for the next.
    Idle(Rc<Flow>),
}

struct Worker {
    common: Rc<Common>,
    outbox: Outbox,
    flows: RefCell<HashMap<usize, Slot>>,
    has_programs: Cell<bool>,
    findings: RefCell<Findings>,
    captures: RefCell<Vec<Capture>>,
}

impl Worker {
    fn tell(&self, message: Result<Answer>) {
        // The receiver lasts as long as the player.
        let _ = self.outbox.send(message);
    }

    /// Returns when the player is gone.
    async fn listen(self: &Rc<Self>, player: ReadHalf<'_>) {
        let mut lines = BufReader::new(player).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            match serde_json::from_str(&line).to(REACH) {
                Ok(Request::Order(order)) => self.obey(order).unwrap_or_else(|error| self.tell(Err(error))),
                Ok(Request::Question(question)) => tokio::select! {
                    answer = self.answer(question) => self.tell(answer),
                    // A question that failed is never answered, and the player says nothing until it is.
                    _ = lines.get_mut().fill_buf() => return,
                },
                Err(error) => self.tell(Err(error)),
            }
        }
    }

    fn obey(self: &Rc<Self>, order: Order) -> Result<()> {
        let control = &self.common.control;
        match order {
            Order::Prepare { flow, .. } if flow >= MOST_FLOWS => {
                return Err(Error::failed(format!("the testbed carries at most {MOST_FLOWS} flows at once")));
            }
            Order::Prepare { flow, route, load, tcp, lasts } => self.prepare(flow, route, load, tcp, lasts),
            Order::Resume { flow, size } => self.resume(flow, size)?,
            Order::Treat { flow, treatment } => {
                if let Some(Slot::Open(flow, _)) = self.flows.borrow().get(&flow) {
                    flow.treat(treatment);
                }
            }
            Order::Reroute { flow, route } => {
                control.tell(move |session, network| session.paths.reroute(network, flow, route))
            }
            Order::SetShare { link, share } => {
                control.tell(move |session, network| session.set_share(network, link, share))
            }
        }
        Ok(())
    }

    fn prepare(self: &Rc<Self>, id: usize, route: Vec<usize>, load: Load, tcp: Option<Tcp>, lasts: bool) {
        let flow = Rc::new(Flow::new(id, load, tcp, Rc::clone(&self.common)));
        let kind = if let Load::Stream(_) = load { Type::STREAM } else { Type::DGRAM };
        let tcp = flow.tcp().clone();
        let sockets =
            self.common.control.ask(move |session, network| session.paths.open(network, id, route, tcp, kind));
        self.spawn(id, flow, lasts, async |flow| flow.run(sockets.await).await);
    }

    fn resume(self: &Rc<Self>, id: usize, size: u64) -> Result<()> {
        let Some(Slot::Idle(last)) = self.flows.borrow_mut().remove(&id) else {
            return Err(Error::failed("a flow was given a connection that is not idle"));
        };
        self.spawn(id, Rc::new(last.followed_by(size)), true, async |flow| flow.resume().await);
        Ok(())
    }

    fn spawn(
        self: &Rc<Self>,
        id: usize,
        flow: Rc<Flow>,
        lasts: bool,
        run: impl AsyncFnOnce(&Flow) -> io::Result<Ended> + 'static,
    ) {
        let (worker, running) = (Rc::clone(self), Rc::clone(&flow));
        let task = spawn_local(async move {
            let ended = run(&running).await;
            worker
                .flows
                .borrow_mut()
                .insert(id, if lasts { Slot::Idle(running) } else { Slot::Ended(running.taken()) });
            if !lasts {
                worker.common.control.tell(move |session, network| session.paths.close(network, id));
            }
            worker.tell(ended.map(Answer::Ended).to("carry a flow"));
        });
        self.flows.borrow_mut().insert(id, Slot::Open(flow, task.abort_handle()));
    }

    async fn answer(&self, question: Question) -> Result<Answer> {
        Ok(match question {
            Question::Settle(patience) => {
                self.common.control.ask(|_, _| Ok(())).await;
                let start = Instant::now();
                while self.any(|flow| !flow.is_ready()) && start.elapsed() < patience {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
                Answer::Settled(!self.any(|flow| !flow.is_ready()))
            }
            Question::Stop(flow) => {
                let delivered = self.read(&[flow], Flow::delivered, |size| size);
                self.stop(flow);
                Answer::Sizes(delivered?)
            }
            Question::Halt => self.halt().map(|()| Answer::Done)?,
            Question::Delivered(flows) => Answer::Sizes(self.read(&flows, Flow::delivered, |size| size)?),
            Question::Windows(flows) => Answer::Sizes(self.read(&flows, Flow::window, |_| 0)?),
            Question::Counters => {
                Answer::Counters(self.common.control.ask(|session, network| session.counters(network)).await)
            }
            Question::AdmitPrograms => {
                self.has_programs.set(true);
                let admit = self.common.control.ask(|_, network| {
                    network.admit_programs(|_| true)?;
                    Ok(network.nodes[..network.plan.host_count].iter().map(Namespace::descriptor).collect())
                });
                Answer::Namespaces(admit.await)
            }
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
            Some(Slot::Idle(flow)) => Ok(ended(flow.taken())),
            None => Ok(0),
        };
        ids.iter().map(read).collect::<io::Result<_>>().to("read a flow's state")
    }

    fn stop(&self, flow: usize) {
        let slot = self.flows.borrow_mut().remove(&flow);
        match &slot {
            Some(Slot::Open(_, task)) => task.abort(),
            Some(Slot::Idle(_)) => {}
            Some(Slot::Ended(_)) | None => return,
        }
        self.common.control.tell(move |session, network| session.paths.close(network, flow));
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
        let mut findings = self.common.control.ask(|session, network| session.complete(network, findings)).await;
        for capture in self.captures.take() {
            findings.capture_missed += capture.finish()?;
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
            let (span, active) = (start.elapsed(), active || self.has_programs.get() || self.any(Flow::is_started));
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
