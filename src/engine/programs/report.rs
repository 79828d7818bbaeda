//! The results of programs.

use serde_json::json;

use super::{Group, ProgramDriver};
use crate::engine::access::Reporting;
use crate::engine::{Cell, Table};
use crate::fabric::ProgramFlow;
use crate::model::{Bytes, Result};

const PROGRAMS: Table =
    Table { name: "programs", columns: &["workload", "name", "host", "start_s", "end_s", "status", "log"] };
const FLOWS: Table = Table { name: "program-flows", columns: &["src", "dst", "bytes", "start_s", "fct_s"] };

/// A name as part of a file's. Different names stay different.
pub fn in_file_name(name: &str) -> String {
    let part = |c: char| match c.is_alphanumeric() || c == '_' || c == '-' {
        true => c.to_string(),
        false => format!("%{:02X}", u32::from(c)),
    };
    name.chars().map(part).collect()
}

impl ProgramDriver {
    pub(super) fn report(&self, world: &mut impl Reporting) -> Result<()> {
        let topology = world.topology().clone();
        for (name, Group { entry, copies }) in &self.groups {
            for copy in copies {
                let log = copy.log().and_then(|log| Some(format!("logs/{}", log.file_name()?.display())));
                let (start, end) = (copy.life.start, copy.life.start.and(copy.life.end.as_ref()).map(|end| end.0));
                let (host, status) = (topology.name(copy.host.node()), copy.status());
                let [workload, name, host, status] = [&self.name, name, host, &status].map(Cell::Text);
                world.record_row(
                    &PROGRAMS,
                    &[workload, name, host, start.into(), end.into(), status, log.as_deref().into()],
                )?;
                if !entry.daemon {
                    world.record_job(start.unwrap_or(entry.start), copy.success())?;
                }
            }
        }
        let succeeded = self.copies().filter(|copy| copy.success().is_some()).count();
        let (count, stopped) = (self.copies().count(), self.copies().filter(|copy| copy.status() == "stopped").count());
        let text = format!("Programs: of {count}, {succeeded} ended well and {stopped} had to be stopped.");
        world.report("programs", json!({ "count": count, "succeeded": succeeded, "stopped": stopped }), text);
        Ok(())
    }
}

/// What the programs of all workloads sent.
pub fn flows(flows: &[ProgramFlow], world: &mut impl Reporting) -> Result<()> {
    let topology = world.topology().clone();
    world.record_row(&FLOWS, &[])?;
    for flow in flows {
        let [src, dst] = [flow.src, flow.dst].map(|host| Cell::Text(topology.name(host.node())));
        world.record_row(&FLOWS, &[src, dst, flow.size.into(), flow.start.into(), flow.completion_time.into()])?;
    }
    let size: Bytes = flows.iter().map(|flow| flow.size).sum();
    let text = format!("Programs sent {size:.3} over TCP, in {} transfers.", indicatif::HumanCount(flows.len() as u64));
    world.report_for_run("program_flows", json!({ "count": flows.len(), "bytes": size.count() }), text);
    Ok(())
}
