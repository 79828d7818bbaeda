//! A placement as CSV files: alone, or in a folder with what plots need.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{Report, Step};
use crate::engine::Cell;
use crate::model::text::Document;
use crate::model::{Error, Result};
use crate::policy::containers::{Assessment, Load};
use crate::results::folder::Folder;
use crate::results::sheet::Sheet;
use crate::workload::cluster::{Cluster, Placement};

const PLACEMENT_COLUMNS: [&str; 4] = ["container", "service", "host", "vm"];
const MOVE_COLUMNS: [&str; 5] = ["step", "container", "service", "from", "to"];

/// One file that appears whole or not at all, and takes the place only of an earlier one of its kind.
pub struct Output {
    path: PathBuf,
    staging: TempDir,
}

impl Output {
    pub fn for_placement(path: &Path) -> Result<Self> {
        Self::new(path, "placement", &PLACEMENT_COLUMNS[..3])
    }

    pub fn for_moves(path: &Path) -> Result<Self> {
        Self::new(path, "plan", &MOVE_COLUMNS)
    }

    fn new(path: &Path, kind: &str, columns: &[&str]) -> Result<Self> {
        let is_replaceable = |file: Document| file.text().is_empty() || file.text().starts_with(&columns.join(","));
        if path.exists() && !Document::read(path).is_ok_and(is_replaceable) {
            return Err(Error::input(format!("{} exists already, and is not an earlier {kind}", path.display()))
                .with_help("choose another file name"));
        }
        // A link stays a link; the file behind it is replaced.
        let target = path.canonicalize().or_else(|_| std::path::absolute(path));
        let target = target.map_err(|cause| Error::unwritable(path, cause))?;
        let folder = target.parent().unwrap_or(&target);
        let staging =
            std::fs::create_dir_all(folder).and_then(|()| TempDir::with_prefix_in(".rackem-partial-", folder));
        Ok(Self { staging: staging.map_err(|cause| Error::unwritable(path, cause))?, path: target })
    }

    pub fn commit(self, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let staged = self.staging.path().join("file.csv");
        write(&staged)?;
        std::fs::rename(staged, &self.path).map_err(|cause| Error::unwritable(&self.path, cause))
    }
}

fn write_sheet<'a>(path: &Path, columns: &[&str], mut rows: impl Iterator<Item = Vec<Cell<'a>>>) -> Result<()> {
    let mut sheet = Sheet::create(path, columns)?;
    rows.try_for_each(|row| sheet.row(&row[..columns.len()]))?;
    sheet.close()
}

pub fn write_placement(path: &Path, cluster: &Cluster, placement: &Placement) -> Result<()> {
    let rows = cluster.containers.iter().zip(&placement.0).map(|(container, &node)| {
        let names = [&container.name, &cluster.services[container.service].name, &cluster.machine_of(node).name];
        names.map(|name| Cell::Text(name)).into_iter().chain([cluster.nodes[node].vm.as_deref().into()]).collect()
    });
    write_sheet(path, &PLACEMENT_COLUMNS[..if cluster.has_vms() { 4 } else { 3 }], rows)
}

pub fn write_moves(path: &Path, plan: &[Step]) -> Result<()> {
    let rows = plan.iter().map(|Step { step, container, service, from, to }| {
        [(*step).into()].into_iter().chain([container, service, from, to].map(|name| Cell::Text(name))).collect()
    });
    write_sheet(path, &MOVE_COLUMNS, rows)
}

pub fn write_folder(folder: Folder, report: &Report, cluster: &Cluster, placement: &Placement) -> Result<()> {
    folder.write_json("placement.json", report)?;
    write_placement(&folder.place("placement.csv"), cluster, placement)?;
    report.plan.iter().try_for_each(|plan| write_moves(&folder.place("moves.csv"), plan))?;
    let placements = cluster.current.iter().map(|current| ("current", current)).chain([("proposed", placement)]);
    let both: Vec<_> = placements.map(|(name, placement)| (name, Assessment::new(cluster, placement))).collect();
    let write = |file: &str,
                 columns: &[&str],
                 count: usize,
                 row: for<'a> fn(&'a Cluster, &Assessment, usize) -> Vec<Cell<'a>>| {
        let rows = both.iter().flat_map(|(name, assessment)| {
            (0..count).map(move |index| [vec![Cell::Text(name)], row(cluster, assessment, index)].concat())
        });
        write_sheet(&folder.place(file), &[&["placement"], columns].concat(), rows)
    };
    write("machines.csv", &MACHINE_COLUMNS, cluster.machines.len(), machine_row)?;
    write("pairs.csv", &["from", "to", "traffic", "on_machine", "in_rack", "cost"], cluster.pairs.len(), pair_row)?;
    if cluster.has_racks {
        write("racks.csv", &["rack", "sent", "received", "uplink_use"], cluster.racks.len(), rack_row)?;
    }
    folder.commit()
}

const MACHINE_COLUMNS: [&str; 8] =
    ["machine", "rack", "containers", "cpu_use", "memory_use", "sent", "received", "link_use"];

fn machine_row<'a>(cluster: &'a Cluster, assessment: &Assessment, index: usize) -> Vec<Cell<'a>> {
    let (machine, (containers, used)) = (&cluster.machines[index], assessment.uses[index]);
    let rack = cluster.has_racks.then_some(cluster.racks[machine.rack].name.as_str());
    let cells = [Cell::Text(&machine.name), rack.into(), containers.into(), used.cpu.into(), used.memory.into()];
    cells.into_iter().chain(load_cells(assessment.machines.loads[index])).collect()
}

fn rack_row<'a>(cluster: &'a Cluster, assessment: &Assessment, index: usize) -> Vec<Cell<'a>> {
    [Cell::Text(&cluster.racks[index].name)].into_iter().chain(load_cells(assessment.racks.loads[index])).collect()
}

fn load_cells<'a>(load: Load) -> [Cell<'a>; 3] {
    [load.sent.into(), load.received.into(), load.utilization().into()]
}

fn pair_row<'a>(cluster: &'a Cluster, assessment: &Assessment, index: usize) -> Vec<Cell<'a>> {
    let pair = cluster.pairs[index];
    vec![
        Cell::Text(&cluster.services[pair.from].name),
        Cell::Text(&cluster.services[pair.to].name),
        pair.traffic.into(),
        (1.0 - assessment.machines.leaving[index]).into(),
        cluster.has_racks.then(|| 1.0 - assessment.racks.leaving[index]).into(),
        assessment.cost(index).into(),
    ]
}
