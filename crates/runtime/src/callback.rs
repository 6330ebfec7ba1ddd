//! Host functions in streams and graphs. As in CUDA, they run on a thread of their own.

use crate::clock::Clock;
use crate::{Callback, Failure, Result, Runtime, Status};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

/// After this long the enqueuing call returns, since the function may be waiting for its caller.
const PATIENCE: Duration = Duration::from_millis(100);
/// Later work cannot start before the function ends, and gives up after this long.
const GIVE_UP: Duration = Duration::from_secs(60);
const STACK_BYTES: usize = 8 << 20;

type Job = (Callback, Status);

#[derive(Default)]
pub(crate) struct Callbacks {
    worker: Option<(Sender<Job>, Receiver<()>)>,
    running: bool,
}

impl Callbacks {
    fn start(&mut self, callback: Callback, status: Status) {
        let (jobs, _) = self.worker.get_or_insert_with(|| {
            let ((jobs, queue), (done, results)) = (channel::<Job>(), channel());
            let serve = move || {
                queue.iter().try_for_each(|(callback, status)| {
                    (callback.run)(status);
                    done.send(())
                })
            };
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn(serve).expect("a thread for host functions");
            (jobs, results)
        });
        self.running = jobs.send((callback, status)).is_ok();
    }

    fn ends_within(&mut self, time: Duration) -> bool {
        self.running =
            self.running && self.worker.as_ref().is_some_and(|(_, results)| results.recv_timeout(time).is_err());
        !self.running
    }
}

impl Runtime {
    pub(crate) fn run_callback(&mut self, callback: &Callback, status: Status, clock: &Clock) -> Result {
        self.await_callback()?;
        // The function may tell any host thread that the work before it is done.
        if self.watch.is_active() && !self.timeline.host.includes(clock) {
            self.note_blind_spot(checks::BlindSpot::HostFunctions);
        }
        self.count_as_finished(clock);
        self.flush_printed();
        self.callbacks.start(callback.clone(), status);
        self.callbacks.ends_within(PATIENCE);
        self.report_host_races();
        Ok(())
    }

    pub(crate) fn await_callback(&mut self) -> Result {
        if self.callbacks.ends_within(GIVE_UP) {
            return Ok(());
        }
        self.callbacks = Callbacks::default();
        Err(Failure::unsupported("a host function that blocks its stream while more work is enqueued"))
    }

    /// Fails with `cudaErrorNotReady` while a host function runs, which is the only work that outlasts its call.
    pub(crate) fn ready(&mut self) -> Result {
        if self.callbacks.ends_within(Duration::ZERO) { Ok(()) } else { Err(Status::NOT_READY.quietly()) }
    }
}
