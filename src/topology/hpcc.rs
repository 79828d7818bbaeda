//! Topology files of the HPCC simulator and its descendants: some counts, the switches' numbers, and then a link on each line.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::Topology;
use super::builder::Builder;
use super::link_keys::{LinkKeys, with_link_keys};
use crate::model::limits::{self, MAX_CABLES};
use crate::model::text::{Document, Field, Line};
use crate::model::{NodeId, Rate, Result};

const HEADER_FORM: &str = "NODES SWITCHES LINKS";
const LINK_FORM: &str = "NODE NODE RATE DELAY ERROR_RATE";
/// ns-3 takes a bare rate for bit/s. One below this was surely meant in another unit.
const LEAST_BARE_RATE: Rate = Rate::from_bits_per_sec(1e6);

with_link_keys! {
    pub layer Hpcc {
        /// This names the file. A link key that is given here replaces the file's value on every link.
        path: PathBuf,
    }
}

impl Hpcc {
    pub(super) fn build(&self) -> Result<Topology> {
        let keys = self.link_keys()?;
        let document = Document::read(&self.path).map_err(|error| error.at_key("path"))?;
        let mut lines = document.lines_below_title();
        let header = lines.next().ok_or_else(|| document.error(format_args!("no line is `{HEADER_FORM}`")))?;
        let Counts { nodes: node_count, switches: switch_count, nvswitches, links: link_count } = Counts::read(header)?;
        if switch_count >= node_count {
            return Err(header.error("there must be more nodes than switches"));
        }
        limits::check(link_count as f64, MAX_CABLES, "links").map_err(|error| header.locate(error))?;
        let switches = read_switches(&document, &mut lines, switch_count, node_count)?;
        let links: Vec<Line> = lines.by_ref().take(link_count as usize).collect();
        let builder = Builder::new((node_count - switch_count) as f64, links.len() as f64);
        let mut builder = builder.map_err(|error| header.locate(error))?;
        if links.len() < link_count as usize {
            return Err(document.truncated(links.len(), link_count, "links"));
        }
        let nodes = add_nodes(&mut builder, node_count as usize, &switches);
        links.into_iter().try_for_each(|line| add_link(&mut builder, line, &nodes, keys))?;
        let mut topology = builder.finish(|_| 0);
        topology.directory.keeps_numbers = true;
        if nvswitches > 0 {
            let remark = "NVSwitches are ordinary switches here, so GPUs that also share another switch use both";
            topology.notes.push(document.remark(remark));
        }
        topology.notes.extend(document.surplus(lines, link_count, "links"));
        Ok(topology)
    }
}

struct Counts {
    nodes: u64,
    /// The NVSwitches included.
    switches: u64,
    nvswitches: u64,
    links: u64,
}

impl Counts {
    /// HPCC has three counts. PowerTCP adds its ToRs, and Reverie two rates after that. SimAI has five and a kind of GPU.
    fn read(mut line: Line) -> Result<Self> {
        let words = Vec::from_iter(line.words());
        let has_gpus = words.len() == 5 || (words.len() == 6 && words[5].text().starts_with(char::is_alphabetic));
        let mut count = |name| line.word(name)?.whole();
        let nodes = count("node count")?;
        let nvswitches = if has_gpus { count("GPUs of a server").and(count("NVSwitch count"))? } else { 0 };
        let switches = count("switch count")?.saturating_add(nvswitches);
        if !has_gpus && matches!(words.len(), 4 | 6) {
            count("ToR count")?;
        }
        let links = count("link count")?;
        if words.len() != 6 {
            line.end(HEADER_FORM)?;
        }
        Ok(Self { nodes, switches, nvswitches, links })
    }
}

fn rate(field: Field) -> Result<Rate> {
    match field.rate(Rate::from_bits_per_sec(1.0))? {
        rate if rate.bits_per_sec() >= LEAST_BARE_RATE.bits_per_sec() => Ok(rate),
        _ => field.parse(str::parse),
    }
}

fn node_number(field: Field, node_count: u64) -> Result<usize> {
    match field.whole()? {
        number if number < node_count => Ok(number as usize),
        _ => Err(field.error(format_args!("is not among the file's nodes, 0 to {}", node_count - 1))),
    }
}

