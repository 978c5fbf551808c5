//! The store that ndkeep lends, as zarrs wants one.

use std::collections::{BTreeMap, BTreeSet};

use ndkeep_plugin::Store;
use zarrs::storage::byte_range::{ByteRange, ByteRangeIterator, InvalidByteRangeError};
use zarrs::storage::{
    ListableStorageTraits, MaybeBytesIterator, ReadableStorageTraits, StorageError, StoreKey, StoreKeys,
    StoreKeysPrefixes, StorePrefix,
};

pub struct Remote {
    store: Store,
    sizes: BTreeMap<String, u64>,
}

impl Remote {
    pub fn new(store: Store) -> ndkeep_plugin::Result<Self> {
        Ok(Self { sizes: store.list()?.into_iter().collect(), store })
    }

    fn under<'a>(&'a self, prefix: &'a StorePrefix) -> impl Iterator<Item = (&'a String, &'a u64)> {
        self.sizes.range(prefix.as_str().to_owned()..).take_while(|(key, _)| key.starts_with(prefix.as_str()))
    }
}

impl ReadableStorageTraits for Remote {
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
            let mut bytes = vec![0; range.length(size) as usize];
            self.store.read(key, range.start(size), &mut bytes).map_err(std::io::Error::other)?;
            Ok(bytes.into())
        }))))
    }

    fn size_key(&self, key: &StoreKey) -> Result<Option<u64>, StorageError> {
        Ok(self.sizes.get(key.as_str()).copied())
    }

    fn supports_get_partial(&self) -> bool {
        true
    }
}

impl ListableStorageTraits for Remote {
    fn list(&self) -> Result<StoreKeys, StorageError> {
        self.list_prefix(&StorePrefix::root())
    }

    fn list_prefix(&self, prefix: &StorePrefix) -> Result<StoreKeys, StorageError> {
        self.under(prefix).map(|(key, _)| Ok(StoreKey::new(key)?)).collect()
    }

    fn list_dir(&self, prefix: &StorePrefix) -> Result<StoreKeysPrefixes, StorageError> {
        let (mut keys, mut folders, start) = (Vec::new(), BTreeSet::new(), prefix.as_str().len());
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
