//! Policies that are not built in: a Rust trait, or a program.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::{Sandbox, assert_near, case, example_program, facebook_trace, number};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");

/// Two coflows of 1 MB into one host, which take 8 ms each when alone.
const SCENARIO: &str = r#"mode = "flow"
topology = { kind = "switch", hosts = 3, rate = "1Gbit/s", delay = "0s" }
transport.header = "0B"
workload.pair = { kind = "flows", path = "pair.csv" }
policy.scheduler = "mine"
policy.mine.command = ["python3", "mine.py"]
"#;
const RUN: [&str; 3] = ["run", "own/scenario.toml", "--allow-exec"];

/// A program that notes its id, greets, and meets each later message `m` with the Python statement `reaction`.
fn program(reaction: &str) -> String {
    format!(
        r#"import json, os, subprocess, sys, time
def note(pid): print(pid, file=open("pids", "a"), flush=True)
def say(**keys): print(json.dumps({{"id": m["id"], **keys}}), flush=True)
note(os.getpid())
start = m = json.loads(input())
say(protocol=start["settings"].get("speaks", 1), flows=start["settings"].get("flows", False))
for m in map(json.loads, sys.stdin):
    {reaction}
"#
    )
}

fn sandbox(reaction: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("own/scenario.toml", SCENARIO);
    sandbox.write("own/pair.csv", "src,dst,bytes,coflow\n1,0,1000000,a\n2,0,1000000,b\n");
    sandbox.write("own/mine.py", &program(reaction));
    sandbox
}

