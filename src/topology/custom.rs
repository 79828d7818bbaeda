//! Any graph, from lists of names and links.

use rustc_hash::FxHashMap;

use super::Topology;
use super::builder::Builder;
use super::link_keys::{LinkKeys, with_link_keys};
use super::names::check_name;
use crate::model::settings::require;
use crate::model::{Error, NodeId, Result};

with_link_keys! {
    pub struct Custom {
        /// These are the names of the hosts, which never forward packets.
        hosts: Vec<String>,
        /// These are the names of the routers.
        #[serde(default)]
        routers: Vec<String>,
        /// These are the links. Each may set any link key for itself.
        links: Vec<Cable>,
    }
}

with_link_keys! {
    pub layer Cable {
        /// The link joins these two nodes.
        #[schemars(length(equal = 2))]
        between: Vec<String>,
    }
}

impl Custom {
    pub(super) fn build(&self) -> Result<Topology> {
        let keys = self.link_keys()?;
        require(!self.hosts.is_empty(), "hosts", "must name at least one host")?;
        let mut builder = Builder::new(self.hosts.len() as f64, self.links.len() as f64)?;
        let mut nodes = FxHashMap::default();
        for (key, names) in [("hosts", &self.hosts), ("routers", &self.routers)] {
            for (position, name) in names.iter().enumerate() {
                let key = format!("{key}.{position}");
                check_name(name).map_err(|error| error.at_key(&key))?;
                let earlier = nodes.insert(name.as_str(), builder.node(name.clone()));
                require(earlier.is_none(), &key, format_args!("the name `{name}` is used twice"))?;
            }
        }
        for (position, cable) in self.links.iter().enumerate() {
            self.lay(cable, keys, &nodes, &mut builder).map_err(|error| error.at_key(position).at_key("links"))?;
        }
        Ok(builder.finish(|_| 0))
    }

    fn lay(&self, cable: &Cable, keys: LinkKeys, nodes: &FxHashMap<&str, NodeId>, builder: &mut Builder) -> Result<()> {
        let find = |name: &str| {
            let known = self.hosts.iter().chain(&self.routers).map(String::as_str);
            nodes.get(name).copied().ok_or_else(|| Error::unknown("host or router", name, known).at_key("between"))
        };
        let [a, b] = cable.between.as_slice() else {
            return Err(Error::input("must name exactly two ends, such as [\"h0\", \"s0\"]").at_key("between"));
        };
        builder.join_listed(find(a)?, find(b)?, &cable.link_keys()?.over(keys))
    }
}

#[cfg(test)]
mod tests {
    use crate::model::{Result, Time};
    use crate::topology::{Topology, from_toml};

    fn with_links(links: &str) -> Result<Topology> {
        let keys = "rate = '1Gbit/s'\nuplink_rate = '4Gbit/s'\ndelay = '2us'";
        from_toml(&format!("kind = 'custom'\nhosts = ['a', 'b']\nrouters = ['r', 's', 't']\n{keys}\nlinks = [{links}]"))
    }

    #[test]
    fn a_link_keeps_the_keys_that_it_does_not_set() {
        let links = "{between = ['a', 'r']}, {between = ['r', 's']}, {between = ['s', 't'], rate = '2Gbit/s'}";
        let graph = with_links(links).unwrap();
        let rates: Vec<f64> = graph.links().iter().map(|link| link.rate.bits_per_sec() / 1e9).collect();
        assert_eq!(rates, [1.0, 1.0, 4.0, 4.0, 2.0, 2.0]);
        assert!(graph.links().iter().all(|link| link.delay == Time::from_micros(2)));
    }

    #[test]
    fn a_pair_that_is_listed_again_gets_another_cable() {
        let graph =
            with_links("{between = ['a', 'r']}, {between = ['r', 's']}, {between = ['s', 'r'], parallel = 2}").unwrap();
        let names = |to| Ok(Vec::from_iter(graph.find_links("r", to)?.into_iter().map(|link| graph.link_name(link))));
        let [all, second, only, beyond]: [Result<_>; 4] = ["s", "s#1", "a", "s#3"].map(names);
        assert_eq!(all.unwrap(), ["r->s#0", "r->s#1", "r->s#2"]);
        assert_eq!([second.unwrap(), only.unwrap()], [["r->s#1"], ["r->a"]]);
        assert!(beyond.unwrap_err().to_string().contains("the last is #2"));
    }

    #[test]
    fn a_bad_link_is_named_by_its_position() {
        for (link, key, message) in [
            ("{between = ['a', 'x']}", "links.1.between", "unknown host or router `x`"),
            ("{between = ['a', 'r', 's']}", "links.1.between", "exactly two"),
            ("{between = ['s', 's']}", "links.1", "to itself"),
            ("{between = ['r', 's'], parallel = 0}", "links.1.parallel", "at least 1"),
            ("{between = ['r', 's'], parallel = 4e9}", "links.1", "the limit is"),
            ("{between = ['r', 's'], loss = -1}", "links.1.loss", "from 0"),
        ] {
            let error = with_links(&format!("{{between = ['a', 'r']}}, {link}")).unwrap_err();
            assert!(error.key() == Some(key) && error.to_string().contains(message), "{error}");
        }
    }
}
