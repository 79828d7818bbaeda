//! A validation as result files.

use super::{Script, Take, Validation};
use crate::engine::Cell;
use crate::model::Result;
use crate::results::folder::Folder;
use crate::results::sheet::Sheet;

/// The column of `validation-flows.csv` that has one run's times, counting from 0: `testbed_s`, `testbed_2_s` and so on.
pub fn time_column(side: &str, run: usize) -> String {
    if run == 0 { format!("{side}_s") } else { format!("{side}_{}_s", run + 1) }
}

impl Validation {
    pub fn write(&self, folder: Folder, script: &Script, takes: &[Take]) -> Result<()> {
        self.write_flows(&folder, script, takes)?;
        let mut links =
            Sheet::create(&folder.place("validation-links.csv"), &["mode", "from", "to", "time_s", "throughput_bps"])?;
        for take in super::takes::by_mode(takes).map(|runs| &runs[0]) {
            let mode = take.summary.mode.to_string();
            for ((from, to), series) in &take.throughput {
                series.iter().try_for_each(|&(time, rate)| {
                    links.row(&[Cell::Text(&mode), Cell::Text(from), Cell::Text(to), time.into(), rate.into()])
                })?;
            }
        }
        links.close()?;
        // The script was recorded in flow mode, but fitted values hold for the mode that they were fitted in.
        let mode = self.fit.as_ref().map_or(script.scenario.experiment.mode, |fit| fit.mode);
        folder.write("scenario.toml", script.scenario.clone().with_mode(mode).to_toml()?)?;
        folder.write_json("validation.json", self)?;
        folder.commit()
    }

    fn write_flows(&self, folder: &Folder, script: &Script, takes: &[Take]) -> Result<()> {
        let modes = super::takes::by_mode(takes).flat_map(|runs| runs.iter().enumerate());
        let modes = modes.map(|(run, take)| (time_column(&take.summary.mode.to_string(), run), &take.times));
        let sides: Vec<_> =
            modes.chain(self.measured.iter().map(|measured| ("measured_s".into(), &measured.times))).collect();
        let columns = ["id", "coflow", "src", "dst", "bytes", "start_s"]
            .into_iter()
            .chain(sides.iter().map(|(name, _)| name.as_str()));
        let mut sheet = Sheet::create(&folder.place("validation-flows.csv"), &columns.collect::<Vec<_>>())?;
        for (position, flow) in script.flows.iter().enumerate() {
            let [src, dst] = flow.host_names(script.scenario.topology()).map(Cell::from);
            let known = [flow.id.into(), Cell::Text(&flow.coflow), src, dst, flow.size.into(), flow.start.into()];
            sheet.row(
                &known.into_iter().chain(sides.iter().map(|(_, times)| times[position].into())).collect::<Vec<_>>(),
            )?;
        }
        sheet.close()
    }
}
