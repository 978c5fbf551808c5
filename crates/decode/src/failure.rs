//! What goes wrong with one file, while the run goes on.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    Unreadable,
    UnknownFormat,
    Truncated,
    Corrupt,
    Unsupported,
    Crashed,
    TimedOut,
    TooLarge,
    TypeConflict,
    MissingVariable,
    DuplicateKey,
    Changed,
    Template,
    Strict,
}

impl FailureKind {
    pub fn name(self) -> String {
        serde_json::to_value(self).ok().and_then(|name| name.as_str().map(String::from)).unwrap_or_default()
    }

    fn usual_hint(self) -> &'static str {
        match self {
            Self::Unreadable => "check that the file exists and that this user may read it",
            Self::UnknownFormat => "fetch the file again, leave it out with `exclude`, or add a plugin for its format",
            Self::Truncated => "fetch the file again; `min_age` waits for files that are still arriving",
            Self::Corrupt => "fetch the file again, or leave it out with `exclude`",
            Self::Unsupported => "convert the file, or leave it out with `exclude`",
            Self::Crashed => "the file is probably damaged: fetch it again, or leave it out with `exclude`",
            Self::TimedOut => "raise `read.timeout`, or leave the file out with `exclude`",
            Self::TooLarge => "divide the file, or leave it out with `exclude`",
            Self::TypeConflict => "set `table.casting: rescue`, or use `read.drop` or `read.rename` on the variable",
            Self::MissingVariable => "correct `read.require` or `read.variables`, or leave the file out with `exclude`",
            Self::DuplicateKey => "remove all but one, or tell them apart with `read.key` or `read.rank`",
            Self::Changed => "list the file in a `correct` or `sync` step to replace the dataset",
            Self::Template => "make the template fit this file's name, or leave the file out with `exclude`",
            Self::Strict => "mend the cause, or turn `read.strict` off to store the file with a warning",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    pub hint: String,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl ToString) -> Self {
        Self { kind, message: crate::secrets::redact(message.to_string()), hint: kind.usual_hint().into() }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: hint.into(), ..self }
    }

    pub fn strict(warning: &Warning) -> Self {
        Self::new(FailureKind::Strict, &warning.message)
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::new(FailureKind::Unreadable, format!("it cannot be read: {error}"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warning {
    pub kind: String,
    pub message: String,
}

impl Warning {
    pub fn new(kind: &str, message: impl Into<String>) -> Self {
        Self { kind: kind.into(), message: message.into() }
    }

    /// Whether it says that a file has something which its rows lack.
    pub fn tells_of_loss(&self) -> bool {
        matches!(self.kind.as_str(), "left_out" | "text_encoding" | "time_out_of_range")
    }
}
