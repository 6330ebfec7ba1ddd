//! `cuwhy dap`: the debugger for editors.
//!
//! An editor sees one thread, the one in focus. Its console takes all the commands of the prompt, `cuda block 3 thread 5`
//! among them.

mod points;
mod values;
mod wire;

use super::commands::{self, Commands};
use super::program::exit_on_signals;
use super::session::{Outcome, Session, Stream};
use super::stops;
use crate::args::{self, Command, DebugOptions};
use crate::descendants;
use report::debug::{Motion, Reason, Stride, Trigger};
use report::render::Terminal;
use serde_json::{Value, json};
use std::cell::RefCell;
use std::ffi::OsString;
use std::process::Stdio;
use std::rc::Rc;

const THREAD: u32 = 1;

struct Adapter {
    commands: Commands,
    /// The replies to a command of the console, while one runs.
    captured: Rc<RefCell<Option<String>>>,
    /// What the editor calls the first line and column.
    first_line: u32,
    first_column: u32,
    is_configured: bool,
    /// The program is to start once the editor has set its breakpoints.
    is_due: bool,
    points: points::Points,
    /// What each `variablesReference` stands for, until the next stop.
    references: Vec<values::Reference>,
}

pub fn main() -> i32 {
    exit_on_signals();
    let mut adapter = Adapter::new();
    let ((sender, requests), pause) = (std::sync::mpsc::channel(), adapter.session().pause.clone());
    std::thread::spawn(move || {
        while let Some(request) = wire::receive(&mut std::io::stdin().lock()) {
            // The adapter may be waiting for a program that never stops.
            let ends = matches!(request["command"].as_str(), Some("disconnect" | "terminate"));
            if request["command"] == "pause" {
                wire::respond(&request, Ok(json!({})));
                pause.press();
            }
            let _ = sender.send(request);
            if ends {
                descendants::signal_all(rustix::process::Signal::KILL);
            }
        }
        // The editor has gone without a word.
        descendants::signal_all(rustix::process::Signal::KILL);
    });
    for request in requests.iter().filter(|request| request["type"] == "request") {
        adapter.handle(&request);
        if request["command"] == "disconnect" {
            break;
        }
    }
    adapter.commands.session.kill();
    0
}

fn texts(list: &Value) -> impl Iterator<Item = OsString> {
    list.as_array().into_iter().flatten().map(|word| word.as_str().map_or(word.to_string(), String::from).into())
}

/// Those of `cuwhy debug` that a `launch` request stands for.
fn options(arguments: &Value) -> Outcome<DebugOptions> {
    let program = arguments["program"].as_str().ok_or("`program` must name a `.cu` file, an executable or a script")?;
    if let Some(directory) = arguments["cwd"].as_str() {
        std::env::set_current_dir(directory).map_err(|error| format!("cannot enter `{directory}`: {error}"))?;
    }
    let mut words: Vec<OsString> = vec!["cuwhy".into(), "debug".into()];
    words.extend(texts(&arguments["options"]));
    words.extend(arguments["python"].as_str().filter(|_| program.ends_with(".py")).map(OsString::from));
    words.push(program.into());
    words.extend(crate::compile::is_source(program.as_ref()).then(|| "--".into()));
    words.extend(texts(&arguments["args"]));
    // Wrong usage ends the process that meets it, so another one goes first. With no commands it runs nothing.
    let own = std::env::current_exe().unwrap_or_default();
    let trial = std::process::Command::new(own).args(&words[1..]).stdin(Stdio::null()).output();
    let trial = trial.map_err(|error| format!("cannot start cuwhy: {error}"))?;
    match (trial.status.success() && trial.stdout.is_empty()).then(|| args::parse(&words)) {
        Some(Some(Command::Debug(options))) => Ok(*options),
        _ => Err(String::from_utf8_lossy(&trial.stderr)
            .trim_start_matches("error: ")
            .lines()
            .next()
            .unwrap_or("wrong options")
            .into()),
    }
}

impl Adapter {
    fn new() -> Self {
        let captured = Rc::<RefCell<Option<String>>>::default();
        let replies = captured.clone();
        let output = move |stream, text: &str| match replies.borrow_mut().as_mut().filter(|_| stream == Stream::Reply) {
            Some(reply) => *reply += text,
            None => wire::event(
                "output",
                json!({"category": if stream == Stream::Program { "stdout" } else { "console" }, "output": text}),
            ),
        };
        let commands = Commands::new(Session::new(None, true, Box::new(output)), Terminal::PLAIN);
        let (is_configured, is_due, points, references) = Default::default();
        Adapter { commands, captured, first_line: 1, first_column: 1, is_configured, is_due, points, references }
    }

    fn session(&mut self) -> &mut Session {
        &mut self.commands.session
    }

