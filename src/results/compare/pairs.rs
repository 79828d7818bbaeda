//! Each coflow's time over its own in the first row.

use serde::{Deserialize, Serialize};

use super::Finished;
use crate::results::samples::Samples;

/// A coflow is large if it takes this many seconds alone, as in the 2D-Placement paper.
pub const LARGE_S: f64 = 60.0;
/// The groups of coflows that are paired.
pub const GROUPS: [&str; 3] = ["all", "large", "small"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Paired {
    pub coflows: String,
    /// Pairs over all seeds.
    pub count: usize,
    /// Of each coflow's time over its own in the first row.
    pub mean_ratio: f64,
    pub median_ratio: f64,
    pub ratio_of_means: f64,
    /// The shares that are more than 1% faster, and slower.
    pub faster: f64,
    pub slower: f64,
}

/// The pairs of one row so far, for each of [`GROUPS`].
#[derive(Default)]
pub struct Pairs([Group; GROUPS.len()]);

#[derive(Default)]
struct Group {
    ratios: Samples,
    sum_of_ratios: f64,
    sum_of_times: f64,
    sum_of_first_times: f64,
    faster: u64,
    slower: u64,
}

impl Pairs {
    /// The coflows of one seed, in this row and in the first.
    pub fn add(&mut self, own: &[Finished], first: &[Finished]) {
        for &Finished(key, time, _) in own {
            let found = first.binary_search_by_key(&key, |coflow| coflow.0).ok().map(|place| first[place]);
            let Some(Finished(_, first_time, alone)) = found.filter(|coflow| coflow.1 > 0.0) else { continue };
            let ([all, large, small], ratio) = (&mut self.0, time / first_time);
            for group in [all, if alone >= LARGE_S { large } else { small }] {
                group.ratios.add(ratio);
                group.sum_of_ratios += ratio;
                group.sum_of_times += time;
                group.sum_of_first_times += first_time;
                group.faster += u64::from(ratio < 0.99);
                group.slower += u64::from(ratio > 1.01);
            }
        }
    }

    /// Those groups that have any.
    pub fn finish(self) -> Vec<Paired> {
        let paired = GROUPS.into_iter().zip(self.0).filter_map(|(name, mut group)| {
            let count = group.ratios.count() as f64;
            Some(Paired {
                coflows: name.into(),
                count: count as usize,
                mean_ratio: group.sum_of_ratios / count,
                median_ratio: group.ratios.percentile(0.5)?,
                ratio_of_means: group.sum_of_times / group.sum_of_first_times,
                faster: group.faster as f64 / count,
                slower: group.slower as f64 / count,
            })
        });
        paired.collect()
    }
}
