//! `rackem lab stats`.

use std::fmt;

use rackem_testbed::{Counters, Lab};
use serde::Serialize;

use crate::cli::common;
use crate::fabric::testbed::Scale;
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
        let stats =
            Stats::read(&super::find(&self.lab)?, |_, counters| !self.used || *counters != Counters::default())?;
        common::show(&stats, self.json)
    }
}

#[derive(Serialize)]
pub struct Stats {
    uptime_s: f64,
    links: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    from: String,
    to: String,
    interface: String,
    up: bool,
    rate_bps: f64,
    delay_s: f64,
    loss: f64,
    buffer_bytes: Option<u64>,
    bytes: u64,
    drops: u64,
    queue_bytes: u64,
}

impl Stats {
    pub fn read(lab: &Lab, wanted: impl Fn(usize, &Counters) -> bool) -> Result<Self> {
        let state = lab.describe()?;
        let (plan, scale) = (&state.plan, Scale::of(&state.plan.tcp));
        let row = |(index, (counters, interface)): (usize, (Counters, String))| {
            let link = &plan.links[index];
            wanted(index, &counters).then(|| Row {
                from: plan.names[link.from].clone(),
                to: plan.names[link.to].clone(),
                interface,
                up: !state.down[index],
                rate_bps: scale.rate(link.rate).bits_per_sec().round(),
                delay_s: link.emulated_delay().as_secs_f64(),
                loss: link.loss,
                buffer_bytes: link.buffer.map(|buffer| scale.size(buffer).count()),
                bytes: scale.size(counters.bytes).count(),
                drops: counters.drops,
                queue_bytes: scale.size(counters.queued).count(),
            })
        };
        let links = lab.counters()?.into_iter().zip(plan.interface_names()).enumerate().filter_map(row).collect();
        Ok(Self { uptime_s: state.uptime.as_secs_f64(), links })
    }
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = |bytes| format!("{:.4}", Bytes::new(bytes));
        let rows = self.links.iter().map(|link| {
            vec![
                format!("{}->{}", link.from, link.to),
                link.interface.clone(),
                if link.up { Rate::from_bits_per_sec(link.rate_bps).to_string() } else { "down".into() },
                Time::from_secs_f64(link.delay_s).to_string(),
                format!("{}%", (link.loss * 100.0) as f32),
                link.buffer_bytes.map_or("-".into(), size),
                size(link.bytes),
                terminal::count(link.drops),
                size(link.queue_bytes),
            ]
        });
        let header = ["link", "interface", "rate", "delay", "loss", "buffer", "sent", "drops", "queued"];
        f.write_str(&terminal::table(&header, 2, rows))
    }
}