fn read_switches<'a>(
    document: &Document,
    lines: &mut impl Iterator<Item = Line<'a>>,
    count: u64,
    node_count: u64,
) -> Result<BTreeSet<usize>> {
    let mut switches = BTreeSet::new();
    if count == 0 {
        return Ok(switches);
    }
    let mut line = lines.next().ok_or_else(|| document.truncated(0, count, "switches"))?;
    while let Some(switch) = line.optional("switch") {
        if !switches.insert(node_number(switch, node_count)?) {
            return Err(switch.error("is listed twice"));
        }
    }
    match switches.len() as u64 {
        listed if listed == count => Ok(switches),
        listed => Err(line.error(format_args!("the file declares {count} switches, but this line lists {listed}"))),
    }
}

/// The node for each of the file's numbers. Names keep those numbers, since flow files refer to them.
fn add_nodes(builder: &mut Builder, node_count: usize, switches: &BTreeSet<usize>) -> Vec<NodeId> {
    let mut nodes = vec![NodeId::default(); node_count];
    for number in (0..node_count).filter(|number| !switches.contains(number)) {
        nodes[number] = builder.node(format!("h{number}"));
    }
    for &number in switches {
        nodes[number] = builder.node(format!("s{number}"));
    }
    nodes
}

fn add_link(builder: &mut Builder, mut line: Line, nodes: &[NodeId], keys: LinkKeys) -> Result<()> {
    let mut end = |name| line.word(name).and_then(|field| node_number(field, nodes.len() as u64));
    let (a, b) = (nodes[end("first node")?], nodes[end("second node")?]);
    let own = LinkKeys {
        rate: Some(rate(line.word("rate")?)?),
        delay: Some(line.word("delay")?.parse(str::parse)?),
        loss: Some(line.word("error rate")?.number()?),
        ..LinkKeys::default()
    };
    line.end(LINK_FORM)?;
    let keys = own.validated().map(|own| LinkKeys { host_parallel: None, ..keys.over(own) });
    keys.and_then(|keys| builder.join_listed(a, b, &keys)).map_err(|error| line.locate(error))
}

#[cfg(test)]
mod tests {
    use crate::topology::from_file;

    const STAR: &str =
        "4 1 3\n0\n0 1 100Gbps 0.001ms 0\n0 2 25Gbps 1000ns 0.01\n3 0 25Gbps 2us 0\n0 4 1Gbps 1us 0\nProse\n";

    #[test]
    fn hosts_keep_their_numbers_and_links_their_settings() {
        let star = from_file(STAR, "kind = 'hpcc'").unwrap();
        assert_eq!((star.host_count(), star.name(star.find_host("2").unwrap().node())), (3, "h2"));
        assert!(star.find_host("0").is_err());
        let link = star.link(star.find_link("h2", "s0").unwrap());
        assert_eq!(format!("{} {} {}", link.rate, link.delay, link.loss), "25Gbit/s 1us 0.01");
        assert!(star.notes()[0].ends_with("declares 3 links, so 1 more from line 6 on are not used"));
    }

    #[test]
    fn the_headers_of_its_descendants_give_the_same_network() {
        for header in ["4 1 1 3", "4 1 1 3 25000000000 25000000000", "4 3 1 0 3 H100", "4 3 0 1 3"] {
            let star = from_file(STAR.replace("4 1 3", header), "kind = 'hpcc'").unwrap();
            assert_eq!((star.host_count(), star.links().len()), (3, 6), "{header}");
        }
    }

    #[test]
    fn a_key_replaces_the_files_value() {
        let star = from_file(STAR, "kind = 'hpcc'\nloss = 0.5").unwrap();
        assert!(star.links().iter().all(|link| link.loss == 0.5));
    }

    #[test]
    fn refuses_counts_and_numbers_that_do_not_fit() {
        for (from, to, message) in [
            ("4 1 3", "4 1 9", "declares 9 links, but ends after 5"),
            ("4 1 3", "4 1 4", ":6: second node: `4` is not among the file's nodes"),
            ("4 1 3", "4 2 3", ":2: the file declares 2 switches"),
            ("4 1 3", "4e12 1 3", ":1: this makes 3999999999999 hosts"),
            ("4 1 3", "4 1 3e12", ":1: this makes 3000000000000 links"),
            ("100Gbps", "100", ":3: rate: `100` has no unit"),
        ] {
            let error = from_file(STAR.replace(from, to), "kind = 'hpcc'").unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }
}
