//! Measured load over time, from a table with a column of times and one of values.

mod columns;
mod times;

use std::path::Path;

use rustc_hash::FxHashMap;

use self::columns::Columns;
use self::times::{Times, UNIX_TIMES};
use super::jobs::Resource;
use crate::model::settings::{require, require_positive};
use crate::model::statistics::{Sorted, mean};
use crate::model::text::date::DateOrder;
use crate::model::text::{Document, Field, Table, normal_heading};
use crate::model::{Result, Time};

/// Alibaba's samples are uneven and noisy, so they are averaged over this long.
const ALIBABA_STEP: Time = Time::from_secs(300);

/// How to read a file.
#[derive(Clone, Debug)]
pub struct Options {
    /// Which column of an Alibaba file.
    pub resource: Resource,
    /// Values are averaged over steps of this length; by default the usual time between rows.
    pub step: Option<Time>,
    /// The value that stands for a full resource; by default judged from the values.
    pub full_scale: Option<f64>,
    /// Earlier rows are left out. It counts from the first row where times are dates or Unix times, and else from 0.
    pub from: Time,
    /// The heading or the number of the column of values.
    pub column: Option<String>,
    /// What times count where they are numbers.
    pub time_unit: Option<Time>,
    pub date_order: Option<DateOrder>,
    /// Whether the user gives these as flags, and not as keys.
    pub are_flags: bool,
}

impl Options {
    pub fn check(&self) -> Result<()> {
        require(self.step != Some(Time::ZERO), &self.spell("step"), "must be above zero")?;
        require(self.time_unit != Some(Time::ZERO), &self.spell("time_unit"), "must be above zero")?;
        self.full_scale.map_or(Ok(()), |scale| require_positive(scale, &self.spell("full_scale")))
    }

    /// What the user calls the setting `key`.
    fn spell(&self, key: &str) -> String {
        if self.are_flags { format!("--{}", key.replace('_', "-")) } else { key.into() }
    }
}

#[derive(Clone, Debug)]
pub struct Series {
    /// The machine, or else the file's name.
    pub name: String,
    pub step: Time,
    /// The number of each step that has a value, rising, and that value as a share.
    pub points: Vec<(u64, f64)>,
    pub full_scale: f64,
    /// How many rows were left out because their value was missing or out of range.
    pub invalid: usize,
}

impl Series {
    /// How many times steps are missing.
    pub fn gaps(&self) -> usize {
        self.points.windows(2).filter(|pair| pair[1].0 - pair[0].0 > 1).count()
    }
}

/// Seconds and values, as they were written. A missing value is NaN.
#[derive(Clone)]
struct Samples {
    name: String,
    rows: Vec<(f64, f64)>,
}

/// What holds for all the samples of a file.
#[derive(Clone, Copy)]
struct Traits {
    are_percent: bool,
    has_coarse_times: bool,
}

/// The series of a file. What had to be assumed of its times goes to `notes`.
pub fn read(path: &Path, options: &Options, notes: &mut Vec<String>) -> Result<Vec<Series>> {
    let table = Table::of_any_columns(Document::read(path)?, columns::is_time_heading)?;
    let columns = Columns::find(&table, options)?;
    let heading = |position| table.headings().get(position).map_or("", String::as_str);
    let (mut names, mut values, mut reader) = (FxHashMap::default(), Vec::new(), times::Reader::default());
    let mut are_percent = says_percent(heading(columns.value));
    for row in table.rows() {
        let row = row?;
        let filled = |position: usize| row.get(&table.columns()[position]);
        reader.add(filled(columns.time)?, columns.clock.map(filled).transpose()?, options)?;
        let (name, count) = (columns.machine.map(filled).transpose()?.map_or("", Field::text), names.len());
        let (value, is_percent) = value(row.at(columns.value))?;
        values.push((*names.entry(name.to_owned()).or_insert(count), value));
        are_percent |= is_percent;
    }
    let Times { seconds, are_coarse, note } = reader.finish(heading(columns.time), table.document(), options)?;
    notes.extend(note.map(|note| table.document().remark(note)));
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut all = vec![Samples { name: file_name.into(), rows: Vec::new() }; names.len()];
    if columns.is_alibaba || all.len() > 1 {
        names.into_iter().for_each(|(name, position)| all[position].name = name);
    }
    values.into_iter().zip(seconds).for_each(|((position, value), time)| all[position].rows.push((time, value)));
    let mut options = options.clone();
    if columns.is_alibaba {
        (options.step, options.full_scale) = (options.step.or(Some(ALIBABA_STEP)), options.full_scale.or(Some(100.0)));
    }
    let traits = Traits { are_percent, has_coarse_times: are_coarse };
    Ok(all.into_iter().map(|samples| samples.resample(&options, traits)).collect())
}

