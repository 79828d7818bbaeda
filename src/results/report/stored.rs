//! Reads result files back.

use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::model::text::{Document, Field, Row, Table};
use crate::model::{Error, Result};
use crate::results::Summary;

/// A file is read whole.
const LARGEST_FILE: u64 = 2_000_000_000;

pub struct Stored<'a>(&'a Path);

impl<'a> Stored<'a> {
    pub fn new(folder: &'a Path) -> Self {
        Self(folder)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.join(name).exists()
    }

    pub fn document(&self, name: &str) -> Result<Document> {
        let path = self.0.join(name);
        if path.metadata().is_ok_and(|file| file.len() > LARGEST_FILE) {
            return Err(Error::unreadable(&path, "it is over the limit of 2 GB")
                .with_help("move it away for a report without its plots; for a trace, sample less often"));
        }
        Document::read(&path)
    }

    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let document = self.document(name)?;
        let damaged = |cause: serde_json::Error| document.error(cause).with_help("make the results again");
        match serde_json::from_str::<Versioned>(document.text()).map_err(damaged)?.format {
            Summary::FORMAT => serde_json::from_str(document.text()).map_err(damaged),
            other => Err(document
                .error(format_args!("its format is {other}, and this rackem reads format {}", Summary::FORMAT))
                .with_help("use the version of rackem that wrote it")),
        }
    }

    /// Visits each row of the table `name`, which must have `columns`. A table that is absent has no rows.
    pub fn each_row(&self, name: &str, columns: &[&str], mut visit: impl FnMut(&Row) -> Result<()>) -> Result<()> {
        if !self.has(name) {
            return Ok(());
        }
        Table::new(self.document(name)?, columns, &[])?.rows().try_for_each(|row| visit(&row?))
    }

    /// What `read` makes of each row.
    pub fn rows<T>(&self, name: &str, columns: &[&str], mut read: impl FnMut(&Row) -> Result<T>) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.each_row(name, columns, |row| read(row).map(|row| rows.push(row)))?;
        Ok(rows)
    }
}

/// The cells of a result table, any of which may be empty.
pub trait Cells {
    fn text(&self, column: &str) -> &str;
    /// Text that every row of ours has, and a spreadsheet's row of totals does not.
    fn name(&self, column: &str) -> Result<&str>;
    fn number(&self, column: &str) -> Result<f64>;
    fn number_if_any(&self, column: &str) -> Result<Option<f64>>;
}

impl Cells for Row<'_> {
    fn text(&self, column: &str) -> &str {
        self.optional(column).map_or("", Field::text)
    }

    fn name(&self, column: &str) -> Result<&str> {
        self.get(column).map(Field::text)
    }

    fn number(&self, column: &str) -> Result<f64> {
        self.get(column)?.number()
    }

    fn number_if_any(&self, column: &str) -> Result<Option<f64>> {
        self.optional(column).map(Field::number).transpose()
    }
}

/// Values by name, in the order in which the names first came.
#[derive(Default)]
pub struct Groups<T> {
    positions: FxHashMap<String, usize>,
    pub list: Vec<(String, T)>,
}

impl<T: Default> Groups<T> {
    pub fn position(&mut self, name: &str) -> usize {
        self.positions.get(name).copied().unwrap_or_else(|| {
            self.positions.insert(name.into(), self.list.len());
            self.list.push((name.into(), T::default()));
            self.list.len() - 1
        })
    }

    pub fn of(&mut self, name: &str) -> &mut T {
        let position = self.position(name);
        &mut self.list[position].1
    }
}

/// The `count` items with the greatest `weight`, greatest first.
pub fn greatest<T>(items: impl IntoIterator<Item = T>, count: usize, weight: impl Fn(&T) -> f64) -> Vec<T> {
    let mut weighed: Vec<(f64, T)> = items.into_iter().map(|item| (weight(&item), item)).collect();
    weighed.sort_by(|a, b| b.0.total_cmp(&a.0));
    weighed.into_iter().take(count).map(|(_, item)| item).collect()
}
