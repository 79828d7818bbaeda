//! What the testbed makes of a scenario's settings: which it honours, which it approximates, and which it refuses.

use std::collections::VecDeque;

use rackem_testbed::{self as testbed, Lab, Plan, Sizes, Tcp};

use crate::fabric::Setup;
use crate::model::{Bytes, Error, NodeId, Rate, Result, Stack, Time, Transport, random};
use crate::topology::{Link, Queue, Topology};

/// In bytes a second. Below the first a flow would look paused, and the second is beyond any machine.
pub const SMALLEST_CAP: f64 = 1000.0;
pub const FASTEST: f64 = 1e12;

/// Real frames have a header of 66 bytes. For another size, links run at the rate that gives the same payload rate.
#[derive(Clone, Copy)]
pub struct Scale(f64);

impl Scale {
    pub fn of(tcp: &Tcp) -> Self {
        Self(f64::from(tcp.frame()) / f64::from(tcp.mss + tcp.nominal_header))
    }

    /// The bytes a second of real frames that stand for `rate`.
    pub fn frame_rate(self, rate: Rate) -> f64 {
        (rate.bytes_per_sec() * self.0).min(FASTEST)
    }

    /// The rate that so many bytes a second of real frames stand for.
    pub fn rate(self, frame_rate: f64) -> Rate {
        Rate::from_bytes_per_sec(frame_rate / self.0)
    }

    /// The bytes of real frames that stand for `size`.
    pub fn frame_bytes(self, size: Bytes) -> u64 {
        (size.as_f64() * self.0).round() as u64
    }

    /// The size that so many bytes of real frames stand for.
    pub fn size(self, frame_bytes: u64) -> Bytes {
        Bytes::new((frame_bytes as f64 / self.0).round() as u64)
    }
}

fn tcp(transport: &Transport) -> Tcp {
    Tcp {
        congestion: transport.congestion.clone(),
        ecn: transport.ecn,
        mss: transport.mss.count() as u32,
        nominal_header: transport.header.count() as u32,
        initial_window: transport.initial_window,
        max_window: transport.max_window.count() as u32,
        min_rto: transport.min_rto.into(),
        ack_every_segment: transport.ack_every == 1,
        sack: transport.sack,
        tail_loss_probe: transport.tail_loss_probe,
        timed_handshake: transport.handshake,
    }
}

pub fn plan(setup: &Setup) -> Plan {
    let (topology, tcp) = (&setup.topology, tcp(&setup.transport));
    let scale = Scale::of(&tcp);
    let link = |link: &Link| testbed::Link {
        from: link.from.index(),
        to: link.to.index(),
        rate: scale.frame_rate(link.rate),
        delay: link.delay.into(),
        loss: link.loss,
        buffer: link.port.buffer.map(|buffer| scale.frame_bytes(buffer)),
        fair: link.port.queue == Queue::Fair,
    };
    Plan {
        names: (0..topology.node_count()).map(|node| topology.name(NodeId::new(node)).to_owned()).collect(),
        host_count: topology.host_count(),
        links: topology.links().iter().map(link).collect(),
        tcp,
        other_tcps: setup.workload_transports.iter().map(self::tcp).collect(),
        seed: rand::RngExt::random(&mut random::stream(setup.seed, "testbed.loss")),
        captures: setup.captures.iter().map(|(link, path)| (link.index(), path.clone())).collect(),
    }
}

/// The approximations that the testbed makes for these settings, or a refusal of one that would change the experiment.
pub fn review(setup: &Setup) -> Result<Vec<String>> {
    review_for(setup, Use::Run)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Run,
    Lab,
}

