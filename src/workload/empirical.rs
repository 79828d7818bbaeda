//! A measured distribution of sizes: points of its cumulative curve, with straight lines between them.

use crate::model::limits::MAX_SIZE;
use crate::model::text::{Document, Field, Line, Table, normal_heading};
use crate::model::{Bytes, Result};

const POINT_FORM: &str = "BYTES CUMULATIVE_PERCENT";
const NS2_FORM: &str = "PACKETS 1 CUMULATIVE_SHARE";
const COLUMNS: [&str; 2] = ["size|sizes|bytes|size_bytes|flow_size|message_size", "cdf|cumulative*|percentile"];
const AS_BYTES: &str = "its sizes are read as bytes; if they count packets or anything else, set `size_unit`";
/// How far rounding may leave the last share from the whole, and a stated mean from that of the rows.
const SHARE_ROUNDING: f64 = 1.001e-3;
const MEAN_ROUNDING: f64 = 0.01;

#[derive(Clone, Debug)]
pub struct Empirical {
    /// Sizes and their cumulative shares, from a share of 0 to one of 1.
    points: Vec<(f64, f64)>,
}

impl Empirical {
    /// A bare size counts `unit`s. The shares may be percentages or fractions: the last, 100 or 1, tells which.
    pub fn read(document: &Document, unit: Option<Bytes>, notes: &mut Vec<String>) -> Result<Self> {
        // Only headings can tell the two columns from others, or put them in another order.
        if let Ok(table) = Table::new(document.clone(), &COLUMNS, &[])
            && table.columns() != ["size", "cdf"]
        {
            let rows = table.rows().collect::<Result<Vec<_>>>()?;
            let fields = rows.iter().map(|row| Ok((row.get("size")?, row.get("cdf")?)));
            notes.extend(table.notes());
            return Self::of_fields(fields, false, unit, document, notes);
        }
        let mut lines = document.lines_below_title().peekable();
        let stated_mean = lines.next_if(|line| line.words().count() == 1).and_then(|mut line| line.optional("mean"));
        let ns2_line = lines.peek().copied().filter(|line| line.words().count() == 3);
        let fields = lines.map(|line| fields(line, ns2_line.is_some()));
        let curve = Self::of_fields(fields, ns2_line.is_some() || stated_mean.is_some(), unit, document, notes)?;
        if let Some(line) = ns2_line.filter(|_| unit.is_none()) {
            return Err(line
                .error("with three columns, as in pFabric's files, the sizes may be packets or bytes")
                .with_help("set `size_unit` to the payload of a packet, such as \"1460B\", or to \"1B\""));
        }
        let Some(stated_mean) = stated_mean else { return Ok(curve) };
        // Homa's files count bytes or packets, and do not say which.
        notes.extend(unit.is_none().then(|| document.remark(AS_BYTES)));
        curve.with_mean(stated_mean, unit)
    }

