//! Gathers listed flows into coflows.

use rustc_hash::FxHashMap;

use crate::model::{Bytes, Error, HostId, Result, Time};
use crate::workload::arrivals::in_order;
use crate::workload::source::check_flows;
use crate::workload::{Arrivals, Coflow, Context, Extent, Transfer};

pub struct Listed<'a> {
    pub src: HostId,
    pub dst: HostId,
    /// `None` if it has no end.
    pub size: Option<Bytes>,
    pub start: Time,
    pub stop: Option<Time>,
    pub coflow: Option<&'a str>,
    pub weight: Option<f64>,
}

impl Listed<'_> {
    fn transfer(&self, index: u64, context: &Context) -> Result<Transfer> {
        let Self { src, dst, size, start, stop, .. } = *self;
        if let Some(stop) = stop.filter(|&stop| stop <= start) {
            return Err(Error::input(format!(
                "the flow would stop at {stop}, which is not after its start at {start}"
            )));
        }
        if size.is_none() && src == dst {
            return Err(Error::input("a flow with no size needs two different hosts, or nothing limits it"));
        }
        let (is_endless, size) = (size.is_none(), size.or_else(|| context.endless_size(src, start, stop)));
        let size = size.ok_or_else(|| {
            Error::input("give the flow either a `size`, such as \"10MB\", or a number of `bytes`")
                .with_help("a flow with no size is endless, and needs a `stop` or the scenario's `duration`")
        })?;
        Ok(Transfer { stop, is_endless, ..Transfer::new(index, src, dst, size, start) })
    }
}

#[derive(Default)]
pub struct Listing {
    count: u64,
    /// Flows in no coflow, with their weights. There may be millions, so they become coflows only as they arrive.
    singles: Vec<(Transfer, f64)>,
    groups: Vec<Group>,
    group_of: FxHashMap<String, usize>,
}

struct Group {
    coflow: Coflow,
    weight: Option<f64>,
}

impl Listing {
    pub fn add(&mut self, flow: Listed, context: &Context) -> Result<()> {
        let transfer = flow.transfer(self.count, context)?;
        self.count += 1;
        check_flows(self.count as f64)?;
        let Some(label) = flow.coflow else {
            self.singles.push((transfer, flow.weight.unwrap_or(1.0)));
            return Ok(());
        };
        let position = *self.group_of.entry(label.to_owned()).or_insert(self.groups.len());
        let Some(group) = self.groups.get_mut(position) else {
            self.groups.push(Group { coflow: Coflow::new(label, [transfer]), weight: flow.weight });
            return Ok(());
        };
        if let Some((earlier, this)) = group.weight.zip(flow.weight).filter(|(earlier, this)| earlier != this) {
            let message = format!("is {this}, but an earlier flow gave the coflow `{label}` the weight {earlier}");
            return Err(Error::input(message).at_key("weight"));
        }
        group.weight = group.weight.or(flow.weight);
        group.coflow.transfers.push(transfer);
        Ok(())
    }

    pub fn finish(self) -> Result<Box<dyn Arrivals>> {
        let Self { count, mut singles, groups, group_of } = self;
        if count == 0 {
            return Err(Error::input("there are no flows"));
        }
        let weighted = |group: Group| Coflow { weight: group.weight.unwrap_or(1.0), ..group.coflow };
        let mut groups: Vec<Coflow> = groups.into_iter().map(weighted).collect();
        let mut extent = Extent::default();
        singles.iter().for_each(|(transfer, _)| extent.add(1, transfer.bytes(), transfer.start));
        groups.iter().for_each(|group| extent.add_coflow(group));
        singles.sort_unstable_by_key(|(transfer, _)| (transfer.start, transfer.index));
        groups.sort_by_cached_key(place);
        let singles = singles.into_iter().map(move |(transfer, weight)| {
            let mut coflow = Coflow { weight, ..Coflow::single(transfer) };
            while group_of.contains_key(&coflow.label) {
                coflow.label.insert_str(0, "flow");
            }
            coflow
        });
        Ok(in_order(extent, merge(singles, groups)))
    }
}

/// Coflows that arrive together keep the order of the input.
fn place(coflow: &Coflow) -> (Time, u64) {
    (coflow.arrival(), coflow.transfers[0].index)
}

fn merge(singles: impl Iterator<Item = Coflow>, groups: Vec<Coflow>) -> impl Iterator<Item = Coflow> {
    let (mut singles, mut groups) = (singles.peekable(), groups.into_iter().map(|g| (place(&g), g)).peekable());
    std::iter::from_fn(move || {
        let single = singles.next_if(|single| groups.peek().is_none_or(|(group, _)| place(single) < *group));
        single.or_else(|| groups.next().map(|(_, group)| group))
    })
}
