//! Globs, matched one path component at a time, as a shell does.

use std::sync::LazyLock;

use globset::{GlobBuilder, GlobMatcher};

use regex::Regex;

use super::web::address;
use super::{Named, Root};
use crate::error::{Error, Result};
use crate::storage::{Medium, split_uri};

/// A glob from a recipe, divided into the folder to start at and a part for each level below it.
#[derive(Clone)]
pub struct Pattern {
    /// The absolute folder or URI before the first wildcard.
    pub folder: String,
    pub parts: Vec<Part>,
    /// The whole URL, if it is that of one file and has a query.
    link: Option<String>,
}

/// One level of a pattern.
#[derive(Clone, Debug)]
pub enum Part {
    /// `**`
    AnyDepth,
    Name {
        text: String,
        glob: Option<Box<[GlobMatcher; 2]>>,
    },
}

fn has_wildcard(part: &str) -> bool {
    part.contains(['*', '?', '[', '{'])
}

impl Pattern {
    /// Parses a glob. A relative one starts from the root.
    pub fn new(text: &str, root: &Root) -> Result<Self> {
        if text.trim().is_empty() {
            return Err(Error::usage("the pattern is empty").hint("write a glob such as \"incoming/*.nc\""));
        }
        if text.contains('\\') {
            return Err(Error::usage(format!("`{text}` has a backslash"))
                .hint("separate folders with /; write [*] for a literal *"));
        }
        if let Some(url) = address::relative_with_query(text, root) {
            return Self::new(&url, root);
        }
        let is_url = Medium::of(text) == Medium::Web;
        if is_url && let Some(pattern) = Self::with_query(text)? {
            return Ok(pattern);
        }
        let all: Vec<&str> = text.trim_end_matches('/').split('/').collect();
        let first = all.iter().position(|part| has_wildcard(part)).unwrap_or(all.len() - 1);
        if all[first..].contains(&"..") {
            return Err(Error::usage(format!("`{text}` has `..` after a wildcard or at its end"))
                .hint("name the folder directly"));
        }
        if is_url && first < 3 {
            return Err(Error::usage(format!("`{text}` names no files on one server"))
                .hint("write it like https://data.example.org/sst/*.nc"));
        }
        let folder: String = all[..first].iter().map(|part| format!("{part}/")).collect();
        let folder = Named::typed(&folder, root)?.location;
        let mut parts: Vec<Part> = all[first..]
            .iter()
            .filter(|part| !matches!(**part, "" | "."))
            .map(|part| if is_url { Part::of_url(part) } else { Part::new(part) })
            .collect::<Result<_>>()?;
        parts.dedup_by(|left, right| matches!((left, right), (Part::AnyDepth, Part::AnyDepth)));
        if matches!(parts.last(), None | Some(Part::AnyDepth)) {
            parts.push(Part::new("*")?);
        }
        Ok(Self { folder, parts, link: None })
    }

    fn with_query(text: &str) -> Result<Option<Self>> {
        let Some(query) = address::query_start(text) else { return Ok(None) };
        let Named { location, link, .. } = address::parse(text)?;
        let path = split_uri(&text[..query]).1;
        match location.rsplit_once('/').filter(|_| !has_wildcard(path) && !split_uri(&location).1.is_empty()) {
            Some((folder, name)) => Ok(Some(Self { folder: folder.into(), parts: vec![Part::literal(name)], link })),
            None => Err(Error::usage("only the URL of a single file can have a query")
                .hint("put a token in `headers`, or list signed URLs in `files_from`")),
        }
    }

    /// A pattern for leaving files out. One without a slash applies to names in any folder.
    pub fn exclusion(text: &str, root: &Root) -> Result<Self> {
        let mut pattern = Self::new(text, root)?;
        if !text.contains('/') {
            pattern.folder.clear();
            pattern.parts.insert(0, Part::AnyDepth);
        }
        Ok(pattern)
    }

