//! What a GOAL file says.

use smallvec::SmallVec;

use crate::model::{Bytes, Time};
use crate::workload::graph::Rank;

#[derive(Default)]
pub struct Schedule {
    pub ranks: Rank,
    /// Of all ranks, in the order of the file.
    pub steps: Vec<Step>,
    /// Whether any step has a `nic` other than the first.
    pub names_cards: bool,
}

pub struct Step {
    pub rank: Rank,
    pub label: Box<str>,
    pub line: usize,
    pub action: Action,
    pub inputs: usize,
    /// The steps that wait for this one, and whether only for its start.
    pub followers: SmallVec<[(u32, bool); 2]>,
}

#[derive(Clone, Copy)]
pub enum Action {
    Send {
        size: Bytes,
        to: Rank,
        tag: u64,
    },
    /// `None` matches any.
    Receive {
        from: Option<Rank>,
        tag: Option<u64>,
    },
    Compute {
        span: Time,
        cpu: u64,
    },
}

impl Action {
    pub fn peer(self) -> Option<Rank> {
        match self {
            Self::Send { to, .. } => Some(to),
            Self::Receive { from, .. } => from,
            Self::Compute { .. } => None,
        }
    }
}

impl Schedule {
    pub fn require(&mut self, later: usize, earlier: usize, only_for_start: bool) {
        self.steps[later].inputs += 1;
        self.steps[earlier].followers.push((later as u32, only_for_start));
    }
}

impl Step {
    pub fn new(rank: Rank, label: &str, line: usize, action: Action) -> Self {
        Self { rank, label: label.into(), line, action, inputs: 0, followers: SmallVec::new() }
    }

    /// Whether this is a `recv` that can take `send`.
    pub fn accepts(&self, send: &Self) -> bool {
        let (Action::Receive { from, tag: wanted }, Action::Send { to, tag, .. }) = (self.action, send.action) else {
            return false;
        };
        to == self.rank && from.is_none_or(|from| from == send.rank) && wanted.is_none_or(|wanted| wanted == tag)
    }

    /// For a message.
    pub fn describe(&self) -> String {
        let any =
            |number: Option<u64>, thing| number.map_or(format!("any {thing}"), |number| format!("{thing} {number}"));
        let what = match self.action {
            Action::Send { to, tag, .. } => format!("send to rank {to} with tag {tag}"),
            Action::Receive { from, tag } => {
                format!("recv from {} with {}", any(from.map(u64::from), "rank"), any(tag, "tag"))
            }
            Action::Compute { .. } => "calc".into(),
        };
        let label = if self.label.is_empty() { String::new() } else { format!(" (`{}`)", self.label) };
        format!("rank {}'s {what}{label}", self.rank)
    }
}
