//! Puts a scenario together from its file, its topology file and overrides, and remembers where each key came from.

use std::path::{Path, PathBuf};

use toml::de::{DeTable, DeValue};
use toml::{Spanned, Table, Value};

use crate::model::{Error, Result, settings, text};

#[derive(Debug)]
pub struct Source {
    main: File,
    topology: Option<File>,
    /// The dotted keys that `--set` gave, in order.
    overrides: Vec<String>,
    /// The names of its `[variant.NAME]` tables, and those that were chosen.
    pub variants: Vec<String>,
    pub chosen_variants: Vec<String>,
}

/// The key that holds the variants, and that an override chooses one by.
pub const VARIANT: &str = "variant";

#[derive(Debug)]
struct File(text::Document);

impl Source {
    pub fn assemble(main: text::Document, overrides: &[String]) -> Result<(Self, Table)> {
        let main = File(main);
        let table = main.parse()?;
        Self::layer(main, table, overrides)
    }

    /// As [`Source::assemble`], for keys that come from no file. Errors call them `name`.
    pub fn of_table(name: &str, table: Table, overrides: &[String]) -> Result<(Self, Table)> {
        Self::layer(File(text::Document::new(name, "")), table, overrides)
    }

    fn layer(main: File, mut table: Table, overrides: &[String]) -> Result<(Self, Table)> {
        let mut source =
            Self { main, topology: None, overrides: Vec::new(), variants: Vec::new(), chosen_variants: Vec::new() };
        // A topology file is read as late as possible, so that `--set topology=FILE` can replace one that is missing.
        let mut topology_base = source.main.folder().to_owned();
        for assignment in overrides {
            let (key, value) = parse_assignment(assignment)?;
            match &key[..] {
                [first] if first == VARIANT && !value.is_table() => {
                    let name = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                    source.choose_variant(name, &mut table, &mut topology_base)?;
                    continue;
                }
                [first] if first == "topology" => (source.topology, topology_base) = (None, PathBuf::new()),
                [first, ..] if first == "topology" => source.include_topology(&mut table, &topology_base)?,
                _ => {}
            }
            assign(&mut table, &key, value)
                .map_err(|problem| Error::input(format!("--set {assignment}: {problem}")))?;
            source.overrides.push(key.join("."));
        }
        source.include_topology(&mut table, &topology_base)?;
        source.variants = source.variants_of(&table)?.into_iter().map(|(name, _)| name).collect();
        table.remove(VARIANT);
        Ok((source, table))
    }

    fn variants_of(&self, table: &Table) -> Result<Vec<(String, Table)>> {
        let Some(variants) = table.get(VARIANT) else { return Ok(Vec::new()) };
        let tables = variants.as_table().and_then(|variants| {
            variants.iter().map(|(name, keys)| Some((name.clone(), keys.as_table()?.clone()))).collect()
        });
        let help = "write `[variant.NAME]` above the keys that it changes, and choose it with `--set variant=NAME`";
        tables.ok_or_else(|| self.locate(Error::input("must hold only tables").with_help(help).at_key(VARIANT)))
    }

    fn choose_variant(&mut self, name: String, table: &mut Table, topology_base: &mut PathBuf) -> Result<()> {
        let variants = self.variants_of(table)?;
        let unknown = || Error::unknown("variant", &name, variants.iter().map(|(name, _)| name.as_str()));
        let (_, keys) = variants.iter().find(|(own, _)| *own == name).ok_or_else(unknown)?;
        match keys.get("topology") {
            Some(Value::Table(_)) => self.include_topology(table, topology_base)?,
            Some(_) => (self.topology, *topology_base) = (None, self.folder().to_owned()),
            None => {}
        }
        *table = settings::overlay(std::mem::take(table), keys.clone());
        self.chosen_variants.push(name);
        Ok(())
    }

    fn include_topology(&mut self, table: &mut Table, base: &Path) -> Result<()> {
        let Some(Value::String(name)) = table.get("topology") else { return Ok(()) };
        let file = File(text::Document::read(&base.join(name)).map_err(|error| self.locate(error.at_key("topology")))?);
        let mut included = file.parse()?;
        // The keys may stand alone or under `[topology]`, so any scenario can lend its network.
        table.insert("topology".into(), included.remove("topology").filter(Value::is_table).unwrap_or(included.into()));
        self.overrides.retain(|key| key != "topology");
        self.topology = Some(file);
        Ok(())
    }

    pub fn folder(&self) -> &Path {
        self.main.folder()
    }

    /// The folder that a file name given at `key` is relative to.
    pub fn folder_of(&self, key: &str) -> &Path {
        if self.overrides.iter().any(|set| below(key, set).is_some()) { Path::new("") } else { self.folder() }
    }

    /// Adds to an error that names a key the place where that key was written.
    pub fn locate(&self, error: Error) -> Error {
        let Some(key) = error.key().filter(|_| error.file().is_none()) else { return error };
        let in_variants =
            self.chosen_variants.iter().rev().map(|name| self.main.find(&format!("{VARIANT}.{name}.{key}")));
        let in_variant = in_variants.into_iter().find(|&(_, exact)| exact);
        let (file, (line, exact)) = match (&self.topology, below(key, "topology")) {
            _ if let Some(found) = in_variant => (&self.main, found),
            (Some(file), Some(inner)) => (file, file.find(inner).max(file.find(key))),
            _ => (&self.main, self.main.find(key)),
        };
        let overridden = |set: &String| below(key, set).is_some() || (!exact && below(set, key).is_some());
        match line {
            _ if self.overrides.iter().any(overridden) => error.in_file(Path::new("--set")),
            Some(line) => error.at_line(file.0.path(), line),
            None => error.in_file(file.0.path()),
        }
    }
}

