//! Putting a transfer on a path, and taking it off.

use super::{Carrier, Transfer};
use crate::engine::World;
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
    pub(super) fn connect(&mut self, flow: FlowId) -> Result<()> {
        let transfer = &mut self.transfers[flow.index()];
        let load = transfer.load();
        transfer.route.clear();
        if transfer.spec.src == transfer.spec.dst || load == Load::Sized(Bytes::ZERO) {
            transfer.carrier = Carrier::Idle;
            return Ok(());
        }
        let Some(route) = self.network.router.route(transfer.spec.src, transfer.spec.dst, transfer.path_key) else {
            transfer.carrier = Carrier::Cut;
            return if self.network.has_failures() { Ok(()) } else { Err(self.cut_off(flow)) };
        };
        transfer.carrier = Carrier::Fabric;
        transfer.route = route;
        self.network.fabric.prepare(flow, &transfer.route, load, transfer.transport)
    }

    pub(super) fn start(&mut self, flow: FlowId) -> Result<()> {
        let transfer = &mut self.transfers[flow.index()];
        (transfer.started, transfer.spec.start, transfer.due) = (true, self.now, Time::NEVER);
        self.traffic.arrive(transfer.coflow, self.now);
        if let Payload::Datagrams { stop: Some(stop), .. } = transfer.spec.payload {
            self.set_timer(flow, stop);
        }
        self.send(flow)
    }

    pub(super) fn reconnect(&mut self, flow: FlowId) -> Result<()> {
        self.connect(flow)?;
        if self.transfers[flow.index()].started { self.send(flow) } else { Ok(()) }
    }

    fn send(&mut self, flow: FlowId) -> Result<()> {
        let transfer = &mut self.transfers[flow.index()];
        match (transfer.carrier, transfer.load()) {
            (Carrier::Fabric, Load::Sized(left)) => {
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
            (Carrier::Fabric, _) => self.network.fabric.start(flow, transfer.restrict(Treatment::UNLIMITED))?,
            (Carrier::Idle, load) if !transfer.held => {
                transfer.carrier = Carrier::Local(self.now);
                if let Load::Sized(left) = load {
                    let takes = transfer.spec.top_rate.map_or(Time::ZERO, |rate| rate.time_for(left));
                    self.set_timer(flow, self.now + takes);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Ends the transfer's present flow, and banks what that delivered.
    pub(super) fn disconnect(&mut self, flow: FlowId) -> Result<()> {
        let transfer = &mut self.transfers[flow.index()];
        let delivered = match transfer.carrier {
            Carrier::Fabric => self.network.fabric.stop(flow)?,
            _ => transfer.local_progress(self.now),
        };
        if transfer.is_sized() && transfer.started {
            transfer.due = Time::NEVER;
            if transfer.carrier == Carrier::Fabric {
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
    pub(in crate::engine) fn stranded(&self) -> Vec<FlowId> {
        let is_stranded = |transfer: &Transfer| {
            transfer.carrier == Carrier::Cut || transfer.route.iter().any(|&link| self.network.is_failed(link))
        };
        let mut flows: Vec<FlowId> = self
            .transfers
            .iter()
            .filter(|(_, transfer)| is_stranded(transfer))
            .map(|(slot, _)| FlowId::new(slot))
            .collect();
        flows.sort_by_key(|flow| self.transfers[flow.index()].id);
        flows
    }

    /// Moves stranded transfers to working paths. One that has none stays where it is, and its TCP keeps trying.
    pub(in crate::engine) fn find_new_paths(&mut self) -> Result<()> {
        for flow in self.stranded() {
            let transfer = &mut self.transfers[flow.index()];
            if transfer.carrier == Carrier::Cut {
                self.reconnect(flow)?;
            } else if let Some(route) =
                self.network.router.route(transfer.spec.src, transfer.spec.dst, transfer.path_key)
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
    pub(in crate::engine) fn cut_off(&self, flow: FlowId) -> Error {
        let transfer = &self.transfers[flow.index()];
        let topology = self.topology();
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
