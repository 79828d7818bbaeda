//! `rackem forecast`.

mod evaluation;
mod state;

use std::path::PathBuf;

use self::evaluation::Evaluation;
use self::state::States;
use super::common;
use crate::model::source::Source;
use crate::model::text::Document;
use crate::model::text::date::DateOrder;
use crate::model::{Error, Result, Time, settings};
use crate::policy::forecast::{Forecaster, check_horizon};
use crate::policy::{Context, Registry, Resource};
use crate::workload::series::{self, Series};

/// Score a bottleneck forecaster on measured series
#[derive(clap::Args)]
#[command(after_help = "It learns from the first half of each series, and forecasts each step of the second.\n\n\
    Examples:\n  rackem forecast ec2_cpu_*.csv --model arima --horizon 5\n  \
    rackem forecast machine_usage.csv --model sliding-hmm --series m_1934..m_1939 --from 48h")]
pub struct Args {
    /// Tables of times and values, such as NAB's, Bitbrains' or Azure's, or Alibaba's machine_usage
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The forecaster, such as last, arima, hmm or sliding-hmm
    #[arg(long, value_name = "NAME")]
    model: String,
    /// How many steps ahead to forecast
    #[arg(long, value_name = "N", default_value_t = 1)]
    horizon: usize,
    /// A setting of the forecaster, as in window=500; repeatable
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Only these series: names, or ranges such as m_1934..m_1939
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    series: Vec<String>,
    /// Leave out what comes before this time
    #[arg(long, value_name = "TIME")]
    from: Option<Time>,
    /// Average the values over steps of this length [default: the file's own; 5min for Alibaba]
    #[arg(long, value_name = "TIME")]
    step: Option<Time>,
    /// The column of values, by its heading or its number from 1 [default: `value`, or the only one]
    #[arg(long, value_name = "NAME", conflicts_with = "resource")]
    column: Option<String>,
    /// What times count where they are numbers, such as 1ms, or 1d for a spreadsheet's dates [default: as the heading says, or 1s]
    #[arg(long, value_name = "TIME")]
    time_unit: Option<Time>,
    /// The order of a date such as 02/04/2014, where the file does not settle it
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrder>,
    /// The column of an Alibaba file: cpu, memory or disk
    #[arg(long, value_name = "NAME", default_value = "cpu")]
    resource: String,
    /// The value that stands for a full resource [default: 1, 100 or the highest, as the values suggest]
    #[arg(long, value_name = "VALUE")]
    full_scale: Option<f64>,
    /// Write what the forecasters have learned to this file
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Carry on from what --save wrote, and score every step
    #[arg(long, value_name = "FILE", conflicts_with = "set")]
    restore: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn execute(self, registry: Registry) -> Result<()> {
        check_horizon(self.horizon, "--horizon")?;
        registry.find::<dyn Forecaster>(&self.model).map_err(|error| error.at_key("--model"))?;
        let context = Context::without_network(1, "forecaster");
        let (_, table) = Source::assemble(Document::new("--set", ""), &self.set)?;
        let build = || {
            registry
                .build::<dyn Forecaster>(&self.model, table.clone(), &context)
                .map_err(|error| error.at_key("--set"))
        };
        build()?;
        let output = self.save.as_deref().map(States::output).transpose()?;
        let restored = self.restore.as_deref().map(|path| States::read(path, &self.model)).transpose()?;
        let (mut evaluation, mut learned) =
            (Evaluation::new(&self.model, self.horizon), restored.clone().unwrap_or_else(|| States::new(&self.model)));
        for series in self.read(&mut evaluation.notes)? {
            let mut forecaster = build()?;
            restored.iter().try_for_each(|states| forecaster.restore(states.of(&series.name)?))?;
            let forecaster = evaluation.add(&series, forecaster, restored.is_some());
            if let Some(forecaster) = forecaster.filter(|_| self.save.is_some()) {
                learned.insert(series.name, forecaster.save()?);
            }
        }
        evaluation.check()?;
        output.map_or(Ok(()), |output| output.commit(|path| learned.write(path)))?;
        common::show(&evaluation, self.json)
    }

    fn read(&self, notes: &mut Vec<String>) -> Result<Vec<Series>> {
        let resource: Resource = settings::read(self.resource.as_str()).map_err(|error| error.at_key("--resource"))?;
        let options = series::Options {
            resource,
            step: self.step,
            full_scale: self.full_scale,
            from: self.from.unwrap_or_default(),
            column: self.column.clone(),
            time_unit: self.time_unit,
            date_order: self.date_order,
            are_flags: true,
        };
        options.check()?;
        let mut all =
            self.files.iter().map(|file| series::read(file, &options, notes)).collect::<Result<Vec<_>>>()?.concat();
        if let Some(absent) = self.series.iter().find(|wanted| !all.iter().any(|series| selects(wanted, &series.name)))
        {
            return Err(
                Error::unknown("series", absent, all.iter().map(|series| series.name.as_str())).at_key("--series")
            );
        }
        all.retain(|series| self.series.is_empty() || self.series.iter().any(|wanted| selects(wanted, &series.name)));
        let mut names = std::collections::BTreeSet::new();
        match all.iter().find(|series| self.save.is_some() && !names.insert(&series.name)) {
            Some(twin) => Err(Error::input(format!("--save: two series are called `{}`; save them apart", twin.name))),
            None => Ok(all),
        }
    }
}

/// In a range, a shorter name comes first, which puts numbers in order.
fn selects(wanted: &str, name: &str) -> bool {
    let within =
        |(first, last): (&str, &str)| ((first.len(), first)..=(last.len(), last)).contains(&(name.len(), name));
    wanted == name || wanted.split_once("..").is_some_and(within)
}
