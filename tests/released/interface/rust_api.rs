//! Every public item of the first release, with its types. This is never edited and never run: it must compile.

#![allow(dead_code)]

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Sub, SubAssign};
use std::path::Path;
use std::process::ExitCode;
use std::str::FromStr;
use std::time::Duration;

use clap::ValueEnum;
use rackem::policy::{
    Coflow, Context, Dispatcher, Endpoint, Flow, LinkLoad, Locality, NoSettings, Order, Placement, Placer, Plan,
    PolicySettings, Registry, Request, RequestFlow, Resource, Round, Scheduler, Task, View, Worker,
};
use rackem::{
    Bytes, CoflowClass, CoflowTimes, Error, ErrorKind, Fidelity, FlowId, HostId, Limit, Link, LinkId, Loader, Mode,
    NodeId, PacketCounts, Progress, RackId, Rate, Result, Run, Scenario, SizeClass, Summary, Time, Times, Topology,
    Treatment, WorkloadSummary, command_line, serve_if_worker,
};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

const fn any<T>() -> T {
    panic!("this is only compiled")
}

macro_rules! implements {
    ($name:ty: $($bounds:tt)+) => {{
        fn holds<T: $($bounds)+>() {}
        holds::<$name>();
    }};
}

/// Implements only the methods that had no default.
struct Least;

/// Implements every method.
struct Most;

fn resource() {
    let _ = [Resource::Network, Resource::Memory, Resource::Disk, Resource::Cpu];
    implements!(Resource: Send + Sync + Clone + Copy + Debug + PartialEq + Eq + Serialize + DeserializeOwned);
    implements!(Resource: JsonSchema);
}

impl Dispatcher for Least {
    fn dispatch(&mut self, _: &mut Round) -> Result<()> {
        any()
    }
}

impl Dispatcher for Most {
    fn dispatch(&mut self, _: &mut Round) -> Result<()> {
        any()
    }

    fn uses_forecasts(&self) -> bool {
        any()
    }
}

fn locality() {
    let _ = [Locality::Host, Locality::Rack, Locality::Anywhere];
    implements!(Locality: Send + Sync + Clone + Copy + Debug + PartialEq + Eq + PartialOrd + Ord);
}

fn round() {
    let _: Time = Round::now(any::<&Round>());
    let _: &Topology = Round::topology(any::<&Round>());
    let _: &dyn Iterator<Item = &Task> = &Round::waiting(any::<&Round>());
    let _: &dyn Iterator<Item = &Task> = &Round::newly_waiting(any::<&Round>());
    let _: Option<&Task> = Round::task(any::<&Round>(), any::<u64>());
    let _: &[Worker] = Round::hosts(any::<&Round>());
    let _: u64 = Round::free_slots(any::<&Round>());
    let _: &dyn Iterator<Item = &Worker> = &Round::free_for(any::<&Round>(), any::<&Task>(), any::<Locality>());
    let _: Result<()> = Round::assign(any::<&mut Round>(), any::<u64>(), any::<HostId>());
    Round::wake_at(any::<&mut Round>(), any::<Time>());
    implements!(Round: Send + Sync + Debug);
}

fn task() {
    let _: u64 = Task::id(any::<&Task>());
    let _: u64 = Task::job(any::<&Task>());
    let _: Time = Task::ready(any::<&Task>());
    let _: f64 = Task::work(any::<&Task>());
    let _: f64 = Task::job_work(any::<&Task>());
    let _: f64 = Task::seconds_on(any::<&Task>(), any::<&Worker>());
    let _: f64 = Task::demand(any::<&Task>(), any::<Resource>());
    let _: Bytes = Task::input(any::<&Task>());
    let _: &[HostId] = Task::preferred(any::<&Task>());
    let _: Option<&[HostId]> = Task::allowed(any::<&Task>());
    implements!(Task: Send + Sync + Clone + Debug);
}

