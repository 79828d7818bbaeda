//! Serves coflows in order without looking at those that must go on waiting.
//!
//! A coflow gets nothing if, when its turn comes, each of its flows crosses a link that is full. It is then put behind
//! those links. In later runs the coflows behind a link are looked at only for as long as that link has room, so a run
//! costs as much as there are coflows that move, however many wait. The rates are those of looking at them all.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::ops::Bound::{Excluded, Unbounded};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::free::Free;
use super::{Crowd, Order, Plan};
use crate::model::LinkId;
use crate::policy::{Coflow, View};

/// A coflow's place in the order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    /// Such numbers are ordered as their bits are.
    key_bits: u64,
    serial: u64,
    slot: u32,
}

type Links = SmallVec<[LinkId; 4]>;

#[derive(Default)]
pub struct Backlog {
    /// None is empty. A coflow that has gone stays until it is looked at.
    behind: FxHashMap<LinkId, BTreeSet<Turn>>,
    /// By serial.
    waiting: FxHashMap<u64, (Turn, Links)>,
    /// The turns still to come in this run, each with the link that it is the next behind, if any.
    turns: BinaryHeap<Reverse<(Turn, Option<LinkId>)>>,
}

impl Backlog {
    /// Single flows fill their links, so about one moves at each host. Wider coflows leave room, and all may move.
    pub fn looks(crowd: Crowd) -> f64 {
        if crowd.width > 1.0 { crowd.flows } else { crowd.flows.min(2.0 * crowd.hosts) }
    }

    /// Calls `serve` for each coflow in turn that can get anything. It must give that coflow caps, out of `free`.
    pub fn serve<'a>(
        &mut self,
        view: &View<'a>,
        order: Order,
        free: &mut Free,
        plan: &mut Plan,
        mut serve: impl FnMut(&'a Coflow, &mut Free, &mut Plan),
    ) {
        plan.keeps_backlog = true;
        self.line_up(view, order, free);
        let mut last = None;
        while let Some(Reverse((turn, behind))) = self.turns.pop() {
            if let Some(link) = behind {
                if free.on(link) <= 0.0 {
                    continue;
                }
                let next = self.behind.get(&link).and_then(|turns| turns.range((Excluded(turn), Unbounded)).next());
                self.turns.extend(next.map(|&next| Reverse((next, behind))));
                // It may have been behind several.
                if last == Some(turn) {
                    continue;
                }
                self.release(turn.serial);
            }
            last = Some(turn);
            let Some(coflow) = view.find(turn.slot, turn.serial) else { continue };
            free.open_links_of(coflow, view);
            if coflow.table.routes.find(0, |route| free.has_room_along(route)).is_some() {
                serve(coflow, free, plan);
            } else {
                self.hold(turn, coflow, free, plan);
            }
        }
    }

    fn line_up(&mut self, view: &View, order: Order, free: &mut Free) {
        free.reset(view);
        let mut turns = std::mem::take(&mut self.turns).into_vec();
        for coflow in view.coflows() {
            self.release(coflow.serial);
            let turn =
                Turn { key_bits: order.key(&coflow.outline()).to_bits(), serial: coflow.serial, slot: coflow.slot };
            turns.push(Reverse((turn, None)));
        }
        for (&link, waiting) in &self.behind {
            free.open(link, view);
            turns.extend(waiting.first().map(|&first| Reverse((first, Some(link)))));
        }
        self.turns = turns.into();
    }

    /// Pauses a coflow, and puts it behind one full link that all its flows cross, or else behind every full one.
    fn hold(&mut self, turn: Turn, coflow: &Coflow, free: &Free, plan: &mut Plan) {
        if coflow.table.moving() > 0 {
            plan.caps.add(coflow, |_, _| 0.0);
        }
        let mut links: Links =
            coflow.loads().iter().map(|load| load.link).filter(|&link| free.on(link) <= 0.0).collect();
        let is_common = |link: &&LinkId| coflow.table.routes.iter().all(|route| route.contains(link));
        if let Some(&common) = links.iter().find(is_common) {
            links = Links::from_slice(&[common]);
        }
        links.iter().for_each(|&link| _ = self.behind.entry(link).or_default().insert(turn));
        self.waiting.insert(turn.serial, (turn, links));
    }

