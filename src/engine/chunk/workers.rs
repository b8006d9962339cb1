//! The threads that parse, process and encode frames, in any order.

use std::{
    collections::HashMap,
    sync::{
        Arc, LazyLock, Weak,
        atomic::{AtomicUsize, Ordering},
    },
    time::Instant,
};

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{
    domain::{At, Result},
    item::{
        Batch, Frame, RowMut, Rows,
        cursor::{BATCH_BYTES, Cursor, Processed, Work},
        processor::PureStages,
        reader::FRAME_BYTES,
        router::Router,
    },
};

/// Larger frames and batches are rare, and their memory is given back.
const MAX_SPARE_BYTES: usize = 2 * BATCH_BYTES;

/// All the steps and partitions that ask for so many threads share them, so that they don't multiply.
pub(super) fn pool(threads: usize) -> Result<Arc<ThreadPool>> {
    static POOLS: LazyLock<Mutex<HashMap<usize, Weak<ThreadPool>>>> = LazyLock::new(Mutex::default);
    let mut pools = POOLS.lock();
    if let Some(pool) = pools.get(&threads).and_then(Weak::upgrade) {
        return Ok(pool);
    }
    let builder = ThreadPoolBuilder::new().num_threads(threads).stack_size(8 << 20);
    let pool = Arc::new(builder.thread_name(|number| format!("worker-{number}")).build().at("can't start threads")?);
    pools.insert(threads, Arc::downgrade(&pool));
    Ok(pool)
}

/// All that is done to an item in a pass whose processors are pure. It doesn't change, and all threads share it.
pub(super) struct PurePlan {
    pub stages: PureStages,
    pub router: Arc<Router>,
}

impl Work for &PurePlan {
    const ENDS_AT_REFUSAL: bool = false;

    #[inline(always)]
    fn process(&mut self, first_stage: usize, row: &mut RowMut) -> Result<Processed> {
        self.stages.process(first_stage, row)
    }

    #[inline(always)]
    fn router(&mut self) -> Result<&Router> {
        Ok(&self.router)
    }
}

/// What the threads of one pass share.
pub(super) struct Workshop {
    /// Without one, the workers only parse.
    pub plan: Option<PurePlan>,
    /// The size of frame that makes about one batch.
    frame_bytes: AtomicUsize,
    /// Each can be used again once nobody else holds it.
    frames: Mutex<Vec<Arc<Frame>>>,
    spare_rows: Mutex<Vec<Rows>>,
}

/// A parsed frame, perhaps with its first batch.
pub(super) struct Worked {
    pub cursor: Cursor,
    pub batch: Option<Batch>,
}

impl Workshop {
    pub fn new(plan: Option<PurePlan>) -> Self {
        Self { plan, frame_bytes: FRAME_BYTES.into(), frames: Mutex::default(), spare_rows: Mutex::default() }
    }

    pub fn frame_bytes(&self) -> usize {
        self.frame_bytes.load(Ordering::Relaxed)
    }

    pub fn empty_frame(&self) -> Frame {
        let mut frames = self.frames.lock();
        let unused = frames.iter().position(|frame| Arc::strong_count(frame) == 1).map(|at| frames.swap_remove(at));
        let mut frame = unused.and_then(Arc::into_inner).unwrap_or_default();
        frame.clear();
        frame
    }

    pub fn empty_rows(&self) -> Rows {
        self.spare_rows.lock().pop().unwrap_or_default()
    }

    pub fn recycle(&self, mut rows: Rows) {
        if self.plan.is_some() && rows.bytes() <= MAX_SPARE_BYTES {
            rows.clear();
            self.spare_rows.lock().push(rows);
        }
    }

    pub fn work_on(&self, mut frame: Frame) -> Worked {
        let (start, filled_bytes) = (Instant::now(), frame.bytes());
        frame.parse();
        frame.time += start.elapsed();
        let frame = Arc::new(frame);
        if frame.bytes() <= MAX_SPARE_BYTES {
            self.frames.lock().push(frame.clone());
        }
        let (records, mut cursor) = (frame.records.len(), Cursor::new(frame));
        let batch = self.plan.as_ref().map(|mut plan| cursor.next_batch(records, self.empty_rows(), &mut plan));
        if let Some(batch) = &batch {
            // What doesn't fit into the first batch is left to the committer, so frames shrink where items grow.
            let (made, done) = (batch.rows.bytes().max(1), batch.finished.len().max(1));
            let fitting =
                filled_bytes as f64 * (done as f64 / records.max(1) as f64) * (BATCH_BYTES as f64 / made as f64);
            self.frame_bytes.store(((0.75 * fitting) as usize).clamp(1, FRAME_BYTES), Ordering::Relaxed);
        }
        Worked { cursor, batch }
    }
}
