//! The one error type: what went wrong, where, and what would be right.

use std::fmt;
use std::path::{Path, PathBuf};

/// The result of anything that can fail in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose problem an error is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file, setting or argument is wrong. The command exits with 2.
    Input,
    /// Anything else. The command exits with 1.
    Failed,
}

/// A message for the user, with the file, line and key that it concerns where those are known.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    help: Option<String>,
    key: Option<String>,
    /// The key is complete, and takes no more tables in front.
    rooted: bool,
    is_unknown_key: bool,
    file: Option<PathBuf>,
    line: Option<usize>,
}

impl Error {
    /// A file, setting or argument is wrong.
    pub fn input(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Input, message.to_string())
    }

    /// Something other than the input went wrong.
    pub fn failed(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Failed, message.to_string())
    }

    fn new(kind: ErrorKind, message: String) -> Self {
        Self(Box::new(Details {
            kind,
            message,
            help: None,
            key: None,
            rooted: false,
            is_unknown_key: false,
            file: None,
            line: None,
        }))
    }

    /// An input file could not be read.
    pub(crate) fn unreadable(path: &Path, cause: impl fmt::Display) -> Self {
        Self::input(format!("cannot read {}: {cause}", path.display()))
    }

    /// An output file could not be written.
    pub(crate) fn unwritable(path: &Path, cause: impl fmt::Display) -> Self {
        Self::failed(format!("cannot write {}: {cause}", path.display()))
    }

    /// `name` is none of the `known` names of its `kind`; offers the nearest.
    pub(crate) fn unknown<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        const MOST_LISTED: usize = 24;
        let known: Vec<&str> = known.into_iter().collect();
        let error = Self::input(format!("unknown {kind} `{name}`"));
        match nearest(name, known.iter().copied()) {
            Some(near) => error.with_help(format!("did you mean `{near}`?")),
            None if known.is_empty() || known.len() > MOST_LISTED => error,
            None => error.with_help(format!("use one of: {}", known.join(", "))),
        }
    }

    /// As [`Error::unknown`], for a key of a table of settings.
    pub(crate) fn unknown_key<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let mut error = Self::unknown("key", name, known);
        error.0.is_unknown_key = true;
        error
    }

    pub(crate) fn is_unknown_key(&self) -> bool {
        self.0.is_unknown_key
    }

    /// Says what would be right.
    #[must_use]
    pub fn with_help(mut self, help: impl fmt::Display) -> Self {
        self.0.help = Some(help.to_string());
        self
    }

    /// Names the scenario key at fault. Each enclosing table adds its own name in front, and the scenario turns the
    /// whole dotted key into a file and line. An error that already lies in a file stays there.
    #[must_use]
    pub fn at_key(mut self, key: impl fmt::Display) -> Self {
        if self.0.file.is_none() && !self.0.rooted {
            self.0.key = Some(match self.0.key.take() {
                Some(inner) => format!("{key}.{inner}"),
                None => key.to_string(),
            });
        }
        self
    }

    /// As [`Error::at_key`], for a key that starts at the top of the scenario, whichever table was being read.
    #[must_use]
    pub(crate) fn at_root_key(self, key: impl fmt::Display) -> Self {
        let mut error = self.at_key(key);
        error.0.rooted = true;
        error
    }

    /// Names the file at fault, unless one is named already.
    #[must_use]
    pub(crate) fn in_file(mut self, file: &Path) -> Self {
        self.0.file.get_or_insert_with(|| file.to_owned());
        self
    }

    /// Names the file and the line (from 1) at fault, unless a file is named already.
    #[must_use]
    pub(crate) fn at_line(mut self, file: &Path, line: usize) -> Self {
        if self.0.file.is_none() {
            self.0.line = Some(line);
        }
        self.in_file(file)
    }

    /// Whose problem this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What would be right.
    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    /// The dotted scenario key at fault.
    pub fn key(&self) -> Option<&str> {
        self.0.key.as_deref()
    }

    /// The file at fault.
    pub fn file(&self) -> Option<&Path> {
        self.0.file.as_deref()
    }

    /// The line at fault, from 1.
    pub fn line(&self) -> Option<usize> {
        self.0.line
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.file(), self.line()) {
            (Some(file), Some(line)) => write!(f, "{}:{line}: ", file.display())?,
            (Some(file), None) => write!(f, "{}: ", file.display())?,
            _ => {}
        }
        if let Some(key) = self.key() {
            write!(f, "{key}: ")?;
        }
        f.write_str(&self.0.message)?;
        self.help().map_or(Ok(()), |help| write!(f, "\n  help: {help}"))
    }
}

impl std::error::Error for Error {}

/// The candidate that `name` is most likely a slip for.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&name, candidate), candidate))
        .filter(|&(likeness, _)| likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}
