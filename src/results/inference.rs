//! What `rackem probe --infer` prints.

use std::fmt;

use serde::Serialize;

use super::terminal;
use crate::infer::links::snapshot::{Findings, Interval, Verdict};
use crate::model::{Mode, Rate};
use crate::policy::probe::paths::Survey;

/// The terminal shows every link of a network that has no more than this, and else only those that are slow.
const MOST_SHOWN: usize = 40;

#[derive(Serialize)]
pub struct Inference {
    /// `None` for the user's own measurements.
    mode: Option<Mode>,
    /// The narrowest for its nominal rate comes first.
    links: Vec<Link>,
    groups: Vec<Group>,
    unprobed: Vec<Ends>,
    probes: Vec<Probe>,
    notes: Vec<String>,
}

#[derive(Clone, Serialize)]
struct Ends {
    from: String,
    to: String,
}

#[derive(Clone, Copy, Serialize)]
struct Rates {
    bits_per_second: f64,
    interval: [f64; 2],
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Down,
    Congested,
    Suspect,
    Bounded,
    Clear,
}

#[derive(Serialize)]
struct Link {
    #[serde(flatten)]
    ends: Ends,
    status: Status,
    #[serde(flatten)]
    rates: Rates,
    nominal_bits_per_second: f64,
    probes: usize,
    /// A position in `groups`.
    group: Option<usize>,
}

/// Links of which at least one is congested, with the rate of the narrowest.
#[derive(Serialize)]
struct Group {
    links: Vec<Ends>,
    #[serde(flatten)]
    rates: Rates,
}

#[derive(Serialize)]
struct Probe {
    #[serde(flatten)]
    ends: Ends,
    /// Empty where the routers are not known.
    via: Vec<String>,
    bits_per_second: f64,
}

impl From<&[String; 2]> for Ends {
    fn from([from, to]: &[String; 2]) -> Self {
        Self { from: from.clone(), to: to.clone() }
    }
}

impl From<Interval> for Rates {
    fn from(Interval { rate, low, high }: Interval) -> Self {
        Self { bits_per_second: rate.round(), interval: [low.round(), high.round()] }
    }
}

impl Inference {
    /// `is_down` tells the links that routing avoids.
    pub fn new(mode: Option<Mode>, survey: Survey, findings: Findings, is_down: impl Fn(usize) -> bool) -> Self {
        let Survey { evidence, links: cables, ends, mut notes } = survey;
        let group = |members: &[usize], interval: Interval| Group {
            links: members.iter().flat_map(|&link| &cables[link]).map(Ends::from).collect(),
            rates: interval.into(),
        };
        let mut groups: Vec<Group> =
            findings.groups.iter().map(|(members, interval)| group(members, *interval)).collect();
        let (mut links, mut unprobed) = (Vec::new(), Vec::new());
        for (index, &(verdict, interval)) in findings.links.iter().enumerate() {
            let nominal = evidence.nominal(index);
            let (status, interval, group) = match verdict {
                Verdict::Unprobed if is_down(index) => {
                    (Status::Down, Interval { rate: 0.0, low: 0.0, high: 0.0 }, None)
                }
                Verdict::Unprobed => {
                    unprobed.extend(cables[index].iter().map(Ends::from));
                    continue;
                }
                Verdict::Congested if cables[index].len() > 1 => {
                    groups.push(group(&[index], interval));
                    (Status::Suspect, Interval { high: nominal, ..interval }, Some(groups.len() - 1))
                }
                Verdict::Congested => (Status::Congested, interval, None),
                Verdict::Suspect(group) => (Status::Suspect, interval, Some(group)),
                Verdict::Bounded => (Status::Bounded, interval, None),
                Verdict::Clear => (Status::Clear, interval, None),
            };
            let (rates, nominal_bits_per_second, probes) =
                (interval.into(), nominal.round(), evidence.crossing(index).len());
            links.extend(cables[index].iter().map(|ends| Link {
                ends: ends.into(),
                status,
                rates,
                nominal_bits_per_second,
                probes,
                group,
            }));
        }
        let share = |link: &Link| {
            if link.status < Status::Bounded { link.rates.bits_per_second / link.nominal_bits_per_second } else { 1.0 }
        };
        links.sort_by(|a, b| a.status.cmp(&b.status).then(share(a).total_cmp(&share(b))));
        notes.extend(findings.unexplained.iter().map(|&index| {
            let ([from, to], rate) = (&ends[index], in_words(evidence.measurements()[index].rate));
            format!("{from} to {to} reached only {rate}, though each of its links carried more on another path")
        }));
        let probes = evidence.measurements().iter().zip(&ends).map(|(measurement, ends)| {
            let is_known = measurement
                .path
                .windows(2)
                .all(|hop| matches!((&cables[hop[0]][..], &cables[hop[1]][..]), ([a], [b]) if a[1] == b[0]));
            let via = measurement.path.iter().skip(1).filter(|_| is_known).map(|&link| cables[link][0][0].clone());
            Probe { ends: ends.into(), via: via.collect(), bits_per_second: measurement.rate.round() }
        });
        Self { mode, links, groups, unprobed, probes: probes.collect(), notes }
    }
}

fn in_words(bits_per_second: f64) -> String {
    format!("{:.3}", Rate::from_bits_per_sec(bits_per_second))
}

impl fmt::Display for Ends {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}->{}", self.from, self.to)
    }
}

impl fmt::Display for Inference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let source = self.mode.map_or("measurements".into(), |mode| format!("probes in {mode} mode"));
        writeln!(
            f,
            "{} links, from {} {source}. Rates are payload, with 90% intervals.\n",
            self.links.len(),
            self.probes.len()
        )?;
        let shown: Vec<&Link> =
            self.links.iter().filter(|link| self.links.len() <= MOST_SHOWN || link.status < Status::Bounded).collect();
        let rows = shown.iter().map(|link| {
            let (Rates { bits_per_second, interval: [low, high] }, nominal) =
                (link.rates, link.nominal_bits_per_second);
            let status = ["down", "congested", "suspect", "bounded", "clear"][link.status as usize];
            let rates = [bits_per_second, low, high, nominal].map(in_words);
            [link.ends.to_string(), status.into()].into_iter().chain(rates).chain([link.probes.to_string()]).collect()
        });
        if !shown.is_empty() {
            writeln!(
                f,
                "{}\n",
                terminal::table(&["link", "status", "available", "low", "high", "nominal", "probes"], 2, rows)
            )?;
        }
        if self.links.iter().all(|link| link.status >= Status::Bounded) {
            writeln!(f, "No link was found to be congested.")?;
        } else if shown.len() < self.links.len() {
            writeln!(f, "The other {} links held no probe back; `--json` lists them.", self.links.len() - shown.len())?;
        }
        for Group { links, rates } in &self.groups {
            let names: Vec<String> = links.iter().map(Ends::to_string).collect();
            let rate = in_words(rates.bits_per_second);
            writeln!(f, "The probes cannot tell these apart, and the narrowest has {rate}: {}.", names.join(", "))?;
        }
        if !self.unprobed.is_empty() {
            writeln!(f, "No probe crossed {} of the links; `--json` lists them.", self.unprobed.len())?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "Note: {note}."))
    }
}
