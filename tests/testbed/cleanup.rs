//! An ordinary user's run leaves nothing behind, however it ends.
//!
//! Only the worker's descriptors hold the namespaces, so they are gone when no process is left.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};

use crate::harness::{User, eventually, signal};
use crate::runs::one_flow;
use crate::support::number;

/// The machine's own interfaces, and its mounted namespaces.
fn machine() -> Vec<String> {
    let (devices, mounts) = (fs::read_to_string("/proc/net/dev").unwrap(), fs::read_to_string("/proc/mounts").unwrap());
    let names = devices.lines().filter_map(|line| Some(line.split_once(':')?.0));
    names.chain(mounts.lines().filter(|line| line.starts_with("nsfs"))).map(str::to_owned).collect()
}

fn leaves_nothing(size: &str, run: impl FnOnce(&User)) {
    let (before, user) = (machine(), User::new(&one_flow("rate = '10Mbit/s'", size, "")));
    run(&user);
    eventually("no process is left", || user.processes().is_empty());
    assert_eq!(machine(), before);
}

/// The worker's control thread stays in the namespace of the last receiver that it has set up.
fn has_delivered(worker: u32) -> bool {
    let threads = fs::read_dir(format!("/proc/{worker}/task")).into_iter().flatten().flatten();
    let control = threads.filter(|thread| fs::read(thread.path().join("comm")).is_ok_and(|name| name == b"control\n"));
    let devices: String = control.flat_map(|thread| fs::read_to_string(thread.path().join("net/dev"))).collect();
    let mut received = devices.lines().filter_map(|line| line.trim().strip_prefix("eth0:")?.split_whitespace().next());
    received.any(|bytes| bytes.parse::<u64>().unwrap() > 100_000)
}

/// Starts a run as a terminal would, and returns it and its worker once payload is moving.
fn start(user: &User) -> (Child, u32) {
    let before = machine();
    let mut command = user.shell("exec rackem run scenario.toml --out out");
    let run = command.process_group(0).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let worker = || user.processes().into_iter().find(|&pid| pid != run.id());
    eventually("the worker carries traffic", || worker().is_some_and(has_delivered));
    assert_eq!(machine(), before);
    let worker = worker().unwrap();
    (run, worker)
}

fn after_success() {
    leaves_nothing("100kB", |user| {
        assert_ne!(user.ok("id -u").trim(), "0");
        assert_eq!(number(&user.json("rackem run scenario.toml --json"), "flows.finished"), 1.0);
    });
}

fn after_an_error() {
    leaves_nothing("20MB", |user| {
        let (run, worker) = start(user);
        signal("KILL", worker);
        let output = run.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&output.stderr).contains("worker"), "{output:?}");
    });
}

fn after_ctrl_c_with_the_results_so_far() {
    leaves_nothing("20MB", |user| {
        let (mut run, _) = start(user);
        signal("INT", format!("-{}", run.id()));
        assert_eq!(run.wait().unwrap().code(), Some(1));
        assert_eq!(user.json("cat out/summary.json")["complete"], false);
        assert!(user.sandbox.rows("out/flows.csv")[0].number("delivered_bytes") > 50_000.0);
    });
}

/// A handshake takes two minutes here, and no test waits for one.
fn while_it_connects_over_long_delays() {
    for name in ["INT", "TERM"] {
        let user = User::new(&one_flow("rate = '10Mbit/s', delay = '30s'", "1MB", ""));
        let mut run = user.shell("exec rackem run scenario.toml --out out").stdout(Stdio::null()).spawn().unwrap();
        eventually("the worker is there", || user.processes().len() > 1);
        std::thread::sleep(std::time::Duration::from_millis(300));
        signal(name, run.id());
        eventually("the run ends", || run.try_wait().unwrap().is_some());
        assert_eq!(run.wait().unwrap().code(), Some(1));
        assert_eq!(user.json("cat out/summary.json")["complete"], false);
    }
    let user = User::new(&one_flow("rate = '10Mbit/s', delay = '30s'", "1MB", "duration = '200ms'"));
    let summary = user.json("timeout -s KILL 20 rackem run scenario.toml --json");
    assert_eq!((number(&summary, "elapsed_s"), number(&summary, "flows.finished")), (0.2, 0.0));
}

fn after_sigkill() {
    leaves_nothing("20MB", |user| {
        let (mut run, _) = start(user);
        run.kill().unwrap();
        run.wait().unwrap();
    });
}

tests![after_success, after_an_error, after_ctrl_c_with_the_results_so_far, while_it_connects_over_long_delays, after_sigkill];
