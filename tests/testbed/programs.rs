//! An ordinary user's programs in a scenario.

use std::process::Stdio;

use crate::harness::{User, assert_within, eventually, signal};
use crate::support::{Row, number};

const RUN: &str = "rackem run scenario.toml --allow-exec --out out";

/// Four hosts on a switch, with these entries of the workload `jobs`.
fn user(entries: &str) -> User {
    User::new(&format!(
        "mode = 'testbed'\ntopology = {{ kind = 'switch', hosts = 4, rate = '100Mbit/s' }}\n\
         [workload.jobs]\nkind = 'programs'\n[workload.jobs.run]\n{entries}"
    ))
}

fn statuses(user: &User) -> Vec<String> {
    let brief = |row: &Row| format!("{} {} {}", &row["name"], &row["host"], &row["status"]);
    user.sandbox.rows("out/programs.csv").iter().map(brief).collect()
}

/// Replays out/program-flows.csv on the run's own topology, and returns the verdict of `validate` on the real times.
fn replay(user: &User) -> serde_json::Value {
    user.sandbox.write(
        "replay.toml",
        "topology = 'scenario.toml'\nworkload.real = { kind = 'flows', path = 'out/program-flows.csv' }",
    );
    let verdict = user.json("rackem validate replay.toml --measured out/program-flows.csv --json");
    assert_eq!(number(&verdict, "measured.matched"), user.sandbox.rows("out/program-flows.csv").len() as f64);
    assert!(verdict["modes"]["flow"].is_object() && verdict["modes"]["packet"].is_object(), "{verdict:#}");
    verdict
}

fn redis_runs_beside_other_traffic_and_a_failure() {
    for network in ["kernel", "emulated"] {
        let user = User::new(include_str!("../../examples/redis.toml"));
        let summary = user.json(&format!("{RUN} --json --set testbed.network={network}"));
        assert_eq!(number(&summary, "workloads.web.flows.finished"), 400.0);
        assert_eq!(statuses(&user), ["clients h4 0", "clients h5 0", "clients h6 0", "clients h7 0", "server h0 stopped"]);
        assert!(user.sandbox.read("out/logs/cache.clients.h5.log").contains("\"GET\""));
        // Four clients each set and get 1,000 values of 4,000 bytes.
        assert_within(number(&summary, "program_flows.bytes"), 32e6..=33e6);
        assert_within(number(&summary, "program_flows.count"), 16_000.0..=16_300.0);
        replay(&user);
    }
}

fn an_mpi_job_reduces_across_four_hosts() {
    let user = User::new(include_str!("../../examples/mpi.toml"));
    user.sandbox.write("allreduce.c", include_str!("../../examples/allreduce.c"));
    user.ok(&format!("mpicc allreduce.c -o allreduce; {RUN}"));
    let log = user.sandbox.read("out/logs/mpi.job.h0.log");
    let flows = user.sandbox.rows("out/program-flows.csv");
    for host in ["h0", "h1", "h2", "h3"] {
        assert!(log.contains(&format!("{host} has the sum 10")), "{log}");
        assert!(flows.iter().filter(|flow| &flow["src"] == host).map(|flow| flow.number("bytes")).sum::<f64>() > 1e6);
    }
    replay(&user);
}

fn a_transfer_is_timed_as_the_simulators_time_it() {
    let user = user(
        "server = { on = 'h1', command = ['iperf3', '-s'], daemon = true, ready_port = 5201 }
        client = { on = 'h0', command = ['bash', '-c', 'iperf3 -c {server} -n 4M'], after = ['server'] }",
    );
    user.ok(&format!("{RUN} --set testbed.network=emulated"));
    let flows = user.sandbox.rows("out/program-flows.csv");
    let largest = flows.iter().max_by_key(|flow| flow.number("bytes") as u64).unwrap();
    assert_eq!([&largest["src"], &largest["dst"]], ["h0", "h1"]);
    assert_within(largest.number("bytes") * 8.0 / largest.number("fct_s") / 95.6e6, 0.7..=1.02);
}

