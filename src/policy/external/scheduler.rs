//! A program as a scheduler.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::Conversation;
use super::traffic::Told;
use crate::model::{Rate, Result, Treatment};
use crate::policy::schedule::Order;
use crate::policy::schedule::paced::{self, Paced};
use crate::policy::{Coflow, Flow, Plan, Scheduler, View};

pub struct Program {
    conversation: Conversation,
    told: Told,
    pacer: Paced,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Answer {
    order: Option<Vec<u64>>,
    flows: Option<Vec<Decision>>,
    wake_s: Option<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Decision {
    id: usize,
    bytes_per_s: Option<f64>,
    #[serde(default)]
    class: usize,
}

impl Program {
    pub fn new(conversation: Conversation) -> Self {
        let pacer = Paced::new(Order::default(), paced::Settings { allocation: conversation.settings.allocation });
        Self { conversation, told: Told::default(), pacer }
    }

    /// Those that `order` leaves out follow, in order of arrival.
    fn arrange<'a>(&self, order: &[u64], view: &View<'a>) -> Result<Vec<&'a Coflow>> {
        let mut rest: BTreeMap<u64, &Coflow> = view.coflows().iter().map(|&coflow| (coflow.serial(), coflow)).collect();
        let listed = order.iter().map(|id| {
            let problem = || format!("`order` has coflow {id} twice, or it is not in progress");
            rest.remove(id).ok_or_else(|| self.conversation.refuse(problem()))
        });
        let mut arranged = listed.collect::<Result<Vec<_>>>()?;
        arranged.extend(rest.into_values());
        Ok(arranged)
    }

    fn treat(&self, decisions: &[Decision], view: &View, plan: &mut Plan) -> Result<()> {
        let flows = view.coflows().iter().flat_map(|coflow| coflow.flows());
        let mut undecided: FxHashMap<usize, Flow> = flows.map(|flow| (flow.id().index(), flow)).collect();
        let classes = if self.uses_classes() { Treatment::CLASSES } else { 1 };
        for &Decision { id, bytes_per_s, class } in decisions {
            let refuse = |problem: &str| self.conversation.refuse(format_args!("flow {id} {problem}"));
            let flow = undecided.remove(&id).ok_or_else(|| refuse("is listed twice, or is not in progress"))?;
            if bytes_per_s.is_some_and(|rate| rate < 0.0) {
                return Err(refuse("has a negative rate"));
            }
            if class >= classes {
                return Err(refuse(&format!("has class {class}")).with_help(format!(
                    "classes are 0 to {}, and need `uses_classes = true`",
                    Treatment::CLASSES - 1
                )));
            }
            let cap = bytes_per_s.map(Rate::from_bytes_per_sec);
            plan.treat(flow, cap.map_or(Treatment::UNLIMITED, Treatment::capped).in_class(class));
        }
        Ok(())
    }
}

impl Scheduler for Program {
    fn schedule(&mut self, view: &View, plan: &mut Plan) -> Result<()> {
        let question = self.told.changes(view, self.conversation.open()?);
        let answer: Answer = self.conversation.ask("schedule", view.now(), question)?;
        match (answer.order, answer.flows) {
            (Some(order), None) => {
                let coflows = self.arrange(&order, view)?;
                self.pacer.serve(&coflows, view, plan);
            }
            (None, Some(decisions)) => self.treat(&decisions, view, plan)?,
            _ => return Err(self.conversation.refuse("it must have either `order` or `flows`")),
        }
        self.conversation.wake_time(answer.wake_s)?.into_iter().for_each(|time| plan.wake_at(time));
        Ok(())
    }

    fn uses_classes(&self) -> bool {
        self.conversation.settings.uses_classes
    }
}
