//! Plans and runs a statement with DataFusion.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::common::format::MetricType;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::context::SQLOptions;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::sql::sqlparser::ast::Statement;
use futures::StreamExt;
use futures::stream::BoxStream;

use super::{errors, meaning, origins, parse};
use crate::error::Result;
use crate::query::text::Text;
use crate::runtime::{block_on, cores};
use crate::table::dialect;

/// A session for one statement.
pub struct Engine {
    session: SessionContext,
    text: Arc<Text>,
    memory_bytes: usize,
    keeps_table_order: bool,
}

/// The rows of a statement, and the types in which they are to be handed out.
pub struct Running {
    pub schema: SchemaRef,
    pub batches: BoxStream<'static, Result<RecordBatch>>,
    /// For each column, the one of a relation that it has its values from, if any.
    pub origins: Vec<Option<String>>,
}

/// Removes what a query has spilled. DataFusion does that when its last task ends, which the process may not see.
struct Spills(Arc<RuntimeEnv>);

impl Drop for Spills {
    fn drop(&mut self) {
        for folder in self.0.disk_manager.temp_dir_paths() {
            let _ = std::fs::remove_dir_all(folder);
        }
    }
}

impl Engine {
    pub fn new(memory_bytes: usize, text: &Arc<Text>) -> Result<Self> {
        // Reading already uses every core, so handing batches round would only cost time.
        let mut config = SessionConfig::new().with_target_partitions(cores()).with_round_robin_repartition(false);
        let options = config.options_mut();
        // It would move `attrs.cruise` out of a condition, where `points` can no longer skip datasets by it.
        options.optimizer.enable_leaf_expression_pushdown = false;
        options.explain.physical_plan_only = true;
        options.explain.analyze_level = MetricType::Summary;
        let reserved = &mut options.execution.sort_spill_reservation_bytes;
        *reserved = (*reserved).min(memory_bytes / (4 * cores()));
        let runtime = RuntimeEnvBuilder::new().with_memory_pool(Arc::new(FairSpillPool::new(memory_bytes)));
        let session = dialect::session(config, runtime.build_arc()?);
        // With this rule, `GROUP BY` a constant makes a group even where there is no row.
        session.remove_optimizer_rule("eliminate_group_by_constant");
        // DataFusion's hints recommend this function, which it lacks.
        session.register_udaf(first_value_udaf().as_ref().clone().with_aliases(["any_value"]));
        Ok(Self { session, text: text.clone(), memory_bytes, keeps_table_order: false })
    }

    /// Gives the rows in table order, even where the statement joins.
    pub fn in_table_order(self) -> Self {
        Self { keeps_table_order: true, ..self }
    }

    pub fn register(&self, name: &str, relation: Arc<dyn TableProvider>) -> Result<()> {
        self.session.register_table(TableReference::bare(name), relation)?;
        Ok(())
    }

    /// `known_names` are what a wrong name may have been meant as.
    pub fn start(self, statement: Statement, known_names: Vec<String>) -> Result<Running> {
        let Self { session, text, memory_bytes, keeps_table_order } = self;
        let refused = |error| errors::of_planning(error, &text, &known_names);
        let mut state = session.state();
        let statement = datafusion::sql::parser::Statement::Statement(Box::new(statement));
        let plan = block_on(state.statement_to_plan(statement)).map_err(refused)?;
        let reading_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
        reading_only.verify_plan(&plan).map_err(|_| text.about(parse::only_reads()))?;
        let origins = (0..plan.schema().fields().len()).map(|position| origins::of_column(&plan, position)).collect();
        let plan = meaning::mend(plan).map_err(refused)?;

        if keeps_table_order || only_lists(&plan) {
            let options = state.config_mut().options_mut();
            options.execution.target_partitions = 1;
            options.optimizer.join_reordering = !keeps_table_order;
        }
        let physical = block_on(state.create_physical_plan(&plan)).map_err(refused)?;
        let is_explanation = matches!(plan, LogicalPlan::Explain(_) | LogicalPlan::Analyze(_));
        let schema = if is_explanation { plan_schema() } else { plain_schema(&physical.schema()) };
        let spills = Spills(state.runtime_env().clone());
        let stream = block_on(async { datafusion::physical_plan::execute_stream(physical, state.task_ctx()) });
        let batches = stream.map_err(refused)?.map(move |batch| {
            let _kept_until_the_end = &spills;
            let batch = batch.map_err(|error| errors::of_running(error, memory_bytes))?;
            if is_explanation { lines_of_plan(&batch) } else { Ok(batch) }
        });
        Ok(Running { schema, batches: batches.boxed(), origins })
    }
}

/// Whether a plan just chooses rows and columns. Its rows then come in table order, which costs no speed.
fn only_lists(plan: &LogicalPlan) -> bool {
    use LogicalPlan::{Filter, Limit, Projection, SubqueryAlias, TableScan};
    let does_more = |node: &LogicalPlan| {
        Ok(!matches!(node, Projection(_) | Filter(_) | Limit(_) | SubqueryAlias(_) | TableScan(_)))
    };
    plan.exists(does_more).is_ok_and(|found| !found)
}

/// With one type for all text, which every format and reader knows.
fn plain_schema(schema: &Schema) -> SchemaRef {
    let plain = |field: &Arc<Field>| {
        let kind = match field.data_type() {
            DataType::Dictionary(_, kind) => kind,
            kind => kind,
        };
        Field::new(field.name(), if kind.is_string() { DataType::Utf8 } else { kind.clone() }, true)
    };
    Arc::new(Schema::new(schema.fields().iter().map(plain).collect::<Vec<_>>()))
}

fn plan_schema() -> SchemaRef {
    Arc::new(Schema::new(vec![Field::new("plan", DataType::Utf8, true)]))
}

/// DataFusion gives a whole plan in the second column of one row.
fn lines_of_plan(batch: &RecordBatch) -> Result<RecordBatch> {
    let lines = batch.column(1).as_string::<i32>().iter().flatten().flat_map(str::lines).map(Some);
    Ok(RecordBatch::try_new(plan_schema(), vec![Arc::new(lines.collect::<StringArray>())])?)
}
