//! Drives the `programs` workload: starts each program when those that it waits for allow, and judges how it ends.

mod copy;
mod report;

use std::collections::BTreeMap;

pub use copy::end_of;
pub use report::{flows as record_flows, in_file_name};

use self::copy::Copy;
use super::{Acts, Driver, Opening, placing};
use crate::engine::access::{Halting, Launching, Placing, Reporting};
use crate::fabric::Launch;
use crate::model::{Bytes, HostId, Result, Time};
use crate::policy::Placer;
use crate::workload::programs::{Entry, Settings, fill};
use crate::workload::{Coflow, Extent, Transfer};

pub fn open(settings: &Settings, opening: &mut Opening) -> Result<ProgramDriver> {
    let hosts = settings.check(&opening.experiment.topology)?;
    let is_placed = hosts.iter().any(Option::is_none);
    let group = |((name, entry), hosts): ((&String, &Entry), Option<Vec<HostId>>)| {
        let copies = hosts.into_iter().flatten().map(Copy::new).collect();
        (name.clone(), Group { entry: entry.clone(), copies })
    };
    Ok(ProgramDriver {
        name: opening.workload.name.clone(),
        folder: settings.folder_path.clone(),
        groups: settings.run.iter().zip(hosts).map(group).collect(),
        placer: is_placed.then(|| opening.placer::<dyn Placer>()).transpose()?,
        has_duration: opening.experiment.duration.is_some(),
        is_placed: false,
    })
}

pub struct ProgramDriver {
    name: String,
    folder: std::path::PathBuf,
    groups: BTreeMap<String, Group>,
    placer: Option<Box<dyn Placer>>,
    has_duration: bool,
    is_placed: bool,
}

/// The copies of one entry.
struct Group {
    entry: Entry,
    copies: Vec<Copy>,
}

impl Group {
    /// Whether the entries that wait for this one may start.
    fn is_passed(&self) -> bool {
        self.copies.iter().all(|copy| if self.entry.daemon { copy.is_ready(&self.entry) } else { copy.has_ended() })
    }
}

impl ProgramDriver {
    /// A placer knows flows, so it is shown the copies as a ring in which each sends to the next.
    fn place(&mut self, world: &mut impl Placing) -> Result<()> {
        const SIZE: Bytes = Bytes::new(1_000_000);
        let Some(placer) = &mut self.placer else { return Ok(()) };
        let wanted: usize =
            self.groups.values().filter_map(|group| group.entry.count).map(|count| count as usize).sum();
        let mut hosts = Vec::new();
        while hosts.len() < wanted {
            let count = world.topology().host_count().min(wanted - hosts.len());
            let hop = |at| Transfer::new(at as u64, HostId::new(at), HostId::new((at + 1) % count), SIZE, Time::ZERO);
            let mut ring = Coflow::new(0, (0..count).map(hop));
            placing::place(placer.as_mut(), &mut ring, world)?;
            hosts.extend(ring.transfers.iter().map(|transfer| transfer.src));
        }
        let mut hosts = hosts.into_iter();
        for group in self.groups.values_mut() {
            group.copies.extend(hosts.by_ref().take(group.entry.count.unwrap_or(0) as usize).map(Copy::new));
        }
        Ok(())
    }

    fn copies(&self) -> impl Iterator<Item = &Copy> {
        self.groups.values().flat_map(|group| &group.copies)
    }

    /// Whether all but the daemons have ended; `None` if there are only daemons.
    fn has_work_ended(&self) -> Option<bool> {
        self.groups.values().filter(|group| !group.entry.daemon).map(Group::is_passed).reduce(|a, b| a && b)
    }

    fn start_those_due(&mut self, world: &mut impl Launching) -> Result<()> {
        let is_due = |(_, group): &(&String, &Group)| {
            let is_free = || group.entry.after.iter().all(|other| self.groups[other].is_passed());
            !group.copies[0].is_launched() && group.entry.start <= world.now() && is_free()
        };
        let due: Vec<String> = self.groups.iter().filter(is_due).map(|(name, _)| name.clone()).collect();
        for name in due {
            let launches: Vec<Launch> =
                (0..self.groups[&name].copies.len()).map(|index| self.launch(&name, index, world)).collect();
            let copies = self.groups.get_mut(&name).into_iter().flat_map(|group| &mut group.copies);
            copies.zip(launches).try_for_each(|(copy, launch)| copy.launch(world.programs()?, launch))?;
        }
        Ok(())
    }

