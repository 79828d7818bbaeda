//! `rackem report`.

use crate::support::{Sandbox, case};

/// Markup, an entity, and a character that XML cannot hold.
const HOSTILE: &str = r#"<b>&amp;\"\u0001"#;
const ESCAPED: &str = "&lt;b&gt;&amp;amp;&quot;";

/// Reports on `out`, and returns the names of its plots.
fn plots(sandbox: &Sandbox) -> Vec<String> {
    let written = sandbox.json(&["report", "out"]);
    let page = sandbox.read(written["page"].as_str().unwrap());
    for outside in ["<script", "href=", "src=", "url(", "NaN"] {
        assert!(!page.contains(outside), "{outside}");
    }
    let names = written["plots"].as_array().unwrap().iter().map(|file| {
        let file = file.as_str().unwrap();
        assert!(page.contains(&sandbox.read(file)), "{file}");
        file.trim_start_matches("out/plots/").trim_end_matches(".svg").to_owned()
    });
    names.collect()
}

fn svg(sandbox: &Sandbox, plot: &str) -> String {
    sandbox.read(&format!("out/plots/{plot}.svg"))
}

#[track_caller]
fn assert_labelled(sandbox: &Sandbox, plot: &str, labels: &[&str]) {
    let svg = svg(sandbox, plot);
    labels.iter().for_each(|label| assert!(svg.lines().any(|line| line == *label), "no `{label}` in {plot}"));
}

/// Two flows of 1 MB into one host, with `name` for a workload, a host, a router and a coflow.
fn named(name: &str) -> Sandbox {
    Sandbox::with_scenario(&format!(
        r#"[topology]
        kind = "custom"
        rate = "1Gbit/s"
        hosts = ["a", "b", "c"]
        routers = ["r"]
        links = [{{ between = ["a", "r"] }}, {{ between = ["b", "r"] }}, {{ between = ["c", "r"] }}]
        [workload."{name}"]
        kind = "flows"
        list = [
            {{ src = "a", dst = "c", size = "1MB", coflow = "{name}" }},
            {{ src = "b", dst = "c", size = "1MB", coflow = "{name}" }},
        ]"#
    ))
}

#[test]
fn a_run_gets_the_plots_that_apply_and_can_be_replaced() {
    let sandbox = named("pair");
    sandbox.ok(&["run", "scenario.toml", "--out", "out", "--trace"]);
    let always = ["topology", "busiest-links", "flow-times", "coflow-times", "coflow-timeline"];
    assert_eq!(plots(&sandbox), [&always[..], &["throughput", "queues", "windows"]].concat());
    assert_labelled(&sandbox, "throughput", &["Time (ms)", "Throughput (Mbit/s)", "r→c", "1000"]);
    assert_labelled(&sandbox, "topology", &["3 hosts", "1 router", "80–100"]);

    sandbox.ok(&["run", "scenario.toml", "--out", "out", "--mode", "flow"]);
    assert!(!sandbox.path("out/plots").exists());
    assert_eq!(plots(&sandbox), always);
    let page = sandbox.read("out/report.html");
    assert!(page.contains("run again with --trace"));
    plots(&sandbox);
    assert_eq!(sandbox.read("out/report.html"), page);
}

#[test]
fn a_run_in_which_nothing_finishes_has_a_report() {
    let sandbox = named("pair");
    sandbox.ok(&["run", "scenario.toml", "--out", "out", "--set", "duration=1ms"]);
    assert_eq!(plots(&sandbox), ["topology", "busiest-links", "coflow-timeline"]);
    assert_labelled(&sandbox, "coflow-timeline", &["unfinished"]);
}

#[test]
fn names_stay_text() {
    let sandbox = named(HOSTILE);
    sandbox.ok(&["run", "scenario.toml", "--out", "out", "--mode", "flow"]);
    sandbox.write("out/links.csv", &sandbox.read("out/links.csv").replace("r,", "</svg><b>,"));
    for plot in plots(&sandbox) {
        assert!(!svg(&sandbox, &plot).contains(['\u{1}']), "{plot}");
    }
    assert!(svg(&sandbox, "flow-times").contains(ESCAPED) && svg(&sandbox, "coflow-timeline").contains(ESCAPED));
    assert!(svg(&sandbox, "busiest-links").contains("&lt;/svg&gt;&lt;b&gt;→c"));
    assert!(!sandbox.read("out/report.html").contains("<b>"));

    sandbox.ok(&["compare", "two-racks", "--mode", "flow", "--vary", "seed=1,2", "--out", "<b>"]);
    let comparison = sandbox.read("<b>/comparison.json");
    sandbox.write("<b>/comparison.json", &comparison.replace("\"1\"", "\"<b>\"").replace("elapsed_s", "<b>"));
    sandbox.ok(&["report", "<b>"]);
    assert!(!sandbox.read("<b>/report.html").contains("<b>"));
    assert!(sandbox.read("<b>/plots/metric-1.svg").contains("&lt;b&gt;"));
}

