//! Rails: each host has several cards, and its i-th is joined to the i-th switch.

use super::Topology;
use super::builder::Builder;
use super::link_keys::with_link_keys;
use super::tiers::{self, Tiers};
use super::trees::count;
use crate::model::Result;
use crate::model::settings::require;

with_link_keys! {
    pub struct Rail {
        /// The network has this many hosts.
        hosts: usize,
        /// Each host has this many network cards.
        rails: usize,
        /// This many hosts share one switch for each rail. If left out, all hosts are in one rack.
        hosts_per_rack: Option<usize>,
        /// With several racks, each rail has this many core routers, which join its switches.
        cores: Option<usize>,
        tier: Option<Tiers>,
    }
}

impl Rail {
    pub(super) fn build(&self) -> Result<Topology> {
        let [of_hosts, of_tors] = tiers::keys(self.tier.as_ref(), self.link_keys()?)?;
        let (hosts, rails) = (count(self.hosts, "hosts")?, count(self.rails, "rails")?);
        let per_rack = self.hosts_per_rack.unwrap_or(self.hosts);
        count(per_rack, "hosts_per_rack")?;
        let (racks, cores) = (self.hosts.div_ceil(per_rack), self.cores.unwrap_or(0));
        require(racks == 1 || cores >= 1, "cores", format_args!("must be at least 1, to join the {racks} racks"))?;
        let mut builder = Builder::new(hosts, rails * (hosts + racks as f64 * cores as f64))?;
        let (hosts, tors) = (builder.tier("h", self.hosts), builder.tier("tor", racks * self.rails));
        let planes = builder.tier("core", self.rails * cores);
        for host in 0..self.hosts {
            builder.join_all(hosts.part(host, 1), tors.part(host / per_rack, self.rails), &of_hosts)?;
        }
        for tor in 0..racks * self.rails {
            builder.join_all(tors.part(tor, 1), planes.part(tor % self.rails, cores), &of_tors)?;
        }
        Ok(builder.finish(|_| 0))
    }
}

#[cfg(test)]
mod tests {
    use crate::model::NodeId;
    use crate::topology::from_toml;

    #[test]
    fn a_card_leads_to_its_own_rail_and_a_rail_to_its_own_cores() {
        let keys = "kind = 'rail'\nhosts = 4\nrails = 2\nhosts_per_rack = 2\nrate = '1Gbit/s'";
        let rails = from_toml(&format!("{keys}\ncores = 2")).unwrap();
        let ways = |node| {
            Vec::from_iter(rails.links_from(NodeId::new(node)).iter().map(|&link| rails.name(rails.link(link).to)))
        };
        assert_eq!(
            (ways(3), ways(7), rails.racks().len()),
            (vec!["tor2", "tor3"], vec!["h2", "h3", "core2", "core3"], 2)
        );
        assert_eq!(from_toml(keys).unwrap_err().key(), Some("cores"));
    }
}
