//! Types and names that differ between files.

use super::support::*;

fn site_with(table: &str, batch: usize) -> Site {
    Site::new(&format!("table: {{uri: t.lance, {table}}}\nsteps: [ingest: {{files: 'in/*', commit_every: {batch}}}]"))
}

fn scalar(site: &Site, name: &str, (kind, value): (&str, &str)) {
    site.netcdf(format!("in/{name}.nc"), "netCDF-4", &format!("variables: {kind} x; data: x = {value};"));
}

fn column_types(site: &Site) -> Vec<Value> {
    site.info()["variables"].as_array().unwrap().iter().map(|variable| variable["type"].clone()).collect()
}

/// Which type each rule chooses is tested beside the `Fitter`. These are the cases that cast or read stored values.
#[test]
fn each_rule_keeps_every_value() {
    const FAILS: &[&str] = &[];
    for (rule, old, new, types) in [
        ("exact", ("double", "1.5"), ("float", "2.5"), FAILS),
        ("safe", ("double", "1.5"), ("float", "2.5"), &["float64"]),
        ("safe", ("short", "1"), ("int", "2"), &["int16"]),
        ("widen", ("short", "1"), ("int", "70000"), &["int32"]),
        ("widen", ("float", "1.5"), ("double", "0.1"), &["float64"]),
        ("widen", ("int", "16777217"), ("float", "2.5"), &["float64"]),
        ("widen", ("ubyte", "200"), ("byte", "-1"), &["int16"]),
        ("widen", ("int64", "3"), ("double", "2.5"), &["float64"]),
        ("widen", ("int64", "9007199254740993"), ("double", "2.5"), FAILS),
        ("rescue", ("int", "1"), ("string", "\"a\""), &["int32", "utf8"]),
        ("rescue", ("int64", "9007199254740993"), ("double", "2.5"), &["int64", "float64"]),
    ] {
        // The second file meets the first in the table, and then in the same batch.
        for batch in [1, 2] {
            let site = site_with(&format!("casting: {rule}"), batch);
            scalar(&site, "a", old);
            scalar(&site, "b", new);
            let (outcome, case) = (site.run(), format!("{rule} {old:?} {new:?}"));
            let stored = site.scan(&[]).into_iter().map(|row| row["variables"]["x"]["values"][0].to_string());
            let stored: Vec<String> = stored.map(|text| text.trim_end_matches(".0").into()).collect();
            if types.is_empty() {
                outcome.exits(3).lists(&["in/a.nc added", "in/b.nc type_conflict"]);
                assert_eq!(stored, [old.1], "{case}");
            } else {
                assert_eq!(outcome.exits(0).stdout.contains("sibling"), types.len() > 1, "{case}");
                assert_eq!(stored, [old.1, new.1], "{case}");
                assert_eq!(column_types(&site), types, "{case}");
            }
        }
    }
}

#[test]
fn a_second_widening_minds_the_values_from_before_the_first() {
    for batch in [1, 2, 3] {
        let site = site_with("casting: widen", batch);
        scalar(&site, "a", ("int", "-5"));
        scalar(&site, "b", ("int64", "1099511627776"));
        scalar(&site, "c", ("uint64", "9223372036854775809ULL"));
        site.run().exits(3).lists(&["in/a.nc added", "in/b.nc added", "in/c.nc type_conflict"]);
        assert_eq!(site.scan(&[])[0]["variables"]["x"]["values"], json!([-5]));
    }
}

#[test]
fn widening_keeps_old_versions_deleted_rows_and_fragments_without_the_column() {
    let site = site_with("casting: widen", 2);
    scalar(&site, "a", ("short", "1"));
    scalar(&site, "b", ("short", "2"));
    site.netcdf("in/c.nc", "classic", "variables: int y; data: y = 3;");
    site.run().exits(0);
    site.on_table("delete", &["--filter", "x.values[1] = 1"]).exits(0);
    site.remove("in/a.nc");
    scalar(&site, "d", ("double", "0.1"));
    site.run().exits(0);
    site.verify();
    assert_eq!(site.names(&["--prune", "x.values > 0"]), ["b.nc", "d.nc"]);
    assert_eq!(site.names(&["--filter", "x IS NULL"]), ["c.nc"]);
    assert_eq!(site.scan(&["--version", "1"])[0]["variables"]["x"]["values"], json!([1]));
}

