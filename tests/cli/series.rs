//! The columns, times and scales of measured series.

use serde_json::Value;

use crate::support::{Sandbox, case, number};

const FORECAST: [&str; 4] = ["forecast", "load.csv", "--model", "last"];

/// 400 rows, in which every fourth is a bottleneck. `row` gets a row's number and its load in percent.
fn series(header: &str, row: impl Fn(u32, u32) -> String) -> Sandbox {
    let rows: String = (0..400).map(|step| row(step, if step % 4 == 3 { 80 } else { 20 }) + "\n").collect();
    let sandbox = Sandbox::new();
    sandbox.write("load.csv", &format!("{header}\n{rows}"));
    sandbox
}

/// Rows five minutes apart, over two days from `first_day`. `date` gets the day of the month and the time of day.
fn dated(first_day: u32, date: impl Fn(u32, String) -> String) -> Sandbox {
    let clock = |step| format!("{:02}:{:02}", step % 288 / 12, step % 12 * 5);
    series("timestamp;value", |step, load| format!("{};{load}", date(first_day + step / 288, clock(step))))
}

#[track_caller]
fn assert_reads(sandbox: &Sandbox, flags: &[&str]) -> Value {
    let result = sandbox.json(&[&FORECAST, flags].concat());
    let found = ["step_s", "steps", "gaps", "bottlenecks"].map(|key| number(&result, &format!("series.0.{key}")));
    assert_eq!(found, [300.0, 400.0, 0.0, 50.0], "{:.80}", sandbox.read("load.csv"));
    result
}

#[test]
fn a_heading_in_percent_keeps_an_idle_machine_idle() {
    let result = Sandbox::new().json(&["forecast", &case("files/idle-percent.csv"), "--model", "last"]);
    assert_eq!([number(&result, "bottlenecks"), number(&result, "series.0.full_scale")], [0.0, 100.0]);
    let signed = series("time,value", |step, _| format!("{step},0.9%"));
    assert_eq!(number(&signed.json(&FORECAST), "bottlenecks"), 0.0);
}

#[test]
fn one_of_many_columns_is_chosen_by_its_heading_or_its_number() {
    let (sandbox, file) = (Sandbox::new(), case("files/many-columns.csv"));
    let command = ["forecast", &file, "--model", "last"];
    let error = sandbox.refused(&command);
    assert!(error.contains("`--column` one of: \"Cores\", \"CPU usage [%]\", \"Memory usage [KB]\""), "{error}");
    let rows = std::fs::read_to_string(&file).unwrap();
    let high =
        rows.lines().skip(61).filter(|row| row.split(';').nth(2).unwrap().parse::<f64>().unwrap() >= 60.0).count();
    for column in ["CPU usage [%]", "cpu_usage", "3"] {
        let result = sandbox.json(&[&command[..], &["--column", column]].concat());
        assert_eq!([number(&result, "bottlenecks"), number(&result, "series.0.step_s")], [high as f64, 300.0]);
    }
    assert!(high > 0 && sandbox.refused(&[&command[..], &["--column", "disk"]].concat()).contains("\"Cores\""));
}

#[test]
fn machines_are_told_apart_whatever_they_are_called() {
    let two = |row: &dyn Fn(&str) -> String| ["web", "7db+Q"].map(row).join("\n");
    let alibaba = series("Usage, by machine", |step, load| {
        two(&|name| format!("{name},{},{load},90,,,43.04,33.08,", step * 300))
    });
    let azure = series("", |step, load| two(&|name| format!("{},{name},1.5,99.5,{load}", step * 300)));
    let headed = series("time,host,cpu,remark", |step, load| two(&|name| format!("{},{name},{load},fine", step * 300)));
    for (sandbox, flags) in [(alibaba, &[][..]), (azure, &["--column", "5"]), (headed, &[])] {
        assert_eq!(assert_reads(&sandbox, flags)["series"][1]["name"], "7db+Q");
    }
    let as_wide = series("host,time,a,b,c,d,e,f,g", |step, load| format!("web,{step},1,2,3,4,5,6,{load}"));
    assert!(as_wide.refused(&FORECAST).contains("not clear which column"));
}

#[test]
fn dates_with_one_meaning_are_read() {
    assert_reads(&dated(2, |day, clock| format!("2014/04/{day:02} {clock}")), &[]);
    assert_reads(&dated(2, |day, clock| format!("{day} Apr 2014 {clock}:00")), &[]);
    assert_reads(&dated(12, |day, clock| format!("{day}.04.2014 {clock}")), &[]);
    assert_reads(&dated(24, |day, clock| format!("4/{day}/2014 {clock}")), &[]);
    assert_reads(&dated(2, |day, clock| format!("201404{day:02}{}", clock.replace(':', ""))), &[]);
    let apart = dated(2, |day, clock| format!("2014-04-{day:02};{clock}"));
    apart.write("load.csv", &apart.read("load.csv").replace("timestamp", "Date;Time"));
    assert_reads(&apart, &[]);
}

#[test]
fn a_day_and_month_that_could_be_either_need_their_order() {
    let sandbox = dated(2, |day, clock| format!("{day:02}/04/2014 {clock}"));
    let error = sandbox.refused(&FORECAST);
    assert!(
        error.contains("load.csv:2: timestamp: `02/04/2014 00:00`") && error.contains("`--date-order` to dmy or mdy")
    );
    assert_reads(&sandbox, &["--date-order", "dmy"]);
    assert_eq!(number(&sandbox.json(&[&FORECAST[..], &["--date-order", "mdy"]].concat()), "series.0.gaps"), 1.0);
}

#[test]
fn a_spreadsheets_serials_are_not_taken_for_seconds() {
    let serials = |header| series(header, |step, load| format!("{:.4},{load}", 41731.6007 + f64::from(step) / 288.0));
    let error = serials("timestamp,value").refused(&FORECAST);
    assert!(error.contains("41731.6007") && error.contains("`--time-unit` to 1d"), "{error}");
    assert_reads(&serials("timestamp,value"), &["--time-unit", "1d"]);
    assert_reads(&serials("Date,value"), &[]);
}

#[test]
fn times_count_in_the_unit_of_their_heading_or_of_their_size() {
    for (header, first, step, has_note) in [
        ("time [ms],value", 0u64, 300_000, false),
        ("minutes,value", 0, 5, false),
        ("time,value", 1_400_000_000_000, 300_000, true),
        ("time [s],value", 1_400_000_000_000, 300_000, true),
        ("Timestamp [ms],value", 1_376_314_846, 300, true),
    ] {
        let sandbox = series(header, |row, load| format!("{},{load}", first + u64::from(row) * step));
        assert_eq!(assert_reads(&sandbox, &[])["notes"].to_string().contains("--time-unit"), has_note, "{header}");
        assert_eq!(number(&sandbox.json(&[&FORECAST[..], &["--from", "10h"]].concat()), "series.0.steps"), 280.0);
    }
}

#[test]
fn a_background_has_keys_for_the_same_choices() {
    let sandbox =
        series("time,cpu,memory", |row, load| format!("{},{load},5", 1_400_000_000_000 + u64::from(row) * 300_000));
    let with = |keys: &str| format!("hosts.workers.background={{ kind = 'series', path = 'load.csv'{keys} }}");
    assert!(sandbox.refused(&["check", "queries", "--set", &with("")]).contains("give `column` one of"));
    assert!(
        sandbox.ok(&["check", "queries", "--set", &with(", column = 'cpu'")]).contains("`time_unit` sets their unit")
    );
}
