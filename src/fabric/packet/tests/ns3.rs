//! Agreement with ns-3.37 on a star, row by row.

use rand::RngExt;

use super::*;
use crate::model::random;

const PACKET: u64 = 1502;

#[derive(Debug, serde::Deserialize)]
struct Row {
    test: String,
    congestion: String,
    sack: u8,
    ack_every: u32,
    rate: String,
    buffer_packets: u64,
    ecn_packets: Option<u64>,
    senders: usize,
    bytes: Option<u64>,
    start_jitter_us: u64,
    seed: u64,
    last_fct_ms: Option<f64>,
    mean_queue_packets: f64,
    timeouts: u64,
}

fn rows(test: &str) -> Vec<Row> {
    let table = include_str!("../../../../tests/cases/packets/ns3.csv");
    let rows = csv::Reader::from_reader(table.as_bytes()).into_deserialize::<Row>().map(Result::unwrap);
    let rows: Vec<Row> = rows.filter(|row| row.test == test).collect();
    assert!(!rows.is_empty());
    rows
}

impl Row {
    /// Starts the senders, and returns when each started.
    fn start(&self) -> (Run, Vec<f64>) {
        let Self { congestion, ack_every, rate, .. } = self;
        let (buffer, sack) = (self.buffer_packets * PACKET, self.sack == 1);
        let ecn = self.ecn_packets.map(|packets| format!("ecn_threshold='{}B'", packets * PACKET)).unwrap_or_default();
        let mut run = Run::new(&setup(
            &format!("kind='switch'; hosts=65; rate='{rate}'; delay='25us'; buffer='{buffer}B'; {ecn}"),
            &format!(
                "stack='rfc'; congestion='{congestion}'; mss='1460B'; header='42B'; max_window='1MiB'; ack_every={ack_every}
                 sack={sack}; tail_loss_probe=false; handshake=true"
            ),
        ));
        let (mut jitter, longest) = (random::stream(self.seed, "jitter"), Time::from_micros(self.start_jitter_us));
        let mut starts: Vec<Time> = (0..self.senders).map(|_| longest * jitter.random::<f64>()).collect();
        starts.sort();
        for (sender, &start) in (1..).zip(&starts) {
            run.run_until(start);
            run.start(sender, 0, self.bytes.map_or(Load::Endless, sized));
        }
        (run, starts.into_iter().map(Time::secs).collect())
    }

    /// Each flow's completion time in milliseconds, and the number of timeouts.
    fn complete(&self) -> (Vec<f64>, u64) {
        let (mut run, starts) = self.start();
        let times = run.complete().iter().zip(starts).map(|(end, start)| (end - start) * 1e3).collect();
        (times, run.finish().packets.unwrap().timeouts)
    }

    /// How much later than in ns-3 the last flow completes, as a share.
    fn error(&self, times: &[f64]) -> f64 {
        times.iter().copied().fold(0.0, f64::max) / self.last_fct_ms.unwrap() - 1.0
    }

    fn check(&self, holds: bool, measured: String) {
        println!("{measured}: {self:?}");
        assert!(holds, "{measured}: {self:?}");
    }
}

#[test]
fn single() {
    for row in rows("single") {
        let error = row.error(&row.complete().0);
        row.check(error.abs() <= if row.ack_every == 1 { 0.02 } else { 0.10 }, format!("error {error:+.4}"));
    }
}

#[test]
fn share() {
    for row in rows("share") {
        let (times, _) = row.complete();
        let (error, jain) = (row.error(&times), jain(&times.iter().map(|time| time.recip()).collect::<Vec<_>>()));
        row.check(error.abs() <= 0.02 && jain >= 0.95, format!("error {error:+.4}, Jain {jain:.4}"));
    }
}

/// Start times move a run by whole timeouts, so a collapse is judged over the four runs of each setting.
#[test]
fn incast() {
    let rows = rows("incast");
    for group in rows.chunk_by(|a, b| (a.sack, a.senders) == (b.sack, b.senders)) {
        let (mut timeouts, mut last_ms) = ([0.0; 2], [0.0; 2]);
        let on_the_wire_ms = (group[0].senders as u64 * 176 * PACKET) as f64 * 8e-6;
        for row in group {
            let (times, count) = row.complete();
            let (error, last) = (row.error(&times), times.iter().copied().fold(0.0, f64::max));
            let holds = match (row.senders, count) {
                (4, _) => error.abs() <= 0.15 && count == 0,
                (8, 0) => (1.0..=1.15).contains(&(last / on_the_wire_ms)),
                (8, _) => (200.0..=200.0 + on_the_wire_ms).contains(&last),
                _ => count > 0 && last > 200.0,
            };
            row.check(holds, format!("error {error:+.4}, {count} timeouts"));
            timeouts = [timeouts[0] + count as f64, timeouts[1] + row.timeouts as f64];
            last_ms = [last_ms[0] + last, last_ms[1] + row.last_fct_ms.unwrap()];
        }
        let [timeouts, last] = [timeouts, last_ms].map(|[ours, theirs]| ours / theirs);
        if group[0].senders >= 16 {
            let holds = (1.0 / 3.0..=3.0).contains(&timeouts) && (0.5..=1.5).contains(&last);
            group[0].check(holds, format!("together {timeouts:.2} times the timeouts, and {last:.2} times as long"));
        }
    }
}

#[test]
fn dctcp() {
    const WARM_UP: Time = Time::from_millis(50);
    const SPAN: Time = Time::from_millis(100);
    for row in rows("dctcp") {
        let [warm, whole] = [WARM_UP, WARM_UP + SPAN].map(|until| {
            let (mut run, _) = row.start();
            run.run_until(until);
            let bottleneck = run.routes[0][1].index();
            run.finish().links[bottleneck]
        });
        let capacity = row.rate.parse::<crate::model::Rate>().unwrap().bytes_in(SPAN);
        let utilization = (whole.bytes - warm.bytes).as_f64() / capacity.as_f64();
        let waited = whole.mean_queue_bytes * (WARM_UP + SPAN).secs() - warm.mean_queue_bytes * WARM_UP.secs();
        let error = waited / SPAN.secs() / PACKET as f64 / row.mean_queue_packets - 1.0;
        let holds = utilization >= 0.99 && whole.drops == 0 && whole.marks > 0 && error.abs() <= 0.15;
        row.check(holds, format!("utilization {utilization:.4}, {} drops, queue error {error:+.4}", whole.drops));
    }
}
