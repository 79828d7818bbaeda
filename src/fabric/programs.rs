//! Users' programs, at the hosts of a fabric that has real ones.

use std::path::PathBuf;

use crate::model::{Bytes, HostId, Result, Time};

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
