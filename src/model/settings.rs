//! What every part uses to define and check its own settings.
//!
//! A settings type derives `Deserialize` (with `deny_unknown_fields`), `Serialize` for the resolved scenario and
//! `JsonSchema`. Errors name a key with [`Error::at_key`], and the scenario finds its line. A key called `path`, or
//! ending in `_path`, is a file: it is absolute by the time that it is read.

use std::fmt::Display;
use std::path::Path;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::setting_reader::Reader;
use super::text::Document;
use super::{Error, Result};

/// What a policy reads from its `[policy.NAME]` table, or a congestion control from `[transport.NAME]`.
/// Every key should have a default.
pub trait PolicySettings: DeserializeOwned + Serialize + JsonSchema + 'static {}

impl<S: DeserializeOwned + Serialize + JsonSchema + 'static> PolicySettings for S {}

/// The settings of a policy that has none.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NoSettings {}

/// Refuses the setting `key` with `message`, unless `holds`. The scenario adds the file and the line.
pub fn require(holds: bool, key: &str, message: impl Display) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::input(message).at_key(key)) }
}

/// Refuses `key` unless `value` is a finite number above zero.
pub fn require_positive(value: f64, key: &str) -> Result<()> {
    require(value > 0.0 && value.is_finite(), key, "must be above zero")
}

/// Refuses `key` unless `value` is a share.
pub fn require_share(value: f64, key: &str) -> Result<()> {
    require((0.0..=1.0).contains(&value), key, format_args!("must be from 0 to 1, not {value}"))
}

/// The key that says where a program runs. The other strings of its table name files from there.
pub const FOLDER_KEY: &str = "folder_path";

/// Refuses the `table` of a program unless programs are `allowed`. It runs in `folder` unless it names another.
pub fn allow_program(table: &mut Table, folder: &Path, allowed: bool) -> Result<()> {
    if !allowed {
        return Err(Error::input("this scenario would start a program, which was not allowed")
            .with_help("if you trust that command, add `--allow-exec` (in Rust, `Loader::allow_exec`)")
            .at_key(if table.contains_key("command") { "command" } else { "kind" }));
    }
    let folder = Path::new(".").join(folder);
    let folder = folder.canonicalize().map_err(|cause| Error::unreadable(&folder, cause))?;
    table.entry(FOLDER_KEY).or_insert(folder.display().to_string().into());
    Ok(())
}

/// Parses a TOML file.
pub fn parse(document: &Document) -> Result<Table> {
    let (text, path) = (document.text(), document.path());
    text.parse().map_err(|error: toml::de::Error| {
        let line = line_at(text, error.span().map_or(0, |span| span.start));
        let problem = Error::input(error.message().trim()).at_line(path, line);
        // TOML takes `10Gbit/s` for a broken number.
        let value =
            text.lines().nth(line - 1).and_then(|line| line.split_once('=')).map_or("", |(_, value)| value.trim());
        let needs_quotes = value.starts_with(char::is_alphanumeric) && value.parse::<Value>().is_err();
        if needs_quotes {
            problem.with_help(format!("put text and quantities in quotes: \"{value}\""))
        } else {
            problem
        }
    })
}

/// The line, from 1, that holds byte `offset` of `text`.
pub fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

/// Reads `value` as a `T`. An error carries the dotted key at fault, and offers the nearest name for an unknown one.
pub fn read<T: DeserializeOwned>(value: impl Into<Value>) -> Result<T> {
    read_beside(value, &[])
}

/// As [`read`], for a table from which the keys `taken` were removed to be read elsewhere.
pub fn read_beside<T: DeserializeOwned>(value: impl Into<Value>, taken: &[&str]) -> Result<T> {
    serde_path_to_error::deserialize(Reader(value.into())).map_err(|error| {
        let segments = error.path().iter().rev().map(|segment| match segment {
            serde_path_to_error::Segment::Seq { index } => index.to_string(),
            other => other.to_string(),
        });
        let taken = if error.path().iter().len() == 1 { taken } else { &[] };
        segments.fold(error.inner().to_error(taken), Error::at_key)
    })
}

