//! Keeps names from becoming formulas when a result file is opened in a spreadsheet.

use std::borrow::Cow;

/// `name` as it is written to a CSV file: with an apostrophe in front if a spreadsheet would evaluate it.
pub fn cell(name: &str) -> Cow<'_, str> {
    if needs_guard(name) { format!("'{name}").into() } else { name.into() }
}

/// The inverse of [`cell`].
pub(super) fn unguard(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|name| needs_guard(name)).unwrap_or(cell)
}

/// A name that only looks guarded is guarded too, so that every name reads back as itself.
fn needs_guard(name: &str) -> bool {
    let name = name.trim_start_matches('\'');
    name.starts_with(['\t', '\r']) || name.trim_start().starts_with(['=', '+', '-', '@'])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn guards_formulas_only() {
        let written = ["=1+1", "@SUM(A1)", " -2", "'=a", "web-1", "'tis"].map(cell);
        assert_eq!(written, ["'=1+1", "'@SUM(A1)", "' -2", "''=a", "web-1", "'tis"]);
    }

    proptest! {
        #[test]
        fn every_name_reads_back(name in "['=+@ \ta-]{0,5}") {
            let written = cell(&name);
            prop_assert_eq!(unguard(&written), name.as_str());
        }
    }
}
