//! Draws a plot as SVG.

use plotters::coord::Shift;
use plotters::element::DashedPathElement;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::axis::Scale;
use super::legend::{self, Entry, LETTER, LINE, SAMPLE, legible, lettering, width_of};
use super::thin::{self, Pixel};
use super::{Ink, Mark, Plot, Point, Series};
use crate::model::{Error, Result};

const WIDTH: i32 = 1000;
const COLUMN_MM: f64 = 85.0;
const GRID: RGBColor = RGBColor(230, 230, 230);

type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

/// The axes, and the room on each side of them.
struct Frame<'a> {
    x: Scale,
    y: Scale,
    legend: Vec<Entry<'a>>,
    left: i32,
    right: i32,
    top: i32,
    bottom: i32,
    height: i32,
}

impl Plot {
    pub fn to_svg(&self) -> Result<String> {
        let frame = self.frame();
        let (mut svg, height) = (String::new(), frame.height);
        let canvas = SVGBackend::with_string(&mut svg, (WIDTH as u32, height as u32)).into_drawing_area();
        self.draw(canvas, frame).map_err(Error::failed)?;
        let height_mm = COLUMN_MM * f64::from(height) / f64::from(WIDTH);
        let printed = format!(r#"width="{COLUMN_MM}mm" height="{height_mm:.1}mm" stroke-linejoin="round""#);
        Ok(svg.replacen(&format!(r#"width="{WIDTH}" height="{height}""#), &printed, 1))
    }

    fn frame(&self) -> Frame<'_> {
        let mut x = self.x.fit(self.points().map(|point| point.0));
        let mut y = self.y.fit(self.points().map(|point| point.1));
        for (scale, longest_title) in [(&mut x, 56), (&mut y, 40)] {
            scale.title = legible(&scale.title, longest_title);
            scale.ticks.iter_mut().for_each(|(_, label)| *label = legible(label, 28));
        }
        let title_room = |scale: &Scale| if scale.title.is_empty() { 0 } else { LINE + 8 };
        let widest_label = y.ticks.iter().map(|(_, label)| width_of(label)).max().unwrap_or(0);
        let left = (widest_label + 30 + title_room(&y)).min(WIDTH / 2);
        let right = x.ticks.last().map_or(0, |(_, label)| width_of(label) / 2) + 14;
        let legend = legend::lay_out(self, if left < WIDTH / 5 && !self.x.is_hidden() { left } else { 12 }, WIDTH - 8);
        let top = legend.last().map_or(0, |entry| entry.at.1 + LINE / 2) + LETTER / 2 + 4;
        let bottom = if self.x.is_hidden() { 0 } else { LINE + 12 + title_room(&x) };
        let inner = match self.y.row_count() {
            Some(rows) if self.x.is_hidden() => (rows as i32 * 150).clamp(560, 900),
            Some(_) => (y.ticks.len() as i32 * (LETTER + 3)).max(280),
            None => 500,
        };
        Frame { x, y, legend, left, right, top, bottom, height: top + inner + bottom + 8 }
    }

    fn draw(&self, canvas: Canvas, frame: Frame) -> Drawn {
        canvas.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&canvas)
            .margin_top(frame.top)
            .margin_right(frame.right)
            .margin_bottom(8)
            .margin_left(6)
            .x_label_area_size(frame.bottom)
            .y_label_area_size(frame.left - 6)
            .build_cartesian_2d(frame.x.clone(), frame.y.clone())?;
        let is_diagram = self.x.is_hidden();
        let mut mesh = chart.configure_mesh();
        mesh.x_desc(&frame.x.title).y_desc(&frame.y.title).label_style(lettering()).axis_desc_style(lettering());
        mesh.light_line_style(TRANSPARENT).bold_line_style(GRID.stroke_width(2)).set_all_tick_mark_size(8);
        mesh.axis_style(if is_diagram { TRANSPARENT.filled() } else { Ink::DARK.colour.stroke_width(2) });
        if self.y.row_count().is_some() {
            mesh.disable_y_mesh();
        }
        mesh.draw()?;

        let place = |points: &[Point]| -> Vec<Pixel> {
            points.iter().filter(|&&point| self.admits(point)).map(|point| chart.backend_coord(point)).collect()
        };
        let is_line = |series: &&Series| matches!(series.mark, Mark::Line(_));
        for series in &self.series {
            draw_mark(&canvas, series, frame.y.ends, &place)?;
        }
        // Markers tell lines apart in grey. They go on top, and take turns, so that no line hides another's.
        let lines = self.series.iter().filter(is_line).count();
        for (turn, series) in self.series.iter().filter(is_line).enumerate().filter(|_| lines > 1) {
            if let Mark::Line(points) = &series.mark {
                let spots = spots_along(&thin::line(&place(points)), (turn as f64 + 0.5) / lines as f64);
                spots.into_iter().try_for_each(|spot| draw_marker(&canvas, series.ink, spot, 1.0))?;
            }
        }
        frame.legend.iter().try_for_each(|entry| draw_entry(&canvas, entry, lines > 1))?;
        canvas.present()
    }
}

fn draw_mark(canvas: &Canvas, series: &Series, (bottom, top): Point, place: &dyn Fn(&[Point]) -> Vec<Pixel>) -> Drawn {
    let colour = series.ink.colour;
    let path = |pixels: Vec<Pixel>, width: u32| canvas.draw(&PathElement::new(pixels, colour.stroke_width(width)));
    match &series.mark {
        Mark::Line(points) => path(thin::line(&place(points)), 4),
        Mark::Dashed(points) => draw_dashes(canvas, series.ink, thin::line(&place(points))),
        Mark::Dots(points) => {
            let size = match points.len() {
                ..=100 => 1.0,
                101..=1000 => 0.65,
                _ => 0.45,
            };
            thin::dots(place(points)).into_iter().try_for_each(|at| draw_marker(canvas, series.ink, at, size))
        }
        Mark::Strokes(strokes) => strokes.iter().try_for_each(|stroke| path(place(stroke), 3)),
        Mark::Band(lower, upper) => {
            let outline = thin::line(&place(lower)).into_iter().chain(thin::line(&place(upper)).into_iter().rev());
            canvas.draw(&Polygon::new(outline.collect::<Vec<_>>(), colour.mix(0.25)))
        }
        Mark::Boxes(boxes) => boxes.iter().try_for_each(|corners| match place(corners)[..] {
            // However short or thin, a box is seen.
            [a, b] => {
                let far = (if b.0 == a.0 { b.0 + 2 } else { b.0 }, if b.1 == a.1 { b.1 + 1 } else { b.1 });
                canvas.draw(&Rectangle::new([a, far], colour.filled()))
            }
            _ => Ok(()),
        }),
        Mark::Rules(places) => {
            let mut rules: Vec<Vec<Pixel>> = places.iter().map(|&x| place(&[(x, bottom), (x, top)])).collect();
            rules.dedup();
            rules.into_iter().try_for_each(|rule| path(rule, 3))
        }
    }
}

fn draw_dashes(canvas: &Canvas, ink: Ink, pixels: Vec<Pixel>) -> Drawn {
    canvas.draw(&DashedPathElement::new(pixels, 14, 9, ink.colour.stroke_width(3)))
}

fn draw_marker(canvas: &Canvas, ink: Ink, (x, y): Pixel, size: f64) -> Drawn {
    let scaled = |offset: i32| (f64::from(offset) * size).round() as i32;
    let corners: Vec<Pixel> = ink.marker.iter().map(|&(right, down)| (x + scaled(right), y + scaled(down))).collect();
    canvas.draw(&Polygon::new(corners, ink.colour))
}

/// A few corners of a line that are about evenly apart from left to right, shifted by `phase` of that distance.
fn spots_along(pixels: &[Pixel], phase: f64) -> Vec<Pixel> {
    const SPOTS: u8 = 4;
    let spots = (0..SPOTS).filter_map(|spot| {
        let (left, right) = (pixels.first()?.0, pixels.last()?.0);
        let x = left + ((f64::from(spot) + phase) / f64::from(SPOTS) * f64::from(right - left)) as i32;
        pixels.iter().copied().min_by_key(|pixel| pixel.0.abs_diff(x))
    });
    spots.collect()
}

fn draw_entry(canvas: &Canvas, entry: &Entry, lines_have_markers: bool) -> Drawn {
    let (mut x, y) = entry.at;
    if let Some(&Series { ink, ref mark, .. }) = entry.series {
        let (across, middle) = (vec![(x, y), (x + SAMPLE, y)], x + SAMPLE / 2);
        let patch = [(x + 8, y - 11), (x + SAMPLE, y + 11)];
        match mark {
            Mark::Line(_) | Mark::Strokes(_) => canvas.draw(&PathElement::new(across, ink.colour.stroke_width(5)))?,
            Mark::Dashed(_) => draw_dashes(canvas, ink, across)?,
            Mark::Band(..) => canvas.draw(&Rectangle::new(patch, ink.colour.mix(0.25).filled()))?,
            Mark::Boxes(_) => canvas.draw(&Rectangle::new(patch, ink.colour.filled()))?,
            Mark::Rules(_) => {
                canvas.draw(&PathElement::new([(middle, y - 14), (middle, y + 14)], ink.colour.stroke_width(3)))?;
            }
            Mark::Dots(_) => {}
        }
        if matches!(mark, Mark::Dots(_)) || (matches!(mark, Mark::Line(_)) && lines_have_markers) {
            draw_marker(canvas, ink, (middle, y), 1.0)?;
        }
        x += SAMPLE + 8;
    }
    canvas.draw_text(&entry.text, &lettering().pos(Pos::new(HPos::Left, VPos::Center)), (x, y))
}
