//! When each coflow would end, given what the newcomer puts on each cut.
//!
//! On one cut, a coflow is done after its own bytes and those served ahead of it. It ends when its last cut is done.
//! A p-norm stands in for that maximum: it also counts cuts that are nearly the last, which any later arrival can make
//! the last, and it gives a search a slope to follow.

use super::cuts::{Cut, Cuts};
use crate::policy::View;
use crate::policy::schedule::Outline;

/// The norm is 2 to this power.
const SQUARINGS: u32 = 2;

fn power(x: f64) -> f64 {
    (0..SQUARINGS).fold(x, |x, _| x * x)
}

fn root(x: f64) -> f64 {
    (0..SQUARINGS).fold(x, |x, _| x.sqrt())
}

/// One coflow's end.
#[derive(Clone, Copy, Default)]
struct Finish {
    weight: f64,
    /// The share of the newcomer's bytes that it waits for.
    exposure: f64,
    /// The sum of the powers of its times on its cuts, and the root of that.
    powers: f64,
    time: f64,
}

impl Finish {
    /// What it costs if `powers` changes by `change`.
    fn delay(&self, change: f64) -> f64 {
        let ratio = change / self.powers;
        // A difference of roots would lose a small change to rounding.
        let is_small = ratio.abs() < 1e-3;
        let delay = if is_small {
            self.time * ratio / f64::from(1 << SQUARINGS)
        } else {
            root((self.powers + change).max(0.0)) - self.time
        };
        self.weight * delay
    }

    fn add(&mut self, change: f64) {
        self.powers = (self.powers + change).max(0.0);
        self.time = root(self.powers);
    }
}

#[derive(Clone, Default)]
struct CutState {
    seconds_per_byte: f64,
    /// The newcomer's bytes, and the seconds that it would wait before them.
    load: f64,
    wait: f64,
    /// The coflows here that would wait for the newcomer, each with its time here without it.
    behind: Vec<(usize, f64)>,
}

impl CutState {
    fn newcomer_power(&self, load: f64) -> f64 {
        // Less than a byte is what rounding leaves of none.
        if load < 0.5 { 0.0 } else { power(self.wait + load * self.seconds_per_byte) }
    }

    fn rival_change(&self, time: f64, exposure: f64, bytes: f64) -> f64 {
        let power_with = |load: f64| power(time + exposure * load * self.seconds_per_byte);
        power_with(self.load + bytes) - power_with(self.load)
    }
}

#[derive(Clone)]
pub struct Forecast {
    cuts: Vec<CutState>,
    rivals: Vec<Finish>,
    newcomer: Finish,
}

impl Forecast {
    pub fn new(view: &View, cuts: &Cuts, newcomer: &Outline, weight: f64) -> Self {
        let order = view.order;
        let outlines: Vec<Outline> = view.coflows().iter().map(|coflow| coflow.outline()).collect();
        let mut rivals: Vec<Finish> = (view.coflows().iter().zip(&outlines))
            .map(|(coflow, outline)| Finish {
                weight: coflow.weight(),
                exposure: order.share_ahead(newcomer, outline),
                ..Finish::default()
            })
            .collect();
        let paces = cuts.seconds_per_byte(view.capacities());
        let states = loads_by_cut(view, cuts).into_iter().zip(paces).map(|(loads, seconds_per_byte)| {
            let wait = |coflow: &Outline| {
                let others = loads.iter().filter(|&&(rival, _)| outlines[rival].serial != coflow.serial);
                others.map(|&(rival, left)| order.share_ahead(&outlines[rival], coflow) * left).sum::<f64>()
            };
            let mut behind = Vec::new();
            for &(rival, left) in &loads {
                if rivals[rival].exposure > 0.0 {
                    let time = (left + wait(&outlines[rival])) * seconds_per_byte;
                    rivals[rival].add(power(time));
                    behind.push((rival, time));
                }
            }
            CutState { seconds_per_byte, load: 0.0, wait: wait(newcomer) * seconds_per_byte, behind }
        });
        Self { cuts: states.collect(), rivals, newcomer: Finish { weight, ..Finish::default() } }
    }

    /// What the weighted sum of completion times would gain if the newcomer had `bytes` more on `cut`.
    pub fn cost(&self, cut: Cut, bytes: f64) -> f64 {
        let cut = &self.cuts[cut];
        let own = self.newcomer.delay(cut.newcomer_power(cut.load + bytes) - cut.newcomer_power(cut.load));
        cut.behind.iter().fold(own, |cost, &(rival, time)| {
            let rival = &self.rivals[rival];
            cost + rival.delay(cut.rival_change(time, rival.exposure, bytes))
        })
    }

    pub fn add(&mut self, cut: Cut, bytes: f64) {
        let cut = &mut self.cuts[cut];
        self.newcomer.add(cut.newcomer_power(cut.load + bytes) - cut.newcomer_power(cut.load));
        for &(rival, time) in &cut.behind {
            let rival = &mut self.rivals[rival];
            rival.add(cut.rival_change(time, rival.exposure, bytes));
        }
        cut.load += bytes;
    }

    /// The weighted sum of the completion times that the newcomer can change.
    pub fn total(&self) -> f64 {
        self.rivals.iter().chain([&self.newcomer]).map(|finish| finish.weight * finish.time).sum()
    }

    /// The newcomer's bottleneck as placed so far.
    pub fn bottleneck(&self) -> f64 {
        self.cuts.iter().map(|cut| cut.load * cut.seconds_per_byte).fold(0.0, f64::max)
    }
}

/// For each cut, the coflows on it by their positions in the view, and their bytes there.
fn loads_by_cut(view: &View, cuts: &Cuts) -> Vec<Vec<(usize, f64)>> {
    let mut loads = vec![Vec::new(); 2 * cuts.group_count];
    for (position, coflow) in view.coflows().iter().enumerate() {
        for (cut, left) in coflow.loads().iter().flat_map(|load| cuts.of(load.link).map(|cut| (cut, load.left))) {
            match loads[cut].last_mut() {
                Some((last, sum)) if *last == position => *sum += left,
                _ => loads[cut].push((position, left)),
            }
        }
    }
    loads
}
