//! `topology.balance`: who chooses among the next hops that are equally short.

use toml::Table;

#[derive(Clone, Debug, PartialEq)]
pub struct Balance {
    pub name: String,
    /// The `[topology.NAME]` table.
    pub settings: Table,
}

impl Balance {
    /// The one way that needs no balancer in the switches, since a flow keeps the path that it was given.
    pub const ECMP: &str = "ecmp";

    pub fn is_ecmp(&self) -> bool {
        self.name == Self::ECMP
    }
}

impl Default for Balance {
    fn default() -> Self {
        Self { name: Self::ECMP.into(), settings: Table::new() }
    }
}
