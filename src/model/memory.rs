//! How much memory this process can have.

use std::sync::LazyLock;

use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use super::Bytes;

/// The machine's memory and swap, or less where a control group or `ulimit` says so.
pub static LIMIT: LazyLock<Bytes> = LazyLock::new(|| {
    let system = System::new_with_specifics(RefreshKind::nothing().with_memory(MemoryRefreshKind::everything())).ok();
    let of_machine = system.as_ref().map(|system| system.total_memory() + system.total_swap()).filter(|&size| size > 0);
    let of_group =
        system.and_then(|system| system.cgroup_limits()).map(|limits| limits.total_memory + limits.free_swap);
    Bytes::new([of_machine, of_group, of_process()].into_iter().flatten().min().unwrap_or(u64::MAX))
});

#[cfg(target_os = "linux")]
fn of_process() -> Option<u64> {
    use nix::sys::resource::{Resource, getrlimit};
    let least = [Resource::RLIMIT_AS, Resource::RLIMIT_DATA].into_iter().filter_map(|it| getrlimit(it).ok()).min()?;
    // These count what is reserved and never touched, too.
    Some(least.0 / 4 * 3)
}

#[cfg(not(target_os = "linux"))]
fn of_process() -> Option<u64> {
    None
}
