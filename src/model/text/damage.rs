//! Damages a good file at random. The tests of the command use this too.

use proptest::prelude::*;
use proptest::sample::{Index, select};

#[rustfmt::skip]
const DEBRIS: &[&str] = &[
    "", " ", "\n", "\r", "\t", ",", ";", "\"", "'", "#", ":", "->", "-", ".", "0", "1", "-1", "0.5", "1e9", "1e308",
    "1e-320", "nan", "inf", "18446744073709551615", "99999999999999999999", "\0", "\u{feff}", "é", "\u{a0}", "trigger",
];

/// `text` with a few stretches cut out, repeated or replaced.
pub fn damaged(text: &'static str) -> impl Strategy<Value = Vec<u8>> {
    let length = prop_oneof![8 => 0..4usize, 2 => 4..40usize, 1 => Just(usize::MAX)];
    prop::collection::vec((any::<Index>(), length, select(DEBRIS), any::<u8>()), 1..4).prop_map(move |edits| {
        let mut bytes = text.as_bytes().to_vec();
        for (at, length, debris, choice) in edits {
            let start = at.index(bytes.len() + 1);
            let stretch = start..start.saturating_add(length).min(bytes.len());
            let replacement = match choice % 8 {
                0 => vec![choice],
                1 => bytes[stretch.clone()].repeat(2),
                _ => debris.into(),
            };
            bytes.splice(stretch, replacement);
        }
        bytes
    })
}
