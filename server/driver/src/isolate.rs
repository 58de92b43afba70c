//! Keeps a fault in one piece of analysis from taking the process with it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, anyhow};
use kernlift_core::limits::STACK_BYTES;

/// For state that a panic cannot leave half changed.
pub fn locked<T>(state: &Mutex<T>) -> MutexGuard<'_, T> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Turns a panic into an error.
pub fn catching<T>(work: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let owned = panic.downcast_ref::<String>().map(String::as_str);
        let message = owned.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        anyhow!("internal error, which is a bug in kernlift: {message}")
    })
}

/// [`catching`], on a thread with room for deeply nested code.
pub fn on_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().name("analysis".into()).stack_size(STACK_BYTES);
        let thread = builder.spawn_scoped(scope, || catching(work));
        thread.context("cannot start a thread")?.join().expect("panics have been caught")
    })
}

/// Waits for `work` to run on a thread that all calls share, if that can be started.
pub fn on_one_thread(work: impl FnOnce() + Send) {
    static THREAD: LazyLock<Option<rayon::ThreadPool>> = LazyLock::new(|| {
        rayon::ThreadPoolBuilder::new().num_threads(1).stack_size(STACK_BYTES).build().ok()
    });
    match &*THREAD {
        Some(thread) => thread.install(work),
        None => work(),
    }
}

/// A thread for each core, with room for deeply nested code.
pub fn thread_pool() -> Result<rayon::ThreadPool> {
    rayon::ThreadPoolBuilder::new().stack_size(STACK_BYTES).build().context("cannot start a thread")
}
