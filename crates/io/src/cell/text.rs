//! The user's text, trimmed and in messages.

/// Takes off spaces of any kind, and the invisible marks that exports and pasting leave.
#[inline]
pub(crate) fn trim(text: &str) -> &str {
    match text.as_bytes() {
        [] | [b'!'..=b'~'] | [b'!'..=b'~', .., b'!'..=b'~'] => text,
        _ => trim_slowly(text),
    }
}

#[inline(never)]
fn trim_slowly(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\0' | '\u{1a}' | '\u{200b}' | '\u{feff}'))
}

/// The user's text as part of a one-line message.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}", format!("{}...", &text[..end])),
        None => format!("{text:?}"),
    }
}

/// The user's names as part of a one-line message.
pub(crate) fn listed<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    let mut names = names.into_iter().filter(|name| !name.as_ref().is_empty());
    let mut shown: Vec<String> = names.by_ref().take(16).map(|name| quoted(name.as_ref())).collect();
    shown.extend(names.next().map(|_| "...".to_owned()));
    shown.join(", ")
}
