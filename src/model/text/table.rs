//! CSV tables as people save them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;

use csv::StringRecord;

use super::header::{self, DELIMITERS, Layout};
use super::{Document, Field, formula, number};
use crate::model::{Error, Result};

/// Rows of cells under named columns, separated by commas, semicolons or tabs.
///
/// A column is asked for as `name`, or with other spellings as `name|other|prefix*`; rows know it by `name`. Headings
/// match in any case and order, and whatever stands above the header is a title.
#[derive(Debug)]
pub struct Table {
    document: Document,
    layout: Layout,
    /// The names of the columns that were asked for.
    asked: Vec<String>,
    decimal_mark: Option<char>,
    /// By the position of each column that is read with [`Row::assuming`].
    blanks: RefCell<BTreeMap<usize, Blanks>>,
}

#[derive(Debug, Default)]
struct Blanks {
    has_filled_cells: bool,
    count: usize,
    /// The line of the first, and what it was taken for.
    first: Option<(usize, &'static str)>,
}

/// A row that is not blank.
#[derive(Debug)]
pub struct Row<'a> {
    table: &'a Table,
    cells: StringRecord,
    line: usize,
}

impl Table {
    /// What the rows of a [square](Self::square) table know their first column by.
    pub const CORNER: &str = "the row's name";

    /// Reads a table whose header has every `required` column, of which there must be at least one.
    pub fn read(path: &Path, required: &[&str], optional: &[&str]) -> Result<Self> {
        Self::new(Document::read(path)?, required, optional)
    }

    pub fn new(document: Document, required: &[&str], optional: &[&str]) -> Result<Self> {
        let layout = header::find(&document, required, optional)?;
        let asked = required.iter().chain(optional).map(|column| header::name_of(column).to_owned()).collect();
        Ok(Self::laid_out(document, layout, asked))
    }

    /// A table with exactly these `columns` and no header. It starts at the first row that holds a number.
    pub fn headerless(document: Document, columns: &[&str]) -> Result<Self> {
        let first_row = header::first_lines(&document).find_map(|(_, start, line)| {
            let splits = DELIMITERS.map(|delimiter| (delimiter, header::cells(line, delimiter)));
            let (delimiter, cells) = splits.into_iter().min_by_key(|(_, cells)| cells.len().abs_diff(columns.len()))?;
            cells.iter().any(|cell| cell.parse::<f64>().is_ok()).then_some((delimiter, start))
        });
        let (delimiter, start) = first_row.ok_or_else(|| {
            document.error("the file has no rows of numbers").with_help(format!("a row is {}", columns.join(", ")))
        })?;
        let names: Vec<String> = columns.iter().map(|&name| name.to_owned()).collect();
        Ok(Self::laid_out(document, Layout { delimiter, start, written: Vec::new(), names: names.clone() }, names))
    }

    /// A matrix whose columns bear the names of its rows, which rows know them by. `None` if the file is no such thing.
    pub fn square(document: Document) -> Option<Self> {
        let lines: Vec<_> = header::first_lines(&document).collect();
        let layout = lines.iter().enumerate().find_map(|(position, &(_, start, line))| {
            DELIMITERS.into_iter().find_map(|delimiter| {
                let written = header::cells(line, delimiter);
                let mut below = lines[position + 1..].iter().map(|&(.., line)| header::cells(line, delimiter));
                let first_name = below.find_map(|cells| cells.into_iter().next())?;
                let columns = written.get(1..).filter(|columns| columns.contains(&first_name))?;
                let names = [Self::CORNER.to_owned()].into_iter().chain(columns.iter().cloned()).collect();
                Some(Layout { delimiter, start: start + line.len(), written, names })
            })
        })?;
        let asked = layout.names.clone();
        Some(Self::laid_out(document, layout, asked))
    }

    /// A table whose columns are not known beforehand, and are read by position. Its header is the first line with a
    /// heading that `is_expected`, or else the words just above its first row of numbers, if there are any.
    pub fn of_any_columns(document: Document, is_expected: impl Fn(&str) -> bool) -> Result<Self> {
        let layout = header::discover(&document, is_expected)?;
        let asked = layout.names.clone();
        Ok(Self::laid_out(document, layout, asked))
    }

    /// The cells of the header as they were written; none if there is no header.
    pub fn headings(&self) -> &[String] {
        &self.layout.written
    }

    /// What errors call each column.
    pub fn columns(&self) -> &[String] {
        &self.layout.names
    }

    pub fn has(&self, column: &str) -> bool {
        self.layout.names.iter().any(|name| name == column)
    }

