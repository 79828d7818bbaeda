use proptest::prelude::*;

use super::*;

fn run_until(calendar: &mut Calendar, limit: Time, seen: &mut Vec<Event>) {
    calendar.set_limit(limit);
    while let Some(batch) = calendar.next_batch() {
        calendar.empty_into(batch, seen);
    }
}

proptest! {
    #[test]
    fn events_run_once_by_tick_and_equal_times_keep_their_order(
        steps in prop::collection::vec((0..40u64, prop_oneof![0..3u64, 0..3000u64], 1..40u32, any::<bool>()), 1..60),
    ) {
        let mut calendar = Calendar::new(Clock::new(Time::from_picos(4)), Time::from_picos(512));
        let (mut now, mut count, mut seen) = (0, 0, Vec::new());
        for (wait, ahead, copies, rebuild) in steps {
            now += wait;
            run_until(&mut calendar, Time::from_picos(now), &mut seen);
            prop_assert!(seen.iter().all(|event| event.at.picos() / 4 <= now / 4));
            for _ in 0..copies {
                calendar.schedule(Event { at: Time::from_picos(now + ahead), seq: count, ..Event::default() });
                count += 1;
            }
            if rebuild {
                calendar.drain().into_iter().for_each(|event| calendar.schedule(event));
            }
        }
        run_until(&mut calendar, Time::from_secs(1), &mut seen);
        prop_assert!(calendar.is_empty());
        prop_assert!(seen.is_sorted_by_key(|event| event.at.picos() / 4));
        seen.sort_by_key(|event| event.at);
        prop_assert!(seen.is_sorted_by(|a, b| (a.at, a.seq) < (b.at, b.seq)));
        prop_assert_eq!(seen.len(), count as usize);
    }
}
