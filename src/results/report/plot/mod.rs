//! A plot as axes and series, which draws itself at the width of a paper's column.

mod axis;
mod draw;
mod ink;
mod legend;
mod thin;

pub use axis::{Axis, Unit};
pub use ink::Ink;

pub type Point = (f64, f64);

pub struct Plot {
    x: Axis,
    y: Axis,
    /// Later ones are drawn over earlier ones.
    series: Vec<Series>,
    legend_title: String,
}

struct Series {
    /// Its name in the legend, or nothing to leave it out.
    label: String,
    ink: Ink,
    mark: Mark,
}

pub enum Mark {
    /// Through points in rising order of x.
    Line(Vec<Point>),
    /// A line for reference.
    Dashed(Vec<Point>),
    Dots(Vec<Point>),
    /// Thin lines, each by itself.
    Strokes(Vec<Vec<Point>>),
    /// The area between a lower and an upper line.
    Band(Vec<Point>, Vec<Point>),
    /// Each by two opposite corners.
    Boxes(Vec<[Point; 2]>),
    /// Upright lines of the full height.
    Rules(Vec<f64>),
}

impl Plot {
    pub fn new(x: Axis, y: Axis) -> Self {
        Self { x, y, series: Vec::new(), legend_title: String::new() }
    }

    pub fn with_legend_title(self, title: &str) -> Self {
        Self { legend_title: title.into(), ..self }
    }

    pub fn add(&mut self, label: impl Into<String>, ink: Ink, mark: Mark) {
        self.series.push(Series { label: label.into(), ink, mark });
    }

    /// A line for each name, in an ink of its own.
    pub fn with_lines<S: Into<String>>(mut self, lines: impl IntoIterator<Item = (S, Vec<Point>)>) -> Self {
        for (index, (name, points)) in lines.into_iter().enumerate() {
            self.add(name, Ink::nth(index), Mark::Line(points));
        }
        self
    }

    /// A row for each name, with a bar for each series that has a value there.
    pub fn bars(values: Axis, names: Vec<String>, series: &[(&str, Vec<Option<f64>>)]) -> Self {
        const FILLED: f64 = 0.7;
        let mut plot = Self::new(values, Axis::rows("", names));
        let thickness = FILLED / series.len() as f64;
        for (index, (label, values)) in series.iter().enumerate() {
            let bars = values.iter().enumerate().filter_map(|(row, &value)| {
                let top = row as f64 - FILLED / 2.0 + thickness * index as f64;
                Some([(0.0, top), (value?, top + thickness)])
            });
            plot.add(*label, Ink::nth(index), Mark::Boxes(bars.collect()));
        }
        plot
    }

    /// Whether there is nothing to see.
    pub fn is_empty(&self) -> bool {
        self.points().next().is_none()
    }

    /// Every point that can be drawn.
    fn points(&self) -> impl Iterator<Item = Point> {
        let all = self.series.iter().flat_map(|series| -> Box<dyn Iterator<Item = &Point>> {
            match &series.mark {
                Mark::Line(points) | Mark::Dashed(points) | Mark::Dots(points) => Box::new(points.iter()),
                Mark::Strokes(strokes) => Box::new(strokes.iter().flatten()),
                Mark::Band(lower, upper) => Box::new(lower.iter().chain(upper)),
                Mark::Boxes(boxes) => Box::new(boxes.iter().flatten()),
                Mark::Rules(_) => Box::new(std::iter::empty()),
            }
        });
        all.copied().filter(|&point| self.admits(point))
    }

    fn admits(&self, (x, y): Point) -> bool {
        self.x.admits(x) && self.y.admits(y)
    }
}

/// The share of `values` that are at most each of them, as a staircase.
pub fn cumulative(values: impl IntoIterator<Item = f64>) -> Vec<Point> {
    let sorted: crate::model::statistics::Sorted = values.into_iter().collect();
    let share = |count: usize| count as f64 / sorted.values().len() as f64;
    sorted
        .values()
        .iter()
        .enumerate()
        .flat_map(|(below, &value)| [(value, share(below)), (value, share(below + 1))])
        .collect()
}

/// A staircase that holds each value until the next point.
pub fn held(points: &[Point]) -> Vec<Point> {
    let steps = points.windows(2).flat_map(|pair| [pair[0], (pair[1].0, pair[0].1)]);
    steps.chain(points.last().copied()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_distribution_rises_by_one_step_for_each_value() {
        assert_eq!(cumulative([3.0, 1.0]), [(1.0, 0.0), (1.0, 0.5), (3.0, 0.5), (3.0, 1.0)]);
    }

    #[test]
    fn the_size_of_a_plot_does_not_follow_its_data() {
        let noise: Vec<Point> = (0..200_000).map(|step| (f64::from(step), (f64::from(step) * 0.7).sin())).collect();
        let mut plot = Plot::new(Axis::linear("x", Unit::Plain), Axis::linear("y", Unit::Plain));
        plot.add("line", Ink::nth(0), Mark::Line(noise.clone()));
        plot.add("dots", Ink::nth(1), Mark::Dots(noise));
        let size = plot.to_svg().unwrap().len();
        assert!((10_000..500_000).contains(&size), "{size}");
    }
}
