//! Linux's sender, at a round trip of 2 ms and with exact timers.

use super::*;

const RENO: &str = "congestion='reno'; tick='0s'";

#[test]
fn slow_start_counts_segments_so_delayed_acks_do_not_slow_it() {
    for (segments, millis) in [(10, 1), (30, 3), (70, 5), (150, 7), (151, 9), (630, 11)] {
        assert_eq!(transfer(segments, RENO, &[]).1, millis, "{segments} segments");
    }
}

#[test]
fn a_lone_segment_is_probed_after_min_rto_and_then_times_out() {
    assert_eq!(transfer(1, RENO, &[0]).1, 202 + 1);
    let (pipe, millis) = transfer(1, RENO, &[0; 3]);
    assert_eq!((millis, pipe.timeouts), (202 + 202 + 404 + 1, 2));
    // 51 ticks of 4 ms, and the rest of the last.
    assert_eq!(transfer(1, "", &[0]).1, 208 + 1);
}

#[test]
fn a_lost_first_window_is_probed_after_two_round_trips_and_2_ms() {
    let (pipe, millis) = transfer(3, RENO, &[0, 1, 2]);
    assert_eq!((pipe.resent[0], pipe.timeouts, millis), (2, 0, 6 + 2 + 2 + 1));
}

#[test]
fn there_is_no_probe_in_a_recovery() {
    let (pipe, millis) = transfer(10, RENO, &[5, 5]);
    assert_eq!((pipe.timeouts, millis), (1, 2 + 202 + 1));
}

#[test]
fn a_loss_that_a_probe_repairs_lowers_the_window() {
    let mut pipe = Pipe::new(RENO, losing(&[8, 9]));
    pipe.deliver(10);
    let mut repaired = Pipe::new(RENO, losing(&[9]));
    for total in [10, 11] {
        repaired.deliver(total);
        repaired.settle();
    }
    assert_eq!((pipe.timeouts, repaired.timeouts, repaired.window()), (0, 0, 10));
}

#[test]
fn a_recovery_sends_in_proportion_and_ends_at_the_threshold() {
    for (congestion, threshold) in [("reno", 20), ("cubic", 28)] {
        let keys = format!("congestion='{congestion}'; tick='0s'; initial_window=40; ack_every=1");
        let mut pipe = Pipe::new(&keys, losing(&[0]));
        let mut sent = Vec::new();
        while pipe.now <= ONE_WAY * 2.0 {
            pipe.step(1000);
            sent.push(pipe.next + pipe.resent.len() as u64);
        }
        // After the first flight and its arrivals, the ACKs draw one segment at a time, and from the first on.
        assert!(sent.windows(2).all(|pair| pair[1] - pair[0] <= 1) && sent[59] >= 50, "{sent:?}");
        assert_eq!(
            (pipe.sender.controller().control.threshold, sent[sent.len() - 1]),
            (threshold as f64, 40 + threshold)
        );
    }
}

/// Makes the first copy of every hundredth segment from 50 on `late`.
fn overtaking(late: Time) -> Fate<'static> {
    Box::new(move |packet, _| {
        let is_late = matches!(packet, Packet::Data(segment) if segment.seq % 100 == 50 && !segment.has(flag::RESENT));
        vec![(if is_late { ONE_WAY + late } else { ONE_WAY }, packet)]
    })
}

#[test]
fn reordering_is_learnt_and_then_costs_nothing() {
    let keys = format!("{RENO}; max_window='43440B'");
    for late in [300, 1200].map(Time::from_micros) {
        let mut pipe = Pipe::new(&keys, overtaking(late));
        pipe.deliver(5000);
        assert!(!pipe.resent.is_empty() && pipe.resent.iter().all(|&seq| seq < 1000), "{:?}", pipe.resent);
        assert_eq!((pipe.window(), pipe.timeouts), (30, 0));
    }
}

#[test]
fn a_spurious_timeout_is_undone() {
    let stall = Time::from_millis(500);
    let mut pipe = Pipe::new(RENO, Box::new(|packet, now| vec![((stall - now).max(ONE_WAY), packet)]));
    pipe.deliver(30);
    assert_eq!((pipe.timeouts, pipe.sender.controller().control.threshold), (1, f64::INFINITY));
    assert!(pipe.window() >= 20 && pipe.resent == [0], "{} after {:?}", pipe.window(), pipe.resent);
}

#[test]
fn an_idle_connection_loses_half_its_window_for_each_timeout() {
    for (idle, expected) in [(100, 80), (300, 40), (500, 20), (5000, 10)] {
        let mut pipe = Pipe::new(&format!("{RENO}; max_window='115840B'"), losing(&[]));
        pipe.deliver(1000);
        pipe.settle();
        pipe.now += Time::from_millis(idle);
        pipe.send(2000);
        assert_eq!(pipe.next - 1000, expected, "after {idle} ms");
    }
}

#[test]
fn a_window_of_marks_lowers_the_window_once() {
    for stack in ["linux", "rfc"] {
        let mark = |packet, _| match packet {
            Packet::Data(Segment { seq: seq @ ..10, flags }) if flags & flag::MARKABLE != 0 => {
                vec![(ONE_WAY, Packet::Data(Segment { seq, flags: flags | flag::MARKED }))]
            }
            _ => vec![(ONE_WAY, packet)],
        };
        let mut pipe = Pipe::new(&format!("{RENO}; stack='{stack}'; ecn=true; initial_window=40"), Box::new(mark));
        pipe.deliver(300);
        assert_eq!((pipe.sender.controller().control.threshold, pipe.resent.len()), (20.0, 0), "{stack}");
    }
}

#[test]
fn the_host_may_hold_a_millisecond_of_the_pace_and_two_bursts_at_least() {
    // 1.2 times the window each 2 ms is 0.6 of the window in 1 ms, and each segment counts for 2,344 B.
    for (window, expected) in [(4, 2), (100, 37)] {
        let (mut sender, _, config) = ends(&format!("{RENO}; initial_window={window}; initial_ssthresh=2"));
        let supply = |packets: u32| Supply {
            segments: 1000,
            backlog: Backlog { packets, bytes: u64::from(packets) * 1514 },
            ..Supply::default()
        };
        assert_eq!(
            (0..).take_while(|&held| sender.transmit(Time::ZERO, supply(held), &config).is_some()).count(),
            expected
        );
    }
}
