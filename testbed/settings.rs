//! The kernel settings of each node.

use std::collections::VecDeque;

use crate::testbed::congestion;
use crate::testbed::namespace::Setting;
use crate::testbed::plan::Plan;

/// A new namespace copies some settings from the machine, so none that matters is taken for granted. Each write gets
/// slower with the number of namespaces, so those that would change nothing are left out.
pub fn of_nodes(plan: &Plan) -> Vec<Vec<Setting>> {
    let needed = |is_router: bool, own: &[Setting]| -> Vec<Setting> {
        let common = [
            Setting::no_ipv6(),
            Setting::new("ipv4/ip_forward", u8::from(is_router)),
            Setting::new("ipv4/conf/all/rp_filter", 0),
            Setting::new("ipv4/conf/default/rp_filter", 0),
        ];
        common.iter().chain(own).filter(|setting| setting.matters()).cloned().collect()
    };
    let buffers = if plan.is_open { for_programs(plan) } else { for_flows(plan) };
    let (host, router) = (needed(false, &[tcp(plan), buffers, dilated(plan.dilation)].concat()), needed(true, &[]));
    let leaving = plan.links_by_node();
    let of_node = |(node, tier): (usize, usize)| {
        let junction = if plan.is_open && leaving[node].len() > 1 { spreading(node, tier) } else { Vec::new() };
        [if node < plan.host_count { &host[..] } else { &router }, &junction].concat()
    };
    tiers(plan, &leaving).into_iter().enumerate().take(plan.namespace_count()).map(of_node).collect()
}

fn tcp(plan: &Plan) -> Vec<Setting> {
    vec![
        Setting::new("ipv4/tcp_no_metrics_save", 1),
        Setting::new("ipv4/tcp_sack", u8::from(plan.tcp.sack)),
        Setting::new("ipv4/tcp_early_retrans", if plan.tcp.tail_loss_probe { 3 } else { 0 }),
    ]
}

/// Sizes socket buffers so that `max_window` alone limits a flow, and lets connections outlast any failure.
fn for_flows(plan: &Plan) -> Vec<Setting> {
    let room = (u64::from(plan.largest_window()) * 3 + (2 << 20)).min(i32::MAX as u64);
    let buffers = ["ipv4/tcp_rmem", "ipv4/tcp_wmem"].map(|name| Setting::new(name, format!("4096 {room} {room}")));
    let others = [("ipv4/tcp_moderate_rcvbuf", 0), ("ipv4/tcp_retries2", 255), ("ipv4/tcp_syn_retries", 127)];
    buffers.into_iter().chain(others.map(|(name, value)| Setting::new(name, value))).collect()
}

/// Programs find buffers that grow as they do on any machine.
fn for_programs(plan: &Plan) -> Vec<Setting> {
    let window = Setting::new("ipv4/tcp_wmem", format!("4096 16384 {}", plan.largest_window().max(16_384)));
    let congestion = Some(&plan.tcp.congestion).filter(|name| congestion::can_be_default(name));
    congestion.map(|name| Setting::new("ipv4/tcp_congestion_control", name)).into_iter().chain([window]).collect()
}

/// Stretches those of TCP's times that a namespace may set. The least timeout is set on each route.
fn dilated(factor: f64) -> Vec<Setting> {
    let longer = |time: f64| (time * factor).min(i32::MAX.into()).round();
    let settings = [
        Setting::changed("ipv4/tcp_comp_sack_delay_ns", longer),
        Setting::changed("ipv4/tcp_comp_sack_slack_ns", longer),
        // The round trip under which a socket sends its largest packets, as a power of two.
        Setting::changed("ipv4/tcp_tso_rtt_log", |power| power + factor.log2().round()),
    ];
    settings.into_iter().flatten().collect()
}

/// Makes a node choose among equal paths by connection, and not as the nodes before it did.
fn spreading(node: usize, tier: usize) -> Vec<Setting> {
    // Before Linux 6.11 all namespaces share one seed, so each tier hashes other fields: always both ports, and all
    // or all but one of the two addresses and the protocol.
    const FIELDS: [u32; 4] = [0x35, 0x37, 0x33, 0x36];
    let fields = Setting::new("ipv4/fib_multipath_hash_fields", FIELDS[tier % FIELDS.len()]);
    // The usual policy reuses the sender's hash at every hop, which leaves some paths unused.
    let policy = Setting::new("ipv4/fib_multipath_hash_policy", if fields.is_known() { 3 } else { 1 });
    let seed = Setting::new("ipv4/fib_multipath_hash_seed", node + 1);
    [fields, policy, seed].into_iter().filter(Setting::is_known).collect()
}

/// How many links each node is from the nearest host.
fn tiers(plan: &Plan, leaving: &[Vec<usize>]) -> Vec<usize> {
    let mut tiers = vec![None; leaving.len()];
    let mut frontier: VecDeque<_> = (0..plan.host_count).map(|host| (host, 0)).collect();
    while let Some((node, tier)) = frontier.pop_front() {
        if tiers[node].is_none() {
            tiers[node] = Some(tier);
            frontier.extend(leaving[node].iter().map(|&link| (plan.links[link].to, tier + 1)));
        }
    }
    tiers.into_iter().map(Option::unwrap_or_default).collect()
}
