use std::path::Path;

pub type Result<T> = std::result::Result<T, Error>;

/// Every message is one line that names the cause and, where there is one, the cure.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request is wrong whatever the data: an unknown model, setting or option value.
    #[error("{0}")]
    Usage(String),
    /// The input cannot be used as it is.
    #[error("{0}")]
    Data(String),
    /// The input is past a stated limit, or too large for the chosen model.
    #[error("{0}")]
    Limit(String),
    /// A model file is damaged, foreign or too new.
    #[error("{0}")]
    ModelFile(String),
    /// The model does not have this ability.
    #[error("{0}")]
    Unsupported(String),
    #[error("{context}: {source}")]
    Io { context: String, source: std::io::Error },
    #[error("cancelled")]
    Cancelled,
}

impl Error {
    /// For `map_err`: `File::open(path).map_err(Error::io("read", path))`.
    pub fn io(verb: &str, path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |source| Self::Io { context: format!("cannot {verb} {}", path.display()), source }
    }

    /// A saved model whose parts do not fit together.
    pub fn damaged(what: impl std::fmt::Display) -> Self {
        Self::ModelFile(format!("the model file is damaged ({what}); restore it or fit the model again"))
    }

    pub fn is_broken_pipe(&self) -> bool {
        matches!(self, Self::Io { source, .. } if source.kind() == std::io::ErrorKind::BrokenPipe)
    }
}

/// Messages name the command's options. For a front end that has keys instead, `--value-column`
/// becomes `` `value_column` ``, where `is_key` knows that name.
pub fn options_as_keys(message: &str, is_key: impl Fn(&str) -> bool) -> String {
    let reworded = |word: &str| {
        let option = word.strip_prefix("--")?;
        let end = option.find(|c: char| !c.is_ascii_lowercase() && c != '-').unwrap_or(option.len());
        let key = option[..end].replace('-', "_");
        (key.starts_with(char::is_lowercase) && is_key(&key)).then(|| format!("`{key}`{}", &option[end..]))
    };
    message.split(' ').map(|word| reworded(word).unwrap_or_else(|| word.into())).collect::<Vec<_>>().join(" ")
}
