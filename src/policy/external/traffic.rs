//! What has changed in the traffic since a program was last told.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::policy::{Coflow, Flow, LinkLoad, View};

/// What the program knows.
#[derive(Default)]
pub struct Told {
    capacities: Vec<f64>,
    coflows: BTreeMap<u64, State>,
}

#[derive(PartialEq)]
struct State {
    width: usize,
    sent: f64,
    bottleneck: f64,
    loads: Vec<LinkLoad>,
}

impl Told {
    /// The keys `capacities`, `coflows` and `gone` of a question.
    pub fn changes(&mut self, view: &View, with_flows: bool) -> Value {
        let capacities = view.capacities().iter().enumerate();
        let capacities = Value::from_iter(
            capacities.filter(|&(link, now)| self.capacities.get(link) != Some(now)).map(|pair| json!(pair)),
        );
        view.capacities().clone_into(&mut self.capacities);

        let mut before = std::mem::take(&mut self.coflows);
        let mut changed = Vec::new();
        for coflow in view.coflows() {
            let (width, loads) = (coflow.flows().len(), coflow.loads().to_vec());
            let state = State { width, sent: coflow.sent(), bottleneck: coflow.bottleneck(), loads };
            if before.remove(&coflow.serial()).as_ref() != Some(&state) {
                changed.push(describe(coflow, with_flows));
            }
            self.coflows.insert(coflow.serial(), state);
        }
        let mut changes = json!({"gone": Value::from_iter(before.into_keys())});
        (changes["capacities"], changes["coflows"]) = (capacities, changed.into());
        changes
    }
}

fn describe(coflow: &Coflow, with_flows: bool) -> Value {
    let mut described = json!({
        "id": coflow.serial(),
        "arrival_s": coflow.arrival().secs(),
        "weight": coflow.weight(),
        "width": coflow.flows().len(),
        "sent_bytes": coflow.sent(),
        "left_bytes": coflow.left(),
    });
    described["loads"] = coflow.loads().iter().map(|load| json!([load.link.index(), load.left])).collect();
    if with_flows {
        described["flows"] = coflow.flows().map(describe_flow).collect();
    }
    described
}

fn describe_flow(flow: Flow) -> Value {
    json!({
        "id": flow.id().index(),
        "src": flow.src().index(),
        "dst": flow.dst().index(),
        "left_bytes": flow.left(),
        "route": Value::from_iter(flow.route().iter().map(|link| link.index())),
    })
}
