//! Flow files of the HPCC simulator: a count, and then a flow on each line.

use super::listing::{Listed, Listing};
use crate::model::Result;
use crate::model::text::Document;
use crate::workload::source::check_flows;
use crate::workload::{Arrivals, Context};

const FLOW_FORM: &str = "SRC DST PRIORITY PORT BYTES START_SECONDS";

pub fn open(document: &Document, context: &mut Context) -> Result<Box<dyn Arrivals>> {
    let mut lines = document.lines_below_title();
    let mut header = lines.next().ok_or_else(|| document.error("no line has the number of flows"))?;
    let declared = header.word("flow count")?.whole()?;
    header.end("FLOWS")?;
    check_flows(declared as f64).map_err(|error| header.locate(error))?;
    let mut listing = Listing::default();
    for found in 0..declared as usize {
        let mut line = lines.next().ok_or_else(|| document.truncated(found, declared, "flows"))?;
        let (src, dst) = (context.host(line.word("source")?)?, context.host(line.word("destination")?)?);
        line.word("priority")?.whole()?;
        line.word("port")?.whole()?;
        let (size, start) = (line.word("size")?.size()?, line.word("start")?.seconds()?);
        line.end(FLOW_FORM)?;
        listing.add(Listed { src, dst, size: Some(size), start, stop: None, coflow: None, weight: None }, context)?;
    }
    context.note(document, "the priority and port of each flow are not used; the scheduler sets classes");
    context.notes.extend(document.surplus(lines, declared, "flows"));
    listing.finish()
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
}
