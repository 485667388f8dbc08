use crate::{Layout, Zero};

/// The name and the unit of the values in a column or a metric, if the format defines them.
pub(crate) type Describe = fn(&str) -> Option<(String, &'static str)>;

/// What a source's format says of its table. Options, and the names in earlier data, come first.
#[derive(Clone, Copy)]
pub(crate) struct FormatHints {
    /// The program that wrote it.
    pub tool: Option<&'static str>,
    pub user: Option<&'static str>,
    pub service: Option<&'static str>,
    pub time: Option<&'static str>,
    pub value: Option<&'static str>,
    pub success: Option<&'static str>,
    /// The column that names each row's metric.
    pub metric: Option<&'static str>,
    /// The metric to read unless another is chosen.
    pub usual_metric: Option<&'static str>,
    pub describe: Option<Describe>,
    pub zero: Option<Zero>,
    pub layout: Option<Layout>,
    /// Its other numbers are statistics of the measurement, and so no attributes.
    pub sums_up: bool,
    /// The values have no name, so `value_column` may give them one.
    pub values_unnamed: bool,
}

impl FormatHints {
    pub const NOTHING: Self = Self {
        tool: None,
        user: None,
        service: None,
        time: None,
        value: None,
        success: None,
        metric: None,
        usual_metric: None,
        describe: None,
        zero: None,
        layout: None,
        sums_up: false,
        values_unnamed: false,
    };
}
