//! The one reader of users' text files: tables with named columns, and lines of words.
//!
//! Both hand out [`Field`]s, whose errors name the file, the line and the column.

#[cfg(test)]
pub mod damage;
pub mod date;
mod field;
mod formula;
mod header;
mod number;
mod table;
mod words;

use std::fs;
use std::path::{Path, PathBuf};

pub use field::Field;
pub use formula::cell;
pub use header::normal as normal_heading;
pub use table::{Row, Table};
pub use words::Line;

use super::{Error, Result};

/// A share as a percentage, or a dash.
pub fn percent(share: impl Into<Option<f64>>) -> String {
    share.into().map_or("-".into(), |share| format!("{:.1}%", share * 100.0))
}

/// The names in a cell that holds a list.
pub fn names(list: &str) -> impl Iterator<Item = &str> {
    list.split(|c: char| c.is_whitespace() || ",;|".contains(c)).filter(|name| !name.is_empty())
}

/// A text file, with no byte-order mark and with `\n` at the end of its lines.
#[derive(Clone, Debug)]
pub struct Document {
    path: PathBuf,
    text: String,
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        // A pipe or a device might never end.
        if !fs::metadata(path).map_err(|cause| Error::unreadable(path, cause))?.is_file() {
            return Err(Error::unreadable(path, "it is not a regular file"));
        }
        let text =
            String::from_utf8(fs::read(path).map_err(|cause| Error::unreadable(path, cause))?).map_err(|_| {
                Error::unreadable(path, "it is not UTF-8 text")
                    .with_help("save it as UTF-8; in a spreadsheet, choose \"CSV UTF-8\"")
            })?;
        Ok(Self::new(path, text))
    }

    /// `text` as if it had been read from `path`.
    pub fn new(path: impl Into<PathBuf>, text: impl Into<String>) -> Self {
        let mut text = text.into();
        text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
        if text.contains('\r') {
            text = text.replace("\r\n", "\n").replace('\r', "\n");
        }
        Self { path: path.into(), text }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Something is wrong with the file as a whole.
    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        Error::input(message).in_file(&self.path)
    }

    /// The file ended after `found` of the `things` that it declared.
    pub fn truncated(&self, found: usize, declared: u64, things: &str) -> Error {
        self.error(format_args!("the file declares {declared} {things}, but ends after {found}"))
            .with_help("it may be truncated; if not, correct the count at its top")
    }

    /// A note about the file for the summary, which is the same wherever the file lies.
    pub fn remark(&self, remark: impl std::fmt::Display) -> String {
        format!("{}: {remark}", self.path.file_name().unwrap_or_default().display())
    }
}

/// The start of `text`, for a message.
pub fn excerpt(text: &str) -> String {
    const LONGEST: usize = 60;
    let shown = text.chars().take(LONGEST).map(|c| if c.is_control() { ' ' } else { c });
    shown.chain(text.chars().nth(LONGEST).map(|_| '…')).collect()
}
