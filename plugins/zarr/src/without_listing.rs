//! The keys that a store may have, from its metadata alone. A web server cannot be asked for them.

use serde_json::Value;

use crate::json;

/// The documents that may hold consolidated metadata, in the order in which the plugin trusts them.
pub const CONSOLIDATED: [&str; 2] = ["zarr.json", ".zmetadata"];

/// A group or an array.
pub struct Node {
    /// The keys of its metadata. The first says what it is.
    pub documents: Vec<String>,
    /// Empty for the root, and otherwise with a final slash.
    folder: String,
    /// The consolidated copy of its first document.
    metadata: Value,
}

/// The chunks that an array has when none is absent.
pub struct Chunks {
    /// What comes before the indices.
    prefix: String,
    separator: char,
    counts: Vec<u64>,
    is_separator_declared: bool,
}

/// The nodes that one of the [`CONSOLIDATED`] documents lists. `None` if it is no such list.
pub fn nodes(document: &[u8]) -> Option<Vec<Node>> {
    let root = json::parse(document).ok()?;
    let node = |folder: String, names: &[&str], metadata: &Value| {
        let documents = names.iter().map(|name| format!("{folder}{name}")).collect();
        Node { documents, folder, metadata: metadata.clone() }
    };
    if let Some(all) = root["metadata"].as_object() {
        let declared = |(key, metadata): (&String, &Value)| {
            let name = [".zarray", ".zgroup"].into_iter().find(|name| key.ends_with(name))?;
            Some(node(key.strip_suffix(name)?.into(), &[name, ".zattrs"], metadata))
        };
        return Some(all.iter().filter_map(declared).collect());
    }
    let mut nodes = vec![node(String::new(), &["zarr.json"], &root)];
    if root["node_type"] != "array" {
        let all = root["consolidated_metadata"]["metadata"].as_object()?;
        nodes.extend(all.iter().map(|(path, metadata)| node(format!("{path}/"), &["zarr.json"], metadata)));
    }
    Some(nodes)
}

impl Node {
    /// Its chunks, or `None` for a group. Consolidated metadata can be stale, so its `own` first document goes first.
    pub fn chunks(&self, own: Option<&[u8]>) -> Result<Option<Chunks>, String> {
        let own = own.and_then(|bytes| json::parse(bytes).ok());
        let metadata = own.as_ref().unwrap_or(&self.metadata);
        if metadata.get("shape").is_none() {
            return Ok(None);
        }
        let sizes = |list: &Value| list.as_array()?.iter().map(Value::as_u64).collect::<Option<Vec<u64>>>();
        let shape = sizes(&metadata["shape"]);
        let chunk = sizes(&metadata["chunks"]).or(sizes(&metadata["chunk_grid"]["configuration"]["chunk_shape"]));
        let Some((shape, chunk)) = shape.zip(chunk).filter(|(shape, chunk)| shape.len() == chunk.len()) else {
            return Err(format!("{} describes no regular grid of chunks", self.documents[0]));
        };
        let counts = shape.iter().zip(chunk).map(|(size, step)| size.div_ceil(step.max(1))).collect();

        let encoding = &metadata["chunk_key_encoding"];
        let has_c = encoding["name"] == "default" || *encoding == "default";
        let declared = encoding["configuration"]["separator"].as_str().or(metadata["dimension_separator"].as_str());
        let separator = if declared.map_or(has_c, |separator| separator == "/") { '/' } else { '.' };
        let prefix = format!("{}{}", self.folder, if has_c { "c" } else { "" });
        Ok(Some(Chunks { prefix, separator, counts, is_separator_declared: declared.is_some() || has_c }))
    }
}

impl Chunks {
    pub fn count(&self) -> u64 {
        self.counts.iter().fold(1, |product, count| product.saturating_mul(*count))
    }

    /// The same chunks in nested folders, which old writers made without saying so.
    pub fn nested(self) -> Option<Self> {
        (!self.is_separator_declared && self.counts.len() > 1).then_some(Self { separator: '/', ..self })
    }

    pub fn keys(&self) -> impl Iterator<Item = String> {
        let has_c = !self.prefix.is_empty() && !self.prefix.ends_with('/');
        (0..self.count()).map(move |mut number| {
            let mut indices = Vec::new();
            for count in self.counts.iter().rev() {
                indices.insert(0, (number % count).to_string());
                number /= count;
            }
            match (has_c, indices.is_empty()) {
                (true, _) => indices.insert(0, String::new()),
                (false, true) => indices.push("0".into()),
                (false, false) => {}
            }
            format!("{}{}", self.prefix, indices.join(&self.separator.to_string()))
        })
    }
}
