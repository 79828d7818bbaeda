//! A sender and a receiver joined by a pipe of fixed delay that loses chosen segments.

use std::collections::VecDeque;

use super::*;

const ONE_WAY: Time = Time::from_millis(1);

fn config(sack: bool, probes: bool) -> Config {
    Config::from(&Transport { sack, tail_loss_probe: probes, ack_every: 1, ..Transport::default() })
}

enum InPipe {
    Data(Segment),
    Ack(Ack),
}

struct Outcome {
    sender: Sender<Reno>,
    /// When the receiver had everything, in whole milliseconds.
    millis: u64,
    resent: Vec<u64>,
    timeouts: u32,
}

/// Each entry of `losses` loses one copy of that segment.
fn transfer(total: u64, config: Config, losses: &[u64]) -> Outcome {
    let (mut sender, mut receiver) = (Sender::<Reno>::new(total, &config), Receiver::default());
    let (mut losses, mut pipe, mut now) = (losses.to_vec(), VecDeque::new(), Time::ZERO);
    let (mut resent, mut timeouts) = (Vec::new(), 0);
    while receiver.delivered() < total {
        while let Some(sent @ (Transmission::New(seq) | Transmission::Again(seq))) = sender.poll(&config) {
            let push = sender.on_sent(sent, now, &config);
            let segment = Segment { seq, push, resent: sent == Transmission::Again(seq), marked: false };
            resent.extend(segment.resent.then_some(seq));
            match losses.iter().position(|&lost| lost == seq) {
                Some(position) => drop(losses.remove(position)),
                None => pipe.push_back((now + ONE_WAY, InPipe::Data(segment))),
            }
        }
        now = pipe.front().map_or(Time::NEVER, |&(at, _)| at).min(sender.deadline()).min(receiver.deadline());
        assert!(now < Time::NEVER, "stuck at segment {}", receiver.delivered());
        let ack = match pipe.pop_front_if(|(at, _)| *at == now) {
            Some((_, InPipe::Data(segment))) => receiver.on_segment(segment, now, &config),
            Some((_, InPipe::Ack(ack))) => {
                sender.on_ack(&ack, now, &config);
                None
            }
            None if receiver.deadline() == now => Some(receiver.acknowledge()),
            None => {
                timeouts += u32::from(sender.on_deadline() == Expiry::Timeout);
                None
            }
        };
        pipe.extend(ack.map(|ack| (now + ONE_WAY, InPipe::Ack(ack))));
    }
    Outcome { sender, millis: now.picos() / ONE_WAY.picos(), resent, timeouts }
}

#[test]
fn slow_start_doubles_the_window_each_round_trip() {
    for (segments, millis) in [(10, 1), (11, 3), (30, 3), (31, 5), (70, 5), (150, 7)] {
        assert_eq!(transfer(segments, config(true, true), &[]).millis, millis, "{segments} segments");
    }
}

#[test]
fn the_window_stops_at_its_limit_and_at_what_is_used() {
    let outcome = transfer(1000, Config { max_window: 20, ..config(true, true) }, &[]);
    assert_eq!((outcome.millis, outcome.sender.window()), (101, 20.0));

    let config = config(true, true);
    let mut sender = Sender::<Reno>::new(1000, &config);
    for seq in 0..100 {
        let sent = sender.poll(&config).unwrap();
        sender.on_sent(sent, Time::from_millis(seq), &config);
        sender.on_ack(&Ack { next: seq + 1, ..Ack::default() }, Time::from_millis(seq + 1), &config);
    }
    assert_eq!(sender.window(), 10.0);
}

#[test]
fn sack_mends_a_window_of_losses_at_once_and_newreno_one_a_round_trip() {
    let losses = [31, 33, 35, 37];
    for (sack, probes, millis) in [(true, true, 7), (true, false, 7), (false, false, 13)] {
        let outcome = transfer(70, config(sack, probes), &losses);
        assert_eq!((outcome.millis, outcome.timeouts), (millis, 0), "sack {sack}, probes {probes}");
        assert_eq!(outcome.resent, losses);
        assert!(outcome.sender.window() <= 21.0, "one halving of 41, not {}", outcome.sender.window());
    }
}

