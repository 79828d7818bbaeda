//! Tasks that are real commands, and what the programs at each host really use.

use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;

use super::live::Live;
use crate::engine::access::{Launching, Reporting};
use crate::engine::programs::{self, in_file_name};
use crate::engine::{Experiment, Hosts, WorkloadKind};
use crate::fabric::{Ending, Launch};
use crate::model::{Error, HostId, Mode, Result, Time};
use crate::workload::jobs::{Resource, Shares};

/// What a host has for each of its slots, unless the scenario says: cores, bytes of memory, and bytes a second of disk.
const PER_SLOT: [f64; 3] = [1.0, 1e9, 100e6];

/// The shares of one host that programs take.
#[derive(Clone, Copy, Default)]
pub struct RealUse {
    pub tasks: Shares,
    pub others: Shares,
}

struct Running {
    task: u64,
    host: HostId,
    program: usize,
    log: PathBuf,
}

#[derive(Default)]
pub struct Commands {
    /// Whether any task has a command to run, and whether any other workload has programs.
    pub are_run: bool,
    has_neighbours: bool,
    are_expected: bool,
    running: Vec<Running>,
    launched: FxHashSet<usize>,
    pause: Time,
}

impl Commands {
    pub fn new(experiment: &Experiment) -> Self {
        let has_programs =
            experiment.workloads.iter().any(|workload| matches!(workload.kind, WorkloadKind::Programs(_)));
        Self { has_neighbours: has_programs && experiment.mode == Mode::Testbed, ..Self::default() }
    }

    /// Readies the hosts, the first time that it is called.
    pub fn prepare(&mut self, world: &mut impl Launching, hosts: &Hosts) -> Result<()> {
        if self.are_run && !std::mem::replace(&mut self.are_expected, true) {
            let workers: Vec<HostId> = hosts.iter().filter(|(_, host)| host.slots > 0).map(|(id, _)| id).collect();
            world.programs()?.expect(&workers)?;
            self.pause = world.programs()?.look()?;
        }
        Ok(())
    }

    pub fn start(&mut self, world: &mut impl Launching, task: u64, launch: Launch) -> Result<()> {
        let (host, log) = (launch.host, launch.log.clone());
        let program = world.programs()?.launch(launch)?;
        self.launched.insert(program);
        self.running.push(Running { task, host, program, log });
        Ok(())
    }

    pub fn next_look(&self, now: Time) -> Time {
        if self.running.is_empty() { Time::NEVER } else { now + self.pause }
    }

    /// The tasks whose commands have ended since the last look, each with its host and with what went wrong.
    pub fn take_ended(&mut self, world: &mut impl Launching) -> Result<Vec<(u64, HostId, Option<String>)>> {
        if self.running.is_empty() {
            return Ok(Vec::new());
        }
        let programs = world.programs()?;
        programs.look()?;
        let ended = self.running.extract_if(.., |running| programs.life(running.program).end.is_some());
        let judge = |Running { task, host, program, log }| {
            let problem = programs
                .life(program)
                .end
                .as_ref()
                .map(|(_, ending)| ending)
                .filter(|&ending| *ending != Ending::Status(0));
            (task, host, problem.map(|ending| format!("{ending}{}", programs::end_of(&log))))
        };
        Ok(ended.map(judge).collect())
    }

    /// By host, since this was last asked; empty if the run has no programs.
    pub fn real_use(&self, world: &mut impl Launching, hosts: &Hosts) -> Result<Vec<RealUse>> {
        if !self.are_run && !self.has_neighbours {
            return Ok(Vec::new());
        }
        let mut uses = vec![RealUse::default(); world.topology().host_count()];
        for usage in world.programs()?.usage()? {
            let (host, RealUse { tasks, others }) = (hosts.get(usage.host), &mut uses[usage.host.index()]);
            let shares = if self.launched.contains(&usage.program) { tasks } else { others };
            let [cores, memory, disk] = PER_SLOT.map(|amount| amount * f64::from(host.slots.max(1)));
            shares[Resource::Cpu as usize] += usage.cores / host.cores.unwrap_or(cores);
            shares[Resource::Memory as usize] +=
                usage.memory.as_f64() / host.memory.map_or(memory, |size| size.as_f64());
            shares[Resource::Disk as usize] +=
                usage.disk.bytes_per_sec() / host.disk_rate.map_or(disk, |rate| rate.bytes_per_sec());
        }
        Ok(uses)
    }

    /// Stops the commands that still run, and records what all programs sent.
    pub fn finish(&self, world: &mut (impl Launching + Reporting)) -> Result<()> {
        let flows = if self.are_run { world.programs()?.finish()? } else { None };
        flows.map_or(Ok(()), |flows| programs::record_flows(&flows, world))
    }
}

/// A shell in `folder` reads the command. Names reach it as variables, so that none can pass for code.
pub fn launch(
    world: &impl Launching,
    (live, position): (&Live, usize),
    host: HostId,
    workload: &str,
    folder: &Path,
) -> Launch {
    let (task, job) = (&live.job.tasks[position], &*live.job.label);
    let names = [("RACKEM_JOB", job), ("RACKEM_TASK", &task.name), ("RACKEM_HOST", world.topology().name(host.node()))];
    let attempt = Some(live.states[position].retries).filter(|&retries| retries > 0).map(|retries| retries.to_string());
    let parts: Vec<String> = [workload, job, &task.name].map(in_file_name).into_iter().chain(attempt).collect();
    Launch {
        host,
        command: ["sh", "-c", task.command.as_deref().unwrap_or_default()].map(String::from).into(),
        env: names.map(|(variable, name)| (variable.to_owned(), name.to_owned())).into(),
        folder: folder.into(),
        log: world.logs().join(parts.join(".") + ".log"),
        ready_port: None,
    }
}

/// Whether a workload's commands are run. They are only in the testbed, and elsewhere its tasks take their `work_s`.
pub fn are_run(experiment: &Experiment, untimed: Option<&str>, notes: &mut Vec<String>) -> Result<bool> {
    match (experiment.mode, untimed) {
        (Mode::Testbed, _) if experiment.allows_exec => Ok(true),
        (Mode::Testbed, _) => Err(Error::input("the tasks in this file would start programs, which was not allowed")
            .with_help("if you trust its commands, add `--allow-exec` (in Rust, `Loader::allow_exec`)")),
        (mode, Some(task)) => {
            Err(Error::input(format!("the task `{task}` has only a command, and {mode} mode runs none"))
                .with_help("use `--mode testbed`, or give the task a `work_s` to stand in for it"))
        }
        (_, None) => {
            notes.push("The tasks' commands run only in the testbed; here their `work_s` or `gflop` stands in.".into());
            Ok(false)
        }
    }
}
