//! Named random streams, so that changing a policy never changes the workload.

use rand::SeedableRng;

/// The generator behind every random choice. Its output is the same on every platform.
pub type Stream = rand_chacha::ChaCha8Rng;

/// The stream for one use, such as `workload.web`, of a scenario's seed.
pub fn stream(seed: u64, name: &str) -> Stream {
    Stream::seed_from_u64(derive(seed, name))
}

/// The seed for one use of `seed`.
pub fn derive(seed: u64, name: &str) -> u64 {
    name.bytes().fold(mix(seed, 0), |state, byte| mix(state, byte.into()))
}

/// A stable hash of two numbers (the SplitMix64 finalizer), for choices that must not depend on their order.
#[inline]
pub fn mix(state: u64, value: u64) -> u64 {
    let mut bits = (state.rotate_left(23) ^ value).wrapping_add(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
