//! Files that are too large for one row.

use super::support::*;

fn grid(site: &Site, kind: &str, steps: usize) {
    let values: Vec<String> = (0..2 * steps).map(|value| value.to_string()).collect();
    let cdl = format!(
        "dimensions: time = UNLIMITED; x = 2; variables: int x(x); short v(time, x); data: x = 8, 9; v = {};",
        values.join(", ")
    );
    site.netcdf("in/a.nc", kind, &cdl);
}

#[test]
fn each_row_has_one_slab_and_the_whole_of_the_rest() {
    for kind in ["classic", "netCDF-4"] {
        let site = Site::new(&format!("read: {{split: {{time: 2, absent: 1}}}}\n{SYNC}"));
        grid(&site, kind, 5);
        site.run().exits(0).lists(&["in/a.nc added"]);
        let row = |row: &Value| {
            json!([row["attrs"]["split_offset_time"], row["variables"]["v"]["values"], row["variables"]["x"]["values"]])
        };
        let expected = json!([[0, [0, 1, 2, 3], [8, 9]], [2, [4, 5, 6, 7], [8, 9]], [4, [8, 9], [8, 9]]]);
        assert_eq!(Value::from_iter(site.scan(&[]).iter().map(row)), expected);
        site.on_table("scan", &["--format", "csv", "--project", "v"]).says("a.nc,4,1,9\n");
    }
}

#[test]
fn points_that_every_row_repeats_count_once_for_each_file() {
    let site = Site::new("read: {key: '{{ file.path }}', split: {time: 1, x: 1}}\nsteps: [sync: {files: '*/a.nc'}]");
    grid(&site, "classic", 3);
    site.netcdf("other/a.nc", "classic", "dimensions: time = 2; x = 1; variables: int x(x), v(time); data: x = 7;");
    site.run().exits(0);
    let points = |filter| site.on_table("scan", &["--format=csv", "--project=x", "--filter", filter]).exits(0).stdout;
    for filter in ["true", "__global_attrs__.split_offset_time = 1"] {
        assert_eq!(points(filter), "source_file,x_index,x\na.nc,0,8\na.nc,1,9\na.nc,0,7\n");
    }
}

#[test]
fn the_rows_of_a_file_are_replaced_and_deleted_together() {
    let site = Site::new("read: {split: {time: 1, x: 1}}\nsteps: [sync: {files: 'in/*', commit_every: 1}]");
    for steps in [3, 2] {
        grid(&site, "classic", steps);
        site.run().exits(0);
        assert_eq!(site.names(&[]).len(), 2 * steps);
    }
    site.on_table("verify", &["--recipe", "recipe.yaml"]).exits(0);
    site.on_table("delete", &["--filter", "v.values[1] = 3"]).exits(0);
    assert_eq!((site.versions(), site.names(&[]).len()), (vec![1, 2, 3], 0));
}

#[test]
fn a_file_past_the_limit_gets_a_hint_that_works() {
    let site = Site::new(&format!("read: {{max_dataset_size: 200B}}\n{INGEST}"));
    grid(&site, "classic", 100);
    let report = site.run().exits(3).lists(&["in/a.nc too_large"]).json();
    let hint = report["steps"][0]["files"][0]["error"]["hint"].as_str().unwrap();
    let split = hint.split('`').nth(1).unwrap().strip_prefix("read.").unwrap();
    site.recipe(&format!("read: {{max_dataset_size: 200B, {split}}}\n{INGEST}"));
    site.run().exits(0).lists(&["in/a.nc added"]);
}

#[test]
fn a_file_that_fails_in_a_late_slab_leaves_no_rows() {
    let site = Site::new(&format!("read: {{split: {{depth: 1}}}}\n{INGEST}"));
    site.plugin("tests/fixtures/faulty.c", &[]);
    site.write("in/a", "fault:late");
    site.write("in/b", "fault:none");
    site.run().exits(3).lists(&["in/a corrupt", "in/b added"]);
    assert_eq!(site.names(&[]), ["b"; 4]);
}

#[test]
fn a_dimension_that_no_file_has_gives_a_warning() {
    let site = Site::new(&format!("read: {{split: {{depth: 1, tiem: 1}}}}\n{INGEST}"));
    site.profile("in/a", 1);
    site.ndkeep(&["plan", "recipe.yaml", "--read"]).exits(0).says("dimension tiem").omits("dimension depth");
    site.run().exits(0).says("dimension tiem").omits("dimension depth");
    // The files of earlier days had it.
    site.netcdf("in/b", "classic", "variables: int v; data: v = 1;");
    site.run().exits(0).omits("dimension depth");
    site.recipe(&format!("read: {{split: {{tiem: 1}}, max_dataset_size: 10B}}\n{INGEST}"));
    site.profile("in/c", 1);
    site.run().exits(3).says("it has no dimension tiem");
}
