//! Coflow schedulers and placers.

use std::collections::{BTreeMap, BTreeSet};

use rackem::policy::{NoSettings, Plan, Registry, Scheduler, View};
use rackem::{Loader, Run, Treatment};
use rand::{RngExt, SeedableRng};

use crate::support::{Row, Sandbox, assert_near, case, facebook_trace, number, rows};

const SCHEDULERS: [&str; 8] = ["fair", "varys", "aalo", "sincronia", "fifo", "scf", "ncf", "lcf"];
const PLACERS: [&str; 4] = ["random", "2d", "neat", "least-delay"];

/// A megabyte takes a second.
const SLOW: &str = "mode = 'flow'\ntransport.header = '0B'\n";
const SWITCH: &str = "topology = { kind = 'switch', hosts = 12, rate = '1MB/s', delay = '0s' }\n";
const RACKS: &str =
    "topology = { kind = 'leaf-spine', racks = 3, hosts_per_rack = 4, cores = 1, rate = '1MB/s', delay = '0s' }\n";
const GENERATED: &str =
    "workload.w = { kind = 'coflows', load = 0.2, count = 40, width = 12, size = '600kB', skew = 1.0 }";

/// `flows` are rows of `src,dst,bytes,start_s,coflow,weight`, with `;` between them.
fn listed(topology: &str, flows: &str) -> Sandbox {
    let sandbox = Sandbox::with_scenario(&format!("{SLOW}{topology}workload.w = {{ kind = 'flows', path = 'f.csv' }}"));
    sandbox.write("f.csv", &format!("src,dst,bytes,start_s,coflow,weight\n{}\n", flows.replace("; ", "\n")));
    sandbox
}

fn run(sandbox: &Sandbox, scenario: &str, settings: &[&str]) -> serde_json::Value {
    let sets = settings.iter().flat_map(|&setting| ["--set", setting]);
    sandbox.json(&["run", scenario, "--out", "out"].into_iter().chain(sets).collect::<Vec<_>>())
}

fn mean(sandbox: &Sandbox, scenario: &str, settings: &[&str]) -> f64 {
    number(&run(sandbox, scenario, settings), "coflows.mean_s")
}

fn coflows(sandbox: &Sandbox, settings: &[&str]) -> BTreeMap<String, Row> {
    run(sandbox, "scenario.toml", settings);
    sandbox.rows("out/coflows.csv").into_iter().map(|row| (row["id"].to_owned(), row)).collect()
}

/// When each coflow ends, in the order of their names, to the millisecond.
fn ends(sandbox: &Sandbox, settings: &[&str]) -> Vec<f64> {
    coflows(sandbox, settings).values().map(|row| (row.number("end_s") * 1e3).round() / 1e3).collect()
}

#[test]
fn small_traces_match_the_reference_coflow_by_coflow() {
    let sandbox = Sandbox::new();
    for trace in ["batch", "broadcast", "incast", "same-port"] {
        for scheduler in ["fair", "varys", "aalo"] {
            let path = format!("workload.trace.path={}", case(&format!("coflows/{trace}.txt")));
            let settings = [&path, &format!("policy.scheduler={scheduler}"), "policy.aalo.demote=at-reschedule"];
            run(&sandbox, &case("coflows/switch.toml"), &settings);
            let (found, expected) =
                (sandbox.rows("out/coflows.csv"), rows(case(&format!("coflows/{trace}.expected.csv"))));
            assert_eq!(found.len(), expected.len());
            for (found, expected) in found.iter().zip(&expected) {
                assert_near(found.number("cct_s"), expected.number(&format!("{scheduler}_s")), 1e-5);
            }
        }
    }
}

#[test]
#[cfg_attr(not(public_data), ignore = "RACKEM_DATA is not set")]
fn the_whole_facebook_trace_matches_the_reference_under_varys() {
    let trace = facebook_trace();
    let arguments = ["run", &case("coflows/switch.toml"), "--set", &trace, "--set", "policy.scheduler=varys"];
    let summary = Sandbox::new().json(&arguments);
    assert_near(number(&summary, "coflows.mean_s"), 23.19, 0.01);
    assert_near(number(&summary, "coflows.bound_mean_s"), 14.63, 0.001);
}

