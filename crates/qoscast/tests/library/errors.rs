//! Errors say what is wrong as data.

use qoscast::core::{ErrorKind, Named, Parameter, Term};
use qoscast::io::{ReadOptions, read_dataset};
use qoscast::{Error, ModelSpec, Preset, Run};

fn refusal(table: &str, options: &ReadOptions) -> Error {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, table).unwrap();
    read_dataset(&[file.path().display().to_string()], options, &Run::default()).map(drop).unwrap_err()
}

#[test]
fn a_bad_row_has_its_line_and_its_advice() {
    let error = refusal("user,service,rtt\na,b,1\na,c,2\na,d,fast\n", &ReadOptions::default());
    assert!(matches!(error, Error::BadRow { line: 4, .. }) && error.kind() == ErrorKind::Data, "{error:?}");
    let message = error.message();
    let named = Vec::from_iter(message.advice().flat_map(|advice| advice.terms()));
    assert_eq!(named, [&Term::Parameter(Parameter::ValueColumn, None)]);
    assert!(error.to_string().ends_with("or name another column with `value_column`"), "{error}");
}

#[test]
fn what_is_unknown_is_named() {
    let options = ReadOptions { user_column: Some("client".into()), ..ReadOptions::default() };
    let column = refusal("user,service,rtt\na,b,1\n", &options);
    assert!(matches!(&column, Error::Unknown { what: Named::Column, name, .. } if **name == *"client"));
    let model = ModelSpec::new("oracle", Preset::Default, &[]).map(drop).unwrap_err();
    assert!(matches!(&model, Error::Unknown { what: Named::Model, name, .. } if **name == *"oracle"));
    assert_eq!([column.kind(), model.kind()], [ErrorKind::Data, ErrorKind::Usage]);
}
