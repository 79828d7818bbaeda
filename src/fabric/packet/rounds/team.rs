//! Threads that do a round's jobs together with the caller's own.
//!
//! A round can be over in less time than a sleeping thread takes to wake, so they spin for a while between rounds, which
//! the pools of `rayon` cannot be told to do. Each begins with the same jobs every time, whose data it has in its cache,
//! and then takes what the others have not begun. So a thread that the machine has no core for holds nobody up.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_utils::sync::{Parker, Unparker};
use crossbeam_utils::{Backoff, CachePadded};

use crate::model::{Error, Result};

/// How long a thread looks out for the next round before it sleeps.
const WAKEFUL: Duration = Duration::from_micros(500);

pub trait Job: Send + 'static {
    /// It must not panic.
    fn run(&mut self);
}

struct Desk<J> {
    /// Whoever clears this does the job.
    is_waiting: AtomicBool,
    job: Mutex<Option<J>>,
}

struct Office<J> {
    desks: Vec<CachePadded<Desk<J>>>,
    threads: usize,
    round: CachePadded<AtomicU64>,
    unfinished: CachePadded<AtomicUsize>,
    is_closed: AtomicBool,
}

pub struct Team<J> {
    office: Arc<Office<J>>,
    helpers: Vec<(JoinHandle<()>, Unparker)>,
}

impl<J: Job> Office<J> {
    fn work(&self, thread: usize) {
        let count = self.desks.len();
        let own = thread * count / self.threads..(thread + 1) * count / self.threads;
        // The others work upwards, so taking from their ends moves the fewest jobs from one cache to another.
        let others = (0..own.start).rev().chain((own.end..count).rev());
        for desk in own.chain(others).map(|place| &self.desks[place]) {
            if desk.is_waiting.load(Relaxed) && desk.is_waiting.swap(false, Acquire) {
                desk.job.lock().unwrap_or_else(PoisonError::into_inner).iter_mut().for_each(J::run);
                self.unfinished.fetch_sub(1, Release);
            }
        }
    }

    fn help(&self, thread: usize, parker: &Parker) {
        let (mut seen, mut idle_since, backoff) = (0, Instant::now(), Backoff::new());
        while !self.is_closed.load(Acquire) {
            let round = self.round.load(Acquire);
            if std::mem::replace(&mut seen, round) != round {
                self.work(thread);
                idle_since = Instant::now();
                backoff.reset();
            } else if idle_since.elapsed() < WAKEFUL {
                backoff.snooze();
            } else {
                parker.park();
            }
        }
    }
}

impl<J: Job> Team<J> {
    /// For rounds of `jobs` jobs on `threads` threads, of which the caller's is one.
    pub fn start(jobs: usize, threads: usize) -> Result<Self> {
        let desks = (0..jobs).map(|_| Desk { is_waiting: false.into(), job: None.into() }.into()).collect();
        let (round, unfinished, is_closed) = Default::default();
        let mut team =
            Self { office: Arc::new(Office { desks, threads, round, unfinished, is_closed }), helpers: Vec::new() };
        for thread in 1..threads {
            let (office, parker) = (team.office.clone(), Parker::new());
            let unparker = parker.unparker().clone();
            let started =
                thread::Builder::new().name(format!("packets-{thread}")).spawn(move || office.help(thread, &parker));
            let refusal =
                |cause| Error::failed(format!("cannot start a thread: {cause}")).with_help("use `--threads 1`");
            team.helpers.push((started.map_err(refusal)?, unparker));
        }
        Ok(team)
    }

    /// Returns when all `jobs` are done.
    pub fn run(&self, jobs: impl Iterator<Item = J>) {
        let office = &*self.office;
        office.unfinished.store(office.desks.len(), Relaxed);
        for (desk, job) in office.desks.iter().zip(jobs) {
            *desk.job.lock().unwrap_or_else(PoisonError::into_inner) = Some(job);
            desk.is_waiting.store(true, Release);
        }
        office.round.fetch_add(1, Release);
        self.helpers.iter().for_each(|(_, helper)| helper.unpark());
        office.work(0);
        let backoff = Backoff::new();
        while office.unfinished.load(Acquire) > 0 {
            backoff.snooze();
        }
    }

    /// Takes back the jobs of the last round, in the same order.
    pub fn collect(&self) -> impl Iterator<Item = J> {
        self.office.desks.iter().filter_map(|desk| desk.job.lock().unwrap_or_else(PoisonError::into_inner).take())
    }
}

impl<J> Drop for Team<J> {
    fn drop(&mut self) {
        self.office.is_closed.store(true, Release);
        self.helpers.iter().for_each(|(_, helper)| helper.unpark());
        self.helpers.drain(..).for_each(|(thread, _)| _ = thread.join());
    }
}
