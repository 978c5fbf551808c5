//! `scan --format csv`.

use super::support::*;

fn csv(arguments: &[&str]) -> Outcome {
    let site = Site::new(INGEST);
    let cdl = r#"dimensions: prof = 2; level = 2; other = 1;
        variables: float TEMP(prof, level); short PRES(level, prof); char QC(prof, level); string NOTE(prof); int x(other);
            int TIME; TIME:units = "hours since 2026-01-01";
        data: TEMP = 1.1, 2, _, -4; PRES = 10, 30, 20, 40; QC = "14", "11"; NOTE = "=1+1", "a,\"b\""; TIME = 1; x = 0;"#;
    site.netcdf("in/a.nc", "netCDF-4", cdl);
    site.netcdf("in/b.nc", "classic", "dimensions: level = 1; variables: float TEMP(level); data: TEMP = 9;");
    site.run().exits(0);
    site.on_table("scan", &[&["--format", "csv"], arguments].concat())
}

#[test]
fn variables_are_broadcast_by_dimension_name_and_text_stays_text() {
    let expected = r#"source_file,prof,level,TEMP,PRES,NOTE,TIME
a.nc,0,0,1.1,10,'=1+1,2026-01-01T01:00:00
a.nc,0,1,2.0,20,'=1+1,2026-01-01T01:00:00
a.nc,1,0,,30,"a,""b""",2026-01-01T01:00:00
a.nc,1,1,-4.0,40,"a,""b""",2026-01-01T01:00:00
b.nc,,0,9.0,,,
"#;
    assert_eq!(csv(&["--project", "TEMP,PRES,NOTE,TIME"]).exits(0).stdout, expected);
}

#[test]
fn where_chooses_points_also_by_variables_that_are_not_shown() {
    let chosen = csv(&["--project", "TEMP", "--where", "QC = '1' AND PRES < 35.5 AND (TEMP = 1.1 OR prof = 1)"]);
    assert_eq!(chosen.exits(0).stdout, "source_file,prof,level,TEMP\na.nc,0,0,1.1\na.nc,1,0,\n");
    csv(&["--project", "TEMP", "--where", "pres < 1"]).exits(2).says("did you mean `PRES`?");
}

#[test]
fn dimensions_that_do_not_nest_are_refused() {
    assert_eq!(csv(&["--project", "TEMP,x"]).exits(2).says("TEMP(prof, level) and x(other)").stdout, "");
}
