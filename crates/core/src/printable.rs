//! Text with its control characters spelt out, so that an id cannot steer a terminal.

use std::borrow::Cow;

/// The escapes are JSON's, so that JSON stays valid.
fn escaped<'a>(text: &'a str, kept: &[char]) -> Cow<'a, str> {
    let escapes = |c: char| c.is_control() && !kept.contains(&c);
    if !text.contains(escapes) {
        return text.into();
    }
    let spelt = text.chars().map(|c| match c {
        _ if !escapes(c) => c.to_string(),
        '\n' | '\r' | '\t' => c.escape_default().to_string(),
        _ => format!("\\u{:04x}", c as u32),
    });
    spelt.collect::<String>().into()
}

/// `text` as one line.
pub fn printable(text: &str) -> Cow<'_, str> {
    escaped(text, &[])
}

/// `text` with its line breaks and tabs.
pub fn printable_lines(text: &str) -> Cow<'_, str> {
    escaped(text, &['\n', '\t'])
}
