//! The tests that need namespaces. They run in real time, so one at a time, and assert wide bounds.
//!
//! To add a file of tests: end it with `tests![...]`, and name it in `modules!` below.

#[cfg(target_os = "linux")]
#[macro_use]
mod trials;
#[cfg(target_os = "linux")]
pub mod harness;
#[cfg(target_os = "linux")]
#[path = "../cli/markdown.rs"]
pub mod markdown;
#[cfg(target_os = "linux")]
#[path = "../cli/support.rs"]
pub mod support;

#[cfg(target_os = "linux")]
fn main() {
    rackem::serve_if_worker();
    let mut arguments = libtest_mimic::Arguments::from_args();
    arguments.test_threads = Some(1);
    let refusal = harness::refusal();
    if let Some(reason) = &refusal {
        eprintln!("skipping the testbed's tests: {reason}");
    }
    let trials =
        trials().into_iter().map(|trial| if refusal.is_some() { trial.with_ignored_flag(true) } else { trial });
    libtest_mimic::run(&arguments, trials.collect()).exit();
}

#[cfg(not(target_os = "linux"))]
fn main() {}

macro_rules! modules {
    ($($module:ident),+ $(,)?) => {
        $(#[cfg(target_os = "linux")] mod $module;)+

        #[cfg(target_os = "linux")]
        fn trials() -> Vec<libtest_mimic::Trial> {
            [$($module::trials()),+].into_iter().flatten().collect()
        }
    };
}

modules![
    conformance,
    runs,
    collectives,
    cleanup,
    faults,
    fidelity,
    emulated,
    lab,
    lab_scenarios,
    programs,
    tasks,
    vms,
    containers,
    tutorials
];
