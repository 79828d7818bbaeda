//! The testbed keeps the promises that every fabric makes, on either network.

use libtest_mimic::Trial;
use rackem::Mode;
use rackem::conformance::{CASES, Case};

pub fn trials() -> Vec<Trial> {
    let both = |case: &'static Case| {
        [
            Trial::test(format!("conformance::kernel::{}", case.name), || Ok(case.check(Mode::Testbed)?)),
            Trial::test(format!("conformance::emulated::{}", case.name), || Ok(case.check_emulated()?)),
        ]
    };
    CASES.iter().flat_map(both).collect()
}
