//! Simulated annealing.

use rand::RngExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::cost::{Cost, Scorer};
use super::walk::Walk;
use super::{Proposal, Situation, VmPlacer, simple};
use crate::model::random::Stream;
use crate::model::settings::{require, require_positive, require_share};
use crate::model::{HostId, Result};

/// The temperature is the share by which a step may raise the cost and still be taken one time in e.
const FIRST_TEMPERATURE: f64 = 0.1;
const LAST_TEMPERATURE: f64 = 1e-5;

/// How the `anneal` placer searches.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Anneal")]
pub struct Settings {
    /// This chooses what the search minimizes.
    pub cost: Cost,
    /// This is the weight of capacity in the `linear` cost, and the power of utilization in the `utilization` cost.
    pub a: f64,
    /// This is the weight of the bytes left in the `linear` cost.
    pub b: f64,
    /// One search tries this many moves. The default is 200 for each VM, at most 10⁸ over the number of pairs, and at
    /// least 500.
    pub steps: Option<u32>,
    /// This share of the steps moves a group of VMs together.
    pub group_moves: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { cost: Cost::default(), a: 1.0, b: 1.0, steps: None, group_moves: 0.1 }
    }
}

pub struct Anneal {
    settings: Settings,
    random: Stream,
}

impl Anneal {
    pub fn new(settings: Settings, random: Stream) -> Result<Self> {
        require_positive(settings.a, "a")?;
        require(settings.b >= 0.0 && settings.b.is_finite(), "b", "must be zero or more")?;
        let steps_fit = settings.steps.is_none_or(|steps| (1..=10_000_000).contains(&steps));
        require(steps_fit, "steps", "must be from 1 to 10000000")?;
        require_share(settings.group_moves, "group_moves")?;
        Ok(Self { settings, random })
    }

    fn steps(&self, situation: &Situation) -> usize {
        // Each step prices every pair.
        const MOST_PRICED: usize = 100_000_000;
        let affordable = MOST_PRICED / situation.demands.len().max(1);
        self.settings.steps.map_or((200 * situation.vms).min(affordable).max(500), |steps| steps as usize)
    }

    /// The best placement that it meets.
    fn search(&mut self, walk: &mut Walk, scorer: &mut Scorer, steps: usize) -> Vec<HostId> {
        let random = &mut self.random;
        let mut energy = scorer.score(&walk.hosts).energy;
        let mut best = (energy, walk.hosts.clone());
        for step in 0..steps {
            // The cold half refines the best that the hot half met.
            if step == steps / 2 {
                walk.jump_to(&best.1);
                energy = best.0;
            }
            let changed = match (random.random_bool(self.settings.group_moves), random.random()) {
                (true, _) => walk.gather(random),
                (false, true) => walk.swap(random),
                (false, false) => walk.shift(random),
            };
            if !changed {
                continue;
            }
            let temperature =
                FIRST_TEMPERATURE * (LAST_TEMPERATURE / FIRST_TEMPERATURE).powf(step as f64 / steps as f64);
            let new = scorer.score(&walk.hosts).energy;
            if new > energy && random.random::<f64>() >= ((energy - new) / temperature).exp() {
                walk.undo();
                continue;
            }
            energy = new;
            if energy < best.0 {
                best = (energy, walk.hosts.clone());
            }
        }
        best.1
    }
}

impl VmPlacer for Anneal {
    fn place(&mut self, situation: &Situation) -> Result<Vec<HostId>> {
        let (settings, steps) = (self.settings, self.steps(situation));
        let start = simple::scatter(situation.free, situation.vms, &mut self.random);
        let mut walk = Walk::new(situation, situation.free.to_vec(), start, &mut self.random);
        Ok(self.search(&mut walk, &mut Scorer::new(situation, &settings, None), steps))
    }

    fn improve(&mut self, situation: &Situation, hosts: &[HostId]) -> Result<Option<Proposal>> {
        let (settings, steps) = (self.settings, self.steps(situation));
        let mut room = situation.free.to_vec();
        hosts.iter().for_each(|host| room[host.index()] += 1);
        let mut walk = Walk::new(situation, room, hosts.to_vec(), &mut self.random);
        let mut scorer = Scorer::new(situation, &settings, Some(hosts));
        let best = self.search(&mut walk, &mut scorer, steps);
        walk.jump_to(&best);
        spare_needless_moves(&mut walk, &mut scorer, hosts);
        let (cost_before, cost_after) = (scorer.score(hosts).cost, scorer.score(&walk.hosts).cost);
        Ok((cost_after < cost_before).then(|| Proposal::new(walk.hosts, cost_before, cost_after)))
    }

    fn cost(&self, situation: &Situation, hosts: &[HostId]) -> f64 {
        Scorer::new(situation, &self.settings, None).score(hosts).cost
    }

    fn weighs_links(&self) -> bool {
        true
    }
}

/// Leaves at `home` each VM whose move adds nothing.
fn spare_needless_moves(walk: &mut Walk, scorer: &mut Scorer, home: &[HostId]) {
    let mut energy = scorer.score(&walk.hosts).energy;
    for (vm, &host) in home.iter().enumerate() {
        if walk.put(vm, host) {
            match scorer.score(&walk.hosts).energy {
                new if new <= energy => energy = new,
                _ => walk.undo(),
            }
        }
    }
}
