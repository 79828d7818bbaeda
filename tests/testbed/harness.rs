//! What the testbed's tests share: an ordinary user, and a look at processes.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::Sandbox;

/// Why this machine allows no testbed, if it does not. Any other fault is left for the tests to show.
pub fn refusal() -> Option<String> {
    let report = text(&Sandbox::new().command(&["doctor", "--quick"]).output().unwrap().stdout);
    report.contains("refuses the namespaces").then_some(report)
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[track_caller]
pub fn assert_within(actual: f64, range: std::ops::RangeInclusive<f64>) {
    assert!(range.contains(&actual), "{actual} is outside {range:?}");
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(10), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// `target` is a process id, or with a minus sign a process group.
pub fn signal(name: &str, target: impl std::fmt::Display) {
    assert!(Command::new("bash").args(["-c", &format!("kill -{name} -- {target}")]).status().unwrap().success());
}

/// A sandbox whose commands run without privileges, as `nobody` if the tests run as root. Its labs are its own.
pub struct User {
    pub sandbox: Sandbox,
    id: Option<u32>,
}

impl User {
    pub fn new(scenario: &str) -> Self {
        const NOBODY: u32 = 65_534;
        let sandbox = Sandbox::with_scenario(scenario);
        // The build's own folder may be closed to other users.
        let (built, copy) = (env!("CARGO_BIN_EXE_rackem"), sandbox.path("rackem"));
        fs::hard_link(built, &copy).or_else(|_| fs::copy(built, &copy).map(drop)).unwrap();
        fs::set_permissions(sandbox.path(""), fs::Permissions::from_mode(0o777)).unwrap();
        let is_root = fs::metadata(sandbox.path("")).unwrap().uid() == 0;
        Self { sandbox, id: is_root.then_some(NOBODY) }
    }

    /// A shell command, in which `rackem` is the program under test.
    pub fn shell(&self, script: &str) -> Command {
        let home = self.sandbox.path("");
        let mut command = Command::new("bash");
        command.args(["-ec", script]).current_dir(&home).env("TMPDIR", &home).env("HOME", &home);
        command.env("PATH", format!("{}:/usr/bin:/bin:/usr/sbin:/sbin", home.display()));
        self.id.map(|id| command.uid(id).gid(id));
        command
    }

    #[track_caller]
    pub fn expect(&self, script: &str, status: i32) -> Output {
        let output = self.shell(script).output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{script}: {}{}", text(&output.stdout), text(&output.stderr));
        output
    }

    /// The stdout of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, script: &str) -> String {
        text(&self.expect(script, 0).stdout)
    }

    #[track_caller]
    pub fn json(&self, script: &str) -> Value {
        serde_json::from_str(&self.ok(script)).unwrap()
    }

    /// Checks that a command ends with `status` and that its stderr has each of `words`.
    #[track_caller]
    pub fn fails(&self, script: &str, status: i32, words: &[&str]) {
        let message = text(&self.expect(script, status).stderr);
        assert!(words.iter().all(|word| message.contains(word)), "{script}: expected {words:?} in: {message}");
    }

    /// The living processes that come from this user's commands, which all inherit its `TMPDIR`.
    pub fn processes(&self) -> Vec<u32> {
        let mark = format!("TMPDIR={}\0", self.sandbox.path("").display());
        let pids =
            fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        pids.filter(|pid| fs::read(format!("/proc/{pid}/environ")).is_ok_and(|all| text(&all).contains(&mark)))
            .collect()
    }
}

impl Drop for User {
    fn drop(&mut self) {
        // A test that failed may have left a lab up.
        let _ = self.shell("rackem lab down --all").output();
    }
}
