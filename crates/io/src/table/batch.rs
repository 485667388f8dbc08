//! The rows of an Arrow batch. A cell means what its text in a CSV export would, so that ids, times
//! and values are the same in every format.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::IntervalMonthDayNanoType;
use arrow_array::{Array, Float32Array, Float64Array, Int64Array, RecordBatch, StringViewArray};
use arrow_cast::cast;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::extension::Uuid;
use arrow_schema::{ArrowError, DataType, Field, IntervalUnit, Schema, TimeUnit};
use qoscast_core::{Moment, Result, TimeKind};

use super::arrow::guarded;
use super::cells::slice;
use super::record::Quick;
use super::{Cells, Chunk, Origin, RowTaker, Visitor, trim};
use crate::Texts;

enum Column {
    Text(StringViewArray),
    Whole(Int64Array),
    Single(Float32Array),
    Double(Float64Array),
    /// With the ticks in a second, as is a duration.
    Instant(Int64Array, i64),
    Duration(Int64Array, i64),
    Other(Texts),
}

/// A whole number has no point, so that an id in a column of floats still matches.
fn spell(value: impl ryu::Float) -> String {
    match ryu::Buffer::new().format(value) {
        "NaN" => String::new(),
        text => text.strip_suffix(".0").unwrap_or(text).into(),
    }
}

/// The decimal 7.00 is the id 7.
fn without_zero_fraction(text: &str) -> &str {
    text.split_once('.')
        .filter(|(_, fraction)| fraction.bytes().all(|digit| digit == b'0'))
        .map_or(text, |parts| parts.0)
}

#[inline]
fn milliseconds(ticks: i64, per_second: i64) -> Option<i64> {
    if per_second == 1 { ticks.checked_mul(1000) } else { Some(ticks / (per_second / 1000)) }
}

impl Column {
    fn of_field(field: &Field, array: &dyn Array) -> std::result::Result<Self, ArrowError> {
        let uuids = array.as_fixed_size_binary_opt().filter(|_| field.try_extension_type::<Uuid>().is_ok());
        let Some(uuids) = uuids else {
            return Self::new(array);
        };
        let spell = |bytes| uuid::Uuid::from_slice(bytes).map(|id| id.to_string()).ok();
        Ok(Self::Other(uuids.iter().map(|bytes| bytes.and_then(spell).unwrap_or_default()).collect()))
    }

    fn new(array: &dyn Array) -> std::result::Result<Self, ArrowError> {
        let per_second = |unit: &TimeUnit| match unit {
            TimeUnit::Second => 1,
            TimeUnit::Millisecond => 1_000,
            TimeUnit::Microsecond => 1_000_000,
            TimeUnit::Nanosecond => 1_000_000_000,
        };
        let whole = || cast(array, &DataType::Int64).map(|array| array.as_primitive().clone());
        let text = || cast(array, &DataType::Utf8View).map(|array| array.as_string_view().clone());
        // Some writers store text as bytes.
        let is_text = |kind: &DataType| match kind {
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView => {
                text().is_ok_and(|text| text.null_count() == array.null_count())
            }
            kind => kind.is_string(),
        };
        Ok(match array.data_type() {
            DataType::Dictionary(_, values) if values.is_string() => Self::Text(text()?),
            DataType::Dictionary(_, values) => Self::new(&cast(array, values)?)?,
            DataType::Float32 => Self::Single(array.as_primitive().clone()),
            DataType::Float64 => Self::Double(array.as_primitive().clone()),
            DataType::Timestamp(unit, _) => Self::Instant(whole()?, per_second(unit)),
            DataType::Duration(unit) => Self::Duration(whole()?, per_second(unit)),
            DataType::Interval(IntervalUnit::DayTime | IntervalUnit::MonthDayNano) => {
                let lengths = cast(array, &DataType::Interval(IntervalUnit::MonthDayNano))?;
                let lengths = lengths.as_primitive::<IntervalMonthDayNanoType>();
                let days = |days: i32| i64::from(days).saturating_mul(86_400_000_000_000);
                // A month has no fixed length.
                let ticks = lengths.unary_opt(|length| {
                    (length.months == 0).then(|| days(length.days).saturating_add(length.nanoseconds))
                });
                Self::Duration(ticks, 1_000_000_000)
            }
            kind if kind.is_integer() && *kind != DataType::UInt64 => Self::Whole(whole()?),
            kind if is_text(kind) => Self::Text(text()?),
            _ => {
                let formatter = ArrayFormatter::try_new(array, &FormatOptions::default())?;
                let mut texts = Texts::default();
                (0..array.len())
                    .try_for_each(|row| texts.push_with(|out| formatter.value(row).write(out)))?;
                if array.data_type().is_decimal() {
                    texts = texts.iter().map(without_zero_fraction).collect();
                }
                Self::Other(texts)
            }
        })
    }

