//! Writes the attributes of a NetCDF variable or group.

use std::ffi::{CString, c_int};

use ndkeep_decode::dataset::Item;
use ndkeep_decode::encoding::{NetcdfFormat, TextCodec};
use ndkeep_decode::failure::Failure;
use ndkeep_plugin::Type;

use super::definitions::Definitions;
use super::failed;
use crate::attributes::{FILL, StoredAttribute, is_text};
use crate::libnetcdf::{self, Data, Variable, type_code};
use crate::{not_as_source, split_path};

/// An attribute as libnetcdf takes it.
pub struct Ready {
    name: String,
    code: c_int,
    content: Content,
}

enum Content {
    Fixed(Vec<u8>),
    Strings(Vec<CString>),
}

impl Definitions<'_> {
    /// Takes those with a type of the file's own out of `attributes`, in which each member is one.
    pub fn take_typed(&self, variable: Option<&str>, attributes: &mut Vec<StoredAttribute>) -> Vec<Ready> {
        let mut typed = Vec::new();
        for usage in self.blueprint.uses.iter().filter(|usage| usage.variable.as_deref() == variable) {
            let (Some(name), Some(element)) = (&usage.attribute, self.elements.get(&usage.code)) else { continue };
            let names: Vec<String> = element.leaves.iter().map(|leaf| format!("{name}{}", leaf.suffix)).collect();
            let values = names.iter().map(|name| Some(attributes.iter().find(|own| own.name == *name)?.bytes()));
            if let Some(bytes) = values.collect::<Option<Vec<_>>>().and_then(|values| element.assemble(&values)) {
                attributes.retain(|own| !names.contains(&own.name));
                typed.push(Ready { name: name.clone(), code: self.codes[&usage.code], content: Content::Fixed(bytes) });
            }
        }
        typed
    }

    /// `owner` is the type of the variable that has it.
    pub fn ready(&self, attribute: &StoredAttribute, owner: Option<Type>) -> Ready {
        let owner = owner.filter(|_| attribute.name == FILL);
        let is_netcdf4 = matches!(self.format, NetcdfFormat::Netcdf4 | NetcdfFormat::Netcdf4Classic);
        let name = attribute.name.clone();
        if !is_text(attribute.kind) {
            // Other formats do not say which type a fill has, and NetCDF-4 insists on the variable's.
            let own =
                owner.filter(|_| is_netcdf4).map(|kind| StoredAttribute::new("", Some(kind), attribute.value.clone()));
            let attribute = own.as_ref().filter(|own| Some(own.kind) == owner).unwrap_or(attribute);
            return Ready { name, code: type_code(attribute.kind), content: Content::Fixed(attribute.bytes()) };
        }
        let bytes = |item: &Item| match item {
            Item::Text(text) => TextCodec::bytes_of(self.blueprint.text_encoding, text).into_owned(),
            _ => Vec::new(),
        };
        let mut texts: Vec<Vec<u8>> = attribute.value.items().iter().map(bytes).collect();
        let is_string = match owner.filter(|&kind| is_text(kind)) {
            _ if texts.len() != 1 => true,
            Some(kind) => kind != Type::Char,
            None => attribute.kind != Type::Char && self.blueprint.format == Some(NetcdfFormat::Netcdf4),
        };
        if is_string {
            let terminated = |mut text: Vec<u8>| {
                text.retain(|&byte| byte != 0);
                CString::new(text).expect("without NULs")
            };
            let content = Content::Strings(texts.into_iter().map(terminated).collect());
            return Ready { name, code: type_code(Type::Utf8), content };
        }
        // Loading drops NULs from attributes, and a fill has one character.
        let text = Some(texts.remove(0)).filter(|text| !text.is_empty() || owner != Some(Type::Char));
        Ready { name, code: type_code(Type::Char), content: Content::Fixed(text.unwrap_or(vec![0])) }
    }

    /// Writes a global attribute to the group that its name starts with.
    pub fn put_global(&mut self, mut attribute: Ready) -> Result<(), Failure> {
        let (group, name) = split_path(&attribute.name);
        let is_group = self.blueprint.format.is_none() || self.blueprint.groups.iter().any(|known| known == group);
        let (group, name) = if is_group { (group.to_string(), name.into()) } else { (String::new(), attribute.name) };
        attribute.name = name;
        let owner = self.group(&group)?.attributes();
        self.put(owner, &group, None, &attribute)
    }

    /// `code` is that of the variable's type.
    pub fn put(&mut self, owner: Variable, label: &str, code: Option<c_int>, attribute: &Ready) -> Result<(), Failure> {
        let data = match &attribute.content {
            Content::Fixed(bytes) => Data::Fixed(bytes),
            Content::Strings(texts) => Data::Strings(texts),
        };
        let name = attribute.name.replace('/', "_");
        if name != attribute.name {
            let message = format!("the attribute {label}:{} is called {name}, as NetCDF allows no /", attribute.name);
            self.warnings.push(not_as_source(message));
        }
        // libnetcdf reads a file whose fill has the wrong type or length, and writes one only under another name.
        // In the classic formats it may refuse the values of such a variable too, so there the name comes last.
        let is_classic = !matches!(self.format, NetcdfFormat::Netcdf4 | NetcdfFormat::Netcdf4Classic);
        let mut by_detour = || -> libnetcdf::Result<()> {
            owner.attribute("_FillValue_", attribute.code, data)?;
            if !is_classic {
                return name_odd_fill(&owner);
            }
            self.with_odd_fills.push(owner);
            Ok(())
        };
        let written = match code.filter(|_| name == FILL) {
            Some(code) if code != attribute.code || !owner.group.is_one_value(code, data) => by_detour(),
            Some(_) => owner.attribute(&name, attribute.code, data).or_else(|_| by_detour()),
            None => owner.attribute(&name, attribute.code, data),
        };
        match written {
            Err(status) if status.is_about_name() => {
                let message = format!("the attribute {label}:{name} is left out, as NetCDF does not allow its name");
                self.warnings.push(not_as_source(message));
                Ok(())
            }
            written => written.map_err(failed(&format!("the attribute {label}:{name}"))),
        }
    }
}

/// Gives a fill that libnetcdf would have refused its real name.
pub fn name_odd_fill(owner: &Variable) -> libnetcdf::Result<()> {
    owner.rename_attribute(c"_FillValue_", c"_FillValue")
}
