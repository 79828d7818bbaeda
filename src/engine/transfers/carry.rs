//! Putting a transfer on a path, and taking it off.

use std::cmp::Reverse;

use super::{Carrier, Transfer};
use crate::engine::World;
use crate::engine::keys::TransferKey;
use crate::fabric::Load;
use crate::model::{Bytes, Error, Result, Time, Treatment};
use crate::policy::view::NewFlow;
use crate::workload::Payload;

impl World<'_> {
    /// Finds a path and readies a flow on it.
    pub(super) fn connect(&mut self, key: TransferKey) -> Result<()> {
        let transfer = &mut self.transfers[key.slot()];
        let load = transfer.load();
        let needs_links = transfer.src != transfer.dst && load != Load::Sized(Bytes::ZERO);
        let route = needs_links.then(|| transfer.find_route(&mut self.network)).flatten();
        let Some(route) = route else {
            transfer.carrier = if needs_links { Carrier::Cut } else { Carrier::Idle };
            self.set_route(key, &[]);
            return if needs_links && !self.network.has_failures() { Err(self.cut_off(key)) } else { Ok(()) };
        };
        transfer.carrier = Carrier::Fabric;
        self.set_route(key, &route);
        let transport = self.transport_of(key);
        self.network.fabric.prepare(key.flow(), &route, load, transport)
    }

    pub(super) fn start(&mut self, key: TransferKey) -> Result<()> {
        let transfer = &mut self.transfers[key.slot()];
        (transfer.started, transfer.start) = (true, self.now);
        self.traffic.arrive(transfer.coflow, self.now);
        self.stops.extend(transfer.extras().stop.map(|stop| Reverse((stop, transfer.id, key))));
        if let Payload::Datagrams { stop: Some(stop), .. } = transfer.payload() {
            self.end_at(key, stop);
        }
        self.send(key)
    }

    pub(super) fn reconnect(&mut self, key: TransferKey) -> Result<()> {
        self.connect(key)?;
        if self.transfers[key.slot()].started { self.send(key) } else { Ok(()) }
    }

    fn send(&mut self, key: TransferKey) -> Result<()> {
        let (transfer, flow) = (&mut self.transfers[key.slot()], key.flow());
        let top_rate = transfer.extras().top_rate;
        match (transfer.carrier, transfer.load()) {
            (Carrier::Fabric, Load::Sized(left)) => {
                let (driver, treatment) = (self.traffic.group(transfer.coflow).driver, self.first_treatment);
                let seen = NewFlow {
                    id: flow,
                    hosts: (transfer.src, transfer.dst),
                    route: self.routes.get(key.slot()),
                    size: left.as_f64(),
                    misjudged_by: self.traffic.misjudgement(driver, transfer.index),
                    treatment,
                };
                self.traffic.attach(transfer.coflow, &seen, &mut self.network);
                self.traffic.any_restricted |= transfer.held || top_rate.is_some();
                self.changes.major = true;
                self.network.fabric.start(flow, transfer.restrict(treatment))?;
            }
            (Carrier::Fabric, _) => self.network.fabric.start(flow, transfer.restrict(Treatment::UNLIMITED))?,
            (Carrier::Idle, load) if !transfer.held => {
                (transfer.carrier, transfer.extras_mut().local_since) = (Carrier::Local, self.now);
                if let Load::Sized(left) = load {
                    self.end_at(key, self.now + top_rate.map_or(Time::ZERO, |rate| rate.time_for(left)));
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
            Carrier::Fabric => self.network.fabric.stop(key.flow())?,
            _ => transfer.local_progress(self.now),
        };
        if transfer.is_sized() && transfer.started {
            transfer.extras_mut().ends_at = Time::NEVER;
            if transfer.carrier == Carrier::Fabric {
                let route = self.routes.get(key.slot());
                self.traffic.detach(transfer.coflow, key.flow(), route, delivered, &mut self.network);
                self.changes.major = true;
            } else {
                self.traffic.count_local(transfer.coflow, delivered);
            }
        }
        transfer.extras_mut().banked += delivered;
        transfer.carrier = Carrier::Idle;
        Ok(())
    }

    /// Transfers that have no working path, in the order of their ids.
    pub(in crate::engine) fn stranded(&self) -> Vec<TransferKey> {
        let is_stranded = |slot: usize, transfer: &Transfer| {
            transfer.carrier == Carrier::Cut || self.routes.get(slot).iter().any(|&link| self.network.is_failed(link))
        };
        let mut keys: Vec<TransferKey> = self
            .transfers
            .iter()
            .filter(|&(slot, transfer)| is_stranded(slot, transfer))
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
            } else if transfer.carrier == Carrier::Fabric
                && let Some(route) = transfer.find_route(&mut self.network)
            {
                self.network.fabric.reroute(key.flow(), &route)?;
                if transfer.started && transfer.is_sized() {
                    let routes = [self.routes.get(key.slot()), &route];
                    self.traffic.reroute(transfer.coflow, key.flow(), routes, &mut self.network);
                }
                self.set_route(key, &route);
            }
        }
        Ok(())
    }

    /// The error for a transfer that has no path and never will.
    pub(in crate::engine) fn cut_off(&self, key: TransferKey) -> Error {
        let transfer = &self.transfers[key.slot()];
        let topology = &self.network.topology;
        let (src, dst) = (topology.name(transfer.src.node()), topology.name(transfer.dst.node()));
        let what =
            if transfer.payload() == Payload::Endless { "a probe".into() } else { format!("flow {}", transfer.id) };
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
