//! The lines of a coflow trace, checked for their form only.

use rustc_hash::FxHashMap;

use crate::model::Result;
use crate::model::text::{Document, Field, Line};

const SHUFFLE_FORM: &str = "ID ARRIVAL_MS MAPPERS PORT... REDUCERS PORT:MEGABYTES...";
const LIST_FORM: &str = "ID ARRIVAL_MS FLOWS SENDERS RECEIVERS, and then SRC DST MEGABYTES for each flow";

pub struct Entry<'a> {
    pub id: Field<'a>,
    pub arrival: Field<'a>,
    pub flows: Flows<Field<'a>, Field<'a>>,
}

/// The flows of one coflow.
pub enum Flows<Port, Size> {
    /// The Coflow Benchmark's: every mapper sends to every reducer.
    Shuffle { mappers: Vec<Port>, reducers: Vec<(Port, Size)> },
    /// Those of Sincronia's workload generator, one by one.
    List(Vec<(Port, Port, Size)>),
}

impl<Port, Size> Flows<Port, Size> {
    pub fn width(&self) -> u64 {
        match self {
            Self::Shuffle { mappers, reducers } => mappers.len() as u64 * reducers.len() as u64,
            Self::List(flows) => flows.len() as u64,
        }
    }
}

/// The header, of the counts of ports and of coflows, may be absent.
pub fn for_each(document: &Document, mut visit: impl FnMut(Entry) -> Result<()>) -> Result<()> {
    let mut lines = document.lines_below_title().peekable();
    let header = lines.next_if(|line| line.words().count() <= 2);
    let declared = header.map(|mut line| line.word("port count")?.whole().and(line.word("coflow count")?.whole()));
    let (declared, is_list) = (declared.transpose()?, lines.peek().is_some_and(|&line| lists_flows(line)));
    let (form, mut line_of) = (if is_list { LIST_FORM } else { SHUFFLE_FORM }, FxHashMap::default());
    for line in lines {
        if let Some(declared) = declared.filter(|&declared| line_of.len() as u64 == declared) {
            return Err(line.error(format_args!("the file declares {declared} coflows, and this is one more")));
        }
        let entry = Entry::read(line, is_list).map_err(|error| error.with_help(format!("a coflow is `{form}`")))?;
        if let Some(earlier) = line_of.insert(entry.id.text(), line.number()) {
            return Err(entry.id.error(format_args!("is also the id on line {earlier}")));
        }
        visit(entry)?;
    }
    match (line_of.len(), declared) {
        (found, Some(declared)) if (found as u64) < declared => Err(document
            .truncated(found, declared, "coflows")
            .with_help("if it was cut on purpose, remove its first line or correct the count there")),
        (0, _) => Err(document.error("the trace has no coflows")),
        _ => Ok(()),
    }
}

fn lists_flows(line: Line) -> bool {
    let flows = line.words().nth(2).and_then(|count| count.number().ok());
    !line.rest().contains(':') && flows.is_some_and(|flows| line.words().count() as f64 == 5.0 + 3.0 * flows)
}

impl<'a> Entry<'a> {
    fn read(mut line: Line<'a>, is_list: bool) -> Result<Self> {
        let (id, arrival) = (line.word("id")?, line.word("arrival")?);
        arrival.non_negative()?;
        let port = |port: Field<'a>| port.whole().map(|_| port);
        let size = |megabytes: Field<'a>| megabytes.non_negative().map(|_| megabytes);
        let flows = if is_list {
            let count = line.word("flow count")?;
            line.word("sender count")?.whole().and(line.word("receiver count")?.whole())?;
            Flows::List(counted(count, &mut line, "flow", |line| {
                Ok((port(line.word("source")?)?, port(line.word("destination")?)?, size(line.word("size")?)?))
            })?)
        } else {
            let mappers = counted(line.word("mapper count")?, &mut line, "mapper", |line| port(line.word("mapper")?))?;
            let reducers = counted(line.word("reducer count")?, &mut line, "reducer", |line| {
                let (reducer, megabytes) = line.word("reducer")?.split(":", "PORT:MEGABYTES")?;
                Ok((port(reducer)?, size(megabytes)?))
            })?;
            Flows::Shuffle { mappers, reducers }
        };
        line.end(SHUFFLE_FORM)?;
        Ok(Self { id, arrival, flows })
    }
}

/// Reads as many items as `declared` says. Memory follows the words that are there, not the count.
fn counted<'a, T>(
    declared: Field,
    line: &mut Line<'a>,
    name: &str,
    read: impl Fn(&mut Line<'a>) -> Result<T>,
) -> Result<Vec<T>> {
    let (count, mut items) = (declared.whole()?, Vec::new());
    if count == 0 {
        return Err(declared.error("must be at least 1"));
    }
    for found in 0..count {
        if line.rest().is_empty() {
            return Err(line.error(format_args!("the line ends after {found} of {count} {name}s")));
        }
        items.push(read(line)?);
    }
    Ok(items)
}
