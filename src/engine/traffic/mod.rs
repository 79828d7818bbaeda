//! The coflows in progress: what policies see of each, and what its result will say.

mod progress;
mod shape;

use std::sync::Arc;

use progress::Progress;
use rustc_hash::FxHashSet;
use shape::Shape;
use slab::Slab;

use super::CoflowRecord;
use super::keys::CoflowKey;
use super::network::Network;
use crate::model::{Bytes, FlowId, LinkId, Result, Time, Treatment, random, rows};
use crate::policy::schedule::Order;
use crate::policy::view::{FlowTable, NewFlow, Roster};
use crate::policy::{Coflow, View};

#[derive(Debug, Default)]
pub struct Group {
    pub serial: u64,
    pub label: Arc<str>,
    pub driver: usize,
    pub weight: f64,
    pub is_job: bool,
    /// More transfers may be added.
    pub open: bool,
    pub unfinished: usize,
    /// A transfer was given up, so the coflow never finishes.
    pub abandoned: bool,
    pub arrival: Option<Time>,
    pub last_end: Time,
    shape: Shape,
    /// Only if the traffic is viewed.
    progress: Option<Box<Progress>>,
}

impl Group {
    pub fn is_over(&self) -> bool {
        !self.open && self.unfinished == 0
    }

    fn routes(&self) -> impl Iterator<Item = &[LinkId]> {
        self.progress.iter().flat_map(|progress| progress.routes())
    }

    /// Counts a transfer into the coflow's shape and bound.
    pub fn count(&mut self, size: Bytes, route: &[LinkId], alone: Time) {
        self.shape.count(size, route, alone);
    }

    /// `None` if it held only cross traffic and probes.
    pub fn record(&self, network: &Network) -> Option<CoflowRecord> {
        let shape = &self.shape;
        (shape.width > 0).then(|| CoflowRecord {
            serial: self.serial,
            label: self.label.clone(),
            workload: self.driver,
            weight: self.weight,
            arrival: self.arrival.unwrap_or_default(),
            end: (self.is_over() && !self.abandoned).then_some(self.last_end),
            bound: shape.bound(network),
            width: shape.width,
            size: shape.size,
            length: shape.length,
            skew: shape.skew(),
            bottleneck: shape.bottleneck(network),
        })
    }
}

/// Which coflows a view lists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shown {
    All,
    /// In no order.
    Restless,
}

#[derive(Debug, Default)]
pub struct Traffic {
    groups: Slab<Group>,
    /// The coflows that the scheduler served when it last ran, or that have changed since. The others cost no time.
    restless: Vec<CoflowKey>,
    opened: u64,
    arrived: u64,
    /// By flow id: its coflow, and its position there.
    places: Vec<(CoflowKey, u32)>,
    attached: usize,
    moving: usize,
    /// Some flow's application may send more slowly than the scheduler allows.
    pub any_restricted: bool,
    /// Whether any policy looks at the coflows. If none does, every flow is unlimited.
    pub is_viewed: bool,
    pub finds_bottlenecks: bool,
    /// Coflows whose last moving flow has just left them.
    stalled: Vec<CoflowKey>,
    /// Space for adding up loads by link.
    left_on: Vec<f64>,
    order: Order,
    size_error: f64,
    error_seed: u64,
}

impl Traffic {
    /// `order` is the scheduler's. Policies see each size wrong by up to the share `size_error`.
    pub fn new(order: Order, size_error: f64, seed: u64) -> Self {
        Self { order, size_error, error_seed: random::derive(seed, "size_error"), ..Self::default() }
    }

    /// What policies see the size of a workload's transfer multiplied by. It is the same under every policy.
    pub fn misjudgement(&self, driver: usize, index: u64) -> f32 {
        let draw = random::mix(random::mix(self.error_seed, driver as u64), index) as f64 / u64::MAX as f64;
        (1.0 + self.size_error * (2.0 * draw - 1.0)) as f32
    }

    pub fn open(&mut self, label: Arc<str>, weight: f64, driver: usize) -> CoflowKey {
        self.opened += 1;
        let group = Group {
            serial: self.opened - 1,
            label,
            driver,
            weight,
            open: true,
            shape: Shape::new(self.finds_bottlenecks),
            progress: self.is_viewed.then(Box::default),
            ..Group::default()
        };
        CoflowKey(rows::insert(&mut self.groups, group) as u32)
    }

