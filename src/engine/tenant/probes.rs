//! Floods in progress, between temporary VMs or paused workers.

use smallvec::SmallVec;

use super::app::App;
use super::tables::{PROBES, whereabouts};
use crate::engine::World;
use crate::model::{Bytes, FlowId, HostId, LinkId, RackId, Rate, Result, Time};
use crate::policy::probe::{Purpose, Sighting};

#[derive(Clone, Copy, Debug)]
pub struct End {
    host: HostId,
    /// `None` for a temporary VM.
    worker: Option<usize>,
}

/// Up to two hosts of each rack on which a probe could end now. Free slots come first, since workers have work to do.
pub fn open_ends(world: &mut World, app: &App) -> Vec<SmallVec<[End; 2]>> {
    let mut ends = vec![SmallVec::<[End; 2]>::new(); world.topology().racks().len()];
    let free: Vec<HostId> = world.topology().hosts().filter(|&host| world.slots.free(host) > 0).collect();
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

struct Flood {
    purpose: Purpose,
    ends: [End; 2],
    flow: FlowId,
    start: Time,
    /// Its links, each with the meter's count at the start.
    counts: SmallVec<[(LinkId, f64); 6]>,
}

/// The floods in progress, oldest first, and the bill for those that are over.
#[derive(Default)]
pub struct Probes {
    floods: std::collections::VecDeque<Flood>,
    pub count: u64,
    pub bytes: Bytes,
    pub vm_seconds: f64,
}

impl Probes {
    pub fn oldest_start(&self) -> Time {
        self.floods.front().map_or(Time::NEVER, |flood| flood.start)
    }

    /// The slots that its temporary VMs hold.
    pub fn borrowed(&self) -> impl Iterator<Item = HostId> {
        self.floods.iter().flat_map(|flood| flood.ends).filter(|end| end.worker.is_none()).map(|end| end.host)
    }

    /// `open` is what [`open_ends`] gives now, and has ends for both racks.
    pub fn start(
        &mut self,
        world: &mut World,
        app: &mut App,
        (purpose, from, to): (Purpose, RackId, RackId),
        open: &[SmallVec<[End; 2]>],
    ) -> Result<()> {
        let ends = [open[from.index()][0], open[to.index()][usize::from(from == to)]];
        for end in ends {
            match end.worker {
                Some(vm) => app.set_paused(world, vm, true)?,
                None => assert!(world.slots().borrow(end.host), "an open end has a free slot"),
            }
        }
        app.meter.read(world)?;
        let flow = world.start_probe(ends[0].host, ends[1].host)?;
        app.meter.watch(world, flow);
        let counts = world.route(flow).iter().map(|&link| (link, app.meter.carried_on(link))).collect();
        self.floods.push_back(Flood { purpose, ends, flow, start: world.now(), counts });
        Ok(())
    }

    /// Ends the oldest flood if it has lasted `length`, and returns what it saw.
    pub fn finish_due(
        &mut self,
        world: &mut World,
        app: &mut App,
        length: Time,
    ) -> Result<Option<(Purpose, Sighting)>> {
        let Some(flood) = self.floods.pop_front_if(|flood| flood.start + length <= world.now()) else {
            return Ok(None);
        };
        app.meter.read(world)?;
        let span = (world.now() - flood.start).secs();
        let crossed = flood.counts.iter().map(|&(link, before)| (link, (app.meter.carried_on(link) - before) / span));
        let [src, dst] = flood.ends.map(|end| end.host);
        let sighting = Sighting { src, dst, crossed: crossed.collect(), flat_out: true };
        let rate = Rate::from_bytes_per_sec(app.meter.delivered(flood.flow).as_f64() / span);
        self.stop(world, app, &flood, Some(rate))?;
        Ok(Some((flood.purpose, sighting)))
    }

    /// Ends every flood without a reading.
    pub fn cancel(&mut self, world: &mut World, app: &mut App) -> Result<()> {
        std::mem::take(&mut self.floods).iter().try_for_each(|flood| self.stop(world, app, flood, None))
    }

    fn stop(&mut self, world: &mut World, app: &mut App, flood: &Flood, rate: Option<Rate>) -> Result<()> {
        let bytes = world.stop_transfer(flood.flow)?;
        app.meter.close(flood.flow, bytes);
        for end in flood.ends {
            match end.worker {
                Some(vm) => app.set_paused(world, vm, false)?,
                None => world.slots().give_back(end.host),
            }
        }
        self.count += 1;
        self.bytes += bytes;
        self.vm_seconds += 2.0 * (world.now() - flood.start).secs();
        let [(src, src_rack), (dst, dst_rack)] = flood.ends.map(|end| whereabouts(world.topology(), end.host));
        let names = [&*app.name, flood.purpose.name(), &src, &dst, &src_rack, &dst_rack].map(Into::into);
        let workers = flood.ends.map(|end| end.worker.into());
        let numbers = [flood.start.into(), world.now().into(), bytes.into(), rate.into()];
        world.record_row(&PROBES, &[&names[..], &workers, &numbers].concat())
    }
}