    fn launch(&self, name: &str, index: usize, world: &impl Launching) -> Launch {
        let Group { entry, copies } = &self.groups[name];
        let name_of = |copy: &Copy| world.topology().name(copy.host.node());
        let list = |copies: &[Copy]| copies.iter().map(name_of).collect::<Vec<_>>().join(",");
        let meaning = |word: &str| match word {
            "host" => Some(name_of(&copies[index]).to_owned()),
            "index" => Some(index.to_string()),
            "hosts" => Some(list(copies)),
            other => self.groups.get(other).map(|group| list(&group.copies)),
        };
        let shares_host = copies[..index].iter().any(|other| other.host == copies[index].host);
        let parts = [&self.name, name, name_of(&copies[index])].map(report::in_file_name).join(".");
        let log = if shares_host { format!("{parts}.{index}.log") } else { format!("{parts}.log") };
        Launch {
            host: copies[index].host,
            command: entry.command.iter().map(|word| fill(word, meaning)).collect(),
            env: entry.env.iter().map(|(name, value)| (name.clone(), fill(value, meaning))).collect(),
            folder: self.folder.clone(),
            log: world.logs().join(log),
            ready_port: entry.ready_port,
        }
    }

    /// Takes the news of every copy. The first that has gone wrong fails the run.
    fn follow(&mut self, world: &mut (impl Launching + Halting)) -> Result<()> {
        for (name, Group { entry, copies }) in &mut self.groups {
            for copy in copies {
                let host = world.topology().name(copy.host.node()).to_owned();
                if let Some(error) = copy.follow(world.programs()?, entry, &host) {
                    world.fail(error.at_key(name).at_key("run").at_key(&self.name).at_key("workload"));
                }
            }
        }
        Ok(())
    }
}

impl Driver for ProgramDriver {
    fn extent(&self) -> Extent {
        let last_arrival = self.groups.values().map(|group| group.entry.start).max().unwrap_or_default();
        Extent { last_arrival, ..Extent::default() }
    }

    fn views_traffic(&self) -> bool {
        self.placer.is_some()
    }

    fn runs_programs(&self) -> bool {
        true
    }

    fn is_work(&self) -> bool {
        self.has_work_ended().is_some()
    }

    /// Daemons that are alone serve the rest of the scenario, for as long as that lasts.
    fn is_done(&self) -> bool {
        let are_ready = || !self.has_duration && self.groups.values().all(Group::is_passed);
        self.is_placed && self.has_work_ended().unwrap_or_else(are_ready)
    }
}

impl<W: Launching + Placing + Halting + Reporting> Acts<W> for ProgramDriver {
    fn wake(&mut self, world: &mut W, _: &[u64]) -> Result<Time> {
        if !std::mem::replace(&mut self.is_placed, true) {
            self.place(world)?;
            world.programs()?.expect(&self.copies().map(|copy| copy.host).collect::<Vec<_>>())?;
            // The clock starts with the fabric's first step.
            return Ok(world.now() + Time::from_picos(1));
        }
        let pause = world.programs()?.look()?;
        self.follow(world)?;
        if self.has_work_ended() == Some(true) {
            let mut copies = self.groups.values_mut().flat_map(|group| &mut group.copies);
            copies.try_for_each(|copy| copy.stop(world.programs()?))?;
            return Ok(Time::NEVER);
        }
        if !world.was_halted() {
            self.start_those_due(world)?;
        }
        Ok(world.now() + pause)
    }

    fn finish(&mut self, world: &mut W) -> Result<()> {
        let flows = world.programs()?.finish()?;
        self.groups.values_mut().flat_map(|group| &mut group.copies).for_each(Copy::excuse);
        self.follow(world)?;
        self.report(world)?;
        flows.map_or(Ok(()), |flows| report::flows(&flows, world))
    }
}
