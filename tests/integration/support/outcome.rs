//! How a command ended.

use std::process::{Command, Output};

use serde_json::Value;

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self { code: output.status.code(), stdout, stderr }
    }
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn omits(self, text: &str) -> Self {
        assert!(
            !self.stdout.contains(text) && !self.stderr.contains(text),
            "{text:?} in\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// Each listed file of a report as its path and its outcome or failure kind, after checking that the counts add up.
    #[track_caller]
    pub fn files(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for step in self.json()["steps"].as_array().unwrap() {
            let number = |value: &Value| value.as_u64().unwrap();
            let (counts, files) = (&step["counts"], step["files"].as_array().unwrap());
            let all: u64 = counts.as_object().unwrap().values().map(number).sum();
            assert_eq!(
                all + number(&step["not_reached"]),
                number(&step["matched"]) + number(&counts["removed"]),
                "{step}"
            );
            assert_eq!(all - number(&counts["unchanged"]), files.len() as u64, "{step}");
            for file in files {
                let outcome = file["error"]["kind"].as_str().or(file["outcome"].as_str()).unwrap();
                lines.push(format!("{} {outcome}", file["path"].as_str().unwrap()));
            }
        }
        lines
    }

    /// The kinds of a report's warnings: those of the run, and then of each step and its files.
    #[track_caller]
    pub fn warnings(&self) -> Vec<String> {
        let report = self.json();
        let steps = report["steps"].as_array().unwrap().iter();
        let owners = steps.flat_map(|step| [step].into_iter().chain(step["files"].as_array().unwrap()));
        let warnings = [&report].into_iter().chain(owners).flat_map(|owner| owner["warnings"].as_array().unwrap());
        warnings.map(|warning| warning["kind"].as_str().unwrap().into()).collect()
    }

    #[track_caller]
    pub fn run_id(&self) -> String {
        self.json()["run_id"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn lists(self, expected: &[&str]) -> Self {
        assert_eq!(self.files(), expected, "\n{}\n{}", self.stdout, self.stderr);
        self
    }
}