fn worker() {
    let _: HostId = Worker::id(any::<&Worker>());
    let _: u32 = Worker::slots(any::<&Worker>());
    let _: u32 = Worker::free_slots(any::<&Worker>());
    let _: Option<f64> = Worker::gflops(any::<&Worker>());
    let _: Option<f64> = Worker::busy_watts(any::<&Worker>());
    let _: f64 = Worker::idle_watts(any::<&Worker>());
    let _: f64 = Worker::load(any::<&Worker>(), any::<Resource>());
    let _: f64 = Worker::forecast(any::<&Worker>(), any::<Resource>());
    let _: bool = Worker::is_bottleneck(any::<&Worker>());
    implements!(Worker: Send + Sync + Clone + Debug + Default);
}

fn endpoint() {
    let _: HostId = any::<Endpoint>().given;
    let _: f64 = any::<Endpoint>().bytes;
    implements!(Endpoint: Send + Sync + Clone + Copy + Debug);
}

fn placement() {
    let _: Placement = Placement::new(any::<Vec<HostId>>(), any::<Vec<HostId>>());
    implements!(Placement: Send + Sync + Clone + Debug + PartialEq + Eq);
}

impl Placer for Least {
    fn place(&mut self, _: &View, _: &Request) -> Result<Placement> {
        any()
    }
}

impl Placer for Most {
    fn place(&mut self, _: &View, _: &Request) -> Result<Placement> {
        any()
    }

    fn is_passive(&self) -> bool {
        any()
    }
}

fn request() {
    let _: Vec<Endpoint> = any::<Request>().senders;
    let _: Vec<Endpoint> = any::<Request>().receivers;
    let _: Vec<RequestFlow> = any::<Request>().flows;
    let _: f64 = any::<Request>().weight;
    implements!(Request: Send + Sync + Clone + Debug + Default);
}

fn request_flow() {
    let _: usize = any::<RequestFlow>().sender;
    let _: usize = any::<RequestFlow>().receiver;
    let _: f64 = any::<RequestFlow>().bytes;
    implements!(RequestFlow: Send + Sync + Clone + Copy + Debug);
}

fn context() {
    let _: &Topology = Context::topology(any::<&Context>());
    let _: u64 = Context::seed(any::<&Context>());
    implements!(Context: Send + Sync + Clone + Debug);
}

fn no_settings() {
    implements!(NoSettings: Send + Sync + Clone + Copy + Debug + Default + Serialize + DeserializeOwned + JsonSchema);
    implements!(NoSettings: PolicySettings);
}

fn registry() {
    Registry::add_scheduler(
        any::<&mut Registry>(),
        any::<&str>(),
        any::<&str>(),
        any::<fn(NoSettings, &Context) -> Result<Least>>(),
    );
    Registry::add_placer(
        any::<&mut Registry>(),
        any::<&str>(),
        any::<&str>(),
        any::<fn(NoSettings, &Context) -> Result<Least>>(),
    );
    Registry::add_dispatcher(
        any::<&mut Registry>(),
        any::<&str>(),
        any::<&str>(),
        any::<fn(NoSettings, &Context) -> Result<Least>>(),
    );
    implements!(Registry: Send + Sync + Clone + Default + Debug);
}

fn order() {
    let _ = [
        Order::Shared,
        Order::Arrival,
        Order::Bottleneck,
        Order::LargestFlow,
        Order::Width,
        Order::Remaining,
        Order::LeastSent,
    ];
    implements!(Order: Send + Sync + Clone + Copy + Debug + Default + PartialEq + Eq);
}

fn plan() {
    Plan::treat(any::<&mut Plan>(), any::<Flow>(), any::<Treatment>());
    Plan::wake_at(any::<&mut Plan>(), any::<Time>());
    implements!(Plan: Send + Sync + Debug + Default);
}

impl Scheduler for Least {
    fn schedule(&mut self, _: &View, _: &mut Plan) -> Result<()> {
        any()
    }
}

impl Scheduler for Most {
    fn schedule(&mut self, _: &View, _: &mut Plan) -> Result<()> {
        any()
    }

    fn uses_classes(&self) -> bool {
        any()
    }

    fn order(&self) -> Order {
        any()
    }

