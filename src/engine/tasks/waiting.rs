//! The tasks that are ready and have no slot.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::model::HostId;
use crate::policy::Task;

pub struct Waiting {
    pub tasks: BTreeMap<u64, Task>,
    /// Those that the dispatcher has not seen.
    pub new: Vec<u64>,
    /// How many tasks share each list of allowed hosts; `None` is every host.
    sharing: FxHashMap<Option<*const HostId>, usize>,
    /// How many of those lists name each host.
    listed: Vec<u32>,
}

impl Waiting {
    pub fn new(hosts: usize) -> Self {
        Self { tasks: BTreeMap::new(), new: Vec::new(), sharing: FxHashMap::default(), listed: vec![0; hosts] }
    }

    pub fn add(&mut self, task: Task) {
        let sharing = self.sharing.entry(task.allowed_key()).or_default();
        if *sharing == 0 {
            task.allowed().unwrap_or_default().iter().for_each(|host| self.listed[host.index()] += 1);
        }
        *sharing += 1;
        self.new.push(task.id());
        self.tasks.insert(task.id(), task);
    }

    pub fn remove(&mut self, id: u64) {
        let Some(task) = self.tasks.remove(&id) else { return };
        let sharing = self.sharing.entry(task.allowed_key()).or_insert(1);
        *sharing -= 1;
        if *sharing == 0 {
            self.sharing.remove(&task.allowed_key());
            task.allowed().unwrap_or_default().iter().for_each(|host| self.listed[host.index()] -= 1);
        }
    }

    /// Tells whether any task may run on a host. Without it, one idle host would make every round scan every task.
    pub fn wanted_hosts(&self) -> impl Fn(HostId) -> bool {
        let any = self.sharing.contains_key(&None);
        move |host| any || self.listed[host.index()] > 0
    }
}
