//! Keeps the flows that are sending in whichever solver is faster for them. Both find the same rates.

use super::moment::{moment, rounded};
use super::network::Network;
use super::sender::{PLAIN_TIER, Sender};
use super::sparse::{MOST_FLOWS, Sparse};
use super::split::Splitter;
use crate::model::rows::{Rows, lengthen};
use crate::model::{FlowId, LinkId, Route, Time};

pub struct Sharing {
    /// It has every flow's settings, but must be asked about one that is sending only through [`Sharing::general`].
    pub network: Network,
    sparse: Sparse,
    is_sparse: bool,
    /// By flow.
    routes: Rows<LinkId>,
    is_sending: Vec<bool>,
    /// How many more flows enter before the sparse solver is tried again.
    patience: usize,
    splitter: Option<Splitter>,
    /// A link has failed or come back since the flows were split.
    splits_are_stale: bool,
}

impl Sharing {
    pub fn new(capacities: impl Iterator<Item = f64> + Clone, splitter: Option<Splitter>) -> Self {
        let (network, sparse) = (Network::new(capacities.clone()), Sparse::new(capacities));
        let (routes, is_sending) = Default::default();
        Self { network, sparse, is_sparse: true, routes, is_sending, patience: 0, splitter, splits_are_stale: false }
    }

    pub fn prepare(&mut self, flow: FlowId, sender: Sender) {
        lengthen(&mut self.is_sending, flow.index() + 1, false);
        lengthen(&mut self.network.senders, flow.index() + 1, Sender::default());
        self.network.senders[flow.index()] = sender;
    }

    /// For a flow that is not sending.
    #[inline]
    pub fn set_route(&mut self, flow: FlowId, route: &[LinkId]) {
        self.routes.renew(flow.index(), route.len()).copy_from_slice(route);
    }

    #[inline]
    pub fn route(&self, flow: FlowId) -> &[LinkId] {
        self.routes.get(flow.index())
    }

    pub fn set_time(&mut self, now: Time) {
        (self.network.now, self.sparse.now) = (now, moment(now));
    }

    pub fn is_sending(&self, flow: FlowId) -> bool {
        self.is_sending[flow.index()]
    }

    /// The solver that can do everything, with all the flows in it.
    #[inline]
    pub fn general(&mut self) -> &mut Network {
        if std::mem::take(&mut self.is_sparse) {
            for flow in sending(&self.is_sending) {
                self.network.senders[flow.index()].left = self.sparse.leave(flow);
                self.network.enter(flow, self.routes.get(flow.index()));
            }
            self.patience = self.is_sending.len();
        }
        &mut self.network
    }

    /// A try costs as much as there are flows, so it is made once for that many entries.
    #[cold]
    fn try_sparse(&mut self) {
        self.patience = self.is_sending.len();
        let suits = |flow| self.suits_sparse(flow, self.route(flow));
        // Half the limit, so that a crowd near it does not go to and fro.
        if self.network.most_flows_on_a_port() <= MOST_FLOWS / 2 && sending(&self.is_sending).all(suits) {
            for flow in sending(&self.is_sending) {
                self.network.leave(flow);
                self.sparse.enter(flow, self.routes.get(flow.index()), self.network.senders[flow.index()].left);
            }
            self.network.solve();
            self.is_sparse = true;
        }
    }

    #[inline]
    fn suits_sparse(&self, flow: FlowId, route: &[LinkId]) -> bool {
        let sender = &self.network.senders[flow.index()];
        self.splitter.is_none()
            && sender.tier == PLAIN_TIER
            && !sender.is_endless
            && sender.batch.is_none()
            && self.sparse.suits(route, sender.cap)
    }

    pub fn enter(&mut self, flow: FlowId) {
        let route = &Route::from_slice(self.route(flow));
        if !self.is_sparse {
            self.patience = self.patience.saturating_sub(1);
            if self.patience == 0 && self.suits_sparse(flow, route) {
                self.try_sparse();
            }
        }
        if self.is_sparse && self.suits_sparse(flow, route) {
            self.sparse.enter(flow, route, self.network.senders[flow.index()].left);
        } else if let Some((links, shares)) = self.splitter.as_mut().map(|splitter| splitter.split(route)) {
            self.general().shares.set(flow, shares);
            self.network.enter(flow, &links);
        } else {
            self.general().enter(flow, route);
        }
        self.is_sending[flow.index()] = true;
    }

    /// Takes a flow off its links, and says whether it was on them.
    pub fn leave(&mut self, flow: FlowId) -> bool {
        let was_sending = std::mem::take(&mut self.is_sending[flow.index()]);
        if was_sending && self.is_sparse {
            self.network.senders[flow.index()].left = self.sparse.leave(flow);
        }
        self.network.leave(flow);
        was_sending
    }

    #[inline]
    pub fn left(&mut self, flow: FlowId) -> f64 {
        if self.is_sparse && self.is_sending(flow) { self.sparse.left(flow) } else { self.network.left(flow) }
    }

    pub fn set_capacity(&mut self, link: LinkId, capacity: f64) {
        self.general().set_capacity(link, capacity);
        self.sparse.set_capacity(link, capacity);
        self.splits_are_stale |=
            self.splitter.as_mut().is_some_and(|splitter| splitter.set_failed(link, capacity == 0.0));
    }

    #[cold]
    fn split_anew(&mut self) {
        for flow in Vec::from_iter(sending(&self.is_sending)) {
            self.leave(flow);
            self.enter(flow);
        }
    }

    /// The payload that a link has carried.
    pub fn carried(&self, link: LinkId) -> f64 {
        self.network.carried(link) + self.sparse.carried(link)
    }

    pub fn has_flows(&self, link: LinkId) -> bool {
        self.sparse.has_flows(link) || self.network.has_load(link)
    }

    /// When a flow will next send its last byte if nothing changes. What is after `limit` may be given as never.
    pub fn next_end(&mut self, limit: Time) -> Time {
        if std::mem::take(&mut self.splits_are_stale) {
            self.split_anew();
        }
        if self.is_sparse { rounded(self.sparse.next_end(limit)) } else { self.network.next_end() }
    }

    /// Takes off their links the flows that send their last byte by `time`. `finished` must be empty.
    pub fn take_ends(&mut self, time: Time, finished: &mut Vec<usize>) {
        if self.is_sparse {
            self.sparse.take_ends(time, finished);
        } else {
            self.network.take_ends(time, finished);
        }
        for &flow in finished.iter() {
            (self.is_sending[flow], self.network.senders[flow].left) = (false, 0.0);
        }
    }
}

fn sending(is_sending: &[bool]) -> impl Iterator<Item = FlowId> {
    (0..is_sending.len()).filter(|&flow| is_sending[flow]).map(FlowId::new)
}
