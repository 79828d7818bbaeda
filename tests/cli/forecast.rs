//! `rackem forecast`.

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use serde_json::Value;

use crate::support::{Sandbox, data, number};

const MODELS: [&str; 4] = ["last", "arima", "hmm", "sliding-hmm"];

/// From 0.1 to 0.9 over 20 steps, with noise of 0.02.
fn sawtooth(steps: std::ops::Range<u32>) -> String {
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let row = |step| {
        format!("{step},{}\n", 0.1 + 0.04 * f64::from(step % 20) + 0.02 * random.sample::<f64, _>(StandardNormal))
    };
    let rows: String = (0..steps.end).map(row).collect::<Vec<_>>()[steps.start as usize..].concat();
    format!("time,value\n{rows}")
}

fn forecast(text: &str, arguments: &[&str]) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("load.csv", text);
    sandbox.json(&[&["forecast", "load.csv"], arguments].concat())
}

#[track_caller]
fn assert_reaches(result: &Value, precision: f64, recall: f64) {
    assert!(number(result, "precision") >= precision && number(result, "recall") >= recall, "{result:#}");
}

#[test]
fn the_markov_models_foresee_a_sawtooths_onsets_which_last_never_does() {
    for model in ["hmm", "sliding-hmm"] {
        let result = forecast(&sawtooth(0..2000), &["--model", model]);
        assert!(number(&result, "onset_recall") >= 0.7, "{result:#}");
        assert_reaches(&result, 0.9, 0.9);
        assert_eq!((number(&result, "forecasts"), number(&result, "last.onset_recall")), (1000.0, 0.0));
    }
}

#[test]
#[cfg_attr(not(public_data), ignore = "RACKEM_DATA is not set")]
fn the_nab_series_are_forecast_at_least_to_the_floor() {
    let names = ["5f5533", "77c1ca", "825cc2", "ac20cd", "fe7f93"];
    let files = names.map(|name| data(&format!("nab/ec2_cpu_utilization_{name}.csv")));
    for model in ["arima", "sliding-hmm"] {
        for (horizon, precision, recall) in [("1", 0.95, 0.95), ("5", 0.92, 0.88)] {
            let command = ["forecast", "--model", model, "--horizon", horizon]
                .into_iter()
                .chain(files.iter().map(String::as_str));
            assert_reaches(&Sandbox::new().json(&command.collect::<Vec<_>>()), precision, recall);
        }
    }
}

#[test]
#[cfg_attr(not(public_data), ignore = "RACKEM_DATA is not set")]
fn arima_beats_the_last_value_on_alibabas_machines() {
    let file = data("alibaba2018/machine_usage_sample.csv");
    let result =
        Sandbox::new().json(&["forecast", &file, "--model", "arima", "--series", "m_1934..m_1939", "--from", "48h"]);
    assert_eq!(result["series"].as_array().unwrap().len(), 6);
    assert_reaches(&result, 0.75, 0.45);
}

#[test]
fn every_format_gives_the_same_counts() {
    let percent = |step: u32| if step % 4 == 3 { 80 } else { 20 };
    let file = |header: &str, row: &dyn Fn(u32) -> String| {
        (0..40).fold(header.to_owned(), |text, step| text + &row(step) + "\n")
    };
    for text in [
        file("timestamp,value\n", &|step| format!("2014-02-14 14:{step:02}:00,{}", percent(step))),
        file("", &|step| format!("{},{}", step * 10, f64::from(percent(step)) / 100.0)),
        file("time;value\n", &|step| format!("{step};{},0", percent(step))),
        file("", &|step| {
            format!(
                "m_1,{},{},90,,,43.04,33.08,5\nm_1,{},101,90,,,43.04,33.08,5",
                step * 300,
                percent(step),
                step * 300 + 10
            )
        }),
    ] {
        let result = forecast(&text, &["--model", "last"]);
        assert_eq!(
            ["forecasts", "bottlenecks", "onsets", "alarms"].map(|key| number(&result, key)),
            [20.0, 5.0, 5.0, 5.0],
            "{text}"
        );
    }
}

#[test]
fn gaps_invalid_values_and_constant_series_are_named() {
    let value = |step| match step {
        70 => "NaN",
        71 => "-1",
        72 => "",
        _ => "75",
    };
    let text: String = (0..80).chain(500..520).map(|step| format!("{step},{}\n", value(step))).collect();
    for model in MODELS {
        let result = forecast(&format!("time,value\n{text}"), &["--model", model]);
        assert_eq!(
            ["series.0.invalid", "series.0.gaps", "forecasts", "recall"].map(|key| number(&result, key)),
            [3.0, 2.0, 47.0, 1.0]
        );
        assert!(result["notes"].to_string().contains("constant"));
    }
}

#[test]
fn a_restored_forecaster_carries_on_as_if_it_had_never_stopped() {
    for model in MODELS {
        let sandbox = Sandbox::new();
        for (name, steps) in [("whole", 0..300), ("first", 0..170), ("second", 170..300)] {
            sandbox.write(&format!("{name}/load.csv"), &sawtooth(steps));
        }
        sandbox.ok(&["forecast", "whole/load.csv", "--model", model, "--save", "whole.json"]);
        sandbox.ok(&["forecast", "first/load.csv", "--model", model, "--save", "parts.json"]);
        sandbox.ok(&[
            "forecast",
            "second/load.csv",
            "--model",
            model,
            "--restore",
            "parts.json",
            "--save",
            "parts.json",
        ]);
        assert!(sandbox.read("whole.json") == sandbox.read("parts.json"), "{model}");
        sandbox.write("parts.json", &sandbox.read("parts.json").replace("\"joint\":false", "\"joint\":true"));
        assert!(
            sandbox
                .refused(&["forecast", "second/load.csv", "--model", model, "--restore", "parts.json"])
                .contains("has changed")
        );
    }
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let good = sawtooth(0..40);
    for (text, arguments, message) in [
        ("time,value\n0,1\n1,2\n", &["--model", "arima"][..], "load.csv: too short"),
        ("time,value\n0,1\n1,high\n", &["--model", "last"], "load.csv:3: value: `high` is not a number"),
        ("time,value\nnoon,1\n", &["--model", "last"], "load.csv:2: time: `noon` is not a time"),
        ("", &["--model", "last"], "the file is empty"),
        (&good, &["--model", "arma"], "did you mean `arima`?"),
        (&good, &["--model", "last", "--horizon", "0"], "--horizon: must be from 1"),
        (&good, &["--model", "hmm", "--set", "levels=7"], "a multiple of 5"),
        (&good, &["--model", "last", "--series", "m_1"], "unknown series `m_1`"),
        (&good, &["--model", "last", "--save", "load.csv"], "is not an earlier state"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("load.csv", text);
        let error = sandbox.refused(&[&["forecast", "load.csv"], arguments].concat());
        assert!(error.contains(message), "{error}");
    }
}
