//! Floods in progress, between temporary VMs or paused workers.

use smallvec::SmallVec;

use super::app::App;
use super::meter::Mark;
use super::tables::{PROBES, whereabouts};
use crate::engine::access::{Hosting, Moving, Reporting};
use crate::engine::flood::{Flood, ProbePath};
use crate::model::{Bytes, HostId, Rate, Result, Time};
use crate::policy::probe::{ProbeSettings, Purpose, Sighting};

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

fn ways([one, other]: [End; 2]) -> [ProbePath; 2] {
    [(one, other), (other, one)].map(|(from, to)| ProbePath { src: from.host, dst: to.host, key: None })
}

struct Probe {
    purpose: Purpose,
    ends: [End; 2],
    /// From the first end to the second, and perhaps back. They keep the same times.
    floods: Vec<Flood>,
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
        self.running.iter().map(|probe| probe.floods[0].due()).min().unwrap_or(Time::NEVER)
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
        settings: &ProbeSettings,
    ) -> Result<()> {
        for end in ends {
            match end.worker {
                Some(vm) => app.set_paused(world, vm, true)?,
                None => assert!(world.slots_mut().borrow(end.host), "an open end has a free slot"),
            }
        }
        let ways = ways(ends).into_iter().take(1 + usize::from(settings.both_ways));
        let floods: Vec<Flood> = ways.map(|path| Flood::start(world, path, settings.length)).collect::<Result<_>>()?;
        floods.iter().for_each(|flood| app.meter.watch(world, flood.flow()));
        self.running.push(Probe { purpose, ends, floods, start: world.now(), mark: Mark::default() });
        Ok(())
    }

    /// Ends a probe that has run its time, if there is one, and returns what it saw.
    pub fn finish_due(
        &mut self,
        world: &mut (impl Moving + Hosting + Reporting),
        app: &mut App,
    ) -> Result<Option<(Purpose, Vec<Sighting>)>> {
        while let Some(due) = self.running.iter().position(|probe| probe.floods[0].due() <= world.now()) {
            app.meter.read(world)?;
            let probe = &mut self.running[due];
            let readings: Vec<_> = probe.floods.iter_mut().map(|flood| flood.poll(world)).collect::<Result<_>>()?;
            let found =
                readings.into_iter().map(|reading| reading.map(|reading| (reading.delivered, Some(reading.rate))));
            let Some(found) = found.collect::<Option<Vec<_>>>() else {
                probe.mark = app.meter.mark(world.now());
                continue;
            };
            let probe = self.running.remove(due);
            let (window, span) = (app.meter.since(&probe.mark), (world.now() - probe.mark.at).secs());
            let sightings =
                probe.floods.iter().zip(ways(probe.ends)).filter_map(|(flood, ProbePath { src, dst, .. })| {
                    Some(Sighting { src, dst, crossed: window.suspects(flood.flow(), span)?, flat_out: true })
                });
            let sightings = sightings.collect();
            self.settle(world, app, &probe, &found)?;
            return Ok(Some((probe.purpose, sightings)));
        }
        Ok(None)
    }

    /// Ends every probe without a reading.
    pub fn cancel(&mut self, world: &mut (impl Moving + Hosting + Reporting), app: &mut App) -> Result<()> {
        for probe in std::mem::take(&mut self.running) {
            let stop = |flood: &Flood| Ok((world.stop_transfer(flood.flow())?, None));
            let found: Vec<_> = probe.floods.iter().map(stop).collect::<Result<_>>()?;
            self.settle(world, app, &probe, &found)?;
        }
        Ok(())
    }

    /// Frees the ends of a probe whose flows have stopped, and charges for it. `found` has the bytes and the rate of each.
    fn settle(
        &mut self,
        world: &mut (impl Moving + Hosting + Reporting),
        app: &mut App,
        probe: &Probe,
        found: &[(Bytes, Option<Rate>)],
    ) -> Result<()> {
        probe.floods.iter().zip(found).for_each(|(flood, &(bytes, _))| app.meter.close(flood.flow(), bytes));
        let (bytes, rate) = (found.iter().map(|&(bytes, _)| bytes).sum::<Bytes>(), |way: usize| found.get(way)?.1);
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
        let numbers = [probe.start.into(), world.now().into(), bytes.into(), rate(0).into(), rate(1).into()];
        world.record_row(&PROBES, &[&names[..], &workers, &numbers].concat())
    }
}
