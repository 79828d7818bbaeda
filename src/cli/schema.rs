//! `rackem schema`.

use super::common;
use crate::model::Result;
use crate::policy::Registry;

/// Print a JSON Schema of scenario files, for an editor's completion and checks
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rackem schema > rackem.schema.json\n\n\
                        Editors that use Taplo read it from a scenario's first line:\n  #:schema ./rackem.schema.json")]
pub struct Args {}

impl Args {
    pub fn execute(self, registry: &Registry) -> Result<()> {
        common::show(&crate::scenario::schema(registry), true)
    }
}
