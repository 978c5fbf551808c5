//! `scan` and `info`.

use std::process::Stdio;

use super::support::*;

const STATIONS: [(&str, f64, f64, usize, &str); 6] = [
    ("A1", 52.5, 4.0, 50, "06-01"),
    ("A2", 53.0, 4.5, 80, "06-02"),
    ("A3", 60.0, 2.0, 120, "06-03"),
    ("B1", 54.0, 3.0, 60, "07-01"),
    ("B2", 55.1, 3.5, 70, "07-02"),
    ("B3", 57.0, 5.0, 90, "07-03"),
];

fn cruises(table: &str) -> Site {
    let site =
        Site::new(&format!("table: {{uri: t.lance, {table}}}\nsteps: [ingest: {{files: 'in/*', commit_every: 4}}]"));
    for (station, latitude, longitude, levels, day) in STATIONS {
        let temperatures: Vec<String> = (0..levels).map(|level| (15.0 - level as f64 / 10.0).to_string()).collect();
        let cdl = format!(
            r#"dimensions: depth = {levels}; variables: double TEMP(depth); TEMP:units = "degree_Celsius";
            float LATITUDE; double LONGITUDE; int TIME; TIME:units = "days since 2026-{day}"; short LEVELS;
            :station = "{station}"; :cruise = "cruise-{}";
            data: TEMP = {}; LATITUDE = {latitude}; LONGITUDE = {longitude}; TIME = 0; LEVELS = {levels};"#,
            &station[..1],
            temperatures.join(", ")
        );
        site.netcdf(format!("in/{station}"), "classic", &cdl);
    }
    site.run().exits(0);
    site
}

#[test]
fn filters_and_pruning_choose_the_right_stations() {
    let (site, all) = (cruises("stats: true"), "A1 A2 A3 B1 B2 B3");
    for (option, text, stations) in [
        ("--filter", "__global_attrs__.cruise = 'cruise-B'", "B1 B2 B3"),
        ("--filter", "TEMP.attrs.units = 'degree_Celsius'", all),
        ("--filter", "__global_attrs__.station IN ('A1', 'B3') OR __global_attrs__.station LIKE 'A3%'", "A1 A3 B3"),
        ("--filter", "LATITUDE.values[1] > 55", "A3 B2 B3"),
        ("--filter", "LATITUDE.values[1] = 55.1", "B2"),
        ("--filter", "LEVELS.values[1] > 89.5", "A3 B3"),
        ("--filter", "LEVELS.values[1] < 100000", all),
        ("--filter", "TIME.values[1] >= TIMESTAMP '2026-07-01'", "B1 B2 B3"),
        ("--filter", "TIME.values[1] < '2026-06-02'", "A1"),
        ("--filter", "TIME.values[1] BETWEEN '1600-01-01' AND '2300-01-01'", all),
        ("--filter", "'2300-01-01' < array_max(TIME.values) OR TIME.values[1] IN ('1600-01-01')", ""),
        ("--filter", "array_has_any(LATITUDE.values, [55.1, -55.1])", "B2"),
        ("--filter", "array_has_all(LATITUDE.values, [55.1])", "B2"),
        ("--filter", "array_has_any(LATITUDE.values, [1, 55.1])", "B2"),
        ("--filter", "LATITUDE.values = [55.1]", "B2"),
        ("--filter", "TEMP.dim_sizes[1] > 80", "A3 B3"),
        ("--filter", "array_max(TEMP.values) > 14", all),
        ("--filter", "array_min(TEMP.values) < 5", "A3"),
        ("--filter", "array_has(TEMP.values, 15.0)", all),
        ("--filter", "array_has(LATITUDE.values, 55.1)", "B2"),
        ("--filter", "TEMP.dim_names[1] = 'depth'", all),
        ("--filter", "TEMP IS NOT NULL", all),
        ("--filter", "NOT (TEMP IS NOT NULL)", ""),
        ("--prune", "LATITUDE.values > 55", "A3 B2 B3"),
        ("--prune", "LATITUDE.values BETWEEN 52 AND 54 AND LONGITUDE.values BETWEEN 3 AND 5", "A1 A2 B1"),
        ("--prune", "LATITUDE.values IN (55.1, 60) OR 6 > TEMP.values", "A3 B2"),
        ("--prune", "TIME.values >= TIMESTAMP '2026-07-02'", "B2 B3"),
        ("--prune", "LEVELS.values >= 89.5", "A3 B3"),
        ("--limit", "5", "A1 A2 A3 B1 B2"),
        ("--batch-size", "1", all),
        ("--batch-size-bytes", "1KiB", all),
    ] {
        assert_eq!(site.names(&[option, text]).join(" "), stations, "{text}");
    }
}

