//! The `goal` workload: the schedules of LogGOPSim and ATLAHS.

mod fault;
mod graph;
mod matching;
mod parse;
mod schedule;

use std::path::PathBuf;
use std::rc::Rc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::graph::Goal;
use super::graph::{JobGraph, Walk};
use super::layout::{Seating, usual_local_rate};
use super::source::{check_flows, one};
use super::{Context, GraphSource, Layout};
use crate::model::text::Document;
use crate::model::{Error, Rate, Result, Time};
use crate::topology::Selector;

/// The sends, receives and computations of each rank of a parallel program. It counts as one job.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Goal")]
pub struct Settings {
    /// This names the schedule, which is a text file.
    path: PathBuf,
    /// The ranks may use these hosts, and take them in this order.
    #[serde(default = "Selector::all")]
    hosts: Selector,
    /// This many consecutive ranks share a host.
    #[serde(default = "one::<u32>")]
    ranks_per_host: u32,
    /// Two ranks on one host exchange data at this rate.
    #[serde(default = "usual_local_rate")]
    local_rate: Rate,
    /// The job is placed and begins at this time.
    #[serde(default)]
    start: Time,
}

impl GraphSource for Settings {
    type Graph = Goal;

    fn open(&self, context: &mut Context) -> Result<(Goal, Layout)> {
        let Self { ref path, ref hosts, ranks_per_host, local_rate, start } = *self;
        let document = Document::read(path).map_err(|error| error.at_key("path"))?;
        let schedule = Rc::new(parse::parse(&document)?);
        let rehearsed = Walk::rehearse(Goal::new(schedule.clone(), start), |_, _, _| {});
        check_flows(rehearsed.extent().unnumbered_flows as f64).map_err(|error| error.in_file(path))?;
        if let Some(fault) = rehearsed.fault() {
            return Err(Error::input(fault.problem).at_line(path, fault.line));
        }
        if schedule.names_cards {
            context.note(&document, "`nic` is not used; a transfer takes the card of its receiver's place on its host");
        }
        let seating = Seating { hosts, ranks_per_host, local_rate, start };
        let layout = seating.fit(schedule.ranks.into(), "the schedule has", "path", context)?;
        Ok((Goal::new(schedule, start), layout))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::testing::{Opened, open_graph, refusal, with_file};

    const SCHEDULE: &str = "num_ranks 3\n\
        rank 0 {\n\
        a: calc 1000\n\
        b: calc 2000 cpu 0 // waits for its processor\n\
        c: calc 500 cpu 1\n\
        d: send 10b to 1 tag 7\n\
        e: send 20b to 2 tag 8 cpu 1 nic 0\n\
        f: send 30b to 2 tag 9\n\
        d requires b\n e irequires b\n f requires c\n\
        }\n\
        /* two\n lines */ rank 1{\n\
        g:recv 10b from 0 tag 7\n\
        h: send 40b to 2\n\
        h requires g }\n\
        rank 2 {\n recv 20b from 0 tag 8\n recv 30b from -1 tag 9\n recv 40b from 1 tag -1\n }\n";

    fn open(text: &str) -> Result<Opened> {
        with_file("s.goal", text, "", open_graph::<Settings>)
    }

    #[test]
    fn steps_wait_for_ends_starts_messages_and_their_processor() {
        let sends: Vec<_> = open(SCHEDULE)
            .unwrap()
            .rows()
            .into_iter()
            .map(|row| (row.1, row.2, row.3, (row.4 * 1e9).round()))
            .collect();
        assert_eq!(sends, [(0, 2, 30.0, 500.0), (0, 2, 20.0, 1000.0), (0, 1, 10.0, 3000.0), (1, 2, 40.0, 3000.0)]);
    }

    #[test]
    fn messages_that_look_alike_are_matched_in_the_order_in_which_they_start() {
        let text = "rank 0 {\n late: send 1b to 1\n early: send 2b to 1\n answer: recv 3b from 1\n late requires answer\n}\n\
            rank 1 {\n first: recv 2b from 0\n back: send 3b to 0\n second: recv 1b from 0\n\
            back requires first\n second requires back\n}";
        assert_eq!(open(text).unwrap().rows().iter().map(|row| row.3).collect::<Vec<_>>(), [2.0, 3.0, 1.0]);
    }

    #[test]
    fn a_wildcard_leaves_the_message_that_another_recv_names() {
        let text = "rank 0 {\n any: recv 1b from -1 tag -1\n named: recv 2b from 1 tag 5\n named requires any\n}\n\
            rank 1 {\n send 2b to 0 tag 5\n}\nrank 2 {\n c: calc 10\n s: send 1b to 0\n s requires c\n}";
        assert_eq!(open(text).unwrap().rows().len(), 2);
    }

    #[test]
    fn a_fault_is_named_with_its_line() {
        for (from, to, message) in [
            ("f requires c", "b requires d", "s.goal:4: there is a cycle: rank 0's calc (`b`) waits for rank 0's send"),
            (
                "f requires c",
                "f requires f",
                "s.goal:8: there is a cycle: rank 0's send to rank 2 with tag 9 (`f`) waits for itself",
            ),
            (
                "f requires c",
                "z: recv 1b from 1\n d requires z",
                "s.goal:11: rank 0's recv from rank 1 with tag 0 (`z`) has no matching send",
            ),
            (
                " recv 40b from 1 tag -1\n",
                "",
                "s.goal:16: rank 1's send to rank 2 with tag 0 (`h`) has no matching recv",
            ),
            (
                "from 0 tag 7",
                "from 0 tag 6",
                "and rank 0's send to rank 1 with tag 7 (`d`) on line 6 has no matching recv",
            ),
            ("to 1 tag", "to 3 tag", "s.goal:6: to: `3` is not below `num_ranks`, which is 3"),
            ("requires g", "requires q", "s.goal:17: label: `q` is the label of no operation of rank 1"),
            ("a: calc", "b: calc", "s.goal:9: label: `b` is the label of both line 3 and line 4"),
            ("c: calc", "c: clac", "s.goal:5: unknown operation `clac`"),
            ("-1\n }", "-1", "s.goal:18: the block of rank 2 is never closed"),
            ("num_ranks 3", "num_ranks 17", "path: the schedule has 17 ranks, which need 17 hosts"),
        ] {
            let error = refusal(open(&SCHEDULE.replace(from, to)));
            assert!(error.contains(message), "{error}");
        }
        let deadlock = "rank 0 {\n r: recv 1b from 1\n s: send 1b to 1\n s requires r\n}\n\
            rank 1 {\n r: recv 1b from 0\n s: send 1b to 0\n s requires r\n}";
        assert!(refusal(open(deadlock)).contains("s.goal:2: there is a cycle: rank 0's recv from rank 1"));
    }
}
