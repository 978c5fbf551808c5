//! The rules together, from a variable as a plugin describes it to its decoded values.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float32Array, Float64Array, Int16Array, Int32Array, Int64Array, UInt8Array};
use serde_json::{Value, json};

use super::*;
use crate::dataset::{Item, json, type_name};
use crate::warning::WarningKind;

struct Decoded {
    kind: String,
    values: Value,
    attributes: Value,
    warnings: Vec<WarningKind>,
}

fn number(value: f64) -> Attribute {
    Attribute::One(Item::Float(value))
}

fn variable(name: &str, kind: Type, dimensions: &[(&str, u64)], attributes: &[(&str, Attribute)]) -> StoredVariable {
    StoredVariable {
        name: name.into(),
        kind,
        dimensions: dimensions.iter().map(|(name, size)| (name.to_string(), *size)).collect(),
        attributes: attributes.iter().map(|(name, value)| (name.to_string(), value.clone())).collect(),
        wide_packing: false,
        text_bytes: 0,
    }
}

/// Decodes the last of a file's variables.
fn decode_last(variables: Vec<StoredVariable>, stored: ArrayRef) -> Decoded {
    let mut description = Description { variables, ..Description::default() };
    let mut planned = plan(&mut description, &Options::default()).pop().unwrap();
    let count = planned.dimensions.iter().map(|(_, size)| *size as usize).product();
    let values = planned.decoder.decode(&planned.name, stored, count, &mut planned.warnings).unwrap();
    Decoded {
        kind: type_name(values.data_type()),
        values: (0..values.len()).map(|at| json::value(&values, at)).collect(),
        attributes: json::attributes(&planned.attributes),
        warnings: planned.warnings.iter().map(|warning| warning.kind).collect(),
    }
}

fn decode(kind: Type, attributes: &[(&str, Attribute)], stored: impl arrow::array::Array + 'static) -> Decoded {
    decode_last(vec![variable("x", kind, &[("n", stored.len() as u64)], attributes)], Arc::new(stored))
}

fn decode_time(units: &str, calendar: &str, value: f64) -> Decoded {
    let attributes = [("units", Attribute::text(units)), ("calendar", Attribute::text(calendar))];
    decode(Type::Float64, &attributes, Float64Array::from(vec![value]))
}

#[test]
fn time_units_are_read_as_files_spell_them() {
    for (units, value, time) in [
        ("seconds since 2023-12-04 00:00:00 UTC", 60.0, "2023-12-04T00:01:00"),
        ("hours since 2000-01-01 00:00 +01:00", 0.0, "1999-12-31T23:00:00"),
        ("seconds since 1992-10-8 15:15:42.5 -6:00", 0.0, "1992-10-08T21:15:42.5"),
        ("seconds  since 2019-1-1 0:00:00 0:00", 30.0, "2019-01-01T00:00:30"),
        ("days since 1-1-1 00:00:0.0", 725_738.0, "1988-01-01T00:00:00"),
        ("days since 1950-01-01", 0.041_666_666_667, "1950-01-01T01:00:00"),
        ("Days Since 1600-01-01T00:00:00Z", 255_670.0, "2300-01-01T00:00:00"),
        ("seconds since 20000101T000010Z", 0.0, "2000-01-01T00:00:10"),
        ("seconds since 2000-01-01 12 +0530", 0.0, "2000-01-01T06:30:00"),
        ("ms since 2000", 1500.0, "2000-01-01T00:00:01.5"),
    ] {
        let decoded = decode_time(units, "Gregorian", value);
        assert_eq!(decoded.values, json!([time]), "{units}");
        assert_eq!(decoded.attributes, json!({}), "{units}");
        assert_eq!(decoded.warnings, [], "{units}");
    }
}

#[test]
fn the_standard_calendar_is_julian_before_1582_and_the_proleptic_one_is_not() {
    assert_eq!(decode_time("days since 1582-10-04", "standard", 1.0).values, json!(["1582-10-15T00:00:00"]));
    assert_eq!(decode_time("days since 1582-10-04", "proleptic_gregorian", 1.0).values, json!(["1582-10-05T00:00:00"]));
}

#[test]
fn what_is_no_sure_time_stays_a_number_with_its_units() {
    for (units, calendar) in [
        ("days since 2000-01-01", "noleap"),
        ("months since 2000-01-01", "standard"),
        ("days since the flood", "standard"),
        ("days since 2001-02-29", "standard"),
        ("days since 1582-10-10", "standard"),
        ("days since 2000-01-01 12:30.5", "standard"),
    ] {
        let decoded = decode_time(units, calendar, 2.0);
        assert_eq!(decoded.values, json!([2.0]), "{units}");
        assert_eq!(decoded.attributes, json!({"units": units, "calendar": calendar}));
        assert_eq!(decoded.warnings, [WarningKind::TimeNotDecoded], "{units}");
    }
}

#[test]
fn a_time_that_no_timestamp_holds_is_null_with_a_warning() {
    let decoded = decode_time("days since 1961-01-01", "standard", -2_147_483_647.0);
    assert_eq!(decoded.values, json!([null]));
    assert_eq!(decoded.warnings, [WarningKind::TimeOutOfRange]);
}

