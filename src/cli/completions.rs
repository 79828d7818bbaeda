//! `rackem completions`.

use clap_complete::Shell;

use super::common;
use crate::model::{Error, Result};

/// Print a script that completes commands and flags in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  source <(rackem completions bash)\n  \
                        rackem completions fish > ~/.config/fish/completions/rackem.fish")]
pub struct Args {
    /// The shell
    shell: Shell,
}

impl Args {
    pub fn execute(self, mut command: clap::Command) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "rackem", &mut script);
        common::print(String::from_utf8(script).map_err(Error::failed)?)
    }
}