    fn is_passive(&self) -> bool {
        any()
    }
}

fn coflow() {
    let _: u64 = Coflow::serial(any::<&Coflow>());
    let _: Time = Coflow::arrival(any::<&Coflow>());
    let _: f64 = Coflow::weight(any::<&Coflow>());
    let _: &dyn ExactSizeIterator<Item = Flow> = &(Coflow::flows(any::<&Coflow>())).clone();
    let _: &[LinkLoad] = Coflow::loads(any::<&Coflow>());
    let _: f64 = Coflow::bottleneck(any::<&Coflow>());
    let _: f64 = Coflow::sent(any::<&Coflow>());
    let _: f64 = Coflow::left(any::<&Coflow>());
    implements!(Coflow: Send + Clone + Debug + Default);
}

fn flow() {
    let _: FlowId = Flow::id(any::<Flow>());
    let _: HostId = Flow::src(any::<Flow>());
    let _: HostId = Flow::dst(any::<Flow>());
    let _: &[LinkId] = Flow::route(any::<Flow>());
    let _: f64 = Flow::left(any::<Flow>());
    implements!(Flow: Clone + Copy + Debug);
}

fn link_load() {
    let _: LinkId = any::<LinkLoad>().link;
    let _: f64 = any::<LinkLoad>().left;
    implements!(LinkLoad: Send + Sync + Clone + Copy + Debug + PartialEq);
}

fn view() {
    let _: Time = View::now(any::<&View>());
    let _: &Topology = View::topology(any::<&View>());
    let _: &[f64] = View::capacities(any::<&View>());
    let _: &[&Coflow] = View::coflows(any::<&View>());
    implements!(View: Debug);
}

fn calls_command_line() {
    let _: ExitCode = command_line(any::<Registry>());
}

fn progress() {
    let _: Time = any::<Progress>().now;
    let _: f64 = any::<Progress>().share;
    let _: u64 = any::<Progress>().finished_flows;
    implements!(Progress: Send + Sync + Clone + Copy + Debug);
}

fn calls_serve_if_worker() {
    serve_if_worker();
}

fn fidelity() {
    let _: bool = any::<Fidelity>().ok;
    let _: Vec<String> = any::<Fidelity>().reasons;
    implements!(Fidelity: Send + Sync + Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned);
}

fn packet_counts() {
    let _: u64 = any::<PacketCounts>().delivered;
    let _: u64 = any::<PacketCounts>().hops;
    let _: u64 = any::<PacketCounts>().drops;
    let _: u64 = any::<PacketCounts>().marks;
    let _: u64 = any::<PacketCounts>().retransmits;
    let _: u64 = any::<PacketCounts>().timeouts;
    implements!(PacketCounts: Send + Sync + Clone + Copy + Debug + Default + PartialEq + Eq + Serialize);
    implements!(PacketCounts: DeserializeOwned);
}

fn bytes() {
    let _: Bytes = Bytes::ZERO;
    implements!(Bytes: Send + Sync + FromStr + Display + Serialize + DeserializeOwned + JsonSchema + Clone + Copy);
    implements!(Bytes: Debug + Default + PartialEq + Eq + PartialOrd + Ord + Hash + Add + Sub);
    implements!(Bytes: AddAssign + SubAssign + Sum);
    const fn constant() {
        let _: Bytes = Bytes::new(any::<u64>());
        let _: u64 = Bytes::count(any::<Bytes>());
        let _: f64 = Bytes::as_f64(any::<Bytes>());
    }
}

fn error() {
    let _: Error = Error::input(any::<&str>());
    let _: Error = Error::failed(any::<&str>());
    let _: Error = Error::with_help(any::<Error>(), any::<&str>());
    let _: Error = Error::at_key(any::<Error>(), any::<&str>());
    let _: ErrorKind = Error::kind(any::<&Error>());
    let _: Option<&str> = Error::help(any::<&Error>());
    let _: Option<&str> = Error::key(any::<&Error>());
    let _: Option<&Path> = Error::file(any::<&Error>());
    let _: Option<usize> = Error::line(any::<&Error>());
    implements!(Error: Send + Sync + Clone + Debug + Display + std::error::Error);
}

