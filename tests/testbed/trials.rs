//! Tests that find out only when they are run whether this machine has what they need.

/// Whether a program that some tests use is installed.
pub fn is_installed(program: &str) -> bool {
    let path = format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap_or_default());
    std::env::split_paths(&path).any(|folder| folder.join(program).is_file())
}

/// Lists the tests of a file. Each is a function that panics to fail. One that is followed by `: ["iperf3"]` shows as
/// ignored unless those programs are installed, and one with `=> if CONDITION` unless that holds.
macro_rules! tests {
    ($($test:ident $(: $programs:expr)? $(=> if $condition:expr)?),+ $(,)?) => {
        pub fn trials() -> Vec<libtest_mimic::Trial> {
            let module = module_path!().trim_start_matches("testbed::");
            let trial = |name: &str, test: fn(), needs: &[bool]| {
                let run = move || {
                    test();
                    Ok(())
                };
                libtest_mimic::Trial::test(format!("{module}::{name}"), run).with_ignored_flag(needs.contains(&false))
            };
            vec![$(trial(
                stringify!($test),
                $test,
                &[$($programs.into_iter().all($crate::trials::is_installed),)? $($condition)?],
            )),+]
        }
    };
}
