//! htsim's connection matrices.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::triggers::{Connection, Firing, Matrix, Trigger};
use crate::model::text::{Document, Field, Line};
use crate::model::{Bytes, Error, HostId, Result, Time};
use crate::workload::Context;
use crate::workload::source::check_flows;

const HEADERS: [&str; 4] = ["nodes", "connections", "triggers", "failures"];
const FLOW_KEYWORDS: [&str; 9] =
    ["id", "start", "trigger", "size", "send_done_trigger", "recv_done_trigger", "prio", "msg", "addon"];
/// The keywords that need no value.
const FLAGS: [&str; 2] = ["msg", "addon"];

#[derive(Default)]
struct Reader<'a> {
    time_unit: Option<Time>,
    declared_connections: Option<u64>,
    declared_triggers: Option<u64>,
    connections: Vec<Connection>,
    line_of_id: FxHashMap<u64, usize>,
    /// Every trigger in the order of its first mention, which may come before its definition.
    triggers: Vec<Mentioned<'a>>,
    trigger_with_id: FxHashMap<u64, usize>,
    remarks: BTreeSet<&'static str>,
}

struct Mentioned<'a> {
    id: Field<'a>,
    firing: Option<Firing>,
    waiting: Vec<usize>,
}

pub fn open(document: &Document, time_unit: Option<Time>, context: &mut Context) -> Result<Matrix> {
    let mut reader = Reader { time_unit, ..Reader::default() };
    for line in document.lines().skip_while(|&line| is_title(line)) {
        reader.read_line(line, context)?;
    }
    if time_unit.is_none() && start_within_a_packet(&reader.connections, context) {
        reader.remarks.insert(
            "every `start` is less than a packet's time, since it counts picoseconds; \
             for a matrix of the Ultra Ethernet or SPCL fork, set `time_unit = \"1us\"`",
        );
    }
    reader.remarks.iter().for_each(|remark| context.note(document, remark));
    reader.finish(document)
}

/// Whether some flows start late, but none by as much as its sender needs for one packet.
fn start_within_a_packet(connections: &[Connection], context: &Context) -> bool {
    let starts = connections.iter().filter_map(|flow| Some((flow.hosts[0], flow.start?)));
    let mut late = starts.filter(|&(_, start)| start > Time::ZERO).peekable();
    late.peek().is_some() && late.all(|(src, start)| start < context.capacity(&[src]).time_for(context.transport.mss))
}

fn is_title(mut line: Line) -> bool {
    let first = line.optional("keyword").map(|word| word.text().to_lowercase()).unwrap_or_default();
    !(first.contains("->") || first == "trigger" || HEADERS.contains(&first.as_str()))
}

/// The values of a line's `keyword value` pairs, in the order of `keywords`. A bare flag is its own value.
fn pairs<'a, const N: usize>(mut line: Line<'a>, keywords: [&'static str; N]) -> Result<[Option<Field<'a>>; N]> {
    let mut values = [None; N];
    while let Some(word) = line.optional("keyword") {
        let position = keywords.iter().position(|keyword| keyword.eq_ignore_ascii_case(word.text()));
        let position = position.ok_or_else(|| line.locate(Error::unknown("keyword", word.text(), keywords)))?;
        let has_number = || line.rest().starts_with(|c: char| c.is_ascii_digit());
        let is_bare = FLAGS.contains(&keywords[position]) && !has_number();
        if values[position].replace(if is_bare { word } else { line.word(keywords[position])? }).is_some() {
            return Err(word.error("is given twice"));
        }
    }
    Ok(values)
}

impl<'a> Reader<'a> {
    fn read_line(&mut self, mut line: Line<'a>, context: &Context) -> Result<()> {
        if line.rest().contains("->") {
            return self.read_connection(line, context);
        }
        let keyword = line.word("keyword")?.text().to_lowercase();
        match keyword.as_str() {
            "trigger" => self.read_trigger(line),
            "failure" => {
                self.remarks.insert("`failure` lines are not used; write an [[event]] with `share = 0` for each");
                Ok(())
            }
            header if HEADERS.contains(&header) => {
                let count = line.word("count")?.whole()?;
                if header == "connections" {
                    check_flows(count as f64).map_err(|error| line.locate(error))?;
                    self.declared_connections = Some(count);
                } else if header == "triggers" {
                    self.declared_triggers = Some(count);
                }
                line.end(&format!("{header} COUNT"))
            }
            other => Err(line.locate(Error::unknown("keyword", other, []).with_help(
                "a line is a header such as `Nodes 16`, a trigger, or a flow such as `0->1 start 0 size 1000`",
            ))),
        }
    }

