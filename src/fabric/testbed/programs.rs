//! Programs at the testbed's hosts.

use std::time::Duration;

use crate::testbed::programs::{self, Change, Exit, News};

use super::Testbed;
use crate::fabric::{Ending, Launch, ProgramFlow, ProgramStatus, ProgramUsage, Programs};
use crate::model::{Bytes, HostId, Rate, Result, Time};

/// How soon one program follows another that it waits for.
const LOOK_EVERY: Duration = Duration::from_millis(2);

#[derive(Default)]
pub struct ProgramState {
    /// Started when it is first needed.
    supervisor: Option<programs::Programs>,
    lives: Vec<ProgramStatus>,
    is_finished: bool,
    /// Programs' packets that went by unseen.
    pub missed: u64,
}

impl Testbed {
    fn supervisor(&mut self) -> Result<&mut programs::Programs> {
        Ok(match &mut self.programs.supervisor {
            Some(supervisor) => supervisor,
            none => none.insert(self.run.admit_programs(&self.plan)?),
        })
    }

    fn scenario_time(&self, at: Duration) -> Time {
        self.epoch.map_or(Time::ZERO, |epoch| self.scale.time(at.saturating_sub(epoch)))
    }
}

impl Programs for Testbed {
    fn expect(&mut self, hosts: &[HostId]) -> Result<()> {
        Ok(self.supervisor()?.expect(hosts.iter().map(|host| host.index()).collect())?)
    }

    fn launch(&mut self, launch: Launch) -> Result<usize> {
        let (program, Launch { host, command, env, folder, log, ready_port }) = (self.programs.lives.len(), launch);
        self.supervisor()?
            .launch(program, programs::Launch { host: host.index(), command, env, folder, log, ready_port })?;
        self.programs.lives.push(ProgramStatus::default());
        Ok(program)
    }

    fn stop(&mut self, program: usize) -> Result<()> {
        Ok(self.supervisor()?.stop(program)?)
    }

    fn look(&mut self) -> Result<Time> {
        for News { program, at, change } in self.supervisor()?.news()? {
            let at = self.scenario_time(at);
            let life = &mut self.programs.lives[program];
            match change {
                Change::Started => life.start = Some(at),
                Change::Ready => life.is_ready = true,
                Change::Refused(reason) => life.end = Some((at, Ending::Refused(reason))),
                Change::Ended(Exit::Status(status)) => life.end = Some((at, Ending::Status(status))),
                Change::Ended(Exit::Signal(name)) => life.end = Some((at, Ending::Signal(name))),
            }
        }
        Ok(self.scale.time(LOOK_EVERY))
    }

    fn life(&self, program: usize) -> &ProgramStatus {
        &self.programs.lives[program]
    }

    fn usage(&mut self) -> Result<Vec<ProgramUsage>> {
        let usages = self.supervisor()?.usage()?.into_iter().map(|usage| ProgramUsage {
            program: usage.program,
            host: HostId::new(usage.host),
            cores: usage.cores,
            memory: Bytes::new(usage.memory_bytes),
            disk: Rate::from_bytes_per_sec(usage.disk_bytes_per_second),
        });
        Ok(usages.collect())
    }

    fn finish(&mut self) -> Result<Option<Vec<ProgramFlow>>> {
        if std::mem::replace(&mut self.programs.is_finished, true) {
            return Ok(None);
        }
        let traffic = self.supervisor()?.finish()?;
        self.programs.missed = traffic.missed;
        self.look()?;
        let flow = |transfer: &programs::Transfer| ProgramFlow {
            src: HostId::new(transfer.from),
            dst: HostId::new(transfer.to),
            size: Bytes::new(transfer.bytes),
            start: self.scenario_time(transfer.start),
            completion_time: self.scale.time(transfer.end - transfer.start),
        };
        Ok(Some(traffic.transfers.iter().map(flow).collect()))
    }
}
