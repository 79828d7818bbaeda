//! Files in the shapes that other simulators and their generators write, and cells that users leave blank.

use serde_json::Value;

use crate::support::{Sandbox, assert_near, case, number};

/// Flow mode on one switch, with `keys` as the workload.
fn scenario(keys: &str) -> Sandbox {
    let network = "topology = { kind = 'switch', hosts = 4, rate = '10Gbit/s' }\ntransport.mss = '1000B'";
    Sandbox::with_scenario(&format!("mode = 'flow'\n{network}\n[workload.w]\n{keys}"))
}

fn reading(file: &str, keys: &str) -> Sandbox {
    scenario(&format!("path = '{}'\n{keys}", case(&format!("files/{file}"))))
}

fn run(sandbox: &Sandbox) -> Value {
    sandbox.json(&["run", "scenario.toml", "--out", "out"])
}

fn sizes_and_starts(sandbox: &Sandbox) -> Vec<(f64, f64)> {
    run(sandbox);
    sandbox.rows("out/flows.csv").iter().map(|flow| (flow.number("bytes"), flow.number("start_s"))).collect()
}

fn notes(sandbox: &Sandbox) -> String {
    run(sandbox)["approximations"].to_string()
}

fn refusal(sandbox: &Sandbox) -> String {
    sandbox.refused(&["check", "scenario.toml"])
}

#[test]
fn ns3_rdmas_flows_count_packets_and_are_not_taken_for_hpccs() {
    let error = refusal(&reading("rdma-packets.txt", "kind = 'flows'\nformat = 'hpcc'"));
    assert!(error.contains("format = \"ns3-rdma\""), "{error}");
    let sandbox = reading("rdma-packets.txt", "kind = 'flows'\nformat = 'ns3-rdma'");
    assert_eq!(sizes_and_starts(&sandbox), [(2e6, 2.0), (5e5, 3.0)]);

    let endless = scenario("kind = 'flows'\nformat = 'ns3-rdma'\npath = 'f.txt'");
    endless.write("f.txt", "1\n1 2 3 10000000 2.0 2.5\n");
    assert_near(number(&run(&endless), "elapsed_s"), 2.5, 1e-4);
}

#[test]
fn conweaves_flows_have_no_port() {
    let sandbox = reading("five-columns.txt", "kind = 'flows'\nformat = 'hpcc'");
    assert_eq!(sizes_and_starts(&sandbox), [(48e3, 0.001), (900e3, 0.002)]);
}

#[test]
fn the_topologies_of_powertcp_and_simai_are_read() {
    for (file, counts, rates) in [
        ("tor-count-topology.txt", [2.0, 1.0, 2.0], &[25e9][..]),
        ("gpu-topology.txt", [2.0, 2.0, 4.0], &[2400e9, 200e9]),
    ] {
        let topology = format!("topology = {{ kind = 'hpcc', path = '{}' }}", case(&format!("files/{file}")));
        let sandbox = Sandbox::with_scenario(&format!(
            "mode = 'flow'\n{topology}\nworkload.w = {{ kind = 'incast', size = '1MB' }}"
        ));
        let checked = sandbox.json(&["check", "scenario.toml"]);
        assert_eq!(["hosts", "routers", "cables"].map(|key| number(&checked, key)), counts);
        run(&sandbox);
        let mut found = Vec::from_iter(sandbox.rows("out/links.csv").iter().map(|link| link.number("rate_bps")));
        found.dedup();
        assert_eq!(found, rates);
    }
}

#[test]
fn distributions_in_packets_with_a_mean_or_with_a_rounded_end_are_read() {
    let error = refusal(&reading("cdf-packets.txt", "kind = 'poisson'\nload = 0.1\ncount = 1000"));
    assert!(error.contains("set `size_unit`"), "{error}");
    for kind in ["poisson", "coflows"] {
        for (file, keys, mean) in [
            ("cdf-packets.txt", "size_unit = '1460B'", 49_640.0),
            ("cdf-mean-first.txt", "", 2750.0),
            ("cdf-rounded.txt", "", 10_530.0),
        ] {
            let sandbox = reading(file, &format!("kind = '{kind}'\nload = 0.1\ncount = 1000\n{keys}"));
            assert_near(number(&sandbox.json(&["check", "scenario.toml"]), "bytes") / 1000.0, mean, 1e-6);
        }
    }
}

