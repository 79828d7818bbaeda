//! Which links are congested, from rates that were all measured in one state of the network.
//!
//! A path is as fast as its narrowest link. So every link has room for the fastest path across it, and a slow path's
//! suspects are those of its links that no faster path clears.

use std::collections::{BTreeMap, BTreeSet};

use super::Reading;
use super::belief::Belief;
use super::chain::Chain;
use crate::model::random::Stream;
use crate::model::statistics::{self, Sorted};

/// Rates count as different when they are this many standard deviations apart.
const SIGMAS: f64 = 3.0;
/// The chance that a link which no slow path implicates is wholly free.
const CHANCE_OF_FREE: f64 = 0.9;
const MOST_SAMPLES: u32 = 200;

#[derive(Clone, Debug)]
pub struct Measurement {
    /// Each link, once.
    pub path: Vec<usize>,
    pub rate: f64,
}

pub struct Evidence {
    nominal: Vec<f64>,
    /// The standard deviation of a measurement, as a share of it.
    noise: f64,
    measurements: Vec<Measurement>,
    /// By link: the measurements that cross it, and the highest of their rates.
    crossing: Vec<Vec<usize>>,
    proven: Vec<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It carried its whole rate.
    Clear,
    /// No other link explains the slow paths across it.
    Congested,
    /// It is a suspect, in the group at this position.
    Suspect(usize),
    /// Other links held back every path across it.
    Bounded,
    Unprobed,
}

/// A median, and its 90% interval.
#[derive(Clone, Copy, Debug)]
pub struct Interval {
    pub rate: f64,
    pub low: f64,
    pub high: f64,
}

pub struct Findings {
    pub links: Vec<(Verdict, Interval)>,
    /// Links of which at least one is congested, and the rate of the narrowest.
    pub groups: Vec<(Vec<usize>, Interval)>,
    /// The slow measurements that faster ones contradict.
    pub unexplained: Vec<usize>,
}

impl Evidence {
    pub fn new(nominal: Vec<f64>, noise: f64) -> Self {
        let links = nominal.len();
        Self { nominal, noise, measurements: Vec::new(), crossing: vec![Vec::new(); links], proven: vec![0.0; links] }
    }

    pub fn add(&mut self, measurement: Measurement) {
        for &link in &measurement.path {
            self.crossing[link].push(self.measurements.len());
            self.proven[link] = self.proven[link].max(measurement.rate);
        }
        self.measurements.push(measurement);
    }

    pub fn measurements(&self) -> &[Measurement] {
        &self.measurements
    }

    pub fn nominal(&self, link: usize) -> f64 {
        self.nominal[link]
    }

    pub fn proven(&self, link: usize) -> f64 {
        self.proven[link]
    }

    pub fn crossing(&self, link: usize) -> impl ExactSizeIterator<Item = &Measurement> {
        self.crossing[link].iter().map(|&index| &self.measurements[index])
    }

    /// Whether `rate` is less than `other` by more than noise explains.
    pub fn is_below(&self, rate: f64, other: f64) -> bool {
        rate * (1.0 + SIGMAS * self.noise) < other
    }

    pub fn is_slow(&self, Measurement { path, rate }: &Measurement) -> bool {
        path.iter().all(|&link| self.is_below(*rate, self.nominal[link]))
    }

    /// For each path that has never been fast: the least that any of its links has carried, and the links that have
    /// carried no more. That is its own rate, unless it was slower than other paths through the same bottleneck.
    pub fn doubts(&self) -> Vec<(f64, Vec<usize>)> {
        let doubt = |Measurement { path, .. }: &Measurement| {
            let rate = path.iter().map(|&link| self.proven[link]).reduce(f64::min)?;
            let suspects = path.iter().copied().filter(|&link| !self.is_below(rate, self.proven[link]));
            path.iter().all(|&link| self.is_below(rate, self.nominal[link])).then(|| (rate, suspects.collect()))
        };
        self.measurements.iter().filter_map(doubt).collect()
    }

    /// The links that are the only suspect of a measurement.
    pub fn congested(&self) -> BTreeSet<usize> {
        self.doubts().into_iter().filter(|(_, suspects)| suspects.len() == 1).map(|(_, suspects)| suspects[0]).collect()
    }

