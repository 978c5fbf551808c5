//! A temporary folder with files, a recipe and a table.

mod moorings;
mod outcome;
mod paused;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

pub use moorings::{KELVIN, with_fixes};
pub use outcome::Outcome;
pub use paused::{is_running, wait_until};
pub use serde_json::{Value, json};

pub const TABLE: &str = "t.lance";
pub const RUN: [&str; 3] = ["run", "recipe.yaml", "--json"];
pub const INGEST: &str = "steps: [ingest: {files: 'in/*'}]";
pub const SYNC: &str = "steps: [sync: {files: 'in/*'}]";
pub const DAY: Duration = Duration::from_secs(86_400);

pub struct Site(tempfile::TempDir);

pub fn project_path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

/// What `contents` should give.
pub fn holding<const N: usize>(pairs: [(&str, i64); N]) -> BTreeMap<String, i64> {
    pairs.map(|(name, value)| (name.into(), value)).into()
}

/// The same numbers on every run.
pub fn seeded(cases: u32) -> proptest::test_runner::TestRunner {
    use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
    let config = Config { cases, failure_persistence: None, max_shrink_iters: 20, ..Config::default() };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha))
}

impl Site {
    pub fn new(recipe: &str) -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        fs::create_dir(site.path("in")).unwrap();
        site.recipe(recipe);
        site
    }

    /// A site whose table holds these profiles from `in/`.
    pub fn loaded<const N: usize>(recipe: &str, profiles: [(&str, i64); N]) -> Self {
        let site = Self::new(recipe);
        profiles.iter().for_each(|(name, mark)| site.profile(&format!("in/{name}"), *mark));
        site.run().exits(0);
        site
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(relative)
    }

    pub fn recipe(&self, text: &str) {
        self.recipe_at("recipe.yaml", text);
    }

    /// Adds the version, and the table unless the text has one.
    pub fn recipe_at(&self, path: &str, text: &str) {
        let table = if text.contains("table:") { String::new() } else { format!("table: {{uri: {TABLE}}}\n") };
        let recipe = format!("version: 1\n{table}{text}\n");
        self.write(path, recipe.replace("table: {", &format!("table: {{{}", super::TABLE_KEYS)));
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let before = fs::metadata(&path).and_then(|old| old.modified()).ok();
        fs::write(&path, content).unwrap();
        // A file system's clock is coarse, and a test can write a file twice within one tick.
        if let Some(before) = before.filter(|before| *before >= fs::metadata(&path).unwrap().modified().unwrap()) {
            fs::File::open(&path).unwrap().set_modified(before + Duration::from_millis(1)).unwrap();
        }
    }

    pub fn read(&self, path: &str) -> Vec<u8> {
        fs::read(self.path(path)).unwrap()
    }

    pub fn text(&self, path: &str) -> String {
        String::from_utf8(self.read(path)).unwrap()
    }

    pub fn remove(&self, path: &str) {
        let path = self.path(path);
        if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }.unwrap();
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::create_dir_all(self.path(to).parent().unwrap()).unwrap();
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    pub fn copy(&self, from: &str, to: &str) {
        Outcome::of(Command::new("cp").arg("-r").args([self.path(from), self.path(to)])).exits(0);
    }

    pub fn flip(&self, path: &Path, bit: usize) {
        let mut bytes = fs::read(path).unwrap();
        bytes[bit / 8] ^= 1 << (bit % 8);
        self.write(path, bytes);
    }

    pub fn set_age(&self, path: impl AsRef<Path>, age: Duration) {
        fs::File::open(self.path(path)).unwrap().set_modified(SystemTime::now() - age).unwrap();
    }

    /// The files under a folder, sorted.
    pub fn files(&self, folder: &str) -> Vec<PathBuf> {
        let entries = walkdir::WalkDir::new(self.path(folder)).sort_by_file_name().into_iter().flatten();
        entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
    }

    /// Makes a NetCDF file of one of ncgen's kinds.
    pub fn netcdf(&self, path: impl AsRef<Path>, kind: &str, cdl: &str) {
        let folder = tempfile::tempdir().unwrap();
        let (source, made) = (folder.path().join("x.cdl"), folder.path().join("x.nc"));
        fs::write(&source, format!("netcdf x {{\n{cdl}\n}}")).unwrap();
        Outcome::of(Command::new("ncgen").args(["-k", kind, "-o"]).args([&made, &source])).exits(0);
        self.write(path, fs::read(made).unwrap());
    }

    /// A profile that is known by its first temperature.
    pub fn profile(&self, path: &str, mark: i64) {
        self.typed_profile(path, "double", mark, "");
    }

    /// `extra` names one more variable, which holds the mark too.
    pub fn typed_profile(&self, path: &str, kind: &str, mark: i64, extra: &str) {
        let more = |text: String| if extra.is_empty() { String::new() } else { text };
        let (declaration, data) = (more(format!("int {extra};")), more(format!("{extra} = {mark};")));
        let cdl = format!(
            r#"dimensions: depth = 2; variables: {kind} TEMP(depth); TEMP:units = "degC"; {declaration}
            data: TEMP = {mark}, 4; {data}"#
        );
        self.netcdf(path, "classic", &cdl);
    }

    /// Compiles a C plugin into `plugins/`.
    pub fn plugin(&self, source: &str, flags: &[&str]) {
        fs::create_dir_all(self.path("plugins")).unwrap();
        let mut compiler = Command::new("cc");
        compiler
            .args(["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-I"])
            .arg(project_path("plugins/api/include"));
        Outcome::of(compiler.args(flags).arg(project_path(source)).arg("-o").arg(self.path("plugins/test.so")))
            .exits(0);
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ndkeep"));
        command.args(arguments).current_dir(self.path("")).stdin(Stdio::null());
        command.env_remove("NDKEEP_PLUGIN_PATH").env_remove("NDKEEP_LOG");
        if self.path("plugins").exists() {
            command.env("NDKEEP_PLUGIN_PATH", self.path("plugins"));
        }
        command
    }

    pub fn ndkeep(&self, arguments: &[&str]) -> Outcome {
        Outcome::of(&mut self.command(arguments))
    }

    /// A command that takes the table first.
    pub fn on_table(&self, command: &str, arguments: &[&str]) -> Outcome {
        self.ndkeep(&[&[command, TABLE], arguments].concat())
    }

    pub fn run(&self) -> Outcome {
        self.run_with(&[])
    }

    pub fn run_with(&self, arguments: &[&str]) -> Outcome {
        self.ndkeep(&[&RUN, arguments].concat())
    }

    /// Runs the recipe as one who is bound by permissions, even as root.
    pub fn run_unprivileged(&self) -> Outcome {
        use std::os::unix::process::CommandExt;
        let drop_overrides = || {
            #[cfg(target_os = "linux")]
            for capability in [1, 2] {
                // SAFETY: takes no pointer. It fails for a user who lacks CAP_DAC_OVERRIDE anyway.
                unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability) };
            }
            Ok(())
        };
        // SAFETY: the closure makes system calls only.
        unsafe { Outcome::of(self.command(&RUN).pre_exec(drop_overrides)) }
    }

    /// Runs the recipe, and insists that it ends with this exit code and makes no version.
    #[track_caller]
    pub fn run_idle(&self, code: i32) -> Outcome {
        let outcome = self.run().exits(code);
        assert_eq!(outcome.json()["version_before"], outcome.json()["version_after"], "{outcome:?}");
        outcome
    }

    pub fn scan(&self, arguments: &[&str]) -> Vec<Value> {
        let outcome = self.on_table("scan", &[&["--format", "jsonl"], arguments].concat()).exits(0);
        outcome.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The `source_file` of each row that a scan gives.
    pub fn names(&self, arguments: &[&str]) -> Vec<String> {
        let rows = self.scan(&[&["--project", ""], arguments].concat());
        rows.iter().map(|row| row["attrs"]["source_file"].as_str().unwrap().into()).collect()
    }

    /// Each profile's mark. A file that is there twice, or a value in another's column, fails the test.
    #[track_caller]
    pub fn contents(&self) -> BTreeMap<String, i64> {
        self.contents_of(&[])
    }

    /// The same for a scan with these arguments.
    #[track_caller]
    pub fn contents_of(&self, arguments: &[&str]) -> BTreeMap<String, i64> {
        let mut contents = BTreeMap::new();
        for row in self.scan(arguments) {
            let first = |variable: &Value| variable["values"][0].as_f64().unwrap() as i64;
            let mark = first(&row["variables"]["TEMP"]);
            assert!(row["variables"].as_object().unwrap().values().all(|variable| first(variable) == mark), "{row}");
            assert!(contents.insert(row["attrs"]["source_file"].as_str().unwrap().into(), mark).is_none(), "{row}");
        }
        contents
    }

    pub fn info(&self) -> Value {
        self.on_table("info", &["--json"]).exits(0).json()
    }

    /// What the manifest alone tells.
    pub fn info_brief(&self) -> Value {
        self.on_table("info", &["--brief"]).exits(0).json()
    }

    pub fn history(&self) -> Vec<Value> {
        self.on_table("history", &["--json"]).exits(0).json().as_array().unwrap().clone()
    }

    pub fn versions(&self) -> Vec<u64> {
        self.history().iter().map(|entry| entry["version"].as_u64().unwrap()).collect()
    }

    #[track_caller]
    pub fn verify(&self) {
        self.on_table("verify", &[]).exits(0);
    }
}
