//! Asks for memory before it is needed. A large network's state outgrows a core's own cache, and each packet would
//! otherwise wait for several lines, one after another.

const CACHE_LINE: usize = 64;

#[inline(always)]
fn address<T>(pointer: *const T) {
    branches::prefetch_read_data::<T, 0>(pointer);
}

/// The first `lines` cache lines of an element. An index past the end does no harm.
#[inline(always)]
pub fn element<T>(slice: &[T], index: usize, lines: usize) {
    let start = slice.as_ptr().wrapping_add(index).cast::<u8>();
    (0..lines).for_each(|line| address(start.wrapping_add(line * CACHE_LINE)));
}

#[inline(always)]
pub fn value<T: ?Sized>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<u8>();
    (0..size_of_val(value).div_ceil(CACHE_LINE)).for_each(|line| address(start.wrapping_add(line * CACHE_LINE)));
}
