//! Spreads the reading of a relation's portions over the cores, and shows it to DataFusion as one node of a plan.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};

use crate::error::{Error, Result};
use crate::runtime::{block_on, cores};
use crate::table::Portion;

/// Each task that runs ahead holds its rows in memory, and a row may be large.
const MOST_TASKS_AHEAD: usize = 4;

/// Works on several items at once, each on a thread that may block. The results keep their order.
pub fn in_parallel<T: Send + 'static, U: Send + 'static>(
    items: impl Stream<Item = Result<T>> + Send + 'static,
    at_once: usize,
    work: impl Fn(T) -> Result<U> + Send + Sync + 'static,
) -> BoxStream<'static, Result<U>> {
    let work = Arc::new(work);
    let tasks = items.map_ok(move |item| {
        let work = work.clone();
        let task = tokio::task::spawn_blocking(move || work(item));
        async {
            task.await.unwrap_or_else(|error| match error.try_into_panic() {
                Ok(panic) => std::panic::resume_unwind(panic),
                Err(error) => Err(Error::stopped(error)),
            })
        }
    });
    tasks.try_buffered(at_once).boxed()
}

/// Does something with every portion on all cores, and hands over the results in table order.
pub fn survey<U: Send + 'static>(
    rows: &[Portion],
    work: impl Fn(Portion) -> Result<U> + Send + Sync + 'static,
    mut each: impl FnMut(U),
) -> Result<()> {
    let portions: Vec<Result<Portion>> = rows.iter().cloned().map(Ok).collect();
    block_on(in_parallel(futures::stream::iter(portions), cores(), work).try_for_each(|result| {
        each(result);
        std::future::ready(Ok(()))
    }))
}

/// What has become of the datasets so far. A row of a split file counts as one.
#[derive(Default)]
pub struct Tally {
    read: AtomicUsize,
    skipped_by_stats: AtomicUsize,
    skipped_otherwise: AtomicUsize,
    tiles_read: AtomicUsize,
    tiles_skipped: AtomicUsize,
}

impl Tally {
    /// Counts a portion: its rows, those that the stats have left, and those whose values are read in the end.
    pub fn add(&self, rows: usize, after_stats: usize, read: usize) {
        self.read.fetch_add(read, Ordering::Relaxed);
        self.skipped_by_stats.fetch_add(rows - after_stats, Ordering::Relaxed);
        self.skipped_otherwise.fetch_add(after_stats - read, Ordering::Relaxed);
    }

    /// Counts the tiles of a variable in datasets that were read.
    pub fn add_tiles(&self, read: usize, all: usize) {
        self.tiles_read.fetch_add(read, Ordering::Relaxed);
        self.tiles_skipped.fetch_add(all - read, Ordering::Relaxed);
    }
}

/// A relation, with the columns and the conditions that one query needs of it.
pub trait Reader: fmt::Display + Send + Sync {
    /// The relation's rows in these portions, in their order.
    fn batches(
        self: Arc<Self>,
        portions: Vec<Portion>,
        at_once: usize,
        tally: Arc<Tally>,
    ) -> BoxStream<'static, Result<RecordBatch>>;
}

/// The node of a plan that reads the table.
pub struct ReadExec {
    reader: Arc<dyn Reader>,
    /// The portions of each of DataFusion's partitions.
    shares: Vec<Vec<Portion>>,
    tally: Arc<Tally>,
    properties: Arc<PlanProperties>,
}

impl ReadExec {
    /// With one partition, the rows come in table order.
    pub fn new(reader: Arc<dyn Reader>, schema: SchemaRef, rows: &[Portion], partitions: usize) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self { reader, shares: deal(rows, partitions), tally: Arc::default(), properties: Arc::new(properties) }
    }
}

/// Gives each partition the same number of rows, from all over the table. It cuts a portion only to even them out.
fn deal(rows: &[Portion], partitions: usize) -> Vec<Vec<Portion>> {
    let fair = rows.iter().map(Portion::len).sum::<usize>().div_ceil(partitions);
    let mut shares = vec![(0, Vec::new()); partitions];
    for portion in rows {
        let mut start = 0;
        while start < portion.len() {
            let (count, share) = shares.iter_mut().min_by_key(|(count, _)| *count).expect("there is a partition");
            let end = portion.len().min(start + fair - *count);
            share.push(portion.part(start..end));
            *count += end - start;
            start = end;
        }
    }
    shares.into_iter().map(|(_, share)| share).collect()
}

impl ExecutionPlan for ReadExec {
    fn name(&self) -> &str {
        "ReadExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> datafusion::common::Result<SendableRecordBatchStream> {
        let at_once = (cores() / self.shares.len() + 1).min(MOST_TASKS_AHEAD);
        let batches = self.reader.clone().batches(self.shares[partition].clone(), at_once, self.tally.clone());
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.err_into())))
    }
}

impl DisplayAs for ReadExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "ReadExec: {}", self.reader)?;
        let Tally { read, skipped_by_stats, skipped_otherwise, tiles_read, tiles_skipped } = &*self.tally;
        match [read, skipped_by_stats, skipped_otherwise].map(|count| count.load(Ordering::Relaxed)) {
            [0, 0, 0] => {}
            [read, by_stats, otherwise] => {
                let skipped = by_stats + otherwise;
                write!(f, ", datasets_read={read}, datasets_skipped={skipped} ({by_stats} by their stats)")?;
            }
        }
        match [tiles_read, tiles_skipped].map(|count| count.load(Ordering::Relaxed)) {
            [0, 0] => Ok(()),
            [read, skipped] => write!(f, ", tiles_read={read}, tiles_skipped={skipped}"),
        }
    }
}

impl fmt::Debug for ReadExec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}
