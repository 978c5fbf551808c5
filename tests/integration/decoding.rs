//! How values in a file become values in the table.

use crate::support::*;

struct Stored {
    row: Value,
    types: Value,
    warnings: String,
}

fn store_with(read: &str, kind: &str, cdl: &str) -> Stored {
    let site = Site::new(&format!("read: {{{read}}}\n{INGEST}"));
    site.netcdf("in/a.nc", kind, cdl);
    let warnings = site.run().exits(0).json()["steps"][0]["files"][0]["warnings"].to_string();
    let variables = site.info()["variables"].as_array().unwrap().clone();
    let types =
        variables.iter().map(|found| (found["name"].as_str().unwrap().to_owned(), found["type"].clone())).collect();
    site.verify();
    Stored { row: site.scan(&[]).remove(0), types, warnings }
}

fn store(cdl: &str) -> Stored {
    store_with("", "netCDF-4", cdl)
}

impl Stored {
    #[track_caller]
    fn has(&self, name: &str, kind: &str, values: Value) -> &Value {
        let variable = &self.row["variables"][name];
        assert_eq!((&self.types[name], &variable["values"]), (&json!(kind), &values), "{name}");
        variable
    }
}

#[test]
fn numbers_are_masked_and_scaled() {
    let cdl = r#"dimensions: n = 4; variables:
        double both(n); both:_FillValue = -1.; both:missing_value = -2., -3.;
        float nan(n);
        short whole(n); whole:_FillValue = -9s;
        float unwritten(n); double unwritten_too(n); unwritten_too:_FillValue = 0.;
        short wrapped; wrapped:_Unsigned = "true"; wrapped:_FillValue = -1s; wrapped:scale_factor = 0.01;
        short wrapped_fill; wrapped_fill:_Unsigned = "true"; wrapped_fill:_FillValue = -1s;
        short wide; wide:scale_factor = 0.01;
        short narrow; narrow:scale_factor = 0.5f; narrow:add_offset = 1.f;
        int ranged; ranged:valid_range = 0, 5; ranged:valid_max = 5;
        int period; period:units = "seconds";
        data: both = -1, -2, -3, 4; nan = NaNf, Infinityf, -Infinityf, 55.1; whole = 1, -9, 3, 4; unwritten = 1, _, _, _;
        unwritten_too = 9.969209968386869e36, 0, 1, 2; wrapped = -2; wrapped_fill = -1; wide = 2194; narrow = 3;
        ranged = 9; period = 60;"#;
    for kind in ["classic", "netCDF-4"] {
        let stored = store_with("", kind, &cdl.replace("nan", "odd"));
        assert_eq!(stored.has("both", "float64", json!([null, null, null, 4.0]))["attrs"], json!({}));
        stored.has("odd", "float32", json!([null, "inf", "-inf", 55.1]));
        stored.has("whole", "int16", json!([1, null, 3, 4]));
        stored.has("unwritten", "float32", json!([1.0, null, null, null]));
        stored.has("unwritten_too", "float64", json!([null, null, 1.0, 2.0]));
        assert_eq!(stored.has("wrapped", "float64", json!([655.34]))["attrs"], json!({}));
        stored.has("wrapped_fill", "uint16", json!([null]));
        stored.has("wide", "float64", json!([21.94]));
        stored.has("narrow", "float32", json!([2.5]));
        assert_eq!(stored.has("ranged", "int32", json!([9]))["attrs"], json!({"valid_range": [0, 5], "valid_max": 5}));
        assert_eq!(stored.has("period", "int32", json!([60]))["attrs"], json!({"units": "seconds"}));
        assert_eq!(stored.warnings, "[]");
    }
}

