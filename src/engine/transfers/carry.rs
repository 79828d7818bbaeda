//! Putting a transfer on a path, and taking it off.

use std::cmp::Reverse;

use super::{Carrier, Transfer};
use crate::engine::World;
use crate::engine::keys::TransferKey;
use crate::fabric::Load;
use crate::model::{Bytes, Error, FlowId, Result, Time, Treatment};
use crate::policy::view::NewFlow;
use crate::workload::Payload;

impl Transfer {
    /// What it has moved within one host since it was last connected.
    pub(super) fn local_progress(&self, now: Time) -> Bytes {
        let Carrier::Local(since) = self.carrier else { return Bytes::ZERO };
        match (self.load(), self.spec.top_rate) {
            (Load::Sized(left), Some(rate)) if now < self.due => rate.bytes_in(now - since).min(left),
            (Load::Sized(left), _) => left,
            (Load::Datagrams(rate), _) => rate.bytes_in(now - since),
            (Load::Endless, _) => Bytes::ZERO,
        }
    }
}

impl World<'_> {
    /// Finds a path and readies a flow on it.
    pub(super) fn connect(&mut self, key: TransferKey) -> Result<()> {
        let transfer = &mut self.transfers[key.slot()];
        let load = transfer.load();
        transfer.route.clear();
        if transfer.spec.src == transfer.spec.dst || load == Load::Sized(Bytes::ZERO) {
            transfer.carrier = Carrier::Idle;
            return Ok(());
        }
        let Some(route) = transfer.find_route(&mut self.network) else {
            transfer.carrier = Carrier::Cut;
            return if self.network.has_failures() { Ok(()) } else { Err(self.cut_off(key)) };
        };
        let flow = FlowId::new(self.flows.insert(key));
        transfer.carrier = Carrier::Fabric(flow);
        transfer.route = route;
        self.network.fabric.prepare(flow, &transfer.route, load, transfer.transport)
    }

    pub(super) fn start(&mut self, key: TransferKey) -> Result<()> {
        let transfer = &mut self.transfers[key.slot()];
        (transfer.started, transfer.spec.start, transfer.due) = (true, self.now, Time::NEVER);
        self.traffic.arrive(transfer.coflow, self.now);
        self.stops.extend(transfer.spec.stop.map(|stop| Reverse((stop, transfer.id, key))));
        if let Payload::Datagrams { stop: Some(stop), .. } = transfer.spec.payload {
            self.set_timer(key, stop);
        }
        self.send(key)
    }

    pub(super) fn reconnect(&mut self, key: TransferKey) -> Result<()> {
        self.connect(key)?;
        if self.transfers[key.slot()].started { self.send(key) } else { Ok(()) }
    }

    fn send(&mut self, key: TransferKey) -> Result<()> {
        let transfer = &mut self.transfers[key.slot()];
        match (transfer.carrier, transfer.load()) {
            (Carrier::Fabric(flow), Load::Sized(left)) => {
                let (spec, treatment) = (transfer.spec, self.first_treatment);
                let driver = self.traffic.group(transfer.coflow).driver;
                let seen = NewFlow {
                    id: flow,
                    hosts: (spec.src, spec.dst),
                    route: &transfer.route,
                    size: left.as_f64(),
                    misjudged_by: self.traffic.misjudgement(driver, spec.index),
                    treatment,
                };
                self.traffic.attach(transfer.coflow, &seen, &mut self.network);
                self.traffic.any_restricted |= transfer.held || spec.top_rate.is_some();
                self.changes.major = true;
                self.network.fabric.start(flow, transfer.restrict(treatment))?;
            }
            (Carrier::Fabric(flow), _) => self.network.fabric.start(flow, transfer.restrict(Treatment::UNLIMITED))?,
            (Carrier::Idle, load) if !transfer.held => {
                transfer.carrier = Carrier::Local(self.now);
                if let Load::Sized(left) = load {
                    let takes = transfer.spec.top_rate.map_or(Time::ZERO, |rate| rate.time_for(left));
                    self.set_timer(key, self.now + takes);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Ends the transfer's present flow, and banks what that delivered.
    pub(super) fn disconnect(&mut self, key: TransferKey) -> Result<()> {
        let transfer = &mut self.transfers[key.slot()];
        let delivered = match transfer.carrier {
            Carrier::Fabric(flow) => {
                self.flows.remove(flow.index());
                self.network.fabric.stop(flow)?
            }
            _ => transfer.local_progress(self.now),
        };
        if transfer.is_sized() && transfer.started {
            transfer.due = Time::NEVER;
            if let Carrier::Fabric(flow) = transfer.carrier {
                self.traffic.detach(transfer.coflow, flow, &transfer.route, delivered, &mut self.network);
                self.changes.major = true;
            } else {
                self.traffic.count_local(transfer.coflow, delivered);
            }
        }
        transfer.banked += delivered;
        transfer.carrier = Carrier::Idle;
        Ok(())
    }

    /// Transfers that have no working path, in the order of their ids.
    pub(in crate::engine) fn stranded(&self) -> Vec<TransferKey> {
        let is_stranded = |transfer: &Transfer| {
            transfer.carrier == Carrier::Cut || transfer.route.iter().any(|&link| self.network.is_failed(link))
        };
        let mut keys: Vec<TransferKey> = self
            .transfers
            .iter()
            .filter(|(_, transfer)| is_stranded(transfer))
            .map(|(slot, _)| TransferKey::new(slot))
            .collect();
        keys.sort_by_key(|key| self.transfers[key.slot()].id);
        keys
    }

    /// Moves stranded transfers to working paths. One that has none stays where it is, and its TCP keeps trying.
    pub(in crate::engine) fn find_new_paths(&mut self) -> Result<()> {
        for key in self.stranded() {
            let transfer = &mut self.transfers[key.slot()];
            if transfer.carrier == Carrier::Cut {
                self.reconnect(key)?;
            } else if let Carrier::Fabric(flow) = transfer.carrier
                && let Some(route) = transfer.find_route(&mut self.network)
            {
                self.network.fabric.reroute(flow, &route)?;
                if transfer.started && transfer.is_sized() {
                    self.traffic.reroute(transfer.coflow, flow, [&transfer.route, &route], &mut self.network);
                }
                transfer.route = route;
            }
        }
        Ok(())
    }

    /// The error for a transfer that has no path and never will.
    pub(in crate::engine) fn cut_off(&self, key: TransferKey) -> Error {
        let transfer = &self.transfers[key.slot()];
        let topology = &self.network.topology;
        let (src, dst) = (topology.name(transfer.spec.src.node()), topology.name(transfer.spec.dst.node()));
        let what =
            if transfer.spec.payload == Payload::Endless { "a probe".into() } else { format!("flow {}", transfer.id) };
        let error =
            Error::input(format!("{what} can never finish: the network is cut, with no path from {src} to {dst}"));
        match topology.link_ids().find(|&link| self.network.is_failed(link)) {
            Some(link) => error.with_help(format!(
                "no later event restores the failed links, such as {}; add one, or set `duration`",
                topology.link_name(link)
            )),
            None => error.with_help("add links that join them; hosts do not forward").at_root_key("topology"),
        }
    }
}
