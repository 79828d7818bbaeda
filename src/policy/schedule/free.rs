//! The capacity that a scheduler has not yet handed out.

use crate::model::LinkId;
use crate::policy::View;

/// A link with less than this share of it free is full; what remains is rounding.
const FULL: f64 = 1e-9;

#[derive(Clone, Copy, Default)]
struct Link {
    free: f64,
    full_below: f64,
}

/// Payload bytes a second, by link.
#[derive(Default)]
pub struct Free(Vec<Link>);

impl Free {
    /// Frees every link that a coflow uses. The others are never read, so a large network costs nothing.
    pub fn reset(&mut self, view: &View) {
        self.0.resize(view.capacities().len(), Link::default());
        for load in view.coflows().iter().flat_map(|coflow| coflow.loads()) {
            let capacity = view.capacities()[load.link.index()];
            self.0[load.link.index()] = Link { free: capacity, full_below: capacity * FULL };
        }
    }

    #[inline]
    pub fn on(&self, link: LinkId) -> f64 {
        self.0[link.index()].free
    }

    #[inline]
    pub fn along(&self, route: &[LinkId]) -> f64 {
        least(route, |link| self.on(link))
    }

    #[inline]
    pub fn take(&mut self, link: LinkId, rate: f64) {
        let link = &mut self.0[link.index()];
        link.free = if link.free - rate > link.full_below { link.free - rate } else { 0.0 };
    }

    #[inline]
    pub fn take_along(&mut self, route: &[LinkId], rate: f64) {
        route.iter().for_each(|&link| self.take(link, rate));
    }
}

#[inline]
pub fn least(route: &[LinkId], amount: impl Fn(LinkId) -> f64) -> f64 {
    route.iter().map(|&link| amount(link)).fold(f64::INFINITY, |least, next| if next < least { next } else { least })
}
