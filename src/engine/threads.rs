use std::num::NonZeroUsize;

use crate::{
    domain::{At, Error, Result},
    expr::{Scope, Templated},
};

const MAX_THREADS: usize = 1000;

/// The option `threads` of a chunk or of partitions.
pub(super) fn thread_count(option: &Option<Templated<NonZeroUsize>>, scope: &dyn Scope) -> Result<usize> {
    let cores = || std::thread::available_parallelism().ok();
    match Templated::optional(option, scope)?.or_else(cores).map_or(1, NonZeroUsize::get) {
        threads @ ..=MAX_THREADS => Ok(threads),
        threads => Err(Error::fatal(format_args!("`threads` is {threads}, but a step can have at most {MAX_THREADS}"))),
    }
}

/// Runs one task on each thread of a pool of its own. In a shared pool, flows that wait would hold up others.
pub(super) fn on_threads<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Result<Vec<T>> {
    let pool =
        rayon::ThreadPoolBuilder::new().num_threads(count).stack_size(8 << 20).build().at("can't start threads")?;
    Ok(pool.broadcast(|thread| work(thread.index())))
}
