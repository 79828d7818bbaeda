//! Transports as a user meets them: by workload, with their own settings, and with an algorithm of one's own.

use rackem::policy::{NoSettings, Registry};
use rackem::transport::{Ack, Congestion, Control, Signal};
use rackem::{ErrorKind, Loader, Rate, Run, Time};

use crate::support::{Sandbox, assert_near, example_program, number};

const TWO_WORKLOADS: &str = r#"[topology]
kind = "switch"
hosts = 4
rate = "1Gbit/s"
delay = "1ms"

[workload.plain]
kind = "flows"
list = [{ src = "h0", dst = "h1", size = "1MB" }]

[workload.own]
kind = "flows"
list = [{ src = "h2", dst = "h3", size = "1MB" }]

[workload.own.transport]
max_window = "14480B"
"#;

#[test]
fn a_workload_has_its_own_transport_in_both_simulators_and_in_a_replay() {
    let sandbox = Sandbox::with_scenario(TWO_WORKLOADS);
    for mode in ["flow", "packet"] {
        sandbox.ok(&["run", "scenario.toml", "--mode", mode, "--out", mode]);
        let again = sandbox.json(&["run", &format!("{mode}/scenario.toml")]);
        // Ten segments in each round trip of 4 ms.
        assert_near(number(&again, "workloads.own.flows.mean_s"), 0.28, 0.02);
        assert!(number(&again, "workloads.plain.flows.mean_s") < 0.03, "{again:#}");
    }
    let validation = sandbox.json(&["validate", "scenario.toml", "--modes", "packet"]);
    assert!(number(&validation, "modes.packet.flows.max_error") < 2.0, "{validation:#}");
}

#[test]
fn an_unknown_algorithm_or_a_bad_setting_is_named_with_its_line() {
    for (more, line, words) in [
        ("congestion = 'cubik'", 17, "did you mean `cubic`?"),
        ("stack = 'bsd'", 17, "linux, rfc"),
        ("header = '8B'", 17, "at least 40B"),
        ("\n[workload.own.transport.dctcp]\ngain = 2", 19, "workload.own.transport.dctcp.gain: must be above 0"),
        ("\n[transport.cubic]\nhistart = false", 19, "did you mean `hystart`?"),
        ("\n[transport.cubik]\nhystart = false", 18, "did you mean `cubic`?"),
        ("\n[transport]\ncongestion = 'vegas'", 19, "reno, cubic, dctcp, bbr"),
    ] {
        let error = Sandbox::with_scenario(&format!("{TWO_WORKLOADS}{more}")).refused(&["run", "scenario.toml"]);
        assert!(error.contains(&format!("scenario.toml:{line}:")) && error.contains(words), "{more}: {error}");
    }
}

#[test]
fn a_reused_connection_keeps_its_window_until_it_has_idled() {
    let flow = |start| format!("{{ src = 'h0', dst = 'h1', size = '1MB', start = '{start}ms' }}");
    let list = format!("workload.plain.list=[{}]", [0, 100, 5000].map(flow).join(","));
    let sandbox = Sandbox::with_scenario(TWO_WORKLOADS);
    let times = |reuse: &str| {
        let sets = ["--set", &list, "--set", reuse, "--set", "transport.handshake=true"];
        sandbox.ok(&[&["run", "scenario.toml", "--out", "out"], &sets[..]].concat());
        let rows = sandbox.rows("out/flows.csv");
        [0, 1, 2].map(|id| rows.iter().find(|row| row.number("id") == f64::from(id)).unwrap().number("fct_s"))
    };
    let ([fresh, second, _], [first, warm, idled]) = (times("transport.reuse=false"), times("transport.reuse=true"));
    assert_near(second, fresh, 0.02);
    assert_near(first, fresh, 0.02);
    // The time on the wire and the way there; and after the idle spell, all but the handshake.
    assert_near(warm, 0.00837 + 0.002, 0.05);
    assert_near(idled, fresh - 0.004, 0.05);
}

/// Does one thing with every ACK, and comes down to `after_loss`.
struct Scripted {
    on_ack: fn(&mut Control),
    after_loss: f64,
}

impl Congestion for Scripted {
    fn on_ack(&mut self, _: &Ack, control: &mut Control) {
        (self.on_ack)(control);
    }

    fn on_congestion(&mut self, _: Signal, _: &Control) -> f64 {
        self.after_loss
    }
}

/// The time of the plain flow under each stack.
fn run_scripted(on_ack: fn(&mut Control), after_loss: f64, loss: f64) -> [rackem::Result<f64>; 2] {
    let mut registry = Registry::default();
    registry.add_congestion("mine", "", move |_: &NoSettings, _| Ok(Scripted { on_ack, after_loss }));
    ["linux", "rfc"].map(|stack| {
        let loader = Loader::new().registry(registry.clone()).set(format!("topology.loss={loss:?}"));
        let loader = loader.set("transport.congestion=mine").set(format!("transport.stack={stack}"));
        let scenario = loader.set("workload.own.transport={}").parse(TWO_WORKLOADS, "scenario.toml")?;
        Ok(Run::new(&scenario).execute()?.flows.max_s.unwrap_or(Time::NEVER.secs()))
    })
}

#[test]
fn an_algorithm_may_give_a_rate_alone() {
    let paced = |control: &mut Control| {
        (control.window, control.pacing_rate) = (f64::INFINITY, Some(Rate::from_bytes_per_sec(1e6)));
    };
    run_scripted(paced, 10.0, 0.0).into_iter().for_each(|time| assert_near(time.unwrap(), 1.0, 0.02));
}

#[test]
fn what_no_sender_can_follow_ends_the_run_with_the_name_of_the_algorithm() {
    type Change = fn(&mut Control);
    let scripts: [(Change, f64, &str); 6] = [
        (|control| control.window = 0.0, 10.0, "a window of 0 segments"),
        (|control| control.window = f64::NAN, 10.0, "a window of NaN segments"),
        (|control| control.pacing_rate = Some(Rate::from_bits_per_sec(f64::NAN)), 10.0, "a pacing rate of NaN"),
        (|control| control.pacing_rate = Some(Rate::ZERO), 10.0, "a pacing rate of 0"),
        (|_| {}, 0.0, "a window of 0 segments"),
        (|_| {}, f64::NAN, "a window of NaN segments"),
    ];
    for (on_ack, after_loss, words) in scripts {
        for error in run_scripted(on_ack, after_loss, 0.01).map(Result::unwrap_err) {
            let text = error.to_string();
            assert!(error.kind() == ErrorKind::Failed && text.contains("`mine`") && text.contains(words), "{text}");
        }
    }
    let crawl = |control: &mut Control| control.pacing_rate = Some(Rate::from_bits_per_sec(1e-300));
    for error in run_scripted(crawl, 10.0, 0.0).map(Result::unwrap_err) {
        assert!(error.to_string().contains("100 days"), "{error}");
    }
}

#[test]
fn the_example_algorithm_is_compared_and_keeps_its_queue_short() {
    let (program, sandbox) = (example_program("own_congestion"), Sandbox::new());
    let run = |args: &str| {
        std::process::Command::new(&program).args(args.split(' ')).current_dir(sandbox.path("")).output().unwrap()
    };
    let output = run("compare incast --vary transport.congestion=cubic,short-queue --metric packets.drops --json");
    let comparison = serde_json::from_slice(&output.stdout).unwrap();
    assert!(number(&comparison, "rows.1.metrics.0.ratio") < 0.1, "{comparison:#}");

    let output = run("run incast --set transport.short-queue.queued=-1");
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(2) && error.contains("transport.short-queue.queued: must be"), "{error}");
}
