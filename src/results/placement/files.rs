//! A placement as CSV files: alone, or in a folder with what plots need.

use std::path::Path;

use super::{Report, Step};
use crate::engine::Cell;
use crate::model::Result;
use crate::policy::containers::{Assessment, Load};
use crate::results::folder::Folder;
use crate::results::output::Output;
use crate::results::sheet::Sheet;
use crate::workload::cluster::{Cluster, Patches, Placement};

const PLACEMENT_COLUMNS: [&str; 4] = ["container", "service", "host", "vm"];
const MOVE_COLUMNS: [&str; 5] = ["step", "container", "service", "from", "to"];

/// A file for [`write_placement`], which may replace an earlier placement.
pub fn placement_output(path: &Path) -> Result<Output> {
    Output::new(path, "placement", |text| text.starts_with(&PLACEMENT_COLUMNS[..3].join(",")))
}

/// A file for [`Patches`], which may replace earlier ones.
pub fn patches_output(path: &Path) -> Result<Output> {
    Output::new(path, "file of patches", |text| text.starts_with(Patches::HEADING))
}

/// A file for [`write_moves`], which may replace an earlier plan.
pub fn moves_output(path: &Path) -> Result<Output> {
    Output::new(path, "plan", |text| text.starts_with(&MOVE_COLUMNS.join(",")))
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
    let write = |file: &str, columns: &[&str], count: usize, row: MakeRow| {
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

type MakeRow = for<'a> fn(&'a Cluster, &Assessment, usize) -> Vec<Cell<'a>>;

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
