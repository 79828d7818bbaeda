//! Says in a sentence which flows a mode can be trusted for.

use super::errors::{Comparison, SizeErrors};
use crate::results::terminal::size_range;

/// A class of sizes agrees if its median and its 90th percentile are this near, or within the noise floor.
const MEDIAN_WITHIN: f64 = 0.12;
const P90_WITHIN: f64 = 0.25;

pub fn verdict(mode: &str, errors: &Comparison, noise: Option<&Comparison>) -> String {
    let agrees = |class: &SizeErrors| {
        let floor = noise.and_then(|noise| noise.class(class.from_bytes));
        let within = |error: fn(&SizeErrors) -> Option<f64>, limit: f64| {
            error(class).is_some_and(|own| own.abs() <= limit.max(floor.and_then(error).unwrap_or(0.0)))
        };
        within(|class| class.p50_error, MEDIAN_WITHIN) && within(|class| class.p90_error, P90_WITHIN)
    };
    let ranges = |wanted: bool| {
        let runs = errors.by_size.chunk_by(|a, b| agrees(a) == agrees(b)).filter(|run| agrees(&run[0]) == wanted);
        let range = |run: &[SizeErrors]| size_range(run[0].from_bytes, run[run.len() - 1].below_bytes);
        let words = runs.map(range).map(|range| if range.starts_with("under") { range } else { format!("of {range}") });
        words.collect::<Vec<_>>().join(" or ")
    };
    let subject = format!("{}{} mode", mode[..1].to_uppercase(), &mode[1..]);
    match (errors.by_size.iter().any(agrees), errors.by_size.iter().all(agrees)) {
        (false, true) => format!("{subject} has no flow that could be compared."),
        (true, true) => format!("{subject} can be trusted for flows of every size here."),
        (false, false) => format!("{subject} cannot be trusted for flows of any size here."),
        (true, false) => {
            format!("{subject} can be trusted for flows {}, and not for those {}.", ranges(true), ranges(false))
        }
    }
}