#[test]
fn each_scheduler_serves_its_own_favourite_first() {
    // All want h0's link first. `a` is the earliest, and `b` to `e` each the least by one measure.
    let sandbox = listed(
        SWITCH,
        "0,1,9e6,0,a,1; 2,3,9e6,0,a,1; \
         0,1,3e6,0,b,1; 2,3,3e6,0,b,1; 4,5,3e6,0,b,1; \
         0,1,2e6,0,c,1; 0,2,2e6,0,c,1; 0,3,2e6,0,c,1; \
         0,1,8e6,0,d,1; \
         0,1,4e6,0,e,1; 2,3,1e6,0,e,1",
    );
    for (scheduler, first, alone) in
        [("fifo", 0, 9.0), ("varys", 1, 3.0), ("scf", 2, 6.0), ("ncf", 3, 8.0), ("lcf", 4, 4.0)]
    {
        assert_eq!(ends(&sandbox, &[&format!("policy.scheduler={scheduler}")])[first], alone, "{scheduler}");
    }
}

#[test]
fn madd_holds_up_a_whole_coflow_behind_one_full_link() {
    // While `a` fills h0, `b` either keeps half of h2's link from `c` or leaves all of it.
    let sandbox = listed(SWITCH, "0,1,2e6,0,a,1; 0,4,4e6,0,b,1; 2,5,2e6,0,b,1; 2,3,10e6,0,c,1");
    let c_by_second_two = |allocation: &str| {
        run(
            &sandbox,
            "scenario.toml",
            &["policy.scheduler=varys", &format!("policy.varys.allocation={allocation}"), "duration=2s"],
        );
        sandbox.rows("out/flows.csv")[3].number("delivered_bytes")
    };
    assert_eq!((c_by_second_two("per-path"), c_by_second_two("madd")), (1e6, 2e6));
}

#[test]
fn freed_capacity_waits_for_the_next_run() {
    // `a` leaves h2's link after a second, and `b` has a flow that keeps moving meanwhile.
    let sandbox = listed(SWITCH, "0,1,8e6,0,a,1; 2,3,1e6,0,a,1; 2,4,9e6,0,b,1; 5,6,9e6,0,b,1");
    let end_of_b = |setting| ends(&sandbox, &["policy.scheduler=aalo", "policy.aalo.demote=at-reschedule", setting])[1];
    assert_eq!(end_of_b("policy.reschedule=coflow"), 17.0);
    assert_eq!(end_of_b("policy.reschedule=flow"), 10.0);
    assert_eq!(end_of_b("policy.interval=1.5s"), 10.5);
}

#[test]
fn a_coflow_left_with_only_paused_flows_on_idle_links_is_not_kept_waiting() {
    // `a` leaves h2's link after one second, and the moving flow of `b` ends after two.
    let sandbox = listed(SWITCH, "0,1,8e6,0,a,1; 2,3,1e6,0,a,1; 2,4,5e6,0,b,1; 5,6,2e6,0,b,1");
    assert_eq!(ends(&sandbox, &["policy.scheduler=aalo"]), [8.0, 7.0]);
}

#[test]
fn aalo_demotes_at_a_threshold_or_at_the_next_run() {
    let sandbox = listed(SWITCH, "0,1,30e6,0,a,1; 0,2,5e6,1,b,1");
    assert_eq!(ends(&sandbox, &["policy.scheduler=aalo"]), [35.0, 15.0]);
    assert_eq!(ends(&sandbox, &["policy.scheduler=aalo", "policy.aalo.demote=at-reschedule"]), [30.0, 35.0]);
}

