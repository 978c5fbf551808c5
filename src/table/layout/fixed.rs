//! What a row records of its fixes. Its JSON is part of the table's format: see `docs/table.md`.

use serde::{Deserialize, Serialize};

/// The fixes that a row has got, and what a later run needs to know about those that it has not.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fixed {
    /// In the order in which they were applied.
    pub applied: Vec<AppliedFix>,
    /// The digests of conditions that its file does not meet, of those that cannot be judged from the row.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missed: Vec<String>,
}

/// One fix that a row has got.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AppliedFix {
    pub name: String,
    pub why: Option<String>,
    /// A digest of its `when`, which the file has met.
    pub condition: String,
    /// A digest of what it does.
    pub action: String,
    pub reach: Reach,
}

/// What a fix may have changed, and the row therefore no longer tells of its file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reach {
    /// Whether that is anything about any variable.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub all_variables: bool,
    /// The variables whose values it may have changed or made.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
    /// Each a variable and its attribute.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attributes: Vec<(String, String)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub global_attributes: Vec<String>,
}

impl Fixed {
    /// What users see as `source.fixes`: each name and reason, as JSON.
    pub fn shown(&self) -> Option<String> {
        let shown = self.applied.iter().map(AppliedFix::shown);
        (!self.applied.is_empty()).then(|| serde_json::Value::from_iter(shown).to_string())
    }
}

impl AppliedFix {
    /// What users see of it: its name and reason.
    pub fn shown(&self) -> serde_json::Value {
        serde_json::json!({"name": self.name, "why": self.why})
    }
}

/// As in "kelvin: Logger 7 reported kelvin.", on one line.
impl std::fmt::Display for AppliedFix {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.why {
            Some(why) => write!(f, "{}: {}", self.name, why.split_whitespace().collect::<Vec<_>>().join(" ")),
            None => f.write_str(&self.name),
        }
    }
}
