//! The part of an encoding record that all files of one kind share. Its JSON is part of the table's format.

use std::io::{Error, Read};

use arrow::buffer::Buffer;
use flate2::Compression;
use flate2::read::{ZlibDecoder, ZlibEncoder};
use ndkeep_plugin::Type;
use serde::{Deserialize, Serialize};

use super::Codec;
use crate::dataset::{Attribute, Item};

/// Far above that of a file with the most variables that we read.
const MAX_JSON_BYTES: u64 = 1 << 30;

/// A file's groups, dimensions, types and attributes. Names are those in the table.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Structure {
    /// From the note `format`. `None` if the file was not NetCDF.
    pub format: Option<NetcdfFormat>,
    /// That of the attributes.
    pub text_encoding: String,
    /// From the notes `group`.
    pub groups: Vec<String>,
    /// From the notes `type`.
    pub types: Vec<UserType>,
    /// From the notes `use`.
    pub uses: Vec<TypeUse>,
    pub dimensions: Vec<DimensionEntry>,
    pub cuts: Vec<Cut>,
    pub attributes: Vec<AttributeEntry>,
    /// The global attributes that the recipe has added, and that the file lacks.
    pub added: Vec<String>,
    pub variables: Vec<VariableEntry>,
}

/// The five kinds of NetCDF file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NetcdfFormat {
    Classic,
    Offset64,
    Cdf5,
    Netcdf4Classic,
    Netcdf4,
}

/// A type that a NetCDF file defines.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UserType {
    /// With its groups in front.
    pub name: String,
    /// libnetcdf's number for it. Those up to 12 are NetCDF's own types.
    pub code: i32,
    pub definition: Definition,
}

/// What a [`UserType`] is made of.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Definition {
    /// Each label with the bits of its value.
    Enum {
        base: i32,
        labels: Vec<(String, u64)>,
    },
    Compound {
        size: usize,
        members: Vec<Member>,
    },
    /// Opaque or ragged, which no table holds.
    Other,
}

/// One member of a compound.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub offset: usize,
    pub code: i32,
    pub shape: Vec<i32>,
}

/// Says that a variable, one of its attributes, or a global attribute has a [`UserType`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TypeUse {
    pub variable: Option<String>,
    pub attribute: Option<String>,
    pub code: i32,
}

/// A dimension that the file declares.
#[derive(Debug, Serialize, Deserialize)]
pub struct DimensionEntry {
    pub name: String,
    pub is_unlimited: bool,
    /// Only where no variable tells it. Sizes differ from file to file, and would make every structure another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
}

/// A dimension along which the file is split into rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cut {
    pub dimension: String,
    /// In the whole file.
    pub size: u64,
    /// In one row, but for the last.
    pub step: u64,
}

/// One variable as the file has it.
#[derive(Debug, Serialize, Deserialize)]
pub struct VariableEntry {
    pub name: String,
    #[serde(rename = "type", with = "type_name")]
    pub kind: Type,
    /// The name and size of the last dimension of a char array that has become strings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub characters: Option<(String, u64)>,
    /// Each axis whose dimension is that of an earlier axis, with that one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repeats: Vec<(usize, usize)>,
    pub codec: Option<Codec>,
    /// In the file's order.
    pub attributes: Vec<AttributeEntry>,
    /// The attributes that decoding has made.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub added: Vec<String>,
}

/// An attribute's name, its stored type, and its stored items as text if the table has other ones or none.
#[derive(Debug, Serialize, Deserialize)]
pub struct AttributeEntry(pub String, #[serde(with = "type_name")] pub Type, pub Option<Vec<String>>);

impl AttributeEntry {
    /// Spells out a value. JSON has no number for NaN, which is a common fill.
    pub fn spell(value: &Attribute) -> Vec<String> {
        let spell = |item: &Item| match item {
            Item::Int(value) => value.to_string(),
            Item::UInt(value) => value.to_string(),
            Item::Float(value) => format!("{value:?}"),
            Item::Bool(value) => u8::from(*value).to_string(),
            Item::Text(text) => text.clone(),
        };
        value.items().iter().map(spell).collect()
    }

    /// The stored value, if it is here and not in the table.
    pub fn value(&self) -> Option<Attribute> {
        let parse = |text: &String| match self.1 {
            Type::Char | Type::Bytes | Type::Utf8 => Some(Item::Text(text.clone())),
            Type::Float32 | Type::Float64 => text.parse().ok().map(Item::Float),
            Type::Bool => Some(Item::Bool(text == "1")),
            _ => text.parse().map(Item::Int).or_else(|_| text.parse().map(Item::UInt)).ok(),
        };
        let mut items: Vec<Item> = self.2.as_ref()?.iter().map(parse).collect::<Option<_>>()?;
        Some(if items.len() == 1 { Attribute::One(items.remove(0)) } else { Attribute::Many(items) })
    }
}

impl Structure {
    /// As JSON in zlib. Each row has a copy in memory, so it must be small there too.
    pub fn compress(&self) -> Buffer {
        let json = serde_json::to_vec(self).expect("plain data");
        let mut compressed = Vec::new();
        ZlibEncoder::new(&json[..], Compression::default()).read_to_end(&mut compressed).expect("all in memory");
        compressed.into()
    }

    /// Reads what [`Self::compress`] has made.
    pub fn inflate(compressed: &[u8]) -> Result<Self, Error> {
        let mut json = Vec::new();
        ZlibDecoder::new(compressed).take(MAX_JSON_BYTES).read_to_end(&mut json)?;
        Ok(serde_json::from_slice(&json)?)
    }
}

/// Types by name, which NumPy understands too where it has them.
mod type_name {
    use ndkeep_plugin::Type;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    /// In the order of their codes, which start at 1.
    const NAMES: [&str; 17] = [
        "int8",
        "int16",
        "int32",
        "int64",
        "uint8",
        "uint16",
        "uint32",
        "uint64",
        "float32",
        "float64",
        "bool",
        "char",
        "bytes",
        "utf8",
        "datetime64[us]",
        "timedelta64[us]",
        "timedelta64[ns]",
    ];

    pub fn serialize<S: Serializer>(kind: &Type, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(NAMES[*kind as usize - 1])
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Type, D::Error> {
        let name = <&str>::deserialize(from)?;
        let position = NAMES.iter().position(|known| *known == name);
        position.and_then(|at| Type::from_code(at as u32 + 1)).ok_or_else(|| D::Error::unknown_variant(name, &NAMES))
    }
}
