//! One run of the debugged program. It is checked as `cuwhy run` checks it, on a thread of its own.

use crate::console::Console;
use crate::run::{self, Job};
use crate::{EXIT_INCOMPLETE, descendants};
use rustix::process::Signal;
use std::fs::File;
use std::io::{self, PipeWriter, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

pub enum Happening {
    /// A process waits before a launch.
    Launch(u32, UnixStream),
    /// The user has been shown a finding with this id and headline.
    Finding { process: u32, id: u64, headline: String, is_error: bool },
    /// cuwhy's own words.
    Said(String),
    /// The program's, if they are captured.
    Printed(String),
    /// What `cuwhy run` would exit with, and what the program did.
    Ended { status: i32, program_status: Option<i32> },
}

/// What ties a check to the debugger.
pub struct Tether {
    happenings: Sender<Happening>,
    is_stopped: Arc<AtomicBool>,
    input: Option<File>,
    output: Option<PipeWriter>,
}

impl Tether {
    pub fn tell(&self, happening: Happening) {
        let _ = self.happenings.send(happening);
    }

    /// Whether the program waits for the user.
    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(Relaxed)
    }

    /// Keeps the program off the streams that the front end needs.
    pub fn redirect(&self, command: &mut Command) -> io::Result<()> {
        command.stdin(self.input.as_ref().map(File::try_clone).transpose()?.map_or(Stdio::null(), Stdio::from));
        if let Some(output) = &self.output {
            command.stdout(output.try_clone()?).stderr(output.try_clone()?);
        }
        Ok(())
    }
}

struct Words(Sender<Happening>);

impl Write for Words {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let _ = self.0.send(Happening::Said(String::from_utf8_lossy(bytes).into_owned()));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn forward(mut output: impl Read, happenings: Sender<Happening>) {
    let (mut chunk, mut unsent) = ([0; 1 << 14], Vec::new());
    while let Ok(count @ 1..) = output.read(&mut chunk) {
        unsent.extend(&chunk[..count]);
        // A read may end inside a character.
        let cut = std::str::from_utf8(&unsent).err().filter(|error| error.error_len().is_none());
        let whole: Vec<u8> = unsent.drain(..cut.map_or(unsent.len(), |error| error.valid_up_to())).collect();
        let _ = happenings.send(Happening::Printed(String::from_utf8_lossy(&whole).into_owned()));
    }
}

pub struct Program {
    pub happenings: Receiver<Happening>,
    pub is_stopped: Arc<AtomicBool>,
}

impl Program {
    pub fn start(job: Job, input: Option<File>, captures_output: bool) -> io::Result<Program> {
        let ((sender, happenings), is_stopped) = (mpsc::channel(), Arc::<AtomicBool>::default());
        let (reader, output) = captures_output.then(io::pipe).transpose()?.unzip();
        let tether = Tether { happenings: sender.clone(), is_stopped: is_stopped.clone(), input, output };
        let printed = sender.clone();
        let forwarder = reader.map(|reader| std::thread::spawn(|| forward(reader, printed)));
        std::thread::Builder::new().spawn(move || {
            let console = Console::stderr().redirected(Box::new(Words(sender.clone())), !captures_output);
            let (report, console) = run::check(Job { tether: Some(tether), ..job }, console);
            // A process that was left behind may keep the pipe open.
            forwarder.filter(|_| descendants::all().is_empty()).map(|forwarder| forwarder.join());
            let _ = sender.send(Happening::Ended {
                status: run::conclude(&report, console),
                program_status: report.program_status,
            });
        })?;
        Ok(Program { happenings, is_stopped })
    }

    pub fn next(&self) -> Happening {
        self.happenings.recv().unwrap_or(Happening::Ended { status: EXIT_INCOMPLETE, program_status: None })
    }

    /// Returns when its reports are written.
    pub fn kill(self) {
        loop {
            descendants::signal_all(Signal::KILL);
            match self.happenings.recv_timeout(Duration::from_millis(50)) {
                Ok(Happening::Ended { .. }) | Err(RecvTimeoutError::Disconnected) => return,
                _ => {}
            }
        }
    }
}

/// The check's own handlers would end only the program, and leave the front end waiting for input.
pub fn exit_on_signals() {
    use signal_hook::consts::{SIGHUP, SIGQUIT, SIGTERM};
    let Ok(mut signals) = signal_hook::iterator::Signals::new([SIGHUP, SIGQUIT, SIGTERM]) else { return };
    std::thread::spawn(move || {
        if let Some(signal) = signals.forever().next() {
            descendants::signal_all(Signal::KILL);
            // The check removes its temporary files meanwhile.
            std::thread::sleep(Duration::from_millis(200));
            std::process::exit(128 + signal);
        }
    });
}
