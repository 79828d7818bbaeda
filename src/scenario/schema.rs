//! The JSON Schema of scenario files: what the settings types derive, and what is read apart from them.

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::Document;
use crate::model::Balance;
use crate::policy::{Registry, external};
use crate::topology;

pub fn schema(registry: &Registry) -> Value {
    // Draft 7 is the latest that TOML editors understand.
    let mut generator = SchemaSettings::draft07().into_generator();
    let tables: Vec<Value> = registry.entries().iter().map(|entry| (entry.schema)(&mut generator).to_value()).collect();
    let (algorithms, balancers) = (&registry.congestion.algorithms, &registry.congestion.balancers);
    let (algorithm_tables, balancer_tables) = (algorithms.schemas(&mut generator), balancers.schemas(&mut generator));
    let kinds = generator.subschema_for::<topology::Settings>().to_value();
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

    let kinds = kinds["$ref"].as_str().and_then(|reference| root.pointer_mut(reference.strip_prefix('#')?));
    for kind in kinds.and_then(|kinds| kinds["oneOf"].as_array_mut()).into_iter().flatten() {
        kind["properties"]["balance"] = json!({
            "description": "Switches choose among equal paths by this rule. The default is `ecmp`, or `spray` under NDP.",
            "enum": Vec::from_iter(std::iter::once(Balance::ECMP).chain(balancers.names())),
        });
        balancer_tables.iter().for_each(|(name, table)| kind["properties"][name] = table.clone());
    }
    root["properties"]["variant"] = json!({
        "description": "Each table is a named set of keys that `--set variant=NAME` lays over the rest of the scenario.",
        "type": "object",
        "additionalProperties": { "type": "object" },
    });
    let topology = root["properties"]["topology"].take();
    root["properties"]["topology"] =
        json!({ "anyOf": [topology, { "type": "string", "description": "A topology file." }] });
    for kind in root["definitions"]["WorkloadKind"]["oneOf"].as_array_mut().into_iter().flatten() {
        kind["properties"]["placer"] =
            json!({ "description": "This replaces `policy.placer` for the workload.", "anyOf": names("placer") });
        kind["properties"]["transport"] = json!({
            "description": "These keys replace those of `[transport]` for the workload.",
            "allOf": [{ "$ref": "#/definitions/Transport" }],
        });
    }
    let transport = &mut root["definitions"]["Transport"]["properties"];
    // Any other name may be one of the kernel's.
    transport["congestion"]["anyOf"] = json!([{ "enum": Vec::from_iter(algorithms.names()) }, {}]);
    algorithm_tables.into_iter().for_each(|(name, table)| transport[name] = table);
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
