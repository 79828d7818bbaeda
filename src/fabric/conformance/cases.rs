//! The cases. Rates are shares of one link, and sizes are seconds of one.

use super::rig::{Rig, WIRE_RATE, require, share, worth};
use crate::fabric::Load::{Datagrams, Endless, Sized};
use crate::model::{Bytes, Rate, Result, Time, Transport, Treatment};

const FREELY: Treatment = Treatment::UNLIMITED;
const A_WHILE: Time = Time::from_millis(100);

pub fn a_flow_takes_its_size_over_the_payload_rate(mut rig: Rig) -> Result<()> {
    let flow = rig.start(0, (0, 3), Sized(worth(0.6)), FREELY)?;
    let end = rig.end_of(flow)?;
    rig.expect("its end", end, 0.6)
}

pub fn flows_of_any_size_end_once(mut rig: Rig) -> Result<()> {
    let mut flows = Vec::new();
    for (id, size) in [1, 1447, 1448, 1449, 65_537, 1_000_003].into_iter().enumerate() {
        flows.push(rig.start(id, (id, (id + 2) % 6), Sized(Bytes::new(size)), FREELY)?);
    }
    flows.into_iter().try_for_each(|flow| rig.end_of(flow).map(drop))?;
    rig.wait(A_WHILE)?;
    require(rig.ended.is_empty(), "no flow ends twice")
}

pub fn a_prepared_flow_sends_nothing(mut rig: Rig) -> Result<()> {
    let started = rig.prepare(0, (0, 3), Sized(worth(0.4)))?;
    let abandoned = rig.prepare(1, (1, 3), Endless)?;
    rig.wait(A_WHILE)?;
    require(rig.delivered(started)? == Bytes::ZERO, "nothing is delivered before the start")?;
    require(rig.fabric.stop(abandoned)? == Bytes::ZERO, "a flow that never started delivered nothing")?;
    let start = rig.now.secs();
    rig.fabric.start(started, FREELY)?;
    let end = rig.end_of(started)?;
    rig.expect("its time", end - start, 0.4)
}

pub fn flows_share_max_min(mut rig: Rig) -> Result<()> {
    let mut expected = Vec::new();
    // Three share the uplink, and the fourth takes what one of them leaves of its receiver's link.
    for (id, (hosts, share)) in [((0, 3), 1.0), ((1, 4), 1.0), ((2, 4), 1.0), ((5, 3), 2.0)].into_iter().enumerate() {
        expected.push((rig.start(id, hosts, Endless, FREELY)?, share / 3.0));
    }
    rig.expect_shares(&expected)
}

pub fn a_cap_holds_and_can_change(mut rig: Rig) -> Result<()> {
    let flow = rig.start(0, (0, 3), Endless, Treatment::capped(share(0.5)))?;
    rig.expect_shares(&[(flow, 0.5)])?;
    rig.fabric.steer(&[(flow, Treatment::capped(share(0.2)))])?;
    rig.expect_shares(&[(flow, 0.2)])?;
    rig.fabric.steer(&[(flow, FREELY)])?;
    rig.expect_shares(&[(flow, 1.0)])
}

pub fn a_cap_leaves_the_rest_to_others(mut rig: Rig) -> Result<()> {
    let capped = rig.start(0, (0, 3), Endless, Treatment::capped(share(0.2)))?;
    let other = rig.start(1, (1, 3), Endless, FREELY)?;
    rig.expect_shares(&[(capped, 0.2), (other, 0.8)])?;
    rig.fabric.steer(&[(capped, Treatment::capped(share(0.9)))])?;
    rig.expect_shares(&[(capped, 0.5), (other, 0.5)])
}

pub fn a_pause_holds_until_lifted(mut rig: Rig) -> Result<()> {
    let flow = rig.start(0, (0, 3), Endless, Treatment::PAUSED)?;
    rig.wait(A_WHILE)?;
    require(rig.delivered(flow)? == Bytes::ZERO, "a flow that starts paused delivers nothing")?;
    for (treatment, share) in [(FREELY, 1.0), (Treatment::PAUSED, 0.0), (FREELY, 1.0)] {
        rig.fabric.steer(&[(flow, treatment)])?;
        rig.expect_shares(&[(flow, share)])?;
    }
    Ok(())
}

pub fn a_flow_recovers_from_a_tiny_cap(mut rig: Rig) -> Result<()> {
    let flow = rig.start(0, (0, 3), Endless, Treatment::capped(Rate::from_bytes_per_sec(1e-6)))?;
    rig.expect_shares(&[(flow, 0.0)])?;
    rig.fabric.steer(&[(flow, FREELY)])?;
    rig.expect_shares(&[(flow, 1.0)])
}

pub fn classes_are_strict_and_can_change(mut rig: Rig) -> Result<()> {
    let last = FREELY.in_class(Treatment::CLASSES - 1);
    let first = rig.start(0, (0, 3), Endless, FREELY.in_class(1))?;
    let second = rig.start(1, (1, 4), Endless, last)?;
    rig.expect_shares(&[(first, 1.0), (second, 0.0)])?;
    rig.fabric.steer(&[(first, last), (second, Treatment::capped(share(0.7)))])?;
    rig.await_progress(second)?;
    rig.expect_shares(&[(first, 0.3), (second, 0.7)])
}

pub fn capacity_changes_one_direction(mut rig: Rig) -> Result<()> {
    let out = rig.start(0, (0, 3), Endless, FREELY)?;
    let back = rig.start(1, (4, 1), Endless, Treatment::capped(share(0.8)))?;
    let uplink = rig.route(0, 3, 0)[1];
    rig.fabric.set_capacity(uplink, WIRE_RATE * 0.6)?;
    rig.expect_shares(&[(back, 0.8)])?;
    // Its ACKs would take some of the uplink.
    rig.fabric.stop(back)?;
    rig.expect_shares(&[(out, 0.6)])?;
    rig.fabric.set_capacity(uplink, WIRE_RATE)?;
    rig.expect_shares(&[(out, 1.0)])
}

