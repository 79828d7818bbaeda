//! What `f64` has methods for, without the care for odd values that makes those slow in a tight loop.

/// `b` if either is NaN.
#[inline(always)]
pub fn smaller(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

/// `b` if either is NaN.
#[inline(always)]
pub fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

/// The nearest whole number to an amount, which is not negative and is under 2^63.
#[inline(always)]
pub fn whole(amount: f64) -> f64 {
    (amount + 0.5) as i64 as f64
}
