//! Results as short tables for people.

use std::fmt;

use comfy_table::{CellAlignment, presets};

use super::collector::SHAPES;
use super::{Summary, Times};
pub use crate::model::text::percent;
use crate::model::{Bytes, Time};

/// A table whose first `labels` columns are set left and the rest right.
pub fn table<S: ToString>(header: &[S], labels: usize, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(presets::NOTHING).set_header(header.iter().map(S::to_string)).add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((if index == 0 { 0 } else { 2 }, 0));
        column.set_cell_alignment(if index < labels { CellAlignment::Left } else { CellAlignment::Right });
    }
    table.trim_fmt()
}

/// Seconds in the unit that suits them, or a dash.
pub fn seconds(secs: impl Into<Option<f64>>) -> String {
    secs.into().map_or("-".into(), |secs| format!("{:.4}", Time::from_secs_f64(secs)))
}

/// `1234567` as `1,234,567`.
pub fn count(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// A range of sizes: `10 kB to 100 kB`.
pub fn size_range(from: u64, below: Option<u64>) -> String {
    match (Bytes::new(from), below.map(Bytes::new)) {
        (Bytes::ZERO, Some(below)) => format!("under {below:.3}"),
        (from, Some(below)) => format!("{from:.3} to {below:.3}"),
        (from, None) => format!("{from:.3} and more"),
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dilated = self.dilation.filter(|&factor| factor > 1.0).map(|factor| format!(", dilated {factor} times"));
        let ending = dilated.unwrap_or_default() + if self.complete { "" } else { " (interrupted)" };
        let (elapsed, wall) = (seconds(self.elapsed_s), Time::from_secs_f64(self.wall_s));
        writeln!(f, "{} mode, seed {}: {elapsed} of scenario time in {wall:.3}{ending}\n", self.mode, self.seed)?;
        writeln!(f, "{}", table(&["", "finished", "mean", "median", "95%", "99%", "longest"], 1, self.time_rows()))?;
        for breakdown in [self.shape_table(), self.slowdown_table()].into_iter().flatten() {
            writeln!(f, "\n{breakdown}")?;
        }
        writeln!(f)?;
        self.remarks().iter().try_for_each(|line| writeln!(f, "{line}"))
    }
}

impl Summary {
    fn time_rows(&self) -> Vec<Vec<String>> {
        let mut rows = distinct_rows("", [&self.flows, &self.coflows.times, &self.jobs]);
        if self.workloads.len() > 1 {
            for (name, part) in &self.workloads {
                rows.extend(distinct_rows(&format!("  {name}: "), [&part.flows, &part.coflows.times, &part.jobs]));
            }
        }
        rows
    }

    fn has_coflows(&self) -> bool {
        self.coflows.times.count != self.flows.count
    }

    fn shape_table(&self) -> Option<String> {
        let classes = SHAPES.iter().filter_map(|&name| Some((name, self.coflows.by_shape.get(name)?)));
        let rows = classes.filter(|(_, class)| class.count > 0).map(|(name, class)| {
            let size = format!("{:.3}", Bytes::new(class.bytes));
            vec![name.replace('_', ", "), count(class.count), size, seconds(class.mean_s), seconds(class.bound_mean_s)]
        });
        let rows: Vec<_> = rows.collect();
        (self.has_coflows() && rows.len() > 1)
            .then(|| table(&["coflows by shape", "count", "bytes", "mean", "alone"], 1, rows))
    }

    fn slowdown_table(&self) -> Option<String> {
        let rows = self.slowdown.iter().map(|class| {
            let ratios = [class.mean, class.p50, class.p95, class.p99].map(|ratio| format!("{ratio:.2}"));
            [size_range(class.from_bytes, class.below_bytes), count(class.count)].into_iter().chain(ratios).collect()
        });
        let header = ["slowdown by size", "flows", "mean", "median", "95%", "99%"];
        (!self.has_coflows() && self.slowdown.len() > 1).then(|| table(&header, 1, rows))
    }

    fn remarks(&self) -> Vec<String> {
        let mut lines = Vec::new();
        // VMs that move can beat the bound of the hosts where they started.
        let holds =
            |bound: &f64| self.has_coflows() && self.coflows.times.mean_s.is_some_and(|mean| *bound <= mean * 1.001);
        if let Some(bound) = self.coflows.bound_mean_s.filter(holds) {
            lines.push(format!("Alone on the network, the coflows would take a mean of {}.", seconds(bound)));
        }
        if let Some(link) = &self.busiest_link {
            lines.push(format!("Busiest link: {link}, {} used.", percent(self.busiest_utilization)));
        }
        if let Some(packets) = &self.packets {
            let counts =
                [packets.delivered, packets.hops, packets.drops, packets.marks, packets.retransmits, packets.timeouts];
            let [delivered, hops, drops, marks, retransmits, timeouts] = counts.map(count);
            let rarer = [(packets.pauses, "pauses"), (packets.trims, "trims"), (packets.reordered, "reordered")];
            let rarer = rarer.into_iter().filter(|&(number, _)| number > 0);
            let rarer: String = rarer.map(|(number, name)| format!(", {} {name}", count(number))).collect();
            lines.push(format!(
                "Packets: {delivered} delivered, {hops} hops, {drops} drops, {marks} marks, {retransmits} retransmits, {timeouts} timeouts{rarer}."
            ));
        }
        lines.extend(self.section_texts.iter().cloned());
        match &self.fidelity {
            Some(fidelity) if fidelity.ok => lines.push("Fidelity: ok, the machine kept up.".into()),
            Some(fidelity) => {
                lines.extend(fidelity.reasons.iter().map(|reason| format!("Fidelity is NOT ok: {reason}")))
            }
            None => {}
        }
        lines.extend(self.approximations.iter().map(|note| format!("Approximated: {note}")));
        lines
    }
}

/// Flows, coflows and jobs, without a row that only repeats the one above.
fn distinct_rows(prefix: &str, levels: [&Times; 3]) -> Vec<Vec<String>> {
    let mut levels: Vec<(&str, &Times)> = ["flows", "coflows", "jobs"].into_iter().zip(levels).collect();
    levels.dedup_by_key(|(_, times)| (times.count, times.p50_s, times.max_s));
    let rows = levels.into_iter().filter(|(_, times)| times.count > 0).map(|(name, times)| {
        let finished = format!("{} of {}", count(times.finished), count(times.count));
        let statistics = [times.mean_s, times.p50_s, times.p95_s, times.p99_s, times.max_s].map(seconds);
        [format!("{prefix}{name}"), finished].into_iter().chain(statistics).collect()
    });
    rows.collect()
}
