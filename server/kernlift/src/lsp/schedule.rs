//! Runs analysis away from the thread that speaks the protocol: first what the user waits for,
//! and nothing that nobody wants any more.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex};

use kernlift_driver::isolate::{locked, on_large_stack};
use tokio::sync::Semaphore;
use tower_lsp_server::jsonrpc::{ErrorCode, Result};

use super::protocol::{error, stale};

/// For each urgency, so that one slow loop holds nothing up, and a burst of keystrokes queues.
const THREADS: usize = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Urgency {
    /// About one place, at which the user waits.
    Now,
    /// About a whole file. It pauses while there is urgent work.
    Idle,
}

pub struct Schedule {
    threads: [Arc<Semaphore>; 2],
    /// How many urgent jobs are queued or running.
    urgent: Mutex<usize>,
    calm: Condvar,
}

/// A job's place in the schedule.
pub struct Turn {
    schedule: Arc<Schedule>,
    urgency: Urgency,
    is_cancelled: Arc<AtomicBool>,
    is_current: Box<dyn Fn() -> bool + Send + Sync>,
}

impl Turn {
    /// Lets more urgent work go first, and says whether the answer is still wanted. Long work
    /// calls this between its steps.
    pub fn proceed(&self) -> bool {
        if self.urgency == Urgency::Idle {
            drop(self.schedule.calm.wait_while(locked(&self.schedule.urgent), |jobs| *jobs > 0));
        }
        !self.is_cancelled.load(Ordering::Relaxed) && (self.is_current)()
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *locked(&self.schedule.urgent) -= usize::from(self.urgency == Urgency::Now);
        self.schedule.calm.notify_all();
    }
}

struct CancelOnDrop(Arc<AtomicBool>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Schedule {
    pub fn new() -> Arc<Schedule> {
        let threads = [(); 2].map(|()| Arc::new(Semaphore::new(THREADS)));
        Arc::new(Schedule { threads, urgent: Mutex::new(0), calm: Condvar::new() })
    }

    /// Runs `work` on another thread, where a panic only fails this job. Dropping the future, as
    /// `$/cancelRequest` does, cancels the job. It fails once `is_current` does, so that work which
    /// has stopped early is never taken for an answer.
    pub async fn run<T: Send + 'static>(
        self: &Arc<Schedule>,
        urgency: Urgency,
        is_current: impl Fn() -> bool + Clone + Send + Sync + 'static,
        work: impl FnOnce(Turn) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let cancel = CancelOnDrop(Arc::default());
        *locked(&self.urgent) += usize::from(urgency == Urgency::Now);
        let turn = Turn {
            schedule: self.clone(),
            urgency,
            is_cancelled: cancel.0.clone(),
            is_current: Box::new(is_current.clone()),
        };
        // Messages that have already arrived may cancel this job, or be more urgent.
        tokio::task::yield_now().await;
        let thread = self.threads[urgency as usize].clone().acquire_owned().await;
        let outcome = tokio::task::spawn_blocking(move || {
            let _thread = thread;
            on_large_stack(|| if turn.proceed() { work(turn) } else { Err(stale()) })
        });
        let outcome = outcome.await.unwrap_or_else(|cause| Err(cause.into()));
        let answer =
            outcome.map_err(|cause| error(ErrorCode::InternalError, format!("{cause:#}")))?;
        if is_current() { answer } else { Err(stale()) }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::Pin;
    use std::sync::mpsc::channel;
    use std::task::{Context, Waker};

    use tokio::runtime::{Builder, Runtime};

    use super::*;

    fn runtime() -> Runtime {
        Builder::new_current_thread().build().unwrap()
    }

    fn start<F: Future>(runtime: &Runtime, job: F) -> Pin<Box<F>> {
        let (_inside, mut job) = (runtime.enter(), Box::pin(job));
        // The first poll only yields.
        for _ in 0..2 {
            assert!(job.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        }
        job
    }

    #[test]
    fn a_panic_fails_only_its_own_job() {
        let (runtime, schedule) = (runtime(), Schedule::new());
        let failing = schedule.run::<()>(Urgency::Now, || true, |_| panic!("oops"));
        let failed = runtime.block_on(failing).unwrap_err();
        assert_eq!(failed.code, ErrorCode::InternalError);
        assert!(failed.message.ends_with("oops"));
        assert_eq!(runtime.block_on(schedule.run(Urgency::Idle, || true, |_| Ok(7))), Ok(7));
    }

    #[test]
    fn a_running_job_learns_that_it_is_cancelled() {
        let (runtime, schedule) = (runtime(), Schedule::new());
        let ((go, wait), (tell, told)) = (channel(), channel());
        let work = move |turn: Turn| {
            tell.send(turn.proceed()).unwrap();
            wait.recv().unwrap();
            tell.send(turn.proceed()).unwrap();
            Ok(())
        };
        let job = start(&runtime, schedule.run(Urgency::Idle, || true, work));
        assert_eq!(told.recv(), Ok(true));
        drop(job);
        go.send(()).unwrap();
        assert_eq!(told.recv(), Ok(false));
    }

    #[test]
    fn an_outdated_job_does_not_start() {
        let schedule = Schedule::new();
        let job = schedule.run::<()>(Urgency::Now, || false, |_| panic!("it has started"));
        assert_eq!(runtime().block_on(job), Err(stale()));
    }

    #[test]
    fn idle_work_waits_for_all_urgent_work() {
        let (runtime, schedule) = (runtime(), Schedule::new());
        let ((go, wait), (tell, told)) = (channel(), channel());
        let say = |word| {
            let tell = tell.clone();
            move |_turn: Turn| Ok(tell.send(word).is_ok())
        };
        let held = move |_turn: Turn| Ok(wait.recv().is_ok());
        let first = start(&runtime, schedule.run(Urgency::Now, || true, held));
        let idle = start(&runtime, schedule.run(Urgency::Idle, || true, say("idle")));
        assert_eq!(runtime.block_on(schedule.run(Urgency::Now, || true, say("urgent"))), Ok(true));
        assert_eq!(told.try_iter().collect::<Vec<_>>(), ["urgent"]);
        go.send(()).unwrap();
        assert_eq!([runtime.block_on(first), runtime.block_on(idle)], [Ok(true), Ok(true)]);
    }
}
