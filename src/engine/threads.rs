use crate::domain::{At, Result};

/// Runs one task on each thread of a pool of its own. In a shared pool, flows that wait would hold up others.
pub(super) fn on_threads<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Result<Vec<T>> {
    let pool =
        rayon::ThreadPoolBuilder::new().num_threads(count).stack_size(8 << 20).build().at("can't start threads")?;
    Ok(pool.broadcast(|thread| work(thread.index())))
}
