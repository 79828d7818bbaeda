//! Trimming and pulls.

use super::*;

const SWITCH: &str = "kind='switch'; rate='10Gbit/s'; delay='1us'";
const NDP: &str = "protocol='ndp'; mss='4000B'; header='64B'; initial_window=12";
/// A full packet's time on the wire.
const PACKET: f64 = 4064.0 * 8e-10;

#[test]
fn an_incast_is_trimmed_in_its_first_window_alone_and_then_shares_the_link_evenly() {
    for keys in ["buffer='32512B'", "buffer='32512B'; queue='fair'", "shared_buffer='400kB'"] {
        let mut run = Run::new(&setup(&format!("{SWITCH}; hosts=21; {keys}"), NDP));
        (1..=20).for_each(|host| _ = run.start(host, 0, sized(250 * 4000)));
        let times = run.complete();
        let counts = run.finish().packets.unwrap();
        assert_eq!((counts.drops, counts.timeouts, counts.retransmits), (0, 0, counts.trims), "{keys}");
        assert!((10 * 12..=20 * 12).contains(&counts.trims), "{keys}: {counts:?}");
        times.into_iter().for_each(|time| assert_near(time, 20.0 * 250.0 * PACKET / 0.99, 0.04));
    }
}

#[test]
fn a_lone_flow_runs_at_the_pace_of_the_pulls_and_follows_a_slowed_link() {
    let mut run = Run::new(&setup(&format!("{SWITCH}; hosts=2; buffer='32512B'"), NDP));
    run.start(1, 0, Load::Endless);
    run.run_until(Time::from_millis(10));
    let before = run.delivered()[0];
    assert_near(before, 0.99 * 0.01 / PACKET * 4000.0, 0.005);
    run.fabric.set_capacity(run.routes[0][1], crate::Rate::from_bits_per_sec(1e9)).unwrap();
    run.run_until(Time::from_millis(110));
    assert_near(run.delivered()[0] - before, before, 0.01);
    assert!(run.finish().packets.unwrap().trims < 24);
}

#[test]
fn headers_that_overflow_their_own_queue_are_mended_by_timeouts() {
    let mut run = Run::new(&setup(&format!("{SWITCH}; hosts=301; buffer='4064B'"), NDP));
    (1..=300).for_each(|host| _ = run.start(host, 0, sized(15 * 4000)));
    run.complete();
    let counts = run.finish().packets.unwrap();
    assert!(counts.drops > 0 && counts.timeouts > 0, "{counts:?}");
    assert_eq!(counts.delivered, 300 * 15);
}
