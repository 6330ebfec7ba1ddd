//! Runs the program to its end, reading its events meanwhile.

use crate::collect::Collector;
use crate::debug::Tether;
use crate::descendants;
use crate::failure::{Context, Result};
use crate::inbox::Inbox;
use report::{Cause, Device, Incomplete, LOSS_SIGNAL};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::Signal;
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::ExitStatus;
use std::time::{Duration, Instant};
use std::{fs, io};

const POLL_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
/// How long the program has to say where it is, and then again to end.
const GRACE: Duration = Duration::from_secs(3);
/// How long a process that is left behind has to end, or to start using CUDA. It may be a server that never does.
const LINGER: Duration = Duration::from_secs(5);
const NAMED_PROCESSES: usize = 5;
const STOP_SIGNALS: [Signal; 4] = [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT];

/// How far cuwhy has come in stopping the program.
#[derive(Clone, Copy)]
enum Stage {
    Running,
    /// The emulators have been asked to stop. The signal follows when they have.
    Halting {
        signal: Signal,
        until: Instant,
    },
    Signalled {
        until: Instant,
    },
    Killing,
}

pub struct Supervisor {
    inbox: Inbox,
    signals: SignalDelivery<UnixStream, WithRawSiginfo>,
    stage: Stage,
    interrupted: bool,
    /// Since when the processes that the program left behind have not used CUDA.
    idle_since: Option<Instant>,
}

/// A bit for each signal that this process ignores.
fn ignored_signals() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    u64::from_str_radix(status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?.trim(), 16).ok()
}

impl Supervisor {
    /// Call before the program starts, so that no event and no signal is missed.
    pub fn new(settings: &report::Settings) -> Result<Self> {
        let open = || -> io::Result<Self> {
            // Under nohup, the program must inherit the ignored signal.
            let ignored = ignored_signals().unwrap_or(0);
            let stops = STOP_SIGNALS.into_iter().filter(|signal| ignored >> (signal.as_raw() - 1) & 1 == 0);
            let caught = stops.chain([Signal::CHILD, LOSS_SIGNAL]).map(Signal::as_raw);
            let (source, sink) = UnixStream::pair()?;
            let signals = SignalDelivery::with_pipe(source, sink, WithRawSiginfo, caught)?;
            let inbox = Inbox::open(&settings.address)?;
            Ok(Self { inbox, signals, stage: Stage::Running, interrupted: false, idle_since: None })
        };
        descendants::adopt_orphans();
        open().context(format!("cannot listen at `{}`", settings.address.socket.display()))
    }

    /// Returns when the program has ended, and with it every descendant that uses CUDA.
    pub fn wait(mut self, collector: &mut Collector, timeout: Option<Duration>) -> ExitStatus {
        let mut deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let (mut status, mut is_quiet) = (None, true);
        loop {
            let slept_from = Instant::now();
            if is_quiet {
                self.sleep();
            }
            if collector.tether.as_ref().is_some_and(Tether::is_stopped) {
                deadline = deadline.and_then(|deadline| deadline.checked_add(slept_from.elapsed()));
            }
            let has_children = descendants::reap(|child, ended| {
                status = status.or((child == collector.root).then_some(ended));
            });
            let letters = self.inbox.take();
            is_quiet = letters.is_empty();
            letters.into_iter().for_each(|letter| collector.letter(letter));
            self.read_signals(collector);
            collector.show_progress();
            if let Some(status) = status
                && is_quiet
                && !(has_children && self.awaits_descendants(collector))
            {
                if self.interrupted && collector.report.complete {
                    collector.incomplete(Incomplete::new(Cause::Interrupted, "the run was stopped by a signal"));
                }
                return status;
            }
            if deadline.take_if(|deadline| *deadline <= Instant::now()).is_some() {
                let seconds = timeout.unwrap_or_default().as_secs_f64();
                let message = format!("the program did not end within {seconds} s");
                collector.incomplete(
                    Incomplete::new(Cause::Interrupted, message).remedy("raise --timeout, or check a smaller input"),
                );
                self.stop(Signal::INT, collector);
            }
            self.advance(collector);
        }
    }

    fn sleep(&self) {
        let files = self.inbox.files().chain([self.signals.get_read().as_fd()]);
        let mut files: Vec<PollFd> = files.map(|file| PollFd::from_borrowed_fd(file, PollFlags::IN)).collect();
        let _ = rustix::event::poll(&mut files, Some(&POLL_INTERVAL));
    }

    fn read_signals(&mut self, collector: &mut Collector) {
        for info in self.signals.pending() {
            let Some(signal) = Signal::from_named_raw(info.si_signo).filter(|signal| *signal != Signal::CHILD) else {
                continue;
            };
            if signal == LOSS_SIGNAL {
                collector.lost_event();
                continue;
            }
            // The terminal sends its signals to the whole foreground group, so the program has it too.
            if info.si_code != libc::SI_KERNEL {
                self.stop(signal, collector);
            } else if collector.tether.is_some() && signal == Signal::INT {
                // Under the debugger, Ctrl-C only stops the program, as often as the user likes.
                continue;
            } else if self.interrupted {
                // A program may handle Ctrl-C itself, so only a second one ends it.
                collector.console.remark("ending the program");
                self.stage = Stage::Killing;
            }
            self.interrupted = true;
        }
    }

    fn stop(&mut self, signal: Signal, collector: &Collector) {
        if let Stage::Running = self.stage {
            collector.processes.interrupt_launches();
            self.stage = Stage::Halting { signal, until: Instant::now() + GRACE };
        }
    }

    fn advance(&mut self, collector: &Collector) {
        let now = Instant::now();
        let is_emulating = || collector.settings.device == Device::Cpu && collector.processes.running().is_some();
        match self.stage {
            Stage::Halting { signal, until } if until <= now || !is_emulating() => {
                descendants::signal_all(signal);
                self.stage = Stage::Signalled { until: now + GRACE };
            }
            Stage::Signalled { until } if until <= now => self.stage = Stage::Killing,
            Stage::Killing => descendants::signal_all(Signal::KILL),
            _ => {}
        }
    }

    /// The program itself has ended, and some process is left.
    fn awaits_descendants(&mut self, collector: &mut Collector) -> bool {
        let left = descendants::all();
        let matters = |id| collector.processes.is_attached(id) || collector.assembler.is_helper(id);
        if !matches!(self.stage, Stage::Running) || left.iter().any(|process| matters(process.id)) {
            self.idle_since = None;
            return true;
        }
        if self.idle_since.get_or_insert_with(Instant::now).elapsed() < LINGER {
            return true;
        }
        let mut names: Vec<String> = left.iter().map(|process| format!("`{}`", process.name)).collect();
        names.dedup();
        names.truncate(NAMED_PROCESSES);
        let message = format!("the program left {} running, and what that does later is not checked", names.join(", "));
        let remedy = "wait for background jobs before the program ends; start a server outside `cuwhy run`";
        collector.incomplete(Incomplete::new(Cause::Interrupted, message).remedy(remedy));
        false
    }
}
