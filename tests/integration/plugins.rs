//! Loading plugins as libraries.

use crate::support::*;

#[test]
fn the_example_in_c_adds_a_format() {
    let site = Site::new(&format!("read: {{split: {{lat: 2}}}}\n{INGEST}"));
    site.write("in/S10W004.hgt", [1i16, 2, 3, 4, i16::MIN, 6, 7, 8, -9].map(i16::to_be_bytes).concat());
    site.write("in/N00E000.hgt", [0; 17]);
    site.run().exits(3).lists(&["in/N00E000.hgt unknown_format", "in/S10W004.hgt unknown_format"]);
    site.plugin("plugins/api/examples/hgt.c", &[]);
    site.rename("plugins", "mine");
    site.run_with(&["--plugin-dir", "mine"]).exits(3).lists(&["in/N00E000.hgt truncated", "in/S10W004.hgt added"]);
    let values =
        |name: &str| Value::from_iter(site.scan(&[]).iter().map(|row| row["variables"][name]["values"].clone()));
    assert_eq!(values("elevation"), json!([[1, 2, 3, 4, null, 6], [7, 8, -9]]));
    assert_eq!(values("lat"), json!([[-9.0, -9.5], [-10.0]]));
}

#[test]
fn a_library_wins_over_the_bundled_plugin_of_its_name() {
    let site = Site::new(&format!("read: {{format: netcdf}}\n{INGEST}"));
    site.plugin("tests/fixtures/faulty.c", &["-DNAME=\"netcdf\""]);
    let expected = json!([
        {"name": "netcdf", "library": site.path("plugins/test.so")},
        {"name": "hdf5", "library": null},
        {"name": "zarr", "library": null},
    ]);
    assert_eq!(site.ndkeep(&["plugins", "--json"]).exits(0).json(), expected);
    site.profile("in/a.nc", 7);
    site.run().exits(0);
    assert_eq!(site.contents(), holding([("a.nc", 0)]));
}

#[test]
fn a_library_that_is_no_plugin_of_ours_is_refused() {
    let site = Site::new(INGEST);
    site.profile("in/a.nc", 1);
    site.plugin("tests/fixtures/faulty.c", &["-DVERSION=99"]);
    site.run().exits(2).says("test.so: it has plugin interface version 99");
    site.plugin("tests/fixtures/faulty.c", &["-Dndkeep_plugin=other"]);
    site.run().exits(2).says("no function ndkeep_plugin");
    site.write("plugins/test.so", "text");
    site.run().exits(2).says("cannot be loaded");
    assert!(!site.path(TABLE).exists());
}

#[test]
fn the_format_goes_by_content_unless_it_is_named() {
    let site = Site::new(&format!("read: {{format: hdf5}}\n{INGEST}"));
    site.netcdf("in/a.zarr", "netCDF-4", "variables: int x; data: x = 1;");
    assert_eq!(site.ndkeep(&["inspect", "in/a.zarr", "--json"]).json()["format"], "netcdf");
    assert_eq!(site.ndkeep(&["inspect", "in/a.zarr", "--json", "--recipe", "recipe.yaml"]).json()["format"], "hdf5");
}