    fn laid_out(document: Document, layout: Layout, asked: Vec<String>) -> Self {
        let mut table = Self { document, layout, asked, decimal_mark: Some('.'), blanks: RefCell::default() };
        // Where commas do not separate cells they may be decimal marks, and semicolons suggest that they are.
        if table.layout.delimiter != b',' {
            let evident = table.rows().map_while(Result::ok).find_map(|row| {
                table.asked.iter().find_map(|column| number::evident_mark(row.optional(column)?.text()))
            });
            table.decimal_mark = evident.or((table.layout.delimiter == b'\t').then_some('.'));
        }
        table
    }

    pub fn document(&self) -> &Document {
        &self.document
    }

    /// The columns that were not asked for, in lower case with `_` between words. Rows know them by these names.
    pub fn other_columns(&self) -> impl Iterator<Item = &str> {
        self.layout.names.iter().filter(|name| !name.is_empty() && !self.asked.contains(name)).map(String::as_str)
    }

    /// Notes for the summary, once the rows are read: the other columns, and the blank cells among filled ones.
    pub fn notes(&self) -> Vec<String> {
        let unused = |name| self.document.remark(format_args!("the column `{name}` is not used"));
        self.other_columns().map(unused).chain(self.blank_cells()).collect()
    }

    /// A note for each column in which some of the rows that were read had to assume a value.
    pub fn blank_cells(&self) -> Vec<String> {
        let blanks = self.blanks.borrow();
        let assumed = blanks.iter().filter(|(_, blanks)| blanks.has_filled_cells).filter_map(|(&position, blanks)| {
            let (name, (line, assumed)) = (&self.layout.names[position], blanks.first?);
            let rows = match blanks.count {
                1 => format!("on line {line}"),
                count => format!("in {count} rows from line {line} on"),
            };
            Some(format!("`{name}` is blank {rows}, which is taken for {assumed}"))
        });
        assumed.map(|remark| self.document.remark(remark)).collect()
    }

    /// The rows in order, less blank ones, comments and repeats of the header.
    pub fn rows(&self) -> impl Iterator<Item = Result<Row<'_>>> {
        let (above, body) = self.document.text.split_at(self.layout.start);
        let lines_above = above.matches('\n').count();
        let mut reader = header::reader(body, self.layout.delimiter);
        let mut cells = StringRecord::new();
        let records = std::iter::from_fn(move || {
            let before = reader.position().clone();
            match reader.read_record(&mut cells) {
                Ok(false) => None,
                Ok(true) => {
                    let raw = &body.as_bytes()[before.byte() as usize..reader.position().byte() as usize];
                    let blank_lines = raw.iter().take_while(|&&byte| byte == b'\n').count();
                    let line = lines_above + before.line() as usize + blank_lines;
                    Some(Row { table: self, cells: cells.clone(), line }.checked(&raw[blank_lines..]))
                }
                Err(cause) => Some(Err(self.document.error(cause))),
            }
        });
        records.filter_map(Result::transpose)
    }
}

