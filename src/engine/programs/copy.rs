//! One running of a program at one host.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Instant;

use crate::fabric::{Ending, Launch, ProgramStatus, Programs};
use crate::model::{Error, HostId, Result, Time};
use crate::workload::programs::Entry;

pub struct Copy {
    pub host: HostId,
    pub life: ProgramStatus,
    launched: Option<Launched>,
    /// Why its end is not its own doing, if it is not.
    cut: Option<Cut>,
}

struct Launched {
    id: usize,
    at: Instant,
    program: String,
    log: PathBuf,
}

#[derive(Clone, Copy)]
enum Cut {
    Stopped,
    Timeout,
}

impl Copy {
    pub fn new(host: HostId) -> Self {
        Self { host, life: ProgramStatus::default(), launched: None, cut: None }
    }

    pub fn launch(&mut self, programs: &mut dyn Programs, launch: Launch) -> Result<()> {
        let (program, log) = (launch.command[0].clone(), launch.log.clone());
        self.launched = Some(Launched { id: programs.launch(launch)?, at: Instant::now(), program, log });
        Ok(())
    }

    pub fn is_launched(&self) -> bool {
        self.launched.is_some()
    }

    pub fn is_ready(&self, entry: &Entry) -> bool {
        if entry.ready_port.is_some() { self.life.is_ready } else { self.life.start.is_some() }
    }

    pub fn has_ended(&self) -> bool {
        self.life.end.is_some()
    }

    /// When it ended, if that was by itself and well.
    pub fn success(&self) -> Option<Time> {
        self.life.end.as_ref().filter(|(_, ending)| self.cut.is_none() && *ending == Ending::Status(0)).map(|end| end.0)
    }

    pub fn log(&self) -> Option<&Path> {
        self.launched.as_ref().map(|launched| launched.log.as_path())
    }

    /// Holds it blameless for however it now ends.
    pub fn excuse(&mut self) {
        if self.is_launched() && !self.has_ended() {
            self.cut.get_or_insert(Cut::Stopped);
        }
    }

    pub fn stop(&mut self, programs: &mut dyn Programs) -> Result<()> {
        self.excuse();
        self.launched.iter().try_for_each(|launched| programs.stop(launched.id))
    }

    /// As programs.csv has it.
    pub fn status(&self) -> String {
        match (self.cut, self.life.end.as_ref().map(|end| &end.1)) {
            (Some(Cut::Timeout), _) => "timeout".into(),
            (_, Some(Ending::Refused(_))) | (None, None) => "unstarted".into(),
            (Some(Cut::Stopped), _) => "stopped".into(),
            (None, Some(Ending::Status(status))) => status.to_string(),
            (None, Some(Ending::Signal(name))) => name.clone(),
        }
    }

    /// Takes its news, and returns what has just gone wrong with it, if anything has.
    pub fn follow(&mut self, programs: &dyn Programs, entry: &Entry, host: &str) -> Option<Error> {
        let Launched { id, at, program, log } = self.launched.as_ref().filter(|_| self.life.end.is_none())?;
        self.life.clone_from(programs.life(*id));
        let port = entry.ready_port.filter(|_| !self.life.is_ready);
        let problem = match (self.life.end.as_ref().map(|end| &end.1), port) {
            (Some(Ending::Refused(reason)), _) => {
                return Some(Error::input(format!("cannot run `{program}` on {host}: {reason}")).at_key("command"));
            }
            _ if self.cut.is_some() => return None,
            (Some(Ending::Status(0)), None) => return None,
            (Some(Ending::Status(0)), Some(port)) => {
                format!("ended before port {port} was open; a daemon must stay in the foreground")
            }
            (Some(ending), _) => ending.to_string(),
            (None, _) => {
                let patience =
                    entry.patience().filter(|&patience| !self.life.is_ready && at.elapsed() > patience.into())?;
                self.cut = Some(Cut::Timeout);
                let task = port.map_or("end".into(), |port| format!("open port {port}"));
                format!("did not {task} within its timeout of {patience}")
            }
        };
        Some(Error::failed(format!("`{program}` on {host} {problem}{}", end_of(log))))
    }
}

/// The last lines of a log, to follow an error.
pub fn end_of(log: &Path) -> String {
    const LINES: usize = 10;
    const BYTES: u64 = 2000;
    let read = || -> std::io::Result<Vec<u8>> {
        let (mut file, mut bytes) = (File::open(log)?, Vec::new());
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(BYTES)))?;
        file.take(BYTES).read_to_end(&mut bytes).map(|_| bytes)
    };
    let text = String::from_utf8_lossy(&read().unwrap_or_default()).replace(|c: char| c.is_control() && c != '\n', " ");
    let lines: Vec<&str> = text.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
    match &lines[lines.len().saturating_sub(LINES)..] {
        [] => "; its log is empty".into(),
        last => format!("; its log ends with:\n    {}", last.join("\n    ")),
    }
}
