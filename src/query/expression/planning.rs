//! Plans an expression for inputs of given types, with the meaning that it has in a query.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, ExprSchemable, lit};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::prelude::SessionConfig;
use datafusion::sql::sqlparser::ast::{self, ExprWithAlias};

use crate::error::{Error, Result};
use crate::query::sql::{complaints, meaning};
use crate::table::dialect;

/// The functions that may give a value although an argument is null.
const TAKE_NULLS: [&str; 13] = [
    "coalesce",
    "nvl",
    "nvl2",
    "nanvl",
    "isnan",
    "nullif",
    "greatest",
    "least",
    "concat",
    "concat_ws",
    "make_array",
    "struct",
    "named_struct",
];

/// Making one takes as long as reading several small files.
pub static SESSION: LazyLock<SessionState> =
    LazyLock::new(|| dialect::session(SessionConfig::new(), Arc::default()).state());

/// The column that stands for the name at this position.
pub fn stand_in(position: usize) -> String {
    format!("ndkeep_{position}_")
}

/// An expression that is ready to be evaluated.
pub struct Plan {
    expression: Arc<dyn PhysicalExpr>,
    inputs: SchemaRef,
}

impl Plan {
    pub fn new(tree: &ast::Expr, types: &[DataType]) -> Result<Self> {
        let field = |(position, kind): (usize, &DataType)| Field::new(stand_in(position), kind.clone(), true);
        let inputs = Arc::new(Schema::new(types.iter().enumerate().map(field).collect::<Vec<_>>()));
        let expression = plan(tree, &inputs).map_err(reworded)?;
        Ok(Self { expression, inputs })
    }

    pub fn evaluate(&self, inputs: Vec<ArrayRef>, rows: usize) -> Result<ArrayRef> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(self.inputs.clone(), inputs, &options)?;
        let result = self.expression.evaluate(&batch).and_then(|value| value.into_array(rows));
        result.map_err(|error| reworded(error.into()))
    }
}

fn plan(tree: &ast::Expr, inputs: &SchemaRef) -> Result<Arc<dyn PhysicalExpr>> {
    let types = DFSchema::try_from(inputs.clone())?;
    let logical =
        SESSION.create_logical_expr_from_sql_expr(ExprWithAlias { expr: tree.clone(), alias: None }, &types)?;
    let logical = logical.transform_up(|expr| Ok(Transformed::yes(spread_lack(expr, &types))))?.data;
    let as_null = |expr| Ok(Transformed::yes(if is_lacking(&expr, &types) { lit(ScalarValue::Null) } else { expr }));
    let logical = logical.transform_up(as_null)?.data;
    let logical = meaning::mend_expression(logical, &types)?.data;
    dialect::compile(logical, inputs)
}

fn is_lacking(expr: &Expr, types: &DFSchema) -> bool {
    matches!(expr, Expr::Column(_)) && expr.get_type(types).is_ok_and(|kind| kind.is_null())
}

/// What is computed from a name that is lacking is lacking too. DataFusion would guess a type, and then refuse it.
fn spread_lack(expr: Expr, types: &DFSchema) -> Expr {
    let operands: Vec<&Expr> = match &expr {
        Expr::Negative(operand) => vec![operand],
        Expr::Cast(cast) => vec![&cast.expr],
        Expr::TryCast(cast) => vec![&cast.expr],
        Expr::Between(between) => vec![&between.expr],
        Expr::InList(list) => vec![&list.expr],
        Expr::BinaryExpr(binary) if binary.op.returns_null_on_null() => vec![&binary.left, &binary.right],
        Expr::ScalarFunction(call) if !TAKE_NULLS.contains(&call.name()) => call.args.iter().collect(),
        _ => Vec::new(),
    };
    operands.into_iter().find(|operand| is_lacking(operand, types)).cloned().unwrap_or(expr)
}

fn reworded(error: Error) -> Error {
    complaints::reword(&error.message.replace("Invalid user input: ", ""), None).0
}
