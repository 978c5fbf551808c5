//! One of the conditions that a point must meet.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch, RecordBatchOptions};
use arrow::buffer::BooleanBuffer;
use arrow::compute::FilterPredicate;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::PhysicalExpr;

use super::Points;
use super::block::{Block, Window};
use crate::error::Result;

/// Whether a point's own columns decide the condition, and always alike.
pub fn stands_alone(condition: &Expr) -> bool {
    let needs_more = |expr: &Expr| {
        let is_subquery =
            matches!(expr, Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_) | Expr::SetComparison(_));
        Ok(is_subquery || matches!(expr, Expr::OuterReferenceColumn(..)))
    };
    !condition.is_volatile() && condition.exists(needs_more).is_ok_and(|found| !found)
}

/// A condition that is ready to be evaluated.
pub struct Condition {
    /// The relation's columns that it looks at.
    pub columns: Vec<usize>,
    schema: SchemaRef,
    pub test: Arc<dyn PhysicalExpr>,
}

impl Condition {
    pub fn new(condition: &Expr, points: &Points, session: &dyn Session) -> Result<Self> {
        let all = points.schema();
        let named = condition.column_refs().into_iter().map(|column| all.index_of(&column.name));
        let mut columns = named.collect::<Result<Vec<_>, _>>()?;
        columns.sort_unstable();
        let schema = Arc::new(all.project(&columns)?);
        let test = session.create_physical_expr(condition.clone(), &DFSchema::try_from(schema.clone())?)?;
        Ok(Self { columns, schema, test })
    }

    /// Says for each of the chosen points whether the condition is true. Null counts as false.
    pub fn evaluate(&self, block: &Block, window: &Window, chosen: Option<&FilterPredicate>) -> Result<BooleanBuffer> {
        let batch = batch(block, &self.schema, &self.columns, window, chosen)?;
        let result = self.test.evaluate(&batch)?.into_array(batch.num_rows())?;
        let result = arrow::compute::cast(&result, &DataType::Boolean)?;
        let is_true = result.as_boolean().values();
        Ok(result.nulls().map_or_else(|| is_true.clone(), |nulls| is_true & nulls.inner()))
    }
}

/// These columns at the chosen points of a window.
pub fn batch(
    block: &Block,
    schema: &SchemaRef,
    columns: &[usize],
    window: &Window,
    chosen: Option<&FilterPredicate>,
) -> Result<RecordBatch> {
    let arrays = columns.iter().map(|&column| block.column(column, window, chosen)).collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(chosen.map_or(window.points, FilterPredicate::count)));
    Ok(RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?)
}
