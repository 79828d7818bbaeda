//! Flow files of the RDMA simulators that are built on ns-3: a count, and then a flow on each line.

use super::listing::{Listed, Listing};
use crate::model::limits::MAX_SIZE;
use crate::model::text::{Document, Line};
use crate::model::{Bytes, Result};
use crate::workload::source::check_flows;
use crate::workload::{Arrivals, Context};

/// What follows a flow's source, destination and priority.
#[derive(Clone, Copy, PartialEq)]
enum Columns {
    /// HPCC and PowerTCP.
    PortBytesStart,
    /// ConWeave.
    BytesStart,
    /// ns3-rdma.
    PacketsStartStop,
}

pub fn open_hpcc(document: &Document, context: &mut Context) -> Result<Box<dyn Arrivals>> {
    let (declared, flows) = declared_flows(document)?;
    let flows = flows.take(declared as usize);
    let Some(first) = flows.clone().next() else { return open(document, Columns::PortBytesStart, context) };
    if flows.clone().all(ends_in_a_span) {
        let help = "for packets, start and stop, set `format = \"ns3-rdma\"`; \
                    if a flow is so small, write its size with the unit, as in 2B";
        return Err(first.error("these lines end in a start and a stop, not in a size and a start").with_help(help));
    }
    open(document, if first.words().count() == 5 { Columns::BytesStart } else { Columns::PortBytesStart }, context)
}

pub fn open_rdma(document: &Document, context: &mut Context) -> Result<Box<dyn Arrivals>> {
    let (declared, flows) = declared_flows(document)?;
    let mut flows = flows.take(declared as usize);
    match flows.clone().next() {
        Some(first) if !flows.any(ends_in_a_span) => Err(first
            .error("these lines do not end in a start and a later stop")
            .with_help("for a size in bytes and a start, set `format = \"hpcc\"`")),
        _ => open(document, Columns::PacketsStartStop, context),
    }
}

/// Whether a line has six words, of which the last two are rising numbers.
fn ends_in_a_span(line: Line) -> bool {
    let mut ends = line.words().skip(4).map(|word| word.number().or_else(|_| word.seconds().map(|time| time.secs())));
    matches!((ends.next(), ends.next(), ends.next()), (Some(Ok(start)), Some(Ok(stop)), None) if start < stop)
}

/// The count, and the lines below it.
fn declared_flows(document: &Document) -> Result<(u64, impl Iterator<Item = Line<'_>> + Clone)> {
    let mut lines = document.lines_below_title();
    let mut header = lines.next().ok_or_else(|| document.error("no line has the number of flows"))?;
    let declared = header.word("flow count")?.whole()?;
    header.end("FLOWS")?;
    check_flows(declared as f64).map_err(|error| header.locate(error))?;
    Ok((declared, lines))
}

fn open(document: &Document, columns: Columns, context: &mut Context) -> Result<Box<dyn Arrivals>> {
    let ((declared, mut lines), mut listing) = (declared_flows(document)?, Listing::default());
    for found in 0..declared as usize {
        let line = lines.next().ok_or_else(|| document.truncated(found, declared, "flows"))?;
        listing.add(columns.read(line, context)?, context).map_err(|error| line.locate(error))?;
    }
    let unused = if columns == Columns::PortBytesStart { "and port of each flow are" } else { "of each flow is" };
    context.note(document, format_args!("the priority {unused} not used; the scheduler sets classes"));
    if columns == Columns::PacketsStartStop {
        context.note(document, format_args!("each packet carries {}, the transport's `mss`", context.transport.mss));
    }
    context.notes.extend(document.surplus(lines, declared, "flows"));
    listing.finish()
}

impl Columns {
    fn form(self) -> &'static str {
        match self {
            Self::PortBytesStart => "SRC DST PRIORITY PORT BYTES START_SECONDS",
            Self::BytesStart => "SRC DST PRIORITY BYTES START_SECONDS",
            Self::PacketsStartStop => "SRC DST PRIORITY PACKETS START_SECONDS STOP_SECONDS",
        }
    }

    fn read(self, mut line: Line, context: &Context) -> Result<Listed<'static>> {
        let (src, dst) = (context.host(line.word("source")?)?, context.host(line.word("destination")?)?);
        line.word("priority")?.whole()?;
        if self == Self::PortBytesStart {
            line.word("port")?.whole()?;
        }
        let counts_packets = self == Self::PacketsStartStop;
        let size = if counts_packets {
            let packets = line.word("packet count")?;
            let size = Bytes::new(packets.whole()?.saturating_mul(context.transport.mss.count()));
            (size <= MAX_SIZE)
                .then_some(size)
                .ok_or_else(|| packets.error(format_args!("packets exceed {MAX_SIZE:.1}")))?
        } else {
            line.word("size")?.size()?
        };
        let start = line.word("start")?.seconds()?;
        let stop = counts_packets.then(|| line.word("stop")?.seconds()).transpose()?;
        line.end(self.form())?;
        Ok(Listed { src, dst, size: Some(size), start, stop, coflow: None, weight: None })
    }
}

#[cfg(test)]
mod tests {
    use crate::workload::flows::Settings;
    use crate::workload::testing::{open_file, refusal};

    const FLOWS: &str = "2\n2 1 3 100 2000 2.5\n3 1 3 100 1000 2\n99 1 3 100 1000 2\n\nSorted by start, please\n";

    #[test]
    fn reads_the_declared_flows_and_names_what_it_leaves() {
        let opened = open_file::<Settings>("f.txt", FLOWS, "format = 'hpcc'").unwrap();
        assert!(opened.notes[0].contains("priority and port"));
        assert_eq!(opened.notes[1], "f.txt: the file declares 2 flows, so 1 more from line 4 on are not used");
        assert_eq!(opened.rows(), [(1, 3, 1, 1e3, 2.0), (0, 2, 1, 2e3, 2.5)]);
    }

    #[test]
    fn refuses_a_count_that_is_too_large_and_points_to_the_format() {
        assert!(refusal(open_file::<Settings>("f.txt", "1e12\n", "format = 'hpcc'")).contains("the limit is"));
        assert!(refusal(open_file::<Settings>("f.txt", "5\n", "format = 'hpcc'")).contains("ends after 0"));
        assert!(refusal(open_file::<Settings>("f.txt", FLOWS, "")).contains("set `format`"));
    }

    #[test]
    fn each_format_refuses_the_lines_of_the_other() {
        let open = |text, format| open_file::<Settings>("f.txt", text, &format!("format = '{format}'"));
        assert!(refusal(open("1\n1 2 3 2000 2 9\n", "hpcc")).contains("`format = \"ns3-rdma\"`"));
        assert!(refusal(open(FLOWS, "ns3-rdma")).contains("`format = \"hpcc\"`"));
        for tiny in ["1\n1 2 3 100 2B 9\n", "2\n1 2 3 100 2 9\n1 2 3 100 50 9\n"] {
            assert_eq!(open(tiny, "hpcc").unwrap().rows()[0], (0, 1, 2, 2.0, 9.0));
        }
        assert!(refusal(open("2\n1 2 3 100 50 2\n1 2 3 100 50\n", "hpcc")).contains(":3: the line ends before"));
    }
}
