//! `rackem lab link`.

use std::time::Duration;

use rackem_testbed::{Description, Link, LinkState};

use super::stats::Stats;
use crate::cli::common;
use crate::fabric::testbed::{self, Scale};
use crate::model::{Bytes, Error, Rate, Result, Time};

/// Change a cable while programs run, and print its settings
#[derive(clap::Args)]
#[command(after_help = "Examples:
  rackem lab link demo tor0 core0 --rate 10Mbit/s --delay 5ms --loss 0.01
  rackem lab link demo tor0 core0 --down")]
pub struct Args {
    /// The lab's name
    lab: String,
    /// One end of the cable
    from: String,
    /// The other end [default: the only neighbour]
    to: Option<String>,
    /// The wire rate, as in 10Mbit/s
    #[arg(long)]
    rate: Option<Rate>,
    /// The delay each way: 0s, or from 100us
    #[arg(long)]
    delay: Option<Time>,
    /// The chance that a packet is lost, from 0 to 1 or as in 1%
    #[arg(long, value_parser = chance)]
    loss: Option<f64>,
    /// What may wait at a router's port, as in 150kB
    #[arg(long)]
    buffer: Option<Bytes>,
    /// Fail the cable; traffic moves to the paths that remain
    #[arg(long, conflicts_with = "up")]
    down: bool,
    /// Mend the cable
    #[arg(long)]
    up: bool,
    /// Change only the direction from FROM to TO
    #[arg(long)]
    one_way: bool,
    /// Print the links as JSON
    #[arg(long)]
    json: bool,
}

fn chance(text: &str) -> Result<f64> {
    common::share(text).ok().filter(|&chance| chance <= 1.0).ok_or_else(|| Error::input("use 0 to 1, or 0% to 100%"))
}

impl Args {
    pub fn execute(self) -> Result<()> {
        self.check()?;
        let lab = super::find(&self.lab)?;
        let before = lab.describe()?;
        let links = self.links(&before)?;
        if self.buffer.is_some() && links.iter().all(|&link| before.plan.links[link].buffer.is_none()) {
            return Err(Error::input("--buffer: a host's own port holds its senders back, and has no buffer to set"));
        }
        lab.change(links.iter().map(|&link| self.applied_to(&before, link)).collect())?;
        common::show(&Stats::read(&lab, |link, _| links.contains(&link))?, self.json)
    }

    /// A setting that the lab could not honour is refused, never ignored.
    fn check(&self) -> Result<()> {
        if let Some(rate) = self.rate {
            testbed::check_rate(rate).map_err(|error| error.at_key("--rate"))?;
        }
        let shortest = Link::SHORTEST_DELAY;
        if self.delay.is_some_and(|delay| delay > Time::ZERO && Duration::from(delay) < shortest) {
            let error = Error::input(format!("a lab cannot emulate a delay under {}", Time::from(shortest)));
            return Err(error.with_help("use 0s for none").at_key("--delay"));
        }
        Ok(())
    }

    fn links(&self, lab: &Description) -> Result<Vec<usize>> {
        let plan = &lab.plan;
        let from = super::find_node(lab, &self.from)?;
        let to = self.to.as_ref().map(|to| super::find_node(lab, to)).transpose()?;
        let leaving: Vec<usize> = (0..plan.links.len()).filter(|&link| plan.links[link].from == from).collect();
        let named: Vec<usize> =
            leaving.iter().copied().filter(|&link| to.is_none_or(|to| plan.links[link].to == to)).collect();
        if named.is_empty() || (to.is_none() && named.len() > 1) {
            let problem =
                self.to.as_ref().map_or("needs the cable's other end".into(), |to| format!("has no cable to `{to}`"));
            let neighbours: Vec<&str> = leaving.iter().map(|&link| plan.names[plan.links[link].to].as_str()).collect();
            let error = Error::input(format!("`{}` {problem}", self.from));
            return Err(error.with_help(format!("its neighbours are {}", neighbours.join(", "))));
        }
        Ok(named.into_iter().flat_map(|link| [link].into_iter().chain((!self.one_way).then_some(link ^ 1))).collect())
    }

    fn applied_to(&self, lab: &Description, link: usize) -> LinkState {
        let (old, scale) = (lab.plan.links[link], Scale::of(&lab.plan.tcp));
        let settings = Link {
            rate: self.rate.map_or(old.rate, |rate| scale.frame_rate(rate)),
            delay: self.delay.map_or(old.delay, Duration::from),
            loss: self.loss.unwrap_or(old.loss),
            buffer: old.buffer.map(|old| self.buffer.map_or(old, |buffer| scale.frame_bytes(buffer))),
            ..old
        };
        LinkState { link, settings, down: self.down || (lab.down[link] && !self.up) }
    }
}
