//! Pieces of names and sentences.

/// `text`, made safe as a part of a file's name.
pub(crate) fn file_name(text: &str) -> String {
    text.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(60).collect()
}

pub(crate) fn percent(share: f64) -> String {
    format!("{}%", (share * 100.0) as f32)
}

pub(crate) fn joined<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Those that are there, as one paragraph.
pub(crate) fn sentences(all: impl IntoIterator<Item = Option<String>>) -> String {
    Vec::from_iter(all.into_iter().flatten().filter(|sentence| !sentence.is_empty())).join(" ")
}