    pub fn group_count(&self) -> usize {
        self.groups.len()
    }

    #[inline]
    pub fn group(&mut self, key: CoflowKey) -> &mut Group {
        &mut self.groups[key.0 as usize]
    }

    pub fn remove(&mut self, key: CoflowKey) -> Group {
        let group = self.groups.remove(key.0 as usize);
        if let Some(place) = group.progress.as_ref().and_then(|progress| progress.place) {
            self.restless.swap_remove(place as usize);
            if let Some(&moved) = self.restless.get(place as usize) {
                self.group(moved).progress.iter_mut().for_each(|progress| progress.place = Some(place));
            }
        }
        group
    }

    pub fn keys(&self) -> Vec<CoflowKey> {
        self.groups.iter().map(|(slot, _)| CoflowKey(slot as u32)).collect()
    }

    /// Notes that one of the coflow's transfers starts.
    pub fn arrive(&mut self, key: CoflowKey, now: Time) {
        let group = &mut self.groups[key.0 as usize];
        if group.arrival.is_none() {
            group.arrival = Some(now);
            if let Some(Progress { seen, .. }) = group.progress.as_deref_mut() {
                (seen.arrival, seen.serial, seen.slot, seen.weight) = (now, self.arrived, key.0, group.weight);
            }
            self.arrived += 1;
        }
    }

    /// Shows policies a flow that the fabric has started.
    pub fn attach(&mut self, key: CoflowKey, flow: &NewFlow, network: &mut Network) {
        self.stir(key);
        let Group { shape, progress, .. } = &mut self.groups[key.0 as usize];
        shape.enter(flow.route, network);
        let Some(progress) = progress else { return };
        self.places.resize(self.places.len().max(flow.id.index() + 1), Default::default());
        self.places[flow.id.index()] = (key, progress.attach(flow) as u32);
        self.attached += 1;
        self.moving += usize::from(flow.treatment != Treatment::PAUSED);
    }

    /// Hides a flow that has ended or stopped on `route`, having delivered `delivered` since it was attached.
    pub fn detach(&mut self, key: CoflowKey, id: FlowId, route: &[LinkId], delivered: Bytes, network: &mut Network) {
        self.stir(key);
        let Group { shape, progress, .. } = &mut self.groups[key.0 as usize];
        shape.leave(route, network);
        let Some(progress) = progress else { return };
        let position = self.places[id.index()].1 as usize;
        let was_moving = progress.seen.table.limits()[position] > 0.0;
        progress.detach(position, delivered);
        self.attached -= 1;
        self.moving -= usize::from(was_moving);
        if was_moving && progress.is_stalled() {
            self.stalled.push(key);
        }
    }

    /// Counts as sent what a coflow has moved within a host.
    pub fn count_local(&mut self, key: CoflowKey, delivered: Bytes) {
        self.stir(key);
        self.group(key).progress.iter_mut().for_each(|progress| progress.bank(delivered));
    }

    pub fn reroute(&mut self, key: CoflowKey, id: FlowId, [old, new]: [&[LinkId]; 2], network: &mut Network) {
        self.stir(key);
        let Group { shape, progress, .. } = &mut self.groups[key.0 as usize];
        shape.enter(new, network);
        shape.leave(old, network);
        progress.iter_mut().for_each(|progress| progress.reroute(self.places[id.index()].1 as usize, new));
    }

    /// What the scheduler allows an attached flow.
    pub fn treatment(&self, key: CoflowKey, id: FlowId) -> Treatment {
        let progress = self.groups[key.0 as usize].progress.as_ref();
        progress.map_or(Treatment::UNLIMITED, |it| it.seen.table.treatment(self.places[id.index()].1 as usize))
    }

    /// Notes how the scheduler treats an attached flow, and returns whether that is a change.
    pub fn treat(&mut self, id: FlowId, treatment: Treatment) -> bool {
        let (key, position) = self.places[id.index()];
        let is_new =
            self.group(key).progress.as_mut().is_some_and(|it| it.seen.table.treat(position as usize, treatment));
        if is_new {
            self.stir(key);
        }
        is_new
    }

