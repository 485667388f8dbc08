//! Parquet as pandas and other programs write it.

use std::sync::Arc;

use arrow_array::types::IntervalDayTime;
use arrow_array::{
    ArrayRef, Decimal128Array, FixedSizeBinaryArray, Float64Array, Int64Array, IntervalDayTimeArray,
    RecordBatch, StringArray, Time64MicrosecondArray, TimestampMillisecondArray,
};
use arrow_schema::extension::Uuid;
use arrow_schema::{DataType, Field, Schema};
use parquet::arrow::arrow_writer::{ArrowWriter, ArrowWriterOptions};
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;

use super::*;

fn numbers(numbers: [f64; 2]) -> ArrayRef {
    Arc::new(Float64Array::from_iter_values(numbers))
}

fn texts(texts: [&str; 2]) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(texts))
}

/// Packed with brotli. `index` and `described` are the lists in pandas' metadata.
fn parquet(columns: &[(&str, ArrayRef)], index: &str, described: &str) -> Vec<u8> {
    let field = |(name, column): &(&str, ArrayRef)| match Field::new(*name, column.data_type().clone(), true)
    {
        field if *field.data_type() == DataType::FixedSizeBinary(16) => field.with_extension_type(Uuid),
        field => field,
    };
    let schema = Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>()));
    let pandas = KeyValue::new(
        "pandas".into(),
        format!(r#"{{"index_columns": [{index}], "columns": [{described}]}}"#),
    );
    let properties = WriterProperties::builder()
        .set_compression(Compression::BROTLI(Default::default()))
        .set_key_value_metadata(Some(vec![pandas]));
    let options =
        ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), schema.clone(), options).unwrap();
    writer
        .write(
            &RecordBatch::try_new(schema, columns.iter().map(|column| column.1.clone()).collect()).unwrap(),
        )
        .unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn a_frame_s_index_labels_its_rows() {
    let unnamed = r#""__index_level_0__""#;
    let matrix = [("x", numbers([1.0, 2.0])), ("y", numbers([3.0, 4.0]))];
    let index: (&str, ArrayRef) = ("__index_level_0__", Arc::new(Int64Array::from(vec![70, 30])));
    let rows = "70 x 1, 70 y 3, 30 x 2, 30 y 4";
    let with = |columns: &[(&'static str, ArrayRef)], more: &[(&'static str, ArrayRef)]| {
        parquet(&[columns, more].concat(), unnamed, "")
    };
    assert_reads(with(&matrix, std::slice::from_ref(&index)), "", rows);
    assert_reads(
        parquet(&matrix, r#"{"kind": "range", "name": null, "start": 70, "stop": 0, "step": -40}"#, ""),
        "",
        rows,
    );
    assert_reads(
        with(&matrix, &[("user", texts(["70", "30"])), ("__index_level_0__", numbers([5.0, 9.0]))]),
        "",
        rows,
    );
    let numbered = [("i", numbers([1.0, 1.0])), ("j", numbers([2.0, 3.0])), ("r", numbers([0.5, 0.7]))];
    assert_refused(with(&numbered, std::slice::from_ref(&index)), "", &["--user-column"]);
    let long = [("user", texts(["a", "b"])), ("service", texts(["x", "x"])), ("score", numbers([1.0, 2.0]))];
    let (data, report) = read(with(&long, &[index]), "");
    assert_eq!((show(&data), report.user_attributes.len()), ("a x 1, b x 2".into(), 0));
    let times: ArrayRef = Arc::new(TimestampMillisecondArray::from(vec![1_714_554_000_000; 2]));
    assert_reads(
        with(&long, &[("__index_level_0__", times)]),
        "",
        "a x 1 @2024-05-01T09:00:00Z, b x 2 @2024-05-01T09:00:00Z",
    );
}

#[test]
fn ids_and_durations_read_as_they_are_written_elsewhere() {
    let uuids = FixedSizeBinaryArray::try_from_iter([[0xab; 16], [1; 16]].into_iter()).unwrap();
    let decimals = Decimal128Array::from(vec![700, 1050]).with_precision_and_scale(9, 2).unwrap();
    let ids: [(&str, ArrayRef); 2] = [("user", Arc::new(uuids)), ("service", Arc::new(decimals))];
    let lengths: [ArrayRef; 2] = [
        Arc::new(Time64MicrosecondArray::from(vec![12_000, 2_000_000])),
        Arc::new(IntervalDayTimeArray::from(vec![
            IntervalDayTime::new(0, 12),
            IntervalDayTime::new(0, 2000),
        ])),
    ];
    for length in lengths {
        let file = parquet(
            &[&ids[..], &[("rtt", length)]].concat(),
            "",
            r#"{"field_name": "rtt", "pandas_type": "timedelta64"}"#,
        );
        assert_reads(
            file,
            "",
            "abababab-abab-abab-abab-abababababab 7 12, 01010101-0101-0101-0101-010101010101 10.50 2000",
        );
    }
}

#[test]
fn a_partition_s_column_comes_from_its_folder() {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("user=a")).unwrap();
    let range = r#"{"kind": "range", "name": "n", "start": 5, "stop": 99, "step": 1}"#;
    folder.write(
        "user=a/part-0.parquet",
        parquet(&[("service", texts(["x", "y"])), ("rtt", numbers([1.0, 2.0]))], range, ""),
    );
    assert_eq!(
        show(&read_dataset(&[folder.path("")], &options(""), &Run::default()).unwrap().0),
        "a x 1, a y 2"
    );
}
