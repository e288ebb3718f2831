//! Runs CPU-bound work on a rayon thread pool, and work that waits for a disk on its own threads.

use std::panic::resume_unwind;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{io, thread};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// The main thread's stack size, which deeply nested documents and templates need.
const STACK_BYTES: usize = 8 << 20;

const MIN_PARALLEL_SMALL_ITEMS: usize = 128;

/// Concurrent syncs share the file system's journal commits and the disk's cache flushes.
const MAX_DISK_THREADS: usize = 16;

/// `None` if the process cannot start threads, in which case work runs on the calling thread.
static THREAD_POOL: LazyLock<Option<ThreadPool>> =
    LazyLock::new(|| ThreadPoolBuilder::new().stack_size(STACK_BYTES).build().ok());

/// Applies `transform` to each of `items`, and returns the results in the same order.
pub(crate) fn map_in_parallel<'a, T: Sync, R: Send>(
    items: &'a [T],
    transform: impl Fn(&'a T) -> R + Send + Sync,
) -> Vec<R> {
    if items.len() > 1
        && let Some(pool) = &*THREAD_POOL
    {
        return pool.install(|| items.par_iter().map(transform).collect());
    }
    items.iter().map(transform).collect()
}

/// [`map_in_parallel`] for items that take microseconds, so that a few don't start the pool.
pub(crate) fn map_small_items<'a, T: Sync, R: Send>(
    items: &'a [T],
    transform: impl Fn(&'a T) -> R + Send + Sync,
) -> Vec<R> {
    if items.len() < MIN_PARALLEL_SMALL_ITEMS {
        return items.iter().map(transform).collect();
    }
    map_in_parallel(items, transform)
}

/// Applies `operation`, which waits for a disk, to all `items` concurrently.
pub(crate) fn run_disk_operations<T: Sync>(
    items: &[T],
    operation: impl Fn(&T) -> io::Result<()> + Sync,
) -> io::Result<()> {
    let next_index = AtomicUsize::new(0);
    let run_worker = || {
        std::iter::from_fn(|| items.get(next_index.fetch_add(1, Relaxed))).try_for_each(&operation)
    };
    thread::scope(|scope| {
        // On a fast disk, the first threads finish before the others would start.
        let threads: Vec<_> = (1..items.len().min(MAX_DISK_THREADS))
            .take_while(|_| next_index.load(Relaxed) + 1 < items.len())
            .map_while(|_| thread::Builder::new().spawn_scoped(scope, run_worker).ok())
            .collect();
        run_worker()?;
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}

/// Frees a large `value` without making the caller wait.
pub(crate) fn drop_in_background(value: impl Send + 'static) {
    if let Some(pool) = &*THREAD_POOL {
        pool.spawn(move || drop(value));
    }
}