    /// The sets of suspects that no smaller set explains, joined where they overlap. If all that were joined have links
    /// in common, one slow link would explain them, and the group is those links.
    fn groups(&self) -> Vec<Vec<usize>> {
        let mut sets: Vec<BTreeSet<usize>> =
            self.doubts().into_iter().map(|(_, suspects)| suspects.into_iter().collect()).collect();
        sets.sort_by_key(BTreeSet::len);
        let mut smallest: Vec<BTreeSet<usize>> = Vec::new();
        for set in sets {
            if !smallest.iter().any(|smaller| smaller.is_subset(&set)) {
                smallest.push(set);
            }
        }
        let mut groups: Vec<(BTreeSet<usize>, BTreeSet<usize>)> = Vec::new();
        for set in smallest {
            let joined = groups.extract_if(.., |(any, _)| !any.is_disjoint(&set));
            let group = joined.fold((set.clone(), set.clone()), |(any, all), other| (&any | &other.0, &all & &other.1));
            groups.push(group);
        }
        groups.into_iter().map(|(any, all)| Vec::from_iter(if all.is_empty() { any } else { all })).collect()
    }

    /// The rates come from Metropolis-Hastings, with `sweeps` steps for each link.
    pub fn conclude(&self, sweeps: u32, random: &mut Stream) -> Findings {
        let (alone, groups): (Vec<_>, Vec<_>) = self.groups().into_iter().partition(|group| group.len() == 1);
        let congested = BTreeSet::from_iter(alone.concat());
        let verdict = |link: usize| match () {
            () if self.crossing[link].is_empty() => Verdict::Unprobed,
            () if congested.contains(&link) => Verdict::Congested,
            () if self.is_below(self.proven[link], self.nominal[link]) => Verdict::Bounded,
            () => Verdict::Clear,
        };
        let mut verdicts: Vec<Verdict> = (0..self.nominal.len()).map(verdict).collect();
        groups
            .iter()
            .zip(0..)
            .for_each(|(group, index)| group.iter().for_each(|&link| verdicts[link] = Verdict::Suspect(index)));
        let is_blamed = |link: usize| matches!(verdicts[link], Verdict::Congested | Verdict::Suspect(_));
        let (readings, unexplained) = self.readings(is_blamed);
        let samples = self.sample(&readings, is_blamed, sweeps, random);
        let narrowest = |links: &[usize]| {
            let least = |rates: &Vec<f32>| links.iter().map(|&link| f64::from(rates[link])).fold(f64::MAX, f64::min);
            let rates: Sorted = samples.iter().map(least).collect();
            let [rate, low, high] = [0.5, 0.05, 0.95].map(|share| rates.percentile(share).unwrap_or_default());
            Interval { rate, low, high }
        };
        let links = verdicts.iter().enumerate().map(|(link, &verdict)| {
            let (found, proven, high) = (narrowest(&[link]), self.proven[link], self.ceiling(link));
            let interval = match verdict {
                Verdict::Congested => found,
                Verdict::Suspect(_) => Interval { rate: proven, low: proven / (1.0 + self.noise), high },
                _ => Interval { low: found.low.min(proven), high, ..found },
            };
            (verdict, interval)
        });
        let links = links.collect();
        Findings {
            links,
            groups: groups.into_iter().map(|group| (group.clone(), narrowest(&group))).collect(),
            unexplained,
        }
    }

    /// A link that carried more than its nominal rate has that much.
    fn ceiling(&self, link: usize) -> f64 {
        self.nominal[link].max(self.proven[link])
    }

    /// Slow measurements with the same bottleneck are as noisy as they differ. One with none is only a floor.
    fn readings(&self, is_blamed: impl Fn(usize) -> bool) -> (Vec<Reading>, Vec<usize>) {
        let bottleneck = |measurement: &Measurement| {
            let blamed = measurement.path.iter().copied().filter(|&link| is_blamed(link));
            blamed.min_by(|&a, &b| self.proven[a].total_cmp(&self.proven[b]))
        };
        let mut alike = BTreeMap::<usize, Vec<f64>>::new();
        for measurement in &self.measurements {
            bottleneck(measurement).into_iter().for_each(|link| alike.entry(link).or_default().push(measurement.rate));
        }
        let deviation = |rates: Vec<f64>| {
            let mean = statistics::mean(&rates).unwrap_or_default();
            (rates.iter().map(|rate| (rate - mean).powi(2)).sum::<f64>() / (rates.len() - 1).max(1) as f64).sqrt()
        };
        let deviations: BTreeMap<usize, f64> =
            alike.into_iter().map(|(link, rates)| (link, deviation(rates))).collect();
        let mut unexplained = Vec::new();
        let readings = self.measurements.iter().enumerate().map(|(index, measurement)| {
            let (Measurement { path, rate }, bottleneck) = (measurement, bottleneck(measurement));
            let least = path.iter().map(|&link| self.ceiling(link)).fold(f64::MAX, f64::min);
            unexplained.extend((bottleneck.is_none() && self.is_slow(measurement)).then_some(index));
            Reading {
                path: path.iter().map(|&link| (link, self.ceiling(link))).collect(),
                value: *rate,
                sigma: (self.noise * rate.max(least * 1e-3)).max(bottleneck.map_or(0.0, |link| deviations[&link])),
                is_floor: bottleneck.is_none(),
            }
        });
        (readings.collect(), unexplained)
    }

