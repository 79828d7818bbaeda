//! A validation for the terminal, and as files.

use std::fmt;

use super::agreement::{Errors, LinkThroughput};
use super::{Script, Take, Validation};
use crate::engine::Cell;
use crate::model::{Bytes, Rate, Result};
use crate::results::folder::Folder;
use crate::results::sheet::Sheet;
use crate::results::terminal::{self, count, percent, seconds};

const MOST_NAMED: usize = 10;

impl Validation {
    pub fn write(&self, folder: Folder, script: &Script, takes: &[Take]) -> Result<()> {
        self.write_flows(&folder, script, takes)?;
        let mut links =
            Sheet::create(&folder.place("validation-links.csv"), &["mode", "from", "to", "time_s", "throughput_bps"])?;
        for take in takes {
            let mode = take.summary.mode.to_string();
            for ((from, to), series) in &take.throughput {
                series.iter().try_for_each(|&(time, rate)| {
                    links.row(&[Cell::Text(&mode), Cell::Text(from), Cell::Text(to), time.into(), rate.into()])
                })?;
            }
        }
        links.close()?;
        folder.write("scenario.toml", script.scenario.to_toml()?)?;
        folder.write_json("validation.json", self)?;
        folder.commit()
    }

    fn write_flows(&self, folder: &Folder, script: &Script, takes: &[Take]) -> Result<()> {
        let modes = takes.iter().map(|take| (format!("{}_s", take.summary.mode), &take.times));
        let sides: Vec<_> =
            modes.chain(self.measured.iter().map(|measured| ("measured_s".into(), &measured.times))).collect();
        let columns = ["id", "coflow", "src", "dst", "bytes", "start_s"]
            .into_iter()
            .chain(sides.iter().map(|(name, _)| name.as_str()));
        let mut sheet = Sheet::create(&folder.place("validation-flows.csv"), &columns.collect::<Vec<_>>())?;
        for (position, flow) in script.flows.iter().enumerate() {
            let [src, dst] = flow.host_names(script.scenario.topology()).map(Cell::from);
            let known = [flow.id.into(), Cell::Text(&flow.coflow), src, dst, flow.size.into(), flow.start.into()];
            sheet.row(
                &known.into_iter().chain(sides.iter().map(|(_, times)| times[position].into())).collect::<Vec<_>>(),
            )?;
        }
        sheet.close()
    }

    fn error_table(&self) -> String {
        let row = |mode: &str, what: String, errors: &Errors| {
            let shares = [errors.median_error, errors.p95_error, errors.max_error]
                .map(|error| error.map_or("-".into(), |error| format!("{:.2}%", error * 100.0)));
            [mode.to_owned(), what, count(errors.count as u64)]
                .into_iter()
                .chain(shares)
                .chain([signed(errors.bias)])
                .collect()
        };
        let rows = self.modes.iter().flat_map(|(mode, agreement)| {
            let sizes = agreement.by_size.iter().filter(|_| agreement.by_size.len() > 1);
            let sizes = sizes.map(|class| {
                row("", format!("  {}", terminal::size_range(class.from_bytes, class.below_bytes)), &class.errors)
            });
            let coflows = (agreement.coflows.count != agreement.flows.count)
                .then(|| row("", "coflows".into(), &agreement.coflows));
            [row(mode, "flows".into(), &agreement.flows)].into_iter().chain(sizes).chain(coflows)
        });
        terminal::table(&["mode", "error of", "count", "median", "95%", "largest", "bias"], 2, rows)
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
            lines.push(format!("In {mode} mode the last flow's end is off by {}.", signed(agreement.last_end_error)));
            lines.extend(
                (agreement.unfinished > 0)
                    .then(|| format!("In {mode} mode {} flows did not finish.", agreement.unfinished)),
            );
            let reasons = agreement.fidelity.iter().flat_map(|fidelity| &fidelity.reasons);
            lines.extend(reasons.map(|reason| format!("Fidelity is NOT ok: {reason}")));
        }
        lines.extend(self.skipped.iter().map(|(mode, reason)| format!("Skipped {mode} mode: {reason}")));
        if let Some(measured) = &self.measured {
            lines.push(format!("Measured: {} of {} flows.", measured.matched, self.flow_count));
            lines.extend(named("rows match no flow; lines", &measured.unmatched_lines));
            lines.extend(named("flows have no measured time; ids", &measured.unmeasured_flows));
        }
        lines
    }
}

impl fmt::Display for Validation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reference = if self.measured.is_some() { "the measured times" } else { "flow mode" };
        writeln!(f, "Completion times of the same {} flows, against {reference}.\n", count(self.flow_count as u64))?;
        writeln!(f, "{}\n\n{}\n", self.error_table(), self.worst_table())?;
        self.links.iter().try_for_each(|link| writeln!(f, "{}", sparklines(link)))?;
        self.remarks().iter().try_for_each(|line| writeln!(f, "{line}"))
    }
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
