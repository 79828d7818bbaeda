//! The `tasks` workload: a user's own task graph, from a table.

use std::path::PathBuf;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Capacity, Input, Job, JobSource, Jobs, MAX_TASKS, Resource, Task, Work, check_failure_rate, with_slots};
use crate::model::text::{Field, Row, Table};
use crate::model::{Bytes, Error, HostId, Result, Time, limits};
use crate::topology::Selector;
use crate::workload::{Context, Extent};

/// Tasks from a file, with what each needs and what it must wait for.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Tasks")]
pub struct Settings {
    /// A CSV file with a row for each task.
    path: PathBuf,
    /// The chance that an attempt at a task fails, and the task is tried again.
    #[serde(default)]
    failure_rate: f64,
}

const OPTIONAL: [&str; 13] = [
    "job|job_id",
    "arrival_s",
    "work_s",
    "gflop",
    "after|depends_on",
    "network",
    "memory",
    "disk",
    "cpu",
    "input_bytes",
    "replicas",
    "output_bytes",
    "on",
];

impl JobSource for Settings {
    fn open(&self, context: &mut Context, hosts: &[Capacity]) -> Result<Jobs> {
        check_failure_rate(self.failure_rate)?;
        let table = Table::read(&self.path, &["task|task_id"], &OPTIONAL).map_err(|error| error.at_key("path"))?;
        let mut reader =
            Reader { context, hosts, drafts: Vec::new(), draft_of: Default::default(), fitting: Default::default() };
        for (count, row) in (1..).zip(table.rows()) {
            let row = row?;
            limits::check(count.into(), MAX_TASKS, "tasks")
                .and_then(|()| reader.add(&row))
                .map_err(|error| row.locate(error))?;
        }
        let finish =
            |draft: Draft| draft.finish().map_err(|(line, error)| error.at_key("after").at_line(&self.path, line));
        let mut jobs = reader.drafts.into_iter().map(finish).collect::<Result<Vec<Job>>>()?;
        jobs.sort_by_key(|job| job.arrival);
        let last_arrival = jobs.last().ok_or_else(|| table.document().error("there are no tasks"))?.arrival;
        context.notes.extend(table.unused_columns());
        let extent = Extent { bytes: jobs.iter().map(bytes_read).sum(), last_arrival, ..Extent::default() };
        Ok(Jobs { stream: Box::new(jobs.into_iter()), extent, failure_rate: self.failure_rate })
    }
}

fn bytes_read(job: &Job) -> f64 {
    let read = |task: &Task| task.input.size() + task.after.iter().map(|&earlier| job.tasks[earlier].output).sum();
    job.tasks.iter().map(|task| read(task).as_f64()).sum()
}

/// The names in a cell that holds a list.
fn names(list: &str) -> impl Iterator<Item = &str> {
    list.split([' ', ',', ';', '|']).filter(|name| !name.is_empty())
}

struct Reader<'a, 'b> {
    context: &'a Context<'b>,
    hosts: &'a [Capacity],
    drafts: Vec<Draft>,
    draft_of: FxHashMap<String, usize>,
    /// The hosts that fit each `on` cell, for work in seconds and in GFLOP.
    fitting: FxHashMap<(String, bool), Arc<[HostId]>>,
}

impl Reader<'_, '_> {
    fn add(&mut self, row: &Row) -> Result<()> {
        let task = self.task(row)?;
        let label = row.optional("job").map_or("job", Field::text);
        let position = *self.draft_of.entry(label.to_owned()).or_insert(self.drafts.len());
        if position == self.drafts.len() {
            self.drafts.push(Draft { label: label.to_owned(), ..Draft::default() });
        }
        self.drafts[position].add(task, row)
    }

    fn task(&mut self, row: &Row) -> Result<Task> {
        let name = row.get("task")?.text().to_owned();
        let work = match (row.optional("work_s"), row.optional("gflop")) {
            (Some(seconds), None) => Work::Seconds(seconds.seconds()?.secs()),
            (None, Some(gflop)) => Work::Gflop(gflop.non_negative()?),
            _ => return Err(row.error(format_args!("the task `{name}` needs either `work_s` or `gflop`"))),
        };
        let mut demand = [0.0; 4];
        for resource in Resource::ALL {
            let Some(field) = row.optional(resource.name()) else { continue };
            demand[resource as usize] = field.non_negative()?;
            if demand[resource as usize] > 1.0 {
                let error = field.error(format_args!("is more than a whole host, so the task `{name}` fits nowhere"));
                return Err(error.with_help("a demand is a share of one host, from 0 to 1"));
            }
        }
        let size_in = |column| row.optional(column).map_or(Ok(Bytes::ZERO), Field::size);
        let (size, output) = (size_in("input_bytes")?, size_in("output_bytes")?);
        let replicas = row.optional("replicas").map_or(Ok(Vec::new()), |field| self.hosts_in(field))?;
        if size > Bytes::ZERO && replicas.is_empty() {
            return Err(
                row.error(format_args!("the task `{name}` has `input_bytes`, but no `replicas` to read them from"))
            );
        }
        let allowed = self.allowed(row.optional("on"), work.gflop().is_some(), &name)?;
        Ok(Task { name, work, demand, allowed, input: Input::Stored { replicas, size }, after: Arc::default(), output })
    }

    fn hosts_in(&self, field: Field) -> Result<Vec<HostId>> {
        if field.whole().is_ok() {
            return Ok(vec![self.context.host(field)?]);
        }
        let topology = self.context.topology;
        let select = |name: &str| {
            topology.find_host(name).map(|host| vec![host]).or_else(|_| name.parse::<Selector>()?.hosts(topology))
        };
        field.parse(|list| Ok(names(list).map(select).collect::<Result<Vec<_>>>()?.concat()))
    }

    fn allowed(&mut self, on: Option<Field>, needs_gflops: bool, task: &str) -> Result<Option<Arc<[HostId]>>> {
        let key = (on.map_or("", Field::text).to_owned(), needs_gflops);
        if !self.fitting.contains_key(&key) {
            let mut named = on.map_or(Ok(self.context.topology.hosts().collect()), |field| self.hosts_in(field))?;
            named.retain(|host| self.hosts[host.index()].has_gflops || !needs_gflops);
            self.fitting.insert(key.clone(), with_slots(named, self.hosts));
        }
        let fitting = &self.fitting[&key];
        if fitting.is_empty() {
            let needs = if needs_gflops { "a slot and `gflops`" } else { "a slot" };
            return Err(Error::input(format!("the task `{task}` fits nowhere: no host that may run it has {needs}"))
                .with_help("see the `[hosts.NAME]` tables of the scenario"));
        }
        Ok((fitting.len() < self.hosts.len()).then(|| fitting.clone()))
    }
}

/// A job whose `after` cells are still text.
#[derive(Default)]
struct Draft {
    label: String,
    arrival: Option<Time>,
    tasks: Vec<Task>,
    position_of: FxHashMap<String, usize>,
    /// The line of each task, and its `after` cell.
    rows: Vec<(usize, String)>,
}

impl Draft {
    fn add(&mut self, task: Task, row: &Row) -> Result<()> {
        if let Some(field) = row.optional("arrival_s") {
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
    fn finish(mut self) -> Result<Job, (usize, Error)> {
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
