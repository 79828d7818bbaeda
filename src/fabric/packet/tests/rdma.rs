//! RoCE, shared buffers, pauses and RED.

use proptest::prelude::*;

use super::*;
use crate::model::{LinkId, Rate};

const LOSSLESS: &str = "rate='100Gbit/s'; delay='1us'; pfc=true";
const MARKS: &str = "ecn={min='400kB', max='1600kB', probability=0.2}";
const ROCE: &str = "protocol='roce'; mss='1000B'; header='48B'";
/// HPCC's simulator ends a flow at its last ACK.
const LAST_ACK_US: f64 = 2.01;

/// One of its answers, on one switch.
#[derive(Debug, serde::Deserialize)]
struct Row {
    congestion: String,
    senders: usize,
    bytes: u64,
    shared_buffer: String,
    mean_us: f64,
    last_us: f64,
    #[serde(rename = "peak_queue_kB")]
    peak_queue_kb: Option<f64>,
    pauses: u64,
}

/// The mean and the last time in microseconds, the peak queue in kB, and the pauses.
fn incast(row: &Row, seed: u64) -> [f64; 4] {
    let topology = format!("kind='switch'; hosts=17; {LOSSLESS}; {MARKS}; shared_buffer='{}'", row.shared_buffer);
    let mut run = Run::new(&Setup { seed, ..setup(&topology, &format!("{ROCE}; congestion='{}'", row.congestion)) });
    (1..=row.senders).for_each(|host| _ = run.start(host, 0, sized(row.bytes)));
    let times: Vec<f64> = run.complete().iter().map(|end| end * 1e6 + LAST_ACK_US).collect();
    let report = run.finish();
    let (counts, peak) = (report.packets.unwrap(), report.links.iter().map(|link| link.max_queue).max().unwrap());
    assert_eq!((counts.drops, counts.retransmits), (0, 0), "{row:?}");
    let mean = times.iter().sum::<f64>() / times.len() as f64;
    [mean, times.into_iter().fold(0.0, f64::max), peak.as_f64() / 1e3, counts.pauses as f64]
}

#[test]
fn incasts_agree_with_hpcc_s_simulator() {
    let mut table = csv::Reader::from_reader(&include_bytes!("../../../../tests/cases/rdma/hpcc.csv")[..]);
    let mut misses = Vec::new();
    for row in table.deserialize::<Row>().map(Result::unwrap) {
        let runs = [1, 2, 3].map(|seed| incast(&row, seed));
        let [mean, last, peak, pauses] =
            [0, 1, 2, 3].map(|column| runs.iter().map(|run| run[column]).sum::<f64>() / 3.0);
        let errors = [mean / row.mean_us, last / row.last_us, row.peak_queue_kb.map_or(1.0, |theirs| peak / theirs)];
        let errors = errors.map(|ratio| ratio - 1.0);
        let tolerances = match row.congestion.as_str() {
            _ if row.senders == 1 => [0.02; 3],
            "hpcc" => [0.08, 0.03, 0.3],
            "dcqcn" => [0.1, 0.1, 0.3],
            _ => [0.3; 3],
        };
        println!("{row:?}: mean, last and queue {errors:+.3?}, {pauses:.0} pauses");
        let is_near = errors.iter().zip(tolerances).all(|(error, most)| error.abs() <= most);
        misses.extend((!is_near || (pauses > 0.0) != (row.pauses > 0)).then_some(row));
    }
    assert!(misses.is_empty(), "{misses:#?}");
}

/// The size and the slowdown of each flow of websearch600.txt. HPCC's simulator ends a flow at its last ACK, which waits in
/// the queues of the way back, so here a packet of that size goes back when a flow has ended.
fn web_search(congestion: &str) -> Vec<(f64, f64)> {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases/rdma/leafspine.txt");
    let topology = format!("kind='hpcc'; path='{path}'; pfc=true; shared_buffer='32MiB'; {MARKS}");
    let mut run = Run::new(&setup(&topology, &format!("{ROCE}; congestion='{congestion}'")));
    let lines = include_str!("../../../../tests/cases/rdma/websearch600.txt").lines().skip(1);
    let mut arrivals =
        lines.map(|line| Vec::from_iter(line.split(' ').map(|word| word.parse::<f64>().unwrap()))).peekable();
    // By flow: the line of the file, and whether it stands for the last ACK.
    let (mut flows, mut slowdowns) = (Vec::new(), Vec::new());
    while slowdowns.len() < 600 {
        run.step(arrivals.peek().map_or(Time::NEVER, |line| Time::from_secs_f64(line[5])));
        while let Some(line) = arrivals.next_if(|line| Time::from_secs_f64(line[5]) <= run.now) {
            run.start(line[0] as usize, line[1] as usize, sized(line[4] as u64));
            flows.push((line, false));
        }
        for end in std::mem::take(&mut run.ended) {
            let (line, is_ack) = flows[end.flow.index()].clone();
            if is_ack {
                let ideal = 2e-6 * run.routes[end.flow.index()].len() as f64 + line[4] * 1.048 / 12.5e9;
                slowdowns.push((line[4], (end.at.secs() - line[5]) / ideal));
            } else {
                run.start(line[1] as usize, line[0] as usize, sized(12));
                flows.push((line, true));
            }
        }
    }
    slowdowns
}

