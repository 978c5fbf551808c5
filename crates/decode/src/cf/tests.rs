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
        attribute_types: Vec::new(),
        wide_packing: false,
        text_bytes: 0,
        has_doubtful_fill: false,
    }
}

/// Decodes the last of a file's variables.
fn decode_last(variables: Vec<StoredVariable>, stored: ArrayRef) -> Decoded {
    let variables = variables.into_iter().map(Arc::new).collect();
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
        ("weeks since 2000-01-01", 1.0, "2000-01-08T00:00:00"),
        ("seconds since 2010-01-01_06:00:00", 1.0, "2010-01-01T06:00:01"),
        ("days since 2000/01/02 12:00:00", 1.0, "2000-01-03T12:00:00"),
        ("days since 2000.1.2", 0.0, "2000-01-02T00:00:00"),
        ("days since 02-MAR-1900 00:00:00", 0.0, "1900-03-02T00:00:00"),
        ("days since March 2, 1900 12:30 am", 0.0, "1900-03-02T00:30:00"),
        ("days since 1900-Mar-2 1:00 PM", 0.0, "1900-03-02T13:00:00"),
        ("days since 31/12/1999", 1.0, "2000-01-01T00:00:00"),
        ("days since 01-01-1970", 0.0, "1970-01-01T00:00:00"),
        ("seconds since 1970-01-01 00:00:00 (UTC)", 1.0, "1970-01-01T00:00:01"),
        ("seconds since 20000102030405", 0.0, "2000-01-02T03:04:05"),
        ("seconds since 1970-01-01 UTC 00:00:00", 1.0, "1970-01-01T00:00:01"),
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
        ("days since 01/02/2000", "standard"),
        ("days since 01-JAN-50", "standard"),
        ("days since 2000-002", "standard"),
        ("days since 2000-01-01 UTC 12:00", "standard"),
        ("3 hours since 2000-01-01", "standard"),
        ("julian days since 1950-01-01", "standard"),
        ("days after 2000-01-01", "standard"),
        ("s @ 1970-01-01", "standard"),
        ("seconds_since_1970", "standard"),
        ("day as %Y%m%d.%f", "standard"),
        ("YYYYMMDD", "standard"),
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
fn other_units_give_no_warning() {
    for units in ["days", "mm/day", "K @ 273.15", "degrees from north", "seconds from launch"] {
        assert_eq!(decode_time(units, "standard", 2.0).warnings, [], "{units}");
    }
}

#[test]
fn julian_dates_give_a_warning() {
    assert_eq!(decode_time("days since 1582-10-15", "standard", -1.0).warnings, [WarningKind::JulianDates]);
    assert_eq!(decode_time("days since 1582-10-15", "standard", 0.0).warnings, []);
    assert_eq!(decode_time("days since 1582-10-15", "proleptic_gregorian", -1.0).warnings, []);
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
fn bounds_take_the_units_of_their_coordinate_in_any_group() {
    for (key, reference, path) in [
        ("bounds", "edges", "g/h/edges"),
        ("climatology", "edges", "g/h/edges"),
        ("bounds", "edges", "edges"),
        ("bounds", "/other/edges", "other/edges"),
        ("bounds", "../other/edges", "g/other/edges"),
    ] {
        let attributes = [("units", Attribute::text("days since 2000-01-01")), (key, Attribute::text(reference))];
        let variables =
            vec![variable("g/h/time", Type::Int32, &[], &attributes), variable(path, Type::Int32, &[("two", 2)], &[])];
        let decoded = decode_last(variables, Arc::new(Int32Array::from(vec![0, 2])));
        assert_eq!(decoded.values, json!(["2000-01-01T00:00:00", "2000-01-03T00:00:00"]), "{reference}");
    }
}

#[test]
fn a_fill_that_has_been_a_float_masks_the_double_that_was_typed() {
    let missing = Attribute::Many([1e20f32, -999.9].map(|fill| Item::Float(fill.into())).into());
    let stored = Float64Array::from(vec![1e20, -999.9, -999.90001]);
    assert_eq!(decode(Type::Float64, &[("missing_value", missing)], stored).values, json!([null, null, -999.90001]));
}

#[test]
fn the_default_fill_is_a_value_where_it_is_a_flag() {
    let flags = [("flag_values", Attribute::One(Item::Int(-32767)))];
    assert_eq!(decode(Type::Int16, &flags, Int16Array::from(vec![-32767])).values, json!([-32767]));
}

#[test]
fn attributes_in_stored_units_are_decoded_or_left_out() {
    let whole = |items: [i64; 2]| Attribute::Many(items.map(Item::Int).into());
    let real = |items: [f64; 2]| Attribute::Many(items.map(Item::Float).into());
    let scale = |scale| ("scale_factor", number(scale));
    for (decoding, name, stored, expected) in [
        (scale(0.5), "valid_range", whole([0, 10]), json!([0.0, 5.0])),
        (scale(-0.5), "valid_range", whole([2, 10]), json!([-5.0, -1.0])),
        (scale(0.5), "flag_values", whole([1, 2]), json!([0.5, 1.0])),
        (scale(0.5), "flag_masks", whole([1, 2]), json!(null)),
        (scale(0.5), "actual_range", real([1.0, 2.0]), json!([1.0, 2.0])),
        (scale(0.5), "valid_range", real([0.0, 10.0]), json!(null)),
        (scale(0.5), "valid_range", real([0.25, 10.0]), json!([0.25, 10.0])),
        (scale(1.0), "flag_masks", whole([1, 2]), json!([1, 2])),
        (("_Unsigned", Attribute::text("true")), "valid_range", whole([0, -6]), json!([0, 65530])),
        (("units", Attribute::text("days since 2000-01-01")), "actual_range", real([1.0, 2.0]), json!(null)),
    ] {
        let decoded = decode(Type::Int16, &[decoding.clone(), (name, stored)], Int16Array::from(vec![2]));
        assert_eq!(decoded.attributes[name], expected, "{name} with {decoding:?}");
    }
}

#[test]
fn a_variable_names_its_own_encoding() {
    for (label, bytes) in [("ISO-8859-1", &b"\xf8"[..]), ("latin_1", b"\xf8"), ("utf-16", b"\xff\xfe\xf8\0")] {
        let decoded = decode(Type::Char, &[("_Encoding", Attribute::text(label))], UInt8Array::from(bytes.to_vec()));
        assert_eq!((decoded.values, decoded.warnings), (json!(["ø"]), vec![]), "{label}");
    }
    let unknown = decode(Type::Char, &[("_Encoding", Attribute::text("cp437"))], UInt8Array::from(b"a".to_vec()));
    assert_eq!(unknown.warnings, [WarningKind::AttributeNotApplied]);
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
fn unpacking_warns_where_it_rounds_an_integer() {
    let warnings =
        |value| decode(Type::Int64, &[("scale_factor", number(1.0))], Int64Array::from(vec![value])).warnings;
    assert_eq!((warnings(1 << 60), warnings((1 << 60) + 1)), (vec![], vec![WarningKind::LeftOut]));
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
    let variables = variables.into_iter().map(Arc::new).collect();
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