#[test]
fn weights_count_in_sincronia_and_in_the_mean() {
    let sandbox = listed(SWITCH, "0,1,2e6,0,a,1; 0,2,4e6,0,b,3");
    assert_eq!(ends(&sandbox, &["policy.scheduler=sincronia"]), [6.0, 4.0]);
    assert_near(mean(&sandbox, "scenario.toml", &["policy.scheduler=sincronia"]), (6.0 + 3.0 * 4.0) / 4.0, 1e-9);
}

#[test]
fn size_error_misleads_only_policies_that_use_sizes() {
    let sandbox = Sandbox::with_scenario(&format!("{SLOW}{RACKS}{GENERATED}"));
    for (policy, is_misled) in
        [("policy.scheduler=varys", true), ("policy.placer=2d", true), ("policy.scheduler=aalo", false)]
    {
        assert_eq!(
            ends(&sandbox, &[policy]) != ends(&sandbox, &[policy, "policy.size_error=0.9"]),
            is_misled,
            "{policy}"
        );
    }
    assert!(sandbox.refused(&["run", "scenario.toml", "--set", "policy.size_error=2"]).contains("policy.size_error"));
}

#[test]
fn the_bottleneck_is_the_link_that_held_a_coflow_up() {
    // `a` has most to send from h0, but `b` crowds the uplink that its smaller flow needs.
    let sandbox = listed(RACKS, "0,1,3e6,0,a,1; 0,2,1e6,0,a,1; 3,4,3e6,0,a,1; 1,8,9e6,0,b,1; 2,9,9e6,0,b,1");
    assert_eq!(&coflows(&sandbox, &[])["a"]["bottleneck"], "tor0->core0");
    let first = &coflows(&sandbox, &["policy.scheduler=varys"])["a"];
    assert_eq!((&first["bottleneck"], first.number("bound_s")), ("h0->tor0", 4.0));
}

#[test]
fn placers_keep_endpoints_apart_and_least_delay_does_best_on_racks() {
    let sandbox = Sandbox::with_scenario(&format!("{SLOW}{RACKS}{GENERATED}"));
    let means = PLACERS.map(|placer| {
        let mean = mean(&sandbox, "scenario.toml", &["policy.scheduler=varys", &format!("policy.placer={placer}")]);
        let flows = sandbox.rows("out/flows.csv");
        for coflow in flows.chunk_by(|a, b| a["coflow"] == b["coflow"]) {
            let hosts = |column| coflow.iter().map(|flow| &flow[column]).collect::<BTreeSet<_>>();
            let (senders, receivers) = (hosts("src"), hosts("dst"));
            let pairs: BTreeSet<_> = coflow.iter().map(|flow| (&flow["src"], &flow["dst"])).collect();
            assert_eq!(pairs.len(), coflow.len(), "{placer}");
            assert!(senders.len() + receivers.len() > 12 || senders.is_disjoint(&receivers), "{placer}");
        }
        mean
    });
    assert!(means[..3].iter().all(|&other| means[3] < 0.9 * other), "{means:?}");
}

#[test]
fn placers_avoid_busy_hosts_and_least_delay_avoids_uplinks() {
    let sandbox = listed(RACKS, "0,1,50e6,0,a,1; 0,4,1e6,1,b,1; 0,5,1e6,1,b,1; 1,4,1e6,1,b,1; 1,5,1e6,1,b,1");
    assert_eq!(ends(&sandbox, &["policy.placer=least-delay"]), [50.0, 3.0]);
    for placer in ["policy.placer=2d", "policy.placer=neat"] {
        assert_eq!(ends(&sandbox, &[placer, "topology.uplink_rate=9MB/s"]), [50.0, 3.0], "{placer}");
    }
}

#[test]
fn packets_agree_with_flows_on_a_contended_network() {
    let means = |mode: &str| {
        ["fair", "varys", "aalo"].map(|scheduler| {
            let settings = [format!("mode={mode}"), format!("policy.scheduler={scheduler}")];
            mean(&Sandbox::new(), &case("coflows/contended.toml"), &[&settings[0], &settings[1]])
        })
    };
    let (flow, packet) = (means("flow"), means("packet"));
    flow.into_iter().zip(packet).for_each(|(flow, packet)| assert_near(packet, flow, 0.05));
    assert!(flow[1] < flow[0] && packet[1] < packet[0], "{flow:?} {packet:?}");
}

