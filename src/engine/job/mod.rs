//! Drives a workload that is a graph between ranks: places the ranks once, and walks the graph.

mod report;
mod seating;

use rustc_hash::FxHashMap;

use super::access::{Placing, Reporting, Residing, Sending};
use super::keys::CoflowKey;
use super::{Acts, Driver, Opening};
use crate::model::{HostId, Result, Time};
use crate::policy::place::RankPlacer;
use crate::workload::graph::{Begun, Due, JobGraph, Message, Walk};
use crate::workload::{Coflow, Connection, Extent, GraphSource, Layout, Transfer};

pub fn open<S: GraphSource>(source: &S, opening: &mut Opening) -> Result<Job<S::Graph>> {
    let (graph, layout) = source.open(&mut opening.context("arrivals"))?;
    Job::new(layout, graph, opening)
}

pub struct Job<G: JobGraph> {
    name: String,
    layout: Layout,
    extent: Extent,
    /// `None` takes the workload's hosts in their order.
    placer: Option<Box<dyn RankPlacer>>,
    stage: Stage,
    /// Once it has started.
    hosts: Vec<HostId>,
    walk: Walk<G>,
    due: Due<G::Node>,
    /// By the node that will close each.
    coflows: FxHashMap<G::Node, CoflowKey>,
}

enum Stage {
    Waiting,
    /// It lets the jobs that start now and have no choice of hosts take theirs first.
    Yielding,
    Running,
    Ended(Time),
    Stuck(String),
}

impl<G: JobGraph> Job<G> {
    pub fn new(layout: Layout, graph: G, opening: &Opening) -> Result<Self> {
        Ok(Self {
            name: opening.workload.name.clone(),
            layout,
            extent: graph.extent(),
            placer: Some(opening.placer::<dyn RankPlacer>()?).filter(|placer| !placer.is_passive()),
            stage: Stage::Waiting,
            hosts: Vec::new(),
            walk: Walk::new(graph),
            due: Due::default(),
            coflows: FxHashMap::default(),
        })
    }

    fn has_choice(&self) -> bool {
        self.layout.hosts.len() > self.layout.hosts_needed() || (self.layout.may_stray && self.placer.is_some())
    }

    fn start(&mut self, world: &mut (impl Placing + Residing + Reporting)) -> Result<()> {
        let traffic = || self.walk.graph.traffic();
        self.hosts = seating::choose(&self.layout, self.placer.as_deref_mut(), traffic, world)?;
        world.move_in(&self.hosts);
        self.walk.graph.seat(&self.layout.racks(&self.hosts, world.topology()));
        self.stage = Stage::Running;
        report::ranks(&self.name, &self.layout, &self.hosts, world)
    }

    fn transfer(&self, begun: &Begun<G::Node>, start: Time) -> Transfer {
        let (Message { from, to, size, channel: (channel, channels), .. }, layout) = (begun.message, &self.layout);
        let seats = [from, to].map(|rank| layout.seat_of(rank));
        let sharing = layout.ranks_per_host as u32;
        let [sender, receiver] = [from - seats[0] as u32 * sharing, to - seats[1] as u32 * sharing];
        let connection = Connection {
            number: (sender * sharing + receiver) * u32::from(channels) + u32::from(channel),
            card: (sharing > 1 || channels > 1).then_some(receiver as u16 + channel),
        };
        Transfer {
            top_rate: layout.local_rate.filter(|_| seats[0] == seats[1]).map(|rate| rate * f64::from(channels).recip()),
            connection,
            ..Transfer::new(begun.index, self.hosts[seats[0]], self.hosts[seats[1]], size, start)
        }
    }

    fn send(&mut self, begun: &Begun<G::Node>, world: &mut impl Sending) -> Result<()> {
        let (transfer, graph) = (self.transfer(begun, world.now()), &self.walk.graph);
        let Some(closer) = begun.message.coflow else {
            let coflow = world.open_coflow(graph.label(begun.node), 1.0);
            world.add_transfer(coflow, transfer)?;
            return world.close_coflow(coflow);
        };
        let coflow = self.coflows.entry(closer).or_insert_with(|| world.open_coflow(graph.label(closer), 1.0));
        world.add_transfer(*coflow, transfer).map(drop)
    }

    /// A list that `duration` cut short still gets a row for each flow whose start was known.
    fn record_unstarted(&mut self, world: &mut impl Sending) -> Result<()> {
        if self.hosts.is_empty() {
            self.hosts.clone_from(&self.layout.hosts);
        }
        let mut start = Time::ZERO;
        while start < Time::NEVER {
            self.walk.advance(start, &[], &mut self.due);
            let begun = std::mem::take(&mut self.due.transfers);
            let coflow_of = |begun: &Begun<G::Node>| begun.message.coflow.unwrap_or(begun.node);
            for together in begun.chunk_by(|a, b| coflow_of(a) == coflow_of(b)) {
                let transfers = together.iter().map(|begun| self.transfer(begun, start));
                world
                    .record_unstarted(Coflow::new(self.walk.graph.label(coflow_of(&together[0])), transfers), false)?;
            }
            start = self.walk.next_timer();
        }
        Ok(())
    }
}

impl<G: JobGraph> Driver for Job<G> {
    fn extent(&self) -> Extent {
        self.extent
    }

    fn is_work(&self) -> bool {
        true
    }

    fn is_done(&self) -> bool {
        matches!(self.stage, Stage::Ended(_))
    }

    fn views_traffic(&self) -> bool {
        self.placer.is_some()
    }

    fn stuck_on(&self) -> String {
        match &self.stage {
            Stage::Stuck(reason) => reason.clone(),
            _ => "it has not ended after 100 days, the longest run".into(),
        }
    }
}

impl<G: JobGraph, W: Sending + Placing + Residing + Reporting> Acts<W> for Job<G> {
    fn wake(&mut self, world: &mut W, ended: &[u64]) -> Result<Time> {
        let now = world.now();
        match self.stage {
            Stage::Waiting if now < self.layout.start => return Ok(self.layout.start),
            Stage::Waiting if self.has_choice() => {
                self.stage = Stage::Yielding;
                return Ok(now);
            }
            Stage::Waiting | Stage::Yielding => self.start(world)?,
            Stage::Running => {}
            Stage::Ended(_) | Stage::Stuck(_) => return Ok(Time::NEVER),
        }
        self.walk.advance(now, ended, &mut self.due);
        let mut open = self.due.closed_coflows.drain(..).filter_map(|closer| self.coflows.remove(&closer));
        open.try_for_each(|coflow| world.close_coflow(coflow))?;
        drop(open);
        let mut transfers = std::mem::take(&mut self.due.transfers);
        transfers.drain(..).try_for_each(|begun| self.send(&begun, world))?;
        self.due.transfers = transfers;
        self.due.events.drain(..).try_for_each(|event| report::event(&self.name, event, world))?;
        if self.walk.is_idle() {
            self.stage = self.walk.graph.stuck_on().map_or(Stage::Ended(now), Stage::Stuck);
            world.move_out(&self.hosts);
        }
        Ok(self.walk.next_timer())
    }

    fn finish(&mut self, world: &mut W) -> Result<()> {
        if G::IS_ONE_JOB && !self.hosts.is_empty() {
            world.record_job(self.layout.start, if let Stage::Ended(end) = self.stage { Some(end) } else { None })?;
        }
        if self.extent.flows > 0 && !world.was_halted() {
            self.record_unstarted(world)?;
        }
        self.walk.graph.finish(&mut self.due.events);
        self.due.events.drain(..).try_for_each(|event| report::event(&self.name, event, world))
    }
}
