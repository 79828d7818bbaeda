//! Lettering, and the legend, which stands above the axes so that it hides no data.

use plotters::style::{IntoFont, TextStyle};

use super::thin::Pixel;
use super::{Ink, Plot, Series};

/// In the units of a plot that is 1000 wide; about 7.5 points at 85 mm.
pub const LETTER: i32 = 31;
pub const LINE: i32 = 40;
pub const SAMPLE: i32 = 38;
const GAP: i32 = 18;

pub fn lettering() -> TextStyle<'static> {
    // The SVG back end divides a size by this.
    const BACK_END_SCALE: f64 = 1.24;
    ("Helvetica, Arial, sans-serif", f64::from(LETTER) * BACK_END_SCALE).into_font().color(&Ink::DARK.colour)
}

/// A guess, since the reader's fonts are not known.
pub fn width_of(text: &str) -> i32 {
    let tenths = text.chars().map(|c| match c {
        'i' | 'l' | 'j' | 't' | 'f' | 'r' | ' ' | '.' | ',' | '-' => 3,
        'm' | 'w' | '%' | 'A'..='Z' => 8,
        '→' | '…' | '\u{2e80}'.. => 10,
        _ => 6,
    });
    tenths.sum::<i32>() * LETTER / 10
}

/// `text` without what XML cannot hold, and cut in the middle to at most `longest` characters.
pub fn legible(text: &str, longest: usize) -> String {
    let is_forbidden = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    let mut characters: Vec<char> = text.chars().map(|c| if is_forbidden(c) { ' ' } else { c }).collect();
    if characters.len() > longest {
        characters.splice(longest / 2..=characters.len() - longest.div_ceil(2), ['…']);
    }
    characters.into_iter().collect()
}

pub struct Entry<'a> {
    /// `None` for the title.
    pub series: Option<&'a Series>,
    pub text: String,
    /// The middle of its left edge.
    pub at: Pixel,
}

/// Sets the entries in lines from `left` to `right`.
pub fn lay_out(plot: &Plot, left: i32, right: i32) -> Vec<Entry<'_>> {
    let named = plot.series.iter().map(|series| (Some(series), &series.label));
    let mut next = (left, LINE / 2 + 4);
    let entries = [(None, &plot.legend_title)].into_iter().chain(named).filter(|(_, text)| !text.is_empty());
    let placed = entries.map(|(series, text)| {
        let text = legible(text, 40);
        let width = width_of(&text) + series.map_or(0, |_| SAMPLE + 8);
        if next.0 > left && next.0 + width > right {
            next = (left, next.1 + LINE);
        }
        let at = next;
        next.0 += width + GAP;
        Entry { series, text, at }
    });
    placed.collect()
}
