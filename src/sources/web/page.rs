//! The folder pages of Apache, nginx and Python.
//!
//! Each has a link for every entry. Apache and nginx put a time and a size after it, in a table or as plain text.

use std::sync::LazyLock;

use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};
use regex::Regex;
use url::Url;

use super::address;
use super::fault::Fault;
use super::folder::Entry;
use crate::sources::Fingerprint;

const HEADINGS: [&str; 2] = ["index of", "directory listing for"];
/// More of a heading, or of the text after a link, is not looked at.
const MAX_TEXT_BYTES: usize = 1024;

/// The links of a page that lead below its folder.
pub fn entries(text: &str, url: &Url) -> Result<Vec<Entry>, Fault> {
    let mut emitter = DefaultEmitter::default();
    // Without this, a link in a script would count.
    emitter.naively_switch_states(true);
    let mut page = Page::default();
    for Ok(token) in Tokenizer::new_with_emitter(text, emitter) {
        match token {
            Token::StartTag(tag) => page.open(&tag),
            Token::EndTag(tag) => page.close(&tag.name),
            Token::String(text) => page.add_text(&String::from_utf8_lossy(&text)),
            _ => {}
        }
    }
    if page.has_password_field || !page.is_listing {
        return Err(Fault::lasting(
            "the server sends a page that is no folder listing, perhaps for a login or an error",
            "check the address and the credentials; an archive without folder pages needs `index` or `files_from`",
        ));
    }
    if !page.is_whole {
        return Err(Fault::passing("its page is cut short"));
    }
    Ok(page.links.iter().filter_map(|link| link.entry(url)).collect())
}

#[derive(Default)]
struct Page {
    links: Vec<Link>,
    place: Place,
    is_listing: bool,
    has_password_field: bool,
    is_whole: bool,
}

/// What the text that comes next belongs to.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Place {
    #[default]
    Elsewhere,
    Heading,
    InLink,
    AfterLink,
}

struct Link {
    href: String,
    text_after: String,
}

impl Page {
    fn open(&mut self, tag: &StartTag<()>) {
        let attribute = |name: &str| tag.attributes.get(name.as_bytes()).map(|value| String::from_utf8_lossy(value));
        match (tag.name.as_slice(), attribute("href")) {
            (b"title" | b"h1", _) => self.place = Place::Heading,
            (b"a", Some(href)) => {
                // With a heading of the site's own, Apache still shows by the links that sort its columns.
                self.is_listing |= href.starts_with("?C=");
                self.links.push(Link { href: href.into(), text_after: String::new() });
                self.place = Place::InLink;
                // A heading of the site's own may be a whole document.
                self.is_whole = false;
            }
            (b"input", _) => {
                self.has_password_field |= attribute("type").is_some_and(|kind| kind.eq_ignore_ascii_case("password"));
            }
            (b"td", _) if self.place == Place::AfterLink => self.add_text(" "),
            _ => {}
        }
    }

    fn close(&mut self, name: &[u8]) {
        self.is_whole |= matches!(name, b"body" | b"html");
        match name {
            b"a" if self.place == Place::InLink => self.place = Place::AfterLink,
            b"title" | b"h1" | b"tr" | b"li" | b"pre" => self.place = Place::Elsewhere,
            _ => {}
        }
    }

    fn add_text(&mut self, text: &str) {
        match (self.place, self.links.last_mut()) {
            (Place::Heading, _) => {
                let heading = text.trim_start().to_lowercase();
                self.is_listing |= HEADINGS.iter().any(|start| heading.starts_with(start));
            }
            (Place::InLink, _) => self.is_listing |= text.trim() == "Parent Directory",
            (Place::AfterLink, Some(link)) if link.text_after.len() < MAX_TEXT_BYTES => link.text_after += text,
            _ => {}
        }
    }
}

impl Link {
    fn entry(&self, page: &Url) -> Option<Entry> {
        static TIME_AND_SIZE: LazyLock<Regex> = LazyLock::new(|| {
            let day = r"[0-9]{4}-[[:alnum:]]{2,3}-[0-9]{2}|[0-9]{2}-[[:alpha:]]{3}-[0-9]{4}";
            Regex::new(&format!(r"^\s*((?:{day}) [0-9]{{2}}(?::[0-9]{{2}})+)\s+([0-9][0-9.]*[KMGTP]?)")).expect("valid")
        });
        let mut url = page.join(&self.href).ok()?;
        url.set_fragment(None);
        let mut names = address::names_below(page, &url)?;
        let is_folder = names.pop_if(|last| last.is_empty()).is_some();
        let shown = TIME_AND_SIZE.captures(&self.text_after);
        (!names.is_empty()).then(|| Entry {
            path: names.join("/"),
            is_folder,
            version: Ok(shown.map(|shown| Fingerprint::version_in_listing(&shown[1], &shown[2]))),
            link: (!address::is_given_by_names(&url)).then(|| url.into()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(body: &str) -> Result<Vec<String>, String> {
        let entries = entries(body, &Url::parse("http://host/sst/").unwrap()).map_err(|fault| fault.message)?;
        let shown = |entry: Entry| {
            let version = entry.version.ok().flatten().unwrap_or_default();
            format!("{}{} {version}", entry.path, if entry.is_folder { "/" } else { "" }).trim().to_owned()
        };
        Ok(entries.into_iter().map(shown).collect())
    }

    #[test]
    fn apache_is_read_as_a_table_as_text_and_as_a_list() {
        let table = r#"<h1>Sea surface temperature</h1><table><tr><th><a href="?C=N;O=D">Name</a></th></tr>
            <tr><td><a href="/">Parent Directory</a></td><td>&nbsp;</td><td align="right">  - </td></tr>
            <tr><td><a href="2026/">2026/</a></td><td align="right">2026-03-01 12:00  </td><td>  - </td></tr>
            <tr><td><a href="./a:b&amp;c.nc">a:b..&gt;</a></td><td>2026-03-02 08:15  </td><td>1.6M</td></tr>
            </table></body></html>"#;
        assert_eq!(found(table).unwrap(), ["2026/", "a:b&c.nc listed 2026-03-02 08:15 1.6M"]);
        let text = "<title>Index of /sst</title><pre><img src=x> <A HREF='a.nc'>a.nc</A>  02-Mar-2026 08:15  512 \n\
            <a href=b.nc>b.nc</a>\n</pre><script>'<a href=c.nc>'</script></BODY>";
        assert_eq!(found(text).unwrap(), ["a.nc listed 02-Mar-2026 08:15 512", "b.nc"]);
        let list = r#"<h1>Index of /sst</h1><ul><li><a href="a.nc"> a.nc</a></li></ul></body></html>"#;
        assert_eq!(found(list).unwrap(), ["a.nc"]);
    }

    #[test]
    fn any_other_page_and_half_of_one_are_refused() {
        for (body, cause) in [
            ("", "no folder listing"),
            ("<title>Maintenance</title><a href=status.html>status.html</a></html>", "no folder listing"),
            ("<title>Index of /sst</title><input type=Password></html>", "no folder listing"),
            ("<title>Index of /sst</title><a href=a.nc>a.nc</a>", "cut short"),
        ] {
            assert!(found(body).unwrap_err().contains(cause), "{body}");
        }
    }
}
