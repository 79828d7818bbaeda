//! Finds a table's header, its delimiter and the meaning of its columns.

use std::ops::Range;

use super::{Document, excerpt};
use crate::model::{Error, Result, nearest};

pub const DELIMITERS: [u8; 3] = *b",;\t";
/// How far down the header may be.
const MOST_TITLE_LINES: usize = 50;

/// Where a table's rows are and what they hold.
#[derive(Debug)]
pub struct Layout {
    pub delimiter: u8,
    /// The byte at which the rows start.
    pub start: usize,
    /// The cells of the header as they were written; none if there is no header.
    pub written: Vec<String>,
    /// The name of each column: the caller's if it asked for the column, or else the header's in lower case.
    pub names: Vec<String>,
}

pub fn reader(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

/// The cells of one line, less the empty ones at its end.
pub fn cells(line: &str, delimiter: u8) -> Vec<String> {
    let record = reader(line, delimiter).into_records().flatten().next().unwrap_or_default();
    let mut cells: Vec<String> = record.iter().map(|cell| cell.trim().to_owned()).collect();
    cells.truncate(cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
    cells
}

/// The first lines that are not blank, each with its number and the byte at which it starts.
pub fn first_lines(document: &Document) -> impl Iterator<Item = (usize, usize, &str)> {
    let lines = document.text.split_inclusive('\n').zip(1..);
    let placed = lines.scan(0, |end, (line, number)| Some((number, std::mem::replace(end, *end + line.len()), line)));
    placed.filter(|(_, _, line)| !line.trim().is_empty()).take(MOST_TITLE_LINES)
}

/// `Start (s)` and `start_s` are the same heading.
pub fn normal(heading: &str) -> String {
    let words = heading.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_lowercase()
}

/// The name of a column given as `name|other name|prefix*`.
pub fn name_of(column: &str) -> &str {
    column.split('|').next().unwrap_or(column)
}

fn is_heading_of(heading: &str, column: &str) -> bool {
    let joined = |name: &str| normal(name).replace('_', "");
    let heading = joined(heading);
    column
        .split('|')
        .any(|name| if name.ends_with('*') { heading.starts_with(&joined(name)) } else { heading == joined(name) })
}

/// The header is the first line that has every `required` column.
pub fn find(document: &Document, required: &[&str], optional: &[&str]) -> Result<Layout> {
    let mut closest: Option<(Vec<&str>, usize, Vec<String>)> = None;
    for (number, start, line) in first_lines(document) {
        let mut splits = DELIMITERS.map(|delimiter| (delimiter, cells(line, delimiter)));
        splits.sort_by_key(|(_, cells)| std::cmp::Reverse(cells.len()));
        for (delimiter, written) in splits {
            let absent = |column: &&str| !written.iter().any(|heading| is_heading_of(heading, column));
            let missing: Vec<&str> = required.iter().copied().filter(absent).map(name_of).collect();
            if missing.is_empty() {
                let names = name_columns(&written, &[required, optional].concat());
                let names = names.map_err(|error| error.at_line(&document.path, number))?;
                return Ok(Layout { delimiter, start: start + line.len(), written, names });
            }
            if closest.as_ref().is_none_or(|(fewest, ..)| missing.len() < fewest.len()) {
                closest = Some((missing, number, written));
            }
        }
    }
    let wanted: Vec<&str> = required.iter().copied().map(name_of).collect();
    let error = match closest {
        None => document.error("the file is empty"),
        Some((missing, ..)) if missing.len() == required.len() => document.error("the file has no header row"),
        Some((missing, number, written)) => {
            let header = excerpt(&written.join(", "));
            Error::input(format!("the column `{}` is missing from `{header}`", missing[0]))
                .at_line(&document.path, number)
        }
    };
    Err(error.with_help(format!("the header needs the columns {}", wanted.join(", "))))
}

/// See [`Table::of_any_columns`](super::Table::of_any_columns).
pub fn discover(document: &Document, is_expected: impl Fn(&str) -> bool) -> Result<Layout> {
    // Beside a semicolon or a tab, a comma is a decimal mark.
    let split = |(_, start, line): (usize, usize, &str)| {
        let splits =
            b";\t,".iter().map(|&delimiter| (delimiter, reader(line, delimiter).into_records().flatten().next()));
        let (delimiter, width) =
            splits.filter_map(|(delimiter, record)| Some((delimiter, record?.len()))).find(|split| split.1 > 1)?;
        Some(Split { bytes: start..start + line.len(), delimiter, width, cells: cells(line, delimiter) })
    };
    let lines: Vec<Split> = first_lines(document).filter_map(split).filter(|line| !line.cells.is_empty()).collect();
    let is_header = |line: &&Split| line.cells.len() > 1 && !line.has_numbers();
    let first_row = (0..lines.len()).find(|&at| lines[at..].iter().take(2).all(Split::has_numbers));
    let expected = lines
        .iter()
        .zip(lines.iter().skip(1))
        .find(|(line, next)| is_header(line) && line.cells.iter().any(|cell| is_expected(cell)) && next.has_numbers());
    let numbered = |position: usize| format!("column {}", position + 1);
    let above_rows = || {
        let (above, rows) = lines.split_at(first_row?);
        above.last().filter(|line| is_header(line) && line.cells.len() >= rows[0].cells.len())
    };
    match (expected.map(|(line, _)| line).or_else(above_rows), first_row.map(|at| &lines[at])) {
        (Some(Split { bytes, delimiter, cells, .. }), _) => {
            let name = |(cell, position): (&String, _)| if cell.is_empty() { numbered(position) } else { cell.clone() };
            let names = cells.iter().zip(0..).map(name).collect();
            Ok(Layout { delimiter: *delimiter, start: bytes.end, written: cells.clone(), names })
        }
        (None, Some(Split { bytes, delimiter, width, .. })) => {
            let names = (0..*width).map(numbered).collect();
            Ok(Layout { delimiter: *delimiter, start: bytes.start, written: Vec::new(), names })
        }
        (None, None) if document.text.trim().is_empty() => Err(document.error("the file is empty")),
        (None, None) => Err(document.error("the file has no rows of numbers between commas, semicolons or tabs")),
    }
}

/// A line of several cells.
struct Split {
    bytes: Range<usize>,
    delimiter: u8,
    /// With the empty cells at its end, which `cells` lacks.
    width: usize,
    cells: Vec<String>,
}

impl Split {
    /// A date in digits counts as one, and a heading such as `5min` does not.
    fn has_numbers(&self) -> bool {
        let has_word = |cell: &str| cell.as_bytes().windows(2).any(|pair| pair.iter().all(u8::is_ascii_alphabetic));
        let starts_a_number =
            |cell: &str| cell.trim_start_matches(['-', '+', '.']).starts_with(|c: char| c.is_ascii_digit());
        self.cells.iter().any(|cell| starts_a_number(cell) && !has_word(cell))
    }
}

fn name_columns(written: &[String], columns: &[&str]) -> Result<Vec<String>> {
    let mut names: Vec<String> = written.iter().map(|heading| normal(heading)).collect();
    let mut absent = Vec::new();
    for column in columns {
        let name = name_of(column);
        let mut matching = (0..written.len()).filter(|&position| is_heading_of(&written[position], column));
        match (matching.next(), matching.next()) {
            (Some(first), Some(second)) => {
                let (first, second) = (&written[first], &written[second]);
                return Err(Error::input(format!("both `{first}` and `{second}` are the column `{name}`; keep one")));
            }
            (Some(position), None) => names[position] = name.to_owned(),
            (None, _) => absent.push(name),
        }
    }
    // To pass over `start_ms` where `start_s` is absent would quietly change the result.
    for (heading, name) in written.iter().zip(&names) {
        let is_known = columns.iter().any(|column| name_of(column) == name);
        if let Some(meant) = nearest(name, absent.iter().copied()).filter(|_| !is_known) {
            return Err(Error::input(format!("unknown column `{}`", excerpt(heading)))
                .with_help(format!("did you mean `{meant}`? If not, give the column a less similar name")));
        }
    }
    Ok(names)
}
