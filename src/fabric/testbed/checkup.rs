//! Finds out what this machine allows by trying it.

use std::sync::Arc;

use crate::testbed::{Plan, congestion};
use serde::Serialize;

use super::plan;
use crate::fabric::{Fabric, Load, NetworkKind, Setup, TestbedSettings};
use crate::model::{Bytes, Error, FlowId, HostId, Rate, Result, Time, Transport, Treatment, settings};
use crate::topology::{self, Router};

const PAIRS: usize = 4;

#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    pub ok: bool,
    /// Whether the testbed is of no use without it.
    pub required: bool,
    pub detail: String,
    pub remedy: Option<String>,
}

impl Check {
    pub const EMULATED: &str = "emulated network";

    fn of(name: &'static str, outcome: Result<String>) -> Self {
        let remedy = outcome.as_ref().err().and_then(|error| error.help().map(str::to_owned));
        let ok = outcome.is_ok();
        let detail = outcome.unwrap_or_else(|error| error.to_string().lines().next().unwrap_or_default().to_owned());
        Self { name, ok, required: false, detail, remedy }
    }
}

#[derive(Serialize)]
pub struct Capacity {
    /// The most wire traffic, summed over all flows, that was carried in full with a good verdict.
    pub bits_per_second: f64,
    /// What went wrong with more.
    pub limit: Option<String>,
    pub round_trip_s: f64,
}

/// Two racks whose hosts have links of `rate`.
fn two_racks(network: NetworkKind, rate: Rate, keys: &str) -> Result<Setup> {
    let uplink_rate = rate * (2 * PAIRS) as f64;
    let text = format!(
        "kind = 'leaf-spine'\nracks = 2\nhosts_per_rack = {PAIRS}\ncores = 1\nrate = '{rate}'\nuplink_rate = '{uplink_rate}'\n{keys}"
    );
    let settings: topology::Settings = settings::read(text.parse::<toml::Table>().map_err(Error::failed)?)?;
    let testbed = TestbedSettings { network, ..TestbedSettings::default() };
    Ok(Setup { testbed, ..Setup::new(Arc::new(settings.build()?), Transport::default(), 0) })
}

/// Those racks, with a flow prepared from each host of one to a host of the other.
fn prepared(setup: &Setup, plan: Plan, load: Load) -> Result<Box<dyn Fabric>> {
    let (mut fabric, mut router) = (super::open_as(setup, plan)?, Router::new(setup.topology.clone(), 0));
    for pair in 0..PAIRS {
        let route = router.route(HostId::new(pair), HostId::new(PAIRS + pair), 0);
        fabric.prepare(FlowId::new(pair), &route.ok_or_else(|| Error::failed("two racks are not joined"))?, load, 0)?;
    }
    Ok(fabric)
}

/// Sends one byte on each flow in turn, and returns the shortest round trip.
fn round_trip(network: NetworkKind, keys: &str) -> Result<Time> {
    let setup = two_racks(network, Rate::from_bits_per_sec(100e6), keys)?;
    let mut fabric = prepared(&setup, plan(&setup), Load::Sized(Bytes::new(1)))?;
    let (mut ended, mut now, patience) = (Vec::new(), Time::ZERO, Time::from_secs(5));
    for pair in 0..PAIRS {
        fabric.start(FlowId::new(pair), Treatment::UNLIMITED)?;
        while ended.len() <= pair && now < patience {
            now = fabric.advance(patience, &mut ended)?;
        }
    }
    let shortest = ended.iter().filter_map(|end| Some(end.tcp?.round_trip)).min();
    shortest.ok_or_else(|| Error::failed("no packet crossed the network"))
}

pub fn checks() -> Vec<Check> {
    let tried = |keys, found: &str| round_trip(NetworkKind::Kernel, keys).map(|_| found.to_owned());
    let basics = Check::of("namespaces", tried("", "made for this user, joined by veth and shaped by HTB"));
    let mut checks = vec![Check { required: true, ..basics }];
    if checks[0].ok {
        checks.push(Check::of("fair ports, classes", tried("queue = 'fair'", "the u32 classifier works")));
        let delayed = round_trip(NetworkKind::Kernel, "delay = '1ms'")
            .map(|time| format!("8 ms of delay came out as {time:.3}; netem is not needed"));
        checks.push(Check::of("delay, loss", delayed));
        let emulated = round_trip(NetworkKind::Emulated, "delay = '100us'");
        checks.push(Check::of(Check::EMULATED, emulated.map(|time| format!("0.8 ms of delay came out as {time:.3}"))));
    }
    checks.push(Check::of("congestion control", Ok(congestion_controls())));
    checks.push(Check::of("open files", open_files()));
    checks
}

