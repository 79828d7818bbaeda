//! A validation for the terminal.

use std::fmt;

use super::Validation;
use super::agreement::LinkThroughput;
use super::errors::{Comparison, Errors};
use super::fit::Fit;
use crate::model::{Bytes, Rate};
use crate::results::terminal::{self, count, percent, seconds, size_range};

const MOST_NAMED: usize = 10;

impl Validation {
    fn noise(&self) -> Option<&Comparison> {
        self.noise_floor.as_ref().map(|noise| &noise.errors)
    }

    fn error_table(&self) -> String {
        let row = |mode: &str, what: String, errors: &Errors, floor: Option<&Errors>| {
            let [median, p95, max, bias] = errors.figures();
            let [median, p95, max] =
                [median, p95, max].map(|error| error.map_or("-".into(), |error| format!("{:.2}%", error * 100.0)));
            let cells = beside([median, p95, max, signed(bias)], floor.map(Errors::figures));
            [mode.to_owned(), what, count(errors.count as u64)].into_iter().chain(cells).collect()
        };
        let noise = self.noise();
        let rows = self.modes.iter().flat_map(|(mode, agreement)| {
            let Comparison { flows, coflows, by_size, .. } = &agreement.errors;
            let sizes = by_size.iter().filter(|_| by_size.len() > 1).map(move |class| {
                let floor = noise.and_then(|noise| noise.class(class.from_bytes)).map(|class| &class.errors);
                row("", format!("  {}", size_range(class.from_bytes, class.below_bytes)), &class.errors, floor)
            });
            let coflows = (coflows.count != flows.count)
                .then(|| row("", "coflows".into(), coflows, noise.map(|noise| &noise.coflows)));
            [row(mode, "flows".into(), flows, noise.map(|noise| &noise.flows))].into_iter().chain(sizes).chain(coflows)
        });
        terminal::table(&["mode", "error of", "count", "median", "95%", "largest", "bias"], 2, rows)
    }

    /// Results of the first release have none.
    fn distribution_table(&self) -> Option<String> {
        let rows = self.modes.iter().flat_map(|(mode, agreement)| {
            let classes = agreement.errors.by_size.iter().filter(|class| class.mean_error.is_some());
            classes.enumerate().map(move |(index, class)| {
                let floor = self.noise().and_then(|noise| noise.class(class.from_bytes));
                let cells = beside(class.statistics().map(signed), floor.map(|floor| floor.statistics()));
                let mode = if index == 0 { mode.clone() } else { String::new() };
                [mode, size_range(class.from_bytes, class.below_bytes)].into_iter().chain(cells).collect()
            })
        });
        let rows: Vec<Vec<String>> = rows.collect();
        let header = ["mode", "distribution of", "mean", "median", "90%", "99%"];
        (!rows.is_empty()).then(|| terminal::table(&header, 2, rows))
    }

    fn worst_table(&self) -> String {
        let rows = self.modes.iter().flat_map(|(mode, agreement)| {
            agreement.worst.iter().take(3).map(move |worst| {
                let flow = format!("{} ({} to {}, {:.3})", worst.id, worst.src, worst.dst, Bytes::new(worst.bytes));
                vec![mode.clone(), flow, seconds(worst.reference_s), seconds(worst.fct_s), signed(Some(worst.error))]
            })
        });
        terminal::table(&["worst in", "flow", &self.reference, "this mode", "error"], 2, rows)
    }

    fn remarks(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (mode, agreement) in &self.modes {
            let [off] = beside([signed(agreement.errors.last_end_error)], self.noise().map(|it| [it.last_end_error]));
            lines.push(format!("In {mode} mode the last flow's end is off by {off}."));
            lines.extend(
                (agreement.unfinished > 0)
                    .then(|| format!("In {mode} mode {} flows did not finish.", agreement.unfinished)),
            );
        }
        let fidelities = self.modes.values().flat_map(|agreement| &agreement.fidelity).chain(&self.reference_fidelity);
        let reasons = fidelities.flat_map(|fidelity| &fidelity.reasons);
        lines.extend(reasons.map(|reason| format!("Fidelity is NOT ok: {reason}")));
        lines.extend(self.skipped.iter().map(|(mode, reason)| format!("Skipped {mode} mode: {reason}")));
        if let Some(measured) = &self.measured {
            lines.push(format!("Measured: {} of {} flows.", measured.matched, self.flow_count));
            lines.extend(named("rows match no flow; lines", &measured.unmatched_lines));
            lines.extend(named("measurements match no flow:", &measured.unmatched));
            lines.extend(named("flows have no measured time; ids", &measured.unmeasured_flows));
            lines.extend(measured.notes.iter().map(|note| format!("Note: {note}")));
        }
        lines.extend(self.modes.values().flat_map(|agreement| agreement.verdict.clone()));
        lines
    }
}

