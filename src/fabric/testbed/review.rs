//! What the testbed makes of a scenario's settings: which it honours, which it approximates, and which it refuses.

use crate::testbed::{self, Lab, Plan, Sizes, Tcp, congestion};

use super::plan::{self, plan};
use super::scale::{FASTEST, SLOWEST, Scale};
use crate::fabric::{NetworkKind, Setup, packet};
use crate::model::{Bytes, Error, Rate, Result, Stack, Time, Transport};
use crate::topology::{Link, Topology};

/// Notes, each with whether it applies.
type Notes = Vec<(bool, String)>;

/// The approximations that the testbed makes for these settings, or a refusal of one that would change the experiment.
pub fn review(setup: &Setup) -> Result<Vec<String>> {
    let (network, dilation) = (setup.testbed.network, setup.testbed.dilation.factor());
    setup.require_plain_tcp("the testbed", "use packet mode")?;
    check_size(&setup.topology)?;
    let mut rates = setup.topology.links().iter().map(|link| link.rate);
    rates.try_for_each(|rate| check_rate(rate, dilation)).map_err(|error| error.at_key("topology"))?;
    let hosts = plan::tcp(&setup.transport, dilation);
    for transport in setup.transports() {
        let checked = check_transport(transport, network).and_then(|()| check_shared_keys(transport, &hosts, false));
        checked.map_err(|error| transport.locate(error))?;
    }
    let plan = plan(setup);
    let of_network = match network {
        NetworkKind::Kernel => kernel_notes(setup, &plan),
        NetworkKind::Emulated => packet::review_ports(setup, &setup.transport).map(|()| emulated_notes(setup))?,
    };
    let of_transports = setup.transports().flat_map(|transport| transport_notes(setup, transport));
    let notes = of_network.into_iter().chain(host_notes(setup)).chain(dilation_notes(setup)).chain(of_transports);
    Ok(notes.filter(|(applies, _)| *applies).map(|(_, note)| note).collect())
}

