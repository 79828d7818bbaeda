//! The `vms` workload: a tenant's VMs, and the bytes between each ordered pair of them.

use std::path::{Path, PathBuf};

use rand::RngExt;
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Context;
use super::source::check_size;
use crate::model::limits::MAX_SIZE;
use crate::model::settings::require;
use crate::model::text::{Field, Row, Table};
use crate::model::{Bytes, Error, Rate, Result, Time};
use crate::topology::Selector;

/// A placer prices every pair at every step.
const MAX_VMS: usize = 1_000;

/// VMs that exchange data, with a controller of their own that places them.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Vms")]
pub struct Settings {
    /// The tenant has this many VMs, from 2 to 1,000. With `path`, the default is as many as the file names.
    count: Option<usize>,
    /// This chooses who sends how much to whom. The default is `all-to-all`.
    pattern: Option<Pattern>,
    /// Each VM sends this much to each other VM. In an uneven pattern it is the mean.
    size: Option<Bytes>,
    /// The pairs are split into this many stages, each of which waits for the one before.
    stages: Option<usize>,
    /// This names a CSV file of pairs, in place of `pattern`, `size` and `stages`.
    path: Option<PathBuf>,
    /// A pair never sends faster than this, as in an application that is not bound by the network.
    top_rate: Option<Rate>,
    /// The tenant arrives at this time.
    #[serde(default)]
    pub start: Time,
    /// The VMs are first dealt out over these racks or hosts, whatever the placer.
    pub start_on: Option<Selector>,
    /// The tenant probes for this long before it first places its VMs. This needs inferred capacities, and does not go
    /// with `start_on`.
    #[serde(default)]
    pub explore_first: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Pattern {
    /// Every VM sends `size` to every other.
    AllToAll,
    /// The same pairs have lognormal sizes with σ = 1.5, so a fifth of them have about three quarters of the bytes.
    Uneven,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pair {
    pub src: usize,
    pub dst: usize,
    pub size: Bytes,
    pub top_rate: Option<Rate>,
    /// It starts when every pair of a lower stage has ended.
    pub stage: u64,
}

#[derive(Debug, PartialEq)]
pub struct Matrix {
    pub vms: usize,
    /// At least one.
    pub pairs: Vec<Pair>,
}

impl Settings {
    /// Checks the settings, and reads or draws the pairs.
    pub fn matrix(&self, context: &mut Context) -> Result<Matrix> {
        let count_fits = self.count.is_none_or(|count| (2..=MAX_VMS).contains(&count));
        require(count_fits, "count", format_args!("must be from 2 to {MAX_VMS}"))?;
        require(self.top_rate.is_none_or(is_a_rate), "top_rate", "must be at least 1bit/s")?;
        let explores_in_vain = self.start_on.is_some() && self.explore_first > Time::ZERO;
        require(
            !explores_in_vain,
            "explore_first",
            "cannot change where VMs with `start_on` start; keep one of the two",
        )?;
        let Some(path) = &self.path else { return self.draw(context) };
        let of_patterns =
            [("pattern", self.pattern.is_some()), ("size", self.size.is_some()), ("stages", self.stages.is_some())];
        for (key, is_set) in of_patterns {
            require(!is_set, key, "does not go with `path`, whose file gives each pair")?;
        }
        self.read(path, context)
    }

    fn draw(&self, context: &mut Context) -> Result<Matrix> {
        let missing =
            |key| Error::input(format!("the key `{key}` is missing")).with_help("give `count` and `size`, or `path`");
        let (vms, size) = (self.count.ok_or_else(|| missing("count"))?, self.size.ok_or_else(|| missing("size"))?);
        check_size(size)?;
        let (stages, others) = (self.stages.unwrap_or(1), vms - 1);
        require(
            (1..=others).contains(&stages),
            "stages",
            format_args!("must be from 1 to {others}, the peers of a VM"),
        )?;
        let ends = (0..vms).flat_map(|src| (0..vms).map(move |dst| (src, dst))).filter(|(src, dst)| src != dst);
        let pairs = ends.map(|(src, dst)| {
            let stage = ((dst + others - src) % vms * stages / others) as u64;
            Pair { src, dst, size, top_rate: self.top_rate, stage }
        });
        let mut pairs: Vec<Pair> = pairs.collect();
        if self.pattern == Some(Pattern::Uneven) {
            const SIGMA: f64 = 1.5;
            let draw = |_| (SIGMA * context.random.sample::<f64, _>(rand_distr::StandardNormal)).exp();
            let weights: Vec<f64> = pairs.iter().map(draw).collect();
            let scale = size.as_f64() * weights.len() as f64 / weights.iter().sum::<f64>();
            for (pair, weight) in pairs.iter_mut().zip(weights) {
                pair.size = Bytes::new((weight * scale).round() as u64).clamp(Bytes::new(1), MAX_SIZE);
            }
        }
        Ok(Matrix { vms, pairs })
    }

    fn read(&self, path: &Path, context: &mut Context) -> Result<Matrix> {
        let required = ["src|source|src_vm", "dst|dest|destination|dst_vm", "bytes|size_bytes"];
        let table = Table::read(path, &required, &["top_rate_bps|top_rate", "stage"]).map_err(|e| e.at_key("path"))?;
        let (mut pairs, mut lines, mut named) = (Vec::new(), FxHashMap::default(), 0);
        for row in table.rows() {
            let row = row?;
            let pair = self.pair(&row)?;
            if let Some(line) = lines.insert((pair.src, pair.dst, pair.stage), row.line()) {
                let error = row
                    .error(format_args!("line {line} already has the bytes from VM {} to VM {}", pair.src, pair.dst));
                return Err(error.with_help("add the two up, or give each a `stage` of its own"));
            }
            named = named.max(pair.src.max(pair.dst) + 1);
            pairs.extend((pair.size > Bytes::ZERO).then_some(pair));
        }
        if pairs.is_empty() {
            return Err(table.document().error("no pair of VMs has any bytes to send"));
        }
        context.notes.extend(table.notes());
        Ok(Matrix { vms: self.count.unwrap_or(named), pairs })
    }

    fn pair(&self, row: &Row) -> Result<Pair> {
        let (src, dst, size) = (self.vm(row.get("src")?)?, self.vm(row.get("dst")?)?, row.get("bytes")?.size()?);
        if src == dst && size > Bytes::ZERO {
            return Err(row
                .error(format_args!("VM {src} sends to itself"))
                .with_help("leave the row out, or give it 0 bytes"));
        }
        let top_rate = row
            .assuming("top_rate_bps", "the workload's `top_rate`, or else no limit")
            .map(rate)
            .transpose()?
            .or(self.top_rate);
        Ok(Pair { src, dst, size, top_rate, stage: row.assuming("stage", "0").map_or(Ok(0), Field::whole)? })
    }

    fn vm(&self, field: Field) -> Result<usize> {
        let named = field.text().strip_prefix("vm").and_then(|number| number.parse().ok());
        let count = self.count.unwrap_or(MAX_VMS);
        match named.map_or_else(|| field.whole(), Ok) {
            Ok(index) if index < count as u64 => Ok(index as usize),
            _ => Err(field.error(format_args!("is not a VM; they are numbered from 0 to {}", count - 1))),
        }
    }
}

fn is_a_rate(rate: Rate) -> bool {
    rate.bits_per_sec() >= 1.0
}

/// Bits a second, or a rate with its unit.
fn rate(field: Field) -> Result<Rate> {
    let has_unit = field.text().ends_with(char::is_alphabetic);
    let rate = if has_unit { field.parse(str::parse)? } else { Rate::from_bits_per_sec(field.number()?) };
    if is_a_rate(rate) {
        Ok(rate)
    } else {
        Err(field.error("must be at least 1bit/s; leave the cell empty for no limit"))
    }
}
