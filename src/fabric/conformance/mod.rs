//! What every fabric must do, as one table of cases. Each takes about a second in real time.

mod cases;
mod rig;
mod two_racks;

#[cfg(test)]
pub(crate) use two_racks::TwoRacks;

use crate::fabric::NetworkKind;
use crate::model::{Fluid, Mode, Result};

/// One promise of the `Fabric` trait.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    /// The promise, as an identifier.
    pub name: &'static str,
    run: fn(rig::Rig) -> Result<()>,
}

impl Case {
    /// Runs the case on a new fabric. An error says what was measured and what was expected.
    pub fn check(&self, mode: Mode) -> Result<()> {
        (self.run)(rig::Rig::open(mode, NetworkKind::Kernel, Fluid::Ideal)?)
    }

    /// As [`Case::check`], in the testbed on an emulated network.
    pub fn check_emulated(&self) -> Result<()> {
        (self.run)(rig::Rig::open(Mode::Testbed, NetworkKind::Emulated, Fluid::Ideal)?)
    }
}

macro_rules! cases {
    ($($name:ident,)+) => {
        /// Every case.
        pub const CASES: &[Case] = &[$(Case { name: stringify!($name), run: cases::$name },)+];

        #[cfg(test)]
        cases!(@tests flow, Flow, Ideal, $($name)+);
        #[cfg(test)]
        cases!(@tests flow_with_tcp, Flow, Tcp, $($name)+);
        #[cfg(test)]
        cases!(@tests packet, Packet, Ideal, $($name)+);
    };
    (@tests $module:ident, $mode:ident, $fluid:ident, $($name:ident)+) => {
        mod $module {
            $(#[test]
            fn $name() {
                let case = super::CASES.iter().find(|case| case.name == stringify!($name)).unwrap();
                let rig = super::rig::Rig::open(super::Mode::$mode, super::NetworkKind::Kernel, super::Fluid::$fluid);
                rig.and_then(case.run).unwrap_or_else(|error| panic!("{error}"));
            })+
        }
    };
}

cases![
    a_flow_takes_its_size_over_the_payload_rate,
    flows_of_any_size_end_once,
    a_prepared_flow_sends_nothing,
    flows_share_max_min,
    a_cap_holds_and_can_change,
    a_cap_leaves_the_rest_to_others,
    a_pause_holds_until_lifted,
    a_flow_recovers_from_a_tiny_cap,
    classes_are_strict_and_can_change,
    capacity_changes_one_direction,
    a_failed_link_carries_nothing_until_mended,
    a_stop_reports_and_frees_the_link,
    a_halt_ends_all_sending,
    a_reroute_leaves_a_failed_path,
    ids_are_reused_at_once,
    datagrams_do_not_back_off,
    counters_count_the_wire,
];
