//! Variants, kept files, the figures across runs, and networks that are written out and read back.

use crate::support::{Sandbox, number};

const STUDY: &str = r#"
mode = "flow"
topology = { kind = "switch", hosts = 8, rate = "1Gbit/s" }
workload.web = { kind = "poisson", load = 0.5, count = 300, size = { kind = "log-uniform", min = "20kB", max = "5MB" } }
workload.burst = { kind = "incast", size = "1MB" }
[variant.plain]
[variant.ordered]
policy.scheduler = "varys"
topology.rate = "2Gbit/s"
"#;

#[test]
fn variants_are_rows_and_their_kept_flows_are_drawn() {
    let sandbox = Sandbox::with_scenario(STUDY);
    let compare = ["compare", "scenario.toml", "--seeds", "2", "--out", "out"];
    assert!(sandbox.json(&compare)["rows"][0].get("folders").is_none());
    let table = sandbox.json(&[&compare[..], &["--keep", "links", "--report", "--percentile", "90"]].concat());
    assert_eq!((&table["keys"][0], &table["rows"][1]["values"][0]), (&"variant".into(), &"ordered".into()));
    let folder = format!("out/{}", table["rows"][1]["folders"][1].as_str().unwrap());
    assert_eq!(sandbox.rows(&format!("{folder}/flows.csv")).len(), 307);
    assert_eq!(sandbox.rows(&format!("{folder}/links.csv"))[0].number("rate_bps"), 2e9);
    assert!(!sandbox.path(&format!("{folder}/coflows.csv")).exists());
    let figure = sandbox.read("out/plots/slowdown.svg");
    assert!(figure.contains("ordered") && figure.contains("p90"));
    assert!(sandbox.refused(&["report", "out", "--workload", "wbe"]).contains("unknown workload `wbe`"));
}

#[test]
fn a_fault_in_a_variant_is_named_with_its_line() {
    let sandbox = Sandbox::with_scenario(&STUDY.replace("varys", "varis"));
    assert!(sandbox.refused(&["compare", "scenario.toml"]).contains("scenario.toml:8: policy.scheduler"));
    assert!(sandbox.refused(&["run", "scenario.toml", "--set", "variant=plane"]).contains("did you mean `plain`?"));
}

#[test]
fn a_class_of_sizes_is_named_by_its_bounds_and_only_the_same_flows_are_paired() {
    let sandbox = Sandbox::with_scenario(STUDY);
    let vary = ["--set", "variant=plain", "--vary", "workload.web.size.min=200kB,20kB"];
    let metrics = ["--metric", "slowdown.100kB-1MB.count,slowdown.0.count"];
    let table = sandbox.json(&[&["compare", "scenario.toml"][..], &vary, &metrics].concat());
    let second = |key: &str| number(&table, &format!("rows.1.{key}"));
    assert_eq!([second("metrics.0.mean"), second("metrics.1.mean")], [second("runs.0.slowdown.1.count"); 2]);
    assert_eq!(second("paired.0.count"), 1.0);
}

#[test]
fn a_run_with_an_incast_keeps_its_slowdown_plot() {
    let sandbox = Sandbox::with_scenario(STUDY);
    sandbox.ok(&["run", "scenario.toml", "--out", "out"]);
    sandbox.ok(&["report", "out"]);
    assert!(sandbox.path("out/plots/slowdown.svg").exists());
}

#[test]
fn a_network_that_is_written_out_reads_back_the_same() {
    let sandbox = Sandbox::with_scenario("topology = { kind = 'graph', path = 'network' }");
    let graphml = sandbox.ok(&["topology", "collective"]);
    for text in [graphml.clone(), sandbox.ok(&["topology", "collective", "--format", "dot"])] {
        sandbox.write("network", &text);
        assert_eq!(sandbox.ok(&["topology", "scenario.toml"]), graphml);
    }
    assert!(sandbox.ok(&["topology", "two-racks", "--format", "svg"]).contains("hosts"));
}

#[test]
fn a_legend_has_no_more_of_a_path_than_tells_it_from_the_others() {
    let sandbox = Sandbox::with_scenario(
        "mode = 'flow'\ntopology = { kind = 'switch', hosts = 8, rate = '1Gbit/s' }\n\
         workload.web = { kind = 'poisson', load = 0.5, count = 50 }",
    );
    ["sizes/search.txt", "sizes/hadoop.txt"].iter().for_each(|name| sandbox.write(name, "1000 0\n90000 100\n"));
    let vary = "workload.web.path=sizes/search.txt,sizes/hadoop.txt";
    sandbox.ok(&["compare", "scenario.toml", "--vary", vary, "--out", "out", "--report"]);
    for plot in ["slowdown", "metric-1"] {
        let figure = sandbox.read(&format!("out/plots/{plot}.svg"));
        assert!(figure.contains("hadoop.txt") && !figure.contains("sizes/"), "{plot}");
    }
}

#[test]
fn a_port_with_one_tall_burst_ranks_above_those_with_standing_queues() {
    let sandbox = Sandbox::with_scenario(STUDY);
    sandbox.ok(&["run", "scenario.toml", "--out", "out", "--trace"]);
    let mut trace = String::from("time_s,from,to,throughput_bps,queue_bytes\n");
    for time in 1..=50 {
        (1..=5).for_each(|host| trace += &format!("{time},tor0,h{host},1000,10000\n"));
        trace += &format!("{time},tor0,h7,1000,{}\n", if time == 20 { 90_000 } else { 0 });
    }
    sandbox.write("out/trace-links.csv", &trace);
    sandbox.ok(&["report", "out"]);
    assert!(sandbox.read("out/plots/queues.svg").contains("tor0→h7"));
}
