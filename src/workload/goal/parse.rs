//! Reads the text form of GOAL, as LogGOPSim's `txt2bin` does.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::schedule::{Action, Schedule, Step};
use crate::model::limits::{self, MAX_HOSTS, MAX_SIZE};
use crate::model::text::{Document, Field, Line};
use crate::model::{Bytes, Error, Result, Time};
use crate::workload::graph::Rank;

const FORMS: &str =
    "a statement is `l1: send 8b to 1 tag 0`, `l2: recv 8b from 1 tag 0`, `l3: calc 100`, or `l2 requires l1`";

#[derive(Default)]
struct Reader<'a> {
    schedule: Schedule,
    declared_ranks: Option<Rank>,
    /// The line on which each rank's block began.
    blocks: FxHashMap<Rank, usize>,
    /// The rank whose block is open.
    rank: Option<Rank>,
    /// Schedules that were written by hand repeat labels that nothing refers to.
    labels: FxHashMap<&'a str, SmallVec<[usize; 1]>>,
    /// Of the open block: what waits, for what, and whether only for its start. Labels may be defined later.
    waits: Vec<(Field<'a>, Field<'a>, bool)>,
}

pub fn parse(file: &Document) -> Result<Schedule> {
    let (document, mut reader) = (spaced_out(file)?, Reader::default());
    for mut line in document.lines().skip_while(|&line| is_title(line)) {
        while let Some(word) = line.optional("keyword") {
            reader.read_statement(word, &mut line)?;
        }
    }
    if let Some(rank) = reader.rank {
        let error =
            Error::input(format!("the block of rank {rank} is never closed")).with_help("the file may be truncated");
        return Err(error.at_line(file.path(), reader.blocks[&rank]));
    }
    if reader.schedule.steps.is_empty() {
        return Err(file
            .error("there are no operations")
            .with_help("a schedule is text, with blocks such as `rank 0 { l1: calc 100 }`"));
    }
    let named = reader.schedule.steps.iter().map(|step| step.rank).chain(reader.blocks.into_keys()).max();
    let peers = reader.schedule.steps.iter().filter_map(|step| step.action.peer());
    reader.schedule.ranks =
        reader.declared_ranks.unwrap_or_else(|| peers.chain(named).max().map_or(0, |last| last + 1));
    Ok(reader.schedule)
}

fn is_title(mut line: Line) -> bool {
    let is_statement = line.rest().contains(['{', '}']) || line.rest().contains("num_ranks");
    !is_statement && line.optional("keyword").is_none_or(|word| !word.text().eq_ignore_ascii_case("rank"))
}

/// The file without its comments, and with each brace and colon as a word of its own. Lines keep their numbers.
fn spaced_out(file: &Document) -> Result<Document> {
    let (mut text, mut rest) = (String::with_capacity(file.text().len()), file.text());
    while let Some(at) = rest.find(['{', '}', ':', '/', '#']) {
        let (before, from) = rest.split_at(at);
        text += before;
        rest = if from.starts_with("//") || from.starts_with('#') {
            &from[from.find('\n').unwrap_or(from.len())..]
        } else if let Some(comment) = from.strip_prefix("/*") {
            let unclosed =
                || Error::input("this comment is never closed").at_line(file.path(), text.matches('\n').count() + 1);
            let (inside, after) = comment.split_once("*/").ok_or_else(unclosed)?;
            text.extend(inside.matches('\n').chain([" "]));
            after
        } else {
            text.extend([" ", &from[..1], " "]);
            &from[1..]
        };
    }
    Ok(Document::new(file.path(), text + rest))
}

/// Takes the next word if it is `keyword`.
fn takes(line: &mut Line, keyword: &str) -> bool {
    let mut rest = *line;
    let is_next = rest.optional("keyword").is_some_and(|word| word.text().eq_ignore_ascii_case(keyword));
    *line = if is_next { rest } else { *line };
    is_next
}

/// `None` for -1, which matches any.
fn unless_any<'a, T>(field: Field<'a>, read: impl FnOnce(Field<'a>) -> Result<T>) -> Result<Option<T>> {
    (field.text() != "-1").then(|| read(field)).transpose()
}

fn size(line: &mut Line) -> Result<Bytes> {
    let field = line.word("size")?;
    let count = field.text().trim_end_matches(['b', 'B']).parse().ok().filter(|&count| count <= MAX_SIZE.count());
    takes(line, "b");
    count.map(Bytes::new).ok_or_else(|| field.error("is not a number of bytes such as `1024b`, up to 2^53"))
}