    /// The one name that a pattern without wildcards stands for.
    pub fn literal(&self) -> Option<&str> {
        if let [Part::Name { text, glob: None }] = self.parts.as_slice() { Some(text) } else { None }
    }

    /// The file that a pattern without wildcards stands for.
    pub(super) fn only_file(&self) -> Option<Named> {
        let location = format!("{}/{}", self.folder, self.literal()?);
        Some(Named { location, link: self.link.clone(), version: None })
    }

    /// Whether this is the pattern's folder, or one below it in which it may match something.
    pub(super) fn may_hold(&self, folder: &str) -> bool {
        let leads_there =
            |names: Vec<&str>| (1..self.parts.len()).any(|end| matches(&self.parts[..end], &names, false));
        folder == self.folder || self.components(folder).is_some_and(leads_there)
    }

    fn components<'a>(&self, location: &'a str) -> Option<Vec<&'a str>> {
        let rest = location.strip_prefix(self.folder.trim_end_matches('/'))?;
        (self.folder.is_empty() || rest.starts_with('/'))
            .then(|| rest.split('/').filter(|part| !part.is_empty()).collect())
    }

    /// Whether listing would find this absolute path or URI.
    pub fn covers(&self, location: &str) -> bool {
        self.components(location).is_some_and(|names| matches(&self.parts, &names, false))
    }

    /// Whether the pattern names this location or a folder above it, hidden or not.
    pub fn excludes(&self, location: &str) -> bool {
        self.components(location).is_some_and(|names| {
            // A bare name must not match a folder that merely holds the whole archive.
            let shortest = if self.folder.is_empty() { names.len() } else { 1 };
            (shortest..=names.len()).any(|length| matches(&self.parts, &names[..length], true))
        })
    }

    /// Whether the pattern names this folder, or whatever may be in it.
    pub fn excludes_folder(&self, location: &str) -> bool {
        // Only a pattern that takes any name at any depth takes this one.
        self.excludes(location) || self.excludes(&format!("{location}/\0any\0/\0name\0"))
    }
}

fn matches(parts: &[Part], names: &[&str], hidden: bool) -> bool {
    // Which numbers of names the parts so far can have used up.
    let mut reached: Vec<bool> = (0..=names.len()).map(|used| used == 0).collect();
    for part in parts {
        let before = reached.clone();
        reached[0] &= matches!(part, Part::AnyDepth);
        for (used, name) in names.iter().enumerate() {
            reached[used + 1] = match part {
                Part::AnyDepth => before[used + 1] || reached[used] && part.accepts(name, hidden),
                Part::Name { .. } => before[used] && part.accepts(name, hidden),
            };
        }
    }
    reached[names.len()]
}

impl Part {
    fn literal(name: &str) -> Self {
        Self::Name { text: name.into(), glob: None }
    }

    /// An escaped character is no wildcard.
    fn of_url(text: &str) -> Result<Self> {
        static ESCAPES: LazyLock<Regex> = LazyLock::new(|| Regex::new("(%[[:xdigit:]]{2})+").expect("valid"));
        let plain = |escapes: &regex::Captures| globset::escape(&address::unescape(&escapes[0]));
        if has_wildcard(text) {
            Self::new(&ESCAPES.replace_all(text, plain))
        } else {
            Ok(Self::literal(&address::unescape(text)))
        }
    }

    fn new(text: &str) -> Result<Self> {
        let build = |any_case| {
            let glob = GlobBuilder::new(text).literal_separator(true).case_insensitive(any_case).build();
            glob.map(|glob| glob.compile_matcher()).map_err(|error| {
                Error::usage(format!("`{text}` is not a valid glob: {}", error.kind()))
                    .hint("close each [ and { within one folder's name; write [[] for a literal [")
            })
        };
        Ok(match text {
            "**" => Self::AnyDepth,
            _ if text.contains("**") => {
                return Err(Error::usage(format!("`{text}` mixes ** with other characters"))
                    .hint("write \"**/*.nc\" to descend"));
            }
            _ if has_wildcard(text) => {
                Self::Name { text: text.into(), glob: Some(Box::new([build(false)?, build(true)?])) }
            }
            _ => Self::literal(text),
        })
    }