impl Row<'_> {
    /// `None` for a row that holds no data.
    fn checked(self, raw: &[u8]) -> Result<Option<Self>> {
        let Layout { written, names, .. } = &self.table.layout;
        if raw.trim_ascii_end().contains(&b'\n') && raw.iter().filter(|&&byte| byte == b'"').count() % 2 == 1 {
            return Err(self.error("a quotation mark opens here and never closes"));
        }
        let cells = || self.cells.iter().map(str::trim);
        let fits = self.cells.len() >= names.len() && cells().skip(names.len()).all(str::is_empty);
        let is_comment = raw.trim_ascii_start().starts_with(b"#") && (!fits || cells().skip(1).all(str::is_empty));
        let is_header = fits && !written.is_empty() && cells().zip(written).all(|(cell, heading)| cell == heading);
        if is_comment || is_header || cells().all(str::is_empty) {
            return Ok(None);
        }
        if !fits {
            let (found, wanted) = (self.cells.len(), names.len());
            let error = self.error(format_args!("the table has {wanted} columns, but this row has {found}"));
            return Err(error.with_help(format!("the columns are {}", super::excerpt(&names.join(", ")))));
        }
        Ok(Some(self))
    }

    /// The position in the file, from 1.
    pub fn line(&self) -> usize {
        self.line
    }

    /// The cell in `column`; `None` if it is empty or the table has no such column.
    pub fn optional(&self, column: &str) -> Option<Field<'_>> {
        self.at(self.table.layout.names.iter().position(|name| name == column)?)
    }

    /// As [`Row::optional`], where the caller takes an empty cell for a value. The table's notes say so, as `assumed`.
    pub fn assuming(&self, column: &str, assumed: &'static str) -> Option<Field<'_>> {
        let position = self.table.layout.names.iter().position(|name| name == column)?;
        let (field, mut blanks) = (self.at(position), self.table.blanks.borrow_mut());
        let blanks = blanks.entry(position).or_default();
        blanks.has_filled_cells |= field.is_some();
        if field.is_none() {
            blanks.count += 1;
            blanks.first.get_or_insert((self.line, assumed));
        }
        field
    }

    /// The cells that are not empty.
    pub fn fields(&self) -> impl Iterator<Item = Field<'_>> {
        (0..self.table.layout.names.len()).filter_map(|position| self.at(position))
    }

    /// The cell at `position`, unless it is empty.
    pub fn at(&self, position: usize) -> Option<Field<'_>> {
        let Table { document, layout, decimal_mark, .. } = self.table;
        let text = formula::unguard(self.cells.get(position)?.trim());
        let (name, path) = (layout.names[position].as_str(), document.path());
        (!text.is_empty()).then_some(Field { text, name, path, line: self.line, decimal_mark: *decimal_mark })
    }

    /// The cell in `column`, which must not be empty.
    pub fn get(&self, column: &str) -> Result<Field<'_>> {
        self.optional(column).ok_or_else(|| self.locate(Error::input("the cell is empty").at_key(column)))
    }

    /// Something is wrong with this row.
    pub fn error(&self, message: impl Display) -> Error {
        self.locate(Error::input(message))
    }

    /// Places `error` at this row.
    pub fn locate(&self, error: Error) -> Error {
        error.at_line(self.table.document.path(), self.line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn contents(table: Result<Table>) -> Result<Vec<(String, u64, f64)>> {
        let read = |row: Row| {
            let start = row.optional("start_s").map_or(Ok(0.0), Field::number)?;
            Ok((row.get("name")?.text().to_owned(), row.get("bytes")?.whole()?, start))
        };
        table?.rows().map(|row| read(row?)).collect()
    }

    fn read(text: &str) -> Result<Vec<(String, u64, f64)>> {
        contents(Table::new(Document::new("t.csv", text), &["name", "bytes|size*"], &["start_s"]))
    }

    #[test]
    fn every_way_of_saving_gives_the_same_rows() {
        let expected = [("a".to_owned(), 1_000_000, 0.25), ("=b".to_owned(), 7, 1.125)];
        for text in [
            "name,bytes,start_s\na,1000000,0.25\n=b,7,1.125",
            "\u{feff}name,bytes,start_s\r\na,1e6,0.25\r\n\r\n,,\r\n'=b,7.0,1.125\r\n",
            "name,bytes,start_s\ra,1000000,.25\r=b,7,1.125\r",
            "Flows, by name\n\n Start (s) ; NAME ; Size in bytes ;\n0,25; a ;1.000.000;\n1,125;=b;7;\n",
            "sep=;\nname;bytes;start_s\na;1000000;0.25\n=b;7;1.125",
            "\tname\tnote\tbytes\tstart_s\n0\ta\t\"two\nlines\"\t1,000,000\t0.25\n1\t=b\t\t7\t1.125",
            "name,bytes,start_s\n\"a\",\"1,000,000\",0.25\n# more\nname,bytes,start_s\n=b,7,1.125",
        ] {
            assert_eq!(read(text).unwrap(), expected, "{text:?}");
        }
        let bare = Document::new("t.csv", "Flows\na;1e6;0,25\n=b;7;1,125");
        assert_eq!(contents(Table::headerless(bare, &["name", "bytes", "start_s"])).unwrap(), expected);
    }

    #[test]
    fn an_error_names_the_line_and_the_column() {
        for (text, start) in [
            ("", "t.csv: the file is empty"),
            ("a,1\n", "t.csv: the file has no header row"),
            ("title\nname,octets\n", "t.csv:2: the column `bytes` is missing"),
            ("name,bytes,size\n", "t.csv:1: both `bytes` and `size`"),
            ("name,bytes,start_ms\n", "t.csv:1: unknown column `start_ms`"),
            ("title\r\nname,bytes\r\n\r\n\r\na,x\r\n", "t.csv:5: bytes: `x` is not a number"),
            ("name,bytes\n\"a\nb\",1\nc,\n", "t.csv:4: bytes: the cell is empty"),
            ("name,bytes\na,1,000\n", "t.csv:2: the table has 2 columns, but this row has 3"),
            ("name,bytes,start_s\na,1", "t.csv:2: the table has 3 columns, but this row has 2"),
            ("name,bytes\na,\"1,000\"\n", "t.csv:2: bytes: `1,000` could have"),
            ("name;bytes\na;1.000\n", "t.csv:2: bytes: `1.000` could have"),
            ("bytes,name\n1,\"a\n2,b\n", "t.csv:2: a quotation mark"),
        ] {
            let error = read(text).unwrap_err().to_string();
            assert!(error.starts_with(start), "{error}");
        }
    }
}
