//! What each program's process group uses of the processors, the memory and the disks.

use std::collections::BTreeMap;
use std::fs;
use std::time::Instant;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::unistd::Pid;
use procfs_core::FromRead;
use procfs_core::process::{Io, Stat, Status};
use serde::{Deserialize, Serialize};

/// Linux counts processor time for programs in these, whatever its own tick is.
const TICKS_PER_SECOND: f64 = 100.0;
const BLOCK: f64 = 512.0;

/// One program's use since the last reading.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Usage {
    pub program: usize,
    pub host: usize,
    pub cores: f64,
    /// What is resident now.
    pub memory_bytes: u64,
    /// Read and written.
    pub disk_bytes_per_second: f64,
}

#[derive(Clone, Copy, Default)]
struct Totals {
    cpu_seconds: f64,
    disk_bytes: f64,
    memory_bytes: u64,
}

struct Account {
    program: usize,
    host: usize,
    reported: Totals,
    /// Known once it has ended.
    in_the_end: Option<Totals>,
}

pub struct Accounts {
    /// By process group.
    accounts: BTreeMap<i32, Account>,
    /// Of all the children that have been waited for.
    buried: Totals,
    last_reading: Instant,
}

impl Accounts {
    pub fn new() -> Self {
        Self { accounts: BTreeMap::new(), buried: Totals::default(), last_reading: Instant::now() }
    }

    pub fn open(&mut self, group: Pid, program: usize, host: usize) {
        self.accounts.insert(group.as_raw(), Account { program, host, reported: Totals::default(), in_the_end: None });
    }

    /// To be called for each child that has been waited for. The kernel has then added its totals to this process's.
    pub fn bury(&mut self, child: Pid) {
        let Ok(all) = getrusage(UsageWho::RUSAGE_CHILDREN) else { return };
        let cpu_seconds = (all.user_time() + all.system_time()).num_microseconds() as f64 / 1e6;
        let disk_bytes = (all.block_reads() + all.block_writes()) as f64 * BLOCK;
        let before = std::mem::replace(&mut self.buried, Totals { cpu_seconds, disk_bytes, memory_bytes: 0 });
        if let Some(account) = self.accounts.get_mut(&child.as_raw()) {
            let (cpu_seconds, disk_bytes) = (cpu_seconds - before.cpu_seconds, disk_bytes - before.disk_bytes);
            account.in_the_end = Some(Totals { cpu_seconds, disk_bytes, memory_bytes: 0 });
        }
    }

    pub fn read(&mut self) -> Vec<Usage> {
        let (living, now) = (living_groups(), Instant::now());
        let seconds = (now - std::mem::replace(&mut self.last_reading, now)).as_secs_f64();
        let usage = |(group, account): (&i32, &mut Account)| {
            let totals = account.in_the_end.or(living.get(group).copied()).unwrap_or(account.reported);
            let before = std::mem::replace(&mut account.reported, totals);
            Usage {
                program: account.program,
                host: account.host,
                cores: (totals.cpu_seconds - before.cpu_seconds).max(0.0) / seconds,
                memory_bytes: totals.memory_bytes,
                disk_bytes_per_second: (totals.disk_bytes - before.disk_bytes).max(0.0) / seconds,
            }
        };
        let usages = self.accounts.iter_mut().map(usage).collect();
        self.accounts.retain(|_, account| account.in_the_end.is_none());
        usages
    }
}

/// A process's counts include those of the children that it has waited for. Any may end while it is being read.
fn living_groups() -> BTreeMap<i32, Totals> {
    let mut groups = BTreeMap::<i32, Totals>::new();
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    for folder in
        entries.filter(|entry| entry.file_name().to_string_lossy().parse::<u32>().is_ok()).map(|entry| entry.path())
    {
        let Ok(stat) = Stat::from_file(folder.join("stat")) else { continue };
        let totals = groups.entry(stat.pgrp).or_default();
        totals.cpu_seconds +=
            ((stat.utime + stat.stime) as f64 + (stat.cutime + stat.cstime) as f64) / TICKS_PER_SECOND;
        totals.disk_bytes += Io::from_file(folder.join("io")).map_or(0, |io| io.read_bytes + io.write_bytes) as f64;
        totals.memory_bytes +=
            Status::from_file(folder.join("status")).ok().and_then(|status| status.vmrss).unwrap_or(0) * 1024;
    }
    groups
}
