use qoscast_core::{Error, Observation, Parameter, Result, message};

use crate::DecimalMark;
use crate::cell::{Evidence, NumberLiteral, Unit, Value, is_number, quoted, trim, value_of_word};
use crate::table::{Format, TableReader};

#[derive(Clone, Copy, Debug)]
pub(crate) struct ValueReader {
    /// The unit of the results.
    pub unit: Option<Unit>,
    /// The unit of a number that has none beside it.
    bare_unit: Option<Unit>,
    /// Cells state their units and the header does not, so a bare number could be in any.
    needs_unit: bool,
    mark: Option<DecimalMark>,
    /// Whether 1.234 is a little over one, should the mark be unknown.
    trusts_points: bool,
    /// A plain number can be taken as it stands.
    direct: bool,
}

/// The decimal mark, if the columns show it, and otherwise whether 1.234 can be taken as it stands.
fn settle_mark(table: &TableReader, columns: &[usize]) -> (Option<DecimalMark>, bool) {
    let Format::Delimited(separator) = table.format else {
        return (None, true);
    };
    let evidence =
        |cell: &str| NumberLiteral::new(cell).filter(|_| is_number(cell)).map(|spelled| spelled.evidence());
    let (mut bare, mut doubtful) = (0, None);
    for cell in columns.iter().flat_map(|&column| table.cells(column)) {
        match evidence(cell) {
            Some(Evidence::Mark(mark)) => return (Some(mark), false),
            Some(Evidence::Either(mark)) => doubtful = Some(mark),
            Some(Evidence::None) if cell != "0" && cell != "-1" => bare += 1,
            _ => {}
        }
    }
    // Thousands come with smaller whole numbers beside them, and a fixed three decimals do not.
    let trusts_points = separator != b';' && (separator != b'\t' || doubtful.is_none() || bare < 3);
    if doubtful.is_none_or(|mark| mark == DecimalMark::Point && trusts_points) {
        return (None, trusts_points);
    }
    let later = table.search(|record| {
        columns.iter().find_map(|&column| match evidence(record.get(column)) {
            Some(Evidence::Mark(mark)) => Some(mark),
            _ => None,
        })
    });
    let likely = match (separator, bare) {
        (b';', 0) => doubtful,
        (b',', 1..) => Some(DecimalMark::Point),
        _ => None,
    };
    (later.or(likely), trusts_points)
}

impl ValueReader {
    /// For these columns of `table`, whose heading states `stated`. Results are in `wanted`, if
    /// that is given.
    pub fn new(
        table: &TableReader,
        columns: &[usize],
        mark: Option<DecimalMark>,
        stated: Option<Unit>,
        wanted: Option<Unit>,
    ) -> Self {
        let mut counts: Vec<(Unit, usize)> = Vec::new();
        let cells = columns.iter().flat_map(|&column| table.cells(column));
        for unit in cells.filter_map(|cell| NumberLiteral::new(cell)?.unit) {
            match counts.iter_mut().find(|(known, _)| *known == unit) {
                Some((_, count)) => *count += 1,
                None => counts.push((unit, 1)),
            }
        }
        let commonest = counts.iter().rev().max_by_key(|(_, count)| count).map(|found| found.0);
        let (mark, trusts_points) = if mark.is_some() { (mark, false) } else { settle_mark(table, columns) };
        let trusts_points = mark.map_or(trusts_points, |mark| mark == DecimalMark::Point);
        let (unit, needs_unit) = (wanted.or(stated).or(commonest), stated.is_none() && commonest.is_some());
        let direct = trusts_points && !needs_unit && stated.is_none_or(|stated| Some(stated) == unit);
        Self { unit, bare_unit: stated, needs_unit, mark, trusts_points, direct }
    }

    /// `unit` is the text of the row's unit column, if there is one.
    #[inline]
    pub fn read(&self, text: &str, unit: &str) -> Result<Value> {
        if self.direct && unit.is_empty() {
            match fast_float2::parse::<f64, _>(text).map(|number| number as f32) {
                Ok(number @ 0.0..=Observation::MAX_VALUE) => return Ok(Value::Number(number.abs())),
                Ok(-1.0) => return Ok(Value::Missing),
                _ => {}
            }
        }
        self.read_slowly(text, unit)
    }

