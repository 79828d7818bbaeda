//! A training job as a graph.

use super::groups::{Group, Groups};
use super::pipeline::Pass;
use super::plan::{Action, Exchange, Plan};
use super::stragglers::Stragglers;
use crate::model::{Bytes, RackId, Time};
use crate::workload::collective::Part;
use crate::workload::graph::{Event, Graph, JobGraph, Message, Rank, Traffic, Work};
use crate::workload::{Extent, Layout};

pub struct Training {
    plan: Plan,
    layout: Layout,
    groups: Groups,
    stragglers: Stragglers,
    iterations: u32,
    reduces: bool,
    /// By rank: its slowdown in its present iteration, and when its present phase began.
    ranks: Vec<(f64, Time)>,
    /// How many iterations have ended, when the last of those did, and their exposed communication in all.
    ended: u32,
    last_end: Time,
    exposed: Time,
}

/// One action of one pass of one rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    rank: Rank,
    iteration: u32,
    pass: Pass,
    action: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Start,
    Act(Place),
    /// A part of the exchange that the first rank of a group has at this place.
    Exchange(Place, Part),
    /// The result of the pass that begins at this place goes to the next stage.
    Handover(Place),
    /// A rank has ended an iteration.
    Stepped(Rank, u32),
    /// Every rank has.
    Over(u32),
}

impl Training {
    /// `racks` has the rack of each rank, as far as that is known.
    pub fn new(plan: Plan, layout: Layout, racks: &[RackId], stragglers: Stragglers, iterations: u32) -> Self {
        let (groups, reduces) = (Groups::new(&plan, &layout, racks), plan.reduces());
        let (ranks, last_end) = (vec![(1.0, Time::ZERO); layout.ranks], layout.start);
        Self { plan, layout, groups, stragglers, iterations, reduces, ranks, ended: 0, last_end, exposed: Time::ZERO }
    }

    #[inline]
    fn action(&self, place: Place) -> Action {
        self.plan.actions(place.pass)[place.action as usize]
    }

    #[inline]
    fn stage(&self, rank: Rank) -> u32 {
        rank / self.plan.ranks_per_stage()
    }

    /// The rank that is handed the result of the pass at `place`.
    fn target(&self, Place { rank, pass, .. }: Place) -> Option<Rank> {
        let width = self.plan.ranks_per_stage();
        self.plan.pipeline.target(self.stage(rank), pass).map(|stage| stage * width + rank % width)
    }

    #[inline]
    fn exchange_at(&self, first: Place) -> (&Exchange, &Group) {
        let exchange = self.action(first).exchange().expect("only an exchange has parts");
        (&self.plan.exchanges[exchange], self.groups.get(exchange, first.rank))
    }

    fn enter(&self, place: Place, exchange: usize) -> Node {
        let (rank, position) = self.plan.exchanges[exchange].locate(place.rank);
        Node::Exchange(Place { rank, ..place }, Part::Enter(position))
    }

    /// What waits for the result that a rank has of its exchange at `place`.
    fn after_exchange(&self, place: Place) -> Node {
        match self.action(place) {
            Action::Reduce { next: None, .. } => Node::Stepped(place.rank, place.iteration),
            Action::Reduce { next: Some(action), .. } => {
                let next = Place { action, ..place };
                self.enter(next, self.action(next).exchange().expect("a reduction is an exchange"))
            }
            _ => Node::Act(Place { action: place.action + 1, ..place }),
        }
    }

    fn after_action(&self, place: Place, into: &mut Vec<Node>) {
        let next = Node::Act(Place { action: place.action + 1, ..place });
        match self.action(place) {
            Action::Begin | Action::Compute(_) => into.push(next),
            Action::Exchange(exchange) => into.push(self.enter(place, exchange)),
            Action::Reduce { exchange, .. } => into.extend([self.enter(place, exchange), next]),
            Action::End => {
                let begun = Place { action: 0, ..place };
                into.extend(self.target(place).map(|_| Node::Handover(begun)));
                into.push(match self.plan.pipeline.after(self.stage(place.rank), place.pass) {
                    Some(pass) => Node::Act(Place { pass, ..begun }),
                    None => Node::Stepped(place.rank, place.iteration),
                });
            }
        }
    }

