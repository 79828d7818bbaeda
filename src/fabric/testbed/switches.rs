//! Packet mode's switches and ports, as the emulated network drives them. This runs in the worker.

use std::sync::Arc;
use std::time::Duration;

use crate::testbed::{self, Counters, Outcome, Packet, PathKey, Plan, Switches, Tcp};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::scale::Scale;
use crate::fabric::Setup;
use crate::fabric::packet::{LiveEvent, LiveNetwork, LivePacket, PathId};
use crate::model::{Bytes, HostId, LinkId, NodeId, Rate, Route, Transport};
use crate::topology::{Link, Port, Router, Topology};

const TICK: Duration = Duration::from_micros(1);
/// Programs' connections end unannounced, so the idle ones are forgotten once there are more than this.
const FEWEST_FORGOTTEN: usize = 4096;

/// What a plan does not say of the switches.
#[derive(Serialize, Deserialize)]
pub struct SwitchSettings {
    /// By link.
    ports: Vec<Port>,
    seed: u64,
    uses_classes: bool,
}

impl SwitchSettings {
    pub fn write(setup: &Setup) -> String {
        let ports = setup.topology.links().iter().map(|link| link.port).collect();
        serde_json::json!(Self { ports, seed: setup.seed, uses_classes: setup.uses_classes }).to_string()
    }
}

pub fn make(plan: &Plan) -> Result<Box<dyn Switches>, String> {
    let settings = serde_json::from_str(plan.switches.as_deref().unwrap_or_default());
    let (SwitchSettings { ports, seed, uses_classes }, scale) =
        (settings.map_err(|cause| cause.to_string())?, Scale::of(plan));
    let links = plan.links.iter().zip(ports).map(|(link, port)| in_scenario(link, port, scale)).collect();
    let topology = Arc::new(Topology::new(plan.host_count, plan.names.clone(), links, |_| 0));
    let [mss, header] = [plan.tcp.mss, plan.tcp.nominal_header].map(|size| Bytes::new(size.into()));
    let plain = Setup::new(topology.clone(), Transport { mss, header, ..Transport::default() }, seed);
    let captures = plan.captures.iter().map(|(link, path)| (LinkId::new(*link), path.clone())).collect();
    Ok(Box::new(Emulated {
        live: LiveNetwork::new(&Setup { uses_classes, captures, ..plain }, scale.time(TICK))
            .map_err(|error| error.to_string())?,
        router: Router::new(topology.clone(), seed),
        down: vec![false; plan.links.len()],
        topology,
        scale,
        header: plan.tcp.nominal_header as usize,
        pinned: FxHashMap::default(),
        free: FxHashMap::default(),
        forget_at: FEWEST_FORGOTTEN,
    }))
}

fn in_scenario(link: &testbed::Link, port: Port, scale: Scale) -> Link {
    Link {
        from: NodeId::new(link.from),
        to: NodeId::new(link.to),
        rate: scale.rate(link.rate),
        delay: scale.time(link.delay),
        loss: link.loss,
        jitter: scale.time(link.jitter),
        reorder: link.reorder,
        port,
    }
}

/// The network runs in the scenario's own time and sizes, exactly as in packet mode.
struct Emulated {
    live: LiveNetwork,
    topology: Arc<Topology>,
    router: Router,
    down: Vec<bool>,
    scale: Scale,
    /// What the scenario takes a header for.
    header: usize,
    /// By flow.
    pinned: FxHashMap<usize, PathId>,
    free: FxHashMap<PathKey, PathId>,
    forget_at: usize,
}

impl Emulated {
    fn path(&mut self, key: PathKey) -> Option<PathId> {
        let (from, to, connection) = match key {
            PathKey::Pinned { flow, .. } => return self.pinned.get(&flow).copied(),
            PathKey::Free { from, to, connection } => (HostId::new(from), HostId::new(to), connection),
        };
        if let Some(&path) = self.free.get(&key) {
            return Some(path);
        }
        if self.free.len() >= self.forget_at {
            self.forget(LiveNetwork::is_idle);
        }
        let path = self.live.open(&self.router.route(from, to, connection)?);
        self.free.insert(key, path);
        Some(path)
    }

    /// A connection's next packet then finds its path anew.
    fn forget(&mut self, is_unwanted: fn(&LiveNetwork, PathId) -> bool) {
        let unwanted: Vec<_> = self.free.extract_if(|_, path| is_unwanted(&self.live, *path)).collect();
        unwanted.into_iter().for_each(|(_, path)| self.live.close(path));
        self.forget_at = FEWEST_FORGOTTEN.max(2 * self.free.len());
    }
}

impl Switches for Emulated {
    fn pin(&mut self, flow: usize, route: Option<&[usize]>) {
        self.pinned.remove(&flow).into_iter().for_each(|path| self.live.close(path));
        let route = route.map(|route| route.iter().map(|&link| LinkId::new(link)).collect::<Route>());
        self.pinned.extend(route.map(|route| (flow, self.live.open(&route))));
    }

    fn send(&mut self, Packet { tag, path, size, class, is_markable }: Packet) -> bool {
        let size = (size + self.header).saturating_sub(Tcp::HEADER as usize).clamp(1, u16::MAX.into()) as u16;
        let packet = LivePacket {
            tag,
            size,
            is_back: matches!(path, PathKey::Pinned { is_back: true, .. }),
            class,
            is_markable,
        };
        self.path(path).map(|path| self.live.send(path, packet)).is_some()
    }

    fn run_until(&mut self, time: Duration, outcomes: &mut Vec<Outcome>) {
        self.live.run_until(self.scale.time(time), |tag, event| {
            outcomes.push(match event {
                LiveEvent::Crossed { link, at, is_marked, is_last } => {
                    Outcome::Crossed { tag, link: link.index(), at: self.scale.real_time(at), is_marked, is_last }
                }
                LiveEvent::Lost => Outcome::Lost { tag },
            });
        });
    }

    fn next_event(&mut self) -> Option<Duration> {
        self.live.next_event().map(|time| self.scale.real_time(time))
    }

    fn change(&mut self, link: usize, settings: &testbed::Link, down: bool) {
        let id = LinkId::new(link);
        let port =
            Port { buffer: settings.buffer.map(|buffer| self.scale.size(buffer)), ..self.topology.link(id).port };
        let working = in_scenario(settings, port, self.scale);
        self.live.change(id, &Link { rate: if down { Rate::ZERO } else { working.rate }, ..working });
        if std::mem::replace(&mut self.down[link], down) != down {
            self.router.set_failed(id, down);
            self.forget(|_, _| true);
        }
    }

    fn counters(&mut self, link: usize) -> Counters {
        let ((report, queued), scale) = (self.live.report(LinkId::new(link)), self.scale);
        let mean_queue = report.mean_queue_bytes * scale.frame_bytes_per_byte();
        Counters {
            bytes: scale.frame_bytes(report.bytes),
            drops: report.drops,
            marks: report.marks,
            queued: scale.frame_bytes(queued),
            queued_byte_seconds: mean_queue * scale.real_time(self.live.now()).as_secs_f64(),
            most_queued: scale.frame_bytes(report.max_queue),
        }
    }
}
