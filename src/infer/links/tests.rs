use rand::RngExt;
use rand_distr::{Beta, Normal};

use super::*;
use crate::model::random;

fn reading(path: &[(usize, f64)], value: f64, sigma: f64) -> Reading {
    Reading { path: path.into(), value, sigma, is_floor: false }
}

fn capacity(path: &[(usize, f64)], shares: &[f64]) -> f64 {
    path.iter().map(|&(link, rate)| shares[link] * rate).fold(f64::MAX, f64::min)
}

/// The posterior of three links, by summing over a grid.
fn by_grid(priors: &[Belief], readings: &[Reading]) -> [Estimate; 3] {
    const POINTS: usize = 100;
    let share = |point: usize| (point as f64 + 0.5) / POINTS as f64;
    let mut marginals = [[0.0; POINTS]; 3];
    for index in 0..POINTS.pow(3) {
        let points = [index % POINTS, index / POINTS % POINTS, index / POINTS / POINTS];
        let shares = points.map(share);
        let errors = readings.iter().map(|reading| {
            let error = (reading.value - capacity(&reading.path, &shares)) / reading.sigma;
            if reading.is_floor { error.max(0.0) } else { error }
        });
        let prior: f64 = priors.iter().zip(shares).map(|(prior, share)| prior.density(share)).product();
        let weight = prior * (-errors.map(|error| error * error / 2.0).sum::<f64>()).exp();
        (0..3).for_each(|link| marginals[link][points[link]] += weight);
    }
    marginals.map(|weights| {
        let total: f64 = weights.iter().sum();
        let reaches = |chance: f64| (0..POINTS).find(|&point| weights[..=point].iter().sum::<f64>() >= chance * total);
        let mean = weights.iter().enumerate().map(|(point, weight)| share(point) * weight / total).sum();
        Estimate { mean, low: share(reaches(0.05).unwrap()), high: share(reaches(0.95).unwrap()) }
    })
}

#[test]
fn agrees_with_the_posterior_on_a_grid() {
    let floor = Reading { is_floor: true, ..reading(&[(2, 1.0)], 0.2, 0.05) };
    let rounds = [
        vec![reading(&[(0, 1.0), (1, 2.0)], 0.6, 0.05), reading(&[(1, 1.0), (2, 1.0)], 0.35, 0.05), floor],
        vec![reading(&[(0, 1.0), (1, 1.0), (2, 0.5)], 0.15, 0.03), reading(&[(0, 1.0), (2, 3.0)], 0.7, 0.1)],
    ];
    let (mut filter, mut random) = (Filter::new(3, 50.0, 0.1), random::stream(1, "test"));
    for readings in rounds {
        let expected = by_grid(&filter.beliefs, &readings);
        filter.observe(&readings, 100_000, &mut random);
        for (link, expected) in expected.into_iter().enumerate() {
            let found = filter.estimate(link);
            let errors = [found.mean - expected.mean, found.low - expected.low, found.high - expected.high];
            assert!(errors.iter().all(|error| error.abs() < 0.015), "link {link}: {found:?}, not {expected:?}");
        }
        filter.advance();
    }
}

#[test]
fn intervals_cover_the_truth_nine_times_in_ten() {
    const LINKS: usize = 8;
    let (concentration, jump, sigma) = (200.0, 0.03, 0.03);
    let mut random = random::stream(2, "test");
    let (mut covered, mut tried) = (0, 0);
    for _ in 0..60 {
        let mut filter = Filter::new(LINKS, concentration, jump);
        let mut shares: [f64; LINKS] = random.random();
        for _ in 0..10 {
            let readings = [(); 3].map(|()| {
                let links = rand::seq::index::sample(&mut random, LINKS, 3);
                let path: Vec<_> = links.iter().take(random.random_range(1..=3)).map(|link| (link, 1.0)).collect();
                reading(&path, random.sample(Normal::new(capacity(&path, &shares), sigma).unwrap()), sigma)
            });
            filter.observe(&readings, 800, &mut random);
            for (link, share) in shares.iter_mut().enumerate() {
                let Estimate { low, high, .. } = filter.estimate(link);
                covered += u32::from((low..=high).contains(share));
                tried += 1;
                let step = Beta::new(concentration * *share, concentration * (1.0 - *share)).unwrap();
                let next: f64 = if random.random_bool(jump) { random.random() } else { random.sample(step) };
                *share = next.clamp(1e-6, 1.0 - 1e-6);
            }
            filter.advance();
        }
    }
    let coverage = f64::from(covered) / f64::from(tried);
    println!("{covered} of {tried} intervals cover the truth");
    assert!((0.80..=0.97).contains(&coverage), "{coverage}");
}

#[test]
fn follows_a_jump_at_once_and_shares_the_blame() {
    let (mut filter, mut random) = (Filter::new(2, 2000.0, 0.005), random::stream(3, "test"));
    let mut round = |value: f64| {
        filter.advance();
        filter.observe(&[reading(&[(0, 1.0), (1, 1.0)], value, value / 20.0)], 4000, &mut random);
        [filter.estimate(0), filter.estimate(1)]
    };
    assert!(round(1.0).iter().all(|link| link.low > 0.85));
    // One of the two has fallen, and nothing says which.
    assert!(round(0.05).iter().all(|link| link.low < 0.06 && link.high > 0.85));
    assert!(round(1.0).iter().all(|link| link.low > 0.85));
}

#[test]
fn a_link_that_is_never_the_bottleneck_is_only_bounded_from_below() {
    let mut filter = Filter::new(2, 2000.0, 0.005);
    let readings = [reading(&[(0, 1.0)], 0.4, 0.01), reading(&[(0, 1.0), (1, 1.0)], 0.4, 0.01)];
    filter.observe(&readings, 20_000, &mut random::stream(4, "test"));
    let Estimate { mean, low, high } = filter.estimate(1);
    assert!((mean - 0.7).abs() < 0.02 && (low - 0.43).abs() < 0.02 && (high - 0.97).abs() < 0.02);
}
