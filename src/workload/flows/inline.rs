//! Flows listed in the scenario itself.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::listing::{Listed, Listing};
use crate::model::settings::require_positive;
use crate::model::{Bytes, Result, Time};
use crate::topology::Name;
use crate::workload::source::check_size;
use crate::workload::{Arrivals, Context};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Flow {
    /// The host that sends.
    #[serde(alias = "from")]
    src: Name,
    /// The host that receives.
    #[serde(alias = "to")]
    dst: Name,
    /// How much it sends.
    #[serde(alias = "bytes")]
    size: Bytes,
    /// When it starts.
    #[serde(default)]
    start: Time,
    /// Flows with the same label are one coflow.
    coflow: Option<Name>,
    /// The weight of its coflow; 1 if left out.
    weight: Option<f64>,
}

pub fn open(list: &[Flow], context: &Context) -> Result<Box<dyn Arrivals>> {
    let mut listing = Listing::default();
    for (position, flow) in list.iter().enumerate() {
        flow.resolve(context).and_then(|flow| listing.add(flow)).map_err(|error| error.at_key(position))?;
    }
    listing.finish()
}

impl Flow {
    fn resolve(&self, context: &Context) -> Result<Listed<'_>> {
        let host = |name: &Name, key| context.topology.find_host(name).map_err(|error| error.at_key(key));
        let Self { size, start, weight, .. } = *self;
        check_size(size)?;
        require_positive(weight.unwrap_or(1.0), "weight")?;
        let (src, dst) = (host(&self.src, "src")?, host(&self.dst, "dst")?);
        Ok(Listed { src, dst, size, start, coflow: self.coflow.as_deref(), weight })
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
        assert!(refusal(open::<Settings>(&list.replace("h3", "h99"))).starts_with("list.1.dst: unknown host `h99`"));
    }
}
