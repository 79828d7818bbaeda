//! Numbered questions and their answers, from the opening message on.

use std::fmt::Display;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::Settings;
use super::process::{Process, Silence};
use crate::model::limits::MAX_TIME;
use crate::model::{Error, NodeId, Result, Time, text};
use crate::policy::Context;

/// Rises only when a program written for an earlier version would go wrong. New keys in questions do not raise it.
const PROTOCOL: u64 = 1;

/// The answer to the opening message.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Greeting {
    protocol: u64,
    #[serde(default)]
    flows: bool,
}

/// The program starts at the first question, so checking a scenario starts nothing.
pub struct Conversation {
    pub settings: Settings,
    name: String,
    role: &'static str,
    context: Context,
    process: Option<Process>,
    wants_flows: bool,
    asked: u64,
    /// The type and time of the last question, for errors.
    last: (&'static str, Time),
}

impl Conversation {
    pub fn new(name: &str, role: &'static str, settings: Settings, context: &Context) -> Self {
        let (name, context, last) = (name.to_owned(), context.clone(), ("start", Time::ZERO));
        Self { settings, name, role, context, process: None, wants_flows: false, asked: 0, last }
    }

    /// Starts the program unless it runs, and tells whether it asked to see every flow.
    pub fn open(&mut self) -> Result<bool> {
        if self.process.is_none() {
            let Settings { command, folder_path, .. } = &self.settings;
            let process = Process::start(command, folder_path).map_err(|cause| {
                Error::input(format!("cannot start `{}` in {}: {cause}", command[0], folder_path.display()))
                    .with_help(r#"each word is an item of the list, and a script beside the scenario is "./NAME""#)
                    .at_root_key(format_args!("policy.{}.command", self.name))
            });
            self.process = Some(process?);
            let greeting: Greeting = self.ask("start", Time::ZERO, self.opening())?;
            if greeting.protocol != PROTOCOL {
                return Err(self.refuse(format_args!("it speaks protocol {}, not {PROTOCOL}", greeting.protocol)));
            }
            self.wants_flows = greeting.flows;
        }
        Ok(self.wants_flows)
    }

    fn opening(&self) -> Value {
        let topology = self.context.topology();
        let hosts = topology
            .hosts()
            .map(|host| json!({"name": topology.name(host.node()), "rack": topology.rack_of(host).index()}));
        let routers = (topology.host_count()..topology.node_count()).map(|node| topology.name(NodeId::new(node)));
        let links = topology.links().iter().map(|link| {
            let (from, to) = (link.from.index(), link.to.index());
            json!({"from": from, "to": to, "rate_bps": link.rate.bits_per_sec(), "delay_s": link.delay.secs()})
        });
        json!({
            "protocol": PROTOCOL,
            "role": self.role,
            // Any JSON reader holds 32 bits exactly, and any generator takes them.
            "seed": self.context.seed() >> 32,
            "settings": self.settings.settings,
            "hosts": Value::from_iter(hosts),
            "routers": Value::from_iter(routers),
            "links": Value::from_iter(links),
        })
    }

    /// Sends the keys of `question` to the open program, and reads its answer.
    pub fn ask<A: DeserializeOwned>(&mut self, kind: &'static str, now: Time, mut question: Value) -> Result<A> {
        let id = self.asked;
        (self.asked, self.last) = (id + 1, (kind, now));
        (question["type"], question["id"], question["time_s"]) = (kind.into(), id.into(), now.secs().into());
        let mut line = serde_json::to_vec(&question).map_err(Error::failed)?;
        line.push(b'\n');
        let process = self.process.as_mut().ok_or(Silence::Closed);
        let line = process.and_then(|process| process.exchange(line, self.settings.timeout.into()));
        let line = line.map_err(|silence| self.explain(&silence))?;
        let mut answer: Map<String, Value> = serde_json::from_slice(&line).map_err(|cause| {
            let quoted = text::excerpt(String::from_utf8_lossy(&line).trim_end());
            self.refuse(format_args!("`{quoted}` is not a JSON object ({cause})"))
                .with_help("stdout is for answers, one on each line; print anything else to stderr")
        })?;
        if answer.remove("id") != Some(id.into()) {
            return Err(self
                .refuse(format_args!("it lacks `\"id\": {id}`"))
                .with_help("answer each message once, and repeat its `id`"));
        }
        serde_path_to_error::deserialize(Value::Object(answer)).map_err(|cause| self.refuse(cause))
    }

    /// The time of an answer's `wake_s`.
    pub fn wake_time(&self, wake_s: Option<f64>) -> Result<Option<Time>> {
        let now = self.last.1.secs();
        match wake_s {
            Some(wake) if !(now..=MAX_TIME.secs()).contains(&wake) => Err(self
                .refuse(format_args!("`wake_s` is {wake:?}, which is in the past or beyond 100 days"))
                .with_help("it is a time in the scenario, like `time_s`, and not a delay")),
            _ => Ok(wake_s.map(Time::from_secs_f64)),
        }
    }

    /// The last answer is wrong.
    pub fn refuse(&self, problem: impl Display) -> Error {
        self.error("gave a bad answer to", format_args!(": {problem}"))
    }

    fn explain(&self, silence: &Silence) -> Error {
        match silence {
            Silence::Ended(status) => self.error("ended before it answered", format_args!(" ({status})")),
            Silence::Closed => self.error("closed its stdin or stdout before it answered", ""),
            Silence::Endless => self.refuse("the line does not end"),
            Silence::Stalled => {
                self.error("did not answer", format_args!(" within {}", self.settings.timeout)).with_help(format!(
                    "end each answer with a newline and flush stdout, or raise `policy.{}.timeout`",
                    self.name
                ))
            }
        }
    }

    fn error(&self, did: &str, detail: impl Display) -> Error {
        let (kind, time) = self.last;
        Error::failed(format!("the {} {did} `{kind}` at {time:.4}{detail}", self.role))
            .at_root_key(format_args!("policy.{}.command", self.name))
    }
}
