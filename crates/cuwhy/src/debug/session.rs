//! The state of a debugging session, and its conversation with the program.

use super::breakpoints::Breakpoints;
use super::pause::PauseButton;
use super::program::{Happening, Program};
use crate::EXIT_FINDINGS;
use crate::args::DebugOptions;
use report::debug::{Halt, Line, Motion, Reason, Reply, Request, Stride, Trigger, Value};
use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::sync::atomic::Ordering::Relaxed;

pub type Outcome<T = ()> = Result<T, String>;

pub const CONTINUE: Motion = Motion { stride: Stride::Continue, is_reverse: false };

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    /// What a command has to say.
    Reply,
    /// Findings, and the check's other words.
    Check,
    Program,
}

pub type Output = Box<dyn FnMut(Stream, &str)>;

pub struct Session {
    /// An editor may set breakpoints before it has named the program.
    pub options: Option<DebugOptions>,
    captures_output: bool,
    pub output: Output,
    pub breakpoints: Breakpoints,
    pub pause: PauseButton,
    program: Option<Program>,
    /// The process that is stopped, or whose launch is being asked about.
    launch: Option<(u32, Line)>,
    /// Those of other processes, which wait their turn.
    waiting: Vec<(u32, Line)>,
    /// The headlines of the findings that have been shown, by process and id.
    findings: HashMap<(u32, u64), String>,
    pub halt: Option<Halt>,
    /// The title of the breakpoint, or the headline of the finding, that `halt` is at.
    pub cause: String,
    pub frame: usize,
    /// Counts the stops and the ends of runs.
    pub stops: u64,
    /// What `cuwhy run` would exit with, as far as the latest run has come.
    pub status: i32,
    pub program_status: Option<i32>,
}

impl Session {
    pub fn new(options: Option<DebugOptions>, captures_output: bool, output: Output) -> Self {
        let (breakpoints, program, launch, waiting, findings, halt, cause, frame, stops, status, program_status) =
            Default::default();
        Session {
            options,
            captures_output,
            output,
            breakpoints,
            pause: PauseButton::default(),
            program,
            launch,
            waiting,
            findings,
            halt,
            cause,
            frame,
            stops,
            status,
            program_status,
        }
    }

    /// The file that a bare line number is in.
    pub fn source(&self) -> Option<String> {
        let stopped = self.halt.as_ref().and_then(|halt| halt.frames.get(self.frame)?.location.as_ref());
        stopped.map(|location| location.file.clone()).or_else(|| self.sources().into_iter().next())
    }

    pub fn sources(&self) -> Vec<String> {
        self.options.as_ref().map(DebugOptions::sources).unwrap_or_default()
    }

    pub fn halted(&self) -> Outcome<&Halt> {
        self.halt.as_ref().ok_or_else(|| "the program is not being run; set a breakpoint, and then `run`".into())
    }

    /// Runs the program from its start. Without `arguments`, it has those of the command line.
    pub fn run(&mut self, arguments: Option<Vec<OsString>>, input: Option<File>) -> Outcome {
        self.kill();
        let options = self.options.as_ref().ok_or("no program has been named")?;
        let mut job = options.job();
        if let Some(arguments) = arguments {
            job.arguments.truncate(
                options
                    .script()
                    .map_or(0, |script| job.arguments.iter().position(|own| own == script).map_or(0, |at| at + 1)),
            );
            job.arguments.extend(arguments);
        }
        self.breakpoints.entries.iter_mut().for_each(|entry| (entry.hits, entry.placement) = (0, None));
        let program =
            Program::start(job, input, self.captures_output).map_err(|error| format!("cannot start: {error}"))?;
        (self.program, self.status, self.program_status) = (Some(program), 0, None);
        self.proceed(CONTINUE)
    }

    pub fn kill(&mut self) {
        if let Some(program) = self.program.take() {
            program.kill();
            self.forget_run();
        }
    }

    fn forget_run(&mut self) {
        (self.program, self.launch, self.halt, self.frame) = (None, None, None, 0);
        self.stops += 1;
        self.waiting.clear();
        self.findings.clear();
    }

    pub fn allows(&self, motion: Motion) -> Outcome {
        let device_frames = self.halted()?.frames.iter().filter(|frame| !frame.is_host).count();
        if matches!(motion.stride, Stride::Finish(frame) if frame + 1 >= device_frames) {
            return Err("the kernel's own frame has no caller to finish into; host code is not stepped".into());
        }
        Ok(())
    }

    /// Returns at the next stop, or when the program has ended.
    pub fn resume(&mut self, motion: Motion) -> Outcome {
        self.allows(motion).and_then(|()| self.proceed(motion))
    }

    fn proceed(&mut self, mut motion: Motion) -> Outcome {
        self.set_stopped(false);
        let outcome = loop {
            if self.launch.is_none() && !self.await_launch() {
                break Ok(());
            }
            let mut request = Request::Move(motion);
            let reply = loop {
                match self.exchange(&request) {
                    Some(Reply::Found(ids)) => {
                        request = Request::Heed(ids.into_iter().filter(|&id| self.headline(id).is_some()).collect())
                    }
                    other => break other,
                }
            };
            match reply {
                Some(Reply::Halted(halt)) => {
                    self.stop_at(*halt);
                    break Ok(());
                }
                Some(Reply::Refused(problem)) if self.halt.is_some() => break Err(problem),
                Some(Reply::Refused(problem)) => {
                    (self.output)(Stream::Check, &format!("cuwhy: cannot debug a launch: {problem}\n"))
                }
                Some(Reply::LaunchOver { expired }) => expired.into_iter().for_each(|number| self.expire(number)),
                _ => {}
            }
            (self.launch, self.halt, self.frame, motion) = (None, None, 0, CONTINUE);
        };
        self.set_stopped(true);
        outcome
    }