fn says_percent(heading: &str) -> bool {
    heading.contains('%')
        || normal_heading(heading).split('_').any(|word| ["percent", "percentage", "pct"].contains(&word))
}

/// A value, and whether it has a percent sign.
fn value(field: Option<Field>) -> Result<(f64, bool)> {
    const MISSING: [&str; 9] = ["nan", "na", "n/a", "#n/a", "null", "none", "inf", "-inf", "-"];
    let present = field.filter(|field| !MISSING.iter().any(|word| field.text().eq_ignore_ascii_case(word)));
    present.map_or(Ok((f64::NAN, false)), Field::number_or_percent)
}

fn gaps(rising: impl Iterator<Item = f64> + Clone) -> impl Iterator<Item = f64> {
    rising.clone().zip(rising.skip(1)).map(|(earlier, later)| later - earlier).filter(|&gap| gap > 0.0)
}

/// The median time between rows.
fn usual_gap(rising: impl Iterator<Item = f64> + Clone) -> Option<f64> {
    gaps(rising).collect::<Sorted>().percentile_below(0.5)
}

impl Samples {
    fn resample(mut self, options: &Options, traits: Traits) -> Series {
        self.rows.sort_by(|a, b| a.0.total_cmp(&b.0));
        let zero = self.rows.first().map(|row| row.0).filter(|first| UNIX_TIMES.contains(first)).unwrap_or(0.0);
        self.rows.retain(|row| row.0 >= zero + options.from.secs());
        let full_scale = options.full_scale.unwrap_or_else(|| self.likely_full_scale(traits.are_percent));
        // Noise may lift a fraction a little above 1, whereas 101% is a mark for a missing value.
        let highest = if full_scale == 1.0 { 1.5 } else { full_scale };
        // Rows that keep their own pace lie in the middle of their steps, so that jitter cannot move them.
        let (step, origin) = match options.step {
            Some(step) => (step.secs(), 0.0),
            None => {
                let step = self.usual_step(traits.has_coarse_times);
                (step, self.rows.first().map_or(0.0, |row| row.0) - step / 2.0)
            }
        };
        let valid = self.rows.iter().filter(|row| (0.0..=highest).contains(&row.1));
        let stepped: Vec<(u64, f64)> =
            valid.map(|row| (((row.0 - origin) / step + 1e-9) as u64, (row.1 / full_scale).min(1.0))).collect();
        let mean = |rows: &[(u64, f64)]| (rows[0].0, rows.iter().map(|row| row.1).sum::<f64>() / rows.len() as f64);
        let points = stepped.chunk_by(|a, b| a.0 == b.0).map(mean).collect();
        Series {
            name: self.name,
            step: Time::from_secs_f64(step),
            points,
            full_scale,
            invalid: self.rows.len() - stepped.len(),
        }
    }

    /// Where times are rounded, five minutes come as 294 s or as 302 s, and only their mean keeps pace with the rows.
    fn usual_step(&self, is_coarse: bool) -> f64 {
        let times = || self.rows.iter().map(|row| row.0);
        let median = usual_gap(times()).unwrap_or(1.0);
        let near = gaps(times()).filter(|gap| is_coarse && (gap / median - 1.0).abs() < 0.4);
        mean(&Vec::from_iter(near)).map(f64::round).filter(|&step| step > 0.0).unwrap_or(median)
    }

    /// 1 for fractions, 100 for percentages, and else the highest value. A few marks such as 101 change nothing.
    fn likely_full_scale(&self, are_percent: bool) -> f64 {
        let values: Sorted =
            self.rows.iter().map(|row| row.1).filter(|&value| value >= 0.0 && value != 101.0).collect();
        match values.percentile_below(0.99).zip(values.max()) {
            Some((_, highest)) if highest <= 1.5 && !are_percent => 1.0,
            Some((usual, highest)) if usual > 100.0 || highest > 1000.0 => highest,
            _ => 100.0,
        }
    }
}
