//! `rackem report`: a folder of results as one HTML page and its plots.

mod comparison;
mod completion;
mod energy;
mod page;
mod placement;
mod plot;
mod severity;
mod stored;
mod study;
mod timeline;
mod topology;
mod traces;
mod validation;
mod vms;

use std::path::Path;

pub use page::Page;
pub use study::Figures;
pub use topology::draw_network;

use super::Summary;
use crate::model::{Error, Result};
use stored::Stored;

/// Adds what it can say of some results to their page.
type Part = fn(&Stored, &Figures, &mut Page) -> Result<()>;

/// The file that tells each kind of result, and what it is called.
const KINDS: [(&str, &str, Part); 4] = [
    ("summary.json", "Run", |stored, _, page| run(stored, page)),
    ("comparison.json", "Comparison", comparison::add),
    ("validation.json", "Validation", |stored, _, page| validation::add(stored, page)),
    ("placement.json", "Placement", |stored, _, page| placement::add(stored, page)),
];

pub fn make(folder: &Path, figures: &Figures) -> Result<Page> {
    let stored = Stored::new(folder);
    let Some((file, kind, add)) = KINDS.into_iter().find(|(file, ..)| stored.has(file)) else {
        let problem = if folder.is_dir() { "holds no results" } else { "is not a folder" };
        let help = if stored.has("runs") {
            "if these are shards of a sweep, run the same `compare` without `--shard` first"
        } else {
            "give a folder written by `--out` of run, compare or validate, or by `place --results`"
        };
        return Err(Error::input(format!("{} {problem}", folder.display())).with_help(help));
    };
    let name = folder.canonicalize().map_err(|cause| Error::unreadable(folder, cause))?;
    let mut page = Page::new(format!("{kind}: {}", name.file_name().unwrap_or_default().display()));
    add(&stored, figures, &mut page)?;
    for name in ["scenario.toml", file].into_iter().filter(|name| stored.has(name)) {
        page.append(name, stored.document(name)?.text());
    }
    Ok(page)
}

fn run(stored: &Stored, page: &mut Page) -> Result<()> {
    let summary: Summary = stored.json("summary.json")?;
    page.print(&summary);
    topology::add(stored, page)?;
    completion::add(stored, &summary, page)?;
    timeline::add(stored, page)?;
    traces::add(stored, page)?;
    vms::add(stored, page)?;
    severity::add(stored, &summary, page)?;
    energy::add(stored, &summary, page)
}
