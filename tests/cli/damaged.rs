//! Feeds the command damaged files. It must take each or refuse it as bad input, and never panic or hang.
//!
//! The readers of topologies and plain traffic get many more cases, without the command, in `src/workload`.

#[path = "../../src/model/text/damage.rs"]
mod damage;

use std::time::Duration;

use damage::damaged;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::Sandbox;

const NETWORK: &str = "mode = 'flow'\ntopology = { kind = 'switch', hosts = 4, rate = '1Gbit/s' }\n";
const SCENARIO: &str = "seed = 3\nduration = '2s'\n[topology]\nkind = 'leaf-spine'\nracks = 2\nhosts_per_rack = 2\n\
    cores = 1\nrate = '1Gbit/s'\n[transport]\nmss = '1000B'\n[hosts.all]\non = 'rack0..rack1'\nslots = 2\n\
    [workload.w]\nkind = 'incast'\nsize = '1MB'\n[[event]]\nat = '1ms'\nlink = ['h0', 'tor0']\nshare = 0.5\n\
    [policy]\nscheduler = 'aalo'\n[policy.aalo]\ndemote = 'at-reschedule'\n";
const OVERRIDE: &str = "event.1={ at = '1s', on = ['rack0'], uplink_share = 0.5 }";
const TASKS: &str = "job,task,work_s,cpu,input_bytes,replicas,output_bytes,after\n\
    j,a,4,0.25,1MB,h0 h1,1kB,\nj,b,1,0.5,,,,a\n";
const MATRIX: &str = "src,dst,bytes,top_rate_bps,stage\n0,1,4MB,,0\n1,2,5000,200Mbit/s,1\n";
const SERIES: &str = "timestamp,value\n2014-02-14 14:27:00,51.8\n2014-02-14 14:32:00,74.5\n2014-02-14 14:37:00,41.2\n\
    2014-02-14 14:42:00,88.5\n2014-02-14 14:47:00,46.7\n";
const USAGE: &str = "m_1,300,41,92,,,43.04,33.08,5\nm_1,600,-1,92,,,43.04,33.08,5\nm_1,900,74,92,,,43.05,33.08,5\n";
const SAVED: &str = "Date;Time;CPU [%]\n24.04.2014;2:27 PM;51,8\n24.04.2014;14:32+02:00;74,5\n2 May 14;14:37;41%\n";
const TIMES: &str = "id,src,dst,bytes,fct_s\n0,h1,h0,1e6,0.5\n,h2,h0,1e6,0.25\n";
const CLUSTER: &str = "machines = 'machines.csv'\nservices = 'services.csv'\ntraffic = 'traffic.csv'\n\
    rate = '10Gbit/s'\n[constraints]\nmax_use = 0.9\nmin_racks = 2\n";
const MACHINES: &str = "machine,rack,cores,memory_gib\na,r0,8,32\nb,r1,8,16\n";
const SERVICES: &str = "service,application,replicas,cores,memory_gib\nweb,shop,2,1,2\ndb,shop,2,0.5,4\n";
const TRAFFIC: &str = "from,to,mbit_per_s\nweb,db,35.3\ndb,web,1\n";
const PLACEMENT: &str = "container,service,host\nweb-0,web,a\nweb-1,web,b\ndb-0,db,a\ndb-1,db,b\n";
const BYTEDANCE: &str = r#"{"ServiceList": [{"Service": "s", "RequestCPU": 0.1, "RequestMem": 0.2,
    "ContainerList": ["c", "d"], "CompatibleMachines": "*"}], "MachineList": [{"MachineIP": "m", "TotalCPU": 1,
    "TotalMem": 1, "InitialDeployingContainers": ["c", "d"]}], "TrafficList": []}"#;

/// Runs `args` with `bytes` as the file `name`, beside a good copy of every other file.
fn feed(name: &str, bytes: &[u8], args: &[&str]) {
    let sandbox = Sandbox::with_scenario(NETWORK);
    for (file, text) in
        [("cluster.toml", CLUSTER), ("machines.csv", MACHINES), ("services.csv", SERVICES), ("traffic.csv", TRAFFIC)]
    {
        sandbox.write(file, text);
    }
    std::fs::write(sandbox.path(name), bytes).unwrap();
    let output =
        assert_cmd::Command::from_std(sandbox.command(args)).timeout(Duration::from_secs(60)).output().unwrap();
    let (input, complaint) = (String::from_utf8_lossy(bytes), String::from_utf8_lossy(&output.stderr));
    assert!(matches!(output.status.code(), Some(0 | 2)), "{} for\n{input}\n{complaint}", output.status);
}

fn feed_workload(kind: &str, bytes: &[u8]) {
    let workload = format!("workload.w={{ kind = '{kind}', path = 'input.csv' }}");
    feed("input.csv", bytes, &["check", "scenario.toml", "--set", &workload]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 120,
        max_shrink_iters: 20,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_scenario(bytes in damaged(SCENARIO)) {
        feed("scenario.toml", &bytes, &["check", "scenario.toml"]);
    }

    #[test]
    fn an_override(bytes in damaged(OVERRIDE)) {
        let assignment = format!("--set={}", String::from_utf8_lossy(&bytes).replace('\0', ""));
        feed("scenario.toml", SCENARIO.as_bytes(), &["check", "scenario.toml", &assignment]);
    }

    #[test]
    fn a_task_graph(bytes in damaged(TASKS)) {
        feed_workload("tasks", &bytes);
    }

    #[test]
    fn a_matrix_of_vms(bytes in damaged(MATRIX)) {
        feed_workload("vms", &bytes);
    }

    #[test]
    fn a_series(bytes in prop_oneof![damaged(SERIES), damaged(USAGE), damaged(SAVED)]) {
        feed("series.csv", &bytes, &["forecast", "series.csv", "--model", "last"]);
    }

    #[test]
    fn measured_times(bytes in damaged(TIMES)) {
        let incast = "workload.w={ kind = 'incast', size = '1MB' }";
        feed("times.csv", &bytes, &["validate", "scenario.toml", "--set", incast, "--modes", "flow", "--measured", "times.csv"]);
    }

    #[test]
    fn a_cluster(
        (name, bytes) in prop_oneof![
            (Just("cluster.toml"), damaged(CLUSTER)),
            (Just("machines.csv"), damaged(MACHINES)),
            (Just("services.csv"), damaged(SERVICES)),
            (Just("traffic.csv"), damaged(TRAFFIC)),
        ]
    ) {
        feed(name, &bytes, &["place", "cluster.toml", "--placer", "sbp"]);
    }

    #[test]
    fn a_cluster_in_json(bytes in damaged(BYTEDANCE)) {
        feed("cluster.json", &bytes, &["place", "cluster.json", "--placer", "sbp"]);
    }

    #[test]
    fn a_placement(bytes in damaged(PLACEMENT)) {
        feed("placement.csv", &bytes, &["place", "cluster.toml", "--score", "placement.csv"]);
    }
}
