//! How Kubernetes matches labels and taints.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

impl Requirement {
    fn holds_for(&self, value: Option<&String>) -> bool {
        let is_listed = value.is_some_and(|value| self.values.contains(value));
        let number = |text: Option<&String>| text?.parse::<i64>().ok();
        let order = || Some(number(value)?.cmp(&number(self.values.first())?));
        match self.operator {
            Operator::In => is_listed,
            Operator::NotIn => !is_listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => order().is_some_and(|order| order.is_gt()),
            Operator::Lt => order().is_some_and(|order| order.is_lt()),
        }
    }
}

pub fn has_all(labels: &Labels, wanted: &Labels) -> bool {
    wanted.iter().all(|(key, value)| labels.get(key) == Some(value))
}

fn meets_all(labels: &Labels, requirements: &[Requirement]) -> bool {
    requirements.iter().all(|requirement| requirement.holds_for(labels.get(&requirement.key)))
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LabelSelector {
    match_labels: Labels,
    match_expressions: Vec<Requirement>,
}

impl LabelSelector {
    pub fn matches(&self, labels: &Labels) -> bool {
        has_all(labels, &self.match_labels) && meets_all(labels, &self.match_expressions)
    }
}

/// One of the alternatives of a node affinity.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTerm {
    pub match_expressions: Vec<Requirement>,
    /// The only field that a term may name is the node's name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    match_fields: Vec<Requirement>,
}

impl NodeTerm {
    pub fn is_empty(&self) -> bool {
        self.match_expressions.is_empty() && self.match_fields.is_empty()
    }

    pub fn matches(&self, name: &String, labels: &Labels) -> bool {
        meets_all(labels, &self.match_expressions) && self.match_fields.iter().all(|field| field.holds_for(Some(name)))
    }
}

#[derive(Deserialize)]
pub struct Taint {
    key: String,
    #[serde(default)]
    value: String,
    effect: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Toleration {
    key: String,
    operator: String,
    value: String,
    effect: String,
}

impl Taint {
    pub fn of_a_cordon() -> Self {
        Self { key: "node.kubernetes.io/unschedulable".into(), value: String::new(), effect: "NoSchedule".into() }
    }

    pub fn admits(&self, tolerations: &[Toleration]) -> bool {
        let tolerates = |Toleration { key, operator, value, effect }: &Toleration| {
            (key.is_empty() || *key == self.key)
                && (effect.is_empty() || *effect == self.effect)
                && (operator == "Exists" || *value == self.value)
        };
        self.effect == "PreferNoSchedule" || tolerations.iter().any(tolerates)
    }
}
