//! One move of some VMs together: claim the slots, stop, copy the state, wait, and go on from the new hosts.

use std::collections::BTreeMap;

use super::app::App;
use super::tables::MOVES;
use crate::engine::access::{Hosting, Moving, Reporting};
use crate::model::{HostId, Result, Time};
use crate::policy::anneal::Proposal;
use crate::policy::probe::MigrationSettings;
use crate::workload::Transfer;

#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub vm: usize,
    pub from: HostId,
    pub to: HostId,
}

#[derive(Debug)]
pub struct Migration {
    pub steps: Vec<Step>,
    pub proposal: Proposal,
    /// The merged link that held the slowest of their pairs up.
    pub bottleneck: Option<String>,
    pub reason: String,
}

impl Migration {
    /// How many more VMs each host ends up with. VMs that change places need no slot.
    fn balance(&self) -> BTreeMap<HostId, i64> {
        let mut balance = BTreeMap::new();
        for step in &self.steps {
            *balance.entry(step.from).or_default() -= 1;
            *balance.entry(step.to).or_default() += 1;
        }
        balance
    }

    /// Takes all the slots that it needs, or else none, and names a host that is short of them.
    pub fn claim(&self, world: &mut impl Hosting) -> Result<(), HostId> {
        let mut taken = Vec::new();
        for host in self.balance().into_iter().flat_map(|(host, more)| (0..more).map(move |_| host)) {
            if !world.slots_mut().take(host) {
                taken.into_iter().for_each(|host| world.slots_mut().release(host));
                return Err(host);
            }
            taken.push(host);
        }
        Ok(())
    }

    /// Stops the VMs and sends their state. Returns how many copies are under way.
    pub fn begin(
        &self,
        world: &mut impl Moving,
        app: &mut App,
        settings: &MigrationSettings,
        number: u64,
    ) -> Result<usize> {
        self.steps.iter().try_for_each(|step| app.set_paused(world, step.vm, true))?;
        if settings.state.count() == 0 {
            return Ok(0);
        }
        let coflow = world.open_coflow(format!("move{number}"), 1.0);
        // An index beyond the pairs' tells a copy from them when it ends.
        let index = app.exchanges.len() as u64;
        for step in &self.steps {
            world.add_transfer(coflow, Transfer::new(index, step.from, step.to, settings.state, world.now()))?;
        }
        world.close_coflow(coflow)?;
        Ok(self.steps.len())
    }

    /// Lets the VMs go on from their new hosts, and frees the slots that they left.
    pub fn complete(&self, world: &mut (impl Moving + Hosting + Reporting), app: &mut App) -> Result<()> {
        app.relocate(world, self.steps.iter().map(|step| (step.vm, step.to)))?;
        for (host, more) in self.balance() {
            (more..0).for_each(|_| world.slots_mut().release(host));
        }
        self.steps.iter().try_for_each(|step| app.set_paused(world, step.vm, false))
    }

    /// `full` is the host on which it failed, if it did.
    pub fn record(&self, world: &mut impl Reporting, name: &str, number: u64, full: Option<HostId>) -> Result<()> {
        let topology = world.topology().clone();
        let host_name = |host: HostId| topology.name(host.node());
        let (outcome, reason) = match full {
            None => ("moved", self.reason.clone()),
            Some(host) => {
                ("failed", format!("{}; but another tenant took the slot on {}", self.reason, host_name(host)))
            }
        };
        let (now, proposal): (Time, _) = (world.now(), &self.proposal);
        for step in &self.steps {
            let hosts = [host_name(step.from), host_name(step.to), outcome].map(Into::into);
            let what = [now.into(), name.into(), number.into(), step.vm.into()];
            let costs = [proposal.cost_before, proposal.cost_after, proposal.gain()].map(Into::into);
            let why = [self.bottleneck.as_deref().into(), (&*reason).into()];
            world.record_row(&MOVES, &[&what[..], &hosts, &costs, &why].concat())?;
        }
        Ok(())
    }
}
