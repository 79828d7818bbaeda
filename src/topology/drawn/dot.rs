//! The DOT language of Graphviz.

use std::collections::VecDeque;

use super::drawing::{Attributes, Drawing, Edge};
use crate::model::limits::{self, MAX_CABLES};
use crate::model::text::{Document, excerpt};
use crate::model::{Error, Result};

const DEEPEST: usize = 64;

struct Token {
    text: String,
    /// A name or a value, and no keyword or mark, whatever it looks like.
    is_quoted: bool,
    line: usize,
}

struct Parser<'a> {
    document: &'a Document,
    tokens: VecDeque<Token>,
    drawing: Drawing,
}

pub fn read(document: &Document) -> Result<Drawing> {
    let mut parser = Parser { document, tokens: tokens(document)?, drawing: Drawing::default() };
    parser.takes("strict");
    if !parser.takes("graph") && !parser.takes("digraph") {
        return Err(document.error("this is neither GraphML nor DOT, which begins with `graph` or `digraph`"));
    }
    parser.block(Default::default(), 0)?;
    Ok(parser.drawing)
}

fn tokens(document: &Document) -> Result<VecDeque<Token>> {
    let (mut tokens, mut rest, mut line) = (VecDeque::new(), document.text(), 1);
    let is_in_word = |c: char| c.is_alphanumeric() || matches!(c, '_' | '.');
    while let Some(first) = rest.chars().next() {
        let unclosed = || Error::input("this string or comment is never closed").at_line(document.path(), line);
        let (mut depth, mut is_escaped) = (0, false);
        let (length, text) = match first {
            _ if first.is_whitespace() => (first.len_utf8(), None),
            _ if first == '#' || rest.starts_with("//") => (rest.find('\n').unwrap_or(rest.len()), None),
            _ if rest.starts_with("/*") => (rest[2..].find("*/").ok_or_else(unclosed)? + 4, None),
            '"' => {
                let closes = |c: char| {
                    let is_end = c == '"' && !is_escaped;
                    is_escaped = c == '\\' && !is_escaped;
                    is_end
                };
                let end = rest[1..].find(closes).ok_or_else(unclosed)? + 1;
                (end + 1, Some(rest[1..end].replace("\\\n", "").replace("\\\"", "\"").replace("\\\\", "\\")))
            }
            '<' => {
                let closes = |c: char| {
                    depth += i32::from(c == '<') - i32::from(c == '>');
                    depth == 0
                };
                let end = rest.find(closes).ok_or_else(unclosed)?;
                (end + 1, Some(rest[1..end].to_owned()))
            }
            _ if rest.starts_with("--") || rest.starts_with("->") => (2, Some(rest[..2].to_owned())),
            _ => {
                let after = &rest[first.len_utf8()..];
                let more = if is_in_word(first) || first == '-' {
                    after.find(|c| !is_in_word(c)).unwrap_or(after.len())
                } else {
                    0
                };
                (first.len_utf8() + more, Some(rest[..first.len_utf8() + more].to_owned()))
            }
        };
        tokens.extend(text.map(|text| Token { text, is_quoted: matches!(first, '"' | '<'), line }));
        line += rest[..length].matches('\n').count();
        rest = &rest[length..];
    }
    Ok(tokens)
}

impl Parser<'_> {
    fn is_at(&self, ahead: usize, word: &str) -> bool {
        self.tokens.get(ahead).is_some_and(|token| !token.is_quoted && token.text.eq_ignore_ascii_case(word))
    }

    fn takes(&mut self, word: &str) -> bool {
        self.is_at(0, word) && self.tokens.pop_front().is_some()
    }

    fn id(&mut self) -> Result<String> {
        let token =
            self.tokens.pop_front().ok_or_else(|| self.document.error("the file ends before the graph's last `}`"))?;
        if token.is_quoted || token.text.ends_with(|c: char| c.is_alphanumeric() || matches!(c, '_' | '.')) {
            return Ok(token.text);
        }
        Err(Error::input(format!("`{}` stands where a name or a value should", excerpt(&token.text)))
            .with_help("put any that is not a plain word or number in double quotes")
            .at_line(self.document.path(), token.line))
    }

    /// Reads from a graph's optional name to its `}`, and returns its nodes. `defaults` are those of nodes and of edges.
    fn block(&mut self, mut defaults: [Attributes; 2], depth: usize) -> Result<Vec<usize>> {
        if !self.is_at(0, "{") {
            self.id()?;
        }
        if !self.takes("{") || depth > DEEPEST {
            return Err(self
                .document
                .error(format_args!("a graph has no `{{`, or lies within more than {DEEPEST} others")));
        }
        let mut nodes = Vec::new();
        while !self.takes("}") {
            if self.takes("node") {
                defaults[0].extend(self.attributes()?);
            } else if self.takes("edge") {
                defaults[1].extend(self.attributes()?);
            } else if self.takes("graph") {
                self.attributes()?;
            } else if self.is_at(1, "=") {
                self.tokens.drain(..2);
                self.id()?;
            } else if !self.takes(";") && !self.takes(",") {
                nodes.extend(self.statement(&defaults, depth)?);
            }
        }
        nodes.sort_unstable();
        nodes.dedup();
        Ok(nodes)
    }

    /// A node, or a chain of edges. Returns the nodes that it names.
    fn statement(&mut self, defaults: &[Attributes; 2], depth: usize) -> Result<Vec<usize>> {
        let line = self.tokens.front().map_or(0, |token| token.line);
        let (mut ends, mut is_directed) = (vec![self.end(defaults, depth)?], false);
        while self.is_at(0, "--") || self.is_at(0, "->") {
            is_directed = !self.takes("--") && self.takes("->");
            ends.push(self.end(defaults, depth)?);
        }
        let own = self.attributes()?;
        if let [nodes] = &ends[..] {
            nodes.iter().for_each(|&node| self.drawing.nodes[node].attributes.extend(own.clone()));
        }
        let attributes: Attributes = defaults[1].clone().into_iter().chain(own).collect();
        for pair in ends.windows(2) {
            let count = self.drawing.edges.len() as f64 + pair[0].len() as f64 * pair[1].len() as f64;
            limits::check(count, MAX_CABLES, "links").map_err(|error| error.at_line(self.document.path(), line))?;
            let joined = pair[0].iter().flat_map(|&from| pair[1].iter().map(move |&to| [from, to]));
            self.drawing.edges.extend(joined.map(|ends| Edge {
                ends,
                is_directed,
                attributes: attributes.clone(),
                line,
            }));
        }
        Ok(ends.concat())
    }

    /// A subgraph, or a node with perhaps a port.
    fn end(&mut self, defaults: &[Attributes; 2], depth: usize) -> Result<Vec<usize>> {
        if self.takes("subgraph") || self.is_at(0, "{") {
            return self.block(defaults.clone(), depth + 1);
        }
        let id = self.id()?;
        while self.takes(":") {
            self.id()?;
        }
        Ok(vec![self.drawing.node(&id, &defaults[0])])
    }

    fn attributes(&mut self) -> Result<Attributes> {
        let mut attributes = Attributes::new();
        while self.takes("[") {
            while !self.takes("]") {
                if !self.takes(",") && !self.takes(";") {
                    let name = self.id()?.to_lowercase();
                    attributes.insert(name, if self.takes("=") { self.id()? } else { "true".into() });
                }
            }
        }
        Ok(attributes)
    }
}
