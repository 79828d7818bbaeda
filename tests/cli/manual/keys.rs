//! Generates docs/keys.md from `rackem schema`.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs;

use serde_json::Value;

use crate::markdown::{anchor, repository};
use crate::support::Sandbox;

const REGENERATE: &str = "UPDATE_MANUAL=1 cargo test --test cli manual::keys";

#[test]
fn the_tables_of_keys_follow_the_schema() {
    let schema: Value = serde_json::from_str(&Sandbox::new().ok(&["schema"])).unwrap();
    let mut tables = Tables { definitions: &schema["definitions"], anchors: HashMap::new() };
    let page = format!(
        "<!-- Generated from the doc comments of the settings types by `{REGENERATE}`. -->\n\n# Keys\n\n\
         This page lists every key of a [scenario file](scenario.md). It is generated from `rackem schema`.\n{}",
        tables.section("Top level", "", &schema, &[])
    );
    let path = repository("docs/keys.md");
    if std::env::var_os("UPDATE_MANUAL").is_some() {
        fs::write(&path, &page).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == page, "docs/keys.md is out of date; run `{REGENERATE}`");
}

/// A key's name and its description.
type Key<'a> = (&'a str, &'a str);

/// One of the shapes that a value may have, with the name of its definition if it has one.
type Form<'a> = (&'a str, &'a Value);

struct Tables<'a> {
    definitions: &'a Value,
    /// Where each table stands, by its keys, so that one that is used in several places is printed once.
    anchors: HashMap<Vec<Key<'a>>, String>,
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn description(schema: &Value) -> &str {
    schema["description"].as_str().unwrap_or_default()
}

fn properties(table: &Value) -> impl Iterator<Item = (&str, &Value)> {
    table["properties"].as_object().into_iter().flatten().map(|(name, schema)| (name.as_str(), schema))
}

/// The variants of a table that has a `kind`.
fn kinds(schema: &Value) -> impl Iterator<Item = &Value> {
    list(&schema["oneOf"]).iter().filter(|kind| kind["properties"]["kind"]["const"].is_string())
}

fn keys(table: &Value) -> Vec<Key<'_>> {
    let all = kinds(table).chain([table]).flat_map(properties);
    all.map(|(name, schema)| (name, description(schema))).collect()
}

fn sentences(text: &str, key: &str) -> String {
    let is_whole = text.ends_with('.') && !text.starts_with(char::is_lowercase);
    assert!(is_whole, "describe `{key}` in whole sentences, in its doc comment; it has {text:?}");
    text.replace('\n', " ").replace('|', "\\|")
}

