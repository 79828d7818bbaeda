//! The statistics against statsmodels and hmmlearn, on the public data; and against series whose laws are known.

use rand::RngExt;
use rand_distr::StandardNormal;
use serde_json::Value;

use super::arima::{Arima, select};
use super::correlation::{Adf, acf, differences, pacf};
use super::hmm::{Hmm, Sliding};
use crate::model::random;

fn reference() -> Value {
    let folder = std::env::var("RACKEM_DATA").expect("RACKEM_DATA names the public data");
    serde_json::from_str(&std::fs::read_to_string(format!("{folder}/nab/reference.json")).unwrap()).unwrap()
}

fn numbers(value: &Value) -> Vec<f64> {
    value.as_array().map_or_else(|| vec![value.as_f64().unwrap()], |items| items.iter().flat_map(numbers).collect())
}

fn whole(value: &Value) -> usize {
    value.as_u64().unwrap() as usize
}

#[track_caller]
fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    assert!(actual.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance), "{actual:?} is not {expected:?}");
}

#[test]
#[cfg_attr(not(public_data), ignore = "RACKEM_DATA is not set")]
fn adf_acf_and_pacf_match_statsmodels() {
    let reference = reference();
    for series in reference["series"].as_array().unwrap() {
        let values = numbers(&series["values"]);
        assert_close(&acf(&values, 10), &numbers(&series["acf"]), 1e-6);
        assert_close(&pacf(&acf(&values, 10)), &numbers(&series["pacf"]), 1e-6);
        for case in series["adf"].as_array().unwrap() {
            let tested = if whole(&case["differenced"]) == 1 { differences(&values) } else { values.clone() };
            let test = Adf::new(&tested, whole(&case["lag"])).unwrap();
            assert_close(&[test.statistic], &numbers(&case["statistic"]), 1e-6);
            assert_close(&[test.critical_value()], &numbers(&case["critical"]["5%"]), 1e-6);
            assert_eq!(test.observations, whole(&case["nobs"]));
        }
    }
}

#[test]
#[cfg_attr(not(public_data), ignore = "RACKEM_DATA is not set")]
fn arima_matches_conditional_least_squares() {
    let reference = reference();
    for series in reference["series"].as_array().unwrap() {
        let values = numbers(&series["values"]);
        for case in series["arima"].as_array().unwrap().iter().filter(|case| case["root_near_unit_circle"] == false) {
            let order = (whole(&case["order"][0]), whole(&case["order"][1]), whole(&case["order"][2]));
            let model = Arima::fit(&values, order, 1e-12);
            let found = [&[model.mean][order.1..], &model.ar, &model.ma].concat();
            let expected: Vec<f64> = case["css_params"].as_object().unwrap().values().flat_map(numbers).collect();
            assert_close(&found, &expected, 1e-3);
            // These forecasts come from the fit by exact likelihood, whose coefficients differ a little.
            let forecasts = [1, 2, 3, 4, 5].map(|steps| model.forecast(&values, &model.errors(&values), steps));
            assert_close(&forecasts, &numbers(&case["forecast"]), 0.3);
        }
    }
}

#[test]
#[cfg_attr(not(public_data), ignore = "RACKEM_DATA is not set")]
fn the_hmm_matches_hmmlearn() {
    let reference = reference();
    let case = &reference["hmm"];
    let tables = |model: &Value| [&model["start"], &model["transition"], &model["emission"]].map(numbers);
    let [start, transition, emission] = tables(case);
    let model = Hmm { states: 3, channels: 1, symbols: 5, start, transition, emission };
    let steps: Vec<u8> = numbers(&case["observations"]).into_iter().map(|symbol| symbol as u8).collect();
    let (beliefs, likelihood) = model.forward(&steps);
    assert_close(&[likelihood], &numbers(&case["loglik"]), 1e-6);
    assert_close(&beliefs[199], &numbers(&case["filtered_last"]), 1e-6);
    assert_close(&model.predict(&beliefs[199], 1), &numbers(&case["forecast_1"]), 1e-6);
    assert_close(&model.predict(&beliefs[199], 5), &numbers(&case["forecast_5"]), 1e-6);
    let next = model.reestimate(&steps, &scaled(&model, 0.0));
    assert_close(&[next.forward(&steps).1], &numbers(&case["after_one_step"]["loglik"]), 1e-6);
    assert_close(
        &[next.start, next.transition, next.emission].concat(),
        &tables(&case["after_one_step"]).concat(),
        1e-6,
    );
}