    fn after_part(&self, first: Place, part: Part, into: &mut Vec<Node>) {
        let (exchange, group) = self.exchange_at(first);
        let result = |position| self.after_exchange(Place { rank: exchange.member(first.rank, position), ..first });
        match (group, part) {
            (Group::Local(_), Part::Over) => into.extend((0..exchange.count).map(result)),
            (Group::Local(_), _) => into.push(Node::Exchange(first, Part::Over)),
            (Group::Networked(operation), _) => {
                operation.followers(part, |follower| into.push(Node::Exchange(first, follower)));
                if let Part::Leave(position) = part {
                    into.push(result(position));
                }
            }
        }
    }

    fn act(&mut self, place: Place, now: Time, events: &mut Vec<Event>) -> Work<Node> {
        let (Place { rank, iteration, pass, .. }, action) = (place, self.action(place));
        let (slowdown, since) = &mut self.ranks[rank as usize];
        match action {
            Action::Compute(seconds) => return Work::Timer(now + Time::from_secs_f64(seconds * *slowdown)),
            Action::Begin if pass == Pass::FIRST => {
                (*slowdown, *since) = (self.stragglers.slowdown(iteration, rank), now)
            }
            Action::Begin => *since = now,
            Action::End => {
                let (name, microbatch, start) = (pass.name(), Some(pass.microbatch), std::mem::replace(since, now));
                events.push(Event::Phase { rank, iteration, name, microbatch, start, end: now });
            }
            Action::Exchange(_) | Action::Reduce { .. } => {}
        }
        Work::Nothing
    }

    fn end_iteration(&mut self, number: u32, now: Time) -> Event {
        let start = std::mem::replace(&mut self.last_end, now);
        let exposed = now - start - self.stragglers.computing_time(&self.plan, number);
        (self.ended, self.exposed) = (number + 1, self.exposed + exposed);
        Event::Iteration { number, start, end: now, exposed }
    }

    /// Each exchange, its position, and how often a group carries it out in an iteration.
    fn exchanges(&self) -> impl Iterator<Item = (&Exchange, usize, f64)> {
        let times = |index| self.plan.count(|action| action.exchange() == Some(index));
        self.plan.exchanges.iter().enumerate().map(move |(index, exchange)| (exchange, index, times(index)))
    }
}

fn first_action(rank: Rank, iteration: u32) -> Node {
    Node::Act(Place { rank, iteration, pass: Pass::FIRST, action: 0 })
}

impl Graph for Training {
    type Node = Node;

    #[inline]
    fn inputs(&self, node: Node) -> usize {
        match node {
            Node::Act(Place { rank, pass, action: 0, .. }) => {
                1 + usize::from(self.plan.pipeline.source(self.stage(rank), pass).is_some())
            }
            Node::Start | Node::Act(_) => 1,
            Node::Exchange(first, Part::Enter(_)) => {
                1 + usize::from(matches!(self.action(first), Action::Reduce { is_first: false, .. }))
            }
            Node::Exchange(first, part) => match self.exchange_at(first) {
                (exchange, Group::Local(_)) => exchange.count as usize,
                (_, Group::Networked(operation)) => operation.inputs(part),
            },
            // A connection carries one message after another.
            Node::Handover(place) => 1 + usize::from(place.pass.microbatch > 0),
            Node::Stepped(..) => 1 + usize::from(self.reduces),
            Node::Over(_) => self.ranks.len(),
        }
    }

    #[inline]
    fn followers(&mut self, node: Node, into: &mut Vec<Node>) {
        match node {
            Node::Start => into.extend((0..self.plan.ranks()).map(|rank| first_action(rank, 0))),
            Node::Act(place) => self.after_action(place, into),
            Node::Exchange(first, part) => self.after_part(first, part, into),
            Node::Handover(place) => {
                into.extend(self.target(place).map(|rank| Node::Act(Place { rank, ..place })));
                let pass = Pass { microbatch: place.pass.microbatch + 1, ..place.pass };
                into.extend(
                    (pass.microbatch < self.plan.pipeline.microbatches)
                        .then_some(Node::Handover(Place { pass, ..place })),
                );
            }
            Node::Stepped(rank, iteration) => {
                into.push(Node::Over(iteration));
                into.extend((iteration + 1 < self.iterations).then(|| first_action(rank, iteration + 1)));
            }
            Node::Over(_) => {}
        }
    }
}

impl JobGraph for Training {
    fn root(&self) -> Node {
        Node::Start
    }