impl fmt::Display for Validation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reference = match &self.measured {
            Some(_) => "the measured times".into(),
            None => format!("{} mode", self.reference),
        };
        self.fit.iter().try_for_each(|fit| writeln!(f, "{fit}"))?;
        let compared = self.fit.as_ref().map_or(self.flow_count, |fit| fit.after.flows.count);
        writeln!(f, "Completion times of the same {} flows, against {reference}.", count(compared as u64))?;
        if let Some(noise) = &self.noise_floor {
            let runs = noise.runs;
            writeln!(f, "In brackets is the noise floor: the most that one of {runs} testbed runs is off the others.")?;
        }
        let tables = [Some(self.error_table()), self.distribution_table(), Some(self.worst_table())];
        tables.iter().flatten().try_for_each(|table| writeln!(f, "\n{table}"))?;
        writeln!(f)?;
        self.links.iter().try_for_each(|link| writeln!(f, "{}", sparklines(link)))?;
        self.remarks().iter().try_for_each(|line| writeln!(f, "{line}"))
    }
}

impl fmt::Display for Fit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mode, flows) = (self.mode, count(self.fitted_flows as u64));
        writeln!(f, "Fitted in {mode} mode to the first {flows} measured flows, in {} runs.\n", self.runs)?;
        let settings = self.settings.iter().map(|(key, fitted)| {
            vec![
                key.clone(),
                fitted.before.clone(),
                if fitted.matters { &fitted.after } else { "has no effect" }.into(),
            ]
        });
        let [before, after] = [&self.before, &self.after].map(|errors| errors.flows.figures().map(percent));
        let errors = [("median error on the rest", 0), ("95% error on the rest", 1), ("bias on the rest", 3)]
            .map(|(name, figure)| vec![name.into(), before[figure].clone(), after[figure].clone()]);
        writeln!(f, "{}\n", terminal::table(&["", "before", "after"], 1, settings.chain(errors)))?;
        writeln!(f, "All that follows is of the fitted scenario, on the rest of the measured flows.")
    }
}

/// Each cell with its noise floor, if there is one.
fn beside<const N: usize>(mut cells: [String; N], floor: Option<[Option<f64>; N]>) -> [String; N] {
    cells
        .iter_mut()
        .zip(floor.into_iter().flatten())
        .for_each(|(cell, floor)| *cell += &format!(" ({})", percent(floor)));
    cells
}

fn signed(error: Option<f64>) -> String {
    format!("{}{}", if error.is_some_and(|error| error >= 0.0) { "+" } else { "" }, percent(error))
}

fn named(what: &str, items: &[impl ToString]) -> Option<String> {
    let first: Vec<String> = items.iter().take(MOST_NAMED).map(ToString::to_string).collect();
    let more = if items.len() > MOST_NAMED { ", ..." } else { "" };
    (!items.is_empty()).then(|| format!("{} {what} {}{more}.", items.len(), first.join(", ")))
}

/// One line for each mode, on the same axes.
fn sparklines(link: &LinkThroughput) -> String {
    const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    const WIDTH: usize = 50;
    let samples = link.throughput_bps.values().flatten();
    let (end, top) = samples.fold((0f64, 1f64), |(end, top), &(time, rate)| (end.max(time), top.max(rate)));
    let mut text = format!("{} over {}, up to {:.3}\n", link.link, seconds(end), Rate::from_bits_per_sec(top));
    for (mode, series) in &link.throughput_bps {
        let bars = (0..WIDTH).map(|column| {
            let time = (column as f64 + 0.5) / WIDTH as f64 * end;
            let rate = series.get(series.partition_point(|&(until, _)| until < time)).map_or(0.0, |&(_, rate)| rate);
            BARS[(rate / top * 8.0).round() as usize]
        });
        text += &format!("  {mode:<8}{}\n", bars.collect::<String>().trim_end());
    }
    text
}
