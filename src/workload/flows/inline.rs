//! Flows listed in the scenario itself.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::listing::{Listed, Listing};
use crate::model::limits::{MAX_SIZE, MAX_TIME};
use crate::model::settings::{require, require_positive};
use crate::model::{Bytes, Error, Result, Time};
use crate::topology::Name;
use crate::workload::{Arrivals, Context};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Flow {
    /// This host sends.
    #[serde(alias = "from")]
    src: Name,
    /// This host receives.
    #[serde(alias = "to")]
    dst: Name,
    /// The flow has this size. A flow with no size is endless, and needs a `stop` or the scenario's `duration`.
    size: Option<Bytes>,
    /// This gives the size as a number of bytes, in place of `size`.
    bytes: Option<Count>,
    /// The flow starts at this time, or at once if left out.
    start: Option<Time>,
    /// This gives the start as a number of seconds, in place of `start`.
    start_s: Option<f64>,
    /// The flow is given up at this time, and counts as unfinished, unless it has ended.
    stop: Option<Time>,
    /// Flows with the same label form one coflow.
    coflow: Option<Name>,
    /// The flow's coflow has this weight, or 1 if left out.
    weight: Option<f64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a number of bytes, or a size such as \"10MB\"")]
#[schemars(rename = "ByteCount")]
enum Count {
    Bare(f64),
    WithUnit(Bytes),
}

pub fn open(list: &[Flow], context: &Context) -> Result<Box<dyn Arrivals>> {
    let mut listing = Listing::default();
    for (position, flow) in list.iter().enumerate() {
        flow.resolve(context).and_then(|flow| listing.add(flow, context)).map_err(|error| error.at_key(position))?;
    }
    listing.finish()
}

impl Flow {
    fn resolve(&self, context: &Context) -> Result<Listed<'_>> {
        let host = |name: &Name, key| context.topology.find_host(name).map_err(|error| error.at_key(key));
        let (size, start, weight) = (self.size()?, self.start()?, self.weight);
        require_positive(weight.unwrap_or(1.0), "weight")?;
        let (src, dst) = (host(&self.src, "src")?, host(&self.dst, "dst")?);
        Ok(Listed { src, dst, size, start, stop: self.stop, coflow: self.coflow.as_deref(), weight })
    }

    fn size(&self) -> Result<Option<Bytes>> {
        match (self.size, self.bytes) {
            (Some(size), None) | (None, Some(Count::WithUnit(size))) => Ok(Some(size)),
            (None, None) => Ok(None),
            (None, Some(Count::Bare(count))) => {
                let fits = count.fract() == 0.0 && (0.0..=MAX_SIZE.as_f64()).contains(&count);
                require(fits, "bytes", format_args!("must be a whole number from 0 to {}", MAX_SIZE.count()))?;
                Ok(Some(Bytes::new(count as u64)))
            }
            _ => Err(Error::input("give the flow either a `size`, such as \"10MB\", or a number of `bytes`")),
        }
    }

    fn start(&self) -> Result<Time> {
        let Some(seconds) = self.start_s else { return Ok(self.start.unwrap_or_default()) };
        require(self.start.is_none(), "start_s", "give either `start` or `start_s`, not both")?;
        require((0.0..=MAX_TIME.secs()).contains(&seconds), "start_s", "must be from 0 to 100 days")?;
        Ok(Time::from_secs_f64(seconds))
    }
}

#[cfg(test)]
mod tests {
    use crate::workload::flows::Settings;
    use crate::workload::testing::{open, refusal};

    #[test]
    fn takes_names_or_indices_and_names_the_entry_at_fault() {
        let list = "list = [{src = 'h1', dst = 2, size = '1kB', start = '2s'}, {src = 0, dst = 'h3', size = '5B'}]";
        assert_eq!(open::<Settings>(list).unwrap().rows(), [(1, 0, 3, 5.0, 0.0), (0, 1, 2, 1e3, 2.0)]);
        let as_columns = list.replace("size = '1kB', start = '2s'", "bytes = 1e3, start_s = 2");
        assert_eq!(open::<Settings>(&as_columns).unwrap().rows()[1], (0, 1, 2, 1e3, 2.0));
        assert!(
            refusal(open::<Settings>(&as_columns.replace("1e3", "-5"))).starts_with("list.0.bytes: must be a whole")
        );
        assert!(refusal(open::<Settings>(&list.replace("h3", "h99"))).starts_with("list.1.dst: unknown host `h99`"));
    }
}
