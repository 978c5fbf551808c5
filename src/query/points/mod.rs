//! The relation `points`: variables broadcast by dimension name.
//!
//! Each dataset has a `grid` of points. The `reader` drops the datasets that cannot match, and reads the others as
//! `block`s. Those give their points in windows, where a column is a few `runs` through the values that were read.

mod block;
mod condition;
mod grid;
mod reader;
mod repeats;
mod runs;
pub mod survey;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use reader::PointsReader;
pub use repeats::without_repeats;

use super::columns::{Detail, SplitLeaves, Units, Variable};
use super::reading::ReadExec;
use super::text::Text;
use crate::table::{Portion, Snapshot};

/// What a column shows at each point.
#[derive(Clone)]
pub enum Content {
    /// The value of the variable at this position in [`Points::variables`].
    Values(usize),
    /// The same, with NaN and -0.0 left as they are. It is only shown, and never computed with.
    StoredValues(usize),
    /// The point's index along this dimension.
    Index(String),
    Detail(Detail),
}

impl Content {
    fn variable(&self) -> Option<usize> {
        match self {
            Self::Values(variable) | Self::StoredValues(variable) => Some(*variable),
            Self::Index(_) | Self::Detail(_) => None,
        }
    }
}

/// One use of the relation in a statement.
#[derive(Clone)]
pub struct Points {
    snapshot: Snapshot,
    rows: Vec<Portion>,
    variables: Vec<Variable>,
    /// How many of the variables, from the first, make the points. The others must fit their dimensions.
    spanning: usize,
    fields: Vec<Field>,
    contents: Vec<Content>,
    splits: SplitLeaves,
    text: Arc<Text>,
    /// Where to note the variables' units, if anywhere.
    pub units: Option<Arc<Units>>,
}

impl Points {
    /// The points of these variables in these rows, so far without any column.
    pub fn new(snapshot: &Snapshot, rows: Vec<Portion>, variables: Vec<Variable>, text: &Arc<Text>) -> Self {
        Self {
            snapshot: snapshot.clone(),
            rows,
            spanning: variables.len(),
            variables,
            fields: Vec::new(),
            contents: Vec::new(),
            splits: SplitLeaves::of(snapshot),
            text: text.clone(),
            units: None,
        }
    }

    /// The variables that make the points.
    pub fn spanning(&self) -> &[Variable] {
        &self.variables[..self.spanning]
    }

    /// The position of a variable. One that is new is added, and leaves the points as they are.
    pub fn position_of(&mut self, variable: Variable) -> usize {
        self.variables.iter().position(|known| known.name == variable.name).unwrap_or_else(|| {
            self.variables.push(variable);
            self.variables.len() - 1
        })
    }

    /// Adds a column.
    pub fn add(&mut self, name: &str, kind: DataType, content: Content) {
        self.fields.push(Field::new(name, kind, true));
        self.contents.push(content);
    }

    /// The names of the columns so far.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.fields.iter().map(Field::name)
    }
}

impl std::fmt::Debug for Points {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let names: Vec<&str> = self.spanning().iter().map(|variable| variable.name.as_str()).collect();
        write!(f, "points({})", names.join(", "))
    }
}

#[async_trait]
impl TableProvider for Points {
    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(self.fields.clone()))
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::common::Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match condition::stands_alone(filter) {
            true => TableProviderFilterPushDown::Exact,
            false => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        let shown = projection.cloned().unwrap_or_else(|| (0..self.fields.len()).collect());
        let schema = Arc::new(self.schema().project(&shown)?);
        let reader = PointsReader::new(self.clone(), shown, schema.clone(), filters, session)?;
        Ok(Arc::new(ReadExec::new(Arc::new(reader), schema, &self.rows, session.config().target_partitions())))
    }
}