impl File {
    fn folder(&self) -> &Path {
        self.0.path().parent().unwrap_or(Path::new(""))
    }

    fn parse(&self) -> Result<Table> {
        let mut table = settings::parse(&self.0)?;
        table.iter_mut().for_each(|(key, value)| anchor_paths(key, value, self.folder()));
        Ok(table)
    }

    /// The line of `key`, or else of the nearest table around it, and whether it is the key's own.
    fn find(&self, key: &str) -> (Option<usize>, bool) {
        let Ok(root) = DeTable::parse(self.0.text()) else { return (None, false) };
        let root = Spanned::new(root.span(), DeValue::Table(root.into_inner()));
        let (mut value, mut rest, mut offset) = (&root, key, None);
        while let Some((start, inner, after)) = step(value.get_ref(), rest) {
            (value, rest, offset) = (inner, after, Some(start));
        }
        (offset.map(|offset| settings::line_at(self.0.text(), offset)), rest.is_empty() && offset.is_some())
    }
}

/// Follows the first part of a dotted key. Names may hold dots themselves, so each is tried as a prefix.
fn step<'a, 'i, 'k>(value: &'a DeValue<'i>, key: &'k str) -> Option<(usize, &'a Spanned<DeValue<'i>>, &'k str)> {
    match value {
        DeValue::Table(table) => {
            table.iter().find_map(|(name, inner)| Some((name.span().start, inner, below(key, name.get_ref())?)))
        }
        DeValue::Array(items) => {
            let (index, rest) = key.split_once('.').unwrap_or((key, ""));
            let item = items.get(index.parse::<usize>().ok()?)?;
            Some((item.span().start, item, rest))
        }
        _ => None,
    }
}

/// The rest of `key`, if it is `outer` or lies inside it.
fn below<'k>(key: &'k str, outer: &str) -> Option<&'k str> {
    let rest = key.strip_prefix(outer)?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('.') }
}

fn is_path_key(key: &str) -> bool {
    key == "path" || key.ends_with("_path")
}

/// Makes every file name absolute, so that the resolved scenario runs from anywhere.
fn anchor_paths(key: &str, value: &mut Value, folder: &Path) {
    match value {
        Value::String(name) if is_path_key(key) => {
            let path = folder.join(&*name);
            *name = path.canonicalize().or_else(|_| std::path::absolute(&path)).unwrap_or(path).display().to_string();
        }
        Value::Table(table) => table.iter_mut().for_each(|(key, inner)| anchor_paths(key, inner, folder)),
        Value::Array(items) => items.iter_mut().for_each(|item| anchor_paths(key, item, folder)),
        _ => {}
    }
}

fn parts_of(dotted_key: &str) -> Option<Vec<String>> {
    let (mut nested, mut parts) = (Value::Table(format!("{dotted_key} = 0").parse().ok()?), Vec::new());
    while let Value::Table(table) = nested {
        let (part, inner) = table.into_iter().next()?;
        parts.push(part);
        nested = inner;
    }
    Some(parts)
}

/// Sets a dotted key as `--set` does, to a value that has its type already.
pub fn set_key(table: &mut Table, key: &str, mut value: Value) -> Result<()> {
    let parts = parts_of(key).ok_or_else(|| Error::input("is not a dotted key"))?;
    parts.last().into_iter().for_each(|last| anchor_paths(last, &mut value, Path::new("")));
    assign(table, &parts, value).map_err(Error::input)
}

fn parse_assignment(assignment: &str) -> Result<(Vec<String>, Value)> {
    let malformed = || {
        Error::input(format!("--set {assignment}: this is not KEY=VALUE"))
            .with_help("write a dotted key and a value, as in `--set topology.rate=10Gbit/s`")
    };
    let (key, text) = assignment.split_once('=').ok_or_else(malformed)?;
    let parts = parts_of(key).ok_or_else(malformed)?;
    let last = parts.last().ok_or_else(malformed)?;
    let text = text.trim();
    let typed = text.parse::<Value>().ok().filter(|value| value.is_str() || !is_path_key(last));
    let mut value = typed.unwrap_or_else(|| text.into());
    anchor_paths(last, &mut value, Path::new(""));
    Ok((parts, value))
}

/// Numbers in `key` pick from lists; one past the end adds to the list.
fn assign(table: &mut Table, key: &[String], value: Value) -> Result<(), String> {
    let mut root = Value::Table(std::mem::take(table));
    let mut place = &mut root;
    for (depth, part) in key.iter().enumerate() {
        let outer = key[..depth].join(".");
        let starts_list = key.get(depth + 1).is_some_and(|next| next == "0") && part != "workload" && part != "hosts";
        let empty = if starts_list { Value::Array(Vec::new()) } else { Table::new().into() };
        place = match place {
            Value::Table(table) => table.entry(part).or_insert(empty),
            Value::Array(items) => {
                let count = items.len();
                let index = part.parse().ok().filter(|&index: &usize| index <= count);
                let index =
                    index.ok_or_else(|| format!("`{outer}` is a list of {count}; pick one by its number, from 0"))?;
                items.extend((index == count).then_some(empty));
                &mut items[index]
            }
            _ => return Err(format!("`{outer}` is a single value, and has no key `{part}`")),
        };
    }
    *place = value;
    if let Value::Table(assigned) = root {
        *table = assigned;
    }
    Ok(())
}
