//! Rates that change under any workload: hosts' links under background load, and links that wander.

use std::collections::{BTreeMap, VecDeque};

use rand::RngExt;
use rand_distr::StandardNormal;

use super::{Loads, left_by};
use crate::engine::access::Shaping;
use crate::engine::{Acts, Driver, Event, Experiment};
use crate::model::random::{self, Stream};
use crate::model::{LinkId, Result, Time};
use crate::workload::jobs::Resource;

const WANDER_INTERVAL: Time = Time::from_secs(1);
/// The standard deviation of one step, as a share of the whole range.
const WANDER_STEP: f64 = 0.15;

pub struct Surroundings {
    loads: Loads,
    variation: f64,
    /// The cables between routers, and where each is in its range, from 0 to 1.
    wandering: Vec<(LinkId, f64)>,
    next_wander: Time,
    random: Stream,
    events: VecDeque<Event>,
    cables: BTreeMap<LinkId, Cable>,
}

/// The two shares multiply.
#[derive(Clone, Copy)]
struct Cable {
    left_by_events: f64,
    left_here: f64,
}

impl Surroundings {
    /// `None` if nothing changes by itself.
    pub fn new(experiment: &Experiment) -> Option<Self> {
        let Experiment { topology, variation, .. } = experiment;
        let (loads, mut random) = (Loads::new(experiment), random::stream(experiment.seed, "variation"));
        let wanders = |&id: &LinkId| {
            let link = topology.link(id);
            *variation > 0.0 && id < id.reverse() && !topology.is_host(link.from) && !topology.is_host(link.to)
        };
        let wandering: Vec<_> = topology.link_ids().filter(wanders).map(|link| (link, random.random())).collect();
        let next_wander = if wandering.is_empty() { Time::NEVER } else { Time::ZERO };
        if next_wander.min(loads.next_change()) == Time::NEVER {
            return None;
        }
        let (events, cables) = (experiment.events.clone().into(), BTreeMap::new());
        Some(Self { loads, variation: *variation, wandering, next_wander, random, events, cables })
    }

    fn cable(&mut self, link: LinkId) -> &mut Cable {
        self.cables.entry(link.min(link.reverse())).or_insert(Cable { left_by_events: 1.0, left_here: 1.0 })
    }

    fn leave(&mut self, link: LinkId, share: f64, changed: &mut Vec<LinkId>) {
        if std::mem::replace(&mut self.cable(link).left_here, share) != share {
            changed.push(link);
        }
    }

    /// One step of a random walk that is reflected at both ends of its range.
    fn wander(&mut self, changed: &mut Vec<LinkId>) {
        for index in 0..self.wandering.len() {
            let (link, position) = self.wandering[index];
            let moved = position + WANDER_STEP * self.random.sample::<f64, _>(StandardNormal);
            let position = 1.0 - (moved.rem_euclid(2.0) - 1.0).abs();
            self.wandering[index].1 = position;
            self.leave(link, left_by(self.variation * position), changed);
        }
    }
}

impl Driver for Surroundings {
    fn is_done(&self) -> bool {
        true
    }
}

impl<W: Shaping> Acts<W> for Surroundings {
    fn wake(&mut self, world: &mut W, _: &[u64]) -> Result<Time> {
        let (now, mut changed) = (world.now(), Vec::new());
        while let Some(event) = self.events.pop_front_if(|event| event.at <= now) {
            for (link, share) in event.shares {
                self.cable(link).left_by_events = share;
                changed.push(link);
            }
        }
        while let Some(host) = self.loads.change(now) {
            let left = left_by(self.loads.of(host)[Resource::Network as usize]);
            world.topology().links_from(host.node()).iter().for_each(|&link| self.leave(link, left, &mut changed));
        }
        while self.next_wander <= now {
            self.wander(&mut changed);
            self.next_wander += WANDER_INTERVAL;
        }
        let share = |link| (link, self.cable(link).left_by_events * self.cable(link).left_here);
        world.set_shares(&changed.into_iter().map(share).collect::<Vec<_>>())?;
        Ok(self.next_wander.min(self.loads.next_change()))
    }
}
