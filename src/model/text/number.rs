//! Numbers as people and spreadsheets write them: `1e6`, `1,000,000`, `0,25`.

use super::excerpt;
use crate::model::{Error, Result};

/// Each way of writing a number: its decimal mark, and what may stand between its thousands.
const CONVENTIONS: [(char, &[char]); 2] =
    [('.', &[',', '_', '\'', ' ', '\u{a0}', '\u{202f}']), (',', &['.', ' ', '\u{a0}', '\u{202f}'])];

/// Reads a finite number. `1,250` and `1.250` have two readings, and are refused unless they hold the file's `mark`.
pub fn parse(text: &str, mark: Option<char>) -> Result<f64> {
    if let Some(plain) = finite(text).filter(|_| mark == Some('.')) {
        return Ok(plain);
    }
    match readings(text) {
        [Some(point), Some(comma)] if point != comma => match mark.filter(|&mark| text.contains(mark)) {
            Some(mark) => Ok(if mark == '.' { point } else { comma }),
            None => {
                let (whole, fraction) = (text.replace([',', '.'], ""), text.replace(',', "."));
                Err(Error::input(format!("`{text}` could have a decimal mark or a thousands separator"))
                    .with_help(format!("write {whole} or {fraction}0")))
            }
        },
        [Some(value), _] | [_, Some(value)] => Ok(value),
        [None, None] => Err(Error::input(format!("`{}` is not a number", excerpt(text)))),
    }
}

/// The decimal mark of `text`, if it is a number that has one and can be read in one way only.
pub fn evident_mark(text: &str) -> Option<char> {
    if !text.contains(['.', ',']) {
        return None;
    }
    let mark = match readings(text) {
        [Some(_), None] => '.',
        [None, Some(_)] => ',',
        _ => return None,
    };
    text.contains(mark).then_some(mark)
}

fn readings(text: &str) -> [Option<f64>; 2] {
    CONVENTIONS.map(|(mark, separators)| {
        let (whole, fraction) = text.split_once(mark).map_or((text, None), |(whole, rest)| (whole, Some(rest)));
        if whole.contains(separators) && !is_in_thousands(whole, separators) {
            return None;
        }
        let whole = whole.replace(separators, "");
        finite(&fraction.map_or(whole.clone(), |fraction| format!("{whole}.{fraction}")))
    })
}

fn is_in_thousands(whole: &str, separators: &[char]) -> bool {
    let digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let mut groups = whole.trim_start_matches(['-', '+']).split(separators);
    groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && digits(first) && !first.starts_with('0'))
        && groups.all(|group| group.len() == 3 && digits(group))
}

fn finite(text: &str) -> Option<f64> {
    text.parse().ok().filter(|value: &f64| value.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_has_one_meaning() {
        for (text, value) in [
            ("1e6", 1e6),
            ("1,90E+07", 1.9e7),
            ("19,000,000", 1.9e7),
            ("19.000.000", 1.9e7),
            ("19 000", 1.9e4),
            ("1.234,5", 1234.5),
            ("-1,234.5", -1234.5),
            ("0,250", 0.25),
            ("1234,567", 1234.567),
        ] {
            for mark in [None, Some('.'), Some(',')] {
                assert_eq!(parse(text, mark).unwrap(), value, "{text}");
            }
        }
    }

    #[test]
    fn takes_two_meanings_only_with_the_files_own_mark() {
        assert_eq!((parse("1.250", Some('.')).unwrap(), parse("1,250", Some(',')).unwrap()), (1.25, 1.25));
        for (text, mark) in [("1,250", Some('.')), ("1.250", Some(',')), ("1.250", None), ("1,250", None)] {
            assert_eq!(parse(text, mark).unwrap_err().help(), Some("write 1250 or 1.2500"));
        }
    }

    #[test]
    fn refuses_what_is_no_number() {
        for text in ["", "NaN", "inf", "1e999", "1,2,3", "12 34", "0x10", "5%", "1.2.3"] {
            assert!(parse(text, Some('.')).is_err(), "{text}");
        }
    }
}