    /// Draws of every link's rate.
    fn sample(
        &self,
        readings: &[Reading],
        is_blamed: impl Fn(usize) -> bool,
        sweeps: u32,
        random: &mut Stream,
    ) -> Vec<Vec<f32>> {
        let (any, mostly_free) = (Belief::uniform(), Belief::free_with(CHANCE_OF_FREE));
        let links: Vec<usize> = (0..self.nominal.len()).collect();
        let priors: Vec<&Belief> =
            links.iter().map(|&link| if is_blamed(link) { &any } else { &mostly_free }).collect();
        let (mut samples, mut skipped) = (Vec::new(), (0..sweeps.div_ceil(MOST_SAMPLES)).cycle());
        Chain::new(&links, &priors, readings).run(sweeps, random, |shares| {
            if skipped.next() == Some(0) {
                samples.push(shares.iter().zip(0..).map(|(share, link)| (share * self.ceiling(link)) as f32).collect());
            }
        });
        samples
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::random;

    fn conclude(nominal: &[f64], measurements: &[(&[usize], f64)]) -> Findings {
        let mut evidence = Evidence::new(nominal.to_vec(), 0.05);
        measurements.iter().for_each(|&(path, rate)| evidence.add(Measurement { path: path.to_vec(), rate }));
        evidence.conclude(800, &mut random::stream(1, "test"))
    }

    #[test]
    fn faster_paths_clear_all_suspects_but_one() {
        let paths: [(&[usize], f64); 4] = [(&[0, 1, 2], 29.0), (&[3, 1, 2], 31.0), (&[0, 4, 2], 99.0), (&[3, 2], 98.0)];
        let Findings { links, groups, unexplained } = conclude(&[100.0, 1000.0, 100.0, 100.0, 1000.0, 100.0], &paths);
        let verdicts: Vec<Verdict> = links.iter().map(|link| link.0).collect();
        let (clear, bounded) = (Verdict::Clear, Verdict::Bounded);
        assert_eq!(verdicts, [clear, Verdict::Congested, clear, clear, bounded, Verdict::Unprobed]);
        let Interval { low, high, .. } = links[1].1;
        assert!((27.0..30.0).contains(&low) && (30.0..33.0).contains(&high), "{low} to {high}");
        assert_eq!((links[4].1.low, links[4].1.high, groups.len(), unexplained.len()), (99.0, 1000.0, 0, 0));
    }

    #[test]
    fn links_that_every_path_crosses_together_are_a_group_whatever_their_rates() {
        let findings = conclude(&[100.0, 10_000.0, 100.0], &[(&[0, 1, 2], 20.0), (&[2], 100.0)]);
        let [(links, narrowest)] = &findings.groups[..] else { panic!("{:?}", findings.groups) };
        assert!(*links == [0, 1] && (narrowest.rate - 20.0).abs() < 1.0, "{narrowest:?}");
    }

    #[test]
    fn a_link_whose_slow_readings_differ_is_still_congested() {
        let paths: [(&[usize], f64); 4] = [(&[0, 1], 50.0), (&[0, 2], 30.0), (&[1], 52.0), (&[2], 100.0)];
        let links = conclude(&[100.0; 3], &paths).links;
        assert_eq!([links[0].0, links[1].0], [Verdict::Congested; 2]);
    }

    #[test]
    fn a_slow_path_whose_links_were_all_fast_blames_none() {
        let findings = conclude(&[100.0; 2], &[(&[0, 1], 100.0), (&[0, 1], 20.0)]);
        assert!(findings.unexplained == [1] && findings.links.iter().all(|link| link.1.rate > 95.0));
    }
}