#[test]
fn a_comparison_has_bars_for_names_and_lines_for_numbers() {
    let sandbox = named("pair");
    let compare =
        ["compare", "scenario.toml", "--mode", "flow", "--out", "out", "--vary", "policy.scheduler=fair,varys"];
    sandbox.ok(&compare);
    assert_eq!(plots(&sandbox), ["metric-1", "metric-2", "metric-3"]);
    assert_labelled(&sandbox, "metric-1", &["fair", "varys", "Coflow completion, mean (ms)"]);
    sandbox.ok(&[&compare[..], &["--vary", "topology.rate=1Gbit/s,2Gbit/s,4000Mbit/s"]].concat());
    plots(&sandbox);
    assert_labelled(&sandbox, "metric-1", &["fair", "varys", "topology.rate (Gbit/s)"]);
}

#[test]
fn a_validation_plots_each_mode_against_its_reference() {
    let sandbox = named("pair");
    sandbox.ok(&["validate", "scenario.toml", "--modes", "packet", "--out", "out"]);
    assert_eq!(plots(&sandbox)[..4], ["distribution-4", "agreement", "errors", "throughput-1"]);
    sandbox.write("times.csv", "id,fct_s\n0,0.016\n1,0.018\n");
    sandbox.ok(&["validate", "scenario.toml", "--measured", "times.csv", "--out", "out"]);
    plots(&sandbox);
    assert_labelled(&sandbox, "agreement", &["Measured time (ms)", "flow", "packet"]);
}

#[test]
fn tasks_get_an_energy_frontier_and_heat_maps() {
    let (sandbox, reducers) = (Sandbox::new(), case("policies/three-reducers.toml"));
    sandbox.ok(&["run", &reducers, "--out", "out"]);
    plots(&sandbox);
    assert_labelled(&sandbox, "energy-frontier", &["least possible", "this run", "Energy (kJ)"]);
    sandbox.ok(&["compare", &reducers, "--vary", "policy.dispatcher=fifo,ece", "--out", "sweep"]);
    sandbox.ok(&["report", "sweep"]);
    assert!(sandbox.read("sweep/plots/energy-frontier.svg").contains("\nece\n"));
    sandbox.ok(&["run", "queries", "--mode", "flow", "--out", "out"]);
    assert!(plots(&sandbox).iter().any(|plot| plot.starts_with("severity-")));
}

#[test]
fn a_large_network_gives_a_small_page() {
    let sandbox = Sandbox::with_scenario(
        r#"mode = "flow"
        topology = { kind = "fat-tree", k = 16, rate = "1Gbit/s" }
        workload.all = { kind = "permutation", size = "1MB" }"#,
    );
    sandbox.ok(&["run", "scenario.toml", "--out", "out"]);
    plots(&sandbox);
    assert_labelled(&sandbox, "topology", &["1,024 hosts", "128 routers", "64 routers"]);
    assert!(sandbox.read("out/report.html").len() < 200_000);
}

#[test]
fn out_replaces_only_an_earlier_report() {
    let sandbox = named("pair");
    sandbox.ok(&["run", "scenario.toml", "--out", "out", "--mode", "flow"]);
    (0..2).for_each(|_| drop(sandbox.ok(&["report", "out", "--out", "web/page.html"])));
    assert!(sandbox.read("web/page.html").contains(&svg(&sandbox, "topology")));
    assert!(!sandbox.path("out/report.html").exists());
    assert!(sandbox.refused(&["report", "out", "--out", "scenario.toml"]).contains("not an earlier report"));
    sandbox.write("out/report.html", "mine");
    assert!(sandbox.refused(&["report", "out"]).contains("report.html"));
    assert_eq!(sandbox.read("out/report.html"), "mine");
}

#[test]
fn damaged_results_are_refused_with_their_cause() {
    let sandbox = named("pair");
    assert!(sandbox.refused(&["report", "absent"]).contains("absent is not a folder"));
    assert!(sandbox.refused(&["report", "."]).contains("holds no results"));
    for (file, text, expected) in [
        ("flows.csv", "workload,fct_s\na,soon", "flows.csv:2: fct_s: `soon` is not a number"),
        ("links.csv", "from,to\n", "the column `utilization` is missing"),
        ("summary.json", "{\"format\": 1, \"flows\": ", "summary.json: EOF"),
        ("summary.json", "{\"format\": 2}", "its format is 2"),
    ] {
        sandbox.ok(&["run", "scenario.toml", "--out", "out", "--mode", "flow"]);
        sandbox.write(&format!("out/{file}"), text);
        let error = sandbox.refused(&["report", "out"]);
        assert!(error.contains(expected), "{error}");
        assert!(!sandbox.path("out/plots").exists());
    }
}

#[test]
fn a_placement_is_shown_beside_the_current_one() {
    let (sandbox, cluster) = (Sandbox::new(), case("cluster/cluster.toml"));
    sandbox.ok(&["place", &cluster, "--placer", "random", "--out", "now.csv"]);
    sandbox.ok(&["place", &cluster, "--placer", "blender", "--current", "now.csv", "--results", "out"]);
    plots(&sandbox);
    assert_labelled(&sandbox, "locality", &["current", "proposed", "on one machine"]);
    assert_labelled(&sandbox, "machine-cpu", &["current", "proposed", "CPU use (%)"]);
}

#[test]
fn inferred_capacity_is_shown_against_the_truth() {
    let sandbox = Sandbox::new();
    sandbox.ok(&["run", &case("policies/moving-congestion.toml"), "--set", "duration=60s", "--out", "out"]);
    assert!(plots(&sandbox).iter().any(|plot| plot == "vm-locations"));
    assert_labelled(&sandbox, "capacity-1", &["inferred", "true", "90% interval"]);
}
