//! ndkeep's NetCDF plugin: classic, 64-bit offset, CDF-5 and NetCDF-4, plain or gzipped.
//!
//! libnetcdf is the reference. Faster readers take the files that they fully understand, unless the
//! environment has `NDKEEP_FAST_READ=0`. With `NDKEEP_FAST_READ=only`, a file that they decline fails, which shows
//! a test which files they take.

mod classic;
mod gzip;
mod irregular;
mod library;
mod reserved;
mod small;

use std::path::Path;
use std::sync::LazyLock;

use ndkeep_hdf5::{Tree, superblock};
use ndkeep_plugin::{Claim, Describer, Error, Format, Result, Slab, Source, Values};

const EXTENSIONS: [&str; 7] = ["nc", "nc2", "nc3", "nc4", "nc5", "cdf", "netcdf"];

#[derive(PartialEq)]
enum FastReaders {
    Never,
    First,
    Only,
}

static FAST_READERS: LazyLock<FastReaders> = LazyLock::new(|| match std::env::var("NDKEEP_FAST_READ").as_deref() {
    Ok("0") => FastReaders::Never,
    Ok("only") => FastReaders::Only,
    _ => FastReaders::First,
});

trait Reader {
    fn describe(&mut self, out: &mut Describer) -> Result<()>;
    fn read(&mut self, variable: usize, slab: Slab) -> Result<Values>;
}

/// The version of the libnetcdf in use.
pub fn library_version() -> String {
    // SAFETY: libnetcdf returns a static, terminated string.
    let version_and_date = unsafe { std::ffi::CStr::from_ptr(netcdf_sys::nc_inq_libvers()) }.to_string_lossy();
    version_and_date.split(' ').next().unwrap_or_default().into()
}

pub struct NetCdf(Box<dyn Reader>);

impl Format for NetCdf {
    const NAME: &'static std::ffi::CStr = c"netcdf";

    fn probe(source: &Source) -> Claim {
        let named = |extension: &std::ffi::OsStr| EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known));
        let unpacked = gzip::unpacked_head(source.head).unwrap_or_default();
        let mine = classic::is_classic(source.head)
            || classic::is_classic(&unpacked)
            || unpacked.starts_with(superblock::SIGNATURE)
            || superblock::is_hdf5(source)
                && (source.path.extension().is_some_and(named) || ndkeep_hdf5::written_by_libnetcdf(source.path));
        if mine { Claim::Mine } else { Claim::NotMine }
    }

    fn open(source: &Source) -> Result<Self> {
        match gzip::unpacked_head(source.head) {
            // The readers hold the file open, so its name can go at once and no kill leaves it behind.
            Some(head) => open_plain(gzip::unpack(source.path)?.path(), &head),
            None if classic::is_classic(source.head) || superblock::is_hdf5(source) => {
                open_plain(source.path, source.head)
            }
            None => Err(Error::unsupported("it is not a NetCDF file")),
        }
        .map(Self)
    }

    fn describe(&mut self, out: &mut Describer) -> Result<()> {
        self.0.describe(out)
    }

    fn read(&mut self, variable: usize, slab: Slab) -> Result<Values> {
        self.0.read(variable, slab)
    }
}

fn open_plain(path: &Path, head: &[u8]) -> Result<Box<dyn Reader>> {
    let may_be_fast = *FAST_READERS != FastReaders::Never;
    if classic::is_classic(head) {
        // This also finds truncation, where libnetcdf would read zeros.
        let file = classic::Classic::open(path)?;
        return Ok(if may_be_fast { Box::new(file) } else { Box::new(library::Library::open(path, None)?) });
    }
    if may_be_fast && let Some(file) = small::Small::open(path) {
        return Ok(Box::new(file));
    }
    if *FAST_READERS == FastReaders::Only {
        return Err(Error::unsupported("it needs libnetcdf, and NDKEEP_FAST_READ is `only`"));
    }
    let tree = Tree::open(path)?;
    refuse_links(&tree)?;
    if irregular::is_irregular(&tree) {
        return Ok(Box::new(irregular::Irregular::new(tree)));
    }
    let library = library::Library::open(path, Some(tree))?;
    // This takes a look at every attribute, so it waits until libnetcdf has stumbled.
    if !library.reads_all_attributes()
        && let Some(tree) = Some(Tree::open(path)?).filter(Tree::has_matrix_attribute)
    {
        return Ok(Box::new(irregular::Irregular::new(tree)));
    }
    Ok(Box::new(library))
}

/// libnetcdf would follow these, into other files or round in circles.
fn refuse_links(tree: &Tree) -> Result<()> {
    let links = tree.unfollowed.iter().map(|(path, reason)| (path, *reason));
    let external = tree.datasets.iter().filter(|stored| stored.external);
    match links.chain(external.map(|stored| (&stored.path, "its values are elsewhere"))).next() {
        Some((name, reason)) => {
            Err(Error::unsupported(format!("{name} is not NetCDF, as {reason}; `format: hdf5` reads the rest")))
        }
        None => Ok(()),
    }
}
