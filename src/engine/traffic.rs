//! The coflows in progress: what policies see of each, and what its result will say.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::CoflowRecord;
use super::network::Network;
use super::slab::Slab;
use crate::model::{Bytes, FlowId, Limit, LinkId, Result, Time, Treatment};
use crate::policy::{Coflow, Flow, LinkLoad, View};

/// A coflow that has been opened and has not ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CoflowKey(usize);

#[derive(Debug)]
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
    seen: Coflow,
    /// What each flow in `seen` had left when it was attached; the fabric counts from there.
    sizes: Vec<f64>,
    /// How many flows in `seen` are not paused.
    moving: usize,
    /// Flows came or went since `seen` was brought up to date.
    stale: bool,
}

#[derive(Debug, Default)]
struct Shape {
    width: u64,
    size: Bytes,
    squares: f64,
    length: Bytes,
    slowest_alone: Time,
    on_link: FxHashMap<LinkId, Bytes>,
}

impl Group {
    pub fn is_over(&self) -> bool {
        !self.open && self.unfinished == 0
    }

    /// Counts a transfer into the coflow's shape and bound.
    pub fn count(&mut self, size: Bytes, route: &[LinkId], alone: Time) {
        let shape = &mut self.shape;
        shape.width += 1;
        shape.size += size;
        shape.squares += size.as_f64().powi(2);
        shape.length = shape.length.max(size);
        shape.slowest_alone = shape.slowest_alone.max(alone);
        route.iter().for_each(|&link| *shape.on_link.entry(link).or_default() += size);
    }

    /// `None` if it held only cross traffic and probes.
    pub fn record(&self, network: &Network) -> Option<CoflowRecord> {
        let shape = &self.shape;
        let on_links = shape.on_link.iter().map(|(&link, &size)| (network.nominal(link).time_for(size), link));
        let fullest = on_links.max_by_key(|&(time, link)| (time, std::cmp::Reverse(link)));
        let mean = shape.size.as_f64() / shape.width as f64;
        let variance = (shape.squares / shape.width as f64 - mean * mean).max(0.0);
        (shape.width > 0).then(|| CoflowRecord {
            serial: self.serial,
            label: self.label.clone(),
            workload: self.driver,
            weight: self.weight,
            arrival: self.arrival.unwrap_or_default(),
            end: (self.is_over() && !self.abandoned).then_some(self.last_end),
            bound: fullest.map_or(Time::ZERO, |(time, _)| time).max(shape.slowest_alone),
            width: shape.width,
            size: shape.size,
            length: shape.length,
            skew: if mean > 0.0 { variance.sqrt() / mean } else { 0.0 },
            bottleneck: fullest.map(|(_, link)| link),
        })
    }
}

/// Marks the place of a flow that has left its coflow, until the next refresh closes the gap.
const GONE: FlowId = FlowId(u32::MAX);

#[derive(Debug, Default)]
pub struct Traffic {
    groups: Slab<Group>,
    opened: u64,
    arrived: u64,
    /// By flow id: its coflow, and its position there.
    places: Vec<(CoflowKey, usize)>,
    attached: usize,
    moving: usize,
    /// Scratch space: zero for every link between uses.
    left_on: Vec<f64>,
    ids: Vec<FlowId>,
    delivered: Vec<Bytes>,
}

impl Traffic {
    pub fn open(&mut self, label: Arc<str>, weight: f64, driver: usize) -> CoflowKey {
        self.opened += 1;
        CoflowKey(self.groups.insert(Group {
            serial: self.opened - 1,
            label,
            driver,
            weight,
            is_job: false,
            open: true,
            unfinished: 0,
            abandoned: false,
            arrival: None,
            last_end: Time::ZERO,
            shape: Shape::default(),
            seen: Coflow { weight, ..Coflow::default() },
            sizes: Vec::new(),
            moving: 0,
            stale: false,
        }))
    }

    pub fn group(&mut self, key: CoflowKey) -> &mut Group {
        &mut self.groups[key.0]
    }

    pub fn remove(&mut self, key: CoflowKey) -> Group {
        self.groups.remove(key.0)
    }

    pub fn keys(&self) -> Vec<CoflowKey> {
        self.groups.iter().map(|(slot, _)| CoflowKey(slot)).collect()
    }

    /// Notes that one of the coflow's transfers starts.
    pub fn arrive(&mut self, key: CoflowKey, now: Time) {
        let group = &mut self.groups[key.0];
        if group.arrival.is_none() {
            group.arrival = Some(now);
            (group.seen.arrival, group.seen.serial) = (now, self.arrived);
            self.arrived += 1;
        }
    }