#[test]
fn slowdowns_of_web_search_agree_with_hpcc_s_simulator() {
    // Its lowest and highest median and 95th percentile, for flows under 100 kB and over 1 MB.
    let references = [
        ("dcqcn", [[(3.8, 4.9), (29.0, 39.0)], [(5.0, 5.2), (11.5, 12.0)]]),
        ("hpcc", [[(1.45, 1.45), (2.57, 2.57)], [(4.66, 4.66), (12.5, 12.5)]]),
    ];
    let mut misses = Vec::new();
    for (congestion, by_size) in references {
        let flows = web_search(congestion);
        for (sizes, ranges) in [0.0..1e5, 1e6..f64::INFINITY].into_iter().zip(by_size) {
            let mut slowdowns = Vec::from_iter(flows.iter().filter(|flow| sizes.contains(&flow.0)).map(|flow| flow.1));
            slowdowns.sort_by(f64::total_cmp);
            for (percent, (low, high)) in [50, 95].into_iter().zip(ranges) {
                let ours = slowdowns[slowdowns.len() * percent / 100];
                let line = format!("{congestion}, {sizes:?} B, {percent}%: {ours:.2}, against {low} to {high}");
                println!("{line}");
                misses.extend((!(0.75 * low..=1.25 * high).contains(&ours)).then_some(line));
            }
        }
    }
    assert!(misses.is_empty(), "{misses:#?}");
}

#[test]
fn swift_holds_an_incast_at_its_target_delay_and_shares_evenly() {
    let topology = format!("kind='switch'; hosts=9; {LOSSLESS}; shared_buffer='32MiB'");
    let mut run = Run::new(&setup(&topology, &format!("{ROCE}; congestion='swift'; swift.flow_scaling='0s'")));
    (1..9).for_each(|host| _ = run.start(host, 0, Load::Endless));
    run.run_until(Time::from_millis(5));
    let (delivered, last_link) = (run.delivered(), run.routes[0][1]);
    assert_near(delivered.iter().sum(), 12.5e9 * 0.005 / 1.048, 0.02);
    assert!(jain(&delivered) > 0.95, "{delivered:?}");
    // The target is 5 us of queue.
    assert_near(run.finish().links[last_link.index()].mean_queue_bytes, 62_500.0, 0.25);
}

#[test]
fn pauses_slow_a_flow_that_only_shares_a_link_with_an_incast() {
    let victim_time = |incast: &[usize], congestion: &str| {
        let racks = format!("kind='leaf-spine'; racks=2; hosts_per_rack=8; cores=1; {LOSSLESS}; shared_buffer='1MB'");
        let mut run = Run::new(&setup(&racks, &format!("{ROCE}; congestion='{congestion}'")));
        incast.iter().for_each(|&host| _ = run.start(host, 8, Load::Endless));
        run.start(1, 9, sized(5_000_000));
        while run.ended.is_empty() {
            run.step(Time::NEVER);
        }
        let (time, uplink) = (run.now, run.routes[incast.len()][1]);
        (time.secs(), run.finish().links[uplink.index()].paused)
    };
    let incast = [0, 10, 11, 12, 13, 14, 15];
    let [(alone, _), (paused, paused_for), (controlled, never)] =
        [victim_time(&[], "none"), victim_time(&incast, "none"), victim_time(&incast, "hpcc")];
    // h0 gets a seventh of h8's link, and the victim is paused along with it.
    assert!(paused > 5.0 * alone && paused_for.secs() > paused / 2.0, "{paused} s against {alone} s");
    assert!(controlled < 2.0 * alone && never.secs() < controlled / 10.0, "{controlled} s against {alone} s");
}

#[test]
fn a_deadlock_ends_the_run_and_names_its_cycle() {
    let cables = (0..5).map(|n| format!("{{between=['h{n}','s{n}']}}, {{between=['s{n}','s{}']}}", (n + 1) % 5));
    let ring = format!(
        "kind='custom'; hosts=['h0','h1','h2','h3','h4']; routers=['s0','s1','s2','s3','s4']; links=[{}]
         {LOSSLESS}; shared_buffer='300kB'",
        Vec::from_iter(cables).join(", ")
    );
    let setup = setup(&ring, &format!("{ROCE}; congestion='none'"));
    for mut run in [Run::new(&setup), Run::in_parts(&setup, 2)] {
        (0..5).for_each(|host| _ = run.start(host, (host + 2) % 5, sized(100_000_000)));
        let error = (0..100).find_map(|_| run.fabric.advance(Time::NEVER, &mut run.ended).err()).unwrap().to_string();
        assert!(error.contains("deadlock") && error.contains("s0->s1, s1->s2, s2->s3, s3->s4, s4->s0"), "{error}");
    }
}

