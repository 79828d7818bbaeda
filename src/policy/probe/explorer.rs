//! Chooses the racks that the next probe joins.

use std::collections::VecDeque;
use std::sync::Arc;

use rand::seq::{IndexedRandom, SliceRandom};

use super::Map;
use crate::model::random::Stream;
use crate::model::{RackId, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Inside,
    Nearby,
    Random,
    FollowUp,
}

impl Purpose {
    pub fn name(self) -> &'static str {
        match self {
            Self::Inside => "inside",
            Self::Nearby => "nearby",
            Self::Random => "random",
            Self::FollowUp => "follow-up",
        }
    }
}

pub type Target = (Purpose, RackId, RackId);

pub struct Explorer {
    map: Arc<Map>,
    /// When each rack was last measured; `None`, which sorts first, if never.
    measured: Vec<Option<Time>>,
    plan: VecDeque<Target>,
    random: Stream,
}

impl Explorer {
    pub fn new(map: Arc<Map>, random: Stream) -> Self {
        Self { measured: vec![None; map.topology.racks().len()], map, plan: VecDeque::new(), random }
    }

    pub fn mark_measured(&mut self, rack: RackId, now: Time) {
        self.measured[rack.index()] = Some(now);
    }

    /// `ends` says on how many hosts of a rack a probe could start or end now.
    pub fn next(&mut self, now: Time, ends: impl Fn(RackId) -> usize) -> Option<Target> {
        let fits = |&(_, from, to): &Target| if from == to { ends(from) >= 2 } else { ends(from).min(ends(to)) >= 1 };
        self.plan.retain(fits);
        if self.plan.is_empty() {
            self.plan_visit(self.map.topology.racks().filter(|&rack| ends(rack) >= 1).collect(), now);
            self.plan.retain(fits);
        }
        self.plan.pop_front()
    }

    /// Probes next from `rack`, which turned out well, to each of its neighbours but `known`, the stalest first.
    /// Room in one rack is of little use to a tenant that needs several.
    pub fn follow_up(&mut self, rack: RackId, known: RackId) {
        const MOST: usize = 8;
        if self.plan.iter().any(|&(purpose, ..)| purpose == Purpose::FollowUp) {
            return;
        }
        let mut neighbours = self.nearest(rack, self.map.topology.racks());
        neighbours.retain(|&other| other != known);
        self.stalest_first(&mut neighbours);
        for &other in neighbours.iter().take(MOST).rev() {
            self.plan.push_front((Purpose::FollowUp, rack, other));
        }
    }

    fn plan_visit(&mut self, mut open: Vec<RackId>, now: Time) {
        self.stalest_first(&mut open);
        let Some((&rack, others)) = open.split_first() else { return };
        self.mark_measured(rack, now);
        self.plan.push_back((Purpose::Inside, rack, rack));
        let nearby = self.nearest(rack, others.iter().copied()).first().copied();
        self.plan.extend(nearby.map(|other| (Purpose::Nearby, rack, other)));
        self.plan.extend(others.choose(&mut self.random).map(|&other| (Purpose::Random, rack, other)));
    }

    fn stalest_first(&mut self, racks: &mut [RackId]) {
        racks.shuffle(&mut self.random);
        racks.sort_by_key(|rack| self.measured[rack.index()]);
    }

    /// Those of `racks` that are the fewest hops from `rack`, in their order.
    fn nearest(&self, rack: RackId, racks: impl Iterator<Item = RackId> + Clone) -> Vec<RackId> {
        let others = racks.filter(|&other| other != rack);
        let hops = |other| self.map.path(rack, other).len();
        let fewest = others.clone().map(hops).min();
        others.filter(|&other| Some(hops(other)) == fewest).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::random;

    fn explorer() -> Explorer {
        Explorer::new(Map::for_test(2, 4, 2), random::stream(1, "test"))
    }

    #[test]
    fn visits_each_rack_that_has_room_before_any_again() {
        let (mut explorer, mut visited) = (explorer(), Vec::new());
        let ends = |rack: RackId| if rack.index() == 5 { 0 } else { 2 };
        for visit in 0..14 {
            let [inside, nearby, random] = [(); 3].map(|()| explorer.next(Time::from_secs(visit), ends).unwrap());
            let rack = inside.1;
            assert_eq!(inside, (Purpose::Inside, rack, rack));
            assert!(nearby.1 == rack && nearby.2 != rack && nearby.2.index() / 4 == rack.index() / 4);
            assert!(random.1 == rack && random.2 != rack && random.2.index() != 5);
            visited.push(rack.index());
        }
        assert_eq!(visited[..7], visited[7..]);
        visited[..7].sort_unstable();
        assert_eq!(visited[..7], [0, 1, 2, 3, 4, 6, 7]);
        assert_eq!(explorer.next(Time::ZERO, |_| 0), None);
    }

    #[test]
    fn follows_up_the_rest_of_the_pod() {
        let mut explorer = explorer();
        explorer.mark_measured(RackId::new(6), Time::ZERO);
        explorer.follow_up(RackId::new(4), RackId::new(5));
        let next = [(); 2].map(|()| explorer.next(Time::ZERO, |_| 2).unwrap());
        assert_eq!(next, [7, 6].map(|other| (Purpose::FollowUp, RackId::new(4), RackId::new(other))));
    }
}
