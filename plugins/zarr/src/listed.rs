//! Objects whose keys are all known in advance, as zarrs wants a store: a zip's, or those that ndkeep lends.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;

use zarrs::storage::byte_range::{ByteRange, ByteRangeIterator, InvalidByteRangeError};
use zarrs::storage::{
    Bytes, ListableStorageTraits, MaybeBytesIterator, ReadableStorageTraits, StorageError, StoreKey, StoreKeys,
    StoreKeysPrefixes, StorePrefix,
};

pub trait Objects: Send + Sync {
    fn sizes(&self) -> ndkeep_plugin::Result<BTreeMap<String, u64>>;
    /// The key is one of `sizes`, and the range lies within its size.
    fn fetch(&self, key: &str, range: Range<u64>) -> ndkeep_plugin::Result<Bytes>;
}

impl Objects for ndkeep_plugin::Store {
    fn sizes(&self) -> ndkeep_plugin::Result<BTreeMap<String, u64>> {
        Ok(self.list()?.into_iter().collect())
    }

    fn fetch(&self, key: &str, range: Range<u64>) -> ndkeep_plugin::Result<Bytes> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.read(key, range.start, &mut bytes)?;
        Ok(bytes.into())
    }
}

pub struct Listed {
    objects: Box<dyn Objects>,
    sizes: BTreeMap<String, u64>,
}

impl Listed {
    pub fn new(objects: impl Objects + 'static) -> ndkeep_plugin::Result<Self> {
        Ok(Self { sizes: objects.sizes()?, objects: Box::new(objects) })
    }

    fn under<'a>(&'a self, prefix: &'a StorePrefix) -> impl Iterator<Item = (&'a String, &'a u64)> {
        self.sizes.range(prefix.as_str().to_owned()..).take_while(|(key, _)| key.starts_with(prefix.as_str()))
    }
}

impl ReadableStorageTraits for Listed {
    fn get_partial_many<'a>(
        &'a self,
        key: &StoreKey,
        ranges: ByteRangeIterator<'a>,
    ) -> Result<MaybeBytesIterator<'a>, StorageError> {
        let Some((key, &size)) = self.sizes.get_key_value(key.as_str()) else { return Ok(None) };
        Ok(Some(Box::new(ranges.map(move |range| {
            let needed = match range {
                ByteRange::FromStart(start, length) => start.saturating_add(length.unwrap_or(0)),
                ByteRange::Suffix(length) => length,
            };
            if needed > size {
                return Err(InvalidByteRangeError::new(range, size).into());
            }
            let start = range.start(size);
            Ok(self.objects.fetch(key, start..start + range.length(size)).map_err(io::Error::other)?)
        }))))
    }

    fn size_key(&self, key: &StoreKey) -> Result<Option<u64>, StorageError> {
        Ok(self.sizes.get(key.as_str()).copied())
    }

    fn supports_get_partial(&self) -> bool {
        true
    }
}

impl ListableStorageTraits for Listed {
    fn list(&self) -> Result<StoreKeys, StorageError> {
        self.list_prefix(&StorePrefix::root())
    }

    fn list_prefix(&self, prefix: &StorePrefix) -> Result<StoreKeys, StorageError> {
        self.under(prefix).map(|(key, _)| Ok(StoreKey::new(key)?)).collect()
    }

    fn list_dir(&self, prefix: &StorePrefix) -> Result<StoreKeysPrefixes, StorageError> {
        let mut keys = Vec::new();
        let mut folders = BTreeSet::new();
        let start = prefix.as_str().len();
        for (key, _) in self.under(prefix) {
            match key[start..].find('/') {
                Some(slash) => drop(folders.insert(&key[..=start + slash])),
                None => keys.push(StoreKey::new(key)?),
            }
        }
        Ok(StoreKeysPrefixes::new(keys, folders.into_iter().map(StorePrefix::new).collect::<Result<_, _>>()?))
    }

    fn size_prefix(&self, prefix: &StorePrefix) -> Result<u64, StorageError> {
        Ok(self.under(prefix).map(|(_, size)| size).sum())
    }
}
