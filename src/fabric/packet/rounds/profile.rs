//! How a run's work divides, for `scripts/bench_threads.py`. It is printed, since result files never depend on a clock.

use std::time::{Duration, Instant};

const SWITCH: &str = "RACKEM_PROFILE_PARTS";
const CORES: [usize; 3] = [2, 16, 64];

pub struct Profile {
    began: Instant,
    /// Of the rounds that are large enough to share.
    rounds: u64,
    time: Duration,
    events: u64,
    /// By number of cores: the events of the busiest core in each round, if parts are dealt out largest first.
    critical_events: [u64; CORES.len()],
}

impl Profile {
    pub fn if_wanted() -> Option<Self> {
        let (rounds, time, events, critical_events) = Default::default();
        std::env::var_os(SWITCH).map(|_| Self { began: Instant::now(), rounds, time, events, critical_events })
    }

    pub fn observe(&mut self, mut events: Vec<u64>, took: Duration) {
        let began = Instant::now();
        (self.rounds, self.time, self.events) =
            (self.rounds + 1, self.time + took, self.events + events.iter().sum::<u64>());
        events.sort_unstable();
        for (cores, critical) in CORES.into_iter().zip(&mut self.critical_events) {
            let mut loads = vec![0; cores];
            events.iter().rev().for_each(|part| loads.iter_mut().min().into_iter().for_each(|least| *least += part));
            *critical += loads.into_iter().max().unwrap_or(0);
        }
        // Its own time is no part of the run's.
        self.began += began.elapsed();
    }

    pub fn print(&self, parts: usize) {
        let speedups = CORES.iter().zip(self.critical_events);
        let speedups =
            speedups.map(|(cores, critical)| (cores.to_string(), (self.events as f64 / critical as f64).into()));
        let profile = serde_json::json!({
            "parts": parts,
            "rounds": self.rounds,
            "rounds_s": self.time.as_secs_f64(),
            "total_s": self.began.elapsed().as_secs_f64(),
            "balance": serde_json::Map::from_iter(speedups),
        });
        eprintln!("{profile}");
    }
}
