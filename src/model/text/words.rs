//! Files whose lines are words in a fixed order, as other simulators write them.

use std::fmt::Display;
use std::path::Path;

use super::{Document, Field, excerpt};
use crate::model::{Error, Result};

/// A line that is not blank, read word by word.
#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    rest: &'a str,
    path: &'a Path,
    number: usize,
    /// Something else stands between its words, so `0,25` is one of them.
    has_commas_in_words: bool,
}

/// A spreadsheet saves these files with commas or semicolons between the words, and may quote them.
fn separates(c: char) -> bool {
    c.is_whitespace() || matches!(c, ',' | ';' | '"')
}

fn has_commas_in_words(line: &str) -> bool {
    let has_gap = |cell: &str| cell.trim().contains(char::is_whitespace);
    line.contains(',') && (line.contains(';') || line.split(',').any(has_gap))
}

impl Document {
    /// The lines that hold anything but a `#` comment.
    pub fn lines(&self) -> impl Iterator<Item = Line<'_>> + Clone {
        self.text.lines().zip(1..).filter_map(|(text, number)| {
            let text = text.split_once('#').map_or(text, |(before, _)| before);
            let (rest, has_commas_in_words) = (text.trim_matches(separates), has_commas_in_words(text));
            (!rest.is_empty()).then_some(Line { rest, path: &self.path, number, has_commas_in_words })
        })
    }

    /// The lines from the first that starts with no letter, for formats that start with a number.
    pub fn lines_below_title(&self) -> impl Iterator<Item = Line<'_>> + Clone {
        self.lines().skip_while(|line| line.rest.starts_with(char::is_alphabetic))
    }

    /// A note for the summary if `rest`, the lines after the `declared` number of `things`, holds more of them.
    pub fn surplus<'a>(&self, rest: impl Iterator<Item = Line<'a>>, declared: u64, things: &str) -> Option<String> {
        let mut rows = rest.filter(|line| line.rest.starts_with(|c: char| c.is_ascii_digit()));
        let (first, count) = (rows.next()?.number, 1 + rows.count());
        Some(self.remark(format_args!(
            "the file declares {declared} {things}, so {count} more from line {first} on are not used"
        )))
    }
}

impl<'a> Line<'a> {
    /// What has not been read yet.
    pub fn rest(&self) -> &'a str {
        self.rest
    }

    /// The position in the file, from 1.
    pub fn number(&self) -> usize {
        self.number
    }

    /// The next word, if there is one. Errors call it `name`.
    pub fn optional(&mut self, name: &'a str) -> Option<Field<'a>> {
        let is_digit = |at: usize| self.rest.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
        let is_in_number = |at: usize| self.has_commas_in_words && at > 0 && is_digit(at - 1) && is_digit(at + 1);
        let end = self.rest.match_indices(separates).find(|&(at, mark)| mark != "," || !is_in_number(at));
        let (text, rest) = self.rest.split_at(end.map_or(self.rest.len(), |(at, _)| at));
        self.rest = rest.trim_start_matches(separates);
        (!text.is_empty()).then_some(Field { text, name, path: self.path, line: self.number, decimal_mark: Some('.') })
    }

    /// The words that have not been read yet.
    pub fn words(mut self) -> impl Iterator<Item = Field<'a>> {
        std::iter::from_fn(move || self.optional("word"))
    }

    /// The next word. Errors call it `name`.
    pub fn word(&mut self, name: &'a str) -> Result<Field<'a>> {
        self.optional(name).ok_or_else(|| self.error(format_args!("the line ends before its {name}")))
    }

    /// Refuses words that are left over. `form` shows what the line should hold.
    pub fn end(self, form: &str) -> Result<()> {
        if self.rest.is_empty() {
            return Ok(());
        }
        let error = self.error(format_args!("`{}` is left over at the end of the line", excerpt(self.rest)));
        Err(error.with_help(format!("this line should be `{form}`")))
    }

    /// Something is wrong with this line.
    pub fn error(&self, message: impl Display) -> Error {
        self.locate(Error::input(message))
    }

    /// Places `error` at this line.
    pub fn locate(&self, error: Error) -> Error {
        error.at_line(self.path, self.number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comma_belongs_to_a_number_where_something_else_separates_the_words() {
        for text in ["100;0,25", "100 0,25", "100,0.25", "100, 0.25", "100 , 0.25", "\"100\",\"0.25\""] {
            let document = Document::new("t.txt", text);
            let numbers = document.lines().flat_map(Line::words).map(|word| word.number().unwrap());
            assert_eq!(Vec::from_iter(numbers), [100.0, 0.25], "{text}");
        }
    }

    #[test]
    fn skips_titles_comments_and_blank_lines_but_counts_them() {
        let document = Document::new("t.txt", "\u{feff}My trace\r\n\r\n ;; \r\n# 9\r\n 1\t2e3;x # why\r\n");
        let mut line = document.lines_below_title().next().unwrap();
        assert_eq!(line.word("id").unwrap().whole().unwrap(), 1);
        assert_eq!(line.word("size").unwrap().whole().unwrap(), 2000);
        assert!(line.end("ID SIZE").unwrap_err().to_string().starts_with("t.txt:5: `x` is left over"));
        assert_eq!(
            line.word("start").unwrap().number().unwrap_err().to_string(),
            "t.txt:5: start: `x` is not a number"
        );
        assert_eq!(line.word("port").unwrap_err().to_string(), "t.txt:5: the line ends before its port");
    }
}
