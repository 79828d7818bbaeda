//! Whatever the pipe does, every segment is delivered once and in order. [`Pipe`] checks that at each arrival.

use proptest::prelude::*;
use rand::RngExt;

use super::*;
use crate::model::random;

proptest! {
    #[test]
    fn every_stack_and_algorithm_delivers_through_loss_reordering_copies_marks_and_outages(
        total in 1..400u64,
        [loss, reorder, copy, mark] in prop::array::uniform4(prop_oneof![Just(0.0), 0.0..0.25]),
        outage in (0..40u64, prop_oneof![Just(0), 0..3000u64]),
        (ack_every, initial_window, [sack, probes, ecn]) in (1..4, 1..40, any::<[bool; 3]>()),
        min_rto in prop::sample::select(vec!["1us", "5ms", "200ms"]),
        tick in prop::sample::select(vec!["0s", "4ms"]),
        seed in any::<u64>(),
    ) {
        let catalog = Catalog::default();
        for (stack, congestion) in catalog.names_for(crate::model::Protocol::Tcp).flat_map(|name| [("linux", name), ("rfc", name)]) {
            let mut random = random::stream(seed, "pipe");
            let outage = Time::from_millis(outage.0)..Time::from_millis(outage.0 + outage.1);
            let fate = move |mut packet, now| {
                if let Packet::Data(segment) = &mut packet && segment.has(flag::MARKABLE) && random.random_bool(mark) {
                    segment.flags |= flag::MARKED;
                }
                let is_lost = outage.contains(&now) || random.random_bool(loss);
                let copies = if is_lost { 0 } else { 1 + usize::from(random.random_bool(copy)) };
                let mut delay = || ONE_WAY * if random.random_bool(reorder) { random.random_range(1.0..9.0) } else { 1.0 };
                (0..copies).map(|_| (delay(), packet)).collect()
            };
            let keys = format!(
                "stack='{stack}'; congestion='{congestion}'; ack_every={ack_every}; initial_window={initial_window}
                 sack={sack}; tail_loss_probe={probes}; ecn={ecn}; min_rto='{min_rto}'; tick='{tick}'"
            );
            let mut pipe = Pipe::new(&keys, Box::new(fate));
            pipe.deliver(total);
            pipe.settle();
            prop_assert_eq!((pipe.receiver.delivered(), pipe.sender.controller().fault()), (total, None));
        }
    }
}