fn with<'a>(args: &[&'a str], settings: &[&'a str]) -> Vec<&'a str> {
    args.iter().copied().chain(settings.iter().flat_map(|&setting| ["--set", setting])).collect()
}

fn end_times_ms(sandbox: &Sandbox, args: &[&str]) -> Vec<f64> {
    sandbox.ok(&[args, &["--out", "out"]].concat());
    sandbox.rows("out/flows.csv").iter().map(|flow| (flow.number("end_s") * 1e3).round()).collect()
}

#[track_caller]
fn wait_until(what: &str, holds: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !holds() {
        assert!(Instant::now() < deadline, "never: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
fn assert_none_left(sandbox: &Sandbox) {
    for pid in sandbox.read("own/pids").lines() {
        let status = || std::fs::read_to_string(format!("/proc/{pid}/stat"));
        wait_until("the program ends", || status().map_or(true, |status| status.contains(") Z ")));
    }
}

fn assert_same_as_built_in(scenario: &[&str]) {
    let mean = |settings| number(&Sandbox::new().json(&with(scenario, settings)), "coflows.mean_s");
    let built_in = mean(&["policy.placer=2d", "policy.scheduler=varys"]);
    assert_near(mean(&["policy.placer=python-2d", "policy.scheduler=python-varys"]), built_in, 1e-9);
    assert!(mean(&["policy.placer=given", "policy.scheduler=fair"]) > built_in * 1.05);
}

#[test]
fn the_python_examples_equal_2d_and_varys() {
    assert_same_as_built_in(&["run", &format!("{EXAMPLES}/programs.toml"), "--allow-exec"]);
}

#[test]
#[cfg_attr(not(public_data), ignore = "RACKEM_DATA is not set")]
fn the_python_examples_equal_2d_and_varys_on_the_facebook_trace() {
    let trace = facebook_trace();
    let [placer, scheduler] = [("2d", "two_d"), ("varys", "varys")]
        .map(|(name, file)| format!("policy.python-{name}.command=['python3', '{EXAMPLES}/{file}.py']"));
    let crowded = ["workload.trace.limit=60", "workload.trace.max_width=2000", "workload.trace.time_scale=0.001"];
    let settings = [&[trace.as_str(), &placer, &scheduler][..], &crowded].concat();
    assert_same_as_built_in(&with(&["run", &case("coflows/switch.toml"), "--allow-exec"], &settings));
}

#[test]
fn a_rust_policy_gets_the_whole_command_line() {
    let program = example_program("own_policy");
    let sandbox = sandbox("");
    sandbox.write("own/scenario.toml", &SCENARIO[..SCENARIO.find("policy").unwrap()]);
    let own = |args: &[&str]| {
        let output = Command::new(&program).args(args).current_dir(sandbox.path("own")).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let json = |args: &[&str]| {
        let args = with(args, &["policy.scheduler=oldest-first"]);
        serde_json::from_str::<Value>(&own(&[&args[..], &["scenario.toml", "--json"]].concat())).unwrap()
    };
    assert!(own(&["run", "--help"]).contains("oldest-first"));
    assert_near(number(&json(&["run"]), "coflows.mean_s"), 0.012, 1e-6);
    let comparison = json(&["compare", "--vary", "policy.oldest-first.at_once=1,2", "--metric", "coflows.mean_s"]);
    assert_near(number(&comparison, "rows.1.metrics.0.ratio"), 16.0 / 12.0, 1e-6);
    let validation = json(&["validate", "--modes", "packet", "--set", "transport.header=66B"]);
    assert!(number(&validation, "modes.packet.flows.max_error") < 0.05);
}

#[test]
fn nothing_starts_without_permission_and_check_starts_nothing() {
    let sandbox = sandbox("say(order=[])");
    for command in [&["run"][..], &["check"], &["compare"], &["validate"], &["probe", "--from", "h0", "--to", "h1"]] {
        let error = sandbox.refused(&[command, &["own/scenario.toml"]].concat());
        assert!(error.contains("scenario.toml:6: policy.mine.command") && error.contains("--allow-exec"), "{error}");
    }
    let (path, loader) = (sandbox.path("own/scenario.toml"), rackem::Loader::new());
    assert_eq!(loader.load(&path).unwrap_err().key(), Some("policy.mine.command"));
    let scenario = loader.allow_exec(true).load(&path).unwrap();
    sandbox.ok(&["check", "own/scenario.toml", "--allow-exec"]);
    assert!(!sandbox.path("own/pids").exists());
    assert_eq!(rackem::Run::new(&scenario).execute().unwrap().flows.finished, 2);
    assert_none_left(&sandbox);
}

#[test]
fn a_wrong_table_is_refused() {
    let sandbox = sandbox("say(order=[])");
    for (setting, expected) in [
        ("policy.mine.command=python3 mine.py", "a list of words"),
        ("policy.mine.command=[]", "a list of words"),
        ("policy.mine.command=['./absent']", "cannot start `./absent`"),
        ("policy.mine.timeout=0s", "timeout: must be above zero"),
        ("policy.mine.folder_path=absent", "is not a folder"),
        ("policy.mine.timout=1s", "did you mean `timeout`"),
        ("policy.varys.command=['true']", "cannot be called `varys`"),
        ("policy.placer.command=['true']", "cannot be called `placer`"),
    ] {
        let error = sandbox.refused(&with(&RUN, &[setting]));
        assert!(error.contains(expected), "{setting}: {error}");
    }
}

#[test]
fn words_stay_words_and_the_resolved_scenario_runs_from_elsewhere() {
    let sandbox = sandbox("assert sys.argv[1:] == ['$HOME; *']; say(order=[1] if m['time_s'] == 0 else [])");
    let args = with(&RUN, &["policy.mine.command=['python3', 'mine.py', '$HOME; *']"]);
    assert_eq!(end_times_ms(&sandbox, &args), [16.0, 8.0]);
    sandbox.write("far/away.toml", &sandbox.read("out/scenario.toml"));
    assert_eq!(end_times_ms(&sandbox, &["run", "far/away.toml", "--allow-exec"]), [16.0, 8.0]);

    let sweep = ["compare", "far/away.toml", "--allow-exec", "--out", "sweep"];
    let reuses = || String::from_utf8_lossy(&sandbox.expect(&sweep, 0).stderr).contains("stored already");
    assert_eq!((reuses(), reuses()), (false, true));
    sandbox.write("own/mine.py", &program("say(order=[])"));
    assert!(!reuses());
}

#[test]
fn a_scheduler_may_set_each_flow_and_ask_to_be_woken() {
    let remember = "flows = [f for c in m['coflows'] for f in c['flows']] if m['id'] == 1 else flows";
    let sandbox = sandbox(&format!(
        "{remember}; a, b = [f['id'] for f in flows]; \
         say(flows=[{{'id': a, 'bytes_per_s': 25e6}}], wake_s=0.02) if m['id'] == 1 else \
         say(flows=[{{'id': a, 'class': 1}}, {{'id': b}}] if m['id'] == 2 else [])"
    ));
    // Half of the first in 20 ms; then the second passes it, and it sends the rest.
    let args = with(&RUN, &["policy.mine.settings.flows=true", "policy.mine.uses_classes=true"]);
    assert_eq!(end_times_ms(&sandbox, &args), [32.0, 28.0]);
}

#[test]
fn messages_carry_only_changes_and_no_flows() {
    let sandbox = sandbox("print(json.dumps(m), file=open('log', 'a'), flush=True); say(order=[])");
    sandbox.ok(&RUN);
    let log: Vec<Value> = sandbox.read("own/log").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let count = |message: &Value, key: &str| message[key].as_array().unwrap().len();
    let counts = log.iter().map(|message| ["capacities", "coflows", "gone"].map(|key| count(message, key)));
    assert_eq!(counts.take(2).collect::<Vec<_>>(), [[6, 2, 0], [0, 0, 1]]);
    assert_eq!(number(&log[0], "coflows.0.loads.0.1"), 1e6);
    assert!(log[0]["coflows"][0].get("flows").is_none());
}

#[test]
fn a_program_dispatches_as_fifo_does() {
    let sandbox = Sandbox::new();
    let fifo =
        "free.update((h['id'], h['free_slots']) for h in m['hosts']); tasks.update((t['id'], t) for t in m['tasks'])
    assign = []
    for task in sorted(tasks):
        for host in [host for host in tasks[task]['allowed'] if free[host]][:1]:
            free[host] -= 1; del tasks[task]; assign.append([task, host])
    say(assign=assign)";
    sandbox.write("mine.py", &format!("free, tasks = {{}}, {{}}\n{}", program(fifo)));
    sandbox.write("scenario.toml", &std::fs::read_to_string(case("policies/three-reducers.toml")).unwrap());
    let joules = |dispatcher| {
        let settings = ["policy.mine.command=['python3', 'mine.py']", dispatcher];
        number(&sandbox.json(&with(&["run", "scenario.toml", "--allow-exec"], &settings)), "energy.joules")
    };
    assert_eq!(joules("policy.dispatcher=mine"), joules("policy.dispatcher=fifo"));
}

#[test]
fn a_program_that_crashes_stalls_or_talks_nonsense_is_named_and_ended() {
    let (none, placer) = (&[][..], &["policy.scheduler=fair", "policy.placer=mine"][..]);
    for (reaction, settings, expected) in [
        ("sys.exit(3)", none, "ended before it answered `schedule` at 0s (exit status: 3)"),
        ("os.close(1); time.sleep(60)", none, "closed its stdin or stdout"),
        ("note(subprocess.Popen(['sleep', '60']).pid); time.sleep(60)", &["policy.mine.timeout=3s"], "within 3"),
        ("print('hello', flush=True)", none, "`hello` is not a JSON object"),
        ("say(order=[]); say(order=[])", none, "it lacks `\"id\": 2`"),
        ("say(ordre=[])", none, "unknown field `ordre`"),
        ("say(order=[0, 0])", none, "coflow 0 twice"),
        ("say(order=[0.5])", none, "order[0]"),
        ("say()", none, "either `order` or `flows`"),
        ("say(order=[], wake_s=-1)", none, "in the past"),
        ("say(flows=[{'id': 99}])", none, "flow 99"),
        ("say(flows=[{'id': 0, 'bytes_per_s': -1}])", none, "negative rate"),
        ("say(flows=[{'id': 0, 'class': 1}])", none, "uses_classes"),
        ("pass", &["policy.mine.settings.speaks=2"], "protocol 2, not 1"),
        ("say(senders=[7], receivers=[0])", placer, "host 7, but there are only 3"),
    ] {
        let sandbox = sandbox(reaction);
        let error = String::from_utf8(sandbox.expect(&with(&RUN, settings), 1).stderr).unwrap();
        assert!(error.contains(expected), "{reaction}: {error}");
        assert_none_left(&sandbox);
    }
}

#[test]
fn ctrl_c_keeps_the_results_and_no_signal_leaves_the_program_running() {
    let busy = "open('ready', 'w'); say(flows=[], wake_s=m['time_s'] + 0.001)";
    for (signal, reaction) in [("INT", busy), ("KILL", "open('ready', 'w'); time.sleep(60)")] {
        let sandbox = sandbox(reaction);
        let mut command = sandbox.command(&[&RUN[..], &["--out", "out"]].concat());
        let mut run = command.process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        wait_until("the program is asked", || sandbox.path("own/ready").exists());
        // To the whole group, as a terminal sends it.
        let kill = format!("kill -s {signal} -- -{}", run.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        assert!(!run.wait().unwrap().success());
        assert_none_left(&sandbox);
        assert!(signal == "KILL" || sandbox.read("out/summary.json").contains("\"complete\": false"));
    }
}
