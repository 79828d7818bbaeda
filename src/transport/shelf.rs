//! Implementations of one trait by name, each with its own table of settings.

use std::sync::Arc;

use schemars::{Schema, SchemaGenerator};
use toml::Table;

use crate::model::Result;
use crate::model::settings::{self, PolicySettings};

/// Makes a `T`, with its settings, for each `Site`: a connection or a switch.
pub type Maker<Site, T> = Arc<dyn Fn(&Site) -> Result<Box<T>> + Send + Sync>;

pub struct Entry<Site, T: ?Sized> {
    pub name: String,
    pub summary: String,
    schema: fn(&mut SchemaGenerator) -> Schema,
    /// Checks a settings table and fills in its defaults.
    pub(super) resolve: fn(Table) -> Result<Table>,
    pub(super) configure: Box<dyn Fn(Table) -> Result<Maker<Site, T>> + Send + Sync>,
}

pub struct Shelf<Site, T: ?Sized> {
    entries: Vec<Arc<Entry<Site, T>>>,
}

impl<Site, T: ?Sized> Clone for Shelf<Site, T> {
    fn clone(&self) -> Self {
        Self { entries: self.entries.clone() }
    }
}

impl<Site, T: ?Sized> Default for Shelf<Site, T> {
    fn default() -> Self {
        Self { entries: Vec::new() }
    }
}

impl<Site, T: ?Sized> Shelf<Site, T> {
    /// A name that is taken is replaced, so a user's own survives a later built-in one of the same name.
    pub(super) fn add<S: PolicySettings + Send + Sync>(
        &mut self,
        name: &str,
        summary: &str,
        build: impl Fn(&S, &Site) -> Result<Box<T>> + Send + Sync + 'static,
    ) {
        let build = Arc::new(build);
        self.entries.retain(|entry| entry.name != name);
        self.entries.push(Arc::new(Entry {
            name: name.into(),
            summary: summary.into(),
            schema: S::json_schema,
            resolve: |table| settings::to_table(&settings::read::<S>(table)?),
            configure: Box::new(move |table| {
                let (settings, build) = (settings::read::<S>(table)?, Arc::clone(&build));
                Ok(Arc::new(move |site| build(&settings, site)))
            }),
        }));
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry<Site, T>> {
        self.entries.iter().map(|entry| &**entry)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries().map(|entry| entry.name.as_str())
    }

    /// Each entry's name, with the JSON Schema of its table.
    pub fn schemas(&self, generator: &mut SchemaGenerator) -> Vec<(&str, serde_json::Value)> {
        let schemas = self.entries().map(|entry| {
            let mut table = (entry.schema)(generator).to_value();
            table["description"] = entry.summary.as_str().into();
            (entry.name.as_str(), table)
        });
        schemas.collect()
    }

    pub(super) fn find(&self, name: &str) -> Option<&Entry<Site, T>> {
        self.entries().find(|entry| entry.name == name)
    }

    /// Splits `table` into the settings tables of entries, and the rest.
    pub(super) fn split(&self, table: Table) -> (Table, Table) {
        table.into_iter().partition(|(key, value)| value.is_table() && self.find(key).is_some())
    }

    /// Checks each of `tables` by making its entry for `trial`, and fills in its defaults. Empty ones are left out.
    pub(super) fn resolve(&self, tables: Table, trial: &Site) -> Result<Table> {
        let mut resolved = Table::new();
        for (name, value) in tables {
            let (Some(entry), toml::Value::Table(table)) = (self.find(&name), value) else { continue };
            let checked = (entry.configure)(table.clone()).and_then(|make| make(trial));
            let table = checked.and_then(|_| (entry.resolve)(table)).map_err(|error| error.at_key(&name))?;
            resolved.extend((!table.is_empty()).then(|| (name, table.into())));
        }
        Ok(resolved)
    }
}
