//! The words in braces that a program's command and environment may use.

/// What each copy has of its own.
pub const OWN_WORDS: [&str; 3] = ["host", "index", "hosts"];

pub fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// Replaces each `{WORD}` that has a `meaning`, and turns `{{WORD}}` into it as it stands. Other braces, and a shell's
/// `${WORD}`, are the program's own business.
pub fn fill(text: &str, meaning: impl Fn(&str) -> Option<String>) -> String {
    let (mut filled, mut rest) = (String::new(), text);
    while let Some((before, inside)) = rest.split_once('{') {
        filled += before;
        let (word, after) = inside.split_at(inside.find(|c| !is_in_name(c)).unwrap_or(inside.len()));
        rest = match (meaning(word), after.strip_prefix('}')) {
            (Some(_), Some(after)) if filled.ends_with('{') && after.starts_with('}') => {
                filled += word;
                after
            }
            (Some(value), Some(after)) if !filled.ends_with('$') => {
                filled += &value;
                after
            }
            _ => {
                filled.push('{');
                inside
            }
        };
    }
    filled + rest
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_known_words_are_replaced() {
        let fill = |text| super::fill(text, |word| (word == "db").then(|| "h3".into()));
        assert_eq!(fill("{db}:{db} {\"at\":{db}}"), "h3:h3 {\"at\":h3}");
        assert_eq!(fill("{{db}} ${db} {print $1} {other} {db é{"), "{db} ${db} {print $1} {other} {db é{");
    }
}
