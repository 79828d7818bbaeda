//! `rackem report`.

use std::path::PathBuf;

use serde_json::json;

use super::common;
use crate::model::{Error, Result};
use crate::results::folder::Folder;
use crate::results::output::Output;
use crate::results::report::{self, Page};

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
    /// Print the files that were written as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn execute(self) -> Result<()> {
        let page = report::make(&self.results)?;
        let mut plots: Vec<PathBuf> = page.figures.iter().map(|figure| self.results.join(&figure.file)).collect();
        match &self.out {
            None => self.store(&page, Some(page.to_html()))?,
            Some(path) => {
                let output = Output::new(path, "report", |text| text.contains(Page::SIGNATURE))?;
                output
                    .commit(|to| std::fs::write(to, page.to_html()).map_err(|cause| Error::unwritable(path, cause)))?;
                // The page is whole by itself, and the results may be someone else's.
                if let Err(error) = self.store(&page, None) {
                    common::warn(format_args!("the plots are only in the page: {error}"));
                    plots.clear();
                }
            }
        }
        page.notes.iter().for_each(common::inform);
        let path = self.out.unwrap_or_else(|| self.results.join(PAGE));
        let files: Vec<String> = [path].iter().chain(&plots).map(|path| path.display().to_string()).collect();
        if self.json {
            common::show(&json!({"page": files[0], "plots": files[1..]}), true)
        } else {
            common::print(files.join("\n"))
        }
    }

    fn store(&self, page: &Page, html: Option<String>) -> Result<()> {
        let folder = Folder::extend(&self.results)?;
        page.figures.iter().try_for_each(|figure| folder.write(&figure.file, &figure.svg))?;
        html.into_iter().try_for_each(|html| folder.write(PAGE, html))?;
        folder.commit()
    }
}