#[test]
fn a_lost_last_segment_takes_two_round_trips_with_probes_and_a_timeout_without() {
    for sack in [true, false] {
        let probed = transfer(10, config(sack, true), &[9]);
        assert_eq!((probed.millis, probed.timeouts, probed.resent), (2 + 4 + 1, 0, vec![9]));
        let timed_out = transfer(10, config(sack, false), &[9]);
        assert_eq!((timed_out.millis, timed_out.timeouts), (2 + 200 + 1, 1));
    }
}

#[test]
fn a_probe_reveals_a_whole_lost_tail() {
    let outcome = transfer(10, config(true, true), &[6, 7, 8, 9]);
    assert_eq!((outcome.millis, outcome.timeouts, outcome.resent), (9, 0, vec![9, 6, 7, 8]));
}

#[test]
fn a_lost_retransmission_needs_a_timeout_only_without_probes() {
    assert_eq!(transfer(300, config(true, true), &[40, 40]).timeouts, 0);
    assert_eq!(transfer(300, config(true, false), &[40, 40]).timeouts, 1);
}

#[test]
fn the_first_timeout_is_a_second_and_doubles_up_to_a_minute() {
    assert_eq!(transfer(1, config(true, true), &[0]).millis, 1001);
    assert_eq!(transfer(1, config(true, true), &[0; 8]).millis, (1 + 2 + 4 + 8 + 16 + 32 + 60 + 60) * 1000 + 1);
}

#[test]
fn an_ack_waits_for_a_second_segment_but_at_most_40_ms() {
    let (config, mut receiver) = (Config { ack_every: 2, ..config(true, true) }, Receiver::default());
    let mut receive = |seq| receiver.on_segment(Segment { seq, ..Segment::default() }, Time::ZERO, &config);
    let acks = [0, 1, 3, 2, 4].map(|seq| receive(seq).map(|ack| (ack.next, ack.sack)));
    assert_eq!(acks, [None, Some((2, 0..0)), Some((2, 3..4)), Some((4, 0..0)), None]);
    assert_eq!(receiver.deadline(), Time::from_millis(40));
}

#[test]
fn no_ack_covers_both_marked_and_unmarked_segments() {
    let (config, mut receiver) = (Config { ack_every: 2, ..config(true, true) }, Receiver::default());
    let mut acks = Vec::new();
    for (seq, marked) in (0..).zip([false, true, true, true, true, false]) {
        let segment = Segment { seq, marked, ..Segment::default() };
        acks.extend(receiver.before_segment(segment));
        acks.extend(receiver.on_segment(segment, Time::ZERO, &config));
    }
    let acks: Vec<_> = acks.iter().map(|ack| (ack.next, ack.marked)).collect();
    assert_eq!(acks, [(1, false), (2, true), (4, true), (5, true), (6, false)]);
}

#[test]
fn a_spurious_timeout_is_undone() {
    let config = config(true, false);
    let mut sender = Sender::<Reno>::new(10, &config);
    let send_all = |sender: &mut Sender<Reno>| {
        std::iter::from_fn(|| sender.poll(&config).map(|sent| sender.on_sent(sent, Time::ZERO, &config))).count()
    };
    assert_eq!(send_all(&mut sender), 10);
    assert_eq!((sender.on_deadline(), send_all(&mut sender)), (Expiry::Timeout, 1));
    sender.on_ack(&Ack { next: 1, ..Ack::default() }, Time::from_secs(2), &config);
    assert_eq!((sender.window(), send_all(&mut sender)), (11.0, 0));
}

#[test]
fn a_lost_syn_is_sent_again_and_not_timed() {
    let config = Config { handshake: true, ..config(true, true) };
    let mut sender = Sender::<Reno>::new(10, &config);
    for (now, deadline) in [(0, 1), (1, 3)] {
        assert_eq!(sender.poll(&config), Some(Transmission::Syn));
        sender.on_sent(Transmission::Syn, Time::from_secs(now), &config);
        assert_eq!((sender.poll(&config), sender.deadline()), (None, Time::from_secs(deadline)));
        sender.on_deadline();
    }
    sender.on_syn_ack(Time::from_secs(3), &config);
    assert_eq!((sender.poll(&config), sender.rtt().is_known()), (Some(Transmission::Confirm), false));
}
