//! THREDDS client catalogs.
//!
//! A `catalogRef` is a folder, and a `dataset` with a `urlPath` is a file. Its URL is the `base` of a service of the
//! type `HTTPServer`, and then that path. A dataset names its service itself, in an `access`, or by inheritance.

use ndkeep_decode::failure::{Failure, FailureKind};
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use url::Url;

use super::address;
use super::fault::Fault;
use super::folder::Entry;
use crate::sources::Fingerprint;
use crate::storage::split_uri;

/// What a folder's catalog is called.
pub const FILE_NAME: &str = "catalog.xml";
const MAX_DEPTH: usize = 100;

/// Whether a location is where a THREDDS server keeps its catalogs.
pub fn is_likely_at(location: &str) -> bool {
    format!("{}/", split_uri(location).1).contains("/thredds/catalog/")
}

/// Whether a document's first element is a catalog.
pub fn is_catalog(text: &str) -> bool {
    let mut reader = Reader::from_str(text);
    loop {
        match reader.read_event() {
            Ok(Event::Start(tag) | Event::Empty(tag)) => return tag.local_name().as_ref() == "catalog",
            Ok(Event::Eof) | Err(_) => return false,
            Ok(_) => {}
        }
    }
}

/// The files of a catalog, and the catalogs at or below its folder.
pub fn entries(text: &str, url: &Url) -> Result<Vec<Entry>, Fault> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let mut catalog =
        Catalog { url, services: Vec::new(), open: Vec::new(), datasets: Vec::new(), entries: Vec::new() };
    loop {
        match reader.read_event().map_err(|error| Fault::passing(format!("its catalog is broken: {error}")))? {
            Event::Start(_) if catalog.open.len() == MAX_DEPTH => {
                return Err(Fault::lasting(format!("its catalog is more than {MAX_DEPTH} deep"), "`exclude` it"));
            }
            Event::Start(tag) => catalog.start(&tag),
            Event::Text(text) => catalog.add_text(text.xml10_content().trim()),
            Event::End(_) => {
                catalog.end();
                if catalog.open.is_empty() {
                    return Ok(catalog.entries);
                }
            }
            Event::Eof => return Err(Fault::passing("its catalog is cut short")),
            _ => {}
        }
    }
}

struct Catalog<'a> {
    url: &'a Url,
    services: Vec<Service>,
    /// The elements that we are in, from the outermost.
    open: Vec<Element>,
    /// Those of them that are datasets.
    datasets: Vec<Dataset>,
    entries: Vec<Entry>,
}

enum Element {
    Service(String),
    Dataset,
    Metadata { is_inherited: bool },
    ServiceName,
    Size,
    Modified,
    Other,
}

struct Service {
    /// Its own, and those of the compound services that it is in.
    names: Vec<String>,
    kind: String,
    base: String,
    suffix: String,
}

#[derive(Default)]
struct Dataset {
    service: Option<String>,
    /// The service of the datasets within it.
    inherited_service: Option<String>,
    /// Each `urlPath`, with the service that its `access` names.
    ways: Vec<(String, Option<String>)>,
    size: String,
    modified: String,
}

fn attribute(tag: &BytesStart, name: &str) -> Option<String> {
    let found = tag.attributes().flatten().find(|attribute| attribute.key.local_name().as_ref() == name)?;
    Some(found.normalized_value(XmlVersion::Implicit1_0).ok()?.trim().into())
}

