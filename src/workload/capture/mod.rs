//! The flows in captured TCP traffic.

mod addresses;
mod direction;
mod file;
mod segment;
#[cfg(test)]
mod tests;
mod tracker;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::path::Path;
use std::time::Duration;

pub use addresses::Addresses;
use file::CaptureFile;
pub use file::is_capture;
pub use segment::{Framing, Segment};
pub use tracker::{TcpFlow, Tracker};

use crate::model::limits::MAX_TIME;
use crate::model::{Error, Result, Time};

/// Whether the file's name says that it is a capture.
pub fn is_named_as_capture(path: &Path) -> bool {
    path.extension().is_some_and(|found| ["pcap", "pcapng"].iter().any(|known| found.eq_ignore_ascii_case(known)))
}

/// The flows of one or more captures, in order of their starts. The files are merged by time, so a connection that
/// is in several counts once.
pub fn read(paths: &[&Path], idle_gap: Time, notes: &mut Vec<String>) -> Result<Vec<TcpFlow>> {
    let mut files = paths.iter().map(|path| CaptureFile::open(path)).collect::<Result<Vec<_>>>()?;
    let mut heads = files.iter_mut().map(CaptureFile::next_segment).collect::<Result<Vec<_>>>()?;
    let turn = |file: usize, head: &Option<Segment>| head.as_ref().map(|segment| Reverse((segment.at, file)));
    let mut turns: BinaryHeap<_> = heads.iter().enumerate().filter_map(|(file, head)| turn(file, head)).collect();
    let mut tracker = Tracker::new(idle_gap);
    while let Some(Reverse((_, file))) = turns.pop() {
        heads[file].iter().for_each(|segment| tracker.observe(segment));
        heads[file] = files[file].next_segment()?;
        turns.extend(turn(file, &heads[file]));
    }
    files.iter().try_for_each(|file| review(file, notes))?;

    let mut found = tracker.finish();
    if found.flows.is_empty() {
        return Err(Error::input("no TCP segment in the capture carries data").in_file(paths[0]));
    }
    let is_local = |flow: &TcpFlow| flow.src.ip().is_loopback() && flow.dst.ip().is_loopback();
    let local = found.flows.iter().filter(|flow| is_local(flow)).count();
    if (1..found.flows.len()).contains(&local) {
        found.flows.retain(|flow| !is_local(flow));
        notes.push(format!("{local} captured flows on loopback are left out"));
    }
    if found.unseen.count() > 0 {
        notes.push(format!("the capture missed {:.3} or more, which count by their sequence numbers", found.unseen));
    }
    if found.cut_short > 0 {
        notes.push(format!("too many connections were open at once, so {} may be split in two", found.cut_short));
    }
    Ok(found.flows)
}

/// The time in a run of a moment on a measurement's clock.
pub fn since(origin: Duration, moment: Duration) -> Result<Time> {
    Some(Time::from(moment - origin))
        .filter(|&time| time <= MAX_TIME)
        .ok_or_else(|| Error::input("the flows start over more than 100 days, the longest run"))
}

fn review(file: &CaptureFile, notes: &mut Vec<String>) -> Result<()> {
    if file.segments == 0 {
        let (problem, help) = match file.foreign_link {
            Some(link) => (
                format!("its link type is {link:?}, which cannot be read"),
                "capture on Ethernet, on raw IP or with `tcpdump -i any`",
            ),
            None => (
                format!("there is no TCP in its {} packets", file.packets),
                "capture where TCP passes outside any tunnel, and keep its header, as `tcpdump -s 128` does",
            ),
        };
        return Err(Error::input(problem).with_help(help).in_file(&file.path));
    }
    let name = file.path.file_name().unwrap_or_default().display();
    notes.extend(file.is_truncated.then(|| format!("{name}: the record after packet {} is cut off", file.packets)));
    notes.extend(file.foreign_link.map(|link| format!("{name}: packets of the link type {link:?} are left out")));
    Ok(())
}
