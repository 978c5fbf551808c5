//! What a commit records about itself, in the properties of its Lance transaction.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

const NOTE_KEY: &str = "ndkeep";

/// What `history` says about a version.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Note {
    /// A step's kind, a command, or the name of another writer's Lance operation. It is only ever shown.
    pub action: String,
    pub run_id: Option<String>,
    pub recipe: Option<String>,
    pub step: Option<String>,
    pub counts: BTreeMap<String, u64>,
}

impl Note {
    /// A note that only names the action.
    pub fn of(action: &str) -> Self {
        Self { action: action.into(), ..Self::default() }
    }

    /// A copy that has these counts, and no others.
    pub fn with_counts<const N: usize>(&self, counts: [(&str, usize); N]) -> Self {
        Self { counts: counts.map(|(name, count)| (name.into(), count as u64)).into(), ..self.clone() }
    }

    /// The note as the properties of a transaction.
    pub(in crate::table) fn to_properties(&self) -> HashMap<String, String> {
        HashMap::from([(NOTE_KEY.into(), serde_json::to_string(self).expect("plain data"))])
    }

    /// The note in a transaction's properties, unless another writer has made it.
    pub(in crate::table) fn from_properties(properties: &HashMap<String, String>) -> Option<Self> {
        serde_json::from_str(properties.get(NOTE_KEY)?).ok()
    }
}

/// As in "sync: 2 added, 1 removed".
impl std::fmt::Display for Note {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.action)?;
        let mut separator = ": ";
        for (name, count) in self.counts.iter().filter(|(_, count)| **count > 0) {
            match name.as_str() {
                // A restore records which version it has brought back.
                "version" => write!(f, "{separator}version {count}")?,
                _ => write!(f, "{separator}{count} {}", name.replace('_', " "))?,
            }
            separator = ", ";
        }
        Ok(())
    }
}
