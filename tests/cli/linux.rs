//! Packet mode against times that the testbed measured on Linux 7.3. `scripts/linux_agreement.py` measures them afresh.

use crate::support::{Sandbox, assert_near, case};

/// The size and the completion time in milliseconds of every flow of a case, over seeds from 1.
fn flows(name: &str, seeds: u32) -> Vec<(f64, f64)> {
    let sandbox = Sandbox::new();
    let of_seed = |seed| {
        sandbox.ok(&["run", &case(&format!("linux/{name}.toml")), "--set", &format!("seed={seed}"), "--out", "out"]);
        Vec::from_iter(sandbox.rows("out/flows.csv").iter().map(|row| (row.number("bytes"), row.number("fct_s") * 1e3)))
    };
    (1..=seeds).flat_map(of_seed).collect()
}

fn mean(flows: &[(f64, f64)], sizes: std::ops::Range<f64>) -> f64 {
    let times = Vec::from_iter(flows.iter().filter(|(size, _)| sizes.contains(size)).map(|&(_, time)| time));
    times.iter().sum::<f64>() / times.len() as f64
}

const ANY: std::ops::Range<f64> = 0.0..f64::INFINITY;

#[test]
fn a_lost_first_window_costs_min_rto_and_not_a_second() {
    assert_near(mean(&flows("first-window", 12), ANY), 283.0, 0.25);
}

#[test]
fn a_lost_message_costs_one_timeout_in_whole_ticks() {
    let mut times = Vec::from_iter(flows("lossy-rpc", 3).into_iter().map(|(_, time)| time));
    times.sort_by(f64::total_cmp);
    assert_near(times[times.len() * 99 / 100], 208.0, 0.1);
}

#[test]
fn probes_save_only_some_lost_tails() {
    assert_near(mean(&flows("lossy-tails", 3), ANY), 17.6, 0.25);
}

#[test]
fn slow_start_doubles_on_a_long_path() {
    let flows = flows("long-path", 1);
    assert_near(mean(&flows, 0.0..2e5), 102.0, 0.05);
    assert_near(mean(&flows, 2e5..2e6), 265.0, 0.05);
}

#[test]
fn flows_of_all_sizes_share_fifo_queues() {
    let flows = flows("mixed-fifo", 6);
    for (sizes, measured, tolerance) in [(1e4..1e5, 11.7, 0.1), (1e5..1e6, 56.9, 0.06), (1e6..ANY.end, 468.0, 0.05)] {
        assert_near(mean(&flows, sizes), measured, tolerance);
    }
}