    fn set_stopped(&self, is_stopped: bool) {
        self.program.iter().for_each(|program| program.is_stopped.store(is_stopped, Relaxed));
    }

    fn expire(&mut self, number: u32) {
        if self.breakpoints.get(number).is_err() {
            return;
        }
        self.breakpoints.remove(number);
        (self.output)(
            Stream::Reply,
            &format!("Watchpoint {number} is deleted, since its memory has ended with the launch.\n"),
        );
    }

    fn headline(&self, id: u64) -> Option<&String> {
        self.findings.get(&(self.launch.as_ref()?.0, id))
    }

    fn stop_at(&mut self, halt: Halt) {
        self.cause = match halt.reason {
            Reason::Finding(id) => self.headline(id).cloned().unwrap_or_default(),
            Reason::Breakpoint(number) | Reason::Watchpoint { number, .. } => {
                self.count_hit(number).unwrap_or_default()
            }
            _ => String::new(),
        };
        (self.halt, self.frame, self.stops) = (Some(halt), 0, self.stops + 1);
        // The stop at the first line may have been put down to another breakpoint there.
        if self.breakpoints.entries.extract_if(.., |entry| entry.breakpoint.trigger == Trigger::Entry).count() > 0 {
            self.send_breakpoints();
        }
    }

    /// Gives its title.
    fn count_hit(&mut self, number: u32) -> Outcome<String> {
        let entry = self.breakpoints.get(number)?;
        entry.hits += 1;
        let title = if entry.is_watch() { entry.description() } else { entry.title() };
        if entry.is_temporary {
            self.breakpoints.remove(number);
            self.send_breakpoints();
        }
        Ok(title)
    }

    /// Returns false if the program ends first.
    fn await_launch(&mut self) -> bool {
        while self.waiting.is_empty() {
            let Some(program) = &self.program else { return false };
            self.note(program.next());
        }
        self.launch = Some(self.waiting.remove(0));
        self.send_breakpoints();
        true
    }

    fn note(&mut self, happening: Happening) {
        match happening {
            Happening::Launch(process, connection) => self.waiting.push((process, Line::new(connection))),
            Happening::Finding { process, id, headline, is_error } => {
                self.findings.insert((process, id), headline);
                self.status = if is_error { EXIT_FINDINGS } else { self.status };
            }
            Happening::Said(text) => (self.output)(Stream::Check, &text),
            Happening::Printed(text) => (self.output)(Stream::Program, &text),
            Happening::Ended { status, program_status } => {
                (self.status, self.program_status) = (status, program_status);
                self.forget_run();
            }
        }
    }

    /// `None` if the process has gone.
    fn exchange(&mut self, request: &Request) -> Option<Reply> {
        let (_, line) = self.launch.as_mut()?;
        let sent = line.send(request);
        if let Request::Move(_) | Request::Heed(_) = request {
            self.pause.connect(line.try_clone());
        }
        let reply = sent.and_then(|()| line.receive());
        self.pause.connect(None);
        while let Some(happening) = self.program.as_ref().and_then(|program| program.happenings.try_recv().ok()) {
            self.note(happening);
        }
        reply
    }

    pub fn ask(&mut self, request: Request) -> Outcome<Reply> {
        self.halted()?;
        match self.exchange(&request) {
            Some(Reply::Refused(problem)) => Err(problem),
            Some(reply) => Ok(reply),
            None => Err("the program has gone; `run` starts it again".into()),
        }
    }

    pub fn values(&mut self, request: Request) -> Outcome<Vec<Value>> {
        Ok(if let Reply::Values(values) = self.ask(request)? { values } else { Vec::new() })
    }

    pub fn focus(&mut self, block: Option<[u32; 3]>, thread: Option<[u32; 3]>) -> Outcome {
        if let Reply::Halted(halt) = self.ask(Request::Focus { block, thread })? {
            self.stop_at(*halt);
        }
        Ok(())
    }

    /// Call it after any change to them.
    pub fn send_breakpoints(&mut self) {
        let request = Request::Break { breakpoints: self.breakpoints.enabled(), frame: self.frame };
        if let Some(Reply::Placed(placements)) = self.exchange(&request) {
            for placement in placements {
                self.breakpoints
                    .get(placement.number)
                    .into_iter()
                    .for_each(|entry| entry.placement = Some(placement.clone()));
            }
        }
    }

    /// One that cannot be evaluated in the stopped launch is refused.
    pub fn add_breakpoint(&mut self, trigger: Trigger, condition: Option<String>, is_temporary: bool) -> Outcome<u32> {
        if let Trigger::Line { file: Some(file), line } = &trigger
            && let Some(count) = report::read_source(file).map(|text| text.lines().count())
            && !(1..=count).contains(&(*line as usize))
        {
            return Err(format!("`{file}` has lines 1 to {count}"));
        }
        let number = self.breakpoints.add(trigger, condition, is_temporary);
        self.send_breakpoints();
        let Some(problem) = self.breakpoints.get(number)?.placement.as_ref().and_then(|own| own.problem.clone()) else {
            return Ok(number);
        };
        self.breakpoints.remove(number);
        self.send_breakpoints();
        Err(problem)
    }
}
