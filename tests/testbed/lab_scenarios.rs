//! `lab play` and `lab run`.

use std::process::Stdio;

use crate::harness::{User, assert_within, eventually, signal};
use crate::lab::{lab, link};
use crate::support::number;

/// It takes half a second at 50 Mbit/s.
const FLOW: &str = "workload.one = { kind = 'flows', list = [{ src = 'h0', dst = 'h3', bytes = '3MB' }] }\n";

fn a_scenario_is_played_on_the_lab_as_it_is_and_leaves_it_so() {
    for network in ["kernel", "emulated"] {
        let user = lab(&format!("--set testbed.network={network} --set topology.queue=fair"));
        user.ok("rackem lab link lab tor0 core0 --down");
        user.sandbox.write("play.toml", &format!("{FLOW}event = [{{ at = '0s', link = ['h0', 'tor0'], share = 0.5 }}]"));
        for _ in 0..2 {
            assert_within(number(&user.json("rackem lab play lab play.toml --json --out out"), "flows.max_s"), 0.95..=1.4);
            assert_within(user.sandbox.rows("out/links.csv")[0].number("bytes"), 3.1e6..=3.4e6);
        }
        let stats = user.json("rackem lab stats lab --json");
        assert_eq!(link(&stats, "h0", "tor0")["rate_bps"], 50e6);
        assert_eq!(link(&stats, "tor0", "core0")["up"], false);
        assert!(number(link(&stats, "tor0", "core1"), "bytes") > 6e6);
    }
}

fn events_alone_act_on_a_labs_programs_until_the_player_ends() {
    let user = lab("");
    user.sandbox.write("cut.toml", "duration = '1min'\nevent = [{ at = '0s', on = 'rack0', uplink_share = 0 }]");
    let mut player = user.shell("exec rackem lab play lab cut.toml").stdout(Stdio::null()).spawn().unwrap();
    let is_joined = || user.shell("rackem lab exec lab h0 -- ping -c 1 -W 0.2 h3").output().unwrap().status.success();
    eventually("the rack is cut off", || !is_joined());
    user.fails("rackem lab play lab cut.toml", 1, &["another scenario is being played"]);
    player.kill().and_then(|()| player.wait()).unwrap();
    eventually("the rack is joined again", is_joined);
}

fn programs_are_played_too() {
    let user = lab("");
    user.sandbox.write("ping.toml", "workload.p = { kind = 'programs', run.p = { on = 'rack0', command = ['ping', '-c1', 'h3'] } }");
    assert_eq!(number(&user.json("rackem lab play lab ping.toml --allow-exec --json"), "jobs.finished"), 2.0);
    user.fails("rackem lab play lab ping.toml --allow-exec --set transport.mss=500B", 2, &["mss", "the lab's"]);
}

fn up_says_what_it_does_not_play() {
    let user = User::new(&format!("topology = {{ kind = 'switch', hosts = 4, rate = '50Mbit/s' }}\n{FLOW}"));
    let said = user.ok("rackem lab up scenario.toml");
    assert!(said.contains("workloads are not played until `rackem lab play scenario scenario.toml`"), "{said}");
}

fn a_lab_lives_as_long_as_its_command() {
    let user = User::new("topology = { kind = 'switch', hosts = 2, rate = '50Mbit/s' }");
    let is_clear = || user.processes().is_empty() && user.ok("ls rackem-labs-*").is_empty();
    let inside = "rackem lab exec $RACKEM_LAB h0 -- setsid --fork sleep 60 >/dev/null 2>&1";
    user.expect(&format!("rackem lab run scenario.toml -- sh -ec '{inside}; exit 7'"), 7);
    assert!(is_clear());
    user.fails("rackem lab run scenario.toml -- nonesuch", 2, &["cannot run `nonesuch`"]);
    for name in ["TERM", "KILL"] {
        let script = format!("exec rackem lab run scenario.toml -- sh -ec '{inside}; touch {name}; exec sleep 60'");
        let mut run = user.shell(&script).stderr(Stdio::null()).spawn().unwrap();
        eventually("the command runs", || user.sandbox.path(name).exists());
        signal(name, run.id());
        assert!(!run.wait().unwrap().success());
        eventually("nothing is left", is_clear);
    }
}

tests![
    a_scenario_is_played_on_the_lab_as_it_is_and_leaves_it_so,
    events_alone_act_on_a_labs_programs_until_the_player_ends: ["ping"],
    programs_are_played_too: ["ping"],
    up_says_what_it_does_not_play,
    a_lab_lives_as_long_as_its_command,
];
