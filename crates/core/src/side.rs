use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    User,
    Service,
}

impl Side {
    /// In the order of every `[_; 2]` that is indexed by `side as usize`.
    pub const BOTH: [Self; 2] = [Self::User, Self::Service];

    pub fn other(self) -> Self {
        match self {
            Self::User => Self::Service,
            Self::Service => Self::User,
        }
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Service => "service",
        }
    }
}
