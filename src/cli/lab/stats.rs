//! `rackem lab stats`.

use std::fmt;

use crate::testbed::{Counters, Lab};
use serde::Serialize;

use crate::cli::common;
use crate::fabric::Fidelity;
use crate::fabric::testbed::{self, Scale};
use crate::model::{Bytes, Rate, Result, Time};
use crate::results::terminal;

/// Print each link's settings and counters
#[derive(clap::Args)]
pub struct Args {
    /// The lab's name
    lab: String,
    /// Only the links that have carried or dropped something
    #[arg(long)]
    used: bool,
    /// Print the links as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn execute(self) -> Result<()> {
        let stats = Stats::read(&super::find(&self.lab)?, |_, counters| {
            !self.used || counters.bytes + counters.drops + counters.queued > 0
        })?;
        common::show(&stats, self.json)
    }
}

#[derive(Serialize)]
pub struct Stats {
    uptime_s: f64,
    /// `None` where the kernel carries every packet.
    fidelity: Option<Fidelity>,
    links: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    from: String,
    to: String,
    /// `None` at a router of an emulated network.
    interface: Option<String>,
    up: bool,
    rate_bps: f64,
    delay_s: f64,
    jitter_s: f64,
    loss: f64,
    reorder: f64,
    buffer_bytes: Option<u64>,
    bytes: u64,
    drops: u64,
    marks: u64,
    queue_bytes: u64,
}

impl Stats {
    pub fn read(lab: &Lab, wanted: impl Fn(usize, &Counters) -> bool) -> Result<Self> {
        let state = lab.describe()?;
        let (plan, scale) = (&state.plan, Scale::of(&state.plan));
        let row = |(index, (counters, interface)): (usize, (Counters, String))| {
            let link = &plan.links[index];
            wanted(index, &counters).then(|| Row {
                from: plan.names[link.from].clone(),
                to: plan.names[link.to].clone(),
                interface: (link.from < plan.namespace_count()).then_some(interface),
                up: !state.down[index],
                rate_bps: scale.rate(link.rate).bits_per_sec().round(),
                delay_s: scale.time(if plan.is_emulated() { link.delay } else { link.emulated_delay() }).secs(),
                jitter_s: scale.time(link.jitter).secs(),
                loss: link.loss,
                reorder: link.reorder,
                buffer_bytes: link.buffer.map(|buffer| scale.size(buffer).count()),
                bytes: scale.size(counters.bytes).count(),
                drops: counters.drops,
                marks: counters.marks,
                queue_bytes: scale.size(counters.queued).count(),
            })
        };
        let links = lab.counters()?.into_iter().zip(plan.interface_names()).enumerate().filter_map(row).collect();
        Ok(Self { uptime_s: state.uptime.as_secs_f64(), fidelity: testbed::lab_fidelity(&state), links })
    }
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = |bytes| format!("{:.4}", Bytes::new(bytes));
        let percent = |chance: f64| format!("{}%", (chance * 100.0) as f32);
        let rows = self.links.iter().map(|link| {
            vec![
                format!("{}->{}", link.from, link.to),
                link.interface.clone().unwrap_or("-".into()),
                if link.up { Rate::from_bits_per_sec(link.rate_bps).to_string() } else { "down".into() },
                Time::from_secs_f64(link.delay_s).to_string(),
                Time::from_secs_f64(link.jitter_s).to_string(),
                percent(link.loss),
                percent(link.reorder),
                link.buffer_bytes.map_or("-".into(), size),
                size(link.bytes),
                terminal::count(link.drops),
                terminal::count(link.marks),
                size(link.queue_bytes),
            ]
        });
        let header = [
            "link",
            "interface",
            "rate",
            "delay",
            "jitter",
            "loss",
            "reorder",
            "buffer",
            "sent",
            "drops",
            "marks",
            "queued",
        ];
        writeln!(f, "{}", terminal::table(&header, 2, rows))?;
        let mut reasons = self.fidelity.iter().flat_map(|fidelity| &fidelity.reasons);
        reasons.try_for_each(|reason| writeln!(f, "Fidelity is NOT ok: {reason}"))
    }
}
