//! Hands a TOML value to serde, and takes serde's complaints as errors in the user's terms.

use std::fmt::{self, Display};

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{self, Deserializer, IntoDeserializer, Visitor};
use toml::Value;

use super::Error;
use super::text::excerpt;

pub struct Reader(pub Value);

#[derive(Debug)]
pub enum Complaint {
    UnknownKey { name: String, known: &'static [&'static str] },
    Other(Error),
}

impl Complaint {
    /// `also_known` are keys of the same table that are read elsewhere.
    pub fn to_error(&self, also_known: &[&str]) -> Error {
        match self {
            Self::UnknownKey { name, known } => Error::unknown_key(name, known.iter().chain(also_known).copied()),
            Self::Other(error) => error.clone(),
        }
    }
}

impl Display for Complaint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_error(&[]).fmt(f)
    }
}

impl std::error::Error for Complaint {}

impl de::Error for Complaint {
    fn custom<T: Display>(message: T) -> Self {
        Self::Other(Error::input(message))
    }

    fn unknown_field(name: &str, known: &'static [&'static str]) -> Self {
        Self::UnknownKey { name: name.into(), known }
    }

    fn unknown_variant(name: &str, known: &'static [&'static str]) -> Self {
        Self::Other(Error::unknown("value", name, known.iter().copied()))
    }

    fn missing_field(name: &'static str) -> Self {
        Self::custom(format_args!("the key `{name}` is missing"))
    }
}

impl IntoDeserializer<'_, Complaint> for Reader {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// Serde would say that it expected a `u32` or an `f64`.
macro_rules! numbers {
    ($expected:literal: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Complaint> {
            let found = self.0.clone();
            self.deserialize_any(visitor).map_err(|_| unexpected(&found, $expected))
        }
    )*};
}

fn unexpected(found: &Value, expected: &str) -> Complaint {
    de::Error::custom(format_args!("expected {expected}, not the {} {}", found.type_str(), excerpt(&found.to_string())))
}

impl<'de> Deserializer<'de> for Reader {
    type Error = Complaint;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Complaint> {
        match self.0 {
            Value::String(text) => visitor.visit_string(text),
            Value::Integer(number) => visitor.visit_i64(number),
            // TOML takes `1e6` for a float, but it may stand for a count.
            Value::Float(number) if number.fract() == 0.0 && number.abs() < 1e15 => visitor.visit_i64(number as i64),
            Value::Float(number) => visitor.visit_f64(number),
            Value::Boolean(flag) => visitor.visit_bool(flag),
            Value::Datetime(moment) => visitor.visit_string(moment.to_string()),
            Value::Array(items) => SeqDeserializer::new(items.into_iter().map(Self)).deserialize_any(visitor),
            Value::Table(table) => entries(table).deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Complaint> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Complaint> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, names: &[&str], visitor: V) -> Result<V::Value, Complaint> {
        match self.0 {
            Value::String(name) => visitor.visit_enum(name.into_deserializer()),
            Value::Table(table) if table.len() == 1 => visitor.visit_enum(MapAccessDeserializer::new(entries(table))),
            other => Err(unexpected(&other, &format!("one of {}", names.join(", ")))),
        }
    }

    numbers!("a number": deserialize_f32 deserialize_f64);
    numbers!("a whole number that is in range":
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);

    serde::forward_to_deserialize_any! {
        bool i128 u128 char str string bytes byte_buf unit unit_struct seq tuple tuple_struct map struct identifier
        ignored_any
    }
}

/// With `kind` first, since `kinds!` must see it before the keys that depend on it.
fn entries<'de>(mut table: toml::Table) -> MapDeserializer<'de, impl Iterator<Item = (String, Reader)>, Complaint> {
    MapDeserializer::new(table.remove_entry("kind").into_iter().chain(table).map(|(key, value)| (key, Reader(value))))
}
