//! The `tasks` workload: a user's own task graph, from a table.

use std::path::PathBuf;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::draft::Draft;
use super::{
    Capacity, CommandFile, Input, Job, JobSource, Jobs, MAX_TASKS, Resource, Task, Work, check_failure_rate, with_slots,
};
use crate::model::text::{Field, Row, Table, names};
use crate::model::{Bytes, Error, HostId, Result, limits};
use crate::topology::Selector;
use crate::workload::{Context, Extent};

/// Tasks from a file, with what each needs and what it must wait for.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Tasks")]
pub struct Settings {
    /// This names a CSV file with a row for each task.
    path: PathBuf,
    /// An attempt at a task fails with this chance, up to 0.99. The task then waits for a slot and fetches its input
    /// again.
    #[serde(default)]
    failure_rate: f64,
}

const OPTIONAL: [&str; 16] = [
    "job|job_id",
    "arrival_s",
    "work_s",
    "gflop",
    "after|depends_on",
    "network",
    "memory",
    "disk",
    "cpu",
    "cores",
    "memory_bytes",
    "input_bytes",
    "replicas",
    "output_bytes",
    "on",
    "command",
];

impl JobSource for Settings {
    fn open(&self, context: &mut Context, hosts: &[Capacity]) -> Result<Jobs> {
        check_failure_rate(self.failure_rate)?;
        let table = Table::read(&self.path, &["task|task_id"], &OPTIONAL).map_err(|error| error.at_key("path"))?;
        let mut reader = Reader::new(context, hosts);
        for (count, row) in (1..).zip(table.rows()) {
            let row = row?;
            limits::check(count.into(), MAX_TASKS, "tasks")
                .and_then(|()| reader.add(&row))
                .map_err(|error| row.locate(error))?;
        }
        let finish =
            |draft: Draft| draft.finish().map_err(|(line, error)| error.at_key("after").at_line(&self.path, line));
        let Reader { drafts, untimed, .. } = reader;
        let mut jobs = drafts.into_iter().map(finish).collect::<Result<Vec<Job>>>()?;
        jobs.sort_by_key(|job| job.arrival);
        let last_arrival = jobs.last().ok_or_else(|| table.document().error("there are no tasks"))?.arrival;
        context.notes.extend(table.notes());
        let extent = Extent { bytes: jobs.iter().map(bytes_read).sum(), last_arrival, ..Extent::default() };
        let has_commands = jobs.iter().flat_map(|job| &job.tasks).any(|task| task.command.is_some());
        let folder = self.path.parent().unwrap_or(&self.path).into();
        let commands = has_commands.then_some(CommandFile { folder, untimed });
        Ok(Jobs { stream: Box::new(jobs.into_iter()), extent, failure_rate: self.failure_rate, commands })
    }
}

fn bytes_read(job: &Job) -> f64 {
    job.tasks.iter().map(|task| job.input_of(task).as_f64()).sum()
}

struct Reader<'a, 'b> {
    context: &'a Context<'b>,
    hosts: &'a [Capacity],
    drafts: Vec<Draft>,
    draft_of: FxHashMap<String, usize>,
    /// The first task that has a command and no work.
    untimed: Option<String>,
    /// The hosts without repeats.
    kinds: Vec<Capacity>,
    /// The hosts that fit, by the `on` cell and by which kinds are large enough. Tasks share these lists.
    fitting: FxHashMap<(String, Vec<bool>), Arc<[HostId]>>,
}

impl<'a, 'b> Reader<'a, 'b> {
    fn new(context: &'a Context<'b>, hosts: &'a [Capacity]) -> Self {
        let mut kinds = Vec::new();
        for host in hosts {
            if !kinds.contains(host) {
                kinds.push(*host);
            }
        }
        Self {
            context,
            hosts,
            drafts: Vec::new(),
            draft_of: FxHashMap::default(),
            untimed: None,
            kinds,
            fitting: FxHashMap::default(),
        }
    }

