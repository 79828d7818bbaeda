//! The times of a series: dates, or numbers of some unit.

use std::ops::RangeInclusive;

use super::{Options, usual_gap};
use crate::model::text::date::{self, DateOrder};
use crate::model::text::{Document, Field, normal_heading};
use crate::model::{Error, Result};

pub const DAY: f64 = 86_400.0;
/// The years 2001 to 2096, in seconds since 1970.
pub const UNIX_TIMES: RangeInclusive<f64> = 1e9..=4e9;
/// The years 1982 to 2064, as a spreadsheet counts days.
const DATE_SERIALS: RangeInclusive<f64> = 30_000.0..=60_000.0;

/// The seconds in the unit that `word` names.
pub fn unit_named(word: &str) -> Option<f64> {
    Some(match word {
        "ns" | "nanoseconds" => 1e-9,
        "us" | "µs" | "microseconds" => 1e-6,
        "ms" | "msec" | "millis" | "milliseconds" => 1e-3,
        "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
        "min" | "minute" | "minutes" => 60.0,
        "h" | "hour" | "hours" => 3600.0,
        "d" | "day" | "days" => DAY,
        _ => return None,
    })
}

/// A column of times while it is read. The first row tells whether they are dates.
#[derive(Default)]
pub struct Reader {
    numbers: Vec<f64>,
    /// The dates as each order reads them, for as long as it can.
    dates: Vec<(DateOrder, Vec<f64>)>,
    /// Lies at the first date that has several meanings.
    doubt: Option<Error>,
}

pub struct Times {
    /// Dates count from the earliest.
    pub seconds: Vec<f64>,
    /// They were fractions of days, which are rounded to some seconds when they are saved.
    pub are_coarse: bool,
    pub note: Option<String>,
}

impl Reader {
    pub fn add(&mut self, time: Field, clock: Option<Field>, options: &Options) -> Result<()> {
        if self.dates.is_empty() {
            let is_date = || time.number().is_err() && !time.text().chars().all(|c| c.is_ascii_digit() || c == ',');
            if !self.numbers.is_empty() || !is_date() {
                self.numbers.push(time.non_negative()?);
                return Ok(());
            }
            let orders =
                DateOrder::ALL.into_iter().filter(|&order| options.date_order.is_none_or(|only| only == order));
            self.dates.extend(orders.map(|order| (order, Vec::new())));
        }
        let readings = match clock {
            Some(clock) => date::readings(&format!("{} {}", time.text(), clock.text())),
            None => date::readings(time.text()),
        };
        self.dates.retain_mut(|(order, dates)| readings[*order as usize].map(|date| dates.push(date)).is_some());
        let Some((_, first)) = self.dates.first() else {
            let help = "write seconds, or a date such as 2014-02-14 14:27:00, in every row";
            return Err(match options.date_order {
                _ if readings == [None; 3] => time.error("is not a time").with_help(help),
                Some(order) => time.error(format_args!("is not a date in the order {}", order.name())),
                None => time.error("has its day and month in another order than the dates above it"),
            });
        };
        if self.doubt.is_none() && self.dates.iter().any(|(_, dates)| dates.last() != first.last()) {
            self.doubt = Some(time.error("could have its day and month in more than one order"));
        }
        Ok(())
    }

    pub fn finish(self, heading: &str, document: &Document, options: &Options) -> Result<Times> {
        let refuse =
            |key, kind| document.error(format_args!("`{}` applies only where times are {kind}", options.spell(key)));
        match (self.dates.is_empty(), options) {
            (true, Options { date_order: Some(_), .. }) => Err(refuse("date_order", "dates")),
            (false, Options { time_unit: Some(_), .. }) => Err(refuse("time_unit", "numbers")),
            (true, _) => of_numbers(self.numbers, heading, document, options),
            (false, _) => self.of_dates(options),
        }
    }

