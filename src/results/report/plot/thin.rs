//! Leaves out the points that would not be seen, so that a plot's size does not follow its data.

use rustc_hash::FxHashSet;

pub type Pixel = (i32, i32);

/// Keeps the first, lowest, highest and last point of each narrow column, and so every spike.
pub fn line(pixels: &[Pixel]) -> Vec<Pixel> {
    const COLUMN: i32 = 2;
    let columns = pixels.chunk_by(|a, b| a.0 / COLUMN == b.0 / COLUMN).flat_map(|column| {
        let (places, height) = (|| 0..column.len(), |&place: &usize| column[place].1);
        let mut kept = [Some(0), places().min_by_key(height), places().max_by_key(height), places().next_back()];
        kept.sort_unstable();
        kept.into_iter().flatten().map(move |place| column[place])
    });
    let mut kept: Vec<Pixel> = columns.collect();
    kept.dedup();
    kept
}

/// Keeps one point in each cell of a grid that is as fine as a bounded count allows. An outlier has a cell to itself.
pub fn dots(mut pixels: Vec<Pixel>) -> Vec<Pixel> {
    const MOST: usize = 2500;
    for cell in 2.. {
        let mut taken = FxHashSet::default();
        pixels.retain(|(x, y)| taken.insert((x / cell, y / cell)));
        if pixels.len() <= MOST {
            break;
        }
    }
    pixels
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spike_and_an_outlier_are_kept() {
        let flat_but_one: Vec<Pixel> = (0..1000).map(|step| (step / 500, if step == 321 { 90 } else { 5 })).collect();
        assert_eq!(line(&flat_but_one), [(0, 5), (0, 90), (1, 5)]);
        assert_eq!(dots(flat_but_one), [(0, 5), (0, 90)]);
    }
}
