//! The whole `rackem` command with one more scheduler, `oldest-first`.
//!
//! ```text
//! cargo run --example own_policy -- compare coflows --vary policy.scheduler=fair,varys,oldest-first
//! ```

use std::num::NonZeroUsize;
use std::process::ExitCode;

use rackem::Treatment;
use rackem::policy::{Plan, Registry, Scheduler, View};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Lets the oldest few coflows send, and makes the rest wait. Its fields are the keys of `[policy.oldest-first]`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct OldestFirst {
    /// How many coflows send at once.
    at_once: NonZeroUsize,
}

impl Default for OldestFirst {
    fn default() -> Self {
        Self { at_once: NonZeroUsize::MIN }
    }
}

impl Scheduler for OldestFirst {
    fn schedule(&mut self, view: &View, plan: &mut Plan) -> rackem::Result<()> {
        for (rank, coflow) in view.coflows().iter().enumerate() {
            let treatment = if rank < self.at_once.get() { Treatment::UNLIMITED } else { Treatment::PAUSED };
            coflow.flows().for_each(|flow| plan.treat(flow, treatment));
        }
        Ok(())
    }
}

fn main() -> ExitCode {
    let mut registry = Registry::default();
    registry.add_scheduler("oldest-first", "a few coflows at a time", |settings: OldestFirst, _| Ok(settings));
    rackem::command_line(registry)
}
