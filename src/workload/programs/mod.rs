//! The `programs` workload: users' own programs, at the testbed's hosts.

mod template;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use template::{OWN_WORDS, fill};
use toml::{Table, Value};

use crate::model::settings::{self, require};
use crate::model::{Error, HostId, Result, Time, limits};
use crate::topology::{Selector, Topology};

const MOST_COPIES: u64 = 10_000;

/// Programs of your own. They need `--allow-exec` and the testbed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Programs")]
pub struct Settings {
    /// The programs run in this folder. The default is the scenario's folder.
    #[serde(default)]
    pub folder_path: PathBuf,
    /// These tables describe the programs. Their names may have letters, digits, `_` and `-`.
    pub run: BTreeMap<String, Entry>,
}

/// Each entry is a program, of which one or more copies run.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "ProgramEntry")]
pub struct Entry {
    /// One copy runs on each of these hosts.
    pub on: Option<Selector>,
    /// This many copies run on hosts that the workload's placer chooses, in place of `on`.
    pub count: Option<u32>,
    /// This lists the program and its arguments, which no shell reads. `{NAME}` becomes the host of that entry, and
    /// `{host}`, `{index}` and `{hosts}` describe this copy.
    pub command: Vec<String>,
    /// If true, the program is stopped when the workload's other programs have ended. If there are none, it runs as
    /// long as the rest of the scenario.
    #[serde(default)]
    pub daemon: bool,
    /// A daemon is ready once its host listens on this TCP or UDP port. If left out, it is ready once it has started.
    pub ready_port: Option<u16>,
    /// The program waits until these entries are ready, if they are daemons, or else until they have ended.
    #[serde(default)]
    pub after: Vec<String>,
    /// The program starts no earlier than this.
    #[serde(default)]
    pub start: Time,
    /// The program must end within this real time. With `ready_port` it must be ready within it, and the default is
    /// then 10 s.
    pub timeout: Option<Time>,
    /// These variables are added to the program's environment.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
}

/// Refuses the programs of `scenario` unless they are `allowed`, and says where they run: its file is in `folder`.
pub fn adopt(scenario: &mut Table, folder: &Path, allowed: bool) -> Result<()> {
    let workloads = scenario.get_mut("workload").and_then(Value::as_table_mut).into_iter().flatten();
    for (name, value) in workloads.filter(|(_, value)| value.get("kind").and_then(Value::as_str) == Some("programs")) {
        let Some(table) = value.as_table_mut() else { continue };
        settings::allow_program(table, folder, allowed).map_err(|error| error.at_key(name).at_key("workload"))?;
    }
    Ok(())
}

impl Settings {
    /// Checks every entry, and returns the hosts of each in order of their names; `None` if its placer decides.
    pub fn check(&self, topology: &Topology) -> Result<Vec<Option<Vec<HostId>>>> {
        require(self.folder_path.is_dir(), "folder_path", "is not a folder")?;
        require(!self.run.is_empty(), "run", "names no program; add a table such as `[workload.NAME.run.server]`")?;
        let check = |(name, entry): (&String, &Entry)| {
            let checked = check_name(name).and_then(|()| self.check_order(name)).and_then(|()| entry.check(topology));
            checked.map_err(|error| error.at_key(name).at_key("run"))
        };
        self.run.iter().map(check).collect()
    }

    /// Refuses an entry that waits for an unknown one, or for itself by way of any others.
    fn check_order(&self, name: &str) -> Result<()> {
        if let Some(unknown) = self.run[name].after.iter().find(|other| !self.run.contains_key(*other)) {
            return Err(Error::unknown("program", unknown, self.run.keys().map(String::as_str)).at_key("after"));
        }
        let (mut chains, mut reached) = (vec![vec![name]], Vec::new());
        while let Some(chain) = chains.pop() {
            let waited_for = self.run.get(chain[chain.len() - 1]).into_iter().flat_map(|entry| &entry.after);
            for next in waited_for {
                let longer = [&chain[..], &[next.as_str()]].concat();
                let cycle = format_args!("none can start, since these wait in a cycle: {}", longer.join(" after "));
                require(next != name, "after", cycle)?;
                if !reached.contains(&next) {
                    reached.push(next);
                    chains.push(longer);
                }
            }
        }
        Ok(())
    }
}

fn check_name(name: &str) -> Result<()> {
    if OWN_WORDS.contains(&name) {
        return Err(Error::input(format!(
            "a program cannot be called `{name}`, since `{{{name}}}` has a meaning already"
        )));
    }
    if name.is_empty() || !name.chars().all(template::is_in_name) {
        return Err(Error::input("a program's name may have only letters, digits, `_` and `-`"));
    }
    Ok(())
}

impl Entry {
    const TIME_TO_OPEN_A_PORT: Time = Time::from_secs(10);

    /// The real time in which a copy must end, or be ready if it has a port.
    pub fn patience(&self) -> Option<Time> {
        self.timeout.or(self.ready_port.map(|_| Self::TIME_TO_OPEN_A_PORT))
    }

    fn check(&self, topology: &Topology) -> Result<Option<Vec<HostId>>> {
        let has_program = self.command.first().is_some_and(|program| !program.is_empty());
        require(has_program, "command", "must be a list of words, the first of which is the program")?;
        require(self.command.iter().all(|word| !word.contains('\0')), "command", "cannot hold a null character")?;
        let is_passable = |(name, value): (&String, &String)| {
            !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0')
        };
        require(
            self.env.iter().all(is_passable),
            "env",
            "cannot hold a null character, or a name that is empty or has `=`",
        )?;
        require(self.daemon || self.ready_port.is_none(), "ready_port", "goes with `daemon = true`")?;
        require(self.ready_port != Some(0), "ready_port", "must be from 1 to 65535")?;
        require(self.timeout != Some(Time::ZERO), "timeout", "must be above zero")?;
        match (&self.on, self.count) {
            (Some(on), None) => on.hosts(topology).map(Some).map_err(|error| error.at_key("on")),
            (None, Some(count)) => {
                require(count > 0, "count", "must be at least 1")?;
                limits::check(count.into(), MOST_COPIES, "copies").map(|()| None).map_err(|error| error.at_key("count"))
            }
            _ => Err(Error::input("a program needs either `on` or `count`")
                .with_help("`on = \"h0\"` names its hosts; with `count = 4` the workload's placer chooses them")),
        }
    }
}
