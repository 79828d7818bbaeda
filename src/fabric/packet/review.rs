//! What packet mode makes of a scenario's settings: which it approximates, and which it refuses.

use super::network::{self, Partition, Pool};
use crate::fabric::Setup;
use crate::model::{Error, LinkId, NodeId, Protocol, Result, Stack, Transport};
use crate::transport::Connection;

/// The approximations that packet mode makes for these settings, or its refusal of them.
pub fn review(setup: &Setup) -> Result<Vec<String>> {
    let marks = setup.topology.links().iter().any(|link| link.port.ecn_threshold.is_some() || link.port.red.is_some());
    let (mut notes, mut any_markable) = (Vec::new(), false);
    for transport in setup.transports() {
        let (name, least) = (&transport.congestion, Transport::SMALLEST_REAL_HEADER);
        let algorithm = setup.congestion.factory(transport)?(&Connection::like(transport))?;
        if transport.header < least {
            let error = Error::input(format!("must be at least {least} in packet mode, for the IP and TCP headers"));
            return Err(transport.blame("header", error));
        }
        if transport.protocol != Protocol::Tcp && !setup.captures.is_empty() {
            return Err(transport.blame("protocol", Error::input("`--pcap` captures only TCP and datagrams")));
        }
        if transport.protocol == Protocol::Ndp && setup.topology.balance.is_ecmp() {
            notes.push(
                "NDP keeps each flow on one path here; as published it has `topology.balance = \"spray\"`".into(),
            );
        }
        review_ports(setup, transport)?;
        let is_markable = algorithm.counts_marks() || transport.ecn;
        any_markable |= is_markable || transport.protocol == Protocol::Roce;
        if is_markable && !marks {
            notes.push(format!("no port has `ecn` or an `ecn_threshold`, so {name} sees no marks"));
        }
        let has_ticks = transport.protocol == Protocol::Tcp && transport.stack == Stack::Linux;
        if has_ticks && transport.min_rto < transport.tick * 5.0 {
            let tick = transport.tick;
            notes.push(format!(
                "as in Linux, `min_rto` is rounded up to ticks of {tick}; `transport.tick` changes that"
            ));
        }
    }
    if marks && !any_markable {
        notes.push(
            "`ecn` and `ecn_threshold` mark nothing without `transport.ecn = true`, or an algorithm such as dctcp"
                .into(),
        );
    }
    if let Some(window) = Partition::of(&setup.topology).window {
        notes.push(format!("the network runs in parts, so what waits for a flow's end starts up to {window} late"));
    }
    review_pools(setup)?;
    Ok(notes)
}

pub fn review_ports(setup: &Setup, transport: &Transport) -> Result<()> {
    setup.topology.link_ids().try_for_each(|link| review_buffer(setup, transport, link))
}

fn review_buffer(setup: &Setup, transport: &Transport, id: LinkId) -> Result<()> {
    let (topology, packet) = (&setup.topology, transport.full_packet());
    let link = topology.link(id);
    let is_too_small = |&buffer: &_| buffer < packet && link.port.sharing.is_none();
    let Some(buffer) = link.port.buffer.filter(is_too_small) else { return Ok(()) };
    Err(Error::input(format!("the buffer of {}, {buffer}, cannot hold one packet", topology.link_name(id)))
        .with_help(format!("make it at least {packet}, which is a full segment with its headers"))
        .at_key(if topology.is_host(link.from) { "topology.host_buffer" } else { "topology.buffer" }))
}

fn review_pools(setup: &Setup) -> Result<()> {
    let (topology, classes, packet) = (&setup.topology, network::classes(setup), network::full_packet(setup));
    let switches = (topology.host_count()..topology.node_count()).map(NodeId::new);
    let shortfalls = switches.filter_map(|node| Some((Pool::of(topology, node, classes, packet).err()?, node)));
    let Some((least, node)) = shortfalls.max() else { return Ok(()) };
    let (name, least) = (topology.name(node), least.count());
    Err(Error::input(format!("is too small for {name}, whose ports each need a packet, and headroom under `pfc`"))
        .with_help(format!("make it at least {least}B"))
        .at_key("topology.shared_buffer"))
}
