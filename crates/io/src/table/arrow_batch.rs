//! The rows of an Arrow batch. A cell means what its text in a CSV export would, so that ids, times
//! and values are the same in every format.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int8Type, Int16Type, Int32Type, IntervalMonthDayNanoType, UInt32Type};
use arrow_array::{
    Array, ArrowPrimitiveType, Float32Array, Float64Array, Int64Array, PrimitiveArray, RecordBatch,
    StringArray, StringViewArray,
};
use arrow_cast::cast;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::extension::Uuid;
use arrow_schema::{ArrowError, DataType, Field, IntervalUnit, Schema, TimeUnit};
use qoscast_core::{Moment, Result, TimeKind};

use super::arrow::guarded;
use super::batch::{AsRecords, BATCH_ROWS, hash};
use super::record::Batched;
use super::{Batch, Chunk, NO_TIME, Origin, RowSink, Visitor};
use crate::Texts;
use crate::cell::{plain_time, time_of_number, trim};

struct Dictionary {
    /// One past the last entry stands for null.
    codes: Vec<u32>,
    entries: StringArray,
    fingerprints: OnceCell<Vec<u64>>,
}

impl Dictionary {
    fn new(codes: &dyn Array, entries: &dyn Array) -> std::result::Result<Self, ArrowError> {
        let (array, mut codes, null) = (whole_numbers(codes)?, Vec::new(), entries.len() as u32);
        append(&array, 0..array.len(), null, &mut codes, |code| (code as u32).min(null));
        let entries = cast(entries, &DataType::Utf8)?.as_string().clone();
        Ok(Self { codes, entries, fingerprints: OnceCell::new() })
    }

    #[inline]
    fn entry(&self, code: usize) -> &str {
        if code < self.entries.len() && self.entries.is_valid(code) {
            trim(self.entries.value(code))
        } else {
            ""
        }
    }

    /// Of each entry, and of null.
    fn fingerprints(&self) -> &[u64] {
        self.fingerprints
            .get_or_init(|| (0..=self.entries.len()).map(|code| hash(self.entry(code))).collect())
    }
}

/// The usual types are converted here, as is text below, since arrow-cast is built without optimisation.
fn whole_numbers(array: &dyn Array) -> std::result::Result<Int64Array, ArrowError> {
    Ok(match array.data_type() {
        DataType::Int8 => array.as_primitive::<Int8Type>().unary(i64::from),
        DataType::Int16 => array.as_primitive::<Int16Type>().unary(i64::from),
        DataType::Int32 => array.as_primitive::<Int32Type>().unary(i64::from),
        DataType::UInt32 => array.as_primitive::<UInt32Type>().unary(i64::from),
        _ => cast(array, &DataType::Int64)?.as_primitive().clone(),
    })
}

/// Appends what `convert` makes of each of these rows, or else `null`.
#[inline(always)]
fn append<A: ArrowPrimitiveType, T: Copy>(
    array: &PrimitiveArray<A>,
    rows: Range<usize>,
    null: T,
    out: &mut Vec<T>,
    convert: impl Fn(A::Native) -> T,
) {
    let values = array.values()[rows.clone()].iter().map(|&value| convert(value));
    match array.nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => {
            out.extend(values.zip(rows).map(|(value, row)| if nulls.is_valid(row) { value } else { null }))
        }
        None => out.extend(values),
    }
}

