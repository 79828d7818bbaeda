//! The worker's connections. One that lasts carries flow after flow, and keeps its number.

use rustc_hash::FxHashMap;
use slab::Slab;

use crate::model::{FlowId, Route};

/// Each takes two open files, and a route at every hop.
const MOST_LASTING: usize = 4096;

struct Connection {
    /// The one that it carries, or carried last.
    flow: FlowId,
    transport: usize,
    lasts: bool,
}

#[derive(Default)]
pub struct Connections {
    open: Slab<Connection>,
    lasting: usize,
    /// By route and transport.
    idle: FxHashMap<(Route, usize), Vec<usize>>,
}

impl Connections {
    /// Gives `flow` an idle connection, if there is one.
    pub fn resume(&mut self, flow: FlowId, route: &Route, transport: usize) -> Option<usize> {
        let number = self.idle.get_mut(&(route.clone(), transport))?.pop()?;
        self.open[number].flow = flow;
        Some(number)
    }

    /// Returns the number of a new one, and whether it lasts.
    pub fn open(&mut self, flow: FlowId, transport: usize, should_last: bool) -> (usize, bool) {
        let lasts = should_last && self.lasting < MOST_LASTING;
        self.lasting += usize::from(lasts);
        (self.open.insert(Connection { flow, transport, lasts }), lasts)
    }

    pub fn flow_of(&self, number: usize) -> FlowId {
        self.open[number].flow
    }

    /// Its flow has ended, on `route`.
    pub fn release(&mut self, number: usize, route: Route) {
        match self.open[number] {
            Connection { lasts: true, transport, .. } => self.idle.entry((route, transport)).or_default().push(number),
            _ => self.close(number),
        }
    }

    pub fn close(&mut self, number: usize) {
        self.lasting -= usize::from(self.open.remove(number).lasts);
    }
}
