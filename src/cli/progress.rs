//! The progress bar of a long run, and Ctrl-C.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::engine::Progress;
use crate::model::{Error, Result};

/// Set by Ctrl-C or SIGTERM. A second one ends the process at once.
#[derive(Clone)]
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    pub fn install() -> Result<Self> {
        let flag = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register_conditional_default(signal, flag.clone()).map_err(Error::failed)?;
            signal_hook::flag::register(signal, flag.clone()).map_err(Error::failed)?;
        }
        Ok(Self(flag))
    }

    pub fn happened(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// An error if it has happened, for a command whose partial results mean nothing.
    pub fn check(&self) -> Result<()> {
        if self.happened() { Err(Error::failed("interrupted")) } else { Ok(()) }
    }

    /// Draws the progress of one run, and stops it when interrupted.
    pub fn watch(&self, label: String) -> impl FnMut(Progress) -> bool + use<> {
        watch(self.clone(), label)
    }
}

/// A bar of `steps` on stderr, if that is a terminal. It is cleared when dropped.
pub fn bar(steps: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:32} {percent:>3}%  {elapsed}  {wide_msg}");
    ProgressBar::new(steps)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_finish(ProgressFinish::AndClear)
}

fn watch(interrupt: Interrupt, label: String) -> impl FnMut(Progress) -> bool {
    const STEPS: u64 = 1000;
    let bar = bar(STEPS);
    // A short run shows no bar at all.
    let mut next_draw = Instant::now() + Duration::from_millis(500);
    let is_shown = !bar.is_hidden();
    move |progress| {
        if is_shown && Instant::now() >= next_draw {
            next_draw = Instant::now() + Duration::from_millis(100);
            bar.set_position((progress.share * STEPS as f64) as u64);
            bar.set_message(format!("{label}: at {:.3}, {} flows finished", progress.now, progress.finished_flows));
        }
        !interrupt.happened()
    }
}
