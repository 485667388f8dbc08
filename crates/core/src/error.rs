use std::fmt;
use std::path::Path;

use crate::{Message, Side, Wording, message};

pub type Result<T> = std::result::Result<T, Error>;

/// `Display` words it for Rust callers, and [`Error::worded`] for the users of a front end.
#[derive(Debug)]
pub enum Error {
    /// The request is wrong whatever the data: an unknown setting or option value.
    Usage(Message),
    /// The input cannot be used as it is.
    Data(Message),
    /// The input is past a stated limit, or too large for the chosen model.
    Limit(Message),
    /// A model file is damaged, foreign or too new.
    ModelFile(Message),
    /// The model does not have this ability.
    Unsupported(Message),
    /// The request names something that is not there.
    Unknown {
        what: Named,
        name: Box<str>,
        message: Message,
    },
    /// A row cannot be used. `line` counts rows in a format that has no lines.
    BadRow {
        file: Box<str>,
        line: u64,
        message: Message,
    },
    Io {
        context: Message,
        source: std::io::Error,
    },
    Cancelled,
}

/// What a request can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Named {
    Model,
    Metric,
    /// A column of the input, or a metric among its rows.
    Column,
    Attribute(Side),
    Id(Side),
}

/// The classes of errors, from which exit codes, HTTP statuses and Python's exceptions follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Usage,
    Data,
    Limit,
    ModelFile,
    Unsupported,
    Io(std::io::ErrorKind),
    Cancelled,
}

impl Error {
    pub fn usage(message: impl Into<Message>) -> Self {
        Self::Usage(message.into())
    }

    pub fn data(message: impl Into<Message>) -> Self {
        Self::Data(message.into())
    }

    pub fn limit(message: impl Into<Message>) -> Self {
        Self::Limit(message.into())
    }

    pub fn model_file(message: impl Into<Message>) -> Self {
        Self::ModelFile(message.into())
    }

    pub fn unsupported(message: impl Into<Message>) -> Self {
        Self::Unsupported(message.into())
    }

    pub fn unknown(what: Named, name: &str, message: impl Into<Message>) -> Self {
        Self::Unknown { what, name: name.into(), message: message.into() }
    }

    /// For `map_err`: `File::open(path).map_err(Error::io("read", path))`.
    pub fn io(verb: &str, path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |source| Self::Io { context: format!("cannot {verb} {}", path.display()).into(), source }
    }

    /// A saved model whose parts do not fit together.
    pub fn damaged(what: impl fmt::Display) -> Self {
        Self::model_file(format!("the model file is damaged ({what}); restore it or fit the model again"))
    }

    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Usage(_) | Self::Unknown { what: Named::Model | Named::Metric, .. } => ErrorKind::Usage,
            Self::Data(_) | Self::Unknown { .. } | Self::BadRow { .. } => ErrorKind::Data,
            Self::Limit(_) => ErrorKind::Limit,
            Self::ModelFile(_) => ErrorKind::ModelFile,
            Self::Unsupported(_) => ErrorKind::Unsupported,
            Self::Io { source, .. } => ErrorKind::Io(source.kind()),
            Self::Cancelled => ErrorKind::Cancelled,
        }
    }

    pub fn is_broken_pipe(&self) -> bool {
        self.kind() == ErrorKind::Io(std::io::ErrorKind::BrokenPipe)
    }

    pub fn message(&self) -> Message {
        match self {
            Self::Usage(message)
            | Self::Data(message)
            | Self::Limit(message)
            | Self::ModelFile(message)
            | Self::Unsupported(message)
            | Self::Unknown { message, .. }
            | Self::BadRow { message, .. } => message.clone(),
            Self::Io { context, source } => message![context.clone(), ": {source}"],
            Self::Cancelled => "cancelled".into(),
        }
    }

    pub fn map_message(mut self, change: impl FnOnce(Message) -> Message) -> Self {
        match &mut self {
            Self::Usage(message)
            | Self::Data(message)
            | Self::Limit(message)
            | Self::ModelFile(message)
            | Self::Unsupported(message)
            | Self::Unknown { message, .. }
            | Self::BadRow { message, .. }
            | Self::Io { context: message, .. } => *message = change(std::mem::take(message)),
            Self::Cancelled => {}
        }
        self
    }

    /// See [`Message::advise`].
    pub fn advise(self, advice: impl Into<Message>) -> Self {
        self.map_message(|message| message.advise(advice))
    }

    /// Begins the message with the place that it is about.
    pub fn within(self, place: impl fmt::Display) -> Self {
        self.map_message(|message| message!["{place}: ", message])
    }

    pub fn worded(&self, wording: Wording) -> String {
        self.message().worded(wording)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.message().fmt(f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        if let Self::Io { source, .. } = self { Some(source) } else { None }
    }
}