    #[inline]
    fn text(&self, row: usize) -> Cow<'_, str> {
        match self {
            Self::Text(texts) if texts.is_valid(row) => trim(texts.value(row)).into(),
            _ => self.spelled(row),
        }
    }

    fn spelled(&self, row: usize) -> Cow<'_, str> {
        match self {
            Self::Whole(numbers) if numbers.is_valid(row) => numbers.value(row).to_string().into(),
            Self::Single(numbers) if numbers.is_valid(row) => spell(numbers.value(row)).into(),
            Self::Double(numbers) if numbers.is_valid(row) => spell(numbers.value(row)).into(),
            Self::Instant(ticks, per_second) if ticks.is_valid(row) => {
                let at = milliseconds(ticks.value(row), *per_second);
                let instant = at.and_then(|at| jiff::Timestamp::from_millisecond(at).ok());
                instant.map_or_else(|| format!("{} ticks", ticks.value(row)), |at| at.to_string()).into()
            }
            Self::Duration(ticks, per_second) if ticks.is_valid(row) => {
                (spell(ticks.value(row) as f64 * 1000.0 / *per_second as f64) + "ms").into()
            }
            Self::Other(texts) => trim(texts.get(row)).into(),
            _ => "".into(),
        }
    }
}

struct Place<'a> {
    columns: &'a [Column],
    row: usize,
}

impl Cells for Place<'_> {
    #[inline(always)]
    fn text(&self, column: usize) -> Cow<'_, str> {
        self.columns[column].text(self.row)
    }

    #[inline(always)]
    fn key(&self, column: usize) -> Option<u64> {
        match &self.columns[column] {
            Column::Whole(numbers) if numbers.is_valid(self.row) => Some(!numbers.value(self.row) as u64),
            Column::Single(numbers) if numbers.is_valid(self.row) => {
                Some((!numbers.value(self.row).to_bits()).into())
            }
            Column::Double(numbers) if numbers.is_valid(self.row) => Some(!numbers.value(self.row).to_bits()),
            // A view is four bytes of length, and then a short text padded with zeros.
            Column::Text(texts) if texts.is_valid(self.row) => {
                let view = texts.views()[self.row];
                (view as u32 <= 8).then_some((view >> 32) as u64)
            }
            _ => None,
        }
    }

    #[inline(always)]
    fn number(&self, column: usize) -> Option<f32> {
        let number = match &self.columns[column] {
            Column::Whole(numbers) if numbers.is_valid(self.row) => numbers.value(self.row) as f32,
            Column::Single(numbers) if numbers.is_valid(self.row) => numbers.value(self.row),
            Column::Double(numbers) if numbers.is_valid(self.row) => numbers.value(self.row) as f32,
            _ => return None,
        };
        (number.is_sign_positive() && number <= qoscast_core::Observation::MAX_VALUE).then_some(number)
    }

    #[inline(always)]
    fn moment(&self, column: usize) -> Option<Moment> {
        match &self.columns[column] {
            Column::Whole(numbers) if numbers.is_valid(self.row) => slice(numbers.value(self.row)),
            Column::Instant(ticks, per_second) if ticks.is_valid(self.row) => Some(Moment {
                kind: TimeKind::Instant,
                at: milliseconds(ticks.value(self.row), *per_second)?,
            }),
            _ => None,
        }
    }
}

pub(crate) struct Batch {
    pub(super) batch: RecordBatch,
    pub(super) first_row: u64,
}

impl Batch {
    pub(super) fn width(&self) -> usize {
        self.batch.num_columns()
    }

    fn columns(&self, origin: &Origin) -> Result<Vec<Column>> {
        let columns = self.batch.schema_ref().fields().iter().zip(self.batch.columns());
        guarded(&origin.name, || columns.map(|(field, column)| Column::of_field(field, column)).collect())
    }

    /// With one more column for each text. `name` is the source's.
    pub(super) fn with_constants(&self, name: &str, texts: &[String]) -> Result<Self> {
        let (mut fields, mut columns) =
            (self.batch.schema().fields().to_vec(), self.batch.columns().to_vec());
        for text in texts {
            fields.push(Arc::new(Field::new("", DataType::Utf8View, false)));
            columns.push(Arc::new(StringViewArray::from_iter_values(std::iter::repeat_n(
                text,
                self.batch.num_rows(),
            ))));
        }
        let batch = guarded(name, || RecordBatch::try_new(Arc::new(Schema::new(fields)), columns))?;
        Ok(Self { batch, first_row: self.first_row })
    }

    fn offer(&self, columns: &[Column], row: usize, origin: &Origin, each: &mut Visitor) -> Result<()> {
        let texts: Vec<Cow<str>> = columns.iter().map(|column| column.text(row)).collect();
        origin.offer(&Vec::from_iter(texts.iter().map(|text| &**text)), self.first_row + row as u64, each)
    }

    pub(super) fn feed(&self, origin: &Origin, taker: &mut impl RowTaker) -> Result<()> {
        let columns = &self.columns(origin)?;
        for row in 0..self.batch.num_rows() {
            if !taker.take_quickly(&Place { columns, row }) {
                self.offer(columns, row, origin, &mut |record| taker.take(record))?;
            }
        }
        Ok(())
    }
}

impl Chunk for Batch {
    fn visit(&self, origin: &Origin, each: &mut Visitor) -> Result<()> {
        let columns = self.columns(origin)?;
        (0..self.batch.num_rows()).try_for_each(|row| self.offer(&columns, row, origin, each))
    }

    fn quick(&self) -> Option<Quick<'_>> {
        Some(Quick::Arrow(self))
    }
}