pub fn a_failed_link_carries_nothing_until_mended(mut rig: Rig) -> Result<()> {
    let flow = rig.start(0, (0, 3), Sized(worth(0.4)), FREELY)?;
    let uplink = rig.route(0, 3, 0)[1];
    rig.wait(A_WHILE)?;
    rig.fabric.set_capacity(uplink, Rate::ZERO)?;
    rig.expect_shares(&[(flow, 0.0)])?;
    require(rig.ended.is_empty(), "no flow ends across a failed link")?;
    rig.fabric.set_capacity(uplink, WIRE_RATE)?;
    rig.end_of(flow).map(drop)
}

pub fn a_stop_reports_and_frees_the_link(mut rig: Rig) -> Result<()> {
    let stopped = rig.start(0, (0, 3), Sized(worth(0.45)), FREELY)?;
    let other = rig.start(1, (1, 3), Endless, FREELY)?;
    rig.wait(Time::from_millis(500))?;
    let (seen, reported) = (rig.delivered(stopped)?, rig.fabric.stop(stopped)?);
    require(reported >= seen, "what was delivered stays delivered")?;
    rig.expect("its share", reported.as_f64() / worth(rig.now.secs()).as_f64(), 0.5)?;
    rig.expect_shares(&[(other, 1.0)])?;
    require(rig.ended.is_empty(), "a stopped flow never ends")
}

pub fn a_halt_ends_all_sending(mut rig: Rig) -> Result<()> {
    let flows = [rig.start(0, (0, 3), Sized(worth(5.0)), FREELY)?, rig.start(1, (1, 4), Endless, FREELY)?];
    rig.wait(A_WHILE)?;
    rig.fabric.halt()?;
    for flow in flows {
        let seen = rig.delivered(flow)?;
        std::thread::sleep(std::time::Duration::from_millis(50));
        require(seen > Bytes::ZERO && rig.fabric.stop(flow)? == seen, "a halted flow keeps its count")?;
    }
    Ok(())
}

pub fn a_reroute_leaves_a_failed_path(mut rig: Rig) -> Result<()> {
    let flow = rig.start(0, (0, 3), Endless, Treatment::capped(share(0.6)))?;
    let (failed, route) = (rig.route(0, 3, 0)[1], rig.route(0, 3, 1));
    rig.wait(A_WHILE)?;
    let before = rig.delivered(flow)?;
    rig.fabric.set_capacity(failed, Rate::ZERO)?;
    rig.fabric.set_capacity(failed.reverse(), Rate::ZERO)?;
    rig.fabric.reroute(flow, &route)?;
    require(before > Bytes::ZERO && rig.delivered(flow)? >= before, "a moved flow keeps its progress")?;
    rig.await_progress(flow)?;
    rig.expect_shares(&[(flow, 0.6)])?;
    require(rig.link_bytes(route[1])? > worth(0.2), "the new path carries the flow")
}

pub fn ids_are_reused_at_once(mut rig: Rig) -> Result<()> {
    for round in 0..6 {
        let flow = rig.start(0, (round, (round + 3) % 6), Sized(worth(0.01)), FREELY)?;
        rig.end_of(flow)?;
        rig.start(0, (round, (round + 1) % 6), Endless, FREELY)?;
        rig.wait(Time::from_millis(10))?;
        rig.fabric.stop(flow)?;
    }
    let flow = rig.start(0, (5, 0), Sized(worth(0.4)), Treatment::PAUSED)?;
    rig.wait(A_WHILE)?;
    require(rig.delivered(flow)? == Bytes::ZERO && rig.ended.is_empty(), "a new flow inherits nothing with its id")?;
    let start = rig.now.secs();
    rig.fabric.steer(&[(flow, FREELY)])?;
    let end = rig.end_of(flow)?;
    rig.expect("its time", end - start, 0.4)
}

pub fn datagrams_do_not_back_off(mut rig: Rig) -> Result<()> {
    let datagrams = rig.start(0, (0, 3), Datagrams(share(0.3)), FREELY)?;
    let tcp = rig.start(1, (1, 4), Endless, FREELY)?;
    rig.expect_shares(&[(datagrams, 0.3), (tcp, 0.7)])?;
    rig.fabric.stop(datagrams)?;
    rig.expect_shares(&[(tcp, 1.0)])
}

pub fn counters_count_the_wire(mut rig: Rig) -> Result<()> {
    let (size, route, unused) = (worth(0.4), rig.route(0, 3, 0), rig.route(0, 3, 1)[1]);
    let on_the_wire = size.as_f64() / Transport::default().efficiency();
    let flow = rig.start(0, (0, 3), Sized(size), Treatment::capped(share(0.8)))?;
    rig.end_of(flow)?;
    for (link, expected) in route.iter().map(|&link| (link, 1.0)).chain([(unused, 0.0)]) {
        let carried = rig.link_bytes(link)?.as_f64();
        rig.expect(&format!("the part of the flow on link {}", link.index()), carried / on_the_wire, expected)?;
    }
    let counted = rig.link_bytes(route[1])?;
    require(counted > size, "headers are counted")?;
    let report = rig.fabric.finish()?;
    let reported = report.links.get(route[1].index()).map_or(Bytes::ZERO, |link| link.bytes);
    require(counted <= reported && reported < counted + worth(0.01), "the report agrees with the counters")
}
