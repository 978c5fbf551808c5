//! What goes wrong with one file, while the run goes on.

use serde::{Deserialize, Serialize};

use crate::extract::slabs::Split;
use crate::warning::Warning;

/// Why a file has failed. `docs/running.md` lists each with its remedy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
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
    FixFailed,
    Unexpected,
    Unwritable,
    InTheWay,
}

impl FailureKind {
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
            Self::FixFailed => "correct the fix, or keep it from this file with `when`",
            Self::Unexpected => "mend the file with a fix, leave it out with `exclude`, or change `read.expect`",
            Self::Unwritable => "export it in the other format, or without that variable",
            Self::InTheWay => "export to another folder",
        }
    }
}

/// Says why one file is not stored, and what to do about it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    pub hint: String,
    /// For a file that is too large, the `read.split` that its hint names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suggested_split: Option<Split>,
}

impl Failure {
    /// A failure with the usual hint for its kind, and without any credential that the message had.
    pub fn new(kind: FailureKind, message: impl ToString) -> Self {
        let message = crate::secrets::redact(message.to_string());
        Self { kind, message, hint: kind.usual_hint().into(), suggested_split: None }
    }

    /// Replaces the usual hint with one that knows more.
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: hint.into(), ..self }
    }

    /// What a warning becomes under `read.strict`.
    pub fn strict(warning: &Warning) -> Self {
        Self::new(FailureKind::Strict, &warning.message)
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::new(FailureKind::Unreadable, format!("it cannot be read: {error}"))
    }
}