    #[inline]
    fn begin(&mut self, node: Node, now: Time, events: &mut Vec<Event>) -> Work<Node> {
        match node {
            Node::Start => Work::Timer(self.layout.start),
            Node::Act(place) => self.act(place, now, events),
            Node::Exchange(first, part) => match (self.exchange_at(first), part) {
                ((_, Group::Local(span)), Part::Over) => Work::Timer(now + *span),
                ((_, Group::Local(_)), _) => Work::Nothing,
                ((exchange, Group::Networked(operation)), _) => {
                    operation.work(part, Node::Exchange(first, Part::Over), |at| exchange.member(first.rank, at))
                }
            },
            Node::Handover(place) => match (self.target(place), self.plan.handover()) {
                (Some(to), size) if size > Bytes::ZERO => Work::Transfer(Message::new(place.rank, to, size)),
                _ => Work::Nothing,
            },
            Node::Stepped(rank, iteration) => {
                let (name, start) = ("gradients", self.ranks[rank as usize].1);
                events.extend((start < now).then_some(Event::Phase {
                    rank,
                    iteration,
                    name,
                    microbatch: None,
                    start,
                    end: now,
                }));
                Work::Nothing
            }
            Node::Over(number) => {
                events.push(self.end_iteration(number, now));
                Work::Nothing
            }
        }
    }

    fn label(&self, node: Node) -> String {
        let (Node::Exchange(place, _) | Node::Handover(place)) = node else { return String::new() };
        let Place { rank, iteration, pass, action } = place;
        let pass = format!("{iteration}/rank{rank}/{}{}", pass.name(), pass.microbatch);
        let Some(exchange) = self.action(place).exchange() else { return pass + "/pipeline" };
        let earlier = &self.plan.actions(place.pass)[..action as usize];
        let number = earlier.iter().filter(|action| action.exchange() == Some(exchange)).count();
        format!("{pass}/{}{number}", self.plan.exchanges[exchange].name)
    }

    fn extent(&self) -> Extent {
        let (plan, iterations) = (&self.plan, f64::from(self.iterations));
        let senders = if plan.handover() > Bytes::ZERO { plan.ranks() - plan.ranks_per_stage() } else { 0 };
        let handovers = 2.0 * f64::from(senders) * f64::from(plan.pipeline.microbatches);
        let (mut flows, mut coflows, mut bytes) = (handovers, handovers, handovers * plan.handover().as_f64());
        for (_, index, times) in self.exchanges() {
            for (_, operation) in self.groups.networked(index) {
                flows += times * operation.transfers();
                coflows += times;
                bytes += times * operation.bytes();
            }
        }
        let passes = f64::from(plan.pipeline.microbatches) + f64::from(plan.pipeline.stages - 1);
        Extent {
            flows: 0,
            unnumbered_flows: (flows * iterations) as u64,
            coflows: (coflows * iterations) as u64,
            bytes: bytes * iterations,
            last_arrival: self.layout.start + (plan.costs.forward + plan.costs.backward) * (passes * iterations),
            ..Extent::default()
        }
    }

    fn traffic(&self) -> Traffic {
        let (mut traffic, width) = (Traffic::default(), self.plan.ranks_per_stage());
        let mut add = |from, to, bytes| *traffic.entry((from, to)).or_default() += bytes;
        let handed = self.plan.handover().as_f64() * f64::from(self.plan.pipeline.microbatches);
        for rank in width..self.plan.ranks() {
            add(rank - width, rank, handed);
            add(rank, rank - width, handed);
        }
        for (exchange, index, times) in self.exchanges() {
            for (first, operation) in self.groups.networked(index) {
                let member = |position| exchange.member(first, position);
                operation.for_each_pair(|from, to, bytes| add(member(from), member(to), bytes * times));
            }
        }
        traffic
    }

    fn seat(&mut self, racks: &[RackId]) {
        self.groups = Groups::new(&self.plan, &self.layout, racks);
    }

    fn finish(&mut self, events: &mut Vec<Event>) {
        let mean = |total: Time| (self.ended > 0).then(|| total.secs() / f64::from(self.ended));
        let (iteration, exposed) = (mean(self.last_end - self.layout.start), mean(self.exposed));
        let text = iteration.zip(exposed).map_or_else(String::new, |(iteration, exposed)| {
            let [iteration, exposed] = [iteration, exposed].map(Time::from_secs_f64);
            format!("An iteration takes a mean of {iteration:.4}, of which {exposed:.4} is exposed communication.")
        });
        events.push(Event::Figure { key: "iteration_s", value: iteration, text });
        events.push(Event::Figure { key: "exposed_s", value: exposed, text: String::new() });
    }
}
