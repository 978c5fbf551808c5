//! Parses where things are, and how to reach them.

use ndkeep_decode::secrets::{self, HEADER_PREFIX};

use super::fields::{Fields, some_text};
use super::keys;
use super::yaml::Located;
use crate::error::{Error, Result};
use crate::query::expression::TextCondition;
use crate::sources::{Index, Named, Pattern, Root, check_web_option};
use crate::storage::{Medium, StorageOptions, is_uri, only_sources_on_the_web};

/// Takes the path or URI of one file as a user wrote it, starting from `folder`.
pub fn named_file(text: &str, folder: &Root) -> Result<Named> {
    if is_uri(text)
        && text.split('/').nth(2).is_some_and(|authority| authority.contains(':') && authority.contains('@'))
    {
        return Err(
            Error::usage("a URI must not hold credentials").hint("put them in `storage_options` or the environment")
        );
    }
    if text.starts_with("~/") {
        return Err(Error::usage("only a shell expands ~").hint("write {{ env.HOME }}"));
    }
    Named::typed(&some_text(text)?, folder)
}

/// Turns a path or URI as a user wrote it into an absolute one, starting from `folder`.
pub fn location(text: &str, folder: &Root) -> Result<String> {
    let named = named_file(text, folder)?;
    if named.has_query() {
        return Err(Error::usage("only the URL of a single file can have a query")
            .hint("put a token in `headers`, list signed URLs in `files_from`, or write %3F for a ? in a name"));
    }
    Ok(named.location)
}

/// As [`location`], for a table. Its URI is parsed as a URL, which would silently drop a part of some.
pub fn table_location(text: &str, folder: &Root) -> Result<String> {
    let location = location(text, folder)?;
    match Medium::of(&location) {
        Medium::Disk => return Ok(location),
        Medium::Web => return Err(only_sources_on_the_web()),
        Medium::ObjectStore => {}
    }
    if let Some(end) = location.find(['#', '?']) {
        let message =
            format!("a table's URI ends at `{}`, so this one would mean {}", &location[end..=end], &location[..end]);
        return Err(Error::usage(message).hint("write %23 for # and %3F for ?, or name that shorter place"));
    }
    if location.contains(char::is_control) || location.ends_with(' ') {
        return Err(Error::usage("a table's URI cannot hold a control character, or end in a blank").hint("remove it"));
    }
    Ok(location)
}

/// The `storage_options` under a map. Each entry of `headers` becomes an option of its own.
pub(super) fn storage_options(fields: &Fields) -> Located<Option<StorageOptions>> {
    let Some(map) = fields.map("storage_options", None)? else { return Ok(None) };
    let headers = map.map("headers", None)?.map_or(&[][..], |headers| headers.entries);
    let others = map.entries.iter().filter(|entry| entry.key != "headers").map(|entry| (entry.key.clone(), entry));
    let mut options = StorageOptions::new();
    for (name, entry) in headers.iter().map(|entry| (format!("{HEADER_PREFIX}{}", entry.key), entry)).chain(others) {
        let value = map.parse(&entry.node, &entry.key, |text| check_web_option(&name, text).map(|()| text.into()))?;
        options.insert(name, value);
    }
    secrets::register(&options);
    Ok(Some(options))
}

/// The `index` of a step, whose `files` these are.
pub(super) fn index(step: &Fields, files: &[Pattern], folder: &Root) -> Located<Option<Index>> {
    let Some(fields) = step.map("index", Some(keys::INDEX))? else { return Ok(None) };
    if let Some(list) = step.node("files_from") {
        let error = Error::usage("a step takes its files from `index` or from `files_from`, and not from both");
        return Err((list.at, error.hint("give each a step of its own")));
    }
    // An empty condition would quietly mean the whole archive.
    if let Some(empty) = fields.entries.iter().find(|entry| entry.key == "where" && fields.node("where").is_none()) {
        return Err((empty.at, Error::usage("`where` is empty").hint("give it a condition, or leave the key out")));
    }
    let column = |text: &str| some_text(text.trim());
    Ok(Some(Index {
        document: fields
            .get("uri", |text| named_file(text, folder))?
            .ok_or_else(|| fields.missing("uri", "index.csv"))?,
        path_column: fields.get("path", column)?.ok_or_else(|| fields.missing("path", "file"))?,
        version_column: fields.get("version", column)?,
        condition: fields.sql("where", |text| TextCondition::parse(text).map(drop))?,
        narrowed_to: files.to_vec(),
    }))
}