    fn read_connection(&mut self, mut line: Line<'a>, context: &Context) -> Result<()> {
        let (src, dst) = line.word("hosts")?.split("->", "SRC->DST")?;
        let (src, dst, position) = (context.host(src)?, context.host(dst)?, self.connections.len());
        let [id, start, trigger, size, send_done, recv_done, priority, message, addon] = pairs(line, FLOW_KEYWORDS)?;
        if start.is_some() == trigger.is_some() {
            return Err(line.error("a flow needs either `start PICOSECONDS` or `trigger ID`"));
        }
        let size = size.ok_or_else(|| line.error("the flow has no `size`"))?;
        let start = start.map(|start| start.time(self.time_unit.unwrap_or(Time::from_picos(1)))).transpose()?;
        let size = self.size(size, src, context)?;
        if let Some(trigger) = trigger {
            let trigger = self.mention(trigger)?;
            self.triggers[trigger].waiting.push(position);
        }
        if send_done.is_some() {
            self.remarks.insert("`send_done_trigger` fires when the last byte arrives, not when its ACK returns");
        }
        if priority.map(Field::number).transpose()?.is_some() {
            self.remarks.insert("`prio` is not used; the scheduler sets classes");
        }
        if message.is_some() {
            self.remarks.insert("each `msg` is a flow of its own, and does not queue behind others with its id");
        }
        if addon.is_some() {
            self.remarks.insert("`addon` is not used; each such line is a flow of its own");
        }
        let shares_id = message.or(addon).is_some();
        let fires = [send_done, recv_done].into_iter().flatten().map(|id| self.mention(id)).collect::<Result<_>>()?;
        let id = id.map(|id| if shares_id { id.whole() } else { self.claim_id(id, line.number()) }).transpose()?;
        self.connections.push(Connection { hosts: [src, dst], size, start, id, fires, line: line.number() });
        Ok(())
    }

    /// To htsim a size of 0 is a flow that never ends.
    fn size(&mut self, field: Field, src: HostId, context: &Context) -> Result<Bytes> {
        match (field.size()?, context.endless_size(src, Time::ZERO, None)) {
            (Bytes::ZERO, None) => Err(field.error("is a flow with no end, so the scenario needs a `duration`")),
            (Bytes::ZERO, Some(size)) => {
                self.remarks.insert("a flow of `size 0` gets twice what its sender can send in the whole run");
                Ok(size)
            }
            (size, _) => Ok(size),
        }
    }

    fn claim_id(&mut self, field: Field, line: usize) -> Result<u64> {
        let id = field.whole()?;
        match self.line_of_id.insert(id, line) {
            Some(earlier) => Err(field.error(format_args!("is also the id on line {earlier}"))),
            None => Ok(id),
        }
    }

    fn read_trigger(&mut self, mut line: Line<'a>) -> Result<()> {
        const FORM: &str = "trigger id ID oneshot|multishot|barrier [count N]";
        let (mut id, mut count, mut kind) = (None, None, None);
        while let Some(word) = line.optional("keyword") {
            match word.text().to_lowercase().as_str() {
                "id" if id.is_none() => id = Some(line.word("id")?),
                "count" if count.is_none() => count = Some(line.word("count")?.whole()?),
                name @ ("oneshot" | "multishot" | "barrier") if kind.is_none() => kind = Some(name.to_owned()),
                _ => return Err(word.error(format_args!("does not belong in `{FORM}`"))),
            }
        }
        let (id, kind) = id.zip(kind).ok_or_else(|| line.error(format_args!("a trigger is `{FORM}`")))?;
        let firing = match (kind.as_str(), count) {
            ("oneshot", None | Some(1)) => Firing::AllAfter(1),
            ("multishot", None) => Firing::OneEachTime,
            ("barrier", Some(count @ 1..)) => Firing::AllAfter(count),
            _ => return Err(line.error("a barrier needs a `count` of at least 1, and other triggers take none")),
        };
        let trigger = self.mention(id)?;
        self.triggers[trigger].firing.replace(firing).map_or(Ok(()), |_| Err(id.error("is defined twice")))
    }

    /// The position of the trigger with this id.
    fn mention(&mut self, id: Field<'a>) -> Result<usize> {
        Ok(*self.trigger_with_id.entry(id.whole()?).or_insert_with(|| {
            self.triggers.push(Mentioned { id, firing: None, waiting: Vec::new() });
            self.triggers.len() - 1
        }))
    }

    fn finish(self, document: &Document) -> Result<Matrix> {
        let defined = self.triggers.iter().filter(|trigger| trigger.firing.is_some()).count();
        check_count(document, self.connections.len(), self.declared_connections, "connections")?;
        check_count(document, defined, self.declared_triggers, "triggers")?;
        if self.connections.is_empty() {
            return Err(document.error("there are no flows, such as `0->1 start 0 size 1000`"));
        }
        let triggers = self.triggers.into_iter().map(|Mentioned { id, firing, waiting }| {
            Ok(Trigger { firing: firing.ok_or_else(|| id.error("is the id of no trigger"))?, waiting: waiting.into() })
        });
        let matrix = Matrix::new(self.connections, triggers.collect::<Result<_>>()?);
        match matrix.first_stranded() {
            Some(flow) => Err(Error::input("this flow can never start: its trigger does not fire often enough")
                .with_help("check the flows that name the trigger in `send_done_trigger` or `recv_done_trigger`")
                .at_line(document.path(), flow.line)),
            None => Ok(matrix),
        }
    }
}

