//! Measured load over time: NAB files, Alibaba's machine usage, and plain `time,value` tables.

use std::path::Path;
use std::time::UNIX_EPOCH;

use rustc_hash::FxHashMap;

use super::jobs::Resource;
use crate::model::settings::{require, require_positive};
use crate::model::statistics::Sorted;
use crate::model::text::{Document, Field, Table};
use crate::model::{Result, Time};

const TIME: &str = "time|timestamp|time_s|time_stamp|t|date|datetime";
const VALUE: &str = "value";
const ALIBABA: [&str; 9] = ["machine", "time", "cpu", "memory", "mem_gps", "mkpi", "net_in", "net_out", "disk"];
/// Alibaba's samples are uneven and noisy, so they are averaged over this long.
const ALIBABA_STEP: Time = Time::from_secs(300);

/// How to read a file.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Which column of an Alibaba file.
    pub resource: Resource,
    /// Values are averaged over steps of this length; by default the usual time between rows.
    pub step: Option<Time>,
    /// The value that stands for a full resource; by default judged from the values.
    pub full_scale: Option<f64>,
    /// Earlier rows are left out. It counts from 0 where times are numbers, and from the first row where they are dates.
    pub from: Time,
}

impl Options {
    /// The keys are what the user calls the two settings.
    pub fn check(&self, step_key: &str, scale_key: &str) -> Result<()> {
        require(self.step != Some(Time::ZERO), step_key, "must be above zero")?;
        self.full_scale.map_or(Ok(()), |scale| require_positive(scale, scale_key))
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
struct Samples {
    name: String,
    rows: Vec<(f64, f64)>,
}

pub fn read(path: &Path, options: Options) -> Result<Vec<Series>> {
    let document = Document::read(path)?;
    let is_alibaba = document.text().lines().take(50).any(|line| line.trim_start_matches(['"', ' ']).starts_with("m_"));
    let (all, options) = if is_alibaba {
        let (step, full_scale) = (options.step.or(Some(ALIBABA_STEP)), options.full_scale.or(Some(100.0)));
        (machines(document, options.resource)?, Options { step, full_scale, ..options })
    } else {
        (vec![plain(document)?], options)
    };
    Ok(all.into_iter().map(|samples| samples.resample(options)).collect())
}

fn machines(document: Document, resource: Resource) -> Result<Vec<Samples>> {
    if resource == Resource::Network {
        return Err(document
            .error("Alibaba's network columns are counters, not loads")
            .with_help("use cpu, memory or disk"));
    }
    let table = Table::headerless(document, &ALIBABA)?;
    let (mut all, mut position_of) = (Vec::new(), FxHashMap::default());
    for row in table.rows() {
        let row = row?;
        let name = row.get("machine")?.text();
        let position = *position_of.entry(name.to_owned()).or_insert(all.len());
        if position == all.len() {
            all.push(Samples { name: name.to_owned(), rows: Vec::new() });
        }
        all[position].rows.push((row.get("time")?.non_negative()?, value(row.optional(resource.name()))?));
    }
    Ok(all)
}

fn plain(document: Document) -> Result<Samples> {
    let name = document.path().file_name().unwrap_or_default().to_string_lossy().into_owned();
    let copy = Document::new(document.path(), document.text());
    // Two columns under any other headings, or none, can only be a time and a value.
    let table = Table::new(document, &[TIME, VALUE], &[]).or_else(|error| {
        let bare = Table::headerless(copy, &["time", VALUE]).ok();
        bare.filter(|table| table.rows().next().is_some_and(|row| row.is_ok())).ok_or(error)
    })?;
    let (mut rows, mut has_dates) = (Vec::new(), None);
    for row in table.rows() {
        let row = row?;
        let field = row.get("time")?;
        let is_date = *has_dates.get_or_insert_with(|| field.number().is_err());
        rows.push((if is_date { date(field)? } else { field.non_negative()? }, value(row.optional(VALUE))?));
    }
    let first =
        rows.iter().map(|row| row.0).reduce(f64::min).ok_or_else(|| table.document().error("the file has no rows"))?;
    if has_dates == Some(true) {
        rows.iter_mut().for_each(|row| row.0 -= first);
    }
    Ok(Samples { name, rows })
}

fn date(field: Field) -> Result<f64> {
    let parsed = humantime::parse_rfc3339_weak(field.text()).ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let error = || {
        field.error("is not a time").with_help("write seconds, or a UTC date such as 2014-02-14 14:27:00, in every row")
    };
    parsed.map(|since| since.as_secs_f64()).ok_or_else(error)
}

fn value(field: Option<Field>) -> Result<f64> {
    const MISSING: [&str; 8] = ["nan", "na", "n/a", "#n/a", "null", "none", "inf", "-inf"];
    let present = field.filter(|field| !MISSING.iter().any(|word| field.text().eq_ignore_ascii_case(word)));
    present.map_or(Ok(f64::NAN), Field::number)
}

impl Samples {
    fn resample(mut self, options: Options) -> Series {
        self.rows.retain(|row| row.0 >= options.from.secs());
        self.rows.sort_by(|a, b| a.0.total_cmp(&b.0));
        let full_scale = options.full_scale.unwrap_or_else(|| self.likely_full_scale());
        // Noise may lift a fraction a little above 1, whereas 101% is a mark for a missing value.
        let highest = if full_scale == 1.0 { 1.5 } else { full_scale };
        // Rows that keep their own pace lie in the middle of their steps, so that jitter cannot move them.
        let (step, origin) = match options.step {
            Some(step) => (step.secs(), 0.0),
            None => (self.usual_step(), self.rows.first().map_or(0.0, |row| row.0) - self.usual_step() / 2.0),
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

    /// The median time between rows.
    fn usual_step(&self) -> f64 {
        let gaps = self.rows.windows(2).map(|pair| pair[1].0 - pair[0].0).filter(|&gap| gap > 0.0);
        gaps.collect::<Sorted>().percentile_below(0.5).unwrap_or(1.0)
    }

    /// 1 for fractions, 100 for percentages, and else the highest value. A few marks such as 101 change nothing.
    fn likely_full_scale(&self) -> f64 {
        let values: Sorted =
            self.rows.iter().map(|row| row.1).filter(|&value| value >= 0.0 && value != 101.0).collect();
        match values.percentile_below(0.99).zip(values.max()) {
            Some((_, highest)) if highest <= 1.5 => 1.0,
            Some((usual, highest)) if usual > 100.0 || highest > 1000.0 => highest,
            _ => 100.0,
        }
    }
}
