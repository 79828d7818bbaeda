//! Finds the settings with which a simulation is most like the measurements.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::parameter::Parameter;
use super::replay::play_untraced;
use crate::model::statistics::Sorted;
use crate::model::{Error, ErrorKind, Mode, Result, Time};
use crate::results::collector::{SIZE_CLASSES, size_class};
use crate::results::validate::errors::{self, Comparison, Pair, Times};
use crate::results::validate::{Fit, Fitted, Measured, Script};
use crate::scenario::Scenario;

/// A value is its first one times `2^(position / STEPS_TO_DOUBLE)`, so it is found to about 4%.
const STEPS_TO_DOUBLE: i32 = 16;
const FURTHEST: i32 = 10 * STEPS_TO_DOUBLE;
const MOST_SETTINGS: usize = 4;

pub struct Fitting<'a> {
    pub keys: &'a [String],
    pub mode: Mode,
    /// Loads the scenario with these `KEY=VALUE` overrides.
    pub load: &'a (dyn Fn(&[String]) -> Result<Scenario> + Sync),
    /// Is told the number of the run, often, and returns whether to go on.
    pub watch: &'a (dyn Fn(usize) -> bool + Sync),
}

type Position = Vec<i32>;

struct Search<'a> {
    fitting: &'a Fitting<'a>,
    parameters: Vec<Parameter>,
    script: Script,
    seen: Vec<Option<f64>>,
    distances: BTreeMap<Position, f64>,
}

impl Fitting<'_> {
    /// Fits to the earlier half of the measured flows. Leaves the fitted scenario in `script`, and only the later half
    /// in `measured`.
    pub fn run(&self, script: &mut Script, measured: &mut Measured) -> Result<Fit> {
        let parameters = self.keys.iter().map(|key| Parameter::find(key, &script.scenario, self.load));
        let parameters = parameters.collect::<Result<Vec<_>>>()?;
        if parameters.len() > MOST_SETTINGS
            || (1..parameters.len()).any(|at| parameters[..at].iter().any(|it| it.key == parameters[at].key))
        {
            return Err(Error::input(format!("--fit: name up to {MOST_SETTINGS} settings, each once")));
        }
        let (early, seen) = take_earlier_half(script, measured)?;
        let mut search = Search { fitting: self, parameters, script: early, seen, distances: BTreeMap::new() };
        let best = search.find_best()?;
        let unseen_errors = |script: &Script| {
            let take = play_untraced(script, self.mode, |_| (self.watch)(search.distances.len()))?;
            Ok(Comparison::of(&errors::pairs(&script.flows, &[&measured.times], &[&take.times])))
        };
        let before: Result<Comparison> = unseen_errors(script);
        script.scenario = search.scenario_at(&best)?;
        let settings = search.parameters.iter().enumerate().map(|(index, parameter)| {
            let (before, after) = (parameter.text(1.0), parameter.text(factor(best[index])));
            (parameter.key.clone(), Fitted { before, after, matters: search.depends_on(index) })
        });
        Ok(Fit {
            mode: self.mode,
            settings: settings.collect(),
            fitted_flows: search.seen.iter().flatten().count(),
            runs: search.distances.len(),
            before: before?,
            after: unseen_errors(script)?,
        })
    }
}

/// The flows that can have met the earlier half of the measured ones, and the times of that half.
fn take_earlier_half(script: &Script, measured: &mut Measured) -> Result<(Script, Vec<Option<f64>>)> {
    let mut order: Vec<usize> = (0..script.flows.len()).filter(|&flow| measured.times[flow].is_some()).collect();
    order.sort_by_key(|&flow| script.flows[flow].start);
    order.truncate(order.len() / 2);
    let mut seen = vec![None; script.flows.len()];
    order.iter().for_each(|&flow| seen[flow] = measured.times[flow].take());
    let ends = script.flows.iter().zip(&seen).filter_map(|(flow, &time)| Some(flow.start + Time::from_secs_f64(time?)));
    let last_end = ends.max().ok_or_else(|| Error::input("--fit: it takes at least two measured flows"))?;
    let (flows, seen) = script.flows.iter().cloned().zip(seen).filter(|(flow, _)| flow.start <= last_end).unzip();
    Ok((Script { scenario: script.scenario.clone(), flows, interval: script.interval }, seen))
}

fn factor(position: i32) -> f64 {
    (f64::from(position) / f64::from(STEPS_TO_DOUBLE)).exp2()
}

