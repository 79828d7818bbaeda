//! The least energy in which some hosts can do an amount of work, for each time allowed.
//!
//! Work is taken to be divisible and the network to be free, so no dispatcher can do better.

use super::Worker;
use crate::model::HostId;

#[derive(Clone, Copy, Debug)]
pub struct Machine {
    pub host: HostId,
    gflops: f64,
    /// What it draws when busy, beyond what it draws anyway.
    extra_watts: f64,
}

#[derive(Debug)]
pub struct Frontier {
    gflop: f64,
    /// The most efficient first.
    machines: Vec<Machine>,
    /// Of every host, whether it may work or not.
    idle_watts: f64,
}

impl Frontier {
    /// `None` unless there is work, and every host that `may_work` has a speed and a power.
    pub fn new(gflop: f64, hosts: &[Worker], may_work: impl Fn(&Worker) -> bool) -> Option<Self> {
        let machine = |host: &Worker| {
            Some(Machine { host: host.id, gflops: host.gflops?, extra_watts: host.busy_watts? - host.idle_watts })
        };
        let working = hosts.iter().filter(|host| host.slots > 0 && may_work(host));
        let mut machines = working.map(machine).collect::<Option<Vec<_>>>()?;
        machines.sort_by(|a, b| (a.extra_watts / a.gflops).total_cmp(&(b.extra_watts / b.gflops)));
        let idle_watts = hosts.iter().map(Worker::idle_watts).sum();
        (gflop > 0.0 && !machines.is_empty()).then_some(Self { gflop, machines, idle_watts })
    }

    pub fn machines(&self) -> &[Machine] {
        &self.machines
    }

    /// The seconds that all the machines together need: a slack of 1.
    pub fn fastest(&self) -> f64 {
        self.corners().last().unwrap_or_default()
    }

    /// The times at which the most efficient machine, the best two, and so on, just suffice. Between them the
    /// frontier is straight.
    pub fn corners(&self) -> impl Iterator<Item = f64> {
        self.machines.iter().scan(0.0, |gflops, machine| {
            *gflops += machine.gflops;
            Some(self.gflop / *gflops)
        })
    }

    /// The seconds and joules of the cheapest way to end within `allowed` seconds. Idle power can make it pay to
    /// end sooner.
    pub fn cheapest(&self, allowed: f64) -> (f64, f64) {
        let allowed = allowed.max(self.fastest());
        let mut best = (allowed, self.joules(allowed));
        // The frontier is convex, so the first corner that is no cheaper ends the search.
        for seconds in self.corners().filter(|&corner| corner < allowed * (1.0 - 1e-9)) {
            match self.joules(seconds) {
                joules if joules < best.1 * (1.0 - 1e-9) => best = (seconds, joules),
                _ => break,
            }
        }
        best
    }

    fn joules(&self, seconds: f64) -> f64 {
        let mut left = self.gflop;
        let extra = self.machines.iter().map(|machine| {
            let busy = seconds.min(left / machine.gflops);
            left = (left - busy * machine.gflops).max(0.0);
            busy * machine.extra_watts
        });
        extra.sum::<f64>() + self.idle_watts * seconds
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn three_reducers(idle_watts: f64) -> Frontier {
        let host = |(gflops, watts): (f64, f64)| Worker {
            slots: 1,
            gflops: Some(gflops),
            busy_watts: Some(watts + idle_watts),
            idle_watts,
            ..Worker::default()
        };
        Frontier::new(73_000.0, &[(2112.0, 715.87), (604.8, 118.13), (492.8, 47.83)].map(host), |_| true).unwrap()
    }

    #[test]
    fn fills_the_most_efficient_hosts_first() {
        let frontier = three_reducers(0.0);
        assert!((frontier.fastest() - 22.744).abs() < 1e-3);
        let joules = [1.5, 2.0, 4.0].map(|slack| frontier.cheapest(slack * frontier.fastest()).1.round());
        assert_eq!(joules, [17_713.0, 15_370.0, 9_853.0]);
    }

    #[test]
    fn high_idle_power_makes_the_fastest_way_the_cheapest() {
        let frontier = three_reducers(100.0);
        assert_eq!(frontier.cheapest(1000.0).0, frontier.fastest());
    }
}