    fn add(&mut self, row: &Row) -> Result<()> {
        let task = self.task(row)?;
        let label = row.assuming("job", "the job `job`").map_or("job", Field::text);
        let position = *self.draft_of.entry(label.to_owned()).or_insert(self.drafts.len());
        if position == self.drafts.len() {
            self.drafts.push(Draft::new(label));
        }
        self.drafts[position].add(task, row)
    }

    fn task(&mut self, row: &Row) -> Result<Task> {
        let name = row.get("task")?.text().to_owned();
        let command = row.optional("command");
        if let Some(field) = command.filter(|field| field.text().contains('\0')) {
            return Err(field.error("cannot hold a null character"));
        }
        let work = match (row.optional("work_s"), row.optional("gflop")) {
            (Some(seconds), None) => Work::Seconds(seconds.seconds()?.secs()),
            (None, Some(gflop)) => Work::Gflop(gflop.non_negative()?),
            (None, None) if command.is_some() => {
                self.untimed.get_or_insert_with(|| name.clone());
                Work::Seconds(0.0)
            }
            _ => return Err(row.error(format_args!("the task `{name}` needs either `work_s` or `gflop`"))),
        };
        let mut demand = [0.0; 4];
        for resource in Resource::ALL {
            let Some(field) = row.assuming(resource.name(), "0") else { continue };
            demand[resource as usize] = field.non_negative()?;
            if demand[resource as usize] > 1.0 {
                let error = field.error(format_args!("is more than a whole host, so the task `{name}` fits nowhere"));
                return Err(error.with_help("a demand is a share of one host, from 0 to 1"));
            }
        }
        let size_in = |column| row.assuming(column, "0").map_or(Ok(Bytes::ZERO), Field::size);
        let (size, output) = (size_in("input_bytes")?, size_in("output_bytes")?);
        let replicas = row.optional("replicas").map_or(Ok(Vec::new()), |field| self.hosts_in(field))?;
        if size > Bytes::ZERO && replicas.is_empty() {
            return Err(
                row.error(format_args!("the task `{name}` has `input_bytes`, but no `replicas` to read them from"))
            );
        }
        let (cores, memory) =
            (row.assuming("cores", "0").map_or(Ok(0.0), Field::non_negative)?, size_in("memory_bytes")?);
        let task = Task {
            cores,
            memory,
            input: Input::Stored { replicas, size },
            output,
            command: command.map(|field| field.text().into()),
            ..Task::new(name, work, demand, None)
        };
        Ok(Task { allowed: self.allowed(row.optional("on"), &task)?, ..task })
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

    fn allowed(&mut self, on: Option<Field>, task: &Task) -> Result<Option<Arc<[HostId]>>> {
        let needs_gflops = task.work.gflop().is_some();
        let is_enough = |host: &Capacity| {
            (host.has_gflops || !needs_gflops) && host.cores >= task.cores && host.memory >= task.memory
        };
        let key = (on.map_or("", Field::text).to_owned(), self.kinds.iter().map(is_enough).collect());
        if !self.fitting.contains_key(&key) {
            let mut named = on.map_or(Ok(self.context.topology.hosts().collect()), |field| self.hosts_in(field))?;
            named.retain(|host| is_enough(&self.hosts[host.index()]));
            self.fitting.insert(key.clone(), with_slots(named, self.hosts));
        }
        let fitting = &self.fitting[&key];
        if fitting.is_empty() {
            Err(fits_nowhere(task))
        } else {
            Ok((fitting.len() < self.hosts.len()).then(|| fitting.clone()))
        }
    }
}

fn fits_nowhere(task: &Task) -> Error {
    let needs = [
        Some("a slot".to_owned()),
        task.work.gflop().map(|_| "`gflops`".to_owned()),
        (task.cores > 0.0).then(|| format!("a `cpu` of {} cores", task.cores)),
        (task.memory > Bytes::ZERO).then(|| format!("a `memory` of {}", task.memory)),
    ];
    let needs = needs.into_iter().flatten().collect::<Vec<_>>().join(" and ");
    Error::input(format!("the task `{}` fits nowhere: no host that may run it has {needs}", task.name))
        .with_help("see the `[hosts.NAME]` tables of the scenario")
}
