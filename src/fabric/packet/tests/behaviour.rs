//! Exact times and counts in small cases, and fairness in larger ones.

use super::*;
use crate::model::Rate;

const STAR: &str = "kind='switch'; hosts=17; rate='1Gbit/s'; delay='10us'";
/// A full packet's time on the wire.
const PACKET: f64 = 1514.0 * 8e-9;

/// The same star with each kind of port.
fn stars(more: &str, transport: &str) -> [Setup; 3] {
    let fifo = setup(&format!("{STAR}; {more}"), transport);
    [Setup { uses_classes: true, ..fifo.clone() }, setup(&format!("{STAR}; queue='fair'; {more}"), transport), fifo]
}

#[test]
fn ports_store_and_forward_and_every_crossing_is_counted() {
    for setup in stars("", "stack='rfc'") {
        let mut run = Run::new(&setup);
        run.start(1, 0, sized(10 * 1448));
        assert_near(run.complete()[0], 11.0 * PACKET + 20e-6, 1e-9);
        run.run_until(Time::from_secs(1));
        let (out, report) = (run.routes[0][1], run.finish());
        let counts = report.packets.unwrap();
        assert_eq!((counts.delivered, counts.hops, counts.retransmits), (10, 2 * (10 + 5), 0));
        assert_eq!([out, out.reverse()].map(|link| report.links[link.index()].bytes.count()), [15140, 5 * 66]);
    }
}

#[test]
fn a_buffer_holds_its_size_and_drops_the_rest() {
    for setup in stars("buffer='7570B'", "") {
        let mut run = Run::new(&setup);
        (1..=8).for_each(|host| _ = run.start(host, 0, sized(1448)));
        run.run_until(Time::from_micros(25));
        let (out, mut queues) = (run.routes[0][1].index(), vec![Bytes::ZERO; 34]);
        run.fabric.queue_bytes(&mut queues).unwrap();
        assert_eq!(queues[out].count(), 7570);
        run.run_until(Time::from_millis(1));
        assert_eq!(run.ended.len(), 6);
        let link = run.finish().links[out];
        assert_eq!((link.drops, link.max_queue.count()), (2, 7570));
        assert_near(link.mean_queue_bytes, 1514.0 * (1 + 2 + 3 + 4 + 5) as f64 * PACKET / 1e-3, 1e-6);
    }
}

#[test]
fn packets_that_find_more_than_the_threshold_are_marked() {
    for setup in stars("ecn_threshold='3028B'", "congestion='dctcp'") {
        let mut run = Run::new(&setup);
        (1..=8).for_each(|host| _ = run.start(host, 0, sized(1448)));
        run.complete();
        assert_eq!(run.finish().packets.unwrap().marks, 4);
    }
}

#[test]
fn flows_take_turns_on_their_host_with_two_segments_each() {
    for setup in stars("", "stack='rfc'") {
        let mut run = Run::new(&setup);
        (1..=4).for_each(|host| _ = run.start(0, host, Load::Endless));
        run.run_until(Time::from_millis(20));
        run.delivered().into_iter().for_each(|bytes| assert_near(bytes, 0.02 / PACKET * 1448.0 / 4.0, 0.02));
        let (first, report) = (run.routes[0][0].index(), run.finish());
        assert!(report.links[first].max_queue.count() <= 8 * 1514, "{:?}", report.links[first]);
        assert_eq!(report.packets.unwrap().drops, 0);
    }
}

#[test]
fn under_linux_a_short_flow_waits_a_few_milliseconds_behind_a_long_one_in_its_host() {
    for (queue, expected) in [("fifo", 0.0015..0.006), ("fair", 0.0..0.0012)] {
        let mut run = Run::new(&setup(&format!("kind='switch'; hosts=3; rate='50Mbit/s'; queue='{queue}'"), ""));
        run.start(0, 1, Load::Endless);
        run.run_until(Time::from_millis(100));
        run.start(0, 2, sized(100));
        run.run_until(Time::from_millis(200));
        let time = run.ended[0].at.secs() - 0.1;
        assert!(expected.contains(&time), "{queue}: {time}");
    }
}

#[test]
fn no_port_drops_a_packet_that_fits() {
    for setup in stars("buffer='30280B'", "stack='rfc'; max_window='14480B'") {
        // The two windows together are what the buffer holds.
        let mut run = Run::new(&setup);
        (1..=2).for_each(|host| _ = run.start(host, 0, sized(5_000_000)));
        run.complete();
        assert_eq!(run.finish().packets.unwrap().drops, 0);
    }
}

