//! The thread on which the emulator follows the program.

use super::arena::Copies;
use crate::contexts::Alarm;
use crate::driver::{Answer, Unrestricted, cu, get};
use crate::peek;
use instrument::device::{RECORD_BYTES, Record};
use report::Reporter;
use runtime::Status;
use runtime::replay::{PIECE_BYTES, Replayer, Snapshot, Step, Verdict};
use rustc_hash::FxHashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Sender, SyncSender, channel, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// The program waits if it is so many batches ahead.
const MOST_BATCHES: usize = 1024;
/// Once the program waits for it, it starts further replays for so long.
const GRACE: Duration = Duration::from_secs(20);
/// A launch that has not ended after this long may be waiting for the host.
const LONGEST_LAUNCH: Duration = Duration::from_secs(20);
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const STACK_BYTES: usize = 16 << 20;

pub struct Replay {
    pub snapshot: Snapshot,
    pub copies: Copies,
    pub number: u32,
    /// See [`super::Submitted::turn`].
    pub turn: u32,
    pub is_made: bool,
    /// An event after the launch.
    pub end: Option<u64>,
    pub alarm: Alarm,
}

pub enum Job {
    Step(Step),
    Replay(Box<Replay>),
    /// The reply is the latest launch that was saved after a fault on the GPU.
    Reply {
        is_ending: bool,
        to: Sender<Option<u32>>,
    },
}

#[derive(Default)]
struct Shared {
    deadline: Option<Instant>,
    /// For each launch with a snapshot, by number: whether no block of it has gone without a replay.
    is_whole: FxHashMap<u32, bool>,
}

fn lock(shared: &Mutex<Shared>) -> MutexGuard<'_, Shared> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Worker {
    batches: SyncSender<Vec<Job>>,
    shared: Arc<Mutex<Shared>>,
}

impl Worker {
    pub fn start(reporter: &'static Arc<Reporter>, context: u64) -> Answer<Self> {
        const NON_BLOCKING: u64 = 1;
        let (stream, landing) = (get!(cuStreamCreate(NON_BLOCKING))?, get!(cuMemHostAlloc(PIECE_BYTES, 0u64))?);
        let ((batches, received), shared) = (sync_channel::<Vec<Job>>(MOST_BATCHES), Arc::<Mutex<Shared>>::default());
        let link = Link { stream, landing, shared: shared.clone() };
        let follow = move || {
            crate::INSIDE.set(true);
            crate::lifetime::stay_in_background();
            let (_unrestricted, _) = (Unrestricted::new(), cu!(cuCtxSetCurrent(context)));
            let (mut replayer, mut saved) = (None, None);
            for job in received.into_iter().flatten() {
                let replayer =
                    replayer.get_or_insert_with(|| Replayer::new(reporter.clone(), crate::python::has_tensors()));
                // The panic's hook has left the run incomplete.
                let _ = catch_unwind(AssertUnwindSafe(|| match job {
                    Job::Step(step) => replayer.follow(step),
                    Job::Replay(launch) => saved = link.replay(&launch, replayer, reporter).or(saved),
                    Job::Reply { is_ending, to } => {
                        if is_ending {
                            replayer.finish();
                        }
                        let _ = to.send(saved);
                    }
                }));
            }
        };
        let thread = std::thread::Builder::new().name("cuwhy replays".into()).stack_size(STACK_BYTES);
        thread.spawn(follow).map(|_| Worker { batches, shared }).map_err(|_| Status::MEMORY_ALLOCATION)
    }

    pub fn send(&self, jobs: Vec<Job>) {
        let _ = self.batches.send(jobs);
    }

    pub fn catch_up(&self, mut jobs: Vec<Job>, is_ending: bool) -> Option<u32> {
        let (to, reply) = channel();
        jobs.push(Job::Reply { is_ending, to });
        lock(&self.shared).deadline = Some(Instant::now() + GRACE);
        self.send(jobs);
        let saved = reply.recv_timeout(LONGEST_WAIT).ok().flatten();
        lock(&self.shared).deadline = None;
        saved
    }

    pub fn expect(&self, number: u32) {
        lock(&self.shared).is_whole.entry(number).or_insert(true);
    }

    pub fn skip(&self, numbers: impl IntoIterator<Item = u32>) {
        let is_whole = &mut lock(&self.shared).is_whole;
        numbers.into_iter().for_each(|number| _ = is_whole.entry(number).and_modify(|own| *own = false));
    }

    pub fn has_replayed(&self, number: u32) -> bool {
        lock(&self.shared).is_whole.get(&number) == Some(&true)
    }
}

/// The thread's way to the GPU. A copy to pinned memory keeps no other thread out of the driver.
struct Link {
    stream: u64,
    landing: u64,
    shared: Arc<Mutex<Shared>>,
}

impl Link {
    fn read(&self, address: u64, into: &mut [u8]) -> Answer {
        cu!(cuMemcpyAsync(self.landing, address, into.len() as u64, self.stream))?;
        cu!(cuStreamSynchronize(self.stream))?;
        peek::view(self.landing, into.len(), |bytes| into.copy_from_slice(bytes));
        Ok(())
    }

    fn is_overdue(&self) -> bool {
        lock(&self.shared).deadline.is_some_and(|deadline| deadline < Instant::now())
    }

    /// Waits for the launch to end.
    fn verdict(&self, launch: &Replay) -> Answer<Verdict> {
        let (end, started) = (launch.end.ok_or(Status::UNKNOWN)?, Instant::now());
        let ended = loop {
            match cu!(cuEventQuery(end)) {
                Err(Status::NOT_READY) if started.elapsed() < LONGEST_LAUNCH && !self.is_overdue() => {
                    std::thread::sleep(Duration::from_millis(2));
                }
                ended => break ended,
            }
        };
        ended.and(cu!(cuEventDestroy_v2(end)))?;
        let mut first = [0; RECORD_BYTES];
        let is_alarmed = launch.alarm.is_raised() && self.read(launch.alarm.records, &mut first).is_ok();
        Ok(match is_alarmed.then(|| Record::all(&first)[0].launch) {
            // A node has the same number in each launch of its graph, so the fault may be a later one's.
            Some(faulted) if faulted < launch.turn => Verdict::Moot,
            _ if !launch.is_made => Verdict::Moot,
            Some(faulted) if faulted == launch.number => Verdict::Faulted,
            _ if self.is_overdue() => Verdict::Moot,
            _ => Verdict::Sound,
        })
    }

    /// Gives the launch's number if it has faulted on the GPU and been saved.
    fn replay(&self, launch: &Replay, replayer: &mut Replayer, reporter: &Reporter) -> Option<u32> {
        let (verdict, whole) =
            (self.verdict(launch).unwrap_or(Verdict::Moot), &reporter.pulse().replayed.whole_launches);
        let before = whole.load(Relaxed);
        let read = &mut |index: usize, offset, into: &mut [u8]| {
            self.read(launch.copies.addresses[index] + offset, into).is_ok()
        };
        let is_restored = replayer.replay(&launch.snapshot, verdict, read);
        lock(&self.shared).is_whole.entry(launch.number).and_modify(|own| *own &= whole.load(Relaxed) > before);
        (is_restored && verdict == Verdict::Faulted).then_some(launch.number)
    }
}
