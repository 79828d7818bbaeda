//! Gathers the rows of one job, and checks that its tasks can all run.

use rustc_hash::FxHashMap;

use super::{Job, Task};
use crate::model::text::{Field, Row, names};
use crate::model::{Error, Result, Time};

/// A job whose `after` cells are still text.
#[derive(Default)]
pub struct Draft {
    label: String,
    arrival: Option<Time>,
    tasks: Vec<Task>,
    position_of: FxHashMap<String, usize>,
    /// The line of each task, and its `after` cell.
    rows: Vec<(usize, String)>,
}

impl Draft {
    pub fn new(label: &str) -> Self {
        Self { label: label.to_owned(), ..Self::default() }
    }

    pub fn add(&mut self, task: Task, row: &Row) -> Result<()> {
        if let Some(field) = row.assuming("arrival_s", "its job's arrival, or else 0") {
            let arrival = field.seconds()?;
            if let Some(earlier) = self.arrival.replace(arrival).filter(|&earlier| earlier != arrival) {
                let error =
                    field.error(format_args!("differs from {earlier}, which an earlier row gave `{}`", self.label));
                return Err(error.with_help("the tasks of a job arrive together; tell jobs apart in the column `job`"));
            }
        }
        if let Some(first) = self.position_of.insert(task.name.clone(), self.tasks.len()) {
            return Err(row
                .get("task")?
                .error(format_args!("is in the same job on line {} already", self.rows[first].0)));
        }
        self.tasks.push(task);
        self.rows.push((row.line(), row.optional("after").map_or("", Field::text).to_owned()));
        Ok(())
    }

    /// An error comes with its line.
    pub fn finish(mut self) -> Result<Job, (usize, Error)> {
        for (position, (line, after)) in self.rows.iter().enumerate() {
            self.tasks[position].after = self.positions(after).map_err(|error| (*line, error))?.into();
        }
        if let Some(cycle) = find_cycle(&self.tasks) {
            const MOST_SHOWN: usize = 12;
            let shown =
                cycle.iter().chain(&cycle[..1]).take(MOST_SHOWN).map(|&task| format!("`{}`", self.tasks[task].name));
            let (chain, more) =
                (shown.collect::<Vec<_>>().join(" after "), if cycle.len() < MOST_SHOWN { "" } else { " …" });
            return Err((
                self.rows[cycle[0]].0,
                Error::input(format!("these tasks form a cycle, so none can start: {chain}{more}")),
            ));
        }
        Ok(Job { label: self.label, arrival: self.arrival.unwrap_or_default(), tasks: self.tasks })
    }

    fn positions(&self, list: &str) -> Result<Vec<usize>> {
        // One name may hold what separates several.
        if let Some(&only) = self.position_of.get(list) {
            return Ok(vec![only]);
        }
        let known = || self.tasks.iter().map(|task| task.name.as_str());
        let find =
            |name| self.position_of.get(name).copied().ok_or_else(|| Error::unknown("task of this job", name, known()));
        let mut positions = names(list).map(find).collect::<Result<Vec<_>>>()?;
        positions.sort_unstable();
        positions.dedup();
        Ok(positions)
    }
}

/// Tasks of which each waits for the next, and the last for the first.
fn find_cycle(tasks: &[Task]) -> Option<Vec<usize>> {
    let (mut visited, mut on_path) = (vec![false; tasks.len()], vec![false; tasks.len()]);
    for root in 0..tasks.len() {
        let mut path = vec![(root, tasks[root].after.iter())];
        while let Some((task, earlier)) = path.last_mut() {
            (visited[*task], on_path[*task]) = (true, true);
            match earlier.next() {
                Some(&next) if on_path[next] => {
                    return Some(path.iter().map(|step| step.0).skip_while(|&task| task != next).collect());
                }
                Some(&next) if !visited[next] => path.push((next, tasks[next].after.iter())),
                Some(_) => {}
                None => {
                    on_path[*task] = false;
                    path.pop();
                }
            }
        }
    }
    None
}
