//! The testbed's verdict on itself: did the scenario set the pace, or the machine?

use std::time::Duration;

use crate::testbed::{Description, Findings, LinkFindings, Punctuality};

use crate::fabric::{Fidelity, NetworkKind, Setup};
use crate::model::{LinkId, Time};
use crate::topology::Topology;

/// Less than this in all is a hiccup, however short the run.
const HICCUP: Duration = Duration::from_millis(30);

/// How far the engine and its policies fell behind the clock.
#[derive(Default)]
pub struct Lag {
    behind: Duration,
    total: Duration,
}

impl Lag {
    const HARMLESS: Duration = Duration::from_millis(10);

    /// The orders for one instant left `delay` after it, and the run then moved on by `step`.
    pub fn record(&mut self, delay: Duration, step: Duration) {
        self.behind += delay.saturating_sub(Self::HARMLESS).min(step);
        self.total += step;
    }
}

/// `part` as a percentage of `whole`, if it is over `limit` percent.
fn excess(part: Duration, whole: Duration, limit: f64) -> Option<f64> {
    let percent = (100.0 * part.as_secs_f64() / whole.as_secs_f64()).min(100.0);
    (part > HICCUP && percent > limit).then_some(percent)
}

pub fn judge(findings: &Findings, lag: &Lag, setup: &Setup) -> Fidelity {
    let mean_wait = findings.unready.div_f64(findings.started.max(1) as f64);
    let reasons = [
        excess(findings.overworked, findings.active, 15.0).map(|percent| {
            format!("the CPU that drives the sockets could do no more for {percent:.0}% of the time that flows ran")
        }),
        excess(findings.late, findings.active, 3.0).map(|percent| {
            format!("timers were late, leaving sockets unserved for {percent:.0}% of the time that flows ran")
        }),
        slow_link(&findings.links, &setup.topology),
        excess(lag.behind, lag.total, 5.0)
            .map(|percent| format!("the engine and its policies were behind the clock for {percent:.0}% of the run")),
        (findings.unready > HICCUP && mean_wait > Duration::from_millis(5))
            .then(|| format!("flows waited {} ms on average for their connections", mean_wait.as_millis())),
        (findings.capture_missed > 0)
            .then(|| format!("{} packets went by too fast to be recorded", findings.capture_missed)),
    ];
    let mut reasons: Vec<String> = reasons.into_iter().flatten().collect();
    reasons.extend(unpunctual(&findings.punctuality, setup.testbed.network == NetworkKind::Emulated));
    // Busy CPUs explain harm, but other programs can keep them busy and do none.
    let saturated = excess(findings.saturated, findings.active, 25.0).filter(|_| !reasons.is_empty());
    reasons.extend(saturated.map(|percent| format!("every CPU was busy for {percent:.0}% of the time that flows ran")));
    Fidelity { ok: reasons.is_empty(), reasons }
}

/// The verdict on the thread that carries a lab's frames, since the lab came up; `None` if the kernel carries them all.
pub fn of_lab(lab: &Description) -> Option<Fidelity> {
    let reasons = unpunctual(&lab.punctuality, lab.plan.is_emulated());
    (lab.plan.is_emulated() || lab.punctuality.carried > 0).then_some(Fidelity { ok: reasons.is_empty(), reasons })
}

/// What is wrong with the times of the thread that holds frames. On an emulated network they are all the times there are.
fn unpunctual(kept: &Punctuality, is_emulated: bool) -> Vec<String> {
    const MEAN_LATENESS: Duration = Duration::from_micros(200);
    let task = if is_emulated { "forwards" } else { "delays" };
    let carried = kept.carried.max(1) as f64;
    let (percent, mean) = (100.0 * kept.late as f64 / carried, kept.lateness.div_f64(carried));
    let reasons = [
        (percent > 10.0)
            .then(|| format!("the thread that {task} packets held {percent:.0}% of them over 1 ms too long")),
        (is_emulated && mean > MEAN_LATENESS && kept.lateness > HICCUP)
            .then(|| format!("the thread that {task} packets was {:.3} late on average", Time::from(mean))),
        (kept.missed > 0).then(|| format!("the thread that {task} packets fell behind and lost {}", kept.missed)),
    ];
    reasons.into_iter().flatten().collect()
}

/// The link that fell furthest below its rate while it had a queue, if any fell far.
fn slow_link(links: &[LinkFindings], topology: &Topology) -> Option<String> {
    let shares = links.iter().enumerate().filter_map(|(index, link)| {
        let share = link.backlogged_sent / link.backlogged_allowed;
        (share < 0.97 && link.backlogged.mul_f64(1.0 - share) > HICCUP).then_some((share, index))
    });
    let (share, link) = shares.min_by(|a, b| a.0.total_cmp(&b.0))?;
    let name = topology.link_name(LinkId::new(link));
    Some(format!("{name} carried only {:.0}% of its rate while packets waited for it", share * 100.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn reasons(findings: Findings, lag: &Lag) -> String {
        let topology = crate::topology::from_toml("kind = 'switch'\nhosts = 2\nrate = '1Gbit/s'").unwrap();
        let fidelity =
            judge(&Findings { active: SECOND, ..findings }, lag, &Setup::new(topology.into(), Default::default(), 1));
        assert_eq!(fidelity.ok, fidelity.reasons.is_empty());
        fidelity.reasons.join("; ")
    }

    #[test]
    fn busy_cpus_are_blamed_only_when_harm_is_seen() {
        let busy = Findings { saturated: SECOND, ..Findings::default() };
        assert_eq!(reasons(busy.clone(), &Lag::default()), "");
        let text = reasons(Findings { late: SECOND / 5, ..busy }, &Lag::default());
        assert!(text.contains("unserved for 20%") && text.contains("every CPU was busy for 100%"), "{text}");
    }

    #[test]
    fn a_backlogged_link_below_its_rate_is_named() {
        let link = |sent| LinkFindings {
            backlogged: SECOND,
            backlogged_sent: sent,
            backlogged_allowed: 100.0,
            ..Default::default()
        };
        let judged = |sent| reasons(Findings { links: vec![link(sent)], ..Findings::default() }, &Lag::default());
        assert_eq!(judged(99.0), "");
        assert!(judged(80.0).starts_with("h0->") && judged(80.0).contains("only 80%"), "{}", judged(80.0));
    }

    #[test]
    fn the_forwarding_threads_lateness_counts() {
        let kept = |micros: u32, late| Punctuality { carried: 1000, late, lateness: SECOND / 1000 * micros, missed: 0 };
        assert!(unpunctual(&kept(50, 10), true).is_empty() && unpunctual(&kept(400, 10), false).is_empty());
        assert_eq!(unpunctual(&kept(400, 10), true), ["the thread that forwards packets was 400 us late on average"]);
        assert!(unpunctual(&kept(400, 200), false)[0].contains("held 20% of them"));
    }

    #[test]
    fn a_policy_that_overruns_its_turn_is_noticed() {
        let judged = |delay_ms| {
            let mut lag = Lag::default();
            (0..20).for_each(|_| lag.record(Duration::from_millis(delay_ms), Duration::from_millis(50)));
            reasons(Findings::default(), &lag)
        };
        assert_eq!(judged(2), "");
        assert!(judged(40).contains("behind the clock for 60%"), "{}", judged(40));
    }
}
