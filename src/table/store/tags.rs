//! The names of versions.
//!
//! They are Lance's tag files, which we read and write ourselves: Lance does not sync one, does not notice damage
//! to one, and needs the newest manifest to list them.

use std::collections::{BTreeMap, HashSet};

use chrono::Utc;
use lance::dataset::refs::{TagContents, check_valid_tag};

use super::Store;
use crate::error::{Error, Result};
use crate::runtime::block_on;

const TAGS: &str = "_refs/tags";
/// Repeats the version, with the time at which we set it. A tag that another writer moves gets another time.
const COPY_KEY: &str = "ndkeep:version";

/// Checks that a text can be a tag.
pub fn tag_name(text: &str) -> Result<String> {
    if text.chars().all(|character| character.is_ascii_digit()) {
        return Err(
            Error::usage(format!("the tag `{text}` would pass for a version number")).hint("add a letter, as in v1")
        );
    }
    if text.len() > 200 || !text.is_ascii() || check_valid_tag(text).is_err() {
        let hint = "use up to 200 ASCII letters, digits, `-`, `_` and single dots between them";
        return Err(Error::usage(format!("`{text}` cannot be a tag")).hint(hint));
    }
    Ok(text.into())
}

/// What a tag's file says.
pub enum Tag {
    Version(u64),
    /// pylance has set it on this branch, whose versions have numbers of their own.
    OnBranch(String),
    Damaged,
}

impl Tag {
    fn parse(bytes: &[u8]) -> Self {
        let Ok(contents) = serde_json::from_slice::<TagContents>(bytes) else { return Self::Damaged };
        let copy = contents.metadata.get(COPY_KEY).and_then(|copy| copy.split_once(' '));
        let updated = contents.updated_at.map(|time| time.to_rfc3339());
        if copy
            .is_some_and(|(version, time)| Some(time) == updated.as_deref() && version.parse() != Ok(contents.version))
        {
            return Self::Damaged;
        }
        match contents.branch.filter(|branch| branch != "main") {
            Some(branch) => Self::OnBranch(branch),
            None => Self::Version(contents.version),
        }
    }

    /// The version of the table itself that the tag names.
    pub fn version(self, name: &str) -> Result<u64> {
        match self {
            Self::Version(version) => Ok(version),
            Self::OnBranch(branch) => Err(Error::usage(format!("the tag {name} is on the branch {branch}"))
                .hint("ndkeep knows only the main branch; use pylance for this tag, or choose another")),
            Self::Damaged => Err(damaged_tag(name)),
        }
    }
}

/// The error for a tag whose file cannot be trusted.
pub fn damaged_tag(name: &str) -> Error {
    Error::stopped(format!("the file of the tag {name} is damaged"))
        .hint(format!("`ndkeep tag TABLE {name} --version N --move` sets it again, and --remove removes it"))
}

/// The path of a tag's file within the table.
pub fn file_of(name: &str) -> String {
    format!("{TAGS}/{name}.json")
}

impl Store {
    /// Reads one tag, or gives `None` if there is none of this name.
    pub(in crate::table) fn read_tag(&self, name: &str) -> Result<Option<Tag>> {
        Ok(block_on(self.fetch(&self.path(&file_of(name))))?.map(|bytes| Tag::parse(&bytes)))
    }

    /// Reads every tag, also damaged ones and those of branches.
    pub(in crate::table) fn all_tags(&self) -> Result<BTreeMap<String, Tag>> {
        use futures::{StreamExt, TryStreamExt};
        let files = self.list_children(TAGS)?;
        let named = files.iter().filter_map(|file| Some((file.location.filename()?.strip_suffix(".json")?, file)));
        let reads = futures::stream::iter(named).map(|(name, file)| async move {
            Ok::<_, Error>(self.fetch(&file.location).await?.map(|bytes| (name.to_owned(), Tag::parse(&bytes))))
        });
        let tags: Vec<_> = block_on(reads.buffered(16).try_collect())?;
        Ok(tags.into_iter().flatten().collect())
    }

    /// The tags of the table itself, without those of branches.
    pub fn tags(&self) -> Result<BTreeMap<String, u64>> {
        let own = self.all_tags()?.into_iter().filter(|(_, tag)| !matches!(tag, Tag::OnBranch(_)));
        own.map(|(name, tag)| tag.version(&name).map(|version| (name, version))).collect()
    }

    /// The versions that a tag keeps from being freed.
    pub(in crate::table) fn tagged_versions(&self) -> Result<HashSet<u64>> {
        Ok(self.tags()?.into_values().collect())
    }

    /// The version that a number or a tag stands for.
    pub fn version_named(&self, reference: &str) -> Result<u64> {
        if let Ok(version) = reference.parse() {
            return Ok(version);
        }
        let tag = if check_valid_tag(reference).is_ok() { self.read_tag(reference)? } else { None };
        tag.ok_or_else(|| self.unknown_tag(reference))?.version(reference)
    }

    /// The error for a tag that is not there, with the nearest that is.
    pub(in crate::table) fn unknown_tag(&self, name: &str) -> Error {
        if self.manifests().is_ok_and(|manifests| manifests.is_empty()) {
            return self.no_table();
        }
        let error =
            Error::usage(format!("the table has no tag `{name}`")).hint("`ndkeep history` lists the versions and tags");
        error.suggest(name, self.tags().unwrap_or_default().keys().map(String::as_str))
    }
}

/// What the file of a tag holds that is set on this version now.
pub fn file_content(version: u64, manifest_bytes: u64) -> Vec<u8> {
    let now = Utc::now();
    let contents = TagContents {
        branch: None,
        version,
        created_at: Some(now),
        updated_at: Some(now),
        manifest_size: manifest_bytes as usize,
        metadata: [(COPY_KEY.into(), format!("{version} {}", now.to_rfc3339()))].into(),
    };
    serde_json::to_vec_pretty(&contents).expect("plain data")
}
