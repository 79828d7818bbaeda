//! The HTML page. It has no scripts and loads nothing, and `maud` escapes every text in it.

use std::fmt::Display;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::plot::Plot;
use crate::model::Result;

const LONGEST_APPENDIX: usize = 20_000;

pub struct Page {
    title: String,
    opening: Vec<Markup>,
    pub figures: Vec<Figure>,
    /// What is not shown, and how to get it.
    pub notes: Vec<String>,
    appendices: Vec<Markup>,
}

pub struct Figure {
    /// Where it goes in the folder of results.
    pub file: String,
    pub svg: String,
    title: String,
    caption: String,
}

impl Page {
    /// What tells a report from any other file.
    pub const SIGNATURE: &str = r#"<meta name="generator" content="rackem report">"#;

    pub(super) fn new(title: String) -> Self {
        Self { title, opening: Vec::new(), figures: Vec::new(), notes: Vec::new(), appendices: Vec::new() }
    }

    /// Shows a result as its command printed it.
    pub(super) fn print(&mut self, result: &impl Display) {
        self.opening.push(html! { pre { (result.to_string().trim_end()) } });
    }

    /// Adds `plot`, unless it is empty. `name` is that of its file, and so never a user's.
    pub(super) fn plot(&mut self, name: &str, title: &str, caption: impl Into<String>, plot: &Plot) -> Result<()> {
        if !plot.is_empty() {
            let (file, svg) = (format!("plots/{name}.svg"), plot.to_svg()?);
            self.figures.push(Figure { file, svg, title: title.into(), caption: caption.into() });
        }
        Ok(())
    }

    /// Adds the start of a file, folded away.
    pub(super) fn append(&mut self, name: &str, text: &str) {
        let shown = &text[..text.floor_char_boundary(LONGEST_APPENDIX)];
        self.appendices.push(html! {
            details {
                summary { (name) }
                pre { (shown) @if shown.len() < text.len() { "\n… the rest is in the file." } }
            }
        });
    }

    pub fn to_html(&self) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    (PreEscaped(Self::SIGNATURE))
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    title { (self.title) }
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body {
                    h1 { (self.title) }
                    @for part in &self.opening { (part) }
                    main {
                        @for figure in &self.figures {
                            figure {
                                h2 { (figure.title) }
                                div role="img" aria-label=(figure.title) { (PreEscaped(&figure.svg)) }
                                figcaption { (figure.caption) " " code { (figure.file) } }
                            }
                        }
                    }
                    @for note in &self.notes { p.note { (note) } }
                    @for appendix in &self.appendices { (appendix) }
                    footer { "Made by rackem " (env!("CARGO_PKG_VERSION")) }
                }
            }
        };
        page.into_string() + "\n"
    }
}
