//! `rackem lab run`.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

use crate::testbed::{Lab, Lifetime};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use super::up::Source;
use crate::cli::common;
use crate::model::{Error, Result};
use crate::policy::Registry;

/// Keep a lab up for as long as a command runs; the exit status is the command's
#[derive(clap::Args)]
#[command(after_help = "The command runs outside the lab, and finds its name in RACKEM_LAB.

Example:
  rackem lab run two-racks -- sh -c 'rackem lab exec $RACKEM_LAB h0 -- ping -c 1 h5'")]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// The program and its arguments
    #[arg(last = true, required = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

impl Args {
    pub fn execute(self, registry: Registry) -> Result<()> {
        let (lab, notes) = self.source.build(registry, Lifetime::OfThisProcess)?;
        notes.iter().for_each(|note| common::inform(format_args!("Approximated: {note}")));
        let status = supervise(&self.command, &lab);
        lab.down()?;
        let status = status?;
        // As a shell reports it.
        std::process::exit(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1))
    }
}

fn supervise(words: &[OsString], lab: &Lab) -> Result<ExitStatus> {
    let mut signals = Signals::new([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM]).map_err(Error::failed)?;
    let mut command = Command::new(&words[0]);
    crate::testbed::end_with_this_thread(command.args(&words[1..]).env("RACKEM_LAB", &lab.name));
    let mut child =
        command.spawn().map_err(|cause| Error::input(format!("cannot run `{}`: {cause}", words[0].display())))?;
    loop {
        if let Some(status) = child.try_wait().map_err(Error::failed)? {
            return Ok(status);
        }
        // A terminal sends the others to the command itself.
        if signals.wait().any(|signal| signal == SIGTERM || signal == SIGHUP) {
            crate::testbed::ask_to_end(&child);
        }
    }
}
