//! Stands in for the testbed on systems that have no network namespaces.

use super::{Fabric, Setup};
use crate::model::{Error, Rate, Result};

pub fn review(_: &Setup) -> Result<Vec<String>> {
    Err(needs_linux())
}

pub fn open(_: &Setup) -> Result<Box<dyn Fabric>> {
    Err(needs_linux())
}

pub fn least_dilation(_: &Setup, _: Option<Rate>) -> Result<f64> {
    Err(needs_linux())
}

/// Does nothing on this system, which has no testbed.
pub fn serve_if_worker() {}

fn needs_linux() -> Error {
    Error::failed("the testbed needs Linux").with_help("use `--mode packet`, or run in a Linux virtual machine")
}
