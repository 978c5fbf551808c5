//! Writes a blueprint and its rows as NetCDF, in the format of the source where that was NetCDF too.

mod attributes;
mod definitions;
mod outputs;
mod user_types;

use std::ffi::CString;
use std::path::Path;

use definitions::Defined;
use ndkeep_decode::encoding::Codec;
use ndkeep_decode::failure::{Failure, FailureKind};
use ndkeep_decode::warning::Warning;

use crate::blueprint::Blueprint;
use crate::damaged;
use crate::libnetcdf::{Data, File, Status};
use crate::row::{Piece, Row};

pub struct Writer {
    file: File,
    defined: Defined,
}

/// Turns libnetcdf's refusal into the dataset's failure.
fn failed(what: &str) -> impl Fn(Status) -> Failure {
    move |status| {
        let failure = Failure::new(FailureKind::Unwritable, format!("{what} cannot be written: {status}"));
        match status {
            _ if status.is_about_disk() => failure.hint("check the folder's permissions and free space"),
            _ if status.is_about_name() => failure.hint("export it as Zarr, or load it with `read.rename`"),
            _ => failure,
        }
    }
}

impl Writer {
    pub fn create(path: &Path, blueprint: &Blueprint, warnings: &mut Vec<Warning>) -> Result<Self, Failure> {
        let format = outputs::format(blueprint);
        let file = File::create(path, format).map_err(failed("it"))?;
        let defined = definitions::define(&file, format, blueprint, warnings)?;
        file.end_definitions().map_err(failed("its header"))?;
        Ok(Self { file, defined })
    }

    pub fn write(&self, row: &Row) -> Result<(), Failure> {
        for (output, variable) in &self.defined.variables {
            let parts = output.parts.iter().map(|&part| row.pieces[part].as_ref());
            let Some(parts) = parts.collect::<Option<Vec<&Piece>>>() else { continue };
            let first = parts[0];
            let rank = output.dimensions.len();
            let start: Vec<u64> = first.start.iter().copied().chain([0]).take(rank).collect();
            let characters = first.variable.characters.as_ref().map(|(_, width)| *width);
            let count: Vec<u64> = first.count.iter().copied().chain(characters).take(rank).collect();
            let put = |data| variable.put(&start, &count, data).map_err(failed(&output.name));
            match (&output.user_type, &first.variable.codec) {
                (Some((_, element)), _) => {
                    let values = parts.iter().map(|part| part.bytes()).collect::<Result<Vec<_>, _>>()?;
                    let unequal = || damaged(format!("the members of {} differ in shape", output.name));
                    put(Data::Fixed(&element.assemble(&values).ok_or_else(unequal)?))?;
                }
                (None, Codec::Text(codec)) if first.variable.kind.width().is_none() => {
                    let texts = codec.strings(&first.texts()?).map(CString::new).collect::<Result<Vec<_>, _>>();
                    let message = format!("{} has text with a NUL character, which NetCDF cannot hold", output.name);
                    put(Data::Strings(&texts.map_err(|_| Failure::new(FailureKind::Unwritable, message))?))?;
                }
                (None, _) => put(Data::Fixed(&first.bytes()?))?,
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<(), Failure> {
        if !self.defined.with_odd_fills.is_empty() {
            self.file.resume_definitions().map_err(failed("its header"))?;
            self.defined.with_odd_fills.iter().try_for_each(attributes::name_odd_fill).map_err(failed("its header"))?;
        }
        self.file.close().map_err(failed("it"))
    }
}
