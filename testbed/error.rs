//! Errors that can cross from the worker to its parent, each with its remedy where there is one.

use std::fmt::Display;
use std::io;

use serde::{Deserialize, Serialize};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// The caller asked for something that cannot be.
    Input,
    /// The same, where that is a congestion control.
    Congestion,
    /// This machine does not let this user make namespaces.
    Refused,
    Failed,
}

#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub help: Option<String>,
}

impl Error {
    pub(in crate::testbed) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string(), help: None }
    }

    pub(in crate::testbed) fn failed(message: impl Display) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    pub(in crate::testbed) fn with_help(self, help: impl Display) -> Self {
        Self { help: Some(help.to_string()), ..self }
    }
}

/// Says what a failed system call was for.
pub(in crate::testbed) trait Context<T> {
    /// `action` completes "cannot ...".
    fn to(self, action: impl Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for std::result::Result<T, E> {
    fn to(self, action: impl Display) -> Result<T> {
        self.map_err(|cause| {
            let cause = cause.into();
            let error = Error::failed(format!("cannot {action}: {cause}"));
            match cause.raw_os_error() {
                Some(libc::EMFILE) => error.with_help(
                    "each host, router and running flow needs two open files; raise the hard limit (`ulimit -Hn`)",
                ),
                _ => error,
            }
        })
    }
}
