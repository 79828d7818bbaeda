//! A program as a placer of coflows.

use serde::Deserialize;
use serde_json::{Value, json};

use super::Conversation;
use super::traffic::Told;
use crate::model::{HostId, Result};
use crate::policy::{Endpoint, Placement, Placer, Request, View};

pub struct Program {
    conversation: Conversation,
    told: Told,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Answer {
    senders: Vec<u32>,
    receivers: Vec<u32>,
}

impl Program {
    pub fn new(conversation: Conversation) -> Self {
        Self { conversation, told: Told::default() }
    }
}

impl Placer for Program {
    fn place(&mut self, view: &View, request: &Request) -> Result<Placement> {
        let with_flows = self.conversation.open()?;
        let describe = |endpoints: &[Endpoint]| -> Value {
            endpoints.iter().map(|endpoint| json!({"given": endpoint.given.index(), "bytes": endpoint.bytes})).collect()
        };
        let mut question = self.told.changes(view, with_flows);
        question["weight"] = request.weight.into();
        (question["senders"], question["receivers"]) = (describe(&request.senders), describe(&request.receivers));
        if with_flows {
            question["flows"] =
                request.flows.iter().map(|flow| json!([flow.sender, flow.receiver, flow.bytes])).collect();
        }
        let answer: Answer = self.conversation.ask("place", view.now(), question)?;
        let hosts = |indices: Vec<u32>| indices.into_iter().map(HostId).collect();
        Ok(Placement::new(hosts(answer.senders), hosts(answer.receivers)))
    }
}
