//! Reading a job file recurses, so it gets a stack that holds the deepest file that is allowed, whichever thread asks.

use std::{
    cell::Cell,
    io,
    thread::{Builder, Scope, ScopedJoinHandle},
};

thread_local! {
    static IS_DEEP: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn run<T: Send>(work: impl FnOnce() -> T + Send) -> io::Result<T> {
    if IS_DEEP.get() { Ok(work()) } else { std::thread::scope(|threads| spawn(threads, work).map(join)) }
}

/// For loading many files: a thread for each would cost as much as reading it.
pub(crate) fn load_each<I: Sync, T: Send>(items: &[I], load: impl Fn(&I) -> T + Sync) -> Vec<T> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let load_share = |share: &[I]| share.iter().map(&load).collect::<Vec<T>>();
    std::thread::scope(|threads| {
        let shares = items.chunks(items.len().div_ceil(cores).max(1));
        let started: Vec<_> = shares.map(|share| (share, spawn(threads, || load_share(share)))).collect();
        started.into_iter().flat_map(|(share, thread)| thread.map_or_else(|_| load_share(share), join)).collect()
    })
}

fn spawn<'scope, T: Send + 'scope>(
    threads: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> io::Result<ScopedJoinHandle<'scope, T>> {
    Builder::new().stack_size(64 << 20).spawn_scoped(threads, || {
        IS_DEEP.set(true);
        work()
    })
}

fn join<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