fn check_count(document: &Document, found: usize, declared: Option<u64>, things: &str) -> Result<()> {
    match declared {
        Some(declared) if declared > found as u64 => Err(document.truncated(found, declared, things)),
        Some(declared) if declared < found as u64 => {
            Err(document.error(format_args!("the file declares {declared} {things}, but has {found}")))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::flows::{Flows, Settings};
    use crate::workload::graph::{Due, JobGraph, Walk};
    use crate::workload::testing::{in_context, open_file, refusal, with_file};

    const MATRIX: &str = "Nodes 16\nConnections 5\nTriggers 2\n\
        0->1 id 11 start 0 size 10 recv_done_trigger 1 send_done_trigger 2\n\
        2->3 id 12 start 1000000 size 10 recv_done_trigger 1 prio 3\n\
        4->5 id 13 trigger 1 size 10 recv_done_trigger 2\n\
        6->7 id 14 trigger 2 size 10\n\
        8->9 id 15 trigger 2 size 10 # last\n\
        trigger id 1 barrier count 2\n\
        trigger id 2 multishot\n";

    #[test]
    fn a_barrier_waits_for_its_count_and_a_multishot_starts_one_flow_each_time() {
        let opened = open_file::<Settings>("m.cm", MATRIX, "").unwrap();
        assert!(opened.notes[0].contains("`prio`") && opened.notes[1].contains("`send_done_trigger`"));
        let read = |keys: &str| in_context(keys, Settings::read);
        let Flows::Triggered(matrix) = with_file("m.cm", MATRIX, "", read).unwrap().0 else {
            panic!("it has triggers")
        };
        let mut walk = Walk::new(matrix);
        for (ended, at, started) in
            [(None, 0, "11"), (None, 1, "12"), (Some(0), 5, "14"), (Some(1), 7, "13"), (Some(2), 9, "15")]
        {
            let mut due = Due::default();
            walk.advance(Time::from_micros(at), ended.as_slice(), &mut due);
            assert_eq!(Vec::from_iter(due.transfers.iter().map(|begun| walk.graph.label(begun.node))), [started]);
        }
    }

    #[test]
    fn a_oneshot_starts_all_its_flows_once() {
        let opened = open_file::<Settings>("m.cm", MATRIX.replace("multishot", "oneshot"), "").unwrap();
        let labels: Vec<String> = opened.coflows().into_iter().map(|coflow| coflow.label).collect();
        assert_eq!(labels, ["11", "14", "15", "12", "13"]);
    }

    #[test]
    fn messages_may_share_an_id() {
        let text = "0->1 id 1 msg start 0 size 10\n0->1 id 1 msg 7 start 0 size 20\n0->1 id 1 start 0 size 30 addon\n";
        let opened = open_file::<Settings>("m.cm", text, "").unwrap();
        assert!(opened.notes[0].contains("`addon` is not used") && opened.notes[1].contains("each `msg` is a flow"));
        assert_eq!(Vec::from_iter(opened.rows().iter().map(|row| row.3)), [10.0, 20.0, 30.0]);
    }

    #[test]
    fn refuses_matrices_that_cannot_run() {
        for (from, to, message) in [
            ("count 2", "count 3", "m.cm:6: this flow can never start"),
            (" send_done_trigger 2", "", "m.cm:8: this flow can never start"),
            ("14 trigger 2", "14 trigger 7", "m.cm:7: trigger: `7` is the id of no trigger"),
            ("Connections 5", "Connections 6", "declares 6 connections, but ends after 5"),
            ("Connections 5", "Connections 4", "declares 4 connections, but has 5"),
            ("Connections 5", "Connections 1e15", "m.cm:2: this makes 1000000000000000 flows"),
            ("id 12", "id 11", "m.cm:5: id: `11` is also the id on line 4"),
            ("start 0", "strat 0", "did you mean `start`?"),
            ("start 0 ", "", "m.cm:4: a flow needs either"),
            (" count 2", "", "m.cm:9: a barrier needs a `count`"),
            ("size 10 #", "size 0 #", "m.cm:8: size: `0` is a flow with no end"),
            ("8->9", "8->16", "m.cm:8: hosts: unknown host `16`"),
        ] {
            let error = refusal(open_file::<Settings>("m.cm", MATRIX.replace(from, to), ""));
            assert!(error.contains(message), "{error}");
        }
    }
}