    /// Whether the heading or the cells state the unit.
    pub fn is_stated(&self) -> bool {
        self.bare_unit.is_some() || self.needs_unit
    }

    /// Whether a plain number with no unit beside it is the value.
    #[inline]
    pub fn is_direct(&self) -> bool {
        self.direct
    }

    fn read_slowly(&self, text: &str, unit: &str) -> Result<Value> {
        let fault = |what: &str| Error::data(format!("the value {} {what}", quoted(text)));
        let not_number = || {
            fault("is not a number")
                .advise("correct it")
                .advise("leave it empty")
                .advise(message!["name another column with ", Parameter::ValueColumn])
        };
        let Some(spelled) = NumberLiteral::new(text) else {
            return value_of_word(text).ok_or_else(not_number);
        };
        let mark = match (self.mark, spelled.evidence()) {
            (Some(mark), _) | (None, Evidence::Mark(mark)) => mark,
            (None, Evidence::None) => DecimalMark::Point,
            (None, Evidence::Either(DecimalMark::Point)) if self.trusts_points => DecimalMark::Point,
            (None, Evidence::Either(_)) => {
                let [comma, point] = ["comma", "point"].map(|mark| Parameter::Decimal.with(mark));
                return Err(
                    fault("may have decimals or thousands").advise(message!["pass ", comma, " or ", point])
                );
            }
        };
        let number = spelled.number(mark).ok_or_else(|| match is_number(text) {
            true => fault("has another decimal mark than the rest; use one mark throughout"),
            false => not_number(),
        })?;
        if number < 0.0 {
            return Ok(if number == -1.0 { Value::Missing } else { Value::Negative });
        }
        let in_row = match unit {
            "" => None,
            name => Some(
                Unit::named(name)
                    .ok_or_else(|| fault(&format!("has the unknown unit {}; convert it", quoted(name))))?,
            ),
        };
        let mixed = || {
            fault(
                "is one of some with a unit and some without; put the unit in the column's name, as in latency_ms",
            )
        };
        let number = match (spelled.unit.or(in_row).or(self.bare_unit), self.unit) {
            (Some(from), Some(to)) => from.convert(number, to).ok_or_else(|| {
                fault(&format!(
                    "in {} cannot be converted to {}; keep to one kind of measurement",
                    from.name, to.name
                ))
            })?,
            (Some(_), None) => return Err(mixed()),
            (None, _) if self.needs_unit && number != 0.0 => return Err(mixed()),
            (None, _) => number,
        };
        match number as f32 {
            number @ ..=Observation::MAX_VALUE => Ok(Value::Number(number.abs())),
            _ => Err(fault(&format!(
                "is above the limit of {:e}; correct it or use a larger unit",
                Observation::MAX_VALUE
            ))),
        }
    }
}

/// Reads a value that the user typed, such as `0.2` or `200ms`, in `unit`.
pub fn parse_value(text: &str, unit: Option<&str>) -> Result<f32> {
    let (text, unit) = (trim(text), unit.and_then(Unit::named));
    let fault = |what: &str| Error::usage(format!("{} {what}", quoted(text)));
    let spelled = NumberLiteral::new(text).filter(|_| is_number(text));
    let spelled = spelled.ok_or_else(|| fault("is not a number; write one such as 0.2 or 200ms"))?;
    if spelled.evidence() == Evidence::Either(DecimalMark::Comma) {
        return Err(fault("may have decimals or thousands; write it with no comma"));
    }
    match (spelled.unit, unit) {
        (Some(_), None) => {
            return Err(fault(
                "has a unit, but the data did not state its own; give a plain number in the data's unit",
            ));
        }
        (Some(from), Some(to)) if from.convert(1.0, to).is_none() => {
            return Err(fault(&format!(
                "cannot be converted to {}, the data's unit; give a number in that",
                to.name
            )));
        }
        _ => {}
    }
    let reader = ValueReader {
        unit,
        bare_unit: None,
        needs_unit: false,
        mark: None,
        trusts_points: true,
        direct: false,
    };
    match reader.read(text, "") {
        Ok(Value::Number(number)) => Ok(number),
        _ => Err(fault(&format!("is out of range; give a number from 0 to {:e}", Observation::MAX_VALUE))),
    }
}