pub fn review_for(setup: &Setup, purpose: Use) -> Result<Vec<String>> {
    check_size(&setup.topology)?;
    setup
        .topology
        .links()
        .iter()
        .try_for_each(|link| check_rate(link.rate))
        .map_err(|error| error.at_key("topology"))?;
    for transport in setup.transports() {
        let checked = check_transport(transport).and_then(|()| check_shared_keys(transport, &setup.transport));
        checked.map_err(|error| transport.locate(error))?;
    }
    let plan = plan(setup);
    let of_transports = setup.transports().flat_map(|transport| transport_notes(setup, transport));
    let notes = link_notes(setup, &plan, purpose).into_iter().chain(of_transports);
    Ok(notes.filter(|(applies, _)| *applies).map(|(_, note)| note).collect())
}

fn check_size(topology: &Topology) -> Result<()> {
    let sizes = [
        (topology.node_count(), Plan::MOST_NODES, "hosts and routers"),
        (topology.links().len() / 2, Plan::MOST_LINKS / 2, "cables"),
    ];
    let Some((count, most, things)) = sizes.into_iter().find(|(count, most, _)| count > most) else { return Ok(()) };
    let error = Error::input(format!("the testbed builds at most {most} {things}, and this network has {count}"));
    Err(error.with_help("use a smaller network, or flow or packet mode").at_key("topology"))
}

/// The kernel counts whole bytes a second, and forgets a link's debt after a minute.
pub fn check_rate(rate: Rate) -> Result<()> {
    let (slowest, fastest) = (Rate::from_bytes_per_sec(SMALLEST_CAP), Rate::from_bytes_per_sec(FASTEST));
    if (slowest..=fastest).contains(&rate) {
        return Ok(());
    }
    Err(Error::input(format!("the testbed shapes rates from {slowest} to {fastest}, and {rate} is not among them")))
}

fn check_transport(transport: &Transport) -> Result<()> {
    let (smallest, largest) = Tcp::MSS_RANGE.into_inner();
    if !(u64::from(smallest)..=u64::from(largest)).contains(&transport.mss.count()) {
        return Err(Error::input(format!("must be from {smallest}B to {largest}B in the testbed")).at_key("mss"));
    }
    let least = Transport::SMALLEST_REAL_HEADER;
    if transport.header < least {
        let error = Error::input(format!("real packets have at least {least} of headers"));
        return Err(error.with_help(format!("use {least} or more, or flow mode")).at_key("header"));
    }
    let name = transport.congestion.as_str();
    if name == "dctcp" {
        let error = Error::input("DCTCP needs ports that mark packets, and the testbed's do not");
        return Err(error.with_help("use packet mode, or `cubic` or `reno`").at_key("congestion"));
    }
    if offered_congestion().iter().any(|offered| offered == name) || has_module(name) {
        return Ok(());
    }
    Err(unknown_congestion(name))
}

/// Refuses a workload's own value for what the kernel sets for a whole host or interface.
fn check_shared_keys(own: &Transport, common: &Transport) -> Result<()> {
    let agreements = [
        ("mss", own.mss == common.mss),
        ("header", own.header == common.header),
        ("sack", own.sack == common.sack),
        ("tail_loss_probe", own.tail_loss_probe == common.tail_loss_probe),
    ];
    let Some((key, _)) = agreements.into_iter().find(|(_, agrees)| !agrees) else { return Ok(()) };
    let error = Error::input("in the testbed this is set for whole hosts, so it cannot differ between workloads");
    Err(error.with_help("set it in `[transport]`, or use packet mode").at_key(key))
}

/// The congestion controls that the kernel has loaded.
pub fn offered_congestion() -> Vec<String> {
    let names = std::fs::read_to_string("/proc/sys/net/ipv4/tcp_available_congestion_control").unwrap_or_default();
    names.split_whitespace().map(str::to_owned).collect()
}

/// Whether the kernel could load this congestion control when it is first used.
fn has_module(name: &str) -> bool {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let modules = std::fs::read_to_string(format!("/lib/modules/{}/modules.dep", release.trim()));
    modules.is_ok_and(|modules| modules.contains(&format!("/tcp_{name}.ko")))
}

