//! Reads the manual's pages, and follows their commands as a reader would. `tests/testbed` uses this too.

use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::support::Sandbox;

pub fn repository(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

#[derive(Default)]
pub struct Page {
    pub anchors: Vec<String>,
    pub links: Vec<String>,
    pub blocks: Vec<Block>,
}

pub struct Block {
    pub language: String,
    pub text: String,
    /// The name in a line "Save this as `NAME`:" before the block.
    file: Option<String>,
}

/// The anchor that GitHub gives a heading.
pub fn anchor(heading: &str) -> String {
    let kept = heading.chars().filter(|&c| c.is_alphanumeric() || " -_".contains(c));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

impl Page {
    pub fn read(path: impl AsRef<Path>) -> Self {
        let source = std::fs::read_to_string(repository(path)).unwrap();
        let (mut page, mut text, mut language, mut file) = (Self::default(), String::new(), String::new(), None);
        for event in Parser::new_ext(&source, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Heading { .. } | Tag::Paragraph) => text.clear(),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(name))) => {
                    text.clear();
                    language = name.into_string();
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Text(part) | Event::Code(part) => text += &part,
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&text)),
                Event::End(TagEnd::Paragraph) => {
                    file = text.strip_prefix("Save this as ").map(|name| name.trim_end_matches(':').to_owned());
                }
                Event::End(TagEnd::CodeBlock) => {
                    page.blocks.push(Block { language: language.clone(), text: text.clone(), file: file.take() });
                }
                _ => {}
            }
        }
        page
    }

    /// Saves the page's files, runs its `sh` blocks, and looks for each `text` block in the output before it.
    ///
    /// `run` returns what a script printed. A number may be off by the share `tolerance`, and a percentage by a
    /// quarter of that in points. `...` stands for any lines, or for the rest of a line.
    pub fn follow(&self, sandbox: &Sandbox, tolerance: f64, run: impl Fn(&str) -> String) {
        assert!(self.blocks.iter().any(|block| block.language == "text"), "the page promises no output");
        let mut output = String::new();
        for block in &self.blocks {
            match (&block.file, &*block.language) {
                (Some(name), _) => sandbox.write(name, &block.text),
                (None, "sh") => output = run(&format!("exec 2>&1\n{}", block.text)),
                (None, "text") => {
                    let mut printed = output.lines();
                    for wanted in block.text.lines().filter(|line| !["", "..."].contains(line)) {
                        let is_printed = printed.any(|line| reads_as(line, wanted, tolerance));
                        assert!(is_printed, "the page promises\n{wanted}\nbut the output is\n{output}");
                    }
                }
                _ => {}
            }
        }
    }
}

fn reads_as(line: &str, wanted: &str, tolerance: f64) -> bool {
    let mut words = line.split_whitespace();
    for wanted in wanted.split_whitespace() {
        if wanted == "..." {
            return true;
        }
        if !words.next().is_some_and(|word| word == wanted || is_near(word, wanted, tolerance)) {
            return false;
        }
    }
    words.next().is_none()
}

/// Only measured values may differ, and those have a decimal point. Counts and statuses must be the same.
fn is_near(word: &str, wanted: &str, tolerance: f64) -> bool {
    fn split(word: &str) -> Option<(f64, &str)> {
        let (number, unit) = word.split_at(word.rfind(|c: char| c.is_ascii_digit())? + 1);
        Some((number.parse().ok()?, unit))
    }
    let (Some((value, unit)), Some((expected, expected_unit))) = (split(word), split(wanted)) else { return false };
    let scale = if unit == "%" { 25.0 } else { expected.abs() };
    wanted.contains('.') && unit == expected_unit && (value - expected).abs() <= tolerance * scale
}
