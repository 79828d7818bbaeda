//! Many short lists in one allocation, such as the route of each flow.

use std::ops::Range;

use slab::Slab;

/// Lists side by side, each padded to the length of the longest.
#[derive(Clone, Debug, Default)]
pub struct Rows<T> {
    cells: Vec<T>,
    lengths: Vec<u32>,
    stride: usize,
    /// Some row has been shorter than another.
    is_ragged: bool,
}

impl<T: Copy + Default> Rows<T> {
    #[inline]
    pub fn get(&self, row: usize) -> &[T] {
        &self.cells[row * self.stride..][..self.lengths[row] as usize]
    }

    #[inline]
    pub fn get_mut(&mut self, row: usize) -> &mut [T] {
        &mut self.cells[row * self.stride..][..self.lengths[row] as usize]
    }

    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[T]> + Clone {
        self.cells.chunks_exact(self.stride.max(1)).zip(&self.lengths).map(|(cells, &length)| &cells[..length as usize])
    }

    /// The rows, if each has two cells. So have the routes across one switch, where coflows are widest, and a loop is
    /// twice as fast when the compiler knows that.
    #[inline]
    fn as_pairs(&self) -> Option<&[[T; 2]]> {
        (self.stride == 2 && !self.is_ragged).then(|| self.cells.as_chunks().0)
    }

    /// Visits each row with an item of `others`.
    #[inline(always)]
    pub fn zip_each<U>(&self, others: impl Iterator<Item = U>, mut visit: impl FnMut(&[T], U)) {
        if let Some(pairs) = self.as_pairs() {
            for (row, other) in pairs.iter().zip(others) {
                visit(row, other);
            }
        } else {
            for (row, other) in self.iter().zip(others) {
                visit(row, other);
            }
        }
    }

    /// The first row from `start` on that is `wanted`.
    #[inline(always)]
    pub fn find(&self, start: usize, wanted: impl Fn(&[T]) -> bool) -> Option<usize> {
        match self.as_pairs() {
            Some(pairs) => Some(start + pairs[start..].iter().position(|row| wanted(row))?),
            None => (start..self.lengths.len()).find(|&row| wanted(self.get(row))),
        }
    }

    /// Gives a row a length, and returns it to be filled. Any missing rows before it are made of default cells.
    #[inline]
    pub fn renew(&mut self, row: usize, length: usize) -> &mut [T] {
        if length > self.stride {
            self.widen(length);
        }
        self.is_ragged |= length < self.stride;
        if row >= self.lengths.len() {
            lengthen(&mut self.lengths, row + 1, self.stride as u32);
            lengthen(&mut self.cells, (row + 1) * self.stride, T::default());
        }
        self.lengths[row] = length as u32;
        self.get_mut(row)
    }

    #[cold]
    fn widen(&mut self, stride: usize) {
        let mut cells = vec![T::default(); self.lengths.len() * stride];
        cells.chunks_mut(stride).zip(self.iter()).for_each(|(wide, row)| wide[..row.len()].copy_from_slice(row));
        (self.cells, self.stride, self.is_ragged) = (cells, stride, !self.lengths.is_empty());
    }

    /// Keeps only these rising runs of rows.
    pub fn keep(&mut self, runs: &[Range<usize>]) {
        keep(&mut self.cells, runs.iter().map(|run| run.start * self.stride..run.end * self.stride));
        keep(&mut self.lengths, runs.iter().cloned());
    }
}

/// How many more places a full column of `length` gets. A long one is not doubled: it moves without being copied, and
/// the address space may be limited.
fn growth(length: usize) -> usize {
    length.clamp(4, 1 << 16).max(length / 8)
}

/// Inserts `value` and returns its key. A full slab grows as a column does.
#[inline]
pub fn insert<T>(slab: &mut Slab<T>, value: T) -> usize {
    if slab.len() == slab.capacity() {
        slab.reserve_exact(growth(slab.len()));
    }
    slab.insert(value)
}

/// Makes `column` at least so long.
#[inline]
pub fn lengthen<T: Clone>(column: &mut Vec<T>, length: usize, filler: T) {
    if length > column.capacity() {
        column.reserve_exact(growth(column.len()).max(length - column.len()));
    }
    if length > column.len() {
        column.resize(length, filler);
    }
}

/// The runs of the first `length` positions that are not among the rising `gaps`.
pub fn runs_between(gaps: &[usize], length: usize) -> Vec<Range<usize>> {
    let (starts, ends) = (gaps.iter().map(|gap| gap + 1), gaps.iter().copied().chain([length]));
    [0].into_iter().chain(starts).zip(ends).map(|(start, end)| start..end).filter(|run| !run.is_empty()).collect()
}

/// Keeps only these rising runs of `column`.
pub fn keep<T: Copy>(column: &mut Vec<T>, runs: impl Iterator<Item = Range<usize>>) {
    let mut kept = 0;
    for run in runs {
        if run.start > kept {
            column.copy_within(run.clone(), kept);
        }
        kept += run.len();
    }
    column.truncate(kept);
    if kept < column.capacity() / 4 {
        column.shrink_to_fit();
    }
}

/// Adds amounts to totals, row by row. Flows in turn mostly share their first link, and its sum then stays in a
/// register, where the next addition need not wait for memory.
#[must_use]
pub struct Sums<'a> {
    totals: &'a mut [f64],
    first: usize,
    run: f64,
}

impl<'a> Sums<'a> {
    #[inline(always)]
    pub fn new(totals: &'a mut [f64]) -> Self {
        Self { totals, first: 0, run: 0.0 }
    }

    /// Adds `amount` to the total at each of `places`.
    #[inline(always)]
    pub fn add(&mut self, mut places: impl Iterator<Item = usize>, amount: f64) {
        let Some(first) = places.next() else { return };
        if first != self.first {
            self.totals[std::mem::replace(&mut self.first, first)] += std::mem::take(&mut self.run);
        }
        self.run += amount;
        places.for_each(|place| self.totals[place] += amount);
    }

    #[inline(always)]
    pub fn finish(self) {
        self.totals.get_mut(self.first).into_iter().for_each(|total| *total += self.run);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn visited(rows: &Rows<u8>) -> Vec<(Vec<u8>, char)> {
        let mut seen = Vec::new();
        rows.zip_each('a'.., |row, letter| seen.push((row.to_vec(), letter)));
        seen
    }

    #[test]
    fn rows_keep_their_contents_as_others_grow_shrink_and_go() {
        let mut rows = Rows::default();
        for (row, cells) in [[1, 2], [3, 4], [5, 6]].iter().enumerate() {
            rows.renew(row, 2).copy_from_slice(cells);
        }
        assert_eq!(visited(&rows), [(vec![1, 2], 'a'), (vec![3, 4], 'b'), (vec![5, 6], 'c')]);
        rows.renew(1, 1).fill(7);
        assert_eq!(visited(&rows), [(vec![1, 2], 'a'), (vec![7], 'b'), (vec![5, 6], 'c')]);
        rows.renew(4, 3).fill(8);
        rows.keep(&[1..2, 3..5]);
        assert_eq!(visited(&rows), [(vec![7], 'a'), (vec![0; 3], 'b'), (vec![8; 3], 'c')]);
    }
}
