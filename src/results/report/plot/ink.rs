//! Colours that colour-blind readers can tell apart, each with a marker for print in grey.

use plotters::style::RGBColor;

/// Okabe and Ito's palette, less its yellow, which is faint on white.
const PALETTE: [RGBColor; Ink::DISTINCT] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(213, 94, 0),
    RGBColor(86, 180, 233),
];
/// From little to much. Each is darker than the last, so their order needs no hue.
const RAMP: [RGBColor; Ink::LEVELS] = [
    RGBColor(212, 217, 223),
    RGBColor(254, 190, 110),
    RGBColor(235, 100, 85),
    RGBColor(150, 44, 128),
    RGBColor(40, 17, 90),
];

const SQUARE: &[(i32, i32)] = &[(-7, -7), (7, -7), (7, 7), (-7, 7)];
const ROUND: &[(i32, i32)] = &[(-3, -8), (3, -8), (8, -3), (8, 3), (3, 8), (-3, 8), (-8, 3), (-8, -3)];
const MARKERS: [&[(i32, i32)]; Ink::DISTINCT] = [
    ROUND,
    SQUARE,
    &[(0, -11), (10, 7), (-10, 7)],
    &[(0, -11), (10, 0), (0, 11), (-10, 0)],
    &[(0, 11), (10, -7), (-10, -7)],
    &[(11, 0), (-7, 10), (-7, -10)],
];

#[derive(Clone, Copy)]
pub struct Ink {
    pub(super) colour: RGBColor,
    /// The corners of its marker, around the point.
    pub(super) marker: &'static [(i32, i32)],
}

impl Ink {
    /// How many series one plot can tell apart.
    pub const DISTINCT: usize = 6;
    pub const LEVELS: usize = 5;
    pub const DARK: Self = Self { colour: RGBColor(40, 40, 40), marker: ROUND };
    pub const GREY: Self = Self { colour: RGBColor(140, 140, 140), marker: SQUARE };

    pub fn nth(index: usize) -> Self {
        Self { colour: PALETTE[index % Self::DISTINCT], marker: MARKERS[index % Self::DISTINCT] }
    }

    pub fn level(level: usize) -> Self {
        Self { colour: RAMP[level.min(Self::LEVELS - 1)], marker: SQUARE }
    }
}
