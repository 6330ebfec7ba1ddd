//! How findings leave a checked process.
//!
//! Each event is one connection to a socket of the command line, and one line of JSON. Nothing is buffered and no
//! descriptor is kept, so findings survive a crash, `_exit`, SIGKILL, `fork` and a program that closes every file. No
//! disk is needed either.

use crate::debug;
use crate::{
    Answer, ApiErrors, AssemblyRequest, Check, Finding, Incomplete, Kind, Process, Pulse, Question, Settings, Severity,
    SharedPulse,
};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use rustix::process::{Pid, Signal};
use serde::{Deserialize, Serialize};
use std::io::{self, IoSlice, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// How long a process waits for its finding to be shown before it goes on.
const DISPLAY_WAIT: Duration = Duration::from_secs(5);
/// Tells the command line that an event could not be sent. Any other process that gets it ignores it.
pub const LOSS_SIGNAL: Signal = Signal::URG;

/// Where the command line listens.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Address {
    /// A socket in the file system, for processes with a network of their own. The same name in Linux's abstract
    /// namespace outlasts a program that empties the temporary directory.
    pub socket: PathBuf,
    /// Other users can reach an abstract socket, but cannot read this from the environment.
    pub secret: u64,
    pub process: i32,
}

impl Address {
    pub fn sockets(&self) -> io::Result<[SocketAddr; 2]> {
        let name = self.socket.as_os_str().as_encoded_bytes();
        Ok([SocketAddr::from_abstract_name(name)?, SocketAddr::from_pathname(&self.socket)?])
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Message {
    pub secret: u64,
    pub event: Event,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    /// The process uses CUDA, and cuwhy is in it.
    Attached,
    /// The message carries the file of the process's [`Pulse`].
    Pulse,
    /// Findings to show if the process ends before it has sent others, or none, in their place.
    Provisional(Vec<Finding>),
    /// The same, for whole findings of a launch that runs on. They are shown sooner if that takes long.
    Foretold(Vec<Finding>),
    /// `id` is unique within the process.
    Finding {
        id: u64,
        finding: Box<Finding>,
    },
    /// The mistake of an earlier finding happened `times` more.
    Repeat {
        id: u64,
        times: u64,
    },
    /// The leak of an earlier finding has lost `more`, by another path to its line.
    Leaked {
        id: u64,
        more: crate::Leaked,
    },
    Incomplete(Incomplete),
    /// Something went unchecked because of a fault. That needs saying only if the user hears of no error.
    Masked(Incomplete),
    /// The program was shown no device.
    NoDevice(Incomplete),
    /// A kernel ran without checks, as it does on a GPU when it has no PTX.
    Unchecked {
        kernel: String,
        reason: String,
    },
    /// The program did something in which a check has a known blind spot.
    BlindSpot(String),
    /// A remark for the user that is no finding.
    Note(String),
    /// The connection closes when ptxas has answered.
    Assemble(AssemblyRequest),
    /// A launch is about to run under the debugger. The connection goes on as [`debug`](crate::debug) says.
    Launch,
    Answers(Question, Vec<Answer>),
    /// Why a test's comparison has failed.
    TestAnswer(Box<Answer>),
    /// The reply is the text of the process's errors, and of its answers for tests, since it last asked.
    Recap,
}

/// The sending end of the channel. Any thread may use it at any time.
pub struct Reporter {
    settings: Settings,
    pulse: OnceLock<SharedPulse>,
    findings: AtomicU64,
    derailed: AtomicBool,
    selected_launches: AtomicU64,
}

impl Reporter {
    pub fn new(settings: Settings) -> Self {
        let (pulse, findings, derailed, selected_launches) = Default::default();
        Self { settings, pulse, findings, derailed, selected_launches }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Made on first use. That is at a launch, after which a forked child cannot use CUDA, so no two processes share one.
    pub fn pulse(&self) -> &Pulse {
        self.pulse.get_or_init(|| match SharedPulse::create() {
            Ok((pulse, file)) => {
                self.deliver(Event::Pulse, Some(file.as_fd()));
                pulse
            }
            Err(error) => {
                self.report_loss(&error, None);
                SharedPulse::unshared()
            }
        })
    }

    /// For a signal handler, which must not make it.
    pub fn existing_pulse(&self) -> Option<&Pulse> {
        self.pulse.get().map(|pulse| &**pulse)
    }

    /// Whether findings of this kind are asked for. The command line drops the others, so asking only saves work.
    pub fn wants(&self, kind: Kind) -> bool {
        let ignored = kind == Kind::ApiError && self.settings.api_errors == ApiErrors::Ignored;
        self.settings.checks.contains(kind.check()) && !ignored
    }

    /// Sends a finding, and returns when it has been shown, with its id for [`Event::Repeat`].
    pub fn finding(&self, finding: Finding) -> u64 {
        let id = self.findings.fetch_add(1, Relaxed);
        let fails_a_call = matches!(finding.kind.check(), Check::Memory | Check::Api) || finding.kind == Kind::Deadlock;
        let is_survived =
            self.settings.survives_faults && finding.kind.check() == Check::Memory && finding.kernel.is_some();
        self.derailed.fetch_or(fails_a_call && !is_survived && finding.severity == Severity::Error, Relaxed);
        // Waiting keeps a finding ahead of whatever the program prints in answer to the fault.
        self.send_and_wait(Event::Finding { id, finding: Box::new(signed(finding)) }, Some(DISPLAY_WAIT));
        id
    }

    pub fn call_debugger(&self) -> Option<debug::Line> {
        self.deliver(Event::Launch, None).map(debug::Line::new)
    }

    pub fn answer_for_test(&self, answer: Answer) {
        self.send_and_wait(Event::TestAnswer(Box::new(Answer { test: running_test(), ..answer })), Some(DISPLAY_WAIT));
    }

    /// See [`Event::Foretold`].
    pub fn foretell(&self, findings: impl IntoIterator<Item = Finding>) {
        self.send(Event::Foretold(findings.into_iter().map(signed).collect()));
    }

    /// See [`Event::Provisional`].
    pub fn provisional(&self, findings: impl IntoIterator<Item = Finding>) {
        self.send(Event::Provisional(findings.into_iter().map(signed).collect()));
    }

    /// Whether a fault or a gap in the check has made a call fail. The program may then leave without tidying up.
    pub fn is_derailed(&self) -> bool {
        self.derailed.load(Relaxed)
    }

    pub fn incomplete(&self, incomplete: Incomplete) {
        self.derailed.store(true, Relaxed);
        self.send_and_wait(Event::Incomplete(incomplete), Some(DISPLAY_WAIT));
    }

    /// Call once per launch, with the mangled name. Counts it, and says whether the user wants it checked.
    pub fn launch(&self, kernel: &str) -> bool {
        let filter = &self.settings.kernels;
        let selected =
            filter.selects_name(kernel) && filter.selects_launch(self.selected_launches.fetch_add(1, Relaxed));
        self.pulse().launches.fetch_add(selected.into(), Relaxed);
        if self.settings.lists_launches {
            static LAUNCHES: AtomicU64 = AtomicU64::new(0);
            let (number, process) = (LAUNCHES.fetch_add(1, Relaxed), std::process::id());
            let fate = if selected { "checked" } else { "filtered out" };
            self.send(Event::Note(format!("launch {number} of process {process}: `{kernel}`, {fate}")));
        }
        selected
    }

    pub fn send(&self, event: Event) {
        self.deliver(event, None);
    }

    /// Returns when the command line has dealt with the event, with its answer.
    pub fn send_and_wait(&self, event: Event, at_most: Option<Duration>) -> Vec<u8> {
        let mut answer = Vec::new();
        if let Some(mut connection) = self.deliver(event, None) {
            let _ = connection.set_read_timeout(at_most).and_then(|()| connection.read_to_end(&mut answer));
        }
        answer
    }

    fn deliver(&self, event: Event, file: Option<BorrowedFd>) -> Option<UnixStream> {
        let message = Message { secret: self.settings.address.secret, event };
        self.write(&message, file).inspect_err(|error| self.report_loss(error, Some(&message.event))).ok()
    }

    fn write(&self, message: &Message, file: Option<BorrowedFd>) -> io::Result<UnixStream> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        let [unnamed, named] = self.settings.address.sockets()?;
        let connection = UnixStream::connect_addr(&unnamed).or_else(|_| UnixStream::connect_addr(&named))?;
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut files = SendAncillaryBuffer::new(&mut space);
        if file.is_some() {
            files.push(SendAncillaryMessage::ScmRights(file.as_slice()));
        }
        let mut rest = &line[..];
        while !rest.is_empty() {
            let send = || rustix::net::sendmsg(&connection, &[IoSlice::new(rest)], &mut files, SendFlags::NOSIGNAL);
            rest = &rest[rustix::io::retry_on_intr(send)?..];
            files.clear();
        }
        Ok(connection)
    }

    fn report_loss(&self, error: &io::Error, event: Option<&Event>) {
        if let Some(Event::Finding { finding, .. }) = event {
            let _ = writeln!(io::stderr(), "cuwhy: cannot record a finding ({error}): {}", finding.message);
        }
        if let Some(collector) = Pid::from_raw(self.settings.address.process) {
            let _ = rustix::process::kill_process(collector, LOSS_SIGNAL);
        }
    }
}

/// Adds where the finding was made.
fn signed(finding: Finding) -> Finding {
    let program = std::env::current_exe().unwrap_or_default().to_string_lossy().into_owned();
    let process = Some(Process { id: std::process::id(), program });
    Finding { process, test: finding.test.or_else(running_test), ..finding }
}

/// pytest keeps "NODE_ID (PHASE)" in the environment.
fn running_test() -> Option<String> {
    let current = std::env::var("PYTEST_CURRENT_TEST").ok()?;
    Some(current.rsplit_once(" (").map_or(current.as_str(), |(name, _)| name).to_owned())
}
