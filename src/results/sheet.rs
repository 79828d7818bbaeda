//! Writing CSV files, with users' names kept as text.

use std::fmt::Write as _;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::engine::Cell;
use crate::model::{Error, Result, text};

pub struct Sheet<W: Write = File> {
    path: PathBuf,
    writer: csv::Writer<W>,
    number: String,
}

impl Sheet {
    pub fn create(path: &Path, columns: &[&str]) -> Result<Self> {
        Self::start(File::create(path).map_err(|cause| Error::unwritable(path, cause))?, path, columns)
    }
}

impl<W: Write> Sheet<W> {
    fn start(out: W, path: &Path, columns: &[impl AsRef<str>]) -> Result<Self> {
        let mut sheet = Self { path: path.into(), writer: csv::Writer::from_writer(out), number: String::new() };
        sheet.row(&columns.iter().map(|column| Cell::Text(column.as_ref())).collect::<Vec<_>>())?;
        Ok(sheet)
    }

    pub fn row(&mut self, cells: &[Cell]) -> Result<()> {
        let fields = cells.iter().try_for_each(|cell| {
            self.number.clear();
            let _ = match cell {
                Cell::Text(name) => return self.writer.write_field(&*text::cell(name)),
                Cell::Count(count) => write!(self.number, "{count}"),
                Cell::Number(number) if number.is_finite() => write!(self.number, "{number}"),
                Cell::Number(_) | Cell::Empty => Ok(()),
            };
            self.writer.write_field(&self.number)
        });
        fields
            .and_then(|()| self.writer.write_record(None::<&[u8]>))
            .map_err(|cause| Error::unwritable(&self.path, cause))
    }

    pub fn close(mut self) -> Result<()> {
        self.writer.flush().map_err(|cause| Error::unwritable(&self.path, cause))
    }
}

/// A whole table as the text of a CSV file.
pub fn to_string<'a>(columns: &[impl AsRef<str>], rows: impl IntoIterator<Item = Vec<Cell<'a>>>) -> Result<String> {
    let mut bytes = Vec::new();
    let mut sheet = Sheet::start(&mut bytes, Path::new("a table"), columns)?;
    rows.into_iter().try_for_each(|row| sheet.row(&row))?;
    sheet.close()?;
    String::from_utf8(bytes).map_err(Error::failed)
}
