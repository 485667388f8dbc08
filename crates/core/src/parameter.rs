use crate::Side;

macro_rules! parameters {
    ($($variant:ident $name:literal,)*) => {
        /// An option that a message can name. Each front end spells it in its own way.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Parameter {
            $($variant,)*
        }

        impl Parameter {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// In snake case.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

parameters! {
    // Of reading data.
    Users "users",
    Services "services",
    UserColumn "user_column",
    ServiceColumn "service_column",
    TimeColumn "time_column",
    ValueColumn "value_column",
    SuccessColumn "success_column",
    FailureColumn "failure_column",
    IgnoreColumn "ignore_column",
    Where "where",
    UserId "user_id",
    Unit "unit",
    Zero "zero",
    MaxValue "max_value",
    Symmetric "symmetric",
    Interval "interval",
    DateOrder "date_order",
    Decimal "decimal",
    Layout "layout",
    Query "query",
    Headers "headers",
    Since "since",
    Until "until",
    // Of fitting and evaluating.
    Model "model",
    Test "test",
    Density "density",
    Replay "replay",
    Folds "folds",
    DensityOf "density_of",
    LastSlices "last_slices",
    DataFolder "data_folder",
    // Of decisions.
    Better "better",
    Slo "slo",
    Quantile "quantile",
    Candidates "candidates",
    User "user",
    AllUsers "all_users",
    Group "group",
    GroupBy "group_by",
    IncludeSelf "include_self",
    Top "top",
    Count "count",
    Previous "previous",
    Name "name",
    Port "port",
    Backups "backups",
    // Of fetching and serving.
    Url "url",
    Listen "listen",
    Store "store",
    ReadOnly "read_only",
    Includes "includes",
    Retain "retain",
    TokenFile "token_file",
}

impl Parameter {
    /// The table of the attributes of users, or of services.
    pub fn attributes_of(side: Side) -> Self {
        [Self::Users, Self::Services][side as usize]
    }

    pub fn id_column_of(side: Side) -> Self {
        [Self::UserColumn, Self::ServiceColumn][side as usize]
    }
}

/// A value of a [`Parameter`]. It is displayed as Python, TOML and JSON write it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Argument {
    Text(String),
    Number(String),
}

impl std::fmt::Display for Argument {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Text(text) => serde_json::Value::from(text.as_str()).fmt(f),
            Self::Number(number) => f.write_str(number),
        }
    }
}