fn error_kind() {
    let _ = [ErrorKind::Input, ErrorKind::Failed];
    implements!(ErrorKind: Send + Sync + Clone + Copy + Debug + PartialEq + Eq);
}

fn flow_id() {
    implements!(FlowId: Send + Sync + Clone + Copy + Debug + Default + PartialEq + Eq + PartialOrd);
    implements!(FlowId: Ord + Hash);
    const fn constant() {
        let _: FlowId = FlowId::new(any::<usize>());
        let _: usize = FlowId::index(any::<FlowId>());
    }
}

fn host_id() {
    implements!(HostId: Send + Sync + Clone + Copy + Debug + Default + PartialEq + Eq + PartialOrd);
    implements!(HostId: Ord + Hash);
    const fn constant() {
        let _: HostId = HostId::new(any::<usize>());
        let _: usize = HostId::index(any::<HostId>());
        let _: NodeId = HostId::node(any::<HostId>());
    }
}

fn limit() {
    let _ = [Limit::Unlimited, Limit::Cap(any::<Rate>()), Limit::Paused];
    implements!(Limit: Send + Sync + Clone + Copy + Debug + Default + PartialEq);
}

fn link_id() {
    implements!(LinkId: Send + Sync + Clone + Copy + Debug + Default + PartialEq + Eq + PartialOrd);
    implements!(LinkId: Ord + Hash);
    const fn constant() {
        let _: LinkId = LinkId::new(any::<usize>());
        let _: usize = LinkId::index(any::<LinkId>());
        let _: LinkId = LinkId::reverse(any::<LinkId>());
    }
}

fn mode() {
    let _ = [Mode::Flow, Mode::Packet, Mode::Testbed];
    implements!(Mode: Send + Sync + Clone + Copy + Debug + Default + PartialEq + Eq + Serialize);
    implements!(Mode: DeserializeOwned + JsonSchema + ValueEnum + Display);
}

fn node_id() {
    implements!(NodeId: Send + Sync + Clone + Copy + Debug + Default + PartialEq + Eq + PartialOrd);
    implements!(NodeId: Ord + Hash);
    const fn constant() {
        let _: NodeId = NodeId::new(any::<usize>());
        let _: usize = NodeId::index(any::<NodeId>());
    }
}

fn rack_id() {
    implements!(RackId: Send + Sync + Clone + Copy + Debug + Default + PartialEq + Eq + PartialOrd);
    implements!(RackId: Ord + Hash);
    const fn constant() {
        let _: RackId = RackId::new(any::<usize>());
        let _: usize = RackId::index(any::<RackId>());
    }
}

fn rate() {
    let _: Rate = Rate::ZERO;
    let _: Time = Rate::time_for(any::<Rate>(), any::<Bytes>());
    let _: Bytes = Rate::bytes_in(any::<Rate>(), any::<Time>());
    implements!(Rate: Send + Sync + FromStr + Display + Serialize + DeserializeOwned + JsonSchema + Clone + Copy);
    implements!(Rate: Debug + Default + PartialEq + PartialOrd + Mul<f64>);
    const fn constant() {
        let _: Rate = Rate::from_bits_per_sec(any::<f64>());
        let _: Rate = Rate::from_bytes_per_sec(any::<f64>());
        let _: f64 = Rate::bits_per_sec(any::<Rate>());
        let _: f64 = Rate::bytes_per_sec(any::<Rate>());
    }
}