impl Search<'_> {
    /// While one setting is far off, another makes up for it and can end in a hollow of the noise. So the search begins
    /// again from where it ended, until that changes nothing.
    fn find_best(&mut self) -> Result<Position> {
        let mut best = vec![0; self.parameters.len()];
        loop {
            let next = self.descend(best.clone())?;
            if std::mem::replace(&mut best, next) == best {
                return Ok(best);
            }
        }
    }

    /// A pattern search: on to the best neighbour while there is a better one, and then with half the stride. It needs
    /// no gradient, of which a simulation with losses has none, and its first strides pass over small hollows.
    fn descend(&mut self, mut best: Position) -> Result<Position> {
        let mut stride = STEPS_TO_DOUBLE;
        while stride > 0 {
            let around = neighbourhood(&best, stride);
            let fresh = around.par_iter().filter(|&position| !self.distances.contains_key(position));
            let found = fresh.map(|position| Ok((position.clone(), self.distance_at(position)?)));
            let found = found.collect::<Result<Vec<_>>>()?;
            self.distances.extend(found);
            let nearest = around.iter().min_by(|&a, &b| self.distances[a].total_cmp(&self.distances[b]));
            match nearest.filter(|&nearest| *nearest != best) {
                Some(nearest) => best.clone_from(nearest),
                None => stride /= 2,
            }
        }
        Ok(best)
    }

    fn scenario_at(&self, position: &[i32]) -> Result<Scenario> {
        let moved = self.parameters.iter().zip(position).filter(|&(_, &position)| position != 0);
        (self.fitting.load)(
            &moved.map(|(parameter, &position)| parameter.assignment(factor(position))).collect::<Vec<_>>(),
        )
    }

    /// Infinite for values that the scenario does not allow.
    fn distance_at(&self, position: &[i32]) -> Result<f64> {
        let take = self.scenario_at(position).and_then(|scenario| {
            let script = Script { scenario, flows: self.script.flows.clone(), interval: self.script.interval };
            play_untraced(&script, self.fitting.mode, |_| (self.fitting.watch)(self.distances.len()))
        });
        match take {
            Ok(take) => Ok(distance(&self.script, &self.seen, &take.times)),
            Err(error) if error.kind() == ErrorKind::Input && position.iter().any(|&at| at != 0) => Ok(f64::INFINITY),
            Err(error) => Err(error),
        }
    }

    fn depends_on(&self, parameter: usize) -> bool {
        let differs_only_there =
            |a: &Position, b: &Position| (0..a.len()).all(|at| (a[at] != b[at]) == (at == parameter));
        let runs = || self.distances.iter().filter(|(_, distance)| distance.is_finite());
        runs().any(|(a, first)| runs().any(|(b, second)| differs_only_there(a, b) && first != second))
    }
}

/// `centre`, and then the positions a stride away in one setting or in two. Ties go to the earlier.
fn neighbourhood(centre: &[i32], stride: i32) -> Vec<Position> {
    let step = |from: &[i32], parameter: usize| {
        [stride, -stride]
            .map(|by| from.iter().enumerate().map(|(at, own)| own + i32::from(at == parameter) * by).collect())
    };
    let singles =
        (0..centre.len()).flat_map(|parameter| step(centre, parameter).map(|position: Position| (parameter, position)));
    let doubles = singles.clone().flat_map(|(first, from)| (0..first).flat_map(move |second| step(&from, second)));
    let all = std::iter::once(centre.to_vec()).chain(singles.map(|(_, position)| position)).chain(doubles);
    all.filter(|position| position.iter().all(|at| at.abs() <= FURTHEST)).collect()
}

/// How unlike two sets of times are: within each class of sizes, the mean gap between the logarithms of the times of the
/// same rank (the Wasserstein distance). Which flow meets a loss is chance, so they are not compared flow by flow.
fn distance(script: &Script, measured: Times, simulated: Times) -> f64 {
    // A flow that `duration` cut off took at least until then.
    let until = script.scenario.experiment.duration.unwrap_or(Time::NEVER);
    let at_least = script.flows.iter().zip(simulated).map(|(flow, time)| time.or(Some((until - flow.start).secs())));
    let mut pairs = errors::pairs(&script.flows, &[measured], &[&at_least.collect::<Vec<_>>()]);
    pairs.retain(|pair| pair.time > 0.0);
    let gaps = (0..SIZE_CLASSES.len()).map(|class| {
        let pairs = || pairs.iter().filter(|pair| size_class(pair.flow.size) == class);
        let logarithms = |time: fn(&Pair) -> f64| pairs().map(|pair| time(pair).ln()).collect::<Sorted>();
        let (theirs, own) = (logarithms(|pair| pair.reference), logarithms(|pair| pair.time));
        theirs.values().iter().zip(own.values()).map(|(a, b)| (a - b).abs()).sum::<f64>()
    });
    gaps.sum::<f64>() / pairs.len().max(1) as f64
}
