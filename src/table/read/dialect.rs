//! The SQL that queries and conditions share: DataFusion's, with case-sensitive names and with Lance's additions.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, SchemaRef, TimeUnit};
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, TimezoneInfo, UnaryOperator,
    visit_expressions_mut,
};
use lance_datafusion::planner::Planner;

use crate::error::Result;

/// A session that knows every function, and no table.
pub fn session(mut config: SessionConfig, runtime: Arc<RuntimeEnv>) -> SessionContext {
    let parser = &mut config.options_mut().sql_parser;
    parser.enable_ident_normalization = false;
    parser.map_string_types_to_utf8view = false;
    parser.collect_spans = true;
    let builder = SessionStateBuilder::new().with_config(config).with_runtime_env(runtime).with_default_features();
    let session = SessionContext::new_with_state(builder.with_type_planner(Arc::new(Types)).build());
    lance_datafusion::udf::register_functions(&session);
    session
}

/// Makes an expression ready to be evaluated on these inputs. It takes Lance's optimiser, which makes -0.0 equal 0.
pub fn compile(logical: datafusion::logical_expr::Expr, inputs: &SchemaRef) -> Result<Arc<dyn PhysicalExpr>> {
    let planner = Planner::new(inputs.clone());
    Ok(planner.create_physical_expr(&planner.optimize_expr(logical)?)?)
}

/// Times count microseconds, as those of a table do. DataFusion's nanoseconds end in 2262.
#[derive(Debug)]
struct Types;

impl TypePlanner for Types {
    fn plan_type_field(&self, written: &ast::DataType) -> datafusion::common::Result<Option<FieldRef>> {
        let kind = match written {
            ast::DataType::Timestamp(None, TimezoneInfo::None) | ast::DataType::Datetime(None | Some(6)) => {
                DataType::Timestamp(TimeUnit::Microsecond, None)
            }
            ast::DataType::Datetime(Some(0)) => DataType::Timestamp(TimeUnit::Second, None),
            ast::DataType::Datetime(Some(3)) => DataType::Timestamp(TimeUnit::Millisecond, None),
            ast::DataType::Datetime(Some(9)) => DataType::Timestamp(TimeUnit::Nanosecond, None),
            ast::DataType::Binary(_) => DataType::Binary,
            _ => return Ok(None),
        };
        Ok(Some(Arc::new(Field::new("", kind, true))))
    }
}

/// Says in plain SQL what conditions may say as in Lance: `is_valid(x)`, and `regexp_match(x, y)` as a test.
pub fn respell_condition(condition: &mut Expr) {
    let _ = visit_expressions_mut(condition, |expr| {
        if let Some([FunctionArg::Unnamed(FunctionArgExpr::Expr(tested))]) = arguments_of("is_valid", expr) {
            *expr = Expr::IsNotNull(Box::new(tested.clone()));
        }
        ControlFlow::<()>::Continue(())
    });
    test_matches(condition);
}

fn test_matches(condition: &mut Expr) {
    match condition {
        Expr::Nested(inner) | Expr::UnaryOp { op: UnaryOperator::Not, expr: inner } => test_matches(inner),
        Expr::BinaryOp { left, op: BinaryOperator::And | BinaryOperator::Or, right } => {
            test_matches(left);
            test_matches(right);
        }
        call if arguments_of("regexp_match", call).is_some() => *call = Expr::IsNotNull(Box::new(call.clone())),
        _ => {}
    }
}

fn arguments_of<'a>(function: &str, expr: &'a Expr) -> Option<&'a [FunctionArg]> {
    match expr {
        Expr::Function(ast::Function { name, args: FunctionArguments::List(list), .. })
            if name.to_string().eq_ignore_ascii_case(function) =>
        {
            Some(&list.args)
        }
        _ => None,
    }
}
