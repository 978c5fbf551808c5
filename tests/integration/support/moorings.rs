//! Small time series, for the tests of fixes.

use super::{Site, Value};

/// For `read.fixes`.
pub const KELVIN: &str = "{name: kelvin, why: Logger 7, when: \"TEMP.attrs.units = 'K'\", set: {TEMP: TEMP - 273}, \
                          attributes: {TEMP: {units: degC}}}";

/// A recipe with these fixes and steps.
pub fn with_fixes(fixes: &[&str], steps: &str) -> String {
    format!("read: {{fixes: [{}]}}\n{steps}", fixes.join(", "))
}

impl Site {
    /// Three days from 2024-03-01 on, whose temperatures rise by one from `first`.
    pub fn mooring(&self, path: &str, station: &str, units: &str, first: i64) {
        let cdl = format!(
            r#"dimensions: TIME = 3; variables: int TIME(TIME); TIME:units = "days since 2024-03-01";
            float TEMP(TIME); TEMP:units = "{units}"; byte QC(TIME); :station = "{station}";
            data: TIME = 0, 1, 2; TEMP = {first}, {}, {}; QC = 1, 1, 1;"#,
            first + 1,
            first + 2
        );
        self.netcdf(path, "classic", &cdl);
    }

    /// The rows that were read from the file with this name, in the order of their split offsets.
    pub fn rows_of(&self, name: &str) -> Vec<Value> {
        let mut rows = self.scan(&[]);
        rows.retain(|row| row["attrs"]["source_file"] == name);
        rows.sort_by_key(|row| row["attrs"]["split_offset_TIME"].as_u64());
        rows
    }

    /// A variable's values in all those rows.
    pub fn values_of(&self, name: &str, variable: &str) -> Value {
        let values = |row: Value| row["variables"][variable]["values"].as_array().cloned().unwrap_or_default();
        self.rows_of(name).into_iter().flat_map(values).collect()
    }

    /// The lines of a query's answer as CSV, without the titles.
    pub fn answer(&self, query: &str) -> Vec<String> {
        self.on_table("sql", &[query, "--format=csv"]).exits(0).stdout.lines().skip(1).map(String::from).collect()
    }

    /// Runs the recipe, and gives the paths that a worker was asked for too.
    pub fn run_watched(&self) -> (super::Outcome, Vec<String>) {
        let outcome = self.run_with(&["-v"]);
        let opened = regex::Regex::new(r"(\S+): (read by|looked into|digest taken|failed after)").unwrap();
        let paths = opened.captures_iter(&outcome.stderr).map(|found| found[1].to_string()).collect();
        (outcome, paths)
    }
}
