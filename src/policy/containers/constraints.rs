//! The constraints in words: why no placement can meet them, and where a given one does not.

use super::score;
use crate::model::{Error, Result, limits};
use crate::workload::cluster::{Cluster, Level, Placement, Resources, Service};

/// Placers may look at every node for each container.
const MAX_CHOICES: u64 = 20_000_000_000;
/// A placer's running sums round differently from the fresh ones here.
const ROUNDING: f64 = 1.0 + 1e-9;

/// Refuses a cluster that plainly cannot hold its containers.
pub fn refuse_impossible(cluster: &Cluster) -> Result<()> {
    let choices = cluster.containers.len() as f64 * cluster.nodes.len() as f64;
    limits::check(choices, MAX_CHOICES, "pairs of a container and a machine or VM")?;
    cluster.services.iter().try_for_each(|service| refuse_service(cluster, service))?;
    let room: Resources = (0..cluster.nodes.len()).map(|node| cluster.room(node)).sum();
    let demands = (0..cluster.containers.len()).map(|container| cluster.service_of(container).demand);
    let Some((resource, needed, offered)) = demands.clone().sum::<Resources>().shortage(room, cluster.has_units) else {
        return Ok(());
    };
    let mut sums = demands.scan(Resources::ZERO, |sum, demand| {
        *sum += demand;
        Some(*sum)
    });
    let name = &cluster.containers[sums.position(|sum| !sum.fits_in(room)).unwrap_or(0)].name;
    Err(Error::input(format!(
        "the cluster is too small: its containers need {needed} of {resource}, but it offers {offered}{}; \
         `{name}` is the first that does not fit",
        ceiling(cluster)
    ))
    .with_help("add machines, or ask for less"))
}

fn ceiling(cluster: &Cluster) -> String {
    if cluster.max_use < 1.0 { format!(" at a `max_use` of {}", cluster.max_use) } else { String::new() }
}

fn refuse_service(cluster: &Cluster, service: &Service) -> Result<()> {
    let allowed = || (0..cluster.machines.len()).filter(|&machine| service.allows(machine));
    let rooms = |machine: usize| cluster.machines[machine].nodes.clone().map(|node| cluster.room(node));
    let able = || allowed().filter(|&machine| rooms(machine).any(|room| service.demand.fits_in(room)));
    let refuse = |replica: usize, reason: String| {
        let name = &cluster.containers[service.containers.start + replica].name;
        Err(Error::input(format!("`{name}` fits nowhere: {reason}")))
    };
    if able().next().is_none() {
        let largest = allowed().flat_map(rooms).fold(Resources::ZERO, Resources::max);
        let reason = match service.demand.shortage(largest, cluster.has_units) {
            Some((resource, needed, offered)) => {
                format!("it needs {needed} of {resource}, and no machine or VM that may hold it offers over {offered}")
            }
            None => "no machine or VM that may hold it has both the CPU and the memory".into(),
        };
        return refuse(0, reason + &ceiling(cluster));
    }
    if let Some(most) = service.max_per_machine {
        let (replicas, machines) = (service.replicas(), able().take(service.replicas()).count());
        if machines * (most as usize) < replicas {
            let reason = format!("`max_per_machine` is {most}, but {replicas} replicas have only {machines} machines");
            return refuse(machines * most as usize, reason);
        }
    }
    let mut racks = std::collections::BTreeSet::new();
    let reaches_enough = able().any(|machine| {
        racks.insert(cluster.machines[machine].rack);
        racks.len() >= service.min_racks as usize
    });
    if reaches_enough {
        return Ok(());
    }
    let (wanted, found) = (service.min_racks, racks.len());
    refuse(found, format!("`min_racks` is {wanted}, but the machines that can hold it are in only {found}"))
}

/// Every constraint that `placement` breaks.
pub fn violations(cluster: &Cluster, placement: &Placement) -> Vec<String> {
    let mut found = Vec::new();
    let mut used = vec![Resources::ZERO; cluster.nodes.len()];
    for (container, &node) in cluster.containers.iter().zip(&placement.0) {
        let (service, name, host) = (&cluster.services[container.service], &container.name, cluster.node_name(node));
        used[node] += service.demand;
        if let Some(pin) = container.pin.as_ref().filter(|pin| !pin.contains(&node)) {
            let wanted =
                if pin.len() == 1 { cluster.node_name(pin.start) } else { &cluster.machine_of(pin.start).name };
            found.push(format!("`{name}` is on `{host}`, but is pinned to `{wanted}`"));
        }
        if !service.allows(cluster.nodes[node].machine) {
            found.push(format!("`{name}` is on `{host}`, where it is not allowed"));
        }
    }
    for (node, used) in used.into_iter().enumerate() {
        if let Some((resource, needed, offered)) = used.shortage(cluster.room(node) * ROUNDING, cluster.has_units) {
            let (host, ceiling) = (cluster.node_name(node), ceiling(cluster));
            found.push(format!("`{host}` holds {needed} of {resource}, but offers {offered}{ceiling}"));
        }
    }
    let [on_machines, in_racks] = [Level::Machine, Level::Rack].map(|level| score::shares(cluster, placement, level));
    let mut held = vec![0; cluster.machines.len()];
    placement.0.iter().for_each(|&node| held[cluster.nodes[node].machine] += 1);
    for (machine, held) in cluster.machines.iter().zip(held) {
        let most = machine.max_containers.filter(|&most| held > most);
        found.extend(most.map(|most| format!("`{}` holds {held} containers, but takes at most {most}", machine.name)));
    }
    for (index, service) in cluster.services.iter().enumerate() {
        for &(other, level) in service.apart.iter().filter(|&&(other, _)| other > index) {
            let (places, place) = if level == Level::Machine { (&on_machines, "machine") } else { (&in_racks, "rack") };
            if places[index].iter().any(|own| places[other].iter().any(|theirs| own.0 == theirs.0)) {
                let (name, other) = (&service.name, &cluster.services[other].name);
                found.push(format!("`{name}` and `{other}` share a {place}, but must be kept apart"));
            }
        }
    }
    for ((service, machines), racks) in cluster.services.iter().zip(on_machines).zip(in_racks) {
        let (name, most) = (&service.name, service.max_per_machine.unwrap_or(u32::MAX));
        let counts = machines.iter().map(|&(machine, share)| (machine, (share * service.replicas() as f64).round()));
        for (machine, count) in counts.filter(|&(_, count)| count > f64::from(most)) {
            let host = &cluster.machines[machine].name;
            found.push(format!("`{host}` holds {count} replicas of `{name}`, but `max_per_machine` is {most}"));
        }
        if racks.len() < service.min_racks as usize {
            found.push(format!("`{name}` is on {} of the {} racks that it must be on", racks.len(), service.min_racks));
        }
    }
    found
}