fn unknown_congestion(name: &str) -> Error {
    Error::input(format!("this kernel has no congestion control `{name}`"))
        .with_help(format!("it offers {}", offered_congestion().join(", ")))
        .at_key("congestion")
}

/// The congestion control is the one setting that the worker can still turn down.
pub fn explain(error: testbed::Error) -> Error {
    match error.kind {
        testbed::ErrorKind::Input => Error::from(error).at_key("transport.congestion"),
        _ => error.into(),
    }
}

fn link_notes(setup: &Setup, plan: &Plan, purpose: Use) -> Vec<(bool, String)> {
    let any = |test: &dyn Fn(&Link) -> bool| setup.topology.links().iter().any(test);
    let (shortest, exact) = (Time::from(testbed::Link::SHORTEST_DELAY), Time::from_millis(1));
    let Sizes { segments, flow_buffer, .. } = plan.sizes();
    let fair_buffers = plan.links.iter().filter(|link| link.fair).filter_map(|link| link.buffer);
    let fair_buffer = fair_buffers.max().map(|buffer| buffer.min(flow_buffer));
    let burst = Time::from(if purpose == Use::Lab { testbed::Link::LAB_BURST } else { testbed::Link::BURST });
    vec![
        (true, format!("an idle link sends {burst} of traffic at once, so short flows end early")),
        (segments > 1, format!("up to {segments} segments are queued, dropped and acknowledged as one packet")),
        (
            any(&|link| link.delay > Time::ZERO && link.delay < shortest),
            format!("delays under {shortest} are not emulated: a hop takes what the kernel needs, a few microseconds"),
        ),
        (
            any(&|link| (shortest..exact).contains(&link.delay)),
            format!("delays under {exact} are rough: the thread that holds packets adds up to {shortest} to each"),
        ),
        (
            fair_buffer.is_some(),
            format!(
                "at a fair port each flow has a buffer of its own, of up to {}, in place of a shared one",
                Bytes::new(fair_buffer.unwrap_or(0))
            ),
        ),
        (
            fair_buffer.is_some() && purpose == Use::Lab,
            format!("a fair port has {} queues, and connections that fall in one count as one flow", Lab::FAIR_QUEUES),
        ),
        (any(&|link| link.jitter > Time::ZERO || link.reorder > 0.0), "`jitter` and `reorder` are left out".into()),
        (setup.uses_classes, "each priority class has a buffer of its own".into()),
        (any(&|link| link.port.ecn_threshold.is_some()), "`ecn_threshold` has no effect: ports mark nothing".into()),
        (
            any(&|link| setup.topology.is_host(link.from) && link.port.buffer.is_some()),
            "Linux holds a sender back before its own port fills, so `host_buffer` seldom drops".into(),
        ),
    ]
}

fn transport_notes(setup: &Setup, transport: &Transport) -> Vec<(bool, String)> {
    vec![
        (transport.stack != Stack::Linux, "`stack` has no effect: the kernel's own TCP runs".into()),
        (
            setup.congestion.is_tuned(transport),
            format!("`[transport.{}]` has no effect: the kernel's settings hold", transport.congestion),
        ),
        (transport.reuse, "`reuse` has no effect but on paths: every flow has a new connection".into()),
        (
            transport.header.count() != u64::from(Tcp::HEADER),
            format!("headers are really {}B; link rates are scaled to carry the same payload", Tcp::HEADER),
        ),
        (
            u64::from(transport.initial_window) * transport.mss.count() > 65_535,
            "the first flight is at most 64 KiB, which is all that a handshake can advertise".into(),
        ),
        (transport.initial_ssthresh.is_some(), "`initial_ssthresh` has no effect: the kernel ends slow start".into()),
        (transport.ack_every > 2, "`ack_every` above 2 has no effect: the kernel decides when to acknowledge".into()),
        (
            transport.min_rto < Time::from_millis(20),
            "`min_rto` is rounded up to the kernel's tick, of 1 to 10 ms".into(),
        ),
    ]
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
