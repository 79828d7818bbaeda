//! The testbed keeps the promises that every fabric makes.

use libtest_mimic::Trial;
use rackem::Mode;
use rackem::conformance::CASES;

pub fn trials() -> Vec<Trial> {
    CASES
        .iter()
        .map(|case| Trial::test(format!("conformance::{}", case.name), || Ok(case.check(Mode::Testbed)?)))
        .collect()
}
