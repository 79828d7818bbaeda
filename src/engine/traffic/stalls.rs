//! Notices when a coflow has only paused flows left while their links are idle.

use rustc_hash::FxHashMap;

use super::progress::Progress;
use crate::model::LinkId;

/// Counts nothing until some coflow is stalled, and starts afresh after each run of the scheduler.
#[derive(Debug, Default)]
pub struct Stalls {
    /// How many flows are moving on each link that has any.
    moving_on: Option<FxHashMap<LinkId, u32>>,
    /// Since the last look, a coflow has stalled or a link has fallen idle.
    is_worth_a_look: bool,
    any_stalled: bool,
}

impl Stalls {
    pub fn restart(&mut self, any_stalled: bool) {
        *self = Self { any_stalled, ..Self::default() };
    }

    /// A flow has left `coflow`, and no longer moves along `route`.
    pub fn note_end(&mut self, coflow: &Progress, route: &[LinkId]) {
        self.any_stalled |= coflow.is_stalled();
        self.is_worth_a_look |= coflow.is_stalled() || (self.any_stalled && self.moving_on.is_none());
        let Some(moving_on) = &mut self.moving_on else { return };
        for link in route {
            let Some(count) = moving_on.get_mut(link) else { continue };
            *count -= 1;
            if *count == 0 {
                moving_on.remove(link);
                self.is_worth_a_look = true;
            }
        }
    }

    pub fn any_could_send<'a, I: Iterator<Item = &'a Progress>>(&mut self, coflows: impl Fn() -> I) -> bool {
        if !std::mem::take(&mut self.is_worth_a_look) {
            return false;
        }
        let moving_on = self.moving_on.get_or_insert_with(|| {
            let mut moving_on = FxHashMap::default();
            for table in coflows().map(|coflow| &coflow.seen.table).filter(|table| table.moving() > 0) {
                let routes = table.routes.iter().enumerate().filter(|&(position, _)| table.limit(position) > 0.0);
                routes.flat_map(|(_, route)| route).for_each(|&link| *moving_on.entry(link).or_default() += 1);
            }
            moving_on
        });
        coflows().any(|coflow| coflow.is_stalled() && coflow.routes().flatten().all(|link| !moving_on.contains_key(link)))
    }
}
