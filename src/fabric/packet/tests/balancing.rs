//! Spraying, flowlets and adaptive routing.

use super::*;
use crate::model::{Error, LinkId, Rate};
use crate::transport::{Balancer, NextHops, NoSettings, Packet};

const FAT_TREE: &str = "kind='fat-tree'; k=6; rate='100Gbit/s'; delay='1us'";
const JUMBO: &str = "mss='4000B'; header='64B'";

/// The mean throughput of a permutation over the ideal, and the packets' counts.
fn permutation(topology: &str, transport: &str) -> (f64, crate::PacketCounts) {
    let mut run = Run::new(&setup(&format!("{FAT_TREE}; {topology}"), &format!("{JUMBO}; {transport}")));
    (0..54).for_each(|host| _ = run.start(host, (host * 25 + 27) % 54, Load::Endless));
    run.run_until(Time::from_micros(600));
    let share = run.delivered().iter().sum::<f64>() / 54.0 / (600e-6 * 12.5e9 * 4000.0 / 4064.0);
    (share, run.finish().packets.unwrap())
}

#[test]
fn spraying_and_adaptive_routing_fill_a_fat_tree_unless_reordering_counts_as_loss() {
    let roce = "protocol='roce'; congestion='none'; max_window='400kB'; min_rto='100us'";
    let selective = format!("{roce}; recovery='selective'");
    let (hashed, counts) = permutation("balance='ecmp'", &selective);
    assert!(hashed < 0.75 && counts.reordered == 0, "{hashed}, {counts:?}");
    for balance in ["balance='spray'", "balance='adaptive'"] {
        let (ndp, _) = permutation(&format!("{balance}; buffer='32512B'"), "protocol='ndp'; initial_window=50");
        let [(selective, counts), (go_back, wasteful)] = [&selective, roce].map(|keys| permutation(balance, keys));
        println!("{balance}: NDP {ndp:.3}, selective {selective:.3}, go-back-N {go_back:.3}, ECMP {hashed:.3}");
        assert!(ndp >= 0.9 && selective >= 0.9 && counts.reordered > 0, "{ndp}, {selective}, {counts:?}");
        assert!(
            go_back < 0.8 * selective && wasteful.drops == 0 && wasteful.retransmits > 0,
            "{go_back}, {wasteful:?}"
        );
    }
}

#[test]
fn flowlets_beat_ecmp_after_a_link_is_slowed() {
    let racks = "kind='leaf-spine'; racks=2; hosts_per_rack=8; cores=2; rate='1Gbit/s'; uplink_rate='4Gbit/s'";
    let [hashed, flowlets] = ["ecmp", "flowlet"].map(|balance| {
        let times = (1..=3).map(|seed| {
            let mut run = Run::new(&Setup { seed, ..setup(&format!("{racks}; balance='{balance}'"), "") });
            let uplink = run.topology.find_link("tor0", "core0").unwrap();
            (0..8).for_each(|host| _ = run.start(host, 8 + host, sized(5_000_000)));
            run.run_until(Time::from_millis(5));
            run.fabric.set_capacity(uplink, Rate::from_bits_per_sec(2e8)).unwrap();
            run.complete().iter().sum::<f64>() / 8.0
        });
        times.sum::<f64>() / 3.0
    });
    println!("mean time: ECMP {hashed:.3} s, flowlets {flowlets:.3} s");
    assert!(flowlets < 0.7 * hashed, "{flowlets} s against {hashed} s");
}

#[test]
fn sprayed_packets_use_every_parallel_cable_and_leave_one_that_fails() {
    let racks = "kind='leaf-spine'; racks=2; hosts_per_rack=1; cores=2; parallel=2; rate='10Gbit/s'; balance='spray'";
    let mut run = Run::new(&setup(racks, ""));
    let uplinks = Vec::from_iter(run.topology.uplinks(crate::RackId::new(0)));
    let carried =
        |run: &mut Run| Vec::from_iter(uplinks.iter().map(|&link| run.fabric.bytes_on(link).unwrap().as_f64()));
    run.start(0, 1, Load::Datagrams(Rate::from_bytes_per_sec(1448e5)));
    run.run_until(Time::from_millis(12));
    let before = carried(&mut run);
    before.iter().for_each(|&bytes| assert_near(bytes, 300.0 * 1514.0, 0.01));
    // With both of its cables to the other rack gone, core0 is no way there.
    for link in run.topology.find_links("core0", "tor1").unwrap().into_iter().chain([uplinks[3]]) {
        run.fabric.set_capacity(link, Rate::ZERO).unwrap();
    }
    run.run_until(Time::from_millis(24));
    let since = Vec::from_iter(carried(&mut run).iter().zip(before).map(|(now, then)| ((now - then) / 1514e2).round()));
    assert_eq!(since, [0.0, 0.0, 12.0, 0.0]);
    assert!(run.finish().packets.unwrap().drops <= 2);
}

/// Takes the next hop at a fixed position.
struct Always(usize);

impl Balancer for Always {
    fn choose(&mut self, _: &Packet, next_hops: &NextHops) -> usize {
        assert!(self.0 < 100, "a balancer's own fault, among {} next hops", next_hops.count());
        self.0
    }
}

fn with_always(position: usize, threads: usize) -> Result<(Run, LinkId), Error> {
    let mut setup = setup(&format!("{FAT_TREE}; balance='spray'"), "");
    setup.congestion.add_balancer("spray", "", move |_: &NoSettings, _| Ok(Always(position)));
    let mut run = Run::in_parts(&setup, threads);
    (0..27).for_each(|host| _ = run.start(host, host + 27, sized(100_000)));
    while run.ended.len() < 27 {
        run.now = run.fabric.advance(Time::NEVER, &mut run.ended)?;
    }
    Ok((run, setup.topology.find_link("agg2", "core8")?))
}

#[test]
fn a_balancer_s_choice_is_followed_and_a_bad_one_or_a_panic_ends_the_run_on_any_thread() {
    let (mut run, last_uplink) = with_always(2, 1).unwrap();
    assert!(run.fabric.bytes_on(last_uplink).unwrap().count() >= 9 * 100_000);
    for threads in [1, 3] {
        for (position, words) in [(3, "the balancer `spray` chose next hop 3 of 3"), (100, "a balancer's own fault")] {
            let error = with_always(position, threads).err().unwrap().to_string();
            assert!(error.contains(words), "{error}");
        }
    }
}