    /// The flows of a coflow that the scheduler has served.
    pub fn table_mut(&mut self, key: CoflowKey) -> Option<&mut FlowTable> {
        self.stir(key);
        Some(&mut self.group(key).progress.as_mut()?.seen.table)
    }

    /// Notes that a coflow may no longer be as it was last seen.
    #[inline]
    fn stir(&mut self, key: CoflowKey) {
        if let Some(progress) = &mut self.groups[key.0 as usize].progress
            && progress.place.is_none()
        {
            progress.place = Some(self.restless.len() as u32);
            self.restless.push(key);
        }
    }

    /// For a change of the network, which concerns every coflow.
    pub fn stir_all(&mut self) {
        if self.is_viewed {
            self.keys().into_iter().for_each(|key| self.stir(key));
        }
    }

    /// Stops looking at the coflows that the scheduler has just seen at rest.
    pub fn forget_still(&mut self) {
        let mut kept = 0;
        self.restless.retain(|key| {
            let Some(progress) = &mut self.groups[key.0 as usize].progress else { return false };
            progress.place = (!progress.is_still()).then_some(kept);
            kept += u32::from(progress.place.is_some());
            progress.place.is_some()
        });
    }

    /// Takes stock after the scheduler's plan has been applied.
    pub fn note_plan(&mut self) {
        self.stalled.clear();
        self.moving = 0;
        for key in &self.restless {
            let Some(progress) = &mut self.groups[key.0 as usize].progress else { continue };
            progress.note_plan();
            self.moving += progress.seen.table.moving();
        }
    }

    /// Whether nothing moves at all, or a coflow's own ends have left it only paused flows, on links that no other needs.
    pub fn is_idling(&mut self) -> bool {
        let stalled = std::mem::take(&mut self.stalled);
        let has_idle_links = |group: &Group| {
            let wanted: FxHashSet<&LinkId> = group.routes().flatten().collect();
            let others = self.groups.iter().filter(|(_, other)| other.serial != group.serial);
            let mut in_use = others.flat_map(|(_, other)| other.routes()).flatten();
            !in_use.any(|link| wanted.contains(link))
        };
        self.all_paused() || stalled.iter().filter_map(|key| self.groups.get(key.0 as usize)).any(has_idle_links)
    }

    /// Whether flows wait and the scheduler lets none of them send.
    pub fn all_paused(&self) -> bool {
        self.attached > 0 && self.moving == 0
    }

    pub fn has_flows(&self) -> bool {
        self.attached > 0
    }

    /// Brings every coflow up to date with the fabric.
    pub fn refresh(&mut self, network: &mut Network) -> Result<()> {
        debug_assert!(self.is_viewed, "a driver that views the traffic must say so");
        self.left_on.resize(network.capacities().len(), 0.0);
        for key in &self.restless {
            let Some(progress) = &mut self.groups[key.0 as usize].progress else { continue };
            progress.compact(|id, position| self.places[id.index()].1 = position as u32);
            progress.refresh(network.fabric.as_mut(), &mut self.left_on)?;
            let times = progress.seen.loads.iter().map(|load| load.left / network.capacities()[load.link.index()]);
            progress.seen.bottleneck = times.fold(0.0, f64::max);
        }
        Ok(())
    }

    /// The coflows as they were last refreshed.
    pub fn view<'a>(&'a self, network: &'a Network, now: Time, shown: Shown) -> View<'a> {
        let mut coflows: Vec<&Coflow> = match shown {
            Shown::All => self.groups.iter().filter_map(|(slot, _)| self.coflow(slot as u32)).collect(),
            Shown::Restless => self.restless.iter().filter_map(|key| self.coflow(key.0)).collect(),
        };
        if shown == Shown::All {
            coflows.sort_by_key(|coflow| coflow.serial);
        }
        let (topology, capacities) = (&*network.topology, network.capacities());
        View { now, topology, capacities, coflows, roster: self, order: self.order }
    }
}

impl Roster for Traffic {
    fn coflow(&self, slot: u32) -> Option<&Coflow> {
        Some(&self.groups.get(slot as usize)?.progress.as_ref()?.seen).filter(|seen| seen.flows().len() > 0)
    }
}
