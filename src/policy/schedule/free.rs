//! The capacity that a scheduler has not yet handed out.

use crate::model::LinkId;
use crate::model::numbers::smaller;
use crate::policy::View;

/// A link with less than this share of it free is full; what remains is rounding.
const FULL: f64 = 1e-9;

/// Payload bytes a second, by link.
#[derive(Default)]
pub struct Free {
    amounts: Vec<f64>,
    full_below: Vec<f64>,
}

impl Free {
    /// Frees every link that a coflow uses. The others are never read, so a large network costs nothing.
    pub fn reset(&mut self, view: &View) {
        self.amounts.resize(view.capacities().len(), 0.0);
        self.full_below.resize(view.capacities().len(), 0.0);
        for link in view.coflows().iter().flat_map(|coflow| coflow.loads()).map(|load| load.link.index()) {
            let capacity = view.capacities()[link];
            (self.amounts[link], self.full_below[link]) = (capacity, capacity * FULL);
        }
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