    /// From each size and its share.
    fn of_fields<'a>(
        fields: impl Iterator<Item = Result<(Field<'a>, Field<'a>)>>,
        has_fractions: bool,
        unit: Option<Bytes>,
        document: &Document,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let (mut points, mut last) = (Vec::<(f64, f64)>::new(), None);
        for pair in fields {
            let (size, share) = pair?;
            let point = (bytes(size, unit)?, share.number_or_percent()?.0);
            let before = *points.last().unwrap_or(&(point.0, 0.0));
            if point.0 < before.0 || point.1 < before.1 {
                let fallen = if point.0 < before.0 { size } else { share };
                return Err(fallen.error("is less than on the line before; both columns must rise"));
            }
            points.extend(points.is_empty().then_some(before).into_iter().chain([point]));
            last = Some(share);
        }
        let last = last.ok_or_else(|| document.error(format_args!("no line is `{POINT_FORM}`")))?;
        notes.extend((unit.is_none() && names_another_unit(document)).then(|| document.remark(AS_BYTES)));
        // A file of percentages that is cut short can end at 1 too, but then it has no shares in between.
        let may_be_fractions = has_fractions || points.iter().any(|point| point.1.fract() != 0.0);
        let total = total(last, may_be_fractions, document, notes)?;
        let curve = Self { points: points.into_iter().map(|(size, share)| (size, share / total)).collect() };
        if curve.mean() < 1.0 { Err(document.error("the mean size is below 1 byte")) } else { Ok(curve) }
    }

    /// Homa draws only the sizes that are listed, and others draw between them. The stated mean tells which is meant.
    fn with_mean(self, stated: Field, unit: Option<Bytes>) -> Result<Self> {
        let steps = self.points.windows(2).flat_map(|pair| [(pair[1].0, pair[0].1), pair[1]]);
        let (stepped, mean) = (Self { points: steps.collect() }, bytes(stated, unit)?);
        let means = [stepped.mean(), self.mean()];
        let [of_steps, of_lines] = means.map(|own| (own - mean).abs());
        if of_steps.min(of_lines) <= MEAN_ROUNDING * mean {
            return Ok(if of_steps < of_lines { stepped } else { self });
        }
        let [of_steps, of_lines] = means.map(|own| own / unit.map_or(1.0, Bytes::as_f64));
        let problem = format!("is not the mean of the rows: {of_steps:.1}, or {of_lines:.1} with sizes between them");
        Err(stated.error(problem).with_help("rows may be missing; if not, correct this line or remove it"))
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

/// Whether a line above the numbers has a word such as the `kB` of `size (kB)`.
fn names_another_unit(document: &Document) -> bool {
    const UNITS: [&str; 9] = ["kb", "kib", "kbytes", "mb", "mib", "mbytes", "bits", "packets", "pkts"];
    let mut above = document.text().lines().take_while(|line| !line.trim_start().starts_with(char::is_numeric));
    above.any(|line| normal_heading(line).split('_').any(|word| UNITS.contains(&word)))
}

/// The size and the share.
fn fields(mut line: Line<'_>, is_ns2: bool) -> Result<(Field<'_>, Field<'_>)> {
    let size = line.word("size")?;
    if is_ns2 && line.word("second column")?.number()? != 1.0 {
        return Err(line.error(format_args!("the lines are neither `{POINT_FORM}` nor `{NS2_FORM}`")));
    }
    let share = line.word("cumulative percent")?;
    line.end(if is_ns2 { NS2_FORM } else { POINT_FORM })?;
    Ok((size, share))
}

fn bytes(field: Field, unit: Option<Bytes>) -> Result<f64> {
    if field.has_unit() {
        return field.size().map(Bytes::as_f64);
    }
    let size = field.non_negative()? * unit.map_or(1.0, Bytes::as_f64);
    if size <= MAX_SIZE.as_f64() {
        Ok(size)
    } else {
        Err(field.error(format_args!("is over the limit of {MAX_SIZE:.1}")))
    }
}

/// The `last` share, which must be the whole but for rounding.
fn total(last: Field, may_be_fractions: bool, document: &Document, notes: &mut Vec<String>) -> Result<f64> {
    let (total, is_percent) = last.number_or_percent()?;
    let whole = if total < 2.0 && may_be_fractions && !is_percent { 1.0 } else { 100.0 };
    let error = (total / whole - 1.0).abs();
    if error > SHARE_ROUNDING {
        return Err(
            last.error(format_args!("ends the distribution, which must end at {whole}; is the file truncated?"))
        );
    }
    if error > 1e-6 {
        notes.push(document.remark(format_args!("it ends at {total}, which is taken for {whole}")));
    }
    Ok(total)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Empirical> {
        Empirical::read(&Document::new("d.txt", text), None, &mut Vec::new())
    }

    #[test]
    fn interpolates_between_points_in_percent_or_fractions() {
        for text in [
            "100 25\n200 50\n300 50\n1e3 100\n",
            "CDF;Size;Note\n25%;100;\n50%;200;x\n50%;300;\n100%;1kB;\n",
            "size,cdf\n100,0.25\n200,0.5\n300,0.5\n1000,1\n",
        ] {
            let curve = read(text).unwrap();
            assert_eq!(
                [0.0, 0.1, 0.375, 0.5, 0.75].map(|share| curve.quantile(share)),
                [100.0, 100.0, 150.0, 300.0, 650.0]
            );
            assert_eq!(curve.mean(), 25.0 + 37.5 + 325.0);
        }
    }

    #[test]
    fn a_heading_in_another_unit_and_a_rounded_end_are_noted() {
        let mut notes = Vec::new();
        Empirical::read(&Document::new("d.txt", "size (kB),cdf\n1,0.5\n9,0.9995\n"), None, &mut notes).unwrap();
        assert!(notes[0].contains("`size_unit`") && notes[1].contains("0.9995, which is taken for 1"), "{notes:?}");
    }

    #[test]
    fn a_stated_mean_tells_steps_from_lines() {
        let curve = |mean| read(&format!("{mean}\n100 0.5\n900 1\n")).unwrap();
        assert_eq!([0.2, 0.5, 0.75].map(|share| curve(500).quantile(share)), [100.0, 900.0, 900.0]);
        assert_eq!([0.2, 0.5, 0.75].map(|share| curve(300).quantile(share)), [100.0, 100.0, 500.0]);
    }

    #[test]
    fn refuses_a_curve_that_falls_or_stops_short() {
        for (text, start) in [
            ("0 0\n10 60\n20 50\n30 100", "d.txt:3: cumulative percent: `50` is less"),
            ("0 0\n10 60\n5 100", "d.txt:3: size: `5` is less"),
            ("0 0\n10 97\n", "d.txt:2: cumulative percent: `97` ends"),
            ("0 0\n100 1\n", "d.txt:2: cumulative percent: `1` ends"),
            ("400\n100 0.5\n900 1\n", "d.txt:1: mean: `400` is not the mean of the rows: 500.0, or 300.0"),
            ("0,100,0.5\n1,900,1\n", "d.txt:1: the lines are neither"),
            ("0 100\n", "d.txt: the mean size"),
        ] {
            let error = read(text).unwrap_err().to_string();
            assert!(error.starts_with(start), "{error}");
        }
    }
}