    /// Whether a name matches. Wildcards pass over names that start with a dot, unless `hidden`.
    pub fn accepts(&self, name: &str, hidden: bool) -> bool {
        let visible = hidden || !name.starts_with('.');
        match self {
            Self::AnyDepth => visible,
            Self::Name { text, glob } => {
                text == name
                    || (visible || text.starts_with('.')) && glob.as_ref().is_some_and(|glob| glob[0].is_match(name))
            }
        }
    }

    /// Whether a name would match if letter case did not count.
    pub fn differs_only_in_case(&self, name: &str) -> bool {
        let Self::Name { text, glob } = self else { return false };
        !name.starts_with('.') && glob.as_ref().map_or(text.eq_ignore_ascii_case(name), |glob| glob[1].is_match(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn root() -> Root {
        Root::new("/archive")
    }

    #[test]
    fn a_pattern_covers_what_a_shell_would_list() {
        for (text, location, is_covered) in [
            ("in/*.nc", "/archive/in/a.nc", true),
            ("in/*.nc", "/archive/in/x/a.nc", false),
            ("in/*.nc", "/archive/inner/a.nc", false),
            ("in/*.nc", "/archive/in/A.NC", false),
            ("in/*.nc", "/archive/in/.a.nc", false),
            ("in/.*.nc", "/archive/in/.a.nc", true),
            ("in/**/*.nc", "/archive/in/a.nc", true),
            ("in/**/*.nc", "/archive/in/x/y/a.nc", true),
            ("in/**/*.nc", "/archive/in/.git/a.nc", false),
            ("in/**", "/archive/in/x/a", true),
            ("{R,D}?.nc", "/archive/D1.nc", true),
            ("../other/./*", "/other/a", true),
            ("s3://bucket/in/*", "s3://bucket/in/a", true),
            ("s3://bucket/*", "s3://bucket2/a", false),
            ("HTTPS://Host:443/a%20b/%5B?%5D.nc", "https://host/a b/[1].nc", true),
            ("https://host/year=202?/month=*/a.nc", "https://host/year=2026/month=01/a.nc", true),
            ("https://host/a.nc?signature=x/*", "https://host/a.nc", true),
        ] {
            assert_eq!(Pattern::new(text, &root()).unwrap().covers(location), is_covered, "{text} on {location}");
        }
    }

    #[test]
    fn an_exclusion_takes_names_anywhere_and_folders_whole() {
        for (text, location, is_excluded) in [
            ("*_tmp.nc", "/archive/x/y/a_tmp.nc", true),
            ("*_tmp.nc", "/archive/.hidden/.a_tmp.nc", true),
            ("archive", "/archive/a.nc", false),
            ("in/old", "/archive/in/old/x/a.nc", true),
            ("in/old", "/archive/in/older/a.nc", false),
        ] {
            let exclusion = Pattern::exclusion(text, &root()).unwrap();
            assert_eq!(exclusion.excludes(location), is_excluded, "{text} on {location}");
        }
    }

    #[test]
    fn a_folder_is_excused_only_if_all_in_it_is_excluded() {
        let excuses = |text| Pattern::exclusion(text, &root()).unwrap().excludes_folder("/archive/locked");
        assert!(excuses("locked/**"));
        assert!(!excuses("locked/*.nc"));
    }

    #[test]
    fn a_slip_is_refused_with_a_remedy() {
        for text in [" ", r"in\*.nc", "*/../a", "in/**.nc", "in/[a.nc"] {
            assert!(Pattern::new(text, &root()).err().unwrap().hint.is_some(), "{text}");
        }
    }
}