    fn handle(&mut self, request: &Value) {
        let (command, arguments) = (request["command"].as_str().unwrap_or_default(), &request["arguments"]);
        let motion = |stride, is_reverse| Some(Motion { stride, is_reverse });
        let motion = match command {
            "continue" => motion(Stride::Continue, false),
            "next" => motion(Stride::Next, false),
            "stepIn" => motion(Stride::Step, false),
            "stepOut" => motion(Stride::Finish(0), false),
            "stepBack" => motion(Stride::Next, true),
            "reverseContinue" => motion(Stride::Continue, true),
            // It was answered when it came, and the motion before it is over by now.
            "pause" => return self.session().pause.release(),
            _ => None,
        };
        let stops = self.session().stops;
        if let Some(motion) = motion {
            self.session().frame = 0;
            let allowed = self.session().allows(motion);
            wire::respond(request, allowed.clone().map(|()| json!({"allThreadsContinued": true})));
            if allowed.is_ok() {
                self.go(|session| session.resume(motion));
            }
            return;
        }
        let outcome = self.answer(command, arguments);
        wire::respond(request, outcome);
        if command == "initialize" {
            wire::event("initialized", json!({}));
        } else if self.is_configured && std::mem::take(&mut self.is_due) {
            self.go(|session| session.run(None, None));
        } else if self.session().stops != stops {
            self.announce();
        }
    }

    fn answer(&mut self, command: &str, arguments: &Value) -> Outcome<Value> {
        match command {
            "initialize" => {
                [self.first_line, self.first_column] =
                    ["linesStartAt1", "columnsStartAt1"].map(|key| (arguments[key] != false).into());
                return Ok(json!({
                    "supportsConfigurationDoneRequest": true,
                    "supportsConditionalBreakpoints": true,
                    "supportsFunctionBreakpoints": true,
                    "supportsDataBreakpoints": true,
                    "supportsStepBack": true,
                    "supportsEvaluateForHovers": true,
                    "supportsTerminateRequest": true,
                }));
            }
            "launch" => {
                (self.session().options, self.is_due) = (Some(options(arguments)?), true);
                if arguments["stopOnEntry"] == true {
                    self.points.entry = Some(self.session().add_breakpoint(Trigger::Entry, None, true)?);
                }
            }
            "configurationDone" => self.is_configured = true,
            "setExceptionBreakpoints" => {}
            "setBreakpoints" | "setFunctionBreakpoints" | "setDataBreakpoints" => {
                return self.set_points(command, arguments);
            }
            "dataBreakpointInfo" => return self.data_breakpoint(arguments),
            "threads" => {
                let name = self.session().halt.as_ref().map_or("GPU".into(), stops::thread);
                return Ok(json!({"threads": [{"id": THREAD, "name": name}]}));
            }
            "stackTrace" => return self.stack_trace(arguments),
            "scopes" => return self.scopes(arguments),
            "variables" => return self.variables(arguments),
            "evaluate" => return self.console(arguments).unwrap_or_else(|| self.evaluate(arguments)),
            "terminate" | "disconnect" => self.session().kill(),
            _ => return Err(format!("cuwhy does not support `{command}`")),
        }
        Ok(json!({}))
    }

    /// `None` unless it is a command typed into the console. A variable goes before a command of its name, as `n` is.
    fn console(&mut self, arguments: &Value) -> Option<Outcome<Value>> {
        let line = arguments["expression"].as_str().filter(|_| arguments["context"] == "repl")?.trim();
        let (_, _, rest) = commands::parse(line).ok()?;
        let has_word = !rest.is_empty()
            && line.split_whitespace().next().is_some_and(|first| commands::names().any(|own| own == first));
        if !has_word && self.evaluate(arguments).is_ok() {
            return None;
        }
        self.session().frame = self.frame_of(arguments);
        self.captured.replace(Some(String::new()));
        let outcome = self.commands.execute(line);
        let reply = self.captured.take().unwrap_or_default();
        Some(outcome.map(|()| json!({"result": reply.trim_end(), "variablesReference": 0})))
    }

    fn go(&mut self, motion: impl FnOnce(&mut Session) -> Outcome) {
        if let Err(problem) = motion(self.session()) {
            (self.session().output)(Stream::Check, &format!("error: {problem}\n"));
        }
        self.announce();
    }

    /// Tells of a stop, or of the program's end.
    fn announce(&mut self) {
        self.references.clear();
        self.update_points();
        let session = &mut self.commands.session;
        let Some(halt) = session.halt.clone() else {
            wire::event("exited", json!({"exitCode": session.status}));
            return wire::event("terminated", json!({}));
        };
        let (reason, hit) = match halt.reason {
            Reason::Breakpoint(number) if self.points.entry == Some(number) => ("entry", None),
            Reason::Breakpoint(number) => ("breakpoint", Some(number)),
            Reason::Watchpoint { number, .. } => ("data breakpoint", Some(number)),
            Reason::Finding(_) => ("exception", None),
            Reason::Interrupted => ("pause", None),
            Reason::Focused => ("goto", None),
            _ => ("step", None),
        };
        let mut remarks: String = halt.remarks.iter().map(|remark| format!("{remark}\n")).collect();
        match &halt.reason {
            Reason::Returned(value) => remarks += &format!("Value returned is {value}\n"),
            Reason::Watchpoint { .. } | Reason::ThreadEnd | Reason::ThreadStart => {
                remarks += &stops::reason(&halt, &session.cause)
            }
            _ => {}
        }
        if !remarks.is_empty() {
            (session.output)(Stream::Check, &remarks);
        }
        let mut body = json!({"reason": reason, "threadId": THREAD, "allThreadsStopped": true, "hitBreakpointIds": Vec::from_iter(hit)});
        if reason == "exception" {
            body["text"] = session.cause.as_str().into();
        }
        wire::event("stopped", body);
    }
}
