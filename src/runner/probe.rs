//! Flood probes of one path, or of every pair of racks.

use std::fmt;

use serde::Serialize;

use super::Run;
use crate::engine::{Engine, ProbePath, Prober, Progress, Reading};
use crate::fabric::Fidelity;
use crate::model::{Error, HostId, Mode, Rate, Result, Time};
use crate::results::terminal;
use crate::scenario::Scenario;
use crate::topology::Topology;

#[derive(Clone, Debug)]
pub struct Probing {
    pub at: Time,
    pub window: Time,
    pub with_traffic: bool,
    /// The lab whose network is probed, which the scenario must be on.
    pub lab: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Probe {
    mode: Mode,
    from: String,
    to: String,
    at_s: f64,
    window_s: f64,
    with_traffic: bool,
    bits_per_second: f64,
    bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    fidelity: Option<Fidelity>,
}

impl Probing {
    /// Floods `paths` together, in a run of their own, so that every call sees the same moment of the scenario.
    pub fn flood(
        &self,
        scenario: &Scenario,
        paths: Vec<ProbePath>,
        watch: impl FnMut(Progress) -> bool,
    ) -> Result<(Vec<Reading>, Option<Fidelity>)> {
        let mut scenario = scenario.clone();
        scenario.experiment.duration = None;
        let mut engine = if self.with_traffic {
            scenario.engine()
        } else {
            Engine::with_drivers(&scenario.experiment, Vec::new(), Vec::new())
        }?;
        self.lab.iter().for_each(|lab| engine.play_in_lab(lab.clone()));
        let (prober, readings) = Prober::new(paths, self.at, self.window);
        engine.add_driver(Box::new(prober));
        let summary = Run::new(&scenario).watch(watch).execute_with(engine)?;
        let readings = readings.take().into_iter().collect::<Option<_>>();
        Ok((readings.ok_or_else(|| Error::failed("interrupted"))?, summary.fidelity))
    }

    pub fn measure(
        &self,
        scenario: &Scenario,
        ends: (HostId, HostId),
        watch: impl FnMut(Progress) -> bool,
    ) -> Result<Probe> {
        let (readings, fidelity) =
            self.flood(scenario, vec![ProbePath { src: ends.0, dst: ends.1, key: None }], watch)?;
        let reading = readings[0];
        let name = |host: HostId| scenario.topology().name(host.node()).to_owned();
        Ok(Probe {
            mode: scenario.mode(),
            from: name(ends.0),
            to: name(ends.1),
            at_s: self.at.secs(),
            window_s: self.window.secs(),
            with_traffic: self.with_traffic,
            bits_per_second: reading.rate.bits_per_sec().round(),
            bytes: reading.delivered.count(),
            fidelity,
        })
    }
}

impl Probe {
    fn rate(&self) -> String {
        format!("{:.4}", Rate::from_bits_per_sec(self.bits_per_second))
    }

    fn doubts(&self) -> impl Iterator<Item = String> {
        let reasons = self.fidelity.iter().flat_map(|fidelity| &fidelity.reasons);
        reasons.map(|reason| format!("Fidelity is NOT ok from {} to {}: {reason}", self.from, self.to))
    }
}

impl fmt::Display for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let company = if self.with_traffic { "beside the scenario's traffic" } else { "with no other traffic" };
        writeln!(f, "{} to {}: {} of payload, {company} ({} mode)", self.from, self.to, self.rate(), self.mode)?;
        self.doubts().try_for_each(|doubt| writeln!(f, "{doubt}"))
    }
}

/// From the first host of each rack to the last of each, row by row. A rack of one host has no path to itself.
pub fn rack_pairs(topology: &Topology) -> Vec<Option<(HostId, HostId)>> {
    let pairs = topology.racks().flat_map(|from| topology.racks().map(move |to| (from, to)));
    pairs
        .map(|(from, to)| {
            Some((*topology.hosts_in(from).first()?, *topology.hosts_in(to).last()?)).filter(|(a, b)| a != b)
        })
        .collect()
}

#[derive(Clone, Debug, Serialize)]
pub struct Matrix {
    racks: Vec<String>,
    /// A row for each sending rack.
    bits_per_second: Vec<Vec<Option<f64>>>,
    probes: Vec<Probe>,
}

impl Matrix {
    /// `probes` follows [`rack_pairs`].
    pub fn new(topology: &Topology, probes: Vec<Option<Probe>>) -> Self {
        let rates = |row: &[Option<Probe>]| row.iter().map(|probe| Some(probe.as_ref()?.bits_per_second)).collect();
        Self {
            racks: topology.racks().map(|rack| format!("rack{}", rack.index())).collect(),
            bits_per_second: probes.chunks(topology.racks().len()).map(rates).collect(),
            probes: probes.into_iter().flatten().collect(),
        }
    }
}

impl fmt::Display for Matrix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let header: Vec<&str> =
            ["Mbit/s from \\ to"].into_iter().chain(self.racks.iter().map(String::as_str)).collect();
        let rows = self.racks.iter().zip(&self.bits_per_second).map(|(rack, rates)| {
            let rates = rates.iter().map(|rate| rate.map_or("-".into(), |bits| format!("{:.1}", bits / 1e6)));
            [rack.clone()].into_iter().chain(rates).collect()
        });
        writeln!(f, "{}", terminal::table(&header, 1, rows))?;
        self.probes.iter().flat_map(Probe::doubts).try_for_each(|doubt| writeln!(f, "{doubt}"))
    }
}
