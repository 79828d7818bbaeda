//! A network in parts.

use super::*;

const FAT_TREE: &str = "kind='fat-tree'; k=4; rate='1Gbit/s'; delay='3us'";

#[test]
fn parts_keep_a_flow_s_exact_time_and_report_it_within_a_window() {
    for transport in ["", "protocol='roce'; congestion='hpcc'", "protocol='ndp'"] {
        let setup = setup(FAT_TREE, transport);
        let [whole, in_parts] = [Run::new(&setup), Run::in_parts(&setup, 2)].map(|mut run| {
            run.run_until(Time::from_picos(7_654_321));
            run.start(0, 15, sized(5 * 1448));
            run.complete();
            (run.ended[0].at, run.now)
        });
        assert!(whole.0 == in_parts.0 && whole.1 == whole.0, "{transport}: {whole:?} and {in_parts:?}");
        assert!(in_parts.1 > in_parts.0 && in_parts.1 - in_parts.0 <= Time::from_micros(3), "{in_parts:?}");
    }
}

#[test]
fn parts_carry_as_much_as_the_whole() {
    let setup = setup(FAT_TREE, "stack='rfc'");
    let [whole, in_parts] = [Run::new(&setup), Run::in_parts(&setup, 2)].map(|mut run| {
        (0..16).for_each(|host| _ = run.start(host, (host + 5) % 16, Load::Endless));
        run.run_until(Time::from_millis(100));
        run.delivered().iter().sum::<f64>()
    });
    assert_near(in_parts, whole, 0.03);
}

#[test]
fn any_number_of_threads_gives_the_same_run_when_every_round_is_shared() {
    let lossless = "shared_buffer='1MB'; buffer_alpha=0.01; pfc=true; balance='adaptive'";
    for (ports, transport) in
        [("buffer='20kB'; loss=0.001", ""), (lossless, "protocol='roce'; congestion='hpcc'; recovery='selective'")]
    {
        let setup = setup(&format!("kind='fat-tree'; k=8; rate='10Gbit/s'; delay='4us'; {ports}"), transport);
        let [alone, others @ ..] = [1, 2, 3, 8].map(|threads| {
            let mut run = Run::in_parts(&setup, threads);
            (0..128).for_each(|host| _ = run.start(host, (host * 7 + 17) % 128, sized(10_000 + 500 * host as u64)));
            run.run_until(Time::from_micros(300));
            (run.ended.clone(), run.finish())
        });
        assert!(alone.0.len() > 10 && others.iter().all(|other| *other == alone), "{ports}");
    }
}