fn time() {
    let _: Time = Time::ZERO;
    let _: Time = Time::NEVER;
    let _: Time = Time::from_secs_f64(any::<f64>());
    let _: f64 = Time::secs(any::<Time>());
    implements!(Duration: From<Time>);
    implements!(Time: Send + Sync + FromStr + Display + Serialize + DeserializeOwned + JsonSchema + Clone + Copy);
    implements!(Time: Debug + Default + PartialEq + Eq + PartialOrd + Ord + Hash + From<Duration> + Mul<f64>);
    implements!(Time: Add + Sub + AddAssign + SubAssign + Sum);
    const fn constant() {
        let _: Time = Time::from_picos(any::<u64>());
        let _: Time = Time::from_micros(any::<u64>());
        let _: Time = Time::from_millis(any::<u64>());
        let _: Time = Time::from_secs(any::<u64>());
        let _: u64 = Time::picos(any::<Time>());
    }
}

fn treatment() {
    let _: u8 = any::<Treatment>().class;
    let _: Limit = any::<Treatment>().limit;
    let _: usize = Treatment::CLASSES;
    let _: Treatment = Treatment::UNLIMITED;
    let _: Treatment = Treatment::PAUSED;
    let _: Treatment = Treatment::capped(any::<Rate>());
    let _: Treatment = Treatment::in_class(any::<Treatment>(), any::<usize>());
    implements!(Treatment: Send + Sync + Clone + Copy + Debug + Default + PartialEq);
}

fn coflow_class() {
    let _: u64 = any::<CoflowClass>().count;
    let _: u64 = any::<CoflowClass>().bytes;
    let _: Option<f64> = any::<CoflowClass>().mean_s;
    let _: Option<f64> = any::<CoflowClass>().bound_mean_s;
    implements!(CoflowClass: Send + Sync + Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned);
}

fn coflow_times() {
    let _: Times = any::<CoflowTimes>().times;
    let _: Option<f64> = any::<CoflowTimes>().bound_mean_s;
    let _: BTreeMap<String, CoflowClass> = any::<CoflowTimes>().by_shape;
    implements!(CoflowTimes: Send + Sync + Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned);
}

fn run() {
    let _: Run = Run::new(any::<&Scenario>());
    let _: Run = Run::out(any::<Run>(), any::<&str>());
    let _: Run = Run::watch(any::<Run>(), any::<fn(Progress) -> bool>());
    let _: Result<Summary> = Run::execute(any::<Run>());
}

fn size_class() {
    let _: u64 = any::<SizeClass>().from_bytes;
    let _: Option<u64> = any::<SizeClass>().below_bytes;
    let _: u64 = any::<SizeClass>().count;
    let _: f64 = any::<SizeClass>().mean;
    let _: f64 = any::<SizeClass>().p50;
    let _: f64 = any::<SizeClass>().p95;
    let _: f64 = any::<SizeClass>().p99;
    implements!(SizeClass: Send + Sync + Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned);
}

fn summary() {
    let _: u32 = any::<Summary>().format;
    let _: String = any::<Summary>().version;
    let _: Mode = any::<Summary>().mode;
    let _: u64 = any::<Summary>().seed;
    let _: bool = any::<Summary>().complete;
    let _: Vec<String> = any::<Summary>().approximations;
    let _: f64 = any::<Summary>().elapsed_s;
    let _: f64 = any::<Summary>().wall_s;
    let _: Times = any::<Summary>().flows;
    let _: CoflowTimes = any::<Summary>().coflows;
    let _: Times = any::<Summary>().jobs;
    let _: Vec<SizeClass> = any::<Summary>().slowdown;
    let _: Option<String> = any::<Summary>().busiest_link;
    let _: Option<f64> = any::<Summary>().busiest_utilization;
    let _: Option<PacketCounts> = any::<Summary>().packets;
    let _: Option<Fidelity> = any::<Summary>().fidelity;
    let _: BTreeMap<String, WorkloadSummary> = any::<Summary>().workloads;
    let _: Map<String, Value> = any::<Summary>().sections;
    implements!(Summary: Send + Sync + Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned + Display);
}

fn times() {
    let _: u64 = any::<Times>().count;
    let _: u64 = any::<Times>().finished;
    let _: Option<f64> = any::<Times>().mean_s;
    let _: Option<f64> = any::<Times>().p50_s;
    let _: Option<f64> = any::<Times>().p95_s;
    let _: Option<f64> = any::<Times>().p99_s;
    let _: Option<f64> = any::<Times>().max_s;
    implements!(Times: Send + Sync + Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned);
}

