//! An attribute is `region` in a list of users and `user_region` among measurements.

use qoscast::io::side_prefix;
use qoscast::{Entities, Side};

fn without_prefix(side: Side, name: &str) -> Option<String> {
    side_prefix(name).filter(|(of, _)| *of == side).map(|(_, rest)| rest)
}

pub fn bare(side: Side, name: &str) -> String {
    without_prefix(side, name).unwrap_or_else(|| name.to_owned())
}

/// The name with which a table of measurements shows the side.
pub fn heading(side: Side, name: &str) -> String {
    without_prefix(side, name).map_or_else(|| format!("{}_{name}", side.noun()), |_| name.to_owned())
}

/// The name that the attribute has among `entities`, if they have it in either form.
pub fn among<'a>(entities: &'a Entities, side: Side, name: &'a str) -> &'a str {
    let alike = || {
        let wanted = bare(side, name);
        entities.columns.iter().find(|column| bare(side, &column.name).eq_ignore_ascii_case(&wanted))
    };
    entities.column(name).or_else(alike).map_or(name, |column| &column.name)
}
