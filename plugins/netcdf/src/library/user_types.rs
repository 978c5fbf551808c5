//! Tells exports about the enums and compounds that a file defines, and what has them.
//!
//! The values come through libhdf5, so whatever libnetcdf cannot say here is only left out of the notes.

use std::collections::HashMap;
use std::ffi::c_int;
use std::ptr::null_mut;

use ndkeep_plugin::{Describer, Result};
use netcdf_sys::*;
use serde_json::{Value, json};

use super::calls::{Group, check, identifiers, name};

/// The path of each type, by its code.
#[derive(Default)]
pub struct UserTypes(HashMap<nc_type, String>);

// SAFETY, for every block below: libnetcdf checks identifiers, accepts null for any result that is not wanted, and
// gets room for NC_MAX_VAR_DIMS sizes and for the widest integer.
impl UserTypes {
    /// Notes the definitions of all groups, each after those that it uses.
    pub fn note_all(root: Group, out: &mut Describer) -> Self {
        let mut found = Vec::new();
        let _ = Self::find(root, "", &mut found);
        found.sort_by_key(|(code, ..)| *code);
        for (code, group, path) in &found {
            let definition = definition(*group, *code).unwrap_or_else(|_| json!("other"));
            out.note("type", &json!({"name": path, "code": code, "definition": definition}).to_string());
        }
        Self(found.into_iter().map(|(code, _, path)| (code, path)).collect())
    }

    fn find(group: Group, prefix: &str, found: &mut Vec<(nc_type, Group, String)>) -> Result<()> {
        for code in identifiers(|count, codes| unsafe { nc_inq_typeids(group.0, count, codes) })? {
            let name = name(|into| unsafe { nc_inq_type(group.0, code, into, null_mut()) })?;
            found.push((code, group, format!("{prefix}{}", name.to_string_lossy())));
        }
        let inner = |inner: Group| Self::find(inner, &format!("{prefix}{}/", inner.name()?), found);
        group.groups()?.into_iter().try_for_each(inner)
    }

    /// Notes a variable's type, if the file defines that.
    pub fn note_variable(&self, variable: &str, code: nc_type, out: &mut Describer) {
        if self.0.contains_key(&code) {
            out.note("use", &json!({"variable": variable, "code": code}).to_string());
        }
    }

    /// Notes the attributes whose type the file defines. Those of a group have its `prefix`, and no variable.
    pub fn note_attributes(&self, group: Group, id: c_int, variable: Option<&str>, prefix: &str, out: &mut Describer) {
        let count = if self.0.is_empty() { 0 } else { group.attribute_count(id).unwrap_or(0) };
        for index in 0..count {
            let Ok(name) = name(|into| unsafe { nc_inq_attname(group.0, id, index, into) }) else { continue };
            let mut code = 0;
            unsafe { nc_inq_atttype(group.0, id, name.as_ptr(), &mut code) };
            if self.0.contains_key(&code) {
                let attribute = format!("{prefix}{}", name.to_string_lossy());
                out.note("use", &json!({"variable": variable, "attribute": attribute, "code": code}).to_string());
            }
        }
    }
}

fn definition(group: Group, code: nc_type) -> Result<Value> {
    let (mut size, mut base, mut count, mut class) = (0, 0, 0, 0);
    check(unsafe { nc_inq_user_type(group.0, code, null_mut(), &mut size, &mut base, &mut count, &mut class) })?;
    let label = |index| {
        let mut bits = 0u64;
        let name = name(|into| unsafe { nc_inq_enum_member(group.0, code, index, into, (&raw mut bits).cast()) })?;
        Ok(json!([name.to_string_lossy(), bits]))
    };
    let member = |index| {
        let (mut offset, mut member_code, mut rank, mut shape) = (0, 0, 0, [0; NC_MAX_VAR_DIMS as usize]);
        let sizes = shape.as_mut_ptr();
        let name = name(|into| unsafe {
            nc_inq_compound_field(group.0, code, index, into, &mut offset, &mut member_code, &mut rank, sizes)
        })?;
        let (name, shape) = (name.to_string_lossy(), &shape[..rank as usize]);
        Ok(json!({"name": name, "offset": offset, "code": member_code, "shape": shape}))
    };
    let indices = 0..count as c_int;
    Ok(match class {
        NC_ENUM => json!({"enum": {"base": base, "labels": indices.map(label).collect::<Result<Vec<_>>>()?}}),
        NC_COMPOUND => json!({"compound": {"size": size, "members": indices.map(member).collect::<Result<Vec<_>>>()?}}),
        _ => json!("other"),
    })
}