/// The spellings of units are tested beside the rules, in `crates/decode`.
#[test]
fn times_become_timestamps() {
    let cases = [
        ("seconds since 1992-10-8 15:15:42.5 -6:00", "0", json!("1992-10-08T21:15:42.5")),
        ("days since 1950-01-01", "999999", json!(null)),
        ("days since 1961-01-01", "-2147483647", json!(null)),
        ("Days Since 1600-01-01T00:00:00Z", "255670", json!("2300-01-01T00:00:00")),
    ];
    let declare = |(n, (units, ..)): (usize, &(&str, &str, Value))| {
        format!(r#"double t{n}; t{n}:units = "{units}"; t{n}:_FillValue = 999999.; t{n}:calendar = "Gregorian";"#)
    };
    let declarations: String = cases.iter().enumerate().map(declare).collect();
    let data: String = cases.iter().enumerate().map(|(n, (_, value, _))| format!("t{n} = {value};")).collect();
    let stored = store(&format!("variables: {declarations} data: {data}"));
    for (n, (.., time)) in cases.iter().enumerate() {
        assert_eq!(stored.has(&format!("t{n}"), "timestamp", json!([time]))["attrs"], json!({}));
    }
    assert!(stored.warnings.contains("1 of t2's values") && !stored.warnings.contains("t1"), "{}", stored.warnings);
}

#[test]
fn bounds_take_their_units_and_other_calendars_stay_numbers() {
    let stored = store(
        r#"dimensions: two = 2; variables:
        int time; time:units = "days since 2000-01-01"; time:bounds = "edges"; int edges(two);
        int model; model:units = "days since 2000-01-01"; model:calendar = "noleap";
        int months; months:units = "months since 2000-01-01"; int vague; vague:units = "days since the flood";
        int half; half:units = "days since 2000-01-01 12:30.5";
        data: time = 1; edges = 0, 2; half = 2; model = 59; months = 1; vague = 40;"#,
    );
    stored.has("edges", "timestamp", json!(["2000-01-01T00:00:00", "2000-01-03T00:00:00"]));
    let kept = json!({"units": "days since 2000-01-01", "calendar": "noleap"});
    assert_eq!(stored.has("model", "int32", json!([59]))["attrs"], kept);
    stored.has("months", "int32", json!([1]));
    stored.has("vague", "int32", json!([40]));
    stored.has("half", "int32", json!([2]));
    assert_eq!(stored.warnings.matches("time_not_decoded").count(), 4);
}

#[test]
fn decoding_can_be_switched_off() {
    let cdl = r#"dimensions: n = 2; variables: short t(n); t:units = "days since 2000-01-01"; t:_FillValue = -1s;
        t:scale_factor = 2.; data: t = 1, -1;"#;
    store_with("decode: {times: false}", "classic", cdl).has("t", "float64", json!([2.0, null]));
    let raw = store_with("decode: {times: false, mask_and_scale: false}", "classic", cdl);
    assert_eq!(raw.has("t", "int16", json!([1, -1]))["attrs"]["_FillValue"], -1);
}

#[test]
fn characters_are_joined_and_trimmed() {
    let cdl = r#"dimensions: prof = 2; level = 2; eight = 8; variables:
        char platform(prof, eight); platform:_FillValue = " "; char plain(prof, eight);
        float temp(prof, level); char qc(prof, level); qc:_FillValue = " ";
        data: platform = "1901584 ", "        "; plain = "a b ", ""; qc = "1 ", "41";"#;
    for kind in ["classic", "netCDF-4"] {
        let stored = store_with("", kind, cdl);
        assert_eq!(stored.has("platform", "utf8", json!(["1901584", null]))["dims"], json!(["prof"]));
        stored.has("plain", "utf8", json!(["a b ", null]));
        assert_eq!(stored.has("qc", "utf8", json!(["1", null, "4", "1"]))["shape"], json!([2, 2]));
    }
}

#[test]
fn text_has_the_encoding_that_the_recipe_names() {
    let cdl = r#"dimensions: n = 4; variables: char name(n); :place = "Troms\370"; data: name = "caf\351";"#;
    let replaced = store_with("", "classic", cdl);
    replaced.has("name", "utf8", json!(["caf\u{fffd}"]));
    assert_eq!(replaced.warnings.matches("read.decode.text_encoding").count(), 2);
    let decoded = store_with("decode: {text_encoding: latin-1}", "classic", cdl);
    decoded.has("name", "utf8", json!(["café"]));
    assert_eq!(decoded.row["attrs"]["place"], "Tromsø");
}

#[test]
fn groups_strings_and_user_types_are_flattened() {
    let stored = store(
        r#"types: compound pair { int id; double value; }; ubyte enum sky { clear = 0, cloudy = 2 };
            opaque(4) blob; int(*) ragged;
        dimensions: n = 2; none = UNLIMITED;
        variables: string names(n); pair pairs(n); sky weather(n); blob secret; ragged lists(n); int square(n, n);
            int nothing(none); uint64 big; :source_file = "theirs"; string :tags = "a", "b"; :huge = 18446744073709551615ULL;
        data: names = "é", "b"; pairs = {1, 0.5}, {2, 1.5}; weather = cloudy, clear; square = 1, 2, 3, 4;
            big = 18446744073709551615ULL;
        group: inner { dimensions: m = 1; variables: int x(n, m); :note = "deep"; data: x = 5, 6; }"#,
    );
    stored.has("names", "utf8", json!(["é", "b"]));
    stored.has("pairs/id", "int32", json!([1, 2]));
    stored.has("pairs/value", "float64", json!([0.5, 1.5]));
    let labels = json!({"flag_values": [0, 2], "flag_meanings": "clear cloudy"});
    assert_eq!(stored.has("weather", "uint8", json!([2, 0]))["attrs"], labels);
    assert_eq!(stored.has("square", "int32", json!([1, 2, 3, 4]))["dims"], json!(["n", "n_2"]));
    assert_eq!(stored.has("nothing", "int32", json!([]))["shape"], json!([0]));
    stored.has("big", "uint64", json!([u64::MAX]));
    assert_eq!(stored.has("inner/x", "int32", json!([5, 6]))["dims"], json!(["n", "inner/m"]));
    let attributes = json!({
        "source_file": "a.nc", "source_file_original": "theirs", "tags": ["a", "b"], "huge": u64::MAX, "inner/note": "deep",
    });
    assert_eq!(stored.row["attrs"], attributes);
    assert!(["secret is left out", "lists is left out"].iter().all(|text| stored.warnings.contains(text)));
}

#[test]
fn a_file_with_nothing_to_store_fails() {
    let site = Site::new(INGEST);
    site.netcdf("in/a.nc", "netCDF-4", "types: opaque(4) blob; variables: blob secret;");
    site.run().exits(3).lists(&["in/a.nc unsupported"]).says("secret");
}

#[test]
fn gzipped_netcdf_is_read() {
    let site = Site::new(INGEST);
    site.profile("in/a.nc", 1);
    site.netcdf("in/b.nc", "netCDF-4", "variables: double TEMP; data: TEMP = 2;");
    Outcome::of(std::process::Command::new("gzip").args(site.files("in"))).exits(0);
    let whole = site.read("in/b.nc.gz");
    site.write("in/cut.nc.gz", &whole[..whole.len() - 9]);
    site.run().exits(3).lists(&["in/a.nc.gz added", "in/b.nc.gz added", "in/cut.nc.gz truncated"]);
    assert_eq!(site.contents(), holding([("a.nc.gz", 1), ("b.nc.gz", 2)]));
}