fn scaled(model: &Hmm, factor: f64) -> Hmm {
    let scale = |values: &[f64]| values.iter().map(|value| value * factor).collect();
    Hmm { start: scale(&model.start), transition: scale(&model.transition), emission: scale(&model.emission), ..*model }
}

fn two_states(transition: [f64; 4], emission: [f64; 6]) -> Hmm {
    Hmm {
        states: 2,
        channels: 1,
        symbols: 3,
        start: vec![0.5; 2],
        transition: transition.into(),
        emission: emission.into(),
    }
}

fn sample(model: &Hmm, count: usize) -> Vec<u8> {
    let (mut random, mut state) = (random::stream(1, "hmm"), 0);
    let mut draw = |chances: &[f64]| random.sample(rand::distr::weighted::WeightedIndex::new(chances).unwrap());
    let step = |_| {
        state = draw(&model.transition[state * 2..][..2]);
        draw(&model.emission[state * 3..][..3]) as u8
    };
    (0..count).map(step).collect()
}

#[test]
fn the_sliding_hmm_agrees_with_baum_welch_on_its_window_and_forgets_the_rest() {
    const WINDOW: usize = 1000;
    let before = two_states([0.7, 0.3, 0.3, 0.7], [0.6, 0.38, 0.02, 0.02, 0.38, 0.6]);
    let after = two_states([0.97, 0.03, 0.1, 0.9], [0.9, 0.08, 0.02, 0.03, 0.17, 0.8]);
    let steps = [sample(&before, 3000), sample(&after, 4000)].concat();
    let prior = scaled(&two_states([0.8, 0.2, 0.2, 0.8], [0.7, 0.2, 0.1, 0.1, 0.2, 0.7]), 2.0);
    let mut sliding = Sliding::new(prior.clone(), WINDOW);
    steps.iter().for_each(|&step| sliding.observe(vec![step]));
    let converged = |steps: &[u8]| (0..50).fold(prior.clone().normalized(), |model, _| model.reestimate(steps, &prior));
    let window = &steps[steps.len() - WINDOW..];
    let full = converged(window);
    assert_close(&sliding.model().transition, &full.transition, 0.02);
    assert_close(&sliding.model().emission, &full.emission, 0.02);
    let loss = |model: &Hmm| (full.forward(window).1 - model.forward(window).1) / WINDOW as f64;
    assert!(loss(sliding.model()) < 0.002, "{}", loss(sliding.model()));
    assert!(loss(&converged(&steps)) > 0.02, "a model of the whole history should fit the window worse");
}

/// xₜ = φxₜ₋₁ + eₜ + θeₜ₋₁.
fn arma(phi: f64, theta: f64) -> Vec<f64> {
    let (mut random, mut value, mut shock) = (random::stream(1, "arma"), 0.0, 0.0);
    let step = |_| {
        let fresh: f64 = random.sample(StandardNormal);
        value = phi * value + fresh + theta * std::mem::replace(&mut shock, fresh);
        value
    };
    (0..4000).map(step).collect()
}

#[test]
fn arima_recovers_a_known_process_and_its_order_of_differencing() {
    let model = Arima::fit(&arma(0.7, 0.4), (1, 0, 1), 1e-10);
    assert_close(&[model.ar, model.ma].concat(), &[0.7, 0.4], 0.04);
    assert_eq!([arma(0.7, 0.0), arma(1.0, 0.0)].map(|series| select(&series, 20).differences), [0, 1]);
}

#[test]
fn arima_forecasts_constants_lines_and_short_series() {
    let next = |series: Vec<f64>| {
        let model = select(&series, 20);
        model.forecast(&series, &model.errors(&series), 1)
    };
    let line = (0..100).map(|step| f64::from(step) / 200.0).collect();
    assert_close(&[vec![0.3; 100], line, vec![0.1, 0.7], vec![0.2]].map(next), &[0.3, 0.5, 0.7, 0.2], 0.006);
}
