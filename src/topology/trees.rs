//! The regular shapes: one switch, leaf-spine, three tiers and the fat-tree.

use super::Topology;
use super::builder::Builder;
use super::link_keys::with_link_keys;
use super::tiers::{self, Tiers};
use crate::model::Result;
use crate::model::settings::require;

with_link_keys! {
    pub struct Switch {
        /// The switch has this many hosts.
        hosts: usize,
        tier: Option<Tiers>,
    }
}

with_link_keys! {
    pub struct LeafSpine {
        /// The network has this many racks.
        racks: usize,
        /// Each rack holds this many hosts.
        hosts_per_rack: usize,
        /// The network has this many core routers, and every rack has a link to each.
        cores: usize,
        tier: Option<Tiers>,
    }
}

with_link_keys! {
    pub struct ThreeTier {
        /// The network has this many pods.
        pods: usize,
        /// Each pod holds this many racks.
        racks_per_pod: usize,
        /// Each rack holds this many hosts.
        hosts_per_rack: usize,
        /// Each pod has this many aggregation routers, and every rack of the pod has a link to each.
        aggs_per_pod: usize,
        /// The network has this many core routers, and every aggregation router has a link to each.
        cores: usize,
        tier: Option<Tiers>,
    }
}

with_link_keys! {
    pub struct FatTree {
        /// Each router has this even number of ports. That gives k pods of k/2 racks, k²/4 cores and k³/4 hosts.
        k: usize,
        tier: Option<Tiers>,
    }
}

/// A setting that counts something, as a float for the size limits.
pub(super) fn count(value: usize, key: &str) -> Result<f64> {
    require(value >= 1, key, "must be at least 1").map(|()| value as f64)
}

impl Switch {
    pub(super) fn build(&self) -> Result<Topology> {
        let elsewhere = "is for cables between routers; for those of hosts, use `tier.host.parallel`";
        require(self.parallel.is_none_or(|count| count == 1), "parallel", elsewhere)?;
        let [of_hosts] = tiers::keys(self.tier.as_ref(), self.link_keys()?)?;
        let hosts = count(self.hosts, "hosts")?;
        let mut builder = Builder::new(hosts, hosts).map_err(|error| error.at_key("hosts"))?;
        let (hosts, tor) = (builder.tier("h", self.hosts), builder.tier("tor", 1));
        builder.fill_racks(hosts, tor, &of_hosts)?;
        Ok(builder.finish(|_| 0))
    }
}

impl LeafSpine {
    pub(super) fn build(&self) -> Result<Topology> {
        let [of_hosts, of_tors] = tiers::keys(self.tier.as_ref(), self.link_keys()?)?;
        let racks = count(self.racks, "racks")?;
        let hosts = racks * count(self.hosts_per_rack, "hosts_per_rack")?;
        let mut builder = Builder::new(hosts, hosts + racks * count(self.cores, "cores")?)?;
        let hosts = builder.tier("h", hosts as usize);
        let (tors, cores) = (builder.tier("tor", self.racks), builder.tier("core", self.cores));
        builder.fill_racks(hosts, tors, &of_hosts)?;
        builder.join_all(tors, cores, &of_tors)?;
        Ok(builder.finish(|_| 0))
    }
}

impl ThreeTier {
    pub(super) fn build(&self) -> Result<Topology> {
        let [of_hosts, of_tors, of_aggs] = tiers::keys(self.tier.as_ref(), self.link_keys()?)?;
        let pods = count(self.pods, "pods")?;
        let racks = pods * count(self.racks_per_pod, "racks_per_pod")?;
        let hosts = racks * count(self.hosts_per_rack, "hosts_per_rack")?;
        let uplinks = count(self.aggs_per_pod, "aggs_per_pod")? * (racks + pods * count(self.cores, "cores")?);
        let mut builder = Builder::new(hosts, hosts + uplinks)?;
        let (hosts, tors) = (builder.tier("h", hosts as usize), builder.tier("tor", racks as usize));
        let (aggs, cores) = (builder.tier("agg", self.pods * self.aggs_per_pod), builder.tier("core", self.cores));
        builder.fill_racks(hosts, tors, &of_hosts)?;
        for pod in 0..self.pods {
            builder.join_all(tors.part(pod, self.racks_per_pod), aggs.part(pod, self.aggs_per_pod), &of_tors)?;
        }
        builder.join_all(aggs, cores, &of_aggs)?;
        Ok(builder.finish(|tor| tors.position(tor) / self.racks_per_pod))
    }
}

