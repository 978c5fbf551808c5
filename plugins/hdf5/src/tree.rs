//! Walks a file's groups, following soft links but no loops and no links to other files.

use std::path::Path;

use hdf5_metno::{File, Group, IndexType, IterationOrder, LinkType, Location, LocationToken, LocationType};
use ndkeep_plugin::{Describer, Error, ErrorKind, Owner, Result};

use crate::dataset::Stored;
use crate::handle::{self, corrupt};
use crate::{attributes, superblock};

const MAX_DEPTH: usize = 64;
const MAX_OBJECTS: usize = 100_000;

pub struct Tree {
    /// Each group with the prefix of the names in it: `""`, `"a/"`, `"a/b/"`.
    pub(crate) groups: Vec<(String, Group)>,
    pub datasets: Vec<Stored>,
    /// Links that lead nowhere or are not followed, with the reason.
    pub unfollowed: Vec<(String, &'static str)>,
}

impl Tree {
    pub fn open(path: &Path) -> Result<Self> {
        handle::initialise();
        superblock::check_length(path)?;
        let root = File::open(path).and_then(|file| file.group("/")).map_err(corrupt)?;
        let mut tree = Self { groups: Vec::new(), datasets: Vec::new(), unfollowed: Vec::new() };
        tree.walk(root, String::new(), &mut Vec::new())?;
        Ok(tree)
    }

    /// The path of each group but the root.
    pub fn group_paths(&self) -> impl Iterator<Item = &str> {
        self.groups.iter().filter_map(|(prefix, _)| prefix.strip_suffix('/'))
    }

    /// Describes attributes of the group with this prefix, as global ones.
    pub fn describe_group_attributes(
        &self,
        prefix: &str,
        wanted: impl Fn(&str) -> bool,
        out: &mut Describer,
    ) -> Result<()> {
        let group = self.groups.iter().find(|(known, _)| known == prefix);
        let (_, group) = group.ok_or_else(|| Error::corrupt(format!("the group {prefix} cannot be found")))?;
        attributes::describe(group, prefix, wanted, Owner::GLOBAL, out)
    }

    /// Describes attributes of every group, as global ones.
    pub fn describe_all_group_attributes(&self, wanted: impl Fn(&str) -> bool, out: &mut Describer) -> Result<()> {
        self.groups
            .iter()
            .try_for_each(|(prefix, group)| attributes::describe(group, prefix, &wanted, Owner::GLOBAL, out))
    }

    /// Whether any attribute has more than one axis.
    pub fn has_matrix_attribute(&self) -> bool {
        let has_one = |object: &Location| {
            let names = object.attr_names().unwrap_or_default();
            names.iter().any(|name| object.attr(name).is_ok_and(|attribute| attribute.ndim() > 1))
        };
        self.groups.iter().any(|(_, group)| has_one(group))
            || self.datasets.iter().any(|stored| has_one(&stored.dataset))
    }

    fn walk(&mut self, group: Group, prefix: String, ancestors: &mut Vec<LocationToken>) -> Result<()> {
        ancestors.push(group.loc_info().map_err(corrupt)?.token);
        self.groups.push((prefix.clone(), group.clone()));
        for (name, link) in group.links(IndexType::Name, IterationOrder::Increasing).map_err(corrupt)? {
            if ancestors.len() > MAX_DEPTH || self.groups.len() + self.datasets.len() > MAX_OBJECTS {
                let limits = format!("it has more than {MAX_OBJECTS} objects, or groups more than {MAX_DEPTH} deep");
                return Err(Error::new(ErrorKind::TooLarge, limits));
            }
            let path = format!("{prefix}{name}");
            if link.link_type == LinkType::External {
                self.unfollowed.push((path, "it is a link to another file"));
                continue;
            }
            let target = match group.loc_info_by_name(&name) {
                Err(_) if link.link_type == LinkType::Soft => {
                    self.unfollowed.push((path, "it is a link to nothing in this file"));
                    continue;
                }
                target => target.map_err(corrupt)?,
            };
            match target.loc_type {
                LocationType::Group if ancestors.contains(&target.token) => {
                    self.unfollowed.push((path, "it is a link back to a group that holds it"));
                }
                LocationType::Group => self.walk(group.group(&name).map_err(corrupt)?, path + "/", ancestors)?,
                LocationType::Dataset => {
                    self.datasets.push(Stored::new(path, group.dataset(&name).map_err(corrupt)?, target.token)?);
                }
                _ => {}
            }
        }
        ancestors.pop();
        Ok(())
    }
}
