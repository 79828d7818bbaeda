//! One value in a file, and its readings.

use std::fmt::Display;
use std::path::Path;

use super::{excerpt, number};
use crate::model::limits::{MAX_SIZE, MAX_TIME};
use crate::model::{Bytes, Error, Rate, Result, Time};

/// A cell of a table or a word of a line. It is never empty, and has no spaces around it.
#[derive(Clone, Copy, Debug)]
pub struct Field<'a> {
    pub(super) text: &'a str,
    /// The column, or what the word stands for.
    pub(super) name: &'a str,
    pub(super) path: &'a Path,
    pub(super) line: usize,
    pub(super) decimal_mark: Option<char>,
}

impl<'a> Field<'a> {
    pub fn text(self) -> &'a str {
        self.text
    }

    pub fn column(self) -> &'a str {
        self.name
    }

    /// Reads the text with `read`, and places its error here.
    pub fn parse<T>(self, read: impl FnOnce(&'a str) -> Result<T>) -> Result<T> {
        read(self.text).map_err(|error| self.locate(error))
    }

    /// Places `error` at this field's file, line and column.
    pub fn locate(self, error: Error) -> Error {
        error.at_key(self.name).at_line(self.path, self.line)
    }

    /// The value is wrong; `problem` follows it, as in "`-3` is negative".
    pub fn error(self, problem: impl Display) -> Error {
        self.locate(Error::input(format!("`{}` {problem}", excerpt(self.text))))
    }

    /// The parts before and after `separator`. `form` shows what is expected, such as `PORT:MEGABYTES`.
    pub fn split(self, separator: &str, form: &str) -> Result<(Self, Self)> {
        let parts = self.text.split_once(separator).filter(|(before, after)| !before.is_empty() && !after.is_empty());
        let (before, after) = parts.ok_or_else(|| self.error(format_args!("is not of the form {form}")))?;
        Ok((Self { text: before, ..self }, Self { text: after, ..self }))
    }

    /// Any finite number.
    pub fn number(self) -> Result<f64> {
        self.parse(|text| number::parse(text, self.decimal_mark))
    }

    /// A number from zero up.
    pub fn non_negative(self) -> Result<f64> {
        let value = self.number()?;
        if value >= 0.0 { Ok(value.abs()) } else { Err(self.error("is negative")) }
    }

    /// A number above zero.
    pub fn positive(self) -> Result<f64> {
        let value = self.number()?;
        if value > 0.0 { Ok(value) } else { Err(self.error("must be above zero")) }
    }

    /// A whole number from zero up, also when it is written as `1e6` or `3.0`.
    pub fn whole(self) -> Result<u64> {
        self.text.parse().or_else(|_| match self.non_negative()? {
            value if value >= u64::MAX as f64 => Err(self.error("is too large")),
            value if value.fract() != 0.0 => Err(self.error("is not a whole number")),
            value => Ok(value as u64),
        })
    }

    /// A whole number of bytes, or a size with its unit.
    pub fn size(self) -> Result<Bytes> {
        if self.has_unit() {
            return self.parse(str::parse);
        }
        let size = Bytes::new(self.whole()?);
        if size <= MAX_SIZE { Ok(size) } else { Err(self.error(format_args!("is over the limit of {MAX_SIZE:.1}"))) }
    }

    /// A number of seconds, or a time with its unit.
    pub fn seconds(self) -> Result<Time> {
        self.time(Time::from_secs(1))
    }

    /// A number of `unit`s, or a time with its own unit.
    pub fn time(self, unit: Time) -> Result<Time> {
        if self.has_unit() {
            return self.parse(str::parse);
        }
        let time = unit * self.non_negative()?;
        if time <= MAX_TIME { Ok(time) } else { Err(self.error("is beyond the limit of 100 days")) }
    }

    /// A number of `unit`s, or a rate with its own unit.
    pub fn rate(self, unit: Rate) -> Result<Rate> {
        let rate = if self.has_unit() { self.parse(str::parse)? } else { unit * self.non_negative()? };
        if rate.bits_per_sec() <= 1e18 { Ok(rate) } else { Err(self.error("is too large")) }
    }

    /// Any finite number, and whether it ends in a percent sign.
    pub fn number_or_percent(self) -> Result<(f64, bool)> {
        match self.text.strip_suffix('%') {
            Some(text) => Ok((Self { text: text.trim_end(), ..self }.number()?, true)),
            None => Ok((self.number()?, false)),
        }
    }

    pub fn has_unit(self) -> bool {
        self.text.ends_with(char::is_alphabetic)
    }
}
