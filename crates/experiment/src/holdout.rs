//! The kinds of split that a study can ask for.

use qoscast_core::Side;
use qoscast_core::split::{Denominator, Split};
use serde::{Deserialize, Serialize};

use crate::text::percent;

/// Which rows are tested on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Holdout {
    /// All but this share of the cells.
    Density(f64),
    LastSlices(u32),
    /// All rows of this share of the users.
    ColdUsers(f64),
    ColdServices(f64),
    /// So many rows at the end of the data, which came from its test file.
    TestFile(usize),
}

impl Holdout {
    /// `None` for a test file.
    pub(super) fn split(self, of: Denominator) -> Option<Split> {
        Some(match self {
            Self::Density(share) => Split::Density { share, of },
            Self::LastSlices(count) => Split::LastSlices(count),
            Self::ColdUsers(share) => Split::ColdStart { side: Side::User, share },
            Self::ColdServices(share) => Split::ColdStart { side: Side::Service, share },
            Self::TestFile(_) => return None,
        })
    }

    pub(super) fn density(self) -> Option<f64> {
        if let Self::Density(share) = self { Some(share) } else { None }
    }

    /// Safe in a file's name.
    pub(super) fn name(self) -> String {
        match self {
            Self::Density(share) => format!("density{share}"),
            Self::LastSlices(count) => format!("last-slices{count}"),
            Self::ColdUsers(share) => format!("cold-users{share}"),
            Self::ColdServices(share) => format!("cold-services{share}"),
            Self::TestFile(_) => "test-file".into(),
        }
    }

    pub(super) fn heading(self) -> String {
        match self {
            Self::Density(share) => format!("density {}", percent(share)),
            Self::LastSlices(1) => "the last slice".into(),
            Self::LastSlices(count) => format!("the last {count} slices"),
            Self::ColdUsers(share) => format!("{} new users", percent(share)),
            Self::ColdServices(share) => format!("{} new services", percent(share)),
            Self::TestFile(_) => "the test file".into(),
        }
    }

    /// What a plot's axis shows, its unit, and the place on it.
    pub(super) fn axis(self) -> (&'static str, &'static str, f64) {
        match self {
            Self::Density(share) => ("density", ", %", 100.0 * share),
            Self::LastSlices(count) => ("slices forecast", "", count.into()),
            Self::ColdUsers(share) => ("new users", ", %", 100.0 * share),
            Self::ColdServices(share) => ("new services", ", %", 100.0 * share),
            Self::TestFile(rows) => ("test rows", "", rows as f64),
        }
    }

    pub(super) fn describe(self, of: Denominator) -> &'static str {
        match (self, of) {
            (Self::Density(_), Denominator::All) => "Density is a share of all cells.",
            (Self::Density(_), Denominator::Observed) => "Density is a share of the observed cells.",
            (Self::LastSlices(_), _) => {
                "Models learn from the earlier time slices and forecast the last ones, so every round has the same split."
            }
            (Self::ColdUsers(_), _) => {
                "A random share of the users has no training row; all their rows are tested."
            }
            (Self::ColdServices(_), _) => {
                "A random share of the services has no training row; all their rows are tested."
            }
            (Self::TestFile(_), _) => {
                "The test rows are those of a fixed file, so every round has the same split."
            }
        }
    }
}