#[test]
fn a_matrix_in_microseconds_is_read_with_its_unit_and_noticed_without() {
    let (with, without) =
        (reading("microseconds.cm", "kind = 'flows'\ntime_unit = '1us'"), reading("microseconds.cm", "kind = 'flows'"));
    assert_eq!([sizes_and_starts(&with)[1].1, sizes_and_starts(&without)[1].1], [250e-6, 250e-12]);
    assert!(notes(&without).contains("time_unit") && !notes(&with).contains("time_unit"));
    assert!(refusal(&reading("five-columns.txt", "kind = 'flows'\ntime_unit = '1us'")).contains("only to an htsim"));
}

#[test]
fn a_trace_needs_no_header() {
    let sandbox = reading("trace-no-header.txt", "kind = 'coflow-trace'");
    assert_eq!(sizes_and_starts(&sandbox), [(2e7, 0.0), (2e7, 0.0), (1e7, 0.5), (1e7, 0.5)]);
    assert_eq!(sandbox.rows("out/coflows.csv").len(), 2);
}

#[test]
fn a_blank_among_filled_cells_is_named_with_its_line() {
    for (keys, text, note) in [
        (
            "kind = 'flows'",
            "src,dst,bytes,start_s\n0,1,5,2\n1,2,5,\n",
            "`start_s` is blank on line 3, which is taken for 0",
        ),
        (
            "kind = 'flows'",
            "src,dst,bytes,weight\n0,1,5,\n1,2,5,2\n2,3,5,\n",
            "`weight` is blank in 2 rows from line 2",
        ),
        ("kind = 'tasks'", "task,job,work_s,arrival_s\na,x,1,2\nb,y,1,\n", "`arrival_s` is blank on line 3"),
        ("kind = 'tasks'", "task,work_s,cpu\na,1,\nb,1,0.5\n", "`cpu` is blank on line 2"),
        ("kind = 'vms'", "src,dst,bytes,stage\n0,1,5,1\n1,0,5,\n", "`stage` is blank on line 3"),
    ] {
        let sandbox = scenario(&format!("{keys}\npath = 'f.csv'"));
        sandbox.write("f.csv", text);
        assert!(notes(&sandbox).contains(note), "{note}: {}", notes(&sandbox));
    }
    let sandbox = scenario("kind = 'flows'\npath = 'f.csv'");
    sandbox.write("f.csv", "src,dst,bytes,start_s\n0,1,5,\n1,2,5,\n");
    assert!(!notes(&sandbox).contains("blank"));
}

#[test]
fn only_the_ratios_of_weights_matter() {
    for policy in ["policy.scheduler=fair", "policy.scheduler=sincronia", "policy.placer=least-delay"] {
        let [plain, huge, tiny] = [1.0, 2f64.powi(1022), f64::MIN_POSITIVE / 2f64.powi(48)].map(|unit: f64| {
            let sandbox = scenario("kind = 'flows'\npath = 'f.csv'");
            let row = |(src, size, weight): (u8, f64, f64)| format!("{src},0,{size},{:e}\n", weight * unit);
            let rows =
                [(1, 9e9, 1.0), (2, 8e9, 3.0), (3, 7e9, 2.0), (1, 6e9, 1.0), (2, 5e9, 3.0), (3, 4e9, 2.0)].map(row);
            sandbox.write("f.csv", &format!("src,dst,bytes,weight\n{}", rows.concat()));
            number(&sandbox.json(&["run", "scenario.toml", "--set", policy]), "coflows.mean_s")
        });
        assert!(plain > 1.0);
        [huge, tiny].into_iter().for_each(|mean| assert_near(mean, plain, 1e-9));
    }
}
