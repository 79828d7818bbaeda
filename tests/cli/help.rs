//! Help, completions and the schema.

use crate::support::Sandbox;

fn commands(help: &str) -> Vec<String> {
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    listed.filter_map(|line| line.split_whitespace().next()).filter(|&name| name != "help").map(str::to_owned).collect()
}

#[test]
fn every_command_has_an_example_and_completes() {
    let sandbox = Sandbox::new();
    let (names, completions) = (commands(&sandbox.ok(&["--help"])), sandbox.ok(&["completions", "bash"]));
    assert!(names.iter().any(|name| name == "run"));
    for name in &names {
        let help = sandbox.ok(&[name, "--help"]);
        assert!(
            help.split_once("Example").is_some_and(|(_, examples)| examples.contains(&format!("rackem {name}"))),
            "{help}"
        );
        assert!(completions.contains(&format!("rackem,{name})")), "{name}");
    }
}

#[test]
fn help_and_the_schema_list_the_registered_policies() {
    let sandbox = Sandbox::new();
    assert!(sandbox.ok(&["run", "--help"]).contains("\n  varys "));
    let schema: serde_json::Value = serde_json::from_str(&sandbox.ok(&["schema"])).unwrap();
    let schedulers = schema["definitions"]["Policy"]["properties"]["scheduler"]["anyOf"][0]["enum"].as_array().unwrap();
    assert!(schedulers.contains(&"varys".into()) && !schedulers.contains(&"2d".into()));
}