fn programs_start_in_order_and_know_their_places() {
    let user = user(
        "first = { on = 'h3', command = ['sleep', '0.2'], start = '100ms' }
        [workload.jobs.run.then]
        count = 2
        after = ['first']
        env = { PEERS = '{hosts}' }
        command = ['sh', '-c', 'echo $(uname -n) {host} {index} $PEERS {first} {{host}} \"$0\" $(ls scenario.*)', '$x; y']",
    );
    user.ok(RUN);
    assert_eq!(user.sandbox.read("out/logs/jobs.then.h1.log"), "h1 h1 1 h0,h1 h3 {host} $x; y scenario.toml\n");
    let rows = user.sandbox.rows("out/programs.csv");
    assert_within(rows[0].number("start_s"), 0.1..=0.25);
    assert!(rows[0].number("end_s") >= 0.3 && rows[1].number("start_s") >= rows[0].number("end_s"));
    assert_eq!(user.sandbox.read("out/program-flows.csv"), "src,dst,bytes,start_s,fct_s\n");
}

fn each_failure_is_named_and_its_log_kept() {
    let cases: [(&str, i32, &[&str], &str); 5] = [
        ("command = ['nonesuch']", 2, &["cannot run `nonesuch` on h0"], "unstarted"),
        ("command = ['sh', '-c', 'echo oh no; exit 3']", 1, &["failed with status 3", "oh no"], "3"),
        ("command = ['sh', '-c', 'kill -SEGV $$']", 1, &["ended by SIGSEGV"], "SIGSEGV"),
        ("command = ['sleep', '60'], timeout = '200ms'", 1, &["did not end within its timeout of 200ms"], "timeout"),
        ("command = ['sleep', '60'], daemon = true, ready_port = 80, timeout = '200ms'", 1, &["open port 80"], "timeout"),
    ];
    for (keys, status, words, recorded) in cases {
        let user = user(&format!(
            "a = {{ on = 'h1', command = ['echo', 'hello'] }}\nb = {{ on = 'h0', after = ['a'], {keys} }}\n\
             c = {{ on = 'h2', after = ['b'], command = ['true'] }}"
        ));
        user.fails(RUN, status, &[words, &["workload.jobs.run.b", "kept in out/logs"]].concat());
        assert_eq!(statuses(&user), ["a h1 0".into(), format!("b h0 {recorded}"), "c h2 unstarted".into()]);
        assert_eq!(user.sandbox.read("out/logs/jobs.a.h1.log"), "hello\n");
        assert_eq!(user.json("cat out/summary.json")["complete"], false);
        user.fails("rackem run scenario.toml --allow-exec", status, &["kept in"]);
        assert_eq!(user.ok("cat rackem-logs-*/jobs.a.h1.log"), "hello\n");
        assert!(user.processes().is_empty());
    }
}

fn a_daemon_gets_term_and_then_kill() {
    let user = user(
        "stubborn = { on = 'h0', daemon = true, command = ['sh', '-c', 'trap \"echo no\" TERM; while :; do sleep 1; done'] }
        work = { on = 'h1', command = ['sleep', '0.3'] }",
    );
    user.ok(RUN);
    assert!(user.sandbox.read("out/logs/jobs.stubborn.h0.log").contains("no\n"));
    assert_eq!(statuses(&user), ["stubborn h0 stopped", "work h1 0"]);
    assert!(user.processes().is_empty());
}

/// Each of rackem's processes in turn is the one that is killed.
fn nothing_is_left_after_sigkill() {
    for victim in 0..4 {
        let user = user("all = { on = 'all', command = ['sh', '-c', 'setsid --fork sleep 60; touch {host}; sleep 60'] }");
        let mut run = user.shell(&format!("exec {RUN}")).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        eventually("the programs run", || (0..4).all(|host| user.sandbox.path(&format!("h{host}")).exists()));
        let is_ours = |pid: &u32| std::fs::read(format!("/proc/{pid}/comm")).is_ok_and(|name| name.starts_with(b"rackem"));
        signal("KILL", user.processes().into_iter().filter(is_ours).nth(victim).unwrap());
        eventually("no program is left", || user.processes().is_empty());
        assert!(!run.wait().unwrap().success());
    }
}

tests![
    redis_runs_beside_other_traffic_and_a_failure: ["redis-server", "redis-benchmark"],
    an_mpi_job_reduces_across_four_hosts: ["mpicc", "mpirun"],
    a_transfer_is_timed_as_the_simulators_time_it: ["iperf3"],
    programs_start_in_order_and_know_their_places,
    each_failure_is_named_and_its_log_kept,
    a_daemon_gets_term_and_then_kill,
    nothing_is_left_after_sigkill,
];
