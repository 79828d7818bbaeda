//! `rackem lab link`.

use crate::testbed::{Description, Link, LinkState, Plan};

use super::stats::Stats;
use crate::cli::common;
use crate::fabric::testbed::{self, Scale};
use crate::model::{Bytes, Error, LinkId, Rate, Result, Time};
use crate::scenario::Loader;
use crate::topology::Selector;

/// Change a cable or a rack's uplinks while programs run, and print their settings
#[derive(clap::Args)]
#[command(after_help = "Examples:
  rackem lab link demo tor0 core0 --rate 10Mbit/s --delay 5ms --loss 0.01
  rackem lab link demo tor0 core0 --down
  rackem lab link demo rack1 --down")]
pub struct Args {
    /// The lab's name
    lab: String,
    /// One end of the cable; or racks, as in rack1 or pod0, for all their uplinks
    from: String,
    /// The other end [default: the only neighbour]
    to: Option<String>,
    /// The wire rate, as in 10Mbit/s
    #[arg(long)]
    rate: Option<Rate>,
    /// The delay each way; on the kernel's network 0s, or from 100us
    #[arg(long)]
    delay: Option<Time>,
    /// The chance that a packet is lost, from 0 to 1 or as in 1%
    #[arg(long, value_parser = chance)]
    loss: Option<f64>,
    /// The most that a packet is delayed further, at random
    #[arg(long)]
    jitter: Option<Time>,
    /// The chance that a packet is held back and overtaken, from 0 to 1 or as in 1%
    #[arg(long, value_parser = chance)]
    reorder: Option<f64>,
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
        let lab = super::find(&self.lab)?;
        let before = lab.describe()?;
        self.check(&before.plan)?;
        let links = self.links(&before)?;
        if self.buffer.is_some() && links.iter().all(|&link| before.plan.links[link].buffer.is_none()) {
            return Err(Error::input("--buffer: a host's own port holds its senders back, and has no buffer to set"));
        }
        lab.change(links.iter().map(|&link| self.applied_to(&before, link)).collect())?;
        common::show(&Stats::read(&lab, |link, _| links.contains(&link))?, self.json)
    }

    /// A setting that the lab could not honour is refused, never ignored.
    fn check(&self, plan: &Plan) -> Result<()> {
        if let Some(rate) = self.rate {
            testbed::check_rate(rate, plan.dilation).map_err(|error| error.at_key("--rate"))?;
        }
        let shortest = Scale::of(plan).time(Link::SHORTEST_DELAY);
        if !plan.is_emulated() && self.delay.is_some_and(|delay| delay > Time::ZERO && delay < shortest) {
            let error = Error::input(format!("the kernel's network cannot emulate a delay under {shortest}"));
            return Err(error
                .with_help("use 0s for none, or a lab whose `testbed.network` is \"emulated\"")
                .at_key("--delay"));
        }
        let frame = Bytes::new((plan.tcp.mss + plan.tcp.nominal_header).into());
        if plan.is_emulated() && self.buffer.is_some_and(|buffer| buffer < frame) {
            return Err(Error::input(format!("must hold one packet, of {frame}")).at_key("--buffer"));
        }
        Ok(())
    }

    fn links(&self, lab: &Description) -> Result<Vec<usize>> {
        let named = match super::find_node(lab, &self.from) {
            Ok(from) => self.cables(lab, from)?,
            Err(_) if self.to.is_none() && ["rack", "pod"].iter().any(|kind| self.from.starts_with(kind)) => {
                self.uplinks(lab)?
            }
            Err(error) => return Err(error),
        };
        Ok(named.into_iter().flat_map(|link| [link].into_iter().chain((!self.one_way).then_some(link ^ 1))).collect())
    }

    fn uplinks(&self, lab: &Description) -> Result<Vec<usize>> {
        let network: toml::Table = lab.origin.settings.parse().map_err(Error::failed)?;
        let topology = network.into_iter().filter(|(key, _)| key == "topology").collect();
        let scenario = Loader::new().on_network(topology).parse("", &lab.origin.name)?;
        let topology = scenario.topology();
        let racks = self.from.parse::<Selector>()?.racks(topology)?;
        let links: Vec<usize> = racks.into_iter().flat_map(|rack| topology.uplinks(rack)).map(LinkId::index).collect();
        if links.is_empty() {
            return Err(
                Error::input(format!("`{}` has no uplinks", self.from)).with_help("name a host, for its own cable")
            );
        }
        Ok(links)
    }

    fn cables(&self, lab: &Description, from: usize) -> Result<Vec<usize>> {
        let plan = &lab.plan;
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
        Ok(named)
    }

    fn applied_to(&self, lab: &Description, link: usize) -> LinkState {
        let (old, scale) = (lab.plan.links[link], Scale::of(&lab.plan));
        let settings = Link {
            rate: self.rate.map_or(old.rate, |rate| scale.frame_rate(rate)),
            delay: self.delay.map_or(old.delay, |delay| scale.real_time(delay)),
            jitter: self.jitter.map_or(old.jitter, |jitter| scale.real_time(jitter)),
            reorder: self.reorder.unwrap_or(old.reorder),
            loss: self.loss.unwrap_or(old.loss),
            buffer: old.buffer.map(|old| self.buffer.map_or(old, |buffer| scale.frame_bytes(buffer))),
            ..old
        };
        LinkState { link, settings, down: self.down || (lab.down[link] && !self.up) }
    }
}