/// The size of pool that the refusal of one of a byte asks for.
fn least_pool(network: &str, transport: &str, uses_classes: bool) -> u64 {
    let tiny = Setup { uses_classes, ..setup(&format!("{network}; shared_buffer='1B'"), transport) };
    let error = super::super::review(&tiny).unwrap_err();
    assert_eq!(error.key(), Some("topology.shared_buffer"));
    error.to_string().split("at least ").nth(1).unwrap().split('B').next().unwrap().parse().unwrap()
}

#[test]
fn a_pool_too_small_for_its_headroom_is_refused_with_the_size_that_would_do() {
    let network = format!("kind='switch'; hosts=17; {LOSSLESS}");
    let least = least_pool(&network, ROCE, false);
    assert_eq!(least, 17 * (37_500 + 4096 + 1048));
    let review = |size: u64| super::super::review(&setup(&format!("{network}; shared_buffer='{size}B'"), ROCE));
    assert!(review(least).is_ok() && review(least - 1).is_err());
}

#[test]
fn queues_of_a_lossy_pool_stop_at_their_dynamic_threshold() {
    for receivers in [1, 3] {
        let switch = "kind='switch'; hosts=9; rate='10Gbit/s'; shared_buffer='1MB'; buffer_alpha=2";
        let mut run = Run::new(&setup(switch, ""));
        let flood = Load::Datagrams(Rate::from_bits_per_sec(9e9));
        (0..2 * receivers).for_each(|flow| _ = run.start(3 + flow, flow / 2, flood));
        run.run_until(Time::from_millis(5));
        let mut queues = [Bytes::ZERO; 18];
        run.fabric.queue_bytes(&mut queues).unwrap();
        assert_near(queues[run.routes[0][1].index()].as_f64(), 2e6 / (1.0 + 2.0 * receivers as f64), 0.02);
    }
}

#[test]
fn go_back_n_pays_for_loss_and_reordering_and_selective_recovery_does_not() {
    for fault in ["loss=0.005", "reorder=0.005"] {
        let [go_back, selective] = ["go-back-n", "selective"].map(|recovery| {
            let transport = format!("{ROCE}; congestion='none'; recovery='{recovery}'; min_rto='100us'");
            let mut run = Run::new(&setup(&format!("kind='switch'; hosts=2; rate='100Gbit/s'; {fault}"), &transport));
            run.start(0, 1, sized(20_000_000));
            20e6 * 1.048 / 12.5e9 / run.complete()[0]
        });
        assert!(go_back < 0.5 && selective > 0.85, "{fault}: {go_back} and {selective} of the line rate");
    }
}

proptest! {
    #[test]
    fn with_pfc_nothing_is_dropped(
        (racks, cores, hosts_per_rack) in (1..4usize, 1..3, 2..5usize),
        (rate, uplink_rate, delay_ns) in (1..100, 1..400, prop_oneof![Just(0), 0..200, 0..20_000]),
        (alpha, spare) in (0.01..8.0, prop_oneof![Just(0), 0..300_000u64]),
        keys in prop::sample::select(vec!["", "queue='fair'", "jitter='3us'", "reorder=0.01", MARKS]),
        balance in prop::sample::select(vec!["ecmp", "ecmp", "spray", "adaptive"]),
        transport in prop::sample::select(vec![
            "protocol='roce'", "protocol='roce'; congestion='none'; mss='9kB'", "protocol='roce'; congestion='hpcc'",
            "protocol='roce'; congestion='none'; recovery='selective'", "congestion='cubic'", "stack='rfc'",
            "protocol='ndp'",
        ]),
        (uses_classes, is_in_parts) in any::<(bool, bool)>(),
        flows in prop::collection::vec((0..12usize, 0..2usize, 1..400_000u64, 0..3usize, 0..30u64), 1..12),
        (slowed, share) in (any::<prop::sample::Index>(), 0.05..1.0),
    ) {
        let network = format!(
            "kind='leaf-spine'; racks={racks}; cores={cores}; hosts_per_rack={hosts_per_rack}; rate='{rate}Gbit/s'; {keys}
             uplink_rate='{uplink_rate}Gbit/s'; delay='{delay_ns}ns'; pfc=true; buffer_alpha={alpha:?}; balance='{balance}'"
        );
        let size = least_pool(&network, transport, uses_classes) + spare;
        let setup = Setup { uses_classes, ..setup(&format!("{network}; shared_buffer='{size}B'"), transport) };
        let (mut run, hosts) = (if is_in_parts { Run::in_parts(&setup, 1) } else { Run::new(&setup) }, racks * hosts_per_rack);
        let slowed = LinkId::new(slowed.index(setup.topology.links().len()));
        for (from, to, bytes, class, wait) in flows {
            let flow = run.start((to + 1 + from % (hosts - 1)) % hosts, to, sized(bytes));
            run.fabric.steer(&[(flow, Treatment::UNLIMITED.in_class(class * usize::from(uses_classes)))]).unwrap();
            run.run_until(run.now + Time::from_micros(wait));
        }
        run.fabric.set_capacity(slowed, setup.topology.link(slowed).rate * share).unwrap();
        run.complete();
        prop_assert_eq!(run.finish().packets.unwrap().drops, 0);
    }
}