#[test]
fn every_policy_finishes_on_racks_with_packets_and_a_passing_failure() {
    let events = "\nevent = [{ at = '1s', link = ['tor0', 'core0'], share = 0 }, { at = '2s', link = ['tor0', 'core0'], share = 1 }]";
    let sandbox = Sandbox::with_scenario(&format!("{RACKS}{GENERATED}{events}"));
    for (scheduler, placer) in SCHEDULERS.into_iter().zip(PLACERS.into_iter().cycle()) {
        for mode in ["mode=flow", "mode=packet"] {
            let policies = [format!("policy.scheduler={scheduler}"), format!("policy.placer={placer}")];
            let summary = run(&sandbox, "scenario.toml", &[mode, &policies[0], &policies[1]]);
            assert_eq!(number(&summary, "coflows.finished"), 40.0, "{mode} {policies:?}");
        }
    }
}

/// Gives each coflow, by its place in the input, a fixed priority class.
struct Ranks([usize; 4]);

impl Scheduler for Ranks {
    fn schedule(&mut self, view: &View, plan: &mut Plan) -> rackem::Result<()> {
        for coflow in view.coflows() {
            let treatment = Treatment::UNLIMITED.in_class(self.0[coflow.serial() as usize]);
            coflow.flows().for_each(|flow| plan.treat(flow, treatment));
        }
        Ok(())
    }

    fn uses_classes(&self) -> bool {
        true
    }
}

/// The least weighted mean over all 24 orders of four coflows.
fn best_order(sandbox: &Sandbox) -> f64 {
    let all = (0..256usize).map(|code| [code & 3, code >> 2 & 3, code >> 4 & 3, code >> 6]);
    let means = all.filter(|ranks| BTreeSet::from(*ranks).len() == 4).map(|ranks| {
        let mut registry = Registry::default();
        registry.add_scheduler("ranks", "a fixed order", move |_: NoSettings, _| Ok(Ranks(ranks)));
        let loader = Loader::new().registry(registry).set("policy.scheduler=ranks");
        Run::new(&loader.load(sandbox.path("scenario.toml")).unwrap()).execute().unwrap().coflows.times.mean_s.unwrap()
    });
    means.fold(f64::INFINITY, f64::min)
}

#[test]
fn no_scheduler_beats_the_bound_and_sincronia_is_near_the_best_order() {
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    for round in 0..20 {
        let (mut flows, mut bounds) = (Vec::new(), Vec::new());
        for coflow in 0..4 {
            let (weight, scale) = (random.random_range(1..20), 10u64.pow(random.random_range(4..7)));
            let mut at_ports = [[0; 5]; 2];
            for _ in 0..random.random_range(1..6) {
                let (src, size) = (random.random_range(0..5), random.random_range(1..10) * scale);
                let dst = (src + random.random_range(1..5)) % 5;
                at_ports[0][src] += size;
                at_ports[1][dst] += size;
                flows.push(format!("{src},{dst},{size},0,c{coflow},{weight}"));
            }
            bounds.push(at_ports.into_iter().flatten().max().unwrap() as f64 / 1e6);
        }
        let sandbox = listed([SWITCH, RACKS][round % 2], &flows.join("; "));
        for scheduler in SCHEDULERS {
            for (row, &at_hosts) in coflows(&sandbox, &[&format!("policy.scheduler={scheduler}")]).values().zip(&bounds)
            {
                let (time, bound) = (row.number("cct_s"), row.number("bound_s"));
                assert!(time > bound - 1e-6 && bound > at_hosts - 1e-6, "{scheduler} on {flows:?}: {row:?}");
            }
        }
        let (sincronia, best) =
            (mean(&sandbox, "scenario.toml", &["policy.scheduler=sincronia"]), best_order(&sandbox));
        assert!(sincronia <= 4.0 * best, "{sincronia} against {best} on {flows:?}");
    }
}