enum Column {
    Text(StringViewArray),
    Dictionary(Dictionary),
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
    // A division by a constant is a multiplication.
    match per_second {
        1 => ticks.checked_mul(1000),
        1_000 => Some(ticks),
        1_000_000 => Some(ticks / 1_000),
        _ => Some(ticks / 1_000_000),
    }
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
        let whole = || whole_numbers(array);
        let text = || match array.data_type() {
            DataType::Utf8 => Ok(StringViewArray::from(array.as_string::<i32>())),
            DataType::LargeUtf8 => Ok(StringViewArray::from(array.as_string::<i64>())),
            _ => cast(array, &DataType::Utf8View).map(|array| array.as_string_view().clone()),
        };
        // Some writers store text as bytes.
        let is_text = |kind: &DataType| match kind {
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView => {
                text().is_ok_and(|text| text.null_count() == array.null_count())
            }
            kind => kind.is_string(),
        };
        Ok(match array.data_type() {
            DataType::Dictionary(_, values) if values.is_string() => match array.as_any_dictionary() {
                large if large.values().len() > array.len() => Self::Text(text()?),
                small => Self::Dictionary(Dictionary::new(small.keys(), small.values())?),
            },
            DataType::Boolean => {
                Self::Dictionary(Dictionary::new(array, &StringArray::from(vec!["false", "true"]))?)
            }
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

    #[inline(always)]
    fn text(&self, row: usize) -> Cow<'_, str> {
        match self {
            Self::Text(texts) if texts.is_valid(row) => trim(texts.value(row)).into(),
            Self::Dictionary(column) => column.entry(column.codes[row] as usize).into(),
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

/// Some rows of a chunk.
struct ArrowBatch<'a> {
    columns: &'a [Column],
    rows: Range<usize>,
    /// The number of the chunk's first row.
    first_row: u64,
    origin: &'a Origin,
}

impl Batch for ArrowBatch<'_> {
    #[inline(always)]
    fn len(&self) -> usize {
        self.rows.len()
    }

    #[inline(always)]
    fn text(&self, row: usize, column: usize) -> Cow<'_, str> {
        self.columns[column].text(self.rows.start + row)
    }

    #[inline(always)]
    fn key(&self, row: usize, column: usize) -> Option<u64> {
        let row = self.rows.start + row;
        match &self.columns[column] {
            Column::Whole(numbers) if numbers.is_valid(row) => Some(!numbers.value(row) as u64),
            Column::Single(numbers) if numbers.is_valid(row) => Some((!numbers.value(row).to_bits()).into()),
            Column::Double(numbers) if numbers.is_valid(row) => Some(!numbers.value(row).to_bits()),
            // A view is four bytes of length, and then a short text padded with zeros.
            Column::Text(texts) if texts.is_valid(row) => {
                let view = texts.views()[row];
                (view as u32 <= 8).then_some((view >> 32) as u64)
            }
            _ => None,
        }
    }

    fn fingerprints(&self, column: usize, rows: Range<usize>, out: &mut Vec<u64>) {
        out.clear();
        match &self.columns[column] {
            Column::Dictionary(column) => {
                let (codes, fingerprints) = (&column.codes[self.rows.clone()][rows], column.fingerprints());
                out.extend(codes.iter().map(|&code| fingerprints[code as usize]));
            }
            _ => out.extend(rows.map(|row| self.fingerprint(row, column))),
        }
    }

    fn codes(&self, column: usize) -> Option<(&[u32], usize)> {
        match &self.columns[column] {
            Column::Dictionary(column) => Some((&column.codes[self.rows.clone()], column.entries.len() + 1)),
            _ => None,
        }
    }

    fn numbers(&self, column: usize, out: &mut Vec<f32>) {
        let rows = self.rows.clone();
        match &self.columns[column] {
            Column::Whole(numbers) => append(numbers, rows, f32::NAN, out, |number| number as f32),
            Column::Single(numbers) => append(numbers, rows, f32::NAN, out, |number| number),
            Column::Double(numbers) => append(numbers, rows, f32::NAN, out, |number| number as f32),
            _ => out.extend(rows.map(|_| f32::NAN)),
        }
    }

    fn times(&self, column: usize, kind: TimeKind, out: &mut Vec<i64>) {
        let rows = self.rows.clone();
        let of_kind =
            |time: Option<Moment>| time.filter(|time| time.kind == kind).map_or(NO_TIME, |time| time.at);
        match &self.columns[column] {
            Column::Whole(numbers) => {
                append(numbers, rows, NO_TIME, out, |at| of_kind(time_of_number(at as f64)))
            }
            Column::Double(numbers) => append(numbers, rows, NO_TIME, out, |at| of_kind(time_of_number(at))),
            &Column::Instant(ref ticks, per_second) if kind == TimeKind::Instant => {
                append(ticks, rows, NO_TIME, out, |ticks| milliseconds(ticks, per_second).unwrap_or(NO_TIME))
            }
            column => out.extend(rows.map(|row| of_kind(plain_time(&column.text(row))))),
        }
    }

    fn offer(&self, row: usize, each: &mut Visitor) -> Result<()> {
        let row = self.rows.start + row;
        let texts: Vec<Cow<str>> = self.columns.iter().map(|column| column.text(row)).collect();
        self.origin.offer(
            &Vec::from_iter(texts.iter().map(|text| &**text)),
            self.first_row + row as u64,
            each,
        )
    }
}

pub(crate) struct ArrowChunk {
    pub(super) batch: RecordBatch,
    pub(super) first_row: u64,
}

impl ArrowChunk {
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

    pub(super) fn feed(&self, origin: &Origin, sink: &mut impl RowSink) -> Result<()> {
        let (columns, count) = (&self.columns(origin)?, self.batch.num_rows());
        (0..count).step_by(BATCH_ROWS).try_for_each(|start| {
            let rows = start..count.min(start + BATCH_ROWS);
            sink.take_batch(&ArrowBatch { columns, rows, first_row: self.first_row, origin })
        })
    }
}

impl Chunk for ArrowChunk {
    fn visit(&self, origin: &Origin, each: &mut Visitor) -> Result<()> {
        self.feed(origin, &mut AsRecords(each))
    }

    fn batched(&self) -> Option<Batched<'_>> {
        Some(Batched::Arrow(self))
    }
}
