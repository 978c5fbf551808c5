//! Where in the folder each dataset goes.

use ndkeep_decode::failure::{Failure, FailureKind};
use ndkeep_decode::warning::{Warning, WarningKind};
use rustc_hash::FxHashSet;

use super::Format;
use crate::storage::is_uri;
use crate::table::StoredFile;

const NETCDF: [&str; 7] = ["nc", "nc2", "nc3", "nc4", "nc5", "cdf", "netcdf"];
const OTHER_FORMATS: [&str; 7] = ["h5", "he5", "hdf", "hdf5", "nxs", "zarr", "zip"];
/// What the names of an export's own files start with.
pub const OWN_PREFIX: &str = ".ndkeep-";

/// A dataset's path within the folder.
pub struct Path {
    pub path: String,
    /// Why it cannot be written there.
    pub failure: Option<Failure>,
    pub warning: Option<Warning>,
}

fn without_extension<'a>(name: &'a str, extensions: &[&str]) -> Option<&'a str> {
    let (stem, extension) = name.rsplit_once('.')?;
    let is_known = extensions.iter().any(|known| extension.eq_ignore_ascii_case(known));
    Some(stem).filter(|stem| is_known && !stem.is_empty() && !stem.ends_with('/'))
}

/// The path before its extension, and the extension with its dot.
fn with_extension(stored: &str, format: Format) -> (String, String) {
    let stored = without_extension(stored, &["gz"]).unwrap_or(stored);
    let other =
        without_extension(stored, &OTHER_FORMATS).map(|stem| without_extension(stem, &["zarr"]).unwrap_or(stem));
    match (format, without_extension(stored, &NETCDF), other) {
        (Format::Zarr, netcdf, other) => (netcdf.or(other).unwrap_or(stored).into(), ".zarr".into()),
        (Format::Netcdf, Some(stem), _) => (stem.into(), stored[stem.len()..].into()),
        (Format::Netcdf, None, Some(stem)) => (stem.into(), ".nc".into()),
        (Format::Netcdf, None, None) => (stored.into(), String::new()),
    }
}

/// A path from outside the recipe's root keeps its folders, below the export's.
fn relative(stored: &str) -> Result<String, Failure> {
    let path = stored.split_once("://").filter(|_| is_uri(stored)).map_or(stored, |(_, rest)| rest);
    let names: Vec<&str> = path.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
    let is_unsafe = |name: &&str| *name == ".." || name.starts_with(OWN_PREFIX) || name.contains('\0');
    if names.is_empty() || names.iter().any(is_unsafe) {
        return Err(Failure::new(FailureKind::Unwritable, "its path would not be that of a file in the folder")
            .hint("read it with `Table.read`, and write it to the table again with a plain `source_file`"));
    }
    Ok(names.join("/"))
}

/// The paths of the chosen datasets. Where several would have one, the first by key keeps it.
///
/// All datasets of the table take part, so that one gets the same path whatever is chosen.
pub fn of(files: &[StoredFile], chosen: &[usize], format: Format) -> Vec<Path> {
    let mut nameless = 0;
    let wish = |file: &StoredFile| match file.source.as_ref().map(|source| &source.path).or(file.name.as_ref()) {
        Some(stored) => match relative(stored) {
            Ok(path) => Ok(with_extension(&path, format)),
            Err(failure) => Err((stored.to_string(), failure)),
        },
        None => {
            nameless += 1;
            Ok(with_extension(&format!("dataset-{nameless}.nc"), format))
        }
    };
    let wishes: Vec<_> = files.iter().map(wish).collect();
    let wished: FxHashSet<String> =
        wishes.iter().flatten().map(|(stem, extension)| format!("{stem}{extension}")).collect();
    let folders = wished.iter().flat_map(|path| path.match_indices('/').map(|(slash, _)| path[..slash].to_string()));
    let mut taken: FxHashSet<String> = folders.collect();

    // A file that keeps its name comes before one that gets it from its new format.
    let is_renamed = |at: usize| {
        let stored = files[at].source.as_ref().map(|source| &source.path);
        !matches!((&wishes[at], stored), (Ok((_, extension)), Some(stored)) if stored.ends_with(extension))
    };
    let mut order: Vec<usize> = (0..files.len()).collect();
    order.sort_by_key(|&at| (is_renamed(at), &files[at].key));
    let mut paths: Vec<Option<Path>> = files.iter().map(|_| None).collect();
    let mut copies = rustc_hash::FxHashMap::<String, usize>::default();
    for at in order {
        paths[at] = Some(match &wishes[at] {
            Err((path, failure)) => Path { path: path.clone(), failure: Some(failure.clone()), warning: None },
            Ok((stem, extension)) => {
                let own = format!("{stem}{extension}");
                let mut path = own.clone();
                while (path != own && wished.contains(&path)) || !taken.insert(path.clone()) {
                    let copy = copies.entry(own.clone()).or_insert(1);
                    *copy += 1;
                    path = format!("{stem}~{copy}{extension}");
                }
                let message = || format!("it has a number in its name, because another dataset has the path {own}");
                let warning = (path != own).then(|| Warning::new(WarningKind::NotAsSource, message()));
                Path { path, failure: None, warning }
            }
        });
    }
    chosen.iter().map(|&at| paths[at].take().expect("each is chosen once")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_extension_tells_what_is_written() {
        for (stored, netcdf, zarr) in [
            ("a/b.NC4", "a/b.NC4", "a/b.zarr"),
            ("b.nc.gz", "b.nc", "b.zarr"),
            ("b.zarr.zip", "b.nc", "b.zarr"),
            ("b.HDF5", "b.nc", "b.zarr"),
            ("wrfout.2026", "wrfout.2026", "wrfout.2026.zarr"),
        ] {
            let named = |format| <[String; 2]>::from(with_extension(stored, format)).concat();
            assert_eq!([named(Format::Netcdf), named(Format::Zarr)], [netcdf, zarr]);
        }
    }

    #[test]
    fn no_path_leads_out_of_the_folder() {
        assert_eq!(relative("/data/./a.nc").unwrap(), "data/a.nc");
        assert_eq!(relative("s3://bucket/a.nc").unwrap(), "bucket/a.nc");
        for stored in ["../a.nc", "a/../../b.nc", "", "/", ".ndkeep-export.json"] {
            assert!(relative(stored).is_err(), "{stored}");
        }
    }
}
