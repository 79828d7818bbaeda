//! Dates as people and spreadsheets write them: `2014-04-02 14:25:00`, `2 Apr 2014`, `24.04.2014`, `4/2/14 2:25 PM`.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A date that is all numbers has its parts in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    /// The day comes first, as in 24/04/2014.
    Dmy,
    /// The month comes first, as in 04/24/2014.
    Mdy,
    /// The year comes first, as in 14/04/24.
    Ymd,
}

impl DateOrder {
    pub const ALL: [Self; 3] = [Self::Dmy, Self::Mdy, Self::Ymd];

    pub fn name(self) -> &'static str {
        ["dmy", "mdy", "ymd"][self as usize]
    }

    fn formats(self) -> &'static [&'static str] {
        match self {
            Self::Dmy => &["%d %m %Y", "%d %m %y"],
            Self::Mdy => &["%m %d %Y", "%m %d %y"],
            Self::Ymd => &["%y %m %d"],
        }
    }
}

/// With a space for every mark between the parts.
const UNAMBIGUOUS: &[&str] =
    &["%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d", "%d %b %y", "%a %d %b %Y", "%a %b %d %Y"];
const CLOCKS: [&str; 4] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];
/// `%Y` would take the 14 of `14/04/02` for a year of the first century.
const YEARS: std::ops::Range<i16> = 1900..2200;

/// The seconds since 1970 that `text` stands for in each of [`DateOrder::ALL`]. With no zone it is in UTC.
pub fn readings(text: &str) -> [Option<f64>; 3] {
    let hour = text.find(':').map_or(text.len(), |colon| text[..colon].trim_end_matches(char::is_numeric).len());
    let (day, clock) = text.split_at(hour);
    let Some((time, offset)) = time_and_offset(clock) else { return [None; 3] };
    let day = day.trim_end_matches('T').replace(['/', '.', '-', ',', '_'], " ");
    let in_one_of = |formats: &[&str]| {
        let mut dates = formats.iter().filter_map(|format| Date::strptime(format, day.trim()).ok());
        dates.find(|date| YEARS.contains(&date.year())).map(|date| seconds(date.to_datetime(time)) - offset)
    };
    let certain = in_one_of(UNAMBIGUOUS);
    DateOrder::ALL.map(|order| certain.or_else(|| in_one_of(order.formats())))
}

/// The seconds since 1970 of a date such as 20140402 or 201404021425.
pub fn of_digits(digits: &str) -> Option<f64> {
    let whole = Some(format!("{digits:0<14}")).filter(|_| matches!(digits.len(), 8 | 12 | 14))?;
    DateTime::strptime("%Y%m%d%H%M%S", whole).ok().filter(|moment| YEARS.contains(&moment.year())).map(seconds)
}

fn seconds(moment: DateTime) -> f64 {
    moment.duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0)).as_secs_f64()
}

/// The time of day, and the seconds by which its zone is ahead of UTC.
fn time_and_offset(clock: &str) -> Option<(Time, f64)> {
    if clock.is_empty() {
        return Some((Time::midnight(), 0.0));
    }
    let clock = clock.replace(char::is_whitespace, " ");
    let (parts, length) = CLOCKS.iter().find_map(|format| BrokenDownTime::parse_prefix(format, &clock).ok())?;
    let zone = clock[length..].trim().trim_start_matches("UTC").trim_start_matches("GMT").trim_start_matches('Z');
    let offset = match zone {
        "" => 0,
        _ => ["%:z", "%z", "%:::z"]
            .iter()
            .find_map(|format| BrokenDownTime::parse(format, zone).ok()?.offset())?
            .seconds(),
    };
    Some((parts.to_time().ok()?, offset.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 24 April 2014, 14:25 UTC.
    const MOMENT: f64 = 1_398_349_500.0;

    #[test]
    fn reads_what_has_one_meaning() {
        for text in [
            "2014-04-24 14:25:00",
            "2014-04-24T14:25:00.000Z",
            "2014-04-24T16:25:00+02:00",
            "2014-04-24 09:25:00 -0500",
            "2014/04/24 14:25 UTC",
            "24 Apr 2014 14:25",
            "24-APR-14 14:25",
            "April 24, 2014, 2:25:00 PM",
            "Thu, 24 Apr 2014 14:25:00 GMT",
            "24.04.2014 14:25",
            "4/24/14 2:25 pm",
        ] {
            let mut meanings = Vec::from_iter(readings(text).into_iter().flatten());
            meanings.dedup();
            assert_eq!(meanings, [MOMENT], "{text}");
        }
        assert_eq!(of_digits("201404241425"), Some(MOMENT));
    }

    #[test]
    fn gives_each_meaning_of_what_has_several_and_none_of_what_is_no_date() {
        let [day_first, month_first, year_first] = readings("02/04/2014");
        assert_eq!([day_first, month_first, year_first], [readings("2014-04-02")[0], readings("2014-02-04")[0], None]);
        for text in ["noon", "14:25", "2014-02-30", "2014-04-24 25:00", "2014-04-24 14:25 CEST", "300"] {
            assert_eq!(readings(text), [None; 3], "{text}");
        }
    }
}
