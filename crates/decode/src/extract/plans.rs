//! What is decided about a file's variables before any is read. Files of one pattern share that.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::drop_repeats;
use super::shaping::{Selection, Selector};
use crate::cf::Planned;
use crate::dataset::stored::{Description, Pattern};
use crate::dataset::{Attributes, Header};
use crate::failure::Failure;

const MAX_REMEMBERED_BYTES: usize = 4 << 20;
/// About what a variable takes in a plan, without its attributes.
const VARIABLE_BYTES: usize = 512;

/// The chosen variables of a file, and their headers.
pub struct Plan {
    /// The attributes of its variables have moved into the headers.
    pub selection: Selection,
    pub headers: Vec<Arc<Header>>,
    /// What the headers add to the size of a row.
    pub long_attribute_bytes: u64,
}

/// The plans of the patterns so far.
#[derive(Default)]
pub struct Plans {
    by_pattern: FxHashMap<Pattern, Arc<Plan>>,
    remembered_bytes: usize,
}

/// The bytes of those attributes that count toward the size of a row. Shorter ones are what every file has.
pub fn long_attribute_bytes(attributes: &Attributes) -> u64 {
    attributes.iter().map(|(_, value)| value.bytes() as u64).filter(|&bytes| bytes > 1024).sum()
}

impl Plan {
    fn new(mut selection: Selection) -> Self {
        let header = |(_, variable): &mut (usize, Planned)| {
            let mut attributes = std::mem::take(&mut variable.attributes);
            drop_repeats(&mut attributes, &variable.name, &mut selection.warnings);
            let dimensions = variable.dimensions.iter().map(|(name, _)| name.clone()).collect();
            Arc::new(Header { name: variable.name.clone(), dimensions, attributes })
        };
        let headers: Vec<Arc<Header>> = selection.variables.iter_mut().map(header).collect();
        let long_attribute_bytes = headers.iter().map(|header| long_attribute_bytes(&header.attributes)).sum();
        Self { selection, headers, long_attribute_bytes }
    }

    /// Takes on the sizes of another file of its pattern. Returns whether it suits that file then.
    fn resize(&mut self, description: &Description) -> bool {
        let mut all = self.selection.variables.iter_mut().chain(&mut self.selection.dropped_by_fixes);
        all.all(|(index, planned)| planned.resize(&description.variables[*index]))
    }

    fn bytes(&self) -> usize {
        let attributes = self.headers.iter().flat_map(|header| &header.attributes);
        let attribute_bytes: usize = attributes.map(|(name, value)| name.len() + value.bytes()).sum();
        attribute_bytes + VARIABLE_BYTES * (1 + self.headers.len() + self.selection.dropped_by_fixes.len())
    }
}

impl Plans {
    fn find(&mut self, description: &Description) -> Option<Arc<Plan>> {
        let plan = self.by_pattern.get_mut(description.pattern.as_ref()?)?;
        Arc::get_mut(plan)?.resize(description).then(|| plan.clone())
    }

    fn remember(&mut self, pattern: Pattern, plan: Arc<Plan>) {
        if self.remembered_bytes > MAX_REMEMBERED_BYTES {
            *self = Self::default();
        }
        self.remembered_bytes += plan.bytes();
        self.by_pattern.insert(pattern, plan);
    }
}

impl Selector {
    /// The plan for a file. Its description may lose its variables to that.
    pub(super) fn plan(&mut self, description: &mut Description) -> Result<Arc<Plan>, Failure> {
        if let Some(plan) = self.plans.find(description) {
            return Ok(plan);
        }
        let plan = Arc::new(Plan::new(self.select(description)?));
        if let Some(pattern) = description.pattern.take() {
            self.plans.remember(pattern, plan.clone());
        }
        Ok(plan)
    }
}
