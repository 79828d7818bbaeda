//! The textbook's sender, at a round trip of 2 ms.

use super::*;

fn keys(sack: bool, probes: bool) -> String {
    format!("stack='rfc'; congestion='reno'; ack_every=1; sack={sack}; tail_loss_probe={probes}")
}

fn supply(segments: u64) -> Supply {
    Supply { segments, ..Supply::default() }
}

#[test]
fn slow_start_doubles_the_window_each_round_trip() {
    for (segments, millis) in [(10, 1), (11, 3), (30, 3), (31, 5), (70, 5), (150, 7)] {
        assert_eq!(transfer(segments, &keys(true, true), &[]).1, millis, "{segments} segments");
    }
}

#[test]
fn the_window_stops_at_its_limit_and_at_what_is_used() {
    let (pipe, millis) = transfer(1000, &format!("{}; max_window='28960B'", keys(true, true)), &[]);
    assert_eq!((millis, pipe.window()), (101, 20));

    let mut pipe = Pipe::new(&keys(true, true), losing(&[]));
    for total in 1..100 {
        pipe.deliver(total);
        pipe.settle();
    }
    assert_eq!(pipe.window(), 10);
}

#[test]
fn sack_mends_a_window_of_losses_at_once_and_newreno_one_a_round_trip() {
    let losses = [31, 33, 35, 37];
    for (sack, probes, expected) in [(true, true, 7), (true, false, 7), (false, false, 13)] {
        let (pipe, millis) = transfer(70, &keys(sack, probes), &losses);
        assert_eq!((millis, pipe.timeouts), (expected, 0), "sack {sack}, probes {probes}");
        assert_eq!(pipe.resent, losses);
        assert!(pipe.window() <= 21, "one halving of 41, not {}", pipe.window());
    }
}

#[test]
fn a_hole_near_the_end_of_a_recovery_needs_no_timeout() {
    let (pipe, millis) = transfer(10, &keys(true, false), &[0, 8]);
    assert_eq!((millis, pipe.timeouts, pipe.resent), (3, 0, vec![0, 8]));
}

#[test]
fn a_lost_last_segment_takes_two_round_trips_with_probes_and_a_timeout_without() {
    for sack in [true, false] {
        let (probed, millis) = transfer(10, &keys(sack, true), &[9]);
        assert_eq!((millis, probed.timeouts, probed.resent), (2 + 4 + 1, 0, vec![9]));
        let (timed_out, millis) = transfer(10, &keys(sack, false), &[9]);
        assert_eq!((millis, timed_out.timeouts), (2 + 200 + 1, 1));
    }
}

#[test]
fn a_probe_reveals_a_whole_lost_tail() {
    let (pipe, millis) = transfer(10, &keys(true, true), &[6, 7, 8, 9]);
    assert_eq!((millis, pipe.timeouts, pipe.resent), (11, 0, vec![9, 6, 7, 8]));
}

#[test]
fn a_lost_retransmission_needs_a_timeout_only_without_probes() {
    assert_eq!(transfer(300, &keys(true, true), &[40, 40]).0.timeouts, 0);
    assert_eq!(transfer(300, &keys(true, false), &[40, 40]).0.timeouts, 1);
}

#[test]
fn the_first_timeout_is_a_second_and_doubles_up_to_a_minute() {
    assert_eq!(transfer(1, &keys(true, true), &[0]).1, 1001);
    assert_eq!(transfer(1, &keys(true, true), &[0; 8]).1, (1 + 2 + 4 + 8 + 16 + 32 + 60 + 60) * 1000 + 1);
}

#[test]
fn a_spurious_timeout_is_undone() {
    let (mut sender, _, config) = ends(&keys(true, false));
    let [start, timeout, late] = [0, 1, 2].map(Time::from_secs);
    let send_all = |sender: &mut dyn Sender, now, ready: u64| {
        (0..).take_while(|&sent| sender.transmit(now, supply(ready - sent.min(ready)), &config).is_some()).count()
    };
    assert_eq!(send_all(&mut *sender, start, 11), 10);
    assert!(matches!(sender.on_deadline(timeout, Backlog::default(), &config), Expiry::Timeout { .. }));
    assert_eq!(send_all(&mut *sender, timeout, 0), 1);
    sender.on_ack(&Ack { next: 1, ..Ack::default() }, late, &config);
    assert_eq!((sender.controller().window(), send_all(&mut *sender, late, 0)), (11, 0));
}

#[test]
fn a_lost_syn_is_sent_again_and_not_timed() {
    let (mut sender, _, config) = ends(&format!("{}; handshake=true", keys(true, true)));
    let next = |sender: &mut dyn Sender, now| sender.transmit(now, supply(9), &config).map(|sent| sent.kind);
    for [now, deadline] in [[0, 1], [1, 3]].map(|times| times.map(Time::from_secs)) {
        assert_eq!(next(&mut *sender, now), Some(Kind::Syn));
        assert_eq!((next(&mut *sender, now), sender.deadline()), (None, deadline));
        sender.on_deadline(deadline, Backlog::default(), &config);
    }
    sender.on_syn_ack(Time::from_secs(3), &config);
    assert_eq!((next(&mut *sender, Time::from_secs(3)), sender.round_trip()), (Some(Kind::Confirm), Time::ZERO));
}
