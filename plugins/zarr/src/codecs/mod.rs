//! Turns the codecs that an array names into a chain that zarrs runs.
//!
//! zarrs keeps the codecs that give a chunk its shape: `bytes`, `transpose`, sharding and strings. Each of the others
//! becomes a [`Step`] from bytes to bytes. A step asks only for the settings that decoding needs, so it does not mind
//! how a writer has spelled a compression level.

mod adapter;
mod checksum;
mod compression;
mod filter;
mod samples;
mod step;
mod strings;

pub use adapter::register;
use ndkeep_plugin::{Error, Result};
use serde_json::{Value, json};
use step::Step;

const SHARDING: &str = "sharding_indexed";
/// It rounds when it is written, and leaves nothing to undo.
const BITROUND: &str = "bitround";

/// A codec as the metadata names it, without `numcodecs.` in front.
struct Named {
    name: String,
    settings: Value,
}

/// What the chain of an array means for reading it.
#[derive(Clone, Copy, Default)]
pub struct Chain {
    pub is_sharded: bool,
    pub is_transposed: bool,
}

fn unsupported(what: impl std::fmt::Display) -> Error {
    Error::unsupported(format!("the codec {what} is not supported"))
}

/// Rewrites the codecs in an array's metadata.
pub fn rewrite(metadata: &mut Value) -> Result<Chain> {
    if metadata["zarr_format"] == 2 {
        return rewrite_v2(metadata);
    }
    let mut chain = Chain::default();
    let data_type = metadata["data_type"].clone();
    rewrite_v3(&mut metadata["codecs"], &data_type, &mut chain)?;
    Ok(chain)
}

fn rewrite_v2(metadata: &mut Value) -> Result<Chain> {
    let is_transposed = metadata["order"] == "F";
    let holds_objects = metadata["dtype"].as_str().is_some_and(|dtype| dtype.ends_with('O'));
    let listed = metadata["filters"].as_array().into_iter().flatten().chain([&metadata["compressor"]]);
    let starts_with_filter = listed.clone().next().is_some_and(|first| first["id"] != "pcodec");
    let holds_times = metadata["dtype"].as_str().is_none_or(|dtype| dtype.contains(['M', 'm']));
    let mut filters = Vec::new();
    for settings in listed.filter(|codec| !codec.is_null()) {
        let codec = Named { name: settings["id"].as_str().unwrap_or_default().into(), settings: settings.clone() };
        match codec.name.as_str() {
            BITROUND => {}
            "pcodec" if starts_with_filter || holds_times => {
                return Err(unsupported("pcodec, after a filter or on times,"));
            }
            "vlen-utf8" | "vlen-bytes" | "pcodec" if filters.is_empty() => filters.push(json!({"id": codec.name})),
            "json2" if is_transposed || !holds_objects => return Err(unsupported("json2, in order F or on numbers,")),
            _ => {
                if holds_objects && filters.is_empty() {
                    filters.push(json!({"id": "vlen-utf8"}));
                }
                let mut configuration = adapter::configuration(&codec)?;
                configuration["id"] = adapter::NAME.into();
                filters.push(configuration);
            }
        }
    }
    metadata["filters"] = filters.into();
    metadata["compressor"] = Value::Null;
    Ok(Chain { is_sharded: false, is_transposed })
}

fn rewrite_v3(codecs: &mut Value, data_type: &Value, chain: &mut Chain) -> Result<()> {
    let as_step = |codec: &Named| -> Result<Value> {
        Ok(json!({"name": adapter::NAME, "configuration": adapter::configuration(codec)?}))
    };
    let mut rewritten = Vec::new();
    // Filters on numbers come before `bytes`. As steps on bytes they go after it.
    let mut filters: Vec<Named> = Vec::new();
    let mut is_rounded = false;
    for mut original in codecs.as_array().cloned().unwrap_or_default() {
        let name = original["name"].as_str().or(original.as_str()).unwrap_or_default();
        let name = name.trim_start_matches("numcodecs.").to_owned();
        let codec = Named { name, settings: original["configuration"].clone() };
        match codec.name.as_str() {
            BITROUND => is_rounded = true,
            "pcodec" if is_rounded => return Err(unsupported("bitround before pcodec")),
            "transpose" if codec.settings["order"] == json!([]) => {}
            name if filter::NAMES.contains(&name) => filters.push(codec),
            "bytes" | "endian" if !filters.is_empty() => {
                filter::settle_types(&mut filters, data_type, codec.settings["endian"] == "big")?;
                rewritten.push(json!({"name": "bytes", "configuration": {"endian": "little"}}));
                for filter in filters.drain(..) {
                    rewritten.push(as_step(&filter)?);
                }
            }
            "transpose" if filters.iter().all(|filter| filter::is_elementwise(&filter.name)) => {
                chain.is_transposed = true;
                rewritten.push(original);
            }
            name if !filters.is_empty() => return Err(unsupported(format_args!("{} before {name}", filters[0].name))),
            SHARDING if codec.settings.is_object() => {
                chain.is_sharded = true;
                rewrite_v3(&mut original["configuration"]["codecs"], data_type, chain)?;
                rewritten.push(original);
            }
            "bytes" | "endian" | "vlen-utf8" | "vlen-bytes" => rewritten.push(original),
            "pcodec" => rewritten.push(json!({"name": "numcodecs.pcodec", "configuration": {}})),
            _ => rewritten.push(as_step(&codec)?),
        }
    }
    *codecs = rewritten.into();
    Ok(())
}

impl Named {
    /// A setting that is a number. libnetcdf writes numbers as text.
    fn number(&self, key: &str) -> Option<f64> {
        self.settings[key].as_f64().or_else(|| self.settings[key].as_str()?.trim().parse().ok())
    }

    fn lacks(&self, key: &str) -> Error {
        Error::corrupt(format!("its codec {} has no valid `{key}`", self.name))
    }
}
