//! The capacity that a scheduler has not yet handed out.

use crate::model::LinkId;
use crate::model::numbers::smaller;
use crate::policy::{Coflow, View};

/// A link with less than this share of it free is full; what remains is rounding.
const FULL: f64 = 1e-9;

/// Payload bytes a second, by link.
#[derive(Default)]
pub struct Free {
    amounts: Vec<f64>,
    full_below: Vec<f64>,
    /// By link: the last run in which it was freed. A large network costs nothing where it is idle.
    freed_in: Vec<u64>,
    run: u64,
}

impl Free {
    /// Begins a run of the scheduler. Each link must then be opened before it is read.
    pub fn reset(&mut self, view: &View) {
        let links = view.capacities().len();
        self.amounts.resize(links, 0.0);
        self.full_below.resize(links, 0.0);
        self.freed_in.resize(links, 0);
        self.run += 1;
    }

    /// Frees a link, unless that has been done in this run.
    #[inline]
    pub fn open(&mut self, link: LinkId, view: &View) {
        let link = link.index();
        if std::mem::replace(&mut self.freed_in[link], self.run) != self.run {
            let capacity = view.capacities()[link];
            (self.amounts[link], self.full_below[link]) = (capacity, capacity * FULL);
        }
    }

    pub fn open_links_of(&mut self, coflow: &Coflow, view: &View) {
        coflow.loads().iter().for_each(|load| self.open(load.link, view));
    }

    #[inline]
    pub fn on(&self, link: LinkId) -> f64 {
        self.amounts[link.index()]
    }

    #[inline]
    pub fn along(&self, route: &[LinkId]) -> f64 {
        least(route, &self.amounts)
    }

    #[inline]
    pub fn has_room_along(&self, route: &[LinkId]) -> bool {
        route.iter().all(|&link| self.on(link) > 0.0)
    }

    #[inline]
    pub fn take(&mut self, link: LinkId, rate: f64) {
        self.amounts[link.index()] -= rate;
        self.round_off(link);
    }

    /// For taking many rates at once. Each link that was changed must then be rounded off.
    pub fn amounts(&mut self) -> &mut [f64] {
        &mut self.amounts
    }

    #[inline]
    pub fn round_off(&mut self, link: LinkId) {
        let amount = &mut self.amounts[link.index()];
        *amount = if *amount > self.full_below[link.index()] { *amount } else { 0.0 };
    }
}

/// The least of the amounts, by link, along `route`.
#[inline(always)]
pub fn least(route: &[LinkId], amounts: &[f64]) -> f64 {
    route.iter().map(|link| amounts[link.index()]).reduce(smaller).unwrap_or(f64::INFINITY)
}