    fn of_dates(mut self, options: &Options) -> Result<Times> {
        let is_in_doubt = self.dates.iter().any(|(_, dates)| *dates != self.dates[0].1);
        self.dates.iter_mut().for_each(|(_, dates)| count_from_earliest(dates));
        let matters = self.dates.iter().any(|(_, dates)| *dates != self.dates[0].1);
        if let Some(doubt) = self.doubt.filter(|_| matters) {
            let orders = Vec::from_iter(self.dates.iter().map(|(order, _)| order.name())).join(" or ");
            return Err(doubt.with_help(format!("set `{}` to {orders}", options.spell("date_order"))));
        }
        let note = is_in_doubt.then(|| "its day and month could be in either order, which changes no interval".into());
        Ok(Times { seconds: self.dates.swap_remove(0).1, are_coarse: false, note })
    }
}

fn count_from_earliest(seconds: &mut [f64]) {
    let earliest = seconds.iter().copied().fold(f64::INFINITY, f64::min);
    seconds.iter_mut().for_each(|time| *time -= earliest);
}

fn of_numbers(mut numbers: Vec<f64>, heading: &str, document: &Document, options: &Options) -> Result<Times> {
    let (heading, key) = (normal_heading(heading), options.spell("time_unit"));
    let lie_in = |range: RangeInclusive<f64>, unit: f64| numbers.iter().all(|number| range.contains(&(number * unit)));
    let taken_for = |meaning: &str| Some(format!("its times are taken for {meaning}; `{key}` sets their unit"));
    let mut since_1970 = [(1e-3, "milliseconds"), (1e-6, "microseconds"), (1e-9, "nanoseconds")].into_iter();
    let (unit, note) = match (options.time_unit, heading.rsplit('_').next().and_then(unit_named)) {
        (Some(unit), _) => (unit.secs(), None),
        // Bitbrains' files say `[ms]` above seconds.
        (None, Some(unit)) if unit != 1.0 && lie_in(UNIX_TIMES, 1.0) => {
            (1.0, taken_for("seconds since 1970, though the heading has another unit"))
        }
        (None, Some(unit)) if lie_in(0.0..=*UNIX_TIMES.end(), unit) => (unit, None),
        _ if let Some((unit, name)) = since_1970.find(|&(unit, _)| lie_in(UNIX_TIMES, unit)) => {
            (unit, taken_for(&format!("{name} since 1970")))
        }
        _ if let Some(mut seconds) =
            numbers.iter().map(|n| date::of_digits(&n.to_string())).collect::<Option<Vec<_>>>() =>
        {
            count_from_earliest(&mut seconds);
            return Ok(Times { seconds, are_coarse: false, note: taken_for("dates such as 20140402") });
        }
        _ if !lie_in(DATE_SERIALS, 1.0) => (1.0, None),
        _ if heading.starts_with("date") => (DAY, taken_for("a spreadsheet's dates, which count days")),
        _ => (1.0, seconds_or_serials(&numbers, document, &key)?),
    };
    let are_serials = unit == DAY && lie_in(DATE_SERIALS, 1.0);
    numbers.iter_mut().for_each(|number| *number *= unit);
    if are_serials {
        count_from_earliest(&mut numbers);
    }
    Ok(Times { seconds: numbers, are_coarse: unit == DAY, note })
}

/// For numbers that could be either. A pace that is round in seconds gets a note, and any other is refused.
fn seconds_or_serials(numbers: &[f64], document: &Document, key: &str) -> Result<Option<String>> {
    let mut rising = numbers.to_vec();
    rising.sort_by(f64::total_cmp);
    let Some(gap) = usual_gap(rising.into_iter()).filter(|&gap| gap <= 1.0) else { return Ok(None) };
    let hundredths = gap * 100.0;
    if hundredths > 0.5 && (hundredths - hundredths.round()).abs() < 1e-6 {
        return Ok(Some(format!(
            "its times are taken for seconds; if they are a spreadsheet's dates, set `{key}` to 1d"
        )));
    }
    let error = document.error(format_args!("times such as {} could be a spreadsheet's dates, or seconds", numbers[0]));
    Err(error.with_help(format!("set `{key}` to 1d for dates, or to 1s")))
}
