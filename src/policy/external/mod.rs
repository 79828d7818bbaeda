//! Policies that are programs: a `[policy.NAME]` table with a `command` speaks JSON lines on stdin and stdout.

mod conversation;
mod dispatcher;
mod placer;
mod process;
mod scheduler;
mod traffic;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::schedule::paced::Allocation;
use super::{Context, Registry};
use crate::model::settings::{FOLDER_KEY, allow_program, require};
use crate::model::{Error, Result, Time};
use conversation::Conversation;

/// A table with a `command` defines a policy that is a program of your own.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Program")]
pub struct Settings {
    /// This lists the program and its arguments. No shell reads them, and a first word without a `/` is looked up in
    /// `PATH`.
    command: Vec<String>,
    /// The program runs in this folder. The default is the scenario's folder.
    #[serde(default)]
    folder_path: PathBuf,
    /// The program may take this much real time over one answer.
    #[serde(default = "usual_timeout")]
    timeout: Time,
    /// For a scheduler, this chooses how an order of coflows becomes rates.
    #[serde(default)]
    allocation: Allocation,
    /// Set this for a scheduler that gives flows priority classes.
    #[serde(default)]
    uses_classes: bool,
    /// Set this for a dispatcher that reads forecasts, so that `late_binding` applies to it.
    #[serde(default)]
    uses_forecasts: bool,
    /// The program gets this table, which may hold anything, in its first message.
    #[serde(default, skip_serializing_if = "Table::is_empty")]
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    settings: Table,
}

fn usual_timeout() -> Time {
    Time::from_secs(30)
}

/// `registry`, and a policy for each program that `scenario` names. The scenario's file is in `folder`.
pub fn adopt(scenario: &mut Table, folder: &Path, registry: &Arc<Registry>, allowed: bool) -> Result<Arc<Registry>> {
    let mut extended = registry.clone();
    let tables = scenario.get_mut("policy").and_then(Value::as_table_mut).into_iter().flatten();
    for (name, value) in tables {
        let Some(table) = value.as_table_mut().filter(|table| table.contains_key("command")) else { continue };
        // A policy written in Rust may have a `command` of its own.
        if registry.named(name).any(|entry| entry.has_key("command")) {
            continue;
        }
        prepare(name, table, folder, registry, allowed).map_err(|error| error.at_key(name).at_key("policy"))?;
        register(Arc::make_mut(&mut extended), name);
    }
    Ok(extended)
}

fn prepare(name: &str, table: &mut Table, folder: &Path, registry: &Registry, allowed: bool) -> Result<()> {
    if registry.entries().iter().any(|entry| entry.name == name || entry.key == name) {
        return Err(Error::input(format!("a program cannot be called `{name}`, which has a meaning already"))
            .with_help("put its `command` in a table such as `[policy.mine]`, and choose it by that name"));
    }
    let words = table.get("command").and_then(Value::as_array);
    if words.and_then(|words| words.first()?.as_str()).is_none_or(str::is_empty) {
        return Err(Error::input("must be a list of words, the first of which is the program")
            .with_help(r#"write it as in ["python3", "policy.py"]"#)
            .at_key("command"));
    }
    allow_program(table, folder, allowed)
}

/// The key that chooses a program gives it its role.
fn register(registry: &mut Registry, name: &str) {
    const SUMMARY: &str = "a program";
    let open = |role: &'static str| {
        let name = name.to_owned();
        move |settings: Settings, context: &Context| -> Result<Conversation> {
            require(settings.timeout > Time::ZERO, "timeout", "must be above zero")?;
            require(settings.folder_path.is_dir(), FOLDER_KEY, "is not a folder")?;
            Ok(Conversation::new(&name, role, settings, context))
        }
    };
    let (place, schedule, dispatch) = (open("placer"), open("scheduler"), open("dispatcher"));
    registry.add_placer(name, SUMMARY, move |settings, context| place(settings, context).map(placer::Program::new));
    registry.add_scheduler(name, SUMMARY, move |settings, context| {
        schedule(settings, context).map(scheduler::Program::new)
    });
    registry.add_dispatcher(name, SUMMARY, move |settings, context| {
        dispatch(settings, context).map(dispatcher::Program::new)
    });
}
