//! The controller's tables, as result files.

use crate::engine::Table;

pub const ESTIMATES: Table = Table {
    name: "vm_estimates",
    columns: &["time_s", "workload", "link", "rate_bps", "mean_bps", "low_bps", "high_bps", "true_bps", "from", "to"],
};

pub const MOVES: Table = Table {
    name: "vm_moves",
    columns: &[
        "time_s",
        "workload",
        "move",
        "vm",
        "from",
        "to",
        "outcome",
        "cost_before",
        "cost_after",
        "gain",
        "bottleneck",
        "reason",
    ],
};

pub const LOCATIONS: Table =
    Table { name: "vm_locations", columns: &["workload", "vm", "host", "rack", "start_s", "end_s"] };

pub const PROBES: Table = Table {
    name: "vm_probes",
    columns: &[
        "workload",
        "purpose",
        "src",
        "dst",
        "src_rack",
        "dst_rack",
        "src_vm",
        "dst_vm",
        "start_s",
        "end_s",
        "bytes",
        "rate_bps",
        "back_rate_bps",
    ],
};

pub const PAIRS: Table = Table {
    name: "vm_pairs",
    columns: &["time_s", "workload", "src_vm", "dst_vm", "stage", "left_bytes", "throughput_bps"],
};

/// A host's name and its rack's.
pub fn whereabouts(topology: &crate::topology::Topology, host: crate::model::HostId) -> (String, String) {
    (topology.name(host.node()).into(), format!("rack{}", topology.rack_of(host).index()))
}
