//! The network that the testbed builds for a scenario.

use std::collections::VecDeque;

use crate::testbed::{self, Plan, Tcp};

use super::scale::Scale;
use super::switches::SwitchSettings;
use crate::fabric::{NetworkKind, Setup};
use crate::model::{NodeId, Time, Transport, random};
use crate::topology::{Link, Queue, Topology};

pub fn tcp(transport: &Transport, dilation: f64) -> Tcp {
    Tcp {
        congestion: transport.congestion.clone(),
        ecn: transport.ecn,
        mss: transport.mss.count() as u32,
        nominal_header: transport.header.count() as u32,
        initial_window: transport.initial_window,
        max_window: transport.max_window.count() as u32,
        min_rto: (transport.min_rto * dilation).into(),
        ack_every_segment: transport.ack_every == 1,
        sack: transport.sack,
        tail_loss_probe: transport.tail_loss_probe,
        timed_handshake: transport.handshake,
    }
}

pub fn plan(setup: &Setup) -> Plan {
    let (topology, dilation) = (&setup.topology, setup.testbed.dilation.factor());
    let scale = Scale::new(&tcp(&setup.transport, dilation), dilation);
    let link = |link: &Link| testbed::Link {
        from: link.from.index(),
        to: link.to.index(),
        rate: scale.frame_rate(link.rate),
        delay: scale.real_time(link.delay),
        loss: link.loss,
        jitter: scale.real_time(link.jitter),
        reorder: link.reorder,
        buffer: link.port.buffer.map(|buffer| scale.frame_bytes(buffer)),
        fair: link.port.queue == Queue::Fair,
    };
    Plan {
        names: (0..topology.node_count()).map(|node| topology.name(NodeId::new(node)).to_owned()).collect(),
        host_count: topology.host_count(),
        links: topology.links().iter().map(link).collect(),
        tcp: tcp(&setup.transport, dilation),
        other_tcps: setup.workload_transports.iter().map(|transport| tcp(transport, dilation)).collect(),
        is_open: setup.runs_programs,
        switches: (setup.testbed.network == NetworkKind::Emulated).then(|| SwitchSettings::write(setup)),
        joins_segments: true,
        dilation,
        seed: rand::RngExt::random(&mut random::stream(setup.seed, "testbed.loss")),
        captures: setup.captures.iter().map(|(link, path)| (link.index(), path.clone())).collect(),
    }
}

/// At least the longest round trip over shortest paths: twice the way to the first host and on from there.
pub fn longest_round_trip(topology: &Topology) -> Time {
    let mut delays = vec![None; topology.node_count()];
    let mut frontier: VecDeque<_> = topology.hosts().take(1).map(|host| (host.node(), Time::ZERO)).collect();
    while let Some((node, delay)) = frontier.pop_front() {
        if delays[node.index()].is_none() {
            delays[node.index()] = Some(delay);
            let links = topology.links_from(node).iter().map(|&link| topology.link(link));
            frontier.extend(links.map(|link| (link.to, delay + link.delay)));
        }
    }
    delays.into_iter().flatten().max().unwrap_or(Time::ZERO) * 4.0
}