impl<'a> Tables<'a> {
    /// The section of a table and those of the tables within it, without the keys that a table above has `shared`.
    fn section(&mut self, heading: &str, path: &str, table: &'a Value, shared: &[Key<'a>]) -> String {
        let level = if path.trim_end_matches(".NAME").contains('.') { "###" } else { "##" };
        let mut text = format!("\n{level} {heading}\n");
        if !description(table).is_empty() && self.is_defined(table) {
            text += &format!("\n{}\n", sentences(description(table), path));
        }
        let Some(first) = kinds(table).next() else {
            if keys(table).iter().any(|key| shared.contains(key)) {
                text += "\nIt takes the link keys of [`[topology]`](#topology).\n";
            }
            let (rows, within) = self.rows(path, table, |key| !shared.contains(key), shared);
            return text + &rows + &within;
        };
        let is_common = |key: &Key| key.0 != "kind" && kinds(table).all(|kind| keys(kind).contains(key));
        let common: Vec<Key> = keys(first).into_iter().filter(is_common).collect();
        let noun = path.trim_end_matches(".NAME").rsplit('.').next().unwrap();
        let title = |kind: &Value| {
            let name = kind["properties"]["kind"]["const"].as_str().unwrap();
            (name.to_owned(), format!("{}{} `{name}`", noun[..1].to_uppercase(), &noun[1..]))
        };
        let links = kinds(table).map(title).map(|(name, title)| format!("[`{name}`](#{})", anchor(&title)));
        text += &format!("\nThe kinds are {}.", links.collect::<Vec<_>>().join(", "));
        text += if common.is_empty() { "\n" } else { " Every kind takes these keys:\n" };
        let (rows, mut nested) = self.rows(path, first, |key| common.contains(key), &common);
        text += &rows;
        for kind in kinds(table) {
            let (rows, within) = self.rows(path, kind, |key| key.0 != "kind" && !common.contains(key), &common);
            text += &format!("\n#{level} {}\n\n{}\n{rows}", title(kind).1, sentences(description(kind), path));
            nested += &within;
        }
        text + &nested
    }

    /// The rows of the `wanted` keys, and the sections that they lead to.
    fn rows(
        &mut self,
        path: &str,
        table: &'a Value,
        wanted: impl Fn(&Key<'a>) -> bool,
        shared: &[Key<'a>],
    ) -> (String, String) {
        let (mut rows, mut within) = (String::new(), String::new());
        let others = Some(("NAME", &table["additionalProperties"])).filter(|(_, schema)| schema.is_object());
        for (name, schema) in properties(table).chain(others).filter(|(name, own)| wanted(&(name, description(own)))) {
            let mut forms = self.forms("", schema);
            // The schema has an empty table for each algorithm that has no settings.
            forms.retain(|(_, form)| form["additionalProperties"] != false || !keys(form).is_empty());
            if forms.is_empty() {
                continue;
            }
            let path = format!("{path}.{name}").trim_start_matches('.').to_owned();
            let mut values: Vec<String> = Vec::new();
            for &form in &forms {
                for value in self.values(&path, form, shared, &mut within) {
                    values.extend((!values.contains(&value)).then_some(value));
                }
            }
            let default = match &schema["default"] {
                _ if list(&table["required"]).contains(&name.into()) => "required".to_owned(),
                Value::String(text) if !text.is_empty() => format!("`{text}`"),
                Value::Array(items) if !items.is_empty() => format!("`{}`", schema["default"]),
                Value::Number(number) => format!("`{}`", number.as_f64().unwrap()),
                Value::Bool(flag) => format!("`{flag}`"),
                _ => String::new(),
            };
            let meaning = self.meaning(name, &path, schema, &forms);
            rows += &format!("| `{name}` | {} | {default} | {meaning} |\n", values.join(", "));
        }
        let header = if rows.is_empty() { "" } else { "\n| Key | Value | Default | Meaning |\n|---|---|---|---|\n" };
        (format!("{header}{rows}"), within)
    }

    fn meaning(&self, name: &str, path: &str, schema: &Value, forms: &[Form]) -> String {
        if forms.iter().any(|&(definition, form)| definition.is_empty() && !keys(form).is_empty()) {
            return format!("These are the settings of `{name}`.");
        }
        let alternatives = list(&schema["anyOf"]).iter().chain(forms.iter().map(|&(_, form)| form));
        let own = [schema].into_iter().chain(alternatives).map(description).find(|text| !text.is_empty());
        let mut text = sentences(own.unwrap_or_default(), path);
        for choice in forms.iter().flat_map(|(_, form)| list(&form["oneOf"])) {
            if let Some(value) = choice["const"].as_str() {
                // Those that are also a flag's help have no full stop.
                let words = format!("{}.", description(choice).trim_end_matches('.'));
                text += &format!("<br>`{value}`: {}", sentences(&words, path));
            }
        }
        text
    }

    /// What a value of one form may be. The section of a table that is new is added to `within`.
    fn values(
        &mut self,
        path: &str,
        (definition, form): Form<'a>,
        shared: &[Key<'a>],
        within: &mut String,
    ) -> Vec<String> {
        let named = [("Time", "time"), ("Bytes", "size"), ("Rate", "rate"), ("Power", "power"), ("Name", "name")];
        if let Some((_, word)) = named.iter().find(|(own, _)| *own == definition) {
            return vec![(*word).to_owned()];
        }
        if definition == "Selector" {
            return vec!["[selector](scenario.md#names-and-selectors)".to_owned()];
        }
        let inner = |key: &str| self.forms("", &form[key]).first().map(|&(_, inner)| inner);
        let tables = [
            (Some(form), "table", path.to_owned(), format!("`[{path}]`")),
            (inner("items"), "list", path.to_owned(), format!("`[[{path}]]`")),
            (inner("additionalProperties"), "tables", format!("{path}.NAME"), format!("`[{path}.NAME]`")),
        ];
        for (table, word, path, heading) in tables {
            let Some(table) = table.filter(|table| !keys(table).is_empty()) else { continue };
            let is_random = definition.starts_with("Parameters");
            let (word, heading) =
                if is_random { ("distribution", "Distributions".to_owned()) } else { (word, heading) };
            if let Entry::Vacant(place) = self.anchors.entry(keys(table)) {
                place.insert(anchor(&heading));
                *within += &self.section(&heading, &path, table, shared);
            }
            return vec![format!("[{word}](#{})", self.anchors[&keys(table)])];
        }
        let choices = list(&form["enum"]).iter().chain(list(&form["oneOf"]).iter().map(|choice| &choice["const"]));
        let choices: Vec<String> = choices.filter_map(Value::as_str).map(|choice| format!("`{choice}`")).collect();
        if !choices.is_empty() {
            return choices;
        }
        let types = list(&form["type"]).iter().chain([&form["type"]]).filter_map(Value::as_str);
        let words = types.filter(|&own| own != "null").map(|own| match own {
            "array" => "list",
            "object" => "table",
            other => other,
        });
        words.map(str::to_owned).collect()
    }

    fn forms(&self, definition: &'a str, schema: &'a Value) -> Vec<Form<'a>> {
        if let Some(name) = schema["$ref"].as_str().and_then(|reference| reference.strip_prefix("#/definitions/")) {
            return self.forms(name, &self.definitions[name]);
        }
        let parts: Vec<&Value> = list(&schema["allOf"]).iter().chain(list(&schema["anyOf"])).collect();
        match parts[..] {
            [] if schema["type"] == "null" => Vec::new(),
            [] => vec![(definition, schema)],
            _ => parts.into_iter().flat_map(|part| self.forms(definition, part)).collect(),
        }
    }

    /// The other tables are algorithms' settings, and their descriptions are the phrases that `--help` lists.
    fn is_defined(&self, table: &Value) -> bool {
        self.definitions.as_object().unwrap().values().any(|own| std::ptr::eq(own, table))
    }
}
