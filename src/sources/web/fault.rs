//! What can go wrong with a request, in words for the user and sorted by what to do next.

use std::time::Duration;

use ndkeep_decode::failure::{Failure, FailureKind};
use reqwest::StatusCode;

use crate::error::Error;
use crate::sources::Unavailable;

pub const LOGIN_HINT: &str = "check the address, and the credentials in `headers` or ~/.netrc";
const LATER_HINT: &str = "run again later; what was committed stays";

/// Why a request has brought nothing of use.
#[derive(Clone)]
pub struct Fault {
    pub kind: FaultKind,
    pub message: String,
    pub hint: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FaultKind {
    /// The server says that it has no such thing.
    Missing,
    /// Asking again would give the same.
    Lasting,
    /// Asking again may help, after the pause that the server wants, if it has named one.
    Passing(Option<Duration>),
    /// The reply was cut short, but the next one can go on from there.
    Resumable,
}

impl Fault {
    pub fn lasting(message: impl ToString, hint: &str) -> Self {
        Self { kind: FaultKind::Lasting, message: message.to_string(), hint: hint.into() }
    }

    pub fn passing(message: impl ToString) -> Self {
        Self { kind: FaultKind::Passing(None), ..Self::lasting(message, LATER_HINT) }
    }

    /// The reply's body is left out, since a server may repeat the credentials in it.
    pub fn of_status(status: StatusCode, retry_after: Option<Duration>) -> Self {
        let (kind, hint) = match status.as_u16() {
            404 | 410 => (FaultKind::Missing, "check the address; an index may be ahead of its files, or behind"),
            401 | 403 => (FaultKind::Lasting, LOGIN_HINT),
            407 => (FaultKind::Lasting, "check the user and the password in the proxy variables"),
            429 => (FaultKind::Passing(retry_after), "lower `connections`, or run again later"),
            501 | 505 => (FaultKind::Lasting, "check the address"),
            408 | 500.. => (FaultKind::Passing(retry_after), LATER_HINT),
            _ => (FaultKind::Lasting, "check the address"),
        };
        Self { kind, message: format!("the server answers {status}"), hint: hint.into() }
    }

    /// Of a request that has got no reply, or only a part of one.
    pub fn of_connection(error: reqwest::Error) -> Self {
        let is_connecting = error.is_connect();
        let cause = Self::cause_of(error);
        match is_connecting {
            // The TLS library hands its errors on as text.
            true if cause.contains("certificate") => Self::lasting(
                format!("the server is not trusted: {cause}"),
                "check the address; SSL_CERT_FILE names a file with the certificates to trust",
            ),
            true => Self {
                hint: "check the address, the network and the proxy variables".into(),
                ..Self::passing(format!("the server cannot be reached: {cause}"))
            },
            false => Self::passing(format!("the reply was cut short: {cause}")),
        }
    }

    /// What is at the bottom of one of the library's errors.
    pub fn cause_of(error: reqwest::Error) -> String {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        causes.last().expect("at least itself").to_string()
    }

    /// The error that stops a run. It starts with what could not be done.
    pub fn stopping(self, what: impl std::fmt::Display) -> Error {
        Error::stopped(format!("{what}: {}", self.message)).hint(self.hint)
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::new(FailureKind::Unreadable, format!("it cannot be fetched: {}", fault.message)).hint(fault.hint)
    }
}

impl From<Fault> for Unavailable {
    fn from(fault: Fault) -> Self {
        if fault.kind == FaultKind::Missing { Self::Missing(fault.into()) } else { Self::Failed(fault.into()) }
    }
}
