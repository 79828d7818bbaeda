//! Runs that are long, crowded or killed: what they cost is bounded, or said beforehand.

use std::fs;
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use crate::support::{Sandbox, assert_near, number};

const OVERLOAD: &str = r#"
mode = "flow"
topology = { kind = "switch", hosts = 128, rate = "10Gbit/s" }
workload.web = { kind = "poisson", load = 2, size = "1MB", count = 10000 }
"#;

fn all_to_all(hosts: u32) -> Sandbox {
    Sandbox::with_scenario(&format!(
        "mode = 'flow'\ntopology = {{ kind = 'switch', hosts = {hosts}, rate = '10Gbit/s' }}\n\
         workload.shuffle = {{ kind = 'all-to-all', size = '1MB' }}"
    ))
}

/// Runs the command under `ulimit`, whose sizes are in KiB.
#[track_caller]
fn limited(sandbox: &Sandbox, limit: &str, arguments: &str, status: i32) -> Output {
    let script = format!("ulimit {limit} && exec timeout 100 \"$0\" {arguments}");
    let mut shell = Command::new("bash");
    let output =
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_rackem")]).current_dir(sandbox.path("")).output().unwrap();
    assert_eq!(output.status.code(), Some(status), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    output
}

#[test]
fn the_default_trace_stays_small_when_tcp_times_out_and_loses_no_byte() {
    let sandbox = Sandbox::new();
    let crowded = ["--set", "topology.hosts=201", "--set", "workload.answers.senders=200"];
    let summary = sandbox.json(&[&["run", "incast", "--trace", "--out", "out"][..], &crowded].concat());
    assert!(number(&summary, "packets.timeouts") > 100.0);
    let mut rows = sandbox.rows("out/trace-links.csv");
    let to_receiver = rows.iter().filter(|row| &row["to"] == "h0");
    let traced: f64 = to_receiver.map(|row| row.number("throughput_bps") / 8.0 * row.number("interval_s")).sum();
    let links = sandbox.rows("out/links.csv");
    assert_near(traced, links.iter().find(|row| &row["to"] == "h0").unwrap().number("bytes"), 1e-4);
    rows.extend(sandbox.rows("out/trace-flows.csv"));
    let times = std::collections::BTreeSet::from_iter(rows.iter().map(|row| &row["time_s"]));
    assert!((500..1500).contains(&times.len()), "{}", times.len());
}

#[test]
fn check_says_which_policies_cannot_keep_up_with_a_backlog() {
    let sandbox = Sandbox::with_scenario(OVERLOAD);
    let check =
        |setting: &str| sandbox.json(&["check", "scenario.toml", "--set", "policy.scheduler=varys", "--set", setting]);
    for (setting, cause) in [
        ("policy.scheduler=sincronia", "`sincronia` runs"),
        ("policy.interval=1ps", "`policy.interval`"),
        ("policy.placer=neat", "the placer"),
    ] {
        let checked = check(setting);
        assert!(checked["cautions"].to_string().contains(cause), "{checked:#}");
        assert!(number(&checked, "modes.flow.estimated_wall_s") > 1.0, "{checked:#}");
    }
    for setting in ["policy.scheduler=varys", "policy.scheduler=aalo"] {
        assert_eq!(check(setting)["cautions"], serde_json::json!([]), "{setting}");
    }
    assert!(check("policy.scheduler=fair")["cautions"].to_string().contains("exact fair shares"));
    let incast = ["topology.hosts=20001", "workload.answers.senders=20000", "workload.answers.jitter=10ms"];
    let arguments = incast.into_iter().chain(["policy.scheduler=varys"]).flat_map(|setting| ["--set", setting]);
    let said = sandbox.ok(&Vec::from_iter(["check", "incast"].into_iter().chain(arguments)));
    assert!(said.contains("Slow: `varys` runs about 20001 times"), "{said}");
}

#[test]
fn a_backlog_under_varys_ends_as_when_a_program_orders_every_coflow() {
    let sandbox = Sandbox::with_scenario(&format!(
        r#"mode = "flow"
        topology = {{ kind = "leaf-spine", racks = 2, hosts_per_rack = 4, cores = 2, rate = "10Gbit/s" }}
        workload.web = {{ kind = "poisson", load = 2, size = {{ kind = "exponential", mean = "1MB" }}, count = 200 }}
        workload.wide = {{ kind = "coflows", load = 0.5, size = "4MB", count = 15 }}
        policy.program.command = ["python3", "{}/examples/varys.py"]
        event = [
            {{ at = "5ms", link = ["tor0", "core0"], share = 0 }},
            {{ at = "9ms", link = ["tor1", "core1"], share = 0.3 }},
            {{ at = "15ms", link = ["tor0", "core0"], share = 1 }},
        ]"#,
        env!("CARGO_MANIFEST_DIR")
    ));
    let [built_in, plain] = ["varys", "program"].map(|name| {
        sandbox.ok(&[
            "run",
            "scenario.toml",
            "--allow-exec",
            "--set",
            &format!("policy.scheduler={name}"),
            "--out",
            name,
        ]);
        sandbox.rows(&format!("{name}/flows.csv"))
    });
    assert!(built_in.len() > 215 && built_in.len() == plain.len());
    built_in.iter().zip(plain).for_each(|(own, plain)| assert_near(own.number("end_s"), plain.number("end_s"), 1e-6));
}

#[test]
#[cfg(target_os = "linux")]
fn an_all_to_all_fits_in_the_memory_that_check_gives_and_one_that_cannot_is_refused() {
    let sandbox = all_to_all(600);
    let foreseen = number(&sandbox.json(&["check", "scenario.toml"]), "modes.flow.estimated_memory_bytes");
    assert!(foreseen < 15e6 + 295.0 * 600.0 * 599.0, "{foreseen}");
    limited(&sandbox, &format!("-d {:.0}", foreseen * 1.35 / 1024.0), "run scenario.toml", 0);
    for command in ["run scenario.toml", "check scenario.toml"] {
        let said = String::from_utf8(limited(&all_to_all(3000), "-v 1000000", command, 2).stderr).unwrap();
        assert!(said.contains("8997000 flows at once need about") && said.contains("GB of memory"), "{said}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_backlog_that_outgrows_the_memory_is_an_error_and_no_abort() {
    let sandbox = Sandbox::with_scenario(
        "mode = 'flow'\ntopology = { kind = 'switch', hosts = 2, rate = '1Gbit/s' }\n\
         workload.web = { kind = 'poisson', load = 10, size = '1MB', count = 2000000 }",
    );
    for setting in ["policy.scheduler=fair", "policy.scheduler=varys", "transport.fluid=tcp", "mode=packet"] {
        let run = limited(&sandbox, "-d 100000", &format!("run scenario.toml --set {setting}"), 2);
        let said = String::from_utf8(run.stderr).unwrap();
        assert!(said.contains("flows at once need about"), "{said}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_sweep_keeps_little_of_each_run() {
    limited(&Sandbox::new(), "-d 40000", "compare two-racks --mode flow --seeds 1500 --jobs 1", 0);
}

#[test]
fn what_a_killed_run_left_is_cleared_by_the_next() {
    let sandbox = Sandbox::with_scenario(OVERLOAD);
    let partial = || {
        let names = fs::read_dir(sandbox.path("out")).into_iter().flatten().map(|entry| entry.unwrap().file_name());
        names.filter(|name| name.to_string_lossy().starts_with(".rackem-partial-")).count()
    };
    let mut run = sandbox.command(&["run", "scenario.toml", "--mode", "packet", "--out", "out"]);
    let (mut run, started) = (run.stdout(Stdio::null()).spawn().unwrap(), Instant::now());
    while partial() == 0 && started.elapsed() < Duration::from_secs(30) {
        std::thread::sleep(Duration::from_millis(5));
    }
    run.kill().and_then(|()| run.wait()).unwrap();
    assert_eq!(partial(), 1);
    sandbox.ok(&["run", "two-racks", "--mode", "flow", "--out", "out"]);
    assert_eq!(partial(), 0);
}

#[test]
fn a_limit_on_file_sizes_is_an_error_that_spares_the_earlier_result() {
    let sandbox = all_to_all(40);
    sandbox.ok(&["run", "two-racks", "--mode", "flow", "--out", "out"]);
    let earlier = sandbox.read("out/flows.csv");
    let said = String::from_utf8(limited(&sandbox, "-f 20", "run scenario.toml --out out", 1).stderr).unwrap();
    assert!(said.contains("flows.csv") && said.contains("File too large"), "{said}");
    assert_eq!(sandbox.read("out/flows.csv"), earlier);
}
