//! Users' programs, at the hosts of a fabric that has real ones.

use std::fmt;
use std::path::PathBuf;

use crate::model::{Bytes, HostId, Rate, Result, Time};

/// No program outlives the fabric that started it.
pub trait Programs {
    /// Readies hosts, so that programs there start on time.
    fn expect(&mut self, hosts: &[HostId]) -> Result<()>;

    /// Starts a program, and returns the number by which it is known.
    fn launch(&mut self, launch: Launch) -> Result<usize>;

    /// Asks a program to end, and ends it if it lingers.
    fn stop(&mut self, program: usize) -> Result<()>;

    /// Brings every [`Programs::life`] up to date, and returns how long to leave it until the next time.
    fn look(&mut self) -> Result<Time>;

    fn life(&self, program: usize) -> &ProgramStatus;

    /// What each program has used since this was last asked.
    fn usage(&mut self) -> Result<Vec<ProgramUsage>>;

    /// Stops all programs and waits for them. The first call returns what they sent, in order of the starts.
    fn finish(&mut self) -> Result<Option<Vec<ProgramFlow>>>;
}

#[derive(Clone, Debug)]
pub struct Launch {
    pub host: HostId,
    /// The program and its arguments.
    pub command: Vec<String>,
    pub env: Vec<(String, String)>,
    /// Where it runs, and the file that takes its output. Both are absolute.
    pub folder: PathBuf,
    pub log: PathBuf,
    /// It is ready once its host listens on this port.
    pub ready_port: Option<u16>,
}

/// What has become of a program so far.
#[derive(Clone, Debug, Default)]
pub struct ProgramStatus {
    pub start: Option<Time>,
    pub is_ready: bool,
    pub end: Option<(Time, Ending)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    /// It could not be started, for this reason.
    Refused(String),
    Status(i32),
    /// The signal's name.
    Signal(String),
}

impl fmt::Display for Ending {
    /// As what went wrong, to follow a program's name.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(reason) => write!(f, "could not be started: {reason}"),
            Self::Status(status) => write!(f, "failed with status {status}"),
            Self::Signal(name) => write!(f, "was ended by {name}"),
        }
    }
}

/// Of a program and the processes that it started, in real time.
#[derive(Clone, Copy, Debug)]
pub struct ProgramUsage {
    pub program: usize,
    pub host: HostId,
    pub cores: f64,
    pub memory: Bytes,
    pub disk: Rate,
}

/// Bytes that a program sent over TCP in one go.
#[derive(Clone, Copy, Debug)]
pub struct ProgramFlow {
    pub src: HostId,
    pub dst: HostId,
    pub size: Bytes,
    pub start: Time,
    /// From when the first byte left until the last had arrived.
    pub completion_time: Time,
}
