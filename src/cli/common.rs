//! What the commands share: the scenario's arguments, and printing.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::example;
use crate::model::{Error, Mode, Result, text};
use crate::policy::Registry;
use crate::scenario::{Loader, Scenario};

#[derive(clap::Args, Clone, Debug)]
pub struct ScenarioArgs {
    /// A scenario file, or the name of a built-in example
    #[arg(value_hint = clap::ValueHint::FilePath)]
    pub scenario: PathBuf,
    /// Override a key of the scenario, as in topology.rate=10Gbit/s; repeatable
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Let the scenario start the programs that it names
    #[arg(long)]
    pub allow_exec: bool,
}

impl ScenarioArgs {
    pub fn loader(&self, registry: Registry) -> Loader {
        self.set.iter().fold(Loader::new().registry(registry).allow_exec(self.allow_exec), Loader::set)
    }

    /// The scenario, in `mode` if that is given.
    pub fn load(&self, registry: Registry, mode: Option<Mode>) -> Result<Scenario> {
        self.load_with(&self.loader(registry), mode)
    }

    /// As [`ScenarioArgs::load_with`], where a topology alone will do. Such a file has `kind` at its top.
    pub fn load_network(&self, loader: &Loader, mode: Option<Mode>) -> Result<Scenario> {
        let path = &self.scenario;
        let table =
            path.is_file().then(|| text::Document::read(path).ok()?.text().parse::<toml::Table>().ok()).flatten();
        if table.is_none_or(|table| !table.contains_key("kind") || table.contains_key("topology")) {
            return self.load_with(loader, mode);
        }
        let file = toml::Value::from(path.file_name().unwrap_or_default().display().to_string());
        let scenario = loader.parse(&format!("topology = {file}"), path.with_extension("lab"))?;
        Ok(mode.into_iter().fold(scenario, Scenario::with_mode))
    }

    pub fn load_with(&self, loader: &Loader, mode: Option<Mode>) -> Result<Scenario> {
        let path = &self.scenario;
        // A folder of the same name is most likely an earlier `--out`.
        let names_example = !path.is_file() && path.extension().is_none() && path.parent() == Some(Path::new(""));
        let scenario = if names_example {
            loader.parse(example::find(&path.to_string_lossy())?, path)
        } else {
            loader.load(path)
        }?;
        let mode = mode.unwrap_or(scenario.mode());
        Ok(scenario.with_mode(mode))
    }
}

/// The value of a flag such as `--max-error`. Only a percentage may be above the whole.
pub fn share(text: &str) -> Result<f64, &'static str> {
    let share = match text.strip_suffix('%') {
        Some(percent) => percent.trim().parse::<f64>().ok().map(|percent| percent / 100.0),
        None => text.parse().ok().filter(|&share| share <= 1.0),
    };
    share
        .filter(|share| (0.0..f64::INFINITY).contains(share))
        .ok_or("write a percentage such as 2%, or a share of 1 such as 0.02")
}

/// Writes to stdout. A reader that has gone, as `head` does, is no error.
pub fn print(text: impl Display) -> Result<()> {
    match writeln!(std::io::stdout().lock(), "{}", text.to_string().trim_end()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => Err(Error::failed(format!("cannot print: {cause}"))),
        _ => Ok(()),
    }
}

/// Prints a result for people, or as JSON.
pub fn show(result: &(impl Display + Serialize), json: bool) -> Result<()> {
    if json { print(serde_json::to_string_pretty(result).map_err(Error::failed)?) } else { print(result) }
}

pub fn warn(message: impl Display) {
    inform(format_args!("warning: {message}"));
}

/// Writes a line to stderr. If even that fails, there is nowhere left to say so.
pub fn inform(message: impl Display) {
    let _ = writeln!(std::io::stderr(), "{message}");
}

/// Prints an error with the line that it concerns.
pub fn report(error: &Error) {
    const WIDEST_QUOTE: usize = 120;
    let message = error.to_string();
    let (problem, help) = message.split_at(message.rfind("\n  help: ").unwrap_or(message.len()));
    let quote = error.file().filter(|file| file.is_file()).zip(error.line()).and_then(|(file, number)| {
        let document = text::Document::read(file).ok()?;
        let line = document.text().lines().nth(number.checked_sub(1)?)?;
        let printable: String = line.chars().map(|c| if c.is_control() { ' ' } else { c }).take(WIDEST_QUOTE).collect();
        Some(format!("\n  {number} | {printable}"))
    });
    inform(format_args!("error: {problem}{}{help}", quote.unwrap_or_default()));
}
