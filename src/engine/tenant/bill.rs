//! What a tenant did and paid, for the summary.

use std::collections::BTreeSet;

use serde::Serialize;

use super::migration::Migration;
use crate::engine::access::Clock;
use crate::engine::access::Reporting;
use crate::model::{Bytes, Error, Result};

#[derive(Debug, Default, Serialize)]
pub struct Bill {
    pub count: usize,
    pub moves: u64,
    pub moved_vms: u64,
    pub failed_moves: u64,
    pub state_bytes: u64,
    pub probes: u64,
    pub probe_bytes: u64,
    pub inference_steps: u64,
    pub worker_vm_s: f64,
    pub probe_vm_s: f64,
    pub master_vm_s: f64,
    total_vm_s: f64,
    /// The probes' VM-seconds over the workers'.
    probe_share: Option<f64>,
    /// The first moves, in words.
    #[serde(skip)]
    story: String,
}

impl Bill {
    /// Notes a move that begins now.
    pub fn tell(&mut self, world: &impl Clock, migration: &Migration) {
        const MOST_TOLD: u64 = 5;
        if self.moves < MOST_TOLD {
            let racks: BTreeSet<usize> =
                migration.steps.iter().map(|step| world.topology().rack_of(step.to).index()).collect();
            let racks: Vec<String> = racks.iter().map(|rack| format!("rack{rack}")).collect();
            let (now, count, reason) = (world.now().secs(), migration.steps.len(), &migration.reason);
            self.story += &format!("\nat {now:.1} s, {count} moved to {}; {reason}", racks.join(", "));
        }
    }

    pub fn report(mut self, world: &mut impl Reporting) -> Result<()> {
        self.total_vm_s = self.worker_vm_s + self.probe_vm_s + self.master_vm_s;
        self.probe_share = (self.worker_vm_s > 0.0).then(|| self.probe_vm_s / self.worker_vm_s);
        let Self { count, moves, moved_vms, failed_moves, probes, .. } = self;
        let text = format!(
            "VMs: {count}; moves: {moves} ({moved_vms} VMs), and {failed_moves} that failed; probes: {probes} ({:.1})\n\
             VM-seconds: {:.0} = workers {:.0} + probes {:.0} + master {:.0}{}",
            Bytes::new(self.probe_bytes),
            self.total_vm_s,
            self.worker_vm_s,
            self.probe_vm_s,
            self.master_vm_s,
            self.story,
        );
        world.report("vms", serde_json::to_value(self).map_err(Error::failed)?, text);
        Ok(())
    }
}