#[test]
fn a_filter_on_a_name_with_siblings_warns_and_pruning_sees_them() {
    let site = site_with("casting: rescue", 9);
    scalar(&site, "a", ("int64", "9007199254740993"));
    scalar(&site, "b", ("double", "2.5"));
    site.run().exits(0);
    site.on_table("scan", &["--filter", "x.values[1] < 3"]).exits(0).says("does not see the values in `x%:float64`");
    assert_eq!(site.names(&["--filter", "`x%:float64`.values[1] < 3"]), ["b.nc"]);
    assert_eq!(site.names(&["--prune", "x.values < 3"]), ["b.nc"]);
}

#[test]
fn an_attribute_never_fails_a_file() {
    let site = site_with("casting: exact", 1);
    let cases =
        [("", json!(null)), ("1", json!(1)), ("1.5", json!(1.5)), ("\"a\"", json!("a")), ("1, 2", json!([1, 2]))];
    for (number, (typed, _)) in cases.iter().enumerate() {
        let attributes = if typed.is_empty() { String::new() } else { format!("x:flag = {typed}; :flag = {typed};") };
        site.netcdf(format!("in/{number}.nc"), "classic", &format!("variables: int x; {attributes} data: x = 1;"));
    }
    site.run().exits(0);
    for compacted in [false, true] {
        let rows = site.scan(&[]);
        assert_eq!(rows.len(), cases.len());
        for (row, (_, value)) in rows.iter().zip(&cases) {
            assert_eq!((&row["attrs"]["flag"], &row["variables"]["x"]["attrs"]["flag"]), (value, value), "{compacted}");
        }
        site.recipe("steps: [compact]");
        site.run().exits(0);
    }
}

#[test]
fn names_that_lance_reserves_are_stored_and_found_under_their_real_names() {
    let names = ["a.b", "a%2Eb", "t`ick", "_rowid", "__stats__source", "__global_attrs__", "TEMP", "temp", "é x"];
    let renames: Vec<String> = names.iter().enumerate().map(|(n, name)| format!("v{n}: '{name}'")).collect();
    let site = Site::new(&format!("read: {{rename: {{{}}}}}\n{INGEST}", renames.join(", ")));
    let each = |line: fn(usize) -> String| (0..names.len()).map(line).collect::<String>();
    let (declarations, data) = (each(|n| format!("int v{n}; v{n}:a.b = 1;")), each(|n| format!("v{n} = {n};")));
    site.netcdf("in/a.nc", "classic", &format!("variables: {declarations} data: {data}"));
    site.run().exits(0);
    site.verify();
    for (number, name) in names.iter().enumerate() {
        let quoted = format!("`{}`", name.replace('`', "``"));
        let filter = format!("{quoted}.values[1] = {number} AND {quoted}.attrs.`a.b` = 1");
        let rows =
            site.scan(&["--project", name, "--filter", &filter, "--prune", &format!("{quoted}.values = {number}")]);
        assert_eq!(rows[0]["variables"][name]["values"], json!([number]), "{name}");
    }
}

#[test]
fn a_file_that_would_pass_max_fields_is_too_large() {
    let site = site_with("max_fields: 20", 9);
    site.profile("in/a.nc", 1);
    site.typed_profile("in/b.nc", "double", 2, "DOXY");
    site.profile("in/c.nc", 3);
    site.run().exits(3).lists(&["in/a.nc added", "in/b.nc too_large", "in/c.nc added"]).says("table.max_fields");
    assert_eq!(column_types(&site), ["float64"]);
}

#[test]
fn points_keep_their_type_unless_the_chosen_datasets_differ() {
    let site = site_with("casting: rescue", 9);
    scalar(&site, "a", ("float", "-1.5"));
    scalar(&site, "b", ("string", "\"-x\""));
    site.run().exits(0);
    let csv = |arguments: &[&str]| site.on_table("scan", &[&["--format", "csv"], arguments].concat());
    assert_eq!(csv(&[]).stdout, "source_file,x\na.nc,-1.5\nb.nc,'-x\n");
    csv(&["--where", "x < '10'"]).exits(2).says("siblings");
    assert_eq!(csv(&["--where", "x < 0", "--filter", "x IS NOT NULL"]).stdout, "source_file,x\na.nc,-1.5\n");
}

#[test]
fn the_summary_of_a_run_mentions_a_widened_column() {
    let site = site_with("casting: widen", 9);
    scalar(&site, "a", ("float", "1"));
    site.run().exits(0);
    scalar(&site, "b", ("double", "0.1"));
    site.ndkeep(&["run", "recipe.yaml"]).exits(0).says("x goes from float32 to float64");
}