    /// Shows policies a flow that the fabric has started.
    pub fn attach(&mut self, key: CoflowKey, flow: Flow) {
        let group = &mut self.groups[key.0];
        if self.places.len() <= flow.id.index() {
            self.places.resize(flow.id.index() + 1, (key, 0));
        }
        self.places[flow.id.index()] = (key, group.seen.flows.len());
        group.moving += moves(flow.treatment);
        self.moving += moves(flow.treatment);
        self.attached += 1;
        group.sizes.push(flow.left);
        group.seen.flows.push(flow);
        group.stale = true;
    }

    /// Hides a flow that has ended or stopped, having delivered `delivered` since it was attached.
    pub fn detach(&mut self, id: FlowId, delivered: Bytes) {
        let (key, position) = self.places[id.index()];
        let group = &mut self.groups[key.0];
        let flow = &mut group.seen.flows[position];
        group.seen.sent += delivered.as_f64() - (group.sizes[position] - flow.left);
        group.moving -= moves(flow.treatment);
        self.moving -= moves(flow.treatment);
        self.attached -= 1;
        flow.id = GONE;
        group.stale = true;
    }

    /// An attached flow, to be read or given another route.
    pub fn flow(&mut self, id: FlowId) -> &mut Flow {
        let (key, position) = self.places[id.index()];
        let group = &mut self.groups[key.0];
        group.stale = true;
        &mut group.seen.flows[position]
    }

    pub fn treat(&mut self, id: FlowId, treatment: Treatment) {
        let (key, position) = self.places[id.index()];
        let group = &mut self.groups[key.0];
        let before = std::mem::replace(&mut group.seen.flows[position].treatment, treatment);
        group.moving = group.moving + moves(treatment) - moves(before);
        self.moving = self.moving + moves(treatment) - moves(before);
        // What was in flight when it paused is still to be counted.
        group.stale = true;
    }

    /// Whether flows wait and the scheduler lets none of them send.
    pub fn all_paused(&self) -> bool {
        self.attached > 0 && self.moving == 0
    }

    /// Brings every coflow up to date with the fabric, and shows them.
    pub fn view<'a>(&'a mut self, network: &'a mut Network, now: Time) -> Result<View<'a>> {
        self.left_on.resize(network.capacities().len(), 0.0);
        for key in self.keys() {
            let group = &self.groups[key.0];
            if group.stale || group.moving > 0 {
                self.refresh(key, network)?;
            }
            let (seen, capacities) = (&mut self.groups[key.0].seen, network.capacities());
            seen.bottleneck =
                seen.loads.iter().map(|load| load.left / capacities[load.link.index()]).fold(0.0, f64::max);
        }
        let mut coflows: Vec<&Coflow> =
            self.groups.iter().map(|(_, group)| &group.seen).filter(|seen| !seen.flows.is_empty()).collect();
        coflows.sort_by_key(|coflow| coflow.serial);
        Ok(View { now, topology: &network.topology, capacities: network.capacities(), coflows })
    }

    fn refresh(&mut self, key: CoflowKey, network: &mut Network) -> Result<()> {
        let Group { seen, sizes, stale, .. } = &mut self.groups[key.0];
        if std::mem::take(stale) {
            let mut present = seen.flows.iter().map(|flow| flow.id != GONE);
            sizes.retain(|_| present.next() == Some(true));
            seen.flows.retain(|flow| flow.id != GONE);
            seen.flows.iter().enumerate().for_each(|(position, flow)| self.places[flow.id.index()].1 = position);
        }
        self.ids.clear();
        self.ids.extend(seen.flows.iter().map(|flow| flow.id));
        self.delivered.resize(self.ids.len(), Bytes::ZERO);
        network.fabric.delivered(&self.ids, &mut self.delivered)?;

        seen.loads.clear();
        for ((flow, size), delivered) in seen.flows.iter_mut().zip(sizes).zip(&self.delivered) {
            // A flow that is about to be reported ended must not look empty: it would be given no rate.
            let left = (*size - delivered.as_f64()).max(1.0);
            seen.sent += flow.left - left;
            flow.left = left;
            for &link in &flow.route {
                if self.left_on[link.index()] == 0.0 {
                    seen.loads.push(LinkLoad { link, left: 0.0 });
                }
                self.left_on[link.index()] += left;
            }
        }
        seen.loads.iter_mut().for_each(|load| load.left = std::mem::take(&mut self.left_on[load.link.index()]));
        Ok(())
    }
}

fn moves(treatment: Treatment) -> usize {
    usize::from(treatment.limit != Limit::Paused)
}