impl Catalog<'_> {
    fn start(&mut self, tag: &BytesStart) {
        let text = |name| attribute(tag, name).unwrap_or_default();
        let way = |service| attribute(tag, "urlPath").map(|path| (path, service));
        let element = match tag.local_name().as_ref() {
            "service" => {
                let outer = self.open.iter().filter_map(|outer| match outer {
                    Element::Service(name) => Some(name.clone()),
                    _ => None,
                });
                let (names, kind) = (outer.chain([text("name")]).collect(), text("serviceType").to_lowercase());
                self.services.push(Service { names, kind, base: text("base"), suffix: text("suffix") });
                Element::Service(text("name"))
            }
            "dataset" => {
                let (service, ways) = (attribute(tag, "serviceName"), Vec::from_iter(way(None)));
                self.datasets.push(Dataset { service, ways, ..Dataset::default() });
                Element::Dataset
            }
            "access" => {
                if let (Some(Element::Dataset), Some(dataset)) = (self.open.last(), self.datasets.last_mut()) {
                    dataset.ways.extend(way(attribute(tag, "serviceName")));
                }
                Element::Other
            }
            "catalogRef" => {
                self.entries.extend(self.folder_at(&text("href")));
                Element::Other
            }
            "metadata" => Element::Metadata { is_inherited: text("inherited") == "true" },
            "serviceName" => Element::ServiceName,
            "dataSize" => Element::Size,
            "date" if text("type") == "modified" => Element::Modified,
            _ => Element::Other,
        };
        self.open.push(element);
    }

    fn add_text(&mut self, text: &str) {
        let Some(dataset) = self.datasets.last_mut() else { return };
        let (element, is_inherited) = match &self.open[..] {
            [.., Element::Dataset, element] => (element, false),
            [.., Element::Dataset, Element::Metadata { is_inherited }, element] => (element, *is_inherited),
            _ => return,
        };
        match element {
            Element::ServiceName if is_inherited => dataset.inherited_service = Some(text.into()),
            Element::ServiceName => dataset.service = Some(text.into()),
            Element::Size => dataset.size = text.into(),
            Element::Modified => dataset.modified = text.into(),
            _ => {}
        }
    }

    fn end(&mut self) {
        if let Some(Element::Dataset) = self.open.pop() {
            self.entries.extend(self.innermost_file());
            self.datasets.pop();
        }
    }

    fn folder_at(&self, href: &str) -> Option<Entry> {
        let url = self.url.join(href).ok()?;
        let mut names = address::names_below(self.url, &url)?;
        names.pop();
        Some(Entry { path: names.join("/"), is_folder: true, link: Some(url.into()), version: Ok(None) })
    }

    fn innermost_file(&self) -> Option<Entry> {
        let dataset = self.datasets.last()?;
        let inherited = self.datasets.iter().rev().find_map(|outer| outer.inherited_service.as_ref());
        let way_by = |kind: &str| {
            dataset.ways.iter().find_map(|(path, named)| {
                let name = named.as_ref().or(dataset.service.as_ref()).or(inherited);
                let mut offered = self.services.iter().filter(|any| name.is_none_or(|name| any.names.contains(name)));
                Some((path, offered.find(|service| service.kind == kind)?))
            })
        };
        let way = way_by("httpserver");
        // `latest.xml` only points at another dataset.
        if way.is_none() && way_by("resolver").is_some() {
            return None;
        }
        let path = way.map_or(&dataset.ways.first()?.0, |(path, _)| path);
        let name = path.rsplit('/').next().filter(|name| !matches!(*name, "" | "." | ".."))?;
        let link = way.ok_or("its catalog offers it by no service of the type HTTPServer");
        let link = link.and_then(|(path, service)| self.link_of(path, service));
        let version = match link {
            Ok(_) if dataset.modified.is_empty() || dataset.size.is_empty() => Ok(None),
            Ok(_) => Ok(Some(Fingerprint::version_in_listing(&dataset.modified, &dataset.size))),
            Err(cause) => Err(Failure::new(FailureKind::Unreadable, cause).hint("leave it out with `exclude`").into()),
        };
        Some(Entry { path: name.into(), is_folder: false, link: link.ok(), version })
    }

    fn link_of(&self, path: &str, service: &Service) -> Result<String, &'static str> {
        let url = self.url.join(&format!("{}{}{}", service.base, address::escape(path), service.suffix));
        let is_within = |url: &Url| url.origin() == self.url.origin() && !path.split('/').any(|name| name == "..");
        url.ok().filter(is_within).map(String::from).ok_or("its catalog leads to another server, or out of its service")
    }
}
