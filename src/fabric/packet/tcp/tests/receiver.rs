//! What a receiver answers.

use super::*;

/// The ACKs that these segments draw, each with its flags.
fn answers(keys: &str, segments: impl IntoIterator<Item = (u64, u8)>) -> (Vec<Ack>, Receiver) {
    let ((_, mut receiver, config), mut acks) = (ends(keys), Vec::new());
    for segment in segments.into_iter().map(|(seq, flags)| Segment { seq, flags }) {
        acks.extend(receiver.before_segment(segment, &config));
        acks.extend(receiver.on_segment(segment, Time::ZERO, &config));
    }
    (acks, receiver)
}

fn blocks(ack: &Ack) -> Vec<(u64, u64)> {
    ack.sack.blocks(ack.next).map(|block| (block.start, block.end)).collect()
}

#[test]
fn an_ack_waits_for_a_second_segment_but_at_most_40_ms() {
    let (acks, receiver) = answers("stack='rfc'", [0, 1, 3, 2, 4].map(|seq| (seq, 0)));
    let acks = Vec::from_iter(acks.iter().map(|ack| (ack.next, blocks(ack))));
    assert_eq!(acks, [(2, vec![]), (2, vec![(3, 4)]), (4, vec![])]);
    assert_eq!(receiver.deadline(), Time::from_millis(40));
}

#[test]
fn linux_answers_the_first_sixteen_segments_at_once() {
    let (acks, _) = answers("", (0..21).map(|seq| (seq, 0)));
    assert_eq!(Vec::from_iter(acks.iter().map(|ack| ack.next)), Vec::from_iter((1..=16).chain([18, 20])));
}

#[test]
fn linux_repeats_earlier_blocks_and_reports_a_duplicate_first() {
    let (acks, _) = answers("", [0, 2, 4, 6, 8, 4, 0].map(|seq| (seq, 0)));
    let last = Vec::from_iter(acks[4..].iter().map(|ack| (blocks(ack), ack.has(flag::DUPLICATE))));
    let expected =
        [([(8, 9), (6, 7), (4, 5)], false), ([(4, 5), (4, 5), (8, 9)], true), ([(0, 1), (8, 9), (6, 7)], true)];
    assert_eq!(last, expected.map(|(blocks, is_duplicate)| (blocks.to_vec(), is_duplicate)));
}

#[test]
fn under_dctcp_no_ack_covers_both_marked_and_unmarked_segments() {
    let (acks, _) =
        answers("stack='rfc'; congestion='dctcp'", (0..).zip([0, 1, 1, 1, 1, 0].map(|bit| bit * flag::MARKED)));
    let acks = Vec::from_iter(acks.iter().map(|ack| (ack.next, ack.has(flag::MARKED))));
    assert_eq!(acks, [(1, false), (2, true), (4, true), (5, true), (6, false)]);
}

#[test]
fn a_classic_echo_lasts_until_the_sender_has_lowered_its_window() {
    let (acks, _) = answers("ecn=true; ack_every=1", (0..).zip([0, flag::MARKED, 0, 0, flag::REDUCED, 0]));
    assert_eq!(Vec::from_iter(acks.iter().map(|ack| ack.has(flag::MARKED))), [false, true, true, true, false, false]);
}
