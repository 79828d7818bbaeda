//! A measured distribution of sizes: points of its cumulative curve, with straight lines between them.

use crate::model::Result;
use crate::model::text::Document;

const POINT_FORM: &str = "BYTES CUMULATIVE_PERCENT";

#[derive(Clone, Debug)]
pub struct Empirical {
    /// Sizes and their cumulative shares, from a share of 0 to one of 1.
    points: Vec<(f64, f64)>,
}

impl Empirical {
    /// The shares may be percentages or fractions: the last, 100 or 1, tells which.
    pub fn read(document: &Document) -> Result<Self> {
        let (mut points, mut last) = (Vec::<(f64, f64)>::new(), None);
        for mut line in document.lines_below_title() {
            let (size, share) = (line.word("size")?, line.word("cumulative percent")?);
            line.end(POINT_FORM)?;
            let point = (size.size()?.as_f64(), share.non_negative()?);
            let before = *points.last().unwrap_or(&(point.0, 0.0));
            if point.0 < before.0 || point.1 < before.1 {
                let fallen = if point.0 < before.0 { size } else { share };
                return Err(fallen.error("is less than on the line before; both columns must rise"));
            }
            points.extend(points.is_empty().then_some(before).into_iter().chain([point]));
            last = Some((share, point.1));
        }
        let (field, total) = last.ok_or_else(|| document.error(format_args!("no line is `{POINT_FORM}`")))?;
        // A file of percentages that is cut short can end at 1 too, but then it has no shares in between.
        let in_fractions = total == 1.0 && points.iter().any(|&(_, share)| share.fract() != 0.0);
        if total != 100.0 && !in_fractions {
            return Err(field.error("ends the distribution, which must end at 100; is the file truncated?"));
        }
        let curve = Self { points: points.into_iter().map(|(size, share)| (size, share / total)).collect() };
        if curve.mean() < 1.0 { Err(document.error("the mean size is below 1 byte")) } else { Ok(curve) }
    }

    pub fn mean(&self) -> f64 {
        self.points.windows(2).map(|pair| (pair[0].0 + pair[1].0) / 2.0 * (pair[1].1 - pair[0].1)).sum()
    }

    /// The size that `share` of all sizes lie below, for a `share` from 0 to below 1.
    pub fn quantile(&self, share: f64) -> f64 {
        let above = self.points.partition_point(|point| point.1 <= share);
        let ((low, low_share), (high, high_share)) = (self.points[above - 1], self.points[above]);
        low + (high - low) * (share - low_share) / (high_share - low_share)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Empirical> {
        Empirical::read(&Document::new("d.txt", text))
    }

    #[test]
    fn interpolates_between_points_in_percent_or_fractions() {
        for text in ["100 25\n200 50\n300 50\n1e3 100\n", "size,cdf\n100,0.25\n200,0.5\n300,0.5\n1000,1\n"] {
            let curve = read(text).unwrap();
            assert_eq!(
                [0.0, 0.1, 0.375, 0.5, 0.75].map(|share| curve.quantile(share)),
                [100.0, 100.0, 150.0, 300.0, 650.0]
            );
            assert_eq!(curve.mean(), 25.0 + 37.5 + 325.0);
        }
    }

    #[test]
    fn refuses_a_curve_that_falls_or_stops_short() {
        for (text, start) in [
            ("0 0\n10 60\n20 50\n30 100", "d.txt:3: cumulative percent: `50` is less"),
            ("0 0\n10 60\n5 100", "d.txt:3: size: `5` is less"),
            ("0 0\n10 97\n", "d.txt:2: cumulative percent: `97` ends"),
            ("0 0\n100 1\n", "d.txt:2: cumulative percent: `1` ends"),
            ("0 100\n", "d.txt: the mean size"),
        ] {
            let error = read(text).unwrap_err().to_string();
            assert!(error.starts_with(start), "{error}");
        }
    }
}
