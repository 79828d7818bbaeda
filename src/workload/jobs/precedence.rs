//! Which tasks of a job wait for which.

use super::Job;
use crate::workload::graph::Graph;

/// By the tasks' positions in their job.
pub struct Precedence {
    inputs: Vec<usize>,
    followers: Vec<Vec<usize>>,
}

impl Precedence {
    pub fn of(job: &Job) -> Self {
        let mut followers = vec![Vec::new(); job.tasks.len()];
        for (position, task) in job.tasks.iter().enumerate() {
            task.after.iter().for_each(|&earlier| followers[earlier].push(position));
        }
        Self { inputs: job.tasks.iter().map(|task| task.after.len()).collect(), followers }
    }
}

impl Graph for Precedence {
    type Node = usize;

    fn inputs(&self, task: usize) -> usize {
        self.inputs[task]
    }

    fn followers(&mut self, task: usize, into: &mut Vec<usize>) {
        into.append(&mut self.followers[task]);
    }
}