#[test]
fn traffic_elsewhere_changes_nothing_for_a_flow() {
    for setup in stars("loss=0.01; reorder=0.01; jitter='5us'; buffer='20kB'", "congestion='bbr'") {
        let [alone, beside] = [0, 12].map(|others| {
            let mut run = Run::new(&setup);
            (1..=3).for_each(|host| _ = run.start(host, 0, sized(1_000_000)));
            (0..others).for_each(|other| _ = run.start(5 + other, 4, sized(300_000)));
            run.complete()[..3].to_vec()
        });
        assert_eq!(alone, beside);
    }
}

#[test]
fn jitter_follows_the_seed_and_zero_is_exact() {
    for (jitter, differs) in [("0s", false), ("3us", true)] {
        let star = setup(STAR, &format!("jitter='{jitter}'"));
        let [first, again, other] = [1, 1, 2].map(|seed| {
            let mut run = Run::new(&Setup { seed, ..star.clone() });
            run.start(1, 0, sized(100_000));
            run.complete()[0]
        });
        assert_eq!((first == again, first != other), (true, differs), "{jitter}");
    }
}

#[test]
fn a_link_s_jitter_keeps_the_order_and_reorder_does_not() {
    for (keys, is_in_order) in [("jitter='200us'", true), ("reorder=0.05", false)] {
        let mut run = Run::new(&setup(&format!("{STAR}; {keys}"), "stack='rfc'; min_rto='1s'; max_window='100kB'"));
        run.start(1, 0, sized(1_000_000));
        run.complete();
        let counts = run.finish().packets.unwrap();
        assert_eq!((counts.drops, counts.retransmits < 3), (0, is_in_order), "{keys}: {counts:?}");
    }
}

#[test]
fn classic_ecn_keeps_a_queue_short_without_a_loss() {
    for stack in ["linux", "rfc"] {
        let mut run = Run::new(&setup(
            &format!("{STAR}; buffer='1MB'; ecn_threshold='50kB'"),
            &format!("stack='{stack}'; ecn=true"),
        ));
        (1..=4).for_each(|host| _ = run.start(host, 0, sized(10_000_000)));
        run.complete();
        let link = run.routes[0][1].index();
        let port = run.finish().links[link];
        assert!(port.drops == 0 && port.marks > 0 && port.mean_queue_bytes < 70e3, "{stack}: {port:?}");
    }
}

#[test]
fn bbr_fills_a_path_and_leaves_its_buffer_nearly_empty() {
    for stack in ["linux", "rfc"] {
        let racks = "kind='leaf-spine'; racks=2; hosts_per_rack=1; cores=1; rate='1Gbit/s'; uplink_rate='100Mbit/s'";
        let transport = format!("stack='{stack}'; congestion='bbr'");
        let mut run = Run::new(&setup(&format!("{racks}; delay='2.5ms'; buffer='2MB'"), &transport));
        run.start(0, 1, Load::Endless);
        run.run_until(Time::from_secs(25));
        assert_near(run.delivered()[0], 25.0 * 12.5e6 * 1448.0 / 1514.0, 0.04);
        let link = run.routes[0][1].index();
        let port = run.finish().links[link];
        // The path holds 250 kB.
        assert!(port.drops == 0 && port.mean_queue_bytes < 40e3, "{stack}: {port:?}");
    }
}

#[test]
fn a_change_of_capacity_reaches_the_packets_that_already_wait() {
    for setup in stars("host_buffer='1MB'", "") {
        let mut run = Run::new(&setup);
        run.start(1, 0, sized(10 * 1448));
        run.run_until(Time::from_secs_f64(2.5 * PACKET));
        run.fabric.set_capacity(run.routes[0][0], Rate::from_bits_per_sec(5e8)).unwrap();
        assert_near(run.complete()[0], (2.5 + 15.0 + 1.0) * PACKET + 20e-6, 1e-6);
    }
}

#[test]
fn a_cut_run_comes_to_rest_and_goes_on_when_mended() {
    for setup in stars("", "") {
        let mut run = Run::new(&setup);
        run.start(1, 0, sized(1_000_000));
        run.run_until(Time::from_millis(1));
        run.fabric.set_capacity(run.routes[0][1], Rate::ZERO).unwrap();
        run.run_until(Time::from_secs(1_000_000));
        run.fabric.set_capacity(run.routes[0][1], Rate::from_bits_per_sec(1e9)).unwrap();
        assert!(run.complete()[0] < 1_000_000.1);
        assert!(run.finish().packets.unwrap().timeouts < 12);
    }
}

