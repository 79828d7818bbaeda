//! Why a schedule has come to a halt before its end.

use super::schedule::{Action, Step};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Waiting,
    Started,
    Finished,
}

pub struct Fault {
    pub line: usize,
    pub problem: String,
}

/// Follows what waits for what, to a `recv` that has no send or round a cycle. `unreceived` are sends that have ended.
pub fn find(steps: &[Step], stages: &[Stage], unreceived: &[usize]) -> Option<Fault> {
    let Some(mut at) = stages.iter().position(|&stage| stage != Stage::Finished) else {
        let send = &steps[*unreceived.iter().min()?];
        return Some(Fault { line: send.line, problem: format!("{} has no matching recv", send.describe()) });
    };
    let mut blockers = vec![None; steps.len()];
    for (position, step) in steps.iter().enumerate().filter(|&(position, _)| stages[position] != Stage::Finished) {
        let held =
            step.followers.iter().filter(|(_, only_for_start)| !only_for_start || stages[position] == Stage::Waiting);
        held.for_each(|&(follower, _)| blockers[follower as usize] = Some(position));
    }
    let (mut path, mut visited) = (Vec::new(), vec![None; steps.len()]);
    while visited[at].is_none() {
        visited[at] = Some(path.len());
        path.push(&steps[at]);
        let unsent =
            || (0..steps.len()).find(|&send| stages[send] == Stage::Waiting && steps[at].accepts(&steps[send]));
        match blockers[at].or_else(unsent) {
            Some(blocker) => at = blocker,
            None => return Some(without_send(&steps[at], unreceived.iter().map(|&send| &steps[send]))),
        }
    }
    Some(cycle(&path[visited[at]?..]))
}

fn without_send<'a>(receive: &Step, mut unreceived: impl Iterator<Item = &'a Step>) -> Fault {
    let is_near = |send: &&Step| {
        matches!(send.action, Action::Send { to, .. } if to == receive.rank) || receive.action.peer() == Some(send.rank)
    };
    let hint = unreceived
        .find(is_near)
        .map(|send| format!(", and {} on line {} has no matching recv", send.describe(), send.line));
    Fault {
        line: receive.line,
        problem: format!("{} has no matching send{}", receive.describe(), hint.unwrap_or_default()),
    }
}

fn cycle(steps: &[&Step]) -> Fault {
    const MOST_NAMED: usize = 6;
    let others = steps[1..]
        .iter()
        .take(MOST_NAMED)
        .map(|step| format!("{} on line {}, which waits for ", step.describe(), step.line));
    let unnamed = match steps.len().saturating_sub(1 + MOST_NAMED) {
        0 => String::new(),
        count => format!("{count} more, and so for "),
    };
    let last = if steps.len() > 1 { "the first" } else { "itself" };
    let problem =
        format!("there is a cycle: {} waits for {}{unnamed}{last}", steps[0].describe(), others.collect::<String>());
    Fault { line: steps[0].line, problem }
}
