//! What a user should know, although the work goes on.

use serde::{Deserialize, Serialize};

/// What a warning is about. Its name in snake case is in reports, and `docs/warnings.md` explains each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WarningKind {
    // About the content of a file.
    AttributeNotApplied,
    DimensionRenamed,
    DoubtfulFill,
    FixLacksName,
    JulianDates,
    LeftOut,
    Sibling,
    TextEncoding,
    TimeNotDecoded,
    TimeOutOfRange,
    Unexpected,

    // About what became of a file.
    FixedWithoutFile,
    LowerRank,
    NewerThanCorrection,
    ReplacesWritten,
    StillChanging,

    // About an export.
    NoEncoding,
    NotAsSource,
    NotChosen,

    // About a step.
    AllWaiting,
    CheckFailed,
    DanglingLink,
    FolderNotFile,
    LetterCase,
    LinkLoop,
    NoSuchFile,
    NotChecked,
    NotFixed,
    NotKnownGone,
    OptionsChanged,
    SplitUnused,
    Tag,
    TileShapeUnused,
    TilesWouldSave,
    UnitsDiffer,

    // About a run, or another command.
    Changed,
    Damaged,
    FixUnused,
    MixedUnits,
    NoStats,
    NotDone,
    NotUndone,
    OtherRoot,
    Report,
    ShadowedName,
    WillReturn,
}

/// A remark on a file, a step or a command.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warning {
    pub kind: WarningKind,
    pub message: String,
}

impl Warning {
    /// The message need not name the file or the step: the report does.
    pub fn new(kind: WarningKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// Whether it says that a file has something which its rows lack. Such a file stays off the done list.
    pub fn tells_of_loss(&self) -> bool {
        use WarningKind::*;
        matches!(self.kind, DoubtfulFill | LeftOut | TextEncoding | TimeOutOfRange)
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;

    #[test]
    fn the_manual_explains_every_kind_under_its_name_in_reports() {
        let manual = include_str!("../../../docs/warnings.md");
        for kind in WarningKind::VARIANTS {
            assert_eq!(serde_json::json!(kind), kind.to_string());
            assert!(manual.contains(&format!("| `{kind}` |")), "docs/warnings.md lacks {kind}");
        }
    }
}
