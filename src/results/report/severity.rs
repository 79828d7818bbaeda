//! Heat maps of how severely each resource of each host was loaded.

use super::Page;
use super::plot::{Axis, Ink, Mark, Plot, Point};
use super::stored::{Cells, Groups, Stored};
use crate::model::Result;
use crate::results::Summary;

/// In the order of a state's digits.
const RESOURCES: [(&str, &str); 4] = [("network", "Network"), ("memory", "Memory"), ("disk", "Disk"), ("cpu", "CPU")];
const MOST_ROWS: usize = 48;
const COLUMNS: usize = 120;

/// From when a host had which severities.
type Change = (f64, [u8; RESOURCES.len()]);

pub fn add(stored: &Stored, summary: &Summary, page: &mut Page) -> Result<()> {
    let mut hosts = Groups::<Vec<Change>>::default();
    stored.each_row("severities.csv", &["time_s", "host", "state"], |row| {
        let state = row.get("state")?;
        let digits = <[u8; RESOURCES.len()]>::try_from(state.text().as_bytes()).ok();
        let digits = digits.filter(|digits| digits.iter().all(|digit| (b'0'..=b'4').contains(digit)));
        let digits = digits.ok_or_else(|| state.error("is not four digits from 0 to 4"))?;
        hosts.of(row.name("host")?).push((row.number("time_s")?, digits.map(|digit| digit - b'0')));
        Ok(())
    })?;
    let together = hosts.list.len().div_ceil(MOST_ROWS).max(1);
    let merged = if together > 1 { format!(" A row stands for {together} hosts.") } else { String::new() };
    let rows: Vec<_> = hosts.list.chunks(together).collect();
    for (resource, (name, title)) in RESOURCES.into_iter().enumerate() {
        let grid: Vec<_> = rows.iter().map(|hosts| worst(hosts, resource, summary.elapsed_s)).collect();
        if grid.iter().flatten().all(|&level| level == 0) {
            continue;
        }
        let names = rows.iter().map(|hosts| hosts[0].0.clone()).collect();
        let mut plot = Plot::new(Axis::time(), Axis::rows("Host", names)).with_legend_title("Severity");
        for level in 0..Ink::LEVELS {
            plot.add(level.to_string(), Ink::level(level), Mark::Boxes(cells(&grid, level, summary.elapsed_s)));
        }
        let caption = format!("The worst severity in each cell; 3 and 4 are bottlenecks.{merged}");
        page.plot(&format!("severity-{name}"), &format!("{title} severity"), caption, &plot)?;
    }
    Ok(())
}

/// The highest severity that any of `hosts` had in each column of time.
fn worst(hosts: &[(String, Vec<Change>)], resource: usize, end: f64) -> [u8; COLUMNS] {
    let mut levels = [0; COLUMNS];
    let column = |time: f64| time / end * COLUMNS as f64;
    for (_, changes) in hosts {
        let untils = changes.iter().skip(1).map(|change| change.0).chain([end]);
        for (&(from, state), until) in changes.iter().zip(untils) {
            let held = levels.iter_mut().take(column(until).ceil() as usize).skip(column(from) as usize);
            held.for_each(|level| *level = state[resource].max(*level));
        }
    }
    levels
}

/// A box for each stretch of a row that is at `level`.
fn cells(grid: &[[u8; COLUMNS]], level: usize, end: f64) -> Vec<[Point; 2]> {
    let time = |column: usize| column as f64 / COLUMNS as f64 * end;
    let mut boxes = Vec::new();
    for (row, levels) in grid.iter().enumerate() {
        let mut start = 0;
        for stretch in levels.chunk_by(u8::eq) {
            if usize::from(stretch[0]) == level {
                boxes.push([(time(start), row as f64 - 0.5), (time(start + stretch.len()), row as f64 + 0.5)]);
            }
            start += stretch.len();
        }
    }
    boxes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_severity_holds_until_it_changes_and_a_short_one_is_seen() {
        let changes = vec![(0.0, [0; 4]), (10.2, [0, 4, 0, 0]), (10.3, [0; 4]), (60.0, [0, 2, 0, 0])];
        let levels = worst(&[("h0".into(), changes)], 1, COLUMNS as f64);
        assert_eq!([9, 10, 11, 59, 60, 119].map(|column| levels[column]), [0, 4, 0, 0, 2, 2]);
    }
}