#[test]
fn a_run_that_would_pass_the_limit_of_time_says_so() {
    let mut run = Run::new(&setup("kind='switch'; hosts=2; rate='1bit/s'", ""));
    run.start(1, 0, sized(10_000_000));
    let error =
        std::iter::repeat_with(|| run.fabric.advance(Time::NEVER, &mut Vec::new())).take(1000).find_map(Result::err);
    assert!(error.unwrap().to_string().contains("100 days"));
}

#[test]
fn a_lossy_link_loses_its_share_and_the_seed_says_which() {
    let lossy = setup(&format!("{STAR}; loss=0.05"), "");
    let drops = [1, 2].map(|seed| {
        let mut run = Run::new(&Setup { seed, ..lossy.clone() });
        run.start(1, 0, Load::Datagrams(Rate::from_bytes_per_sec(1448e4)));
        run.run_until(Time::from_secs(4));
        assert_near(run.delivered()[0], 4.0 * 1448e4 * 0.95 * 0.95, 0.01);
        run.finish().packets.unwrap().drops
    });
    assert_ne!(drops[0], drops[1]);
}

/// Jain's index over half a second, for a flow from each host whose link has one of `delays`, in microseconds.
fn fairness(delays: &[u32], transport: &str) -> f64 {
    let hosts: Vec<String> = (0..=delays.len()).map(|host| format!("h{host}")).collect();
    let link = |(host, delay)| format!("{{ between = ['{host}', 's'], delay = '{delay}us' }}");
    let links = hosts.iter().zip([&10].into_iter().chain(delays)).map(link).collect::<Vec<_>>().join(",");
    let topology = format!("kind='custom'; hosts={hosts:?}; routers=['s']; links=[{links}]");
    let mut run = Run::new(&setup(&format!("{topology}; rate='1Gbit/s'; ecn_threshold='30kB'"), transport));
    (1..hosts.len()).for_each(|host| _ = run.start(host, 0, Load::Endless));
    run.run_until(Time::from_millis(500));
    jain(&run.delivered())
}

const LIKE_PATHS: [&[u32]; 3] = [&[10; 2], &[13; 4], &[25; 8]];
const UNLIKE_PATHS: [&[u32]; 3] = [&[10, 13], &[10, 12, 14, 16], &[5, 5, 9, 9, 9, 20]];

#[test]
fn flows_do_not_lock_into_an_unfair_phase() {
    let equals = LIKE_PATHS
        .into_iter()
        .flat_map(|delays| ["stack='rfc'", "stack='rfc'; ack_every=1"].map(|keys| (delays, keys)));
    for (delays, keys) in
        equals.chain(LIKE_PATHS.into_iter().chain(UNLIKE_PATHS).map(|delays| (delays, "stack='linux'")))
    {
        for congestion in ["reno", "cubic", "dctcp"] {
            let jain = fairness(delays, &format!("congestion='{congestion}'; {keys}"));
            assert!(jain > 0.85, "{delays:?}, {congestion}, {keys}: {jain}");
        }
    }
}

#[test]
fn a_segment_s_time_of_jitter_ends_the_starving_that_exact_clocks_cause() {
    for delays in UNLIKE_PATHS {
        let [exact, noisy] =
            ["0s", "12us"].map(|jitter| fairness(delays, &format!("stack='rfc'; ack_every=1; jitter='{jitter}'")));
        assert!(exact < 0.6 && noisy > 0.75, "{delays:?}: {exact} and {noisy}");
    }
}

#[test]
fn what_packets_cannot_do_is_refused_by_key() {
    for (more, transport, key) in [
        ("", "congestion='vegas'", "transport.congestion"),
        ("", "header='39B'", "transport.header"),
        ("buffer='1513B'", "", "topology.buffer"),
        ("host_buffer='1kB'", "", "topology.host_buffer"),
    ] {
        let error = super::super::review(&setup(&format!("{STAR}; {more}"), transport)).unwrap_err();
        assert_eq!(error.key(), Some(key), "{error}");
    }
}

#[test]
fn a_link_s_jitter_does_not_lower_its_rate() {
    let link = "kind='switch'; hosts=2; rate='1Gbit/s'; buffer='1MB'; jitter='100us'";
    for transport in ["congestion='reno'", "stack='rfc'; congestion='reno'", "protocol='roce'"] {
        let mut run = Run::new(&setup(link, transport));
        run.start(0, 1, sized(20_000_000));
        assert_near(run.complete()[0], 20e6 * 1514.0 / 1448.0 / 125e6, 0.03);
    }
}
