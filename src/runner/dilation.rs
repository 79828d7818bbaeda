//! Chooses `testbed.dilation` where it is `auto`.

use super::Run;
use crate::engine::{Engine, FlowRecord};
use crate::fabric::{self, Dilation};
use crate::model::{Mode, Rate, Result, Time};
use crate::results::collector::Observer;
use crate::scenario::Scenario;

/// Gives `engine`, which was made from `scenario`, a factor if it lacks one. Returns the factor.
pub fn settle(scenario: &Scenario, engine: &mut Engine) -> Result<f64> {
    if let Dilation::Factor(factor) = engine.setup().testbed.dilation {
        return Ok(factor);
    }
    let factor = fabric::testbed::least_dilation(engine.setup(), peak_traffic(scenario))?;
    engine.dilate(factor);
    Ok(factor)
}

/// When the sum of all flows' rates changes, and by how many bytes a second.
#[derive(Default)]
struct Steps(Vec<(Time, f64)>);

impl Observer for Steps {
    fn flow(&mut self, flow: &FlowRecord) {
        if flow.src != flow.dst && flow.end != Some(flow.start) {
            // A flow that `duration` cut short may have been as fast as it can be.
            let rate = match flow.end {
                Some(end) => flow.delivered.as_f64() / (end - flow.start).secs(),
                None => flow.datagrams.map_or(flow.size.as_f64() / flow.ideal.secs(), Rate::bytes_per_sec),
            };
            self.0.extend([(flow.start, rate), (flow.end.unwrap_or(Time::NEVER), -rate)]);
        }
    }
}

/// The most payload that moves at once, by a run in flow mode; `None` where that cannot tell, as with programs.
fn peak_traffic(scenario: &Scenario) -> Option<Rate> {
    let mut steps = Steps::default();
    Run::new(&scenario.clone().with_mode(Mode::Flow)).observe(&mut steps).execute().ok()?;
    steps.0.retain(|(_, step)| step.is_finite());
    steps.0.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let totals = steps.0.iter().scan(0.0, |total, (_, step)| {
        *total += step;
        Some(*total)
    });
    totals.reduce(f64::max).map(Rate::from_bytes_per_sec)
}
