//! What ends a command. What only fails one file is a [`Failure`](ndkeep_decode::failure::Failure).

use datafusion::error::DataFusionError;
use ndkeep_decode::formats::PluginError;
use ndkeep_decode::spelling::nearest;
use serde::{Deserialize, Serialize};

/// A result whose error ends the command, unless another is named.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Which way a command has failed. Each has an exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// The recipe or the command line is wrong, and nothing was touched.
    Usage,
    Stopped,
    Interrupted,
    /// Whoever read our output has gone.
    OutputClosed,
}

/// Says why a command cannot go on, and what to do about it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub hint: Option<String>,
    /// The line of a recipe or a query that is at fault, and a mark under it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub excerpt: Option<String>,
}

impl Error {
    /// An error without any credential that the message had.
    pub fn new(kind: ErrorKind, message: impl ToString) -> Self {
        Self { kind, message: ndkeep_decode::secrets::redact(message.to_string()), hint: None, excerpt: None }
    }

    /// The recipe or the command line is wrong, and nothing was touched.
    pub fn usage(message: impl ToString) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    /// The work cannot go on.
    pub fn stopped(message: impl ToString) -> Self {
        Self::new(ErrorKind::Stopped, message)
    }

    /// Adds the remedy.
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Suggests the known name that is nearest to a wrong one, if any is near.
    pub fn suggest<'a>(self, wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        match nearest(wrong, known) {
            Some(name) => self.hint(format!("did you mean `{name}`?")),
            None => self,
        }
    }

    /// Adds the line that is at fault, with its number and a mark under the column. Both count from 1.
    pub fn excerpt(self, typed: &str, line: usize, column: usize) -> Self {
        const CONTEXT: usize = 100;
        let skipped = column.saturating_sub(CONTEXT);
        let shown: String =
            typed.chars().skip(skipped).take(2 * CONTEXT).map(|c| if c.is_control() { ' ' } else { c }).collect();
        let margin = " ".repeat(line.to_string().len());
        let caret = " ".repeat(column - skipped);
        Self {
            excerpt: Some(ndkeep_decode::secrets::redact(format!(" {line} | {shown}\n {margin} |{caret}^"))),
            ..self
        }
    }

    /// Puts in front of the message what it is about, such as a file or a step.
    pub fn context(self, context: impl std::fmt::Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        // An error of ours comes back like this from the reading of tiles.
        let error = match error.downcast::<Self>() {
            Ok(ours) => return ours,
            Err(other) => other,
        };
        let closed = error.kind() == std::io::ErrorKind::BrokenPipe;
        Self::new(if closed { ErrorKind::OutputClosed } else { ErrorKind::Stopped }, error)
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        match error {
            arrow::error::ArrowError::IoError(_, error) => error.into(),
            error => Self::stopped(crate::storage::without_code_places(&error.to_string())),
        }
    }
}

impl From<DataFusionError> for Error {
    /// Gives back an error of ours that has passed through the engine. Any other keeps only its first cause.
    fn from(error: DataFusionError) -> Self {
        match error.find_root() {
            DataFusionError::External(cause) if cause.is::<Self>() => {
                cause.downcast_ref::<Self>().expect("ours").clone()
            }
            cause => Self::stopped(cause.message()),
        }
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        std::io::Error::from(error).into()
    }
}

impl From<PluginError> for Error {
    fn from(error: PluginError) -> Self {
        Self::usage(error.message).hint(error.hint)
    }
}