fn congestion_controls() -> String {
    let modules = "/lib/modules/$(uname -r)/kernel/net/ipv4";
    format!("{}; `sudo modprobe tcp_NAME` adds any in {modules}", congestion::loaded().join(", "))
}

fn open_files() -> Result<String> {
    const COMFORTABLE: u64 = 4096;
    let most = crate::testbed::most_open_files()?;
    let room = (most.saturating_sub(Plan::SPARE_FILES) / 2).min(Plan::MOST_NODES as u64);
    let found = format!("{most}, enough for {room} hosts, routers and flows together");
    if most >= COMFORTABLE {
        Ok(found)
    } else {
        Err(Error::failed(found).with_help("raise the hard limit (`ulimit -Hn`)"))
    }
}

/// The payload rate that endless flows get over `span`, and why that is not faithful, if it is not.
fn carry(setup: &Setup, plan: Plan, span: Time) -> Result<(Rate, Option<String>)> {
    const WARMING: Time = Time::from_millis(100);
    let mut fabric = prepared(setup, plan, Load::Endless)?;
    let flows: [FlowId; PAIRS] = std::array::from_fn(FlowId::new);
    flows.iter().try_for_each(|&flow| fabric.start(flow, Treatment::UNLIMITED))?;
    let mut delivered_by = |time| -> Result<f64> {
        while fabric.advance(time, &mut Vec::new())? < time {}
        let mut delivered = [Bytes::ZERO; PAIRS];
        fabric.delivered(&flows, &mut delivered).map(|()| delivered.into_iter().sum::<Bytes>().as_f64())
    };
    let (before, after) = (delivered_by(WARMING)?, delivered_by(WARMING + span)?);
    let reason = fabric.finish()?.fidelity.and_then(|fidelity| fidelity.reasons.into_iter().next());
    Ok((Rate::from_bytes_per_sec((after - before) / span.secs()), reason))
}

/// The payload rate that the machine reaches when the links are no limit. Many slow flows have no segments that are due
/// together, so none are joined.
pub fn flat_out(network: NetworkKind, mss: Bytes) -> Result<Rate> {
    let mut setup = two_racks(network, Rate::from_bits_per_sec(25e9), "")?;
    setup.transport.mss = mss;
    super::review(&setup)?;
    Ok(carry(&setup, Plan { joins_segments: false, ..plan(&setup) }, Time::from_millis(200))?.0)
}

/// Why the machine cannot carry `total`, if it cannot.
fn shortfall(network: NetworkKind, total: Rate) -> Result<Option<String>> {
    let setup = two_racks(network, total * (1.0 / PAIRS as f64), "")?;
    let (rate, reason) = carry(&setup, plan(&setup), Time::from_millis(450))?;
    let share = rate.bytes_per_sec() / (total * setup.transport.efficiency()).bytes_per_sec();
    Ok(reason.or((share < 0.97).then(|| format!("flows got only {:.0}% of their links", share * 100.0))))
}

/// Raises the traffic step by step until the machine falls short twice in a row.
pub fn capacity(network: NetworkKind) -> Result<Capacity> {
    let steps_gbps: &[f64] = match network {
        NetworkKind::Kernel => &[0.1, 0.4, 1.0, 2.0, 4.0, 6.0, 10.0, 16.0, 24.0, 40.0, 100.0],
        NetworkKind::Emulated => &[0.1, 0.4, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 10.0],
    };
    let mut capacity = Capacity { bits_per_second: 0.0, limit: None, round_trip_s: round_trip(network, "")?.secs() };
    for total in steps_gbps.iter().map(|gbps| Rate::from_bits_per_sec(gbps * 1e9)) {
        if shortfall(network, total)?.is_some() {
            capacity.limit = shortfall(network, total)?;
        }
        if capacity.limit.is_some() {
            break;
        }
        capacity.bits_per_second = total.bits_per_sec();
    }
    Ok(capacity)
}
