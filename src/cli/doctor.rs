//! `rackem doctor`.

use std::fmt;

use serde::Serialize;

use super::common;
use crate::fabric::NetworkKind;
use crate::fabric::testbed::{self, Capacity, Check};
use crate::model::{Error, Rate, Result, Time};
use crate::results::terminal;

/// Say what the testbed can do on this machine, and how to get what is lacking
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rackem doctor\n  rackem doctor --quick --json")]
pub struct Args {
    /// Do not measure how much traffic the machine carries, which takes a few seconds
    #[arg(long)]
    quick: bool,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Diagnosis {
    /// Whether the testbed runs at all.
    ok: bool,
    checks: Vec<Check>,
    capacity: Option<Capacity>,
    emulated_capacity: Option<Capacity>,
}

impl Args {
    pub fn execute(self) -> Result<()> {
        let checks = testbed::checks();
        let ok = checks.iter().all(|check| check.ok || !check.required);
        let measure = |network| (ok && !self.quick).then(|| testbed::capacity(network)).transpose();
        let capacity = measure(NetworkKind::Kernel)?;
        let emulates = checks.iter().any(|check| check.name == Check::EMULATED && check.ok);
        let emulated_capacity = if emulates { measure(NetworkKind::Emulated)? } else { None };
        common::show(&Diagnosis { ok, checks, capacity, emulated_capacity }, self.json)?;
        if ok { Ok(()) } else { Err(Error::failed("the testbed cannot run on this machine as it is")) }
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row =
            |check: &Check| vec![check.name.into(), if check.ok { "yes" } else { "NO" }.into(), check.detail.clone()];
        writeln!(f, "{}\n", terminal::table(&["check", "", "found"], 3, self.checks.iter().map(row)))?;
        for check in &self.checks {
            check.remedy.iter().try_for_each(|remedy| writeln!(f, "For {}: {remedy}.", check.name))?;
        }
        let Some(capacity) = &self.capacity else { return Ok(()) };
        writeln!(f, "An idle round trip over four links takes {:.2}.", Time::from_secs_f64(capacity.round_trip_s))?;
        writeln!(f, "This machine now carries faithfully, as the sum of four flows over four links each:")?;
        for (network, capacity) in [("kernel's", &self.capacity), ("emulated", &self.emulated_capacity)] {
            let Some(Capacity { bits_per_second, limit, .. }) = capacity else { continue };
            let beyond = limit.as_ref().map_or(String::new(), |limit| format!(" Beyond that, {limit}."));
            writeln!(f, "  {} on the {network} network.{beyond}", Rate::from_bits_per_sec(*bits_per_second))?;
        }
        writeln!(f, "For more, stop other programs, or set `testbed.dilation`.")
    }
}
