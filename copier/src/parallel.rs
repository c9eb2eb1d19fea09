//! Plain threads for work that waits on a file system. They sleep rather than spin, since there
//! are many more of them than cores.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

/// Enough to hide a network file system's round trips.
pub const THREADS: usize = 32;

/// A panic in another thread ends the command anyway, when its scope is joined.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` on this thread and on up to `threads - 1` others: login nodes often cap their number.
pub fn together(threads: usize, work: impl Fn() + Sync) {
    thread::scope(|scope| {
        for _ in 1..threads {
            if thread::Builder::new().spawn_scoped(scope, &work).is_err() {
                break;
            }
        }
        work();
    });
}

/// Starts the items in order, and starts no more after an error.
pub fn try_each<T: Sync, E: Send>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let next = AtomicUsize::new(0);
    let failure = Mutex::new(None);
    together(threads.min(items.len()), || {
        while let Some(item) = items.get(next.fetch_add(1, Relaxed)) {
            if let Err(error) = work(item) {
                next.store(items.len(), Relaxed);
                lock(&failure).get_or_insert(error);
            }
        }
    });
    lock(&failure).take().map_or(Ok(()), Err)
}

/// The results, in the items' order.
pub fn map<T: Sync, U: Send>(items: &[T], threads: usize, work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    if threads <= 1 {
        return items.iter().map(work).collect();
    }
    let runs: Vec<_> = items
        .chunks((items.len() / (threads * 8)).max(1))
        .map(|run| (run, Mutex::new(Vec::new())))
        .collect();
    let Ok(()) = try_each(&runs, threads, |(run, results)| {
        *lock(results) = run.iter().map(&work).collect();
        Ok::<_, std::convert::Infallible>(())
    });
    let mut all = Vec::with_capacity(items.len());
    for (_, results) in runs {
        all.append(&mut lock(&results));
    }
    all
}

/// Works through items that each give rise to more, the newest first.
pub fn explore<T: Send>(first: T, threads: usize, work: impl Fn(T) -> Vec<T> + Sync) {
    struct Pile<T> {
        waiting: Vec<T>,
        unfinished: usize,
    }
    let pile = Mutex::new(Pile {
        waiting: vec![first],
        unfinished: 1,
    });
    let changed = Condvar::new();
    together(threads, || {
        let mut held = lock(&pile);
        while held.unfinished > 0 {
            let Some(item) = held.waiting.pop() else {
                held = changed.wait(held).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            drop(held);
            let found = work(item);
            held = lock(&pile);
            held.unfinished = held.unfinished + found.len() - 1;
            // This thread takes one of them itself.
            (1..found.len().min(threads)).for_each(|_| changed.notify_one());
            held.waiting.extend(found);
        }
        changed.notify_all();
    });
}