impl FatTree {
    pub(super) fn build(&self) -> Result<Topology> {
        let [of_hosts, of_tors, of_aggs] = tiers::keys(self.tier.as_ref(), self.link_keys()?)?;
        let (k, half) = (self.k, self.k / 2);
        require(k >= 2 && k % 2 == 0, "k", format_args!("must be an even number from 2 up, not {k}"))?;
        let hosts = (k as f64).powi(3) / 4.0;
        let mut builder = Builder::new(hosts, 3.0 * hosts).map_err(|error| error.at_key("k"))?;
        let (hosts, tors) = (builder.tier("h", k * half * half), builder.tier("tor", k * half));
        let (aggs, cores) = (builder.tier("agg", k * half), builder.tier("core", half * half));
        builder.fill_racks(hosts, tors, &of_hosts)?;
        for pod in 0..k {
            builder.join_all(tors.part(pod, half), aggs.part(pod, half), &of_tors)?;
        }
        for agg in 0..k * half {
            builder.join_all(aggs.part(agg, 1), cores.part(agg % half, half), &of_aggs)?;
        }
        Ok(builder.finish(|tor| tors.position(tor) / half))
    }
}

#[cfg(test)]
mod tests {
    use crate::model::{Bytes, RackId};
    use crate::topology::from_toml;

    #[test]
    fn every_router_of_a_fat_tree_has_k_ports() {
        let tree = from_toml("kind = 'fat-tree'\nk = 6\nrate = '1Gbit/s'").unwrap();
        assert_eq!((tree.host_count(), tree.node_count(), tree.racks().len()), (54, 54 + 45, 18));
        assert!(tree.links().iter().all(|link| tree.is_host(link.from) || tree.links_from(link.from).len() == 6));
        assert_eq!(tree.pod_of(RackId::new(17)), 5);
    }

    #[test]
    fn three_tiers_join_racks_to_their_own_pod_only() {
        let text = "kind = 'three-tier'\npods = 2\nracks_per_pod = 3\nhosts_per_rack = 4\naggs_per_pod = 2\ncores = 3";
        let tree = from_toml(&format!("{text}\nrate = '1Gbit/s'")).unwrap();
        let uplinks: Vec<_> = tree.uplinks(RackId::new(3)).map(|link| tree.link_name(link)).collect();
        assert_eq!(uplinks, ["tor3->agg2", "tor3->agg3"]);
        assert_eq!(tree.links().len(), 2 * (24 + 12 + 12));
    }

    #[test]
    fn the_default_buffer_follows_rate_and_delay() {
        let buffer = |keys: &str, from: &str, to: &str| {
            let tree = from_toml(&format!("kind = 'leaf-spine'\nracks = 2\nhosts_per_rack = 1\ncores = 1\n{keys}"));
            let tree = tree.unwrap();
            tree.link(tree.find_link(from, to).unwrap()).port.buffer.map(Bytes::count)
        };
        let rates = "rate = '100Mbit/s'\nuplink_rate = '10Gbit/s'";
        assert_eq!(buffer(rates, "h0", "tor0"), None);
        assert_eq!(buffer(rates, "tor0", "h0"), Some(150_000));
        assert_eq!(buffer(rates, "tor0", "core0"), Some(1_500_000));
        assert_eq!(buffer("rate = '1Gbit/s'\ndelay = '10ms'", "tor0", "h0"), Some(2_500_000));
    }

    #[test]
    fn refuses_impossible_and_oversized_networks() {
        for (text, key, message) in [
            ("kind = 'fat-tree'\nk = 5\nrate = '1Gbit/s'", Some("k"), "even"),
            ("kind = 'fat-tree'\nk = 9000000000000000000\nrate = '1Gbit/s'", Some("k"), "the limit is 1000000"),
            ("kind = 'switch'\nhosts = 0\nrate = '1Gbit/s'", Some("hosts"), "at least 1"),
            ("kind = 'switch'\nhosts = 2", None, "`rate` is missing"),
            ("kind = 'switch'\nhosts = 2\nrate = '0Gbit/s'", Some("rate"), "at least 1bit/s"),
            ("kind = 'switch'\nhosts = 2\nrate = '1Gbit/s'\nloss = 1", Some("loss"), "below 1"),
            ("kind = 'switch'\nhosts = 2\nrate = '1Gbit/s'\nbufer = '1MB'", Some("bufer"), "`buffer`"),
            ("kind = 'leaf-spine'\nracks = 9999\nhosts_per_rack = 1\ncores = 9999\nrate = '1Gbit/s'", None, "links"),
        ] {
            let error = from_toml(text).unwrap_err();
            assert!(error.key() == key && error.to_string().contains(message), "{error}");
        }
    }
}