impl<'a> Reader<'a> {
    fn read_statement(&mut self, first: Field<'a>, line: &mut Line<'a>) -> Result<()> {
        let is = |keyword: &str| first.text().eq_ignore_ascii_case(keyword);
        let Some(rank) = self.rank else {
            return match () {
                () if is("rank") => self.open_block(line),
                () if is("num_ranks") && self.declared_ranks.is_none() && self.blocks.is_empty() => {
                    let count = line.word("num_ranks")?.whole()?;
                    limits::check(count as f64, MAX_HOSTS, "ranks").map_err(|error| line.locate(error))?;
                    self.declared_ranks = Some(count as Rank);
                    Ok(())
                }
                () => Err(first.error("stands outside any block such as `rank 0 { ... }`")),
            };
        };
        if is("{") {
            Ok(())
        } else if is("}") {
            self.close_block(rank)
        } else if takes(line, ":") {
            self.labels.entry(first.text()).or_default().push(self.schedule.steps.len());
            self.read_step(rank, first.text(), line.word("operation")?, line)
        } else if let Some(keyword) = ["requires", "irequires"].into_iter().find(|keyword| takes(line, keyword)) {
            self.waits.push((first, line.word("label")?, keyword == "irequires"));
            Ok(())
        } else {
            self.read_step(rank, "", first, line)
        }
    }

    fn rank(&self, field: Field) -> Result<Rank> {
        match (field.whole()?, self.declared_ranks) {
            (rank, Some(count)) if rank >= count.into() => {
                Err(field.error(format_args!("is not below `num_ranks`, which is {count}")))
            }
            (rank, _) if rank >= MAX_HOSTS => Err(field.error(format_args!("is over the limit of {MAX_HOSTS} ranks"))),
            (rank, _) => Ok(rank as Rank),
        }
    }

    fn open_block(&mut self, line: &mut Line<'a>) -> Result<()> {
        let rank = self.rank(line.word("rank")?)?;
        self.rank = Some(rank);
        match self.blocks.insert(rank, line.number()) {
            Some(earlier) => Err(line.error(format_args!("rank {rank} has a block already, on line {earlier}"))),
            None => Ok(()),
        }
    }

    fn find(&self, label: Field, rank: Rank) -> Result<usize> {
        match self.labels.get(label.text()).map_or(&[][..], |steps| steps) {
            &[only] => Ok(only),
            [] => Err(label.error(format_args!("is the label of no operation of rank {rank}"))),
            &[first, second, ..] => {
                let [first, second] = [first, second].map(|step| self.schedule.steps[step].line);
                Err(label.error(format_args!("is the label of both line {first} and line {second}")))
            }
        }
    }

    fn close_block(&mut self, rank: Rank) -> Result<()> {
        for (later, earlier, only_for_start) in std::mem::take(&mut self.waits) {
            self.schedule.require(self.find(later, rank)?, self.find(earlier, rank)?, only_for_start);
        }
        (self.rank, self.labels) = Default::default();
        Ok(())
    }

    fn read_step(&mut self, rank: Rank, label: &str, verb: Field<'a>, line: &mut Line<'a>) -> Result<()> {
        let peer = |line: &mut Line<'a>, preposition: &'static str| match takes(line, preposition) {
            true => line.word(preposition),
            false => Err(line.error(format_args!("`{preposition}` and a rank must follow the size")).with_help(FORMS)),
        };
        let mut action = match verb.text().to_ascii_lowercase().as_str() {
            "send" => Action::Send { size: size(line)?, to: self.rank(peer(line, "to")?)?, tag: 0 },
            "recv" => {
                size(line)?;
                Action::Receive { from: unless_any(peer(line, "from")?, |field| self.rank(field))?, tag: Some(0) }
            }
            "calc" => Action::Compute { span: line.word("calc")?.time(Time::from_picos(1000))?, cpu: 0 },
            "rank" => return Err(line.error(format_args!("the block of rank {rank} has no `}}` before this line"))),
            other => return Err(line.locate(Error::unknown("operation", other, []).with_help(FORMS))),
        };
        while let Some(option) = ["tag", "cpu", "nic"].into_iter().find(|option| takes(line, option)) {
            match (option, line.word(option)?, &mut action) {
                ("tag", value, Action::Receive { tag, .. }) => *tag = unless_any(value, Field::whole)?,
                ("tag", value, Action::Send { tag: number, .. })
                | ("cpu", value, Action::Compute { cpu: number, .. }) => {
                    *number = value.whole()?;
                }
                ("nic", value, _) => self.schedule.names_cards |= value.whole()? > 0,
                (_, value, _) => _ = value.whole()?,
            }
        }
        self.schedule.steps.push(Step::new(rank, label, line.number(), action));
        Ok(())
    }
}