/// Settings as a table that reads back the same.
pub fn to_table(settings: &impl Serialize) -> Result<Table> {
    Table::try_from(settings).map_err(Error::failed)
}

/// `base` with the keys of `layer` in place of its own. Tables that both have are joined likewise.
pub fn overlay(mut base: Table, layer: Table) -> Table {
    for (key, value) in layer {
        let value = match (base.remove(&key), value) {
            (Some(Value::Table(below)), Value::Table(above)) => overlay(below, above).into(),
            (_, value) => value,
        };
        base.insert(key, value);
    }
    base
}

/// Defines an enum of settings types that a table's `kind` chooses between.
///
/// `#[serde(tag = "kind")]` buffers the table, and so loses the key that an error concerns; this does not.
macro_rules! kinds {
    ($(#[$meta:meta])* $vis:vis enum $name:ident { $($(#[$doc:meta])* $kind:literal => $variant:ident($settings:ty),)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, serde::Serialize, schemars::JsonSchema)]
        #[serde(tag = "kind")]
        $vis enum $name {
            $($(#[$doc])* #[serde(rename = $kind)] $variant($settings),)+
        }

        impl $name {
            pub const KINDS: &[&str] = &[$($kind),+];
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
                use serde::de::value::MapAccessDeserializer;
                use serde::de::{Error, MapAccess, Visitor};

                #[derive(serde::Deserialize)]
                enum Kind {
                    $(#[serde(rename = $kind)] $variant,)+
                }

                struct ByKind;

                impl<'de> Visitor<'de> for ByKind {
                    type Value = $name;

                    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                        f.write_str("a table with a `kind`")
                    }

                    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> std::result::Result<$name, A::Error> {
                        if map.next_key::<String>()?.as_deref() != Some("kind") {
                            let kinds = $name::KINDS.join(", ");
                            return Err(Error::custom(format!("the key `kind` is missing; use one of: {kinds}")));
                        }
                        let kind = map.next_value()?;
                        let rest = MapAccessDeserializer::new(map);
                        match kind {
                            $(Kind::$variant => <$settings as serde::Deserialize>::deserialize(rest).map($name::$variant),)+
                        }
                    }
                }

                deserializer.deserialize_map(ByKind)
            }
        }
    };
}
pub(crate) use kinds;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Transport;

    kinds! {
        enum Choice {
            "tcp" => Tcp(Transport),
        }
    }

    fn refusal(text: &str) -> Error {
        read::<std::collections::BTreeMap<String, Vec<Choice>>>(text.parse::<Table>().unwrap()).unwrap_err()
    }

    #[test]
    fn an_error_inside_a_kind_keeps_its_key() {
        let error = refusal("[[a]]\nkind = 'tcp'\n[[a]]\nmss = 1460\nkind = 'tcp'");
        assert_eq!(error.key(), Some("a.1.mss"));
        assert!(error.to_string().contains("has no unit"), "{error}");
    }

    #[test]
    fn a_count_may_have_an_exponent_but_no_fraction() {
        let window = |text: &str| read::<Transport>(text.parse::<Table>().unwrap()).map(|read| read.initial_window);
        assert_eq!(window("initial_window = 1e3").unwrap(), 1000);
        assert!(window("initial_window = 1.5").unwrap_err().to_string().contains("whole number"));
    }

    #[test]
    fn an_unknown_key_or_kind_offers_the_nearest() {
        let error = refusal("[[a]]\nkind = 'tcp'\nmin_rt = '1s'");
        assert_eq!((error.key(), error.help()), (Some("a.0.min_rt"), Some("did you mean `min_rto`?")));
        let error = refusal("[[a]]\nkind = 'tcpp'");
        assert_eq!((error.key(), error.help()), (Some("a.0.kind"), Some("did you mean `tcp`?")));
    }
}