#[test]
fn a_query_that_would_mislead_is_an_error() {
    let site = cruises("stats: true");
    for (option, text, said) in [
        ("--filter", "temp IS NULL", "did you mean `TEMP`?"),
        ("--filter", "__global_attrs__.Station = 'A1'", "did you mean `station`?"),
        ("--filter", "station = 'A1'", "__global_attrs__.station"),
        ("--filter", "\"TEMP\" IS NULL", "backticks"),
        ("--filter", "TEMP > 3", "TEMP.values[1]"),
        ("--filter", "TEMP.values > 3", "a list of Float64"),
        ("--filter", "TEMP.values[ 0 ] > 3", "counts from 1"),
        ("--filter", "LEVELS.values[1]", "true or false"),
        ("--filter", "TEMP IS NULL; DROP", "follows the end"),
        ("--filter", "attrs.station = $STATION", "`$STATION` is not a value"),
        ("--filter", "attrs.station IN ('A1', ?)", "`?` is not a value"),
        ("--filter", "attrs.station = N'A1'", "is not a value"),
        ("--prune", "TEMP.values <> 3", "the stats cannot decide"),
        ("--prune", "TEMP.values > 'warm'", "another kind"),
        ("--prune", "Temp.values > 3", "did you mean `TEMP`?"),
        ("--project", "TEMP.attrs", "only whole variables"),
        ("--project", "TEMP,LATITUD", "did you mean `LATITUDE`?"),
        ("--version", "9", "does not exist"),
        ("--where", "TEMP > 3", "--format csv"),
    ] {
        assert_eq!(site.on_table("scan", &[option, text]).exits(2).says(said).stdout, "");
    }
    site.on_table("scan", &["--filter", &"true AND ".repeat(9000)]).exits(2).says("more than 2000");
}

#[test]
fn a_projection_keeps_the_global_attributes() {
    let expected = json!({
        "attrs": {"station": "A1", "cruise": "cruise-A", "source_file": "A1"},
        "variables": {"TIME": {"dims": [], "shape": [], "attrs": {}, "values": ["2026-06-01T00:00:00"]}},
    });
    assert_eq!(cruises("compression: lz4").scan(&["--project", "TIME", "--limit", "1"]), [expected]);
}

#[test]
fn without_stats_pruning_keeps_everything_and_says_so() {
    let outcome =
        cruises("stats: false").on_table("scan", &["--prune", "LATITUDE.values > 99"]).exits(0).says("no stats");
    assert_eq!(outcome.stdout.lines().count(), 6);
}

#[test]
fn the_arrow_stream_has_none_of_our_columns() {
    let output =
        cruises("compression: none").command(&["scan", TABLE, "--format", "arrow", "--project", "TEMP"]).output();
    let stream = arrow::ipc::reader::StreamReader::try_new(std::io::Cursor::new(output.unwrap().stdout), None).unwrap();
    let names: Vec<String> = stream.schema().fields().iter().map(|field| field.name().clone()).collect();
    assert_eq!(names, ["TEMP", "__global_attrs__"]);
    assert_eq!(stream.map(|batch| batch.unwrap().num_rows()).sum::<usize>(), 6);
}

#[test]
fn a_closed_pipe_ends_a_scan_quietly() {
    let site = cruises("stats: true");
    for format in ["table", "jsonl", "csv", "arrow"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let outcome = Outcome::of(site.command(&["scan", TABLE, "--format", format]).stdout(Stdio::from(writer)));
        assert_eq!(outcome.exits(0).stderr, "", "{format}");
    }
}

#[test]
fn info_gives_types_ranges_and_the_extent() {
    let site = cruises("stats: true");
    let info = site.info();
    assert_eq!((&info["datasets"], &info["fragments"]), (&json!(6), &json!(2)));
    let longitude = json!({
        "name": "LONGITUDE", "type": "float64", "units": [], "unit_counts": {}, "min": 2.0, "max": 5.0, "datasets": 6,
    });
    assert_eq!(info["variables"][2], longitude);
    site.on_table("info", &[]).exits(0).says("2026-06-01T00:00:00 to 2026-07-03T00:00:00").says("degree_Celsius");
    site.ndkeep(&["info", "nowhere"]).exits(1).says("there is no table");
}
