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

#[test]
fn incast() {
    for row in rows("incast") {
        let (times, timeouts) = row.complete();
        let error = row.error(&times);
        let holds = match row.senders {
            4 => error.abs() <= 0.15,
            8 => error <= 0.15 || timeouts > 0,
            _ => timeouts > 0 && times.iter().any(|&millis| millis > 200.0),
        };
        row.check(holds, format!("error {error:+.4}, {timeouts} timeouts"));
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