    fn release(&mut self, serial: u64) {
        let Some((turn, links)) = self.waiting.remove(&serial) else { return };
        for link in links {
            if self.behind.get_mut(&link).is_some_and(|turns| turns.remove(&turn) && turns.is_empty()) {
                self.behind.remove(&link);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use rand::RngExt;

    use super::*;
    use crate::model::{FlowId, HostId, Time, Treatment, random};
    use crate::policy::schedule::Scheduler;
    use crate::policy::schedule::paced::{Paced, Settings};
    use crate::policy::view::{LinkLoad, NewFlow, Roster};
    use crate::topology;

    const HOSTS: usize = 16;

    #[derive(Debug)]
    struct Counting(Vec<Coflow>, AtomicUsize);

    impl Roster for Counting {
        fn coflow(&self, slot: u32) -> Option<&Coflow> {
            self.1.fetch_add(1, Relaxed);
            self.0.get(slot as usize).filter(|coflow| coflow.flows().len() > 0)
        }
    }

    fn single_flows(count: u32) -> Vec<Coflow> {
        let mut random = random::stream(1, "backlog");
        let coflow = |slot: u32| {
            let route = [0, HOSTS].map(|first| LinkId::new(first + random.random_range(0..HOSTS)));
            let (id, hosts, size) = (FlowId(slot), (HostId(0), HostId(0)), f64::from(random.random_range(1..1000)));
            let loads = route.map(|link| LinkLoad::new(link, size)).into();
            let mut coflow = Coflow { slot, serial: slot.into(), loads, bottleneck: size, ..Coflow::default() };
            coflow.table.push(&NewFlow {
                id,
                hosts,
                route: &route,
                size,
                misjudged_by: 1.0,
                treatment: Treatment::PAUSED,
            });
            coflow
        };
        (0..count).map(coflow).collect()
    }

    fn moving(plan: &Plan) -> Vec<u32> {
        plan.caps.iter().filter(|&(.., moving)| moving > 0).map(|(slot, ..)| slot).collect()
    }

    #[test]
    fn a_long_backlog_is_hardly_looked_at_and_changes_no_decision() {
        let keys = "kind = 'switch'\nhosts = 16\nrate = '1Gbit/s'".parse::<toml::Table>().unwrap();
        let topology = &crate::model::settings::read::<topology::Settings>(keys).unwrap().build().unwrap();
        let mut roster = Counting(single_flows(5000), AtomicUsize::new(0));
        let mut shown: Vec<u32> = (0..5000).collect();
        let [mut varys, mut plain] = [(); 2].map(|()| Paced::new(Order::Bottleneck, Settings::default()));
        for run in 0..=200 {
            if run == 1 {
                roster.1.store(0, Relaxed);
            }
            let coflows = shown.iter().map(|&slot| &roster.0[slot as usize]).collect();
            let (now, capacities) = (Time::ZERO, &[1.0; 2 * HOSTS]);
            let view = View { now, topology, capacities, coflows, roster: &roster, order: Order::Bottleneck };
            let (mut plan, mut plain_plan) = (Plan::default(), Plan::default());
            varys.schedule(&view, &mut plan).unwrap();
            let mut all = Vec::from_iter(roster.0.iter().filter(|coflow| coflow.flows().len() > 0));
            all.sort_by_key(|coflow| coflow.bottleneck as u64);
            plain.serve(&all, &view, &mut plain_plan);
            shown = moving(&plan);
            assert_eq!(shown, moving(&plain_plan));
            // One of those that moved ends.
            roster.0[shown.swap_remove(run % shown.len()) as usize] = Coflow::default();
        }
        let looks = roster.1.load(Relaxed) / 200;
        assert!(looks < 100, "{looks} looks in a run");
    }
}
