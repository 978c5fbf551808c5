//! Finding, loading and choosing plugins. This runs in workers only, so no plugin can harm a run.

mod descriptions;
mod host;
mod open_file;
mod remote;
mod strangers;
mod transcript;

use std::ffi::CStr;
use std::path::{Path, PathBuf};

pub use descriptions::Descriptions;
use ndkeep_plugin::{abi, function_table};
pub use open_file::{Input, OpenFile};
pub use remote::FolderStore;
use serde::{Deserialize, Serialize};

use crate::failure::Failure;
use crate::spelling::nearest;

static BUNDLED: [abi::Plugin; 3] = [
    function_table::<ndkeep_netcdf::NetCdf>(),
    function_table::<ndkeep_hdf5::Hdf5>(),
    function_table::<ndkeep_zarr::Zarr>(),
];

/// The C libraries behind the bundled plugins, each with its version.
pub fn library_versions() -> [(&'static str, String); 2] {
    [("libnetcdf", ndkeep_netcdf::library_version()), ("HDF5", ndkeep_hdf5::library_version())]
}

/// A plugin, as `ndkeep plugins` lists it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PluginInfo {
    pub name: String,
    /// The library's path; `None` for a bundled plugin.
    pub library: Option<String>,
}

/// Says that a plugin cannot be loaded, or that none has a format.
#[derive(Debug)]
pub struct PluginError {
    pub message: String,
    pub hint: String,
}

/// The plugins in the order in which they are asked.
pub struct Plugins(Vec<(PluginInfo, &'static abi::Plugin)>);

impl Plugins {
    /// Loads the libraries in these folders, and adds the bundled plugins. The first plugin of a name wins.
    pub fn load(folders: &[PathBuf]) -> Result<Self, PluginError> {
        let mut plugins = Self(Vec::new());
        for folder in folders {
            for library in libraries(folder)? {
                let table = load_library(&library)?;
                plugins.add(table, Some(library.display().to_string()));
            }
        }
        BUNDLED.iter().for_each(|table| plugins.add(table, None));
        Ok(plugins)
    }

    fn add(&mut self, table: &'static abi::Plugin, library: Option<String>) {
        // SAFETY: the name of a checked table is NUL-terminated static text.
        let name = unsafe { CStr::from_ptr(table.name) }.to_string_lossy().into_owned();
        if self.0.iter().all(|(known, _)| known.name != name) {
            self.0.push((PluginInfo { name, library }, table));
        }
    }

    /// Their names and origins.
    pub fn list(&self) -> Vec<PluginInfo> {
        self.0.iter().map(|(info, _)| info.clone()).collect()
    }

    /// Opens a file with the named plugin, or with the one that claims it most.
    pub fn open<'a>(&self, input: &'a Input, format: Option<&str>) -> Result<(&str, OpenFile<'a>), Failure> {
        let chosen = match format {
            Some(format) => self.0.iter().find(|(info, _)| info.name.eq_ignore_ascii_case(format)),
            None => {
                let claims = self.0.iter().rev().map(|plugin| (input.probe(plugin.1), plugin));
                claims.filter(|&(claim, _)| claim > 0).max_by_key(|&(claim, _)| claim).map(|(_, plugin)| plugin)
            }
        };
        let (info, table) = chosen.ok_or_else(|| strangers::failure(input))?;
        if input.is_empty_file() {
            return Err(strangers::failure(input));
        }
        Ok((&info.name, OpenFile::open(table, input)?))
    }
}

/// Refuses a `format` that no plugin has.
pub fn check_format(format: &str, plugins: &[PluginInfo]) -> Result<(), PluginError> {
    let names = plugins.iter().map(|plugin| plugin.name.as_str());
    if names.clone().any(|name| name.eq_ignore_ascii_case(format)) {
        return Ok(());
    }
    let hint = match nearest(format, names.clone()) {
        Some(name) => format!("did you mean `{name}`?"),
        None => format!("the plugins are {}; --plugin-dir adds more", names.collect::<Vec<_>>().join(", ")),
    };
    Err(PluginError { message: format!("no plugin reads the format `{format}`"), hint })
}

fn libraries(folder: &Path) -> Result<Vec<PathBuf>, PluginError> {
    let entries = std::fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(|error| PluginError {
        message: format!("the plugin folder {} cannot be listed: {error}", folder.display()),
        hint: "correct --plugin-dir or NDKEEP_PLUGIN_PATH".into(),
    })?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "so" || extension == "dylib"));
    paths.sort();
    Ok(paths)
}

fn load_library(path: &Path) -> Result<&'static abi::Plugin, PluginError> {
    let refuse = |cause: String| PluginError {
        message: format!("{}: {cause}", path.display()),
        hint: "build it against this release's ndkeep_plugin.h, or move it out of the plugin folder".into(),
    };
    // SAFETY: loading runs the library's code, which whoever named the folder has asked for. The library is
    // never unloaded, so its table is static, and only the version is read before the layout is known.
    unsafe {
        let library = libloading::Library::new(path).map_err(|error| {
            let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            refuse(format!("it cannot be loaded: {cause}"))
        })?;
        let entry =
            Box::leak(Box::new(library)).get::<unsafe extern "C" fn() -> *const abi::Plugin>(b"ndkeep_plugin\0");
        let table = entry.map_err(|_| refuse("it is not a plugin: it has no function ndkeep_plugin".into()))?();
        let version = table.cast::<u32>().as_ref().copied().unwrap_or(0);
        let ours = abi::INTERFACE_VERSION;
        if version != ours {
            return Err(refuse(format!("it has plugin interface version {version}, and this ndkeep needs {ours}")));
        }
        let table = &*table;
        let functions = [table.probe.is_some(), table.open.is_some(), table.describe.is_some(), table.read.is_some()];
        if table.name.is_null() || functions.contains(&false) || table.close.is_none() {
            return Err(refuse("its function table is incomplete".into()));
        }
        Ok(table)
    }
}