#[test]
fn the_not_a_time_of_xarray_is_null() {
    let units = [("units", Attribute::text("nanoseconds since 1970-01-01"))];
    let decoded = decode(Type::Int64, &units, Int64Array::from(vec![i64::MIN]));
    assert_eq!(decoded.kind, "timestamp");
    assert_eq!(decoded.values, json!([null]));
    assert_eq!(decoded.warnings, []);
}

#[test]
fn bounds_take_the_units_of_their_coordinate() {
    let attributes = [("units", Attribute::text("days since 2000-01-01")), ("bounds", Attribute::text("edges"))];
    let variables =
        vec![variable("g/time", Type::Int32, &[], &attributes), variable("g/edges", Type::Int32, &[("two", 2)], &[])];
    let decoded = decode_last(variables, Arc::new(Int32Array::from(vec![0, 2])));
    assert_eq!(decoded.values, json!(["2000-01-01T00:00:00", "2000-01-03T00:00:00"]));
}

#[test]
fn fills_become_null_and_their_attributes_are_used_up() {
    let missing = Attribute::Many(vec![Item::Float(-2.0), Item::Float(-3.0)]);
    let attributes = [("_FillValue", number(-1.0)), ("missing_value", missing), ("valid_max", number(3.0))];
    let decoded = decode(Type::Float64, &attributes, Float64Array::from(vec![-1.0, -2.0, -3.0, f64::NAN, 4.0]));
    assert_eq!(decoded.values, json!([null, null, null, null, 4.0]));
    assert_eq!(decoded.attributes, json!({"valid_max": 3.0}));
}

#[test]
fn a_fill_that_was_typed_as_a_double_masks_the_nearest_float() {
    let decoded = decode(Type::Float32, &[("_FillValue", number(-99.9))], Float32Array::from(vec![-99.9, 1.5]));
    assert_eq!(decoded.values, json!([null, 1.5]));
}

#[test]
fn unsigned_comes_before_fills_and_packing() {
    let attributes = [
        ("_Unsigned", Attribute::text("True")),
        ("_FillValue", number(-1.0)),
        ("scale_factor", number(0.5)),
        ("add_offset", number(1.0)),
    ];
    let decoded = decode(Type::Int16, &attributes, Int16Array::from(vec![-2, -1, 3]));
    assert_eq!(decoded.kind, "float32");
    assert_eq!(decoded.values, json!([32768.0, null, 2.5]));
}

#[test]
fn half_a_packing_is_not_applied() {
    let attributes = [("scale_factor", number(0.5)), ("add_offset", Attribute::text("one"))];
    let decoded = decode(Type::Int16, &attributes, Int16Array::from(vec![4]));
    assert_eq!(decoded.values, json!([4]));
    assert_eq!(decoded.warnings, [WarningKind::AttributeNotApplied; 2]);
}

#[test]
fn characters_are_joined_unless_their_dimension_counts_things() {
    let blank_fill = [("_FillValue", Attribute::text(" "))];
    let characters = || Arc::new(UInt8Array::from(b"ab    ".to_vec()));
    let names = || variable("names", Type::Char, &[("n", 2), ("width", 3)], &blank_fill);
    assert_eq!(decode_last(vec![names()], characters()).values, json!(["ab", null]));

    let along_width = variable("depth", Type::Float32, &[("width", 3)], &[]);
    assert_eq!(decode_last(vec![along_width, names()], characters()).values, json!(["a", "b", null, null, null, null]));
}

#[test]
fn bytes_that_are_not_utf8_are_replaced_with_a_warning() {
    let decoded = decode(Type::Char, &[], UInt8Array::from(b"caf\xe9".to_vec()));
    assert_eq!(decoded.values, json!(["caf\u{fffd}"]));
    assert_eq!(decoded.warnings, [WarningKind::TextEncoding]);
}

#[test]
fn each_dimension_gets_a_name_with_one_size() {
    let variables = vec![
        variable("square", Type::Int32, &[("n", 2), ("n", 2), ("", 7)], &[]),
        variable("longer", Type::Int32, &[("n", 3)], &[]),
    ];
    let mut description = Description { variables, ..Description::default() };
    let planned = plan(&mut description, &Options::default());
    let names: Vec<&str> = planned.iter().flat_map(|one| &one.dimensions).map(|(name, _)| name.as_str()).collect();
    assert_eq!(names, ["n", "n_2", "dim_7", "n_3"]);
    assert!(matches!(&description.warnings[..], [(Some(1), Warning { kind: WarningKind::DimensionRenamed, .. })]));
}

#[test]
fn a_rename_reaches_the_attributes_that_name_variables() {
    let texts = [("coordinates", "t lat"), ("cell_methods", "t: mean"), ("cell_measures", "t: t"), ("comment", "t")];
    let mut attributes = texts.map(|(name, text)| (name.to_owned(), Attribute::text(text))).to_vec();
    rename_references(&mut attributes, &[("t".to_owned(), "time".to_owned())].into());
    let expected =
        json!({"coordinates": "time lat", "cell_methods": "time: mean", "cell_measures": "t: time", "comment": "t"});
    assert_eq!(json::attributes(&attributes), expected);
}
