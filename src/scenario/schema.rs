//! The JSON Schema of scenario files: what the settings types derive, and what is read apart from them.

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::Document;
use crate::policy::{Registry, external};

pub fn schema(registry: &Registry) -> Value {
    // Draft 7 is the latest that TOML editors understand.
    let mut generator = SchemaSettings::draft07().into_generator();
    let tables: Vec<Value> = registry.entries().iter().map(|entry| (entry.schema)(&mut generator).to_value()).collect();
    let algorithms = registry.congestion.entries();
    let algorithm_tables: Vec<Value> = algorithms.iter().map(|entry| (entry.schema)(&mut generator).into()).collect();
    let program = generator.subschema_for::<external::Settings>().to_value();
    let mut root = generator.into_root_schema_for::<Document>().to_value();
    let names = |key: &str| {
        let mut names: Vec<&str> =
            registry.entries().iter().filter(|entry| entry.key == key).map(|entry| &*entry.name).collect();
        names.sort_unstable();
        names.dedup();
        // Any other name may be that of a program.
        json!([{ "enum": names }, { "type": "string" }])
    };

    let topology = root["properties"]["topology"].take();
    root["properties"]["topology"] =
        json!({ "anyOf": [topology, { "type": "string", "description": "A topology file." }] });
    for kind in root["definitions"]["WorkloadKind"]["oneOf"].as_array_mut().into_iter().flatten() {
        kind["properties"]["placer"] =
            json!({ "description": "Used in place of `policy.placer`.", "anyOf": names("placer") });
        kind["properties"]["transport"] = json!({ "$ref": "#/definitions/Transport" });
    }
    let transport = &mut root["definitions"]["Transport"]["properties"];
    // Any other name may be one of the kernel's.
    transport["congestion"]["anyOf"] = json!([{ "enum": Vec::from_iter(registry.congestion.names()) }, {}]);
    for (entry, mut table) in algorithms.iter().zip(algorithm_tables) {
        table["description"] = entry.summary.as_str().into();
        transport[&entry.name] = table;
    }
    root["definitions"]["Policy"]["additionalProperties"] = program;
    let policy = &mut root["definitions"]["Policy"]["properties"];
    for (entry, mut table) in registry.entries().iter().zip(tables) {
        policy[entry.key]["anyOf"] = names(entry.key);
        table["description"] = entry.summary.as_str().into();
        // Policies in different slots may share a name, and so a table.
        policy[&entry.name] = match policy[&entry.name].take() {
            Value::Null => table,
            other => json!({ "anyOf": [other, table] }),
        };
    }
    root
}
