//! Why a plugin cannot read a file.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[non_exhaustive]
pub enum ErrorKind {
    Unreadable = 1,
    Truncated,
    Corrupt,
    Unsupported,
    TooLarge,
    Crashed,
}

#[derive(Clone, Debug)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub fn corrupt(message: impl ToString) -> Self {
        Self::new(ErrorKind::Corrupt, message)
    }

    pub fn unsupported(message: impl ToString) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub fn truncated(size: u64, expected: u64) -> Self {
        Self::new(ErrorKind::Truncated, format!("the file has {size} bytes, and its header says {expected}"))
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        let kind = match error.kind() {
            std::io::ErrorKind::UnexpectedEof => ErrorKind::Truncated,
            std::io::ErrorKind::InvalidData | std::io::ErrorKind::InvalidInput => ErrorKind::Corrupt,
            _ => ErrorKind::Unreadable,
        };
        Self::new(kind, error)
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
