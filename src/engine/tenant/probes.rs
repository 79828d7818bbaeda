//! Floods in progress, between temporary VMs or paused workers.

use smallvec::SmallVec;

use super::app::App;
use super::meter::Mark;
use super::tables::{PROBES, whereabouts};
use crate::engine::access::{Hosting, Moving, Reporting};
use crate::engine::flood::Flood;
use crate::model::{Bytes, HostId, Rate, Result, Time};
use crate::policy::probe::{Purpose, Sighting};

#[derive(Clone, Copy, Debug)]
pub struct End {
    host: HostId,
    /// `None` for a temporary VM.
    worker: Option<usize>,
}

/// Up to two hosts of each rack on which a probe could end now. Free slots come first, since workers have work to do.
pub fn open_ends(world: &impl Hosting, app: &App) -> Vec<SmallVec<[End; 2]>> {
    let mut ends = vec![SmallVec::<[End; 2]>::new(); world.topology().racks().len()];
    let free: Vec<HostId> = world.topology().hosts().filter(|&host| world.slots().free(host) > 0).collect();
    let workers = app.vms.iter().enumerate().filter(|(_, vm)| vm.is_running() && !vm.paused);
    let workers = workers.map(|(index, vm)| End { host: vm.host, worker: Some(index) });
    for end in free.into_iter().map(|host| End { host, worker: None }).chain(workers) {
        let in_rack = &mut ends[world.topology().rack_of(end.host).index()];
        if in_rack.len() < 2 && in_rack.iter().all(|other| other.host != end.host) {
            in_rack.push(end);
        }
    }
    ends
}

struct Probe {
    purpose: Purpose,
    ends: [End; 2],
    flood: Flood,
    start: Time,
    /// The end of its warm-up.
    mark: Mark,
}

/// The probes in progress, and the bill for those that are over.
#[derive(Default)]
pub struct Probes {
    running: Vec<Probe>,
    pub count: u64,
    pub bytes: Bytes,
    pub vm_seconds: f64,
}

impl Probes {
    pub fn due(&self) -> Time {
        self.running.iter().map(|probe| probe.flood.due()).min().unwrap_or(Time::NEVER)
    }

    /// The slots that its temporary VMs hold.
    pub fn borrowed(&self) -> impl Iterator<Item = HostId> {
        self.running.iter().flat_map(|probe| probe.ends).filter(|end| end.worker.is_none()).map(|end| end.host)
    }

    /// `ends` are from what [`open_ends`] gives now.
    pub fn start(
        &mut self,
        world: &mut (impl Moving + Hosting),
        app: &mut App,
        purpose: Purpose,
        ends: [End; 2],
        length: Time,
    ) -> Result<()> {
        for end in ends {
            match end.worker {
                Some(vm) => app.set_paused(world, vm, true)?,
                None => assert!(world.slots_mut().borrow(end.host), "an open end has a free slot"),
            }
        }
        let (flood, start) = (Flood::start(world, ends[0].host, ends[1].host, length)?, world.now());
        app.meter.watch(world, flood.flow());
        self.running.push(Probe { purpose, ends, flood, start, mark: Mark::default() });
        Ok(())
    }

    /// Ends a probe that has run its time, if there is one, and returns what it saw.
    pub fn finish_due(
        &mut self,
        world: &mut (impl Moving + Hosting + Reporting),
        app: &mut App,
    ) -> Result<Option<(Purpose, Sighting)>> {
        while let Some(due) = self.running.iter().position(|probe| probe.flood.due() <= world.now()) {
            app.meter.read(world)?;
            let probe = &mut self.running[due];
            let Some(reading) = probe.flood.poll(world)? else {
                probe.mark = app.meter.mark(world.now());
                continue;
            };
            let probe = self.running.remove(due);
            let span = (world.now() - probe.mark.at).secs();
            let crossed = app.meter.since(&probe.mark).suspects(probe.flood.flow(), span);
            self.settle(world, app, &probe, reading.delivered, Some(reading.rate))?;
            if let Some(crossed) = crossed {
                let [src, dst] = probe.ends.map(|end| end.host);
                return Ok(Some((probe.purpose, Sighting { src, dst, crossed, flat_out: true })));
            }
        }
        Ok(None)
    }

    /// Ends every probe without a reading.
    pub fn cancel(&mut self, world: &mut (impl Moving + Hosting + Reporting), app: &mut App) -> Result<()> {
        for probe in std::mem::take(&mut self.running) {
            let bytes = world.stop_transfer(probe.flood.flow())?;
            self.settle(world, app, &probe, bytes, None)?;
        }
        Ok(())
    }

    /// Frees the ends of a probe whose flow has stopped, and charges for it.
    fn settle(
        &mut self,
        world: &mut (impl Moving + Hosting + Reporting),
        app: &mut App,
        probe: &Probe,
        bytes: Bytes,
        rate: Option<Rate>,
    ) -> Result<()> {
        app.meter.close(probe.flood.flow(), bytes);
        for end in probe.ends {
            match end.worker {
                Some(vm) => app.set_paused(world, vm, false)?,
                None => world.slots_mut().give_back(end.host),
            }
        }
        self.count += 1;
        self.bytes += bytes;
        self.vm_seconds += 2.0 * (world.now() - probe.start).secs();
        let [(src, src_rack), (dst, dst_rack)] = probe.ends.map(|end| whereabouts(world.topology(), end.host));
        let names = [&*app.name, probe.purpose.name(), &src, &dst, &src_rack, &dst_rack].map(Into::into);
        let workers = probe.ends.map(|end| end.worker.into());
        let numbers = [probe.start.into(), world.now().into(), bytes.into(), rate.into()];
        world.record_row(&PROBES, &[&names[..], &workers, &numbers].concat())
    }
}
