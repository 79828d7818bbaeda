//! What `iperf3 --json` writes, at either end. Each stream of a test is a flow.

use std::net::IpAddr;

use serde::Deserialize;

use super::timings::{End, Timing};
use crate::model::limits::MAX_SIZE;
use crate::model::text::{Document, excerpt};
use crate::model::{Bytes, Rate, Result};

#[derive(Deserialize)]
struct Test {
    start: Start,
    end: Results,
    error: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Start {
    connected: Vec<Connection>,
    timestamp: Timestamp,
    test_start: Settings,
}

#[derive(Deserialize)]
struct Connection {
    socket: i64,
    local_host: IpAddr,
    remote_host: IpAddr,
}

#[derive(Default, Deserialize)]
struct Timestamp {
    timesecs: f64,
    timemillisecs: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    protocol: String,
    num_streams: u64,
    /// Of all the streams together, or zero for a test that is timed.
    bytes: u64,
    /// Of each stream, or zero.
    target_bitrate: f64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Results {
    streams: Vec<Stream>,
}

/// One over UDP has neither.
#[derive(Deserialize)]
struct Stream {
    sender: Option<Tally>,
    receiver: Option<Tally>,
}

#[derive(Deserialize)]
struct Tally {
    socket: i64,
    seconds: f64,
    bytes: u64,
    /// Whether the program that wrote the report was this stream's sender.
    sender: bool,
}

/// A server's log holds one test after another.
pub fn read(document: &Document, notes: &mut Vec<String>) -> Result<Vec<Timing>> {
    let (mut timings, mut problems, mut is_coarse) = (Vec::new(), Vec::new(), false);
    for test in serde_json::Deserializer::from_str(document.text()).into_iter::<Test>() {
        let test = test.map_err(|cause| {
            document.error(format_args!("this is not a report of iperf3: {cause}")).with_help("write one with `--json`")
        })?;
        let before = timings.len();
        timings.extend(test.end.streams.iter().filter_map(|stream| timing(&test.start, stream)));
        is_coarse |= test.start.timestamp.timemillisecs.is_none() && timings.len() > before;
        problems.extend(match (&test.error, test.start.test_start.protocol.as_str()) {
            (Some(error), _) => Some(format!("iperf3 reported: {}", excerpt(error))),
            (None, "TCP" | "") => (timings.len() == before).then(|| "a test delivered no data".into()),
            (None, other) => Some(format!("a test is over {}, and only TCP has completion times", excerpt(other))),
        });
    }
    if timings.is_empty() {
        return Err(document.error(problems.first().map_or("there is no test", String::as_str)));
    }
    notes.extend(problems.iter().map(|problem| document.remark(problem)));
    let coarse = "iperf3 tells when a test started only to the second".to_owned();
    notes.extend((is_coarse && !notes.contains(&coarse)).then_some(coarse));
    Ok(timings)
}

fn timing(start: &Start, stream: &Stream) -> Option<Timing> {
    // A server that sends is not told what arrived.
    let is_usable = |tally: &&Tally| (1..=MAX_SIZE.count()).contains(&tally.bytes) && tally.seconds > 0.0;
    let tally = [&stream.receiver, &stream.sender].into_iter().flatten().find(is_usable)?;
    let connection = start.connected.iter().find(|connection| connection.socket == tally.socket)?;
    let [local, remote] = [connection.local_host, connection.remote_host].map(|address| Some(End::Address(address)));
    let Settings { bytes, num_streams, target_bitrate, .. } = start.test_start;
    Some(Timing {
        ends: if tally.sender { [local, remote] } else { [remote, local] },
        size: Some(Bytes::new(tally.bytes)),
        asked: bytes.checked_div(num_streams).filter(|&asked| asked > 0).map(Bytes::new),
        top_rate: (target_bitrate > 0.0).then(|| Rate::from_bits_per_sec(target_bitrate)),
        start: start.timestamp.timemillisecs.map_or(start.timestamp.timesecs, |millis| millis / 1e3),
        seconds: Some(tally.seconds),
        ..Timing::default()
    })
}
