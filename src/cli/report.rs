//! `rackem report`.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::common;
use crate::model::{Error, Result};
use crate::results::folder::Folder;
use crate::results::output::Output;
use crate::results::report::{self, Figures, Page};

const PAGE: &str = "report.html";

/// Turn a folder of results into one HTML page, and each of its plots into an SVG file
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rackem run two-racks --out results --trace\n  rackem report results")]
pub struct Args {
    /// What `--out` of run, compare or validate wrote, or `place --results`
    #[arg(value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    results: PathBuf,
    /// Write the page to this file [default: DIR/report.html]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    figures: Figures,
    /// Print the files that were written as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn execute(self) -> Result<()> {
        let files = write(&self.results, self.out.as_deref(), &self.figures)?;
        if self.json {
            common::show(&json!({"page": files[0], "plots": files[1..]}), true)
        } else {
            common::print(files.join("\n"))
        }
    }
}

/// Returns the files that it wrote, the page first.
pub fn write(results: &Path, out: Option<&Path>, figures: &Figures) -> Result<Vec<String>> {
    let page = report::make(results, figures)?;
    let mut plots: Vec<PathBuf> = page.figures.iter().map(|figure| results.join(&figure.file)).collect();
    match out {
        None => store(results, &page, Some(page.to_html()))?,
        Some(path) => {
            let output = Output::new(path, "report", |text| text.contains(Page::SIGNATURE))?;
            output.commit(|to| std::fs::write(to, page.to_html()).map_err(|cause| Error::unwritable(path, cause)))?;
            // The page is whole by itself, and the results may be someone else's.
            if let Err(error) = store(results, &page, None) {
                common::warn(format_args!("the plots are only in the page: {error}"));
                plots.clear();
            }
        }
    }
    page.notes.iter().for_each(common::inform);
    let path = out.map_or_else(|| results.join(PAGE), Path::to_owned);
    Ok([path].iter().chain(&plots).map(|path| path.display().to_string()).collect())
}

fn store(results: &Path, page: &Page, html: Option<String>) -> Result<()> {
    let folder = Folder::extend(results)?;
    page.figures.iter().try_for_each(|figure| folder.write(&figure.file, &figure.svg))?;
    html.into_iter().try_for_each(|html| folder.write(PAGE, html))?;
    folder.commit()
}