/// Refuses what the hosts of a lab, which are already set up, cannot do.
pub fn check_against_lab(setup: &Setup, lab: &Plan) -> Result<()> {
    let check = |transport: &Transport| {
        let has_congestion = match congestion::loaded().contains(&transport.congestion) {
            true => Ok(()),
            false => Err(missing_congestion(&transport.congestion)),
        };
        has_congestion
            .and_then(|()| check_shared_keys(transport, &lab.tcp, true))
            .map_err(|error| transport.locate(error))
    };
    setup.transports().try_for_each(check)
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
pub fn check_rate(rate: Rate, dilation: f64) -> Result<()> {
    let [slowest, fastest] = [SLOWEST, FASTEST].map(|real| Rate::from_bytes_per_sec(real * dilation));
    if (slowest..=fastest).contains(&rate) {
        return Ok(());
    }
    let slowed = if dilation > 1.0 { format!("at a dilation of {dilation} ") } else { String::new() };
    Err(Error::input(format!(
        "{slowed}the testbed shapes rates from {slowest} to {fastest}, and {rate} is not among them"
    )))
}

fn check_transport(transport: &Transport, network: NetworkKind) -> Result<()> {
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
    if name == "dctcp" && network == NetworkKind::Kernel {
        let error = Error::input("DCTCP needs ports that mark packets, and the kernel's do not");
        return Err(error.with_help("set `testbed.network` to \"emulated\", or use packet mode").at_key("congestion"));
    }
    if congestion::exists(name) { Ok(()) } else { Err(missing_congestion(name)) }
}

fn missing_congestion(name: &str) -> Error {
    let testbed::Error { message, help, .. } = congestion::missing(name);
    help.into_iter().fold(Error::input(message), Error::with_help).at_key("congestion")
}

/// Refuses another value for what the kernel sets for a whole host or interface.
fn check_shared_keys(own: &Transport, hosts: &Tcp, is_lab: bool) -> Result<()> {
    let agreements = [
        ("mss", own.mss.count() == u64::from(hosts.mss)),
        ("header", own.header.count() == u64::from(hosts.nominal_header)),
        ("sack", own.sack == hosts.sack),
        ("tail_loss_probe", own.tail_loss_probe == hosts.tail_loss_probe),
    ];
    let Some((key, _)) = agreements.into_iter().find(|(_, agrees)| !agrees) else { return Ok(()) };
    let (differ, remedy) = match is_lab {
        true => ("from the lab's", "leave it out, or give it to `lab up`"),
        false => ("between workloads", "set it in `[transport]`, or use packet mode"),
    };
    let error = Error::input(format!("in the testbed this is set for whole hosts, so it cannot differ {differ}"));
    Err(error.with_help(remedy).at_key(key))
}

fn kernel_notes(setup: &Setup, plan: &Plan) -> Notes {
    let (scale, any) = (Scale::of(plan), |test: &dyn Fn(&Link) -> bool| setup.topology.links().iter().any(test));
    let [shortest, exact, burst] =
        [testbed::Link::SHORTEST_DELAY, std::time::Duration::from_millis(1), plan.idle_burst()]
            .map(|real| scale.time(real));
    let Sizes { segments, flow_buffer, .. } = plan.sizes();
    let fair_buffers = plan.links.iter().filter(|link| link.fair).filter_map(|link| link.buffer);
    let fair_buffer = fair_buffers.max().map(|buffer| buffer.min(flow_buffer));
    vec![
        (true, format!("an idle link sends {burst:.3} of traffic at once, so short flows end early")),
        (segments > 1, format!("up to {segments} segments are queued, dropped and acknowledged as one packet")),
        (
            any(&|link| link.delay > Time::ZERO && link.delay < shortest),
            format!(
                "delays under {shortest:.3} are not emulated: a hop takes what the kernel needs, a few microseconds"
            ),
        ),
        (
            any(&|link| (shortest..exact).contains(&link.delay)),
            format!(
                "delays under {exact:.3} are rough: the thread that holds packets adds up to {shortest:.3} to each"
            ),
        ),
        (
            fair_buffer.is_some(),
            format!(
                "at a fair port each flow has a buffer of its own, of up to {}, in place of a shared one",
                Bytes::new(fair_buffer.unwrap_or(0))
            ),
        ),
        (
            fair_buffer.is_some() && setup.runs_programs,
            format!("a fair port has {} queues, and connections that fall in one count as one flow", Lab::FAIR_QUEUES),
        ),
        (setup.uses_classes, "each priority class has a buffer of its own".into()),
        (any(&|link| link.port.ecn_threshold.is_some()), "`ecn_threshold` has no effect: ports mark nothing".into()),
    ]
}

fn emulated_notes(setup: &Setup) -> Notes {
    let marks = setup.topology.links().iter().any(|link| link.port.ecn_threshold.is_some());
    let uses_dctcp = setup.transports().any(|transport| transport.congestion == "dctcp");
    vec![(uses_dctcp && !marks, "no port has an `ecn_threshold`, so dctcp sees no marks".into())]
}

fn host_notes(setup: &Setup) -> Notes {
    let (topology, name) = (&setup.topology, &setup.transport.congestion);
    vec![
        (
            topology.links().iter().any(|link| topology.is_host(link.from) && link.port.buffer.is_some()),
            "Linux holds a sender back before its own port fills, so `host_buffer` seldom drops".into(),
        ),
        (
            setup.runs_programs && !congestion::allowed().contains(name),
            format!(
                "routes impose {name}, so a program's own TCP_CONGESTION holds only if set after connecting; to make \
                 it a mere default, add it to net.ipv4.tcp_allowed_congestion_control"
            ),
        ),
    ]
}

fn dilation_notes(setup: &Setup) -> Notes {
    let dilation = setup.testbed.dilation.factor();
    let longest_rto = Time::from(Tcp::LONGEST_RTO) * dilation.recip();
    let notes = [
        (
            true,
            format!(
                "the kernel keeps some real times, which act {dilation} times too soon: the delayed ACK, the 2 ms in a \
                 tail-loss probe, a handshake's timeout, CUBIC's curve and HyStart's limits, and BBR's cycles"
            ),
        ),
        (
            setup.transports().any(|transport| transport.min_rto > longest_rto),
            format!("`min_rto` acts as {longest_rto:.3}, since the kernel's timeouts are at most two real minutes"),
        ),
        (
            setup.runs_programs,
            format!("programs' own clocks are not dilated: to them the network is {dilation} times slower"),
        ),
    ];
    notes.into_iter().filter(|_| dilation > 1.0).collect()
}

fn transport_notes(setup: &Setup, transport: &Transport) -> Notes {
    vec![
        (transport.stack != Stack::Linux, "`stack` has no effect: the kernel's own TCP runs".into()),
        (
            setup.congestion.is_tuned(transport),
            format!("`[transport.{}]` has no effect: the kernel's settings hold", transport.congestion),
        ),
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
            transport.min_rto * setup.testbed.dilation.factor() < Time::from_millis(20),
            "`min_rto` is rounded up to the kernel's tick, of 1 to 10 ms".into(),
        ),
    ]
}