fn workload_summary() {
    let _: Times = any::<WorkloadSummary>().flows;
    let _: CoflowTimes = any::<WorkloadSummary>().coflows;
    let _: Times = any::<WorkloadSummary>().jobs;
    let _: Map<String, Value> = any::<WorkloadSummary>().sections;
    implements!(WorkloadSummary: Send + Sync + Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned);
}

fn loader() {
    let _: Loader = Loader::new();
    let _: Loader = Loader::registry(any::<Loader>(), any::<Registry>());
    let _: Loader = Loader::set(any::<Loader>(), any::<&str>());
    let _: Loader = Loader::allow_exec(any::<Loader>(), any::<bool>());
    let _: Result<Scenario> = Loader::load(any::<&Loader>(), any::<&str>());
    let _: Result<Scenario> = Loader::parse(any::<&Loader>(), any::<&str>(), any::<&str>());
    implements!(Loader: Send + Sync + Clone + Debug + Default);
}

fn scenario() {
    let _: Result<Scenario> = Scenario::load(any::<&str>());
    let _: Scenario = Scenario::with_mode(any::<Scenario>(), any::<Mode>());
    let _: Scenario = Scenario::with_seed(any::<Scenario>(), any::<u64>());
    let _: Mode = Scenario::mode(any::<&Scenario>());
    let _: u64 = Scenario::seed(any::<&Scenario>());
    let _: &Topology = Scenario::topology(any::<&Scenario>());
    let _: Result<String> = Scenario::to_toml(any::<&Scenario>());
    implements!(Scenario: Send + Sync + Clone + Debug);
}

fn link() {
    let _: NodeId = any::<Link>().from;
    let _: NodeId = any::<Link>().to;
    let _: Rate = any::<Link>().rate;
    let _: Time = any::<Link>().delay;
    let _: f64 = any::<Link>().loss;
    implements!(Link: Send + Sync + Clone + Copy + Debug + PartialEq);
}

fn topology() {
    let _: usize = Topology::host_count(any::<&Topology>());
    let _: &dyn ExactSizeIterator<Item = HostId> = &(Topology::hosts(any::<&Topology>())).clone();
    let _: usize = Topology::node_count(any::<&Topology>());
    let _: bool = Topology::is_host(any::<&Topology>(), any::<NodeId>());
    let _: &str = Topology::name(any::<&Topology>(), any::<NodeId>());
    let _: &[Link] = Topology::links(any::<&Topology>());
    let _: &dyn ExactSizeIterator<Item = LinkId> = &(Topology::link_ids(any::<&Topology>())).clone();
    let _: &Link = Topology::link(any::<&Topology>(), any::<LinkId>());
    let _: String = Topology::link_name(any::<&Topology>(), any::<LinkId>());
    let _: &[LinkId] = Topology::links_from(any::<&Topology>(), any::<NodeId>());
    let _: Time = Topology::delay(any::<&Topology>(), any::<&[LinkId]>());
    let _: &dyn ExactSizeIterator<Item = RackId> = &(Topology::racks(any::<&Topology>())).clone();
    let _: RackId = Topology::rack_of(any::<&Topology>(), any::<HostId>());
    let _: &[HostId] = Topology::hosts_in(any::<&Topology>(), any::<RackId>());
    let _: NodeId = Topology::tor(any::<&Topology>(), any::<RackId>());
    let _: usize = Topology::pod_of(any::<&Topology>(), any::<RackId>());
    let _: &dyn Iterator<Item = LinkId> = &(Topology::uplinks(any::<&Topology>(), any::<RackId>())).clone();
    let _: Result<HostId> = Topology::find_host(any::<&Topology>(), any::<&str>());
    let _: Result<NodeId> = Topology::find_node(any::<&Topology>(), any::<&str>());
    let _: Result<LinkId> = Topology::find_link(any::<&Topology>(), any::<&str>(), any::<&str>());
    implements!(Topology: Send + Sync + Debug);
}
