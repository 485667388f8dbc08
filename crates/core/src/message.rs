//! Errors and notices, which keep options and advice as data until a front end words them.

use std::fmt;

use crate::{Argument, Parameter};

/// What each front end says in its own way.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    Parameter(Parameter, Option<Argument>),
    Action(Action),
}

impl Parameter {
    pub fn with(self, text: impl Into<String>) -> Term {
        Term::Parameter(self, Some(Argument::Text(text.into())))
    }

    pub fn with_number(self, number: impl ToString) -> Term {
        Term::Parameter(self, Some(Argument::Number(number.to_string())))
    }
}

/// Something that advice asks for. It is worded as an imperative.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Fit,
    /// Save the model file at this path in today's format.
    Convert(String),
    /// Download the public data of this name.
    Fetch(String),
    ListModels,
}

/// A front end's words for a term, or `None` where it has no such thing.
pub type Wording = fn(&Term) -> Option<String>;

/// The words for Rust callers.
impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Parameter(parameter, None) => write!(f, "`{}`", parameter.name()),
            Self::Parameter(parameter, Some(value)) => write!(f, "`{}` as {value}", parameter.name()),
            Self::Action(Action::Fit) => f.write_str("fit a model"),
            Self::Action(Action::Convert(path)) => write!(f, "save the model to {path}"),
            Self::Action(Action::Fetch(name)) => write!(f, "fetch {name}"),
            Self::Action(Action::ListModels) => f.write_str("look in the registry"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Part {
    Text(String),
    Term(Term),
    /// Alternatives, any one of which may help.
    Advice(Vec<Message>),
}

/// One line that says what is the matter and, where something can be done, what.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Message(Vec<Part>);

/// Joins its arguments into a [`Message`]. A literal is a format string.
///
/// ```
/// use qoscast_core::{Parameter, message};
///
/// let limit = 16;
/// assert_eq!(message![Parameter::Top, " is at most {limit}"].to_string(), "`top` is at most 16");
/// ```
#[macro_export]
macro_rules! message {
    (@part $text:literal) => { format!($text) };
    (@part $other:expr) => { $other };
    ($($part:expr),+ $(,)?) => { $crate::Message::default()$(.then($crate::message!(@part $part)))+ };
}

impl Message {
    pub fn then(mut self, more: impl Into<Self>) -> Self {
        self.0.extend(more.into().0);
        self
    }

    /// Adds an alternative to the advice. A front end that lacks one of its terms leaves it out.
    pub fn advise(mut self, advice: impl Into<Self>) -> Self {
        match self.0.last_mut() {
            Some(Part::Advice(alternatives)) => alternatives.push(advice.into()),
            _ => self.0.push(Part::Advice(vec![advice.into()])),
        }
        self
    }

    /// Changes the plain text, and leaves the terms as they are.
    pub fn map_text(self, change: &impl Fn(String) -> String) -> Self {
        let changed = |part| match part {
            Part::Text(text) => Part::Text(change(text)),
            Part::Term(_) => part,
            Part::Advice(all) => Part::Advice(all.into_iter().map(|one| one.map_text(change)).collect()),
        };
        Self(self.0.into_iter().map(changed).collect())
    }

    /// The line in a front end's terms.
    pub fn worded(&self, wording: Wording) -> String {
        let can_follow = |advice: &&Self| advice.terms().all(|term| wording(term).is_some());
        let worded = |part: &Part| match part {
            Part::Text(text) => text.clone(),
            Part::Term(term) => wording(term).unwrap_or_else(|| term.to_string()),
            Part::Advice(all) => {
                match &Vec::from_iter(all.iter().filter(can_follow).map(|one| one.worded(wording)))[..] {
                    [] => String::new(),
                    [only] => format!("; {only}"),
                    [others @ .., last] => format!("; {}, or {last}", others.join(", ")),
                }
            }
        };
        self.0.iter().map(worded).collect()
    }

    /// The terms outside the advice.
    pub fn terms(&self) -> impl Iterator<Item = &Term> {
        self.0.iter().filter_map(|part| if let Part::Term(term) = part { Some(term) } else { None })
    }

    pub fn advice(&self) -> impl Iterator<Item = &Self> {
        self.0.iter().flat_map(|part| if let Part::Advice(all) = part { &all[..] } else { &[] })
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.worded(|term| Some(term.to_string())))
    }
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self(vec![Part::Text(text)])
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Term> for Message {
    fn from(term: Term) -> Self {
        Self(vec![Part::Term(term)])
    }
}

impl From<Parameter> for Message {
    fn from(parameter: Parameter) -> Self {
        Term::Parameter(parameter, None).into()
    }
}

impl From<Action> for Message {
    fn from(action: Action) -> Self {
        Term::Action(action).into()
    }
}

#[cfg(test)]
mod tests {
    use crate::{Parameter, Term, Wording};

    #[test]
    fn advice_that_cannot_be_followed_is_left_out() {
        let message = message![Parameter::Top, " is too large"]
            .advise("wait")
            .advise(message!["pass ", Parameter::Better.with("lower")])
            .advise(message!["pass ", Parameter::Count.with_number(3)]);
        assert_eq!(
            message.to_string(),
            "`top` is too large; wait, pass `better` as \"lower\", or pass `count` as 3"
        );
        let only_count: Wording =
            |term| matches!(term, Term::Parameter(Parameter::Count, _)).then(|| "COUNT".into());
        assert_eq!(message.worded(only_count), "`top` is too large; wait, or pass COUNT");
        assert_eq!(message!["no"].advise(Parameter::Top).worded(only_count), "no");
    }
}
