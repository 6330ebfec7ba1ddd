//! The commands of the prompt.

use super::session::{Outcome, Session, Stream};
use super::{listing, stops};
use report::debug::{Halt, Motion, Reason, Reply, Request, Stride, Trigger, Value};
use report::render::{Terminal, printable};
use std::ffi::OsString;
use std::fs::File;

type Action = fn(&mut Commands, &str) -> Outcome;

/// Each with its names, the first in full, and its help. Any start of a name that only one command has will do too.
#[rustfmt::skip]
const COMMANDS: &[(&[&str], &str, Action)] = &[
    (&["break", "b", "br"], "[FILE:]LINE|FUNCTION [if EXPR]: stop there", |own, rest| own.add_break(rest, false)),
    (&["tbreak"], "the same, once", |own, rest| own.add_break(rest, true)),
    (&["watch"], "EXPR [if EXPR]: stop when this memory changes", Commands::watch),
    (&["condition"], "NUMBER [EXPR]: change a breakpoint's condition", Commands::condition),
    (&["delete", "d"], "[NUMBER...]: delete these breakpoints, or all", |own, rest| own.change(rest, None)),
    (&["disable", "dis"], "[NUMBER...]", |own, rest| own.change(rest, Some(false))),
    (&["enable"], "[NUMBER...]", |own, rest| own.change(rest, Some(true))),
    (&["run", "r"], "[ARGS] [< FILE]: run the program from its start", Commands::run),
    (&["start"], "the same, to the first line of a kernel", Commands::start),
    (&["continue", "c", "cont"], "[COUNT]: go on to a breakpoint or a finding", |own, rest| own.go(Stride::Continue, false, rest)),
    (&["next", "n"], "[COUNT]: go to the thread's next line", |own, rest| own.go(Stride::Next, false, rest)),
    (&["step", "s"], "[COUNT]: the same, into calls", |own, rest| own.go(Stride::Step, false, rest)),
    (&["finish", "fin"], "go on until the function returns", |own, rest| own.go(Stride::Finish(own.session.frame), false, rest)),
    (&["reverse-continue", "rc"], "[COUNT]: go back to a breakpoint or a watched change", |own, rest| own.go(Stride::Continue, true, rest)),
    (&["reverse-next", "rn"], "[COUNT]: go to the thread's line before", |own, rest| own.go(Stride::Next, true, rest)),
    (&["reverse-step", "rs"], "[COUNT]: the same, into calls", |own, rest| own.go(Stride::Step, true, rest)),
    (&["reverse-finish"], "go back to the call", |own, rest| own.go(Stride::Finish(own.session.frame), true, rest)),
    (&["print", "p"], "[/x] EXPR: show a value, such as `i + 1` or `a[0]@8`", Commands::print),
    (&["display"], "[/x] EXPR: show it at each stop", Commands::display),
    (&["undisplay"], "end all that", |own, _| { own.displayed.clear(); Ok(()) }),
    (&["whatis"], "EXPR: show its type", Commands::whatis),
    (&["lanes"], "EXPR: show a value for each thread of the warp", Commands::lanes),
    (&["why"], "EXPR: say who last wrote a variable or element, and from what", Commands::why),
    (&["info", "i"], "locals|args|breakpoints", Commands::info),
    (&["backtrace", "bt", "where"], "show the thread's calls, and the host's", Commands::backtrace),
    (&["up"], "[COUNT]: look at the caller", |own, rest| own.select(own.session.frame.checked_add(count(rest)?))),
    (&["down"], "[COUNT]: look at the callee", |own, rest| own.select(own.session.frame.checked_sub(count(rest)?))),
    (&["frame", "f"], "[NUMBER]: look at this call", |own, rest| own.select(if rest.is_empty() { Some(own.session.frame) } else { rest.parse().ok() })),
    (&["list", "l"], "[[FILE:]LINE|FIRST,LAST|FUNCTION]: show the source", Commands::list),
    (&["cuda"], "[block X,Y,Z] [thread X,Y,Z | lane N]: show or change the thread in focus", Commands::cuda),
    (&["kill"], "end the program", |own, _| own.session.halted().map(drop).map(|()| own.session.kill())),
    (&["help", "h"], "list the commands", Commands::help),
    (&["quit", "q", "exit"], "end the program and the debugger", |own, _| { own.has_quit = true; Ok(()) }),
];

pub const INFO_TOPICS: [&str; 3] = ["locals", "args", "breakpoints"];

pub fn names() -> impl Iterator<Item = &'static str> {
    COMMANDS.iter().map(|(names, ..)| names[0])
}

/// The full name of a line's command, what it does, and the rest of the line.
pub fn parse(line: &str) -> Outcome<(&'static str, Action, &str)> {
    let (word, rest) = line.split_at(line.find(|c: char| !c.is_alphabetic() && c != '-').unwrap_or(line.len()));
    let exact = COMMANDS.iter().find(|(names, ..)| names.contains(&word));
    let begun: Vec<_> = COMMANDS.iter().filter(|(names, ..)| !word.is_empty() && names[0].starts_with(word)).collect();
    match (exact, &begun[..]) {
        (Some((names, _, action)), _) | (_, [(names, _, action)]) => Ok((names[0], *action, rest.trim())),
        (_, []) => Err(format!("there is no command `{}`; try `help`", line.split(' ').next().unwrap_or_default())),
        _ => Err(format!(
            "`{word}` could be {}",
            begun.iter().map(|(names, ..)| names[0]).collect::<Vec<_>>().join(", ")
        )),
    }
}

fn count(text: &str) -> Outcome<usize> {
    if text.is_empty() { Ok(1) } else { text.parse().map_err(|_| format!("expected a number, not `{text}`")) }
}

fn expression(text: &str) -> Outcome<String> {
    Some(text.to_owned()).filter(|text| !text.is_empty()).ok_or_else(|| "expected an expression".into())
}

/// Parts "WHAT if CONDITION".
fn conditioned(text: &str) -> Outcome<(String, Option<String>)> {
    let padded = format!(" {} ", text.replace('\t', " "));
    let Some(at) = padded.find(" if ").or(padded.find(" if(")) else { return Ok((text.into(), None)) };
    Ok((padded[..at].trim().into(), Some(expression(padded[at + " if".len()..].trim())?)))
}

/// "3", "3,1" or "(3,1,0)"
fn point(text: &str) -> Outcome<[u32; 3]> {
    let numbers: Result<Vec<u32>, _> = text.trim_matches(['(', ')']).split(',').map(str::parse).collect();
    let numbers = numbers.ok().filter(|own| own.len() <= 3).ok_or(format!("expected X,Y,Z, not `{text}`"))?;
    Ok(std::array::from_fn(|axis| numbers.get(axis).copied().unwrap_or(0)))
}

/// The thread at a lane of the warp in focus.
fn in_same_warp(halt: &Halt, lane: u32) -> Outcome<[u32; 3]> {
    const WARP: u32 = 32;
    if lane >= WARP {
        return Err(format!("the lanes are 0 to {}", WARP - 1));
    }
    let ([x, y, z], [width, height, _]) = (halt.focus.thread, halt.block);
    let thread = ((z * height + y) * width + x) / WARP * WARP + lane;
    Ok([thread % width, thread / width % height, thread / width / height])
}

pub struct Commands {
    pub session: Session,
    pub style: Terminal,
    pub has_quit: bool,
    /// How many values have been printed.
    printed: u32,
    /// What followed each `display`.
    displayed: Vec<String>,
    /// Where a bare `list` goes on.
    listed: Option<(String, u32)>,
}

impl Commands {
    pub fn new(session: Session, style: Terminal) -> Self {
        Commands { session, style, has_quit: false, printed: 0, displayed: Vec::new(), listed: None }
    }

    pub fn execute(&mut self, line: &str) -> Outcome {
        let line = line.trim_start_matches('\u{feff}').trim();
        if line.is_empty() || line.starts_with('#') {
            return Ok(());
        }
        let (_, action, rest) = parse(line)?;
        action(self, rest)
    }

    fn say(&mut self, text: &str) -> Outcome {
        (self.session.output)(Stream::Reply, &printable(text));
        Ok(())
    }

    fn numbered(&mut self, value: &str) -> String {
        self.printed += 1;
        format!("${} = {value}\n", self.printed)
    }

    fn help(&mut self, _: &str) -> Outcome {
        self.say(
            &COMMANDS.iter().map(|(names, help, _)| format!("{:22}{help}\n", names.join(", "))).collect::<String>(),
        )
    }

    /// Parts "FILE:REST". A file may be given by the last parts of its path.
    fn file_of<'t>(&self, place: &'t str) -> (Option<String>, &'t str) {
        let Some((file, rest)) = place.rsplit_once(':').filter(|(file, _)| !file.ends_with(':')) else {
            return (self.session.source(), place);
        };
        let file = file.trim_matches(['"', '\'']);
        let known = self.session.sources().into_iter().find(|own| std::path::Path::new(own).ends_with(file));
        (Some(known.unwrap_or(file.into())), rest.trim_end_matches(['"', '\'']))
    }

    fn add_break(&mut self, rest: &str, is_temporary: bool) -> Outcome {
        let (place, condition) = conditioned(rest)?;
        let trigger = match self.file_of(&place) {
            (file, "") => {
                let location = self.session.halted()?.frames[self.session.frame].location.as_ref();
                Trigger::Line { file, line: location.ok_or("this frame has no line")?.line }
            }
            (file, line) if line.starts_with(|c: char| c.is_ascii_digit() || c == '-') => {
                Trigger::Line { file, line: line.parse().map_err(|_| format!("`{line}` is no line"))? }
            }
            (_, name) => Trigger::Function(name.into()),
        };
        self.add(trigger, condition, is_temporary)
    }

    fn watch(&mut self, rest: &str) -> Outcome {
        // A watchpoint is always on an address, which is what gdb's `-l` asks for.
        let (watched, condition) = conditioned(rest.trim_start_matches("-location ").trim_start_matches("-l "))?;
        self.add(Trigger::Watch(expression(&watched)?), condition, false)
    }

    fn add(&mut self, trigger: Trigger, condition: Option<String>, is_temporary: bool) -> Outcome {
        let number = self.session.add_breakpoint(trigger, condition, is_temporary)?;
        let description = self.session.breakpoints.get(number)?.description();
        self.say(&format!("{description}\n"))
    }

    fn condition(&mut self, rest: &str) -> Outcome {
        let (number, condition) = rest.split_once(' ').unwrap_or((rest, ""));
        let entry = self.session.breakpoints.get(number.parse().map_err(|_| "expected a breakpoint's number")?)?;
        entry.breakpoint.condition = expression(condition.trim()).ok();
        self.session.send_breakpoints();
        Ok(())
    }

    /// With no `is_enabled`, deletes them.
    fn change(&mut self, rest: &str, is_enabled: Option<bool>) -> Outcome {
        let breakpoints = &mut self.session.breakpoints;
        let known = |word| Ok(breakpoints.get(count(word)? as u32)?.breakpoint.number);
        let numbers: Vec<u32> = rest.split_whitespace().map(known).collect::<Outcome<_>>()?;
        breakpoints.entries.retain_mut(|entry| {
            let is_meant = numbers.is_empty() || numbers.contains(&entry.breakpoint.number);
            entry.is_enabled = is_enabled.filter(|_| is_meant).unwrap_or(entry.is_enabled);
            !is_meant || is_enabled.is_some()
        });
        self.session.send_breakpoints();
        Ok(())
    }

    fn run(&mut self, rest: &str) -> Outcome {
        let mut words = shlex::split(rest).ok_or("a quotation mark is not closed")?;
        let input = words.iter().position(|word| word.starts_with('<')).map(|at| words.split_off(at).concat());
        let open = |path: &str| File::open(path).map_err(|error| format!("cannot read `{path}`: {error}"));
        let input = input.map(|redirection| open(&redirection[1..])).transpose()?;
        self.session
            .run(Some(words.into_iter().map(OsString::from).collect()).filter(|own: &Vec<_>| !own.is_empty()), input)?;
        self.tell_of_stop(None)
    }

    fn start(&mut self, rest: &str) -> Outcome {
        self.session.kill();
        self.session.add_breakpoint(Trigger::Entry, None, true)?;
        self.run(rest)
    }

    fn go(&mut self, stride: Stride, is_reverse: bool, rest: &str) -> Outcome {
        for _ in 0..count(rest)? {
            let before = self.session.halted()?.clone();
            self.session.resume(Motion { stride, is_reverse })?;
            self.tell_of_stop(Some(&before))?;
            let is_as_asked = |halt: &Halt| match halt.reason {
                Reason::Breakpoint(_) | Reason::Watchpoint { .. } => stride == Stride::Continue,
                _ => halt.reason == Reason::Stepped,
            };
            if !self.session.halt.as_ref().is_some_and(is_as_asked) {
                break;
            }
        }
        Ok(())
    }

    fn tell_of_stop(&mut self, before: Option<&Halt>) -> Outcome {
        self.listed = None;
        let Some(halt) = self.session.halt.clone() else {
            let Some(status) = self.session.program_status else { return Ok(()) };
            let complaints =
                self.session.breakpoints.entries.iter().filter_map(|entry| Some(entry.complaint()? + "\n"));
            return self.say(&format!("{}[The program exited with status {status}]\n", complaints.collect::<String>()));
        };
        let mut text = stops::stop(&halt, &self.session.cause, before);
        if let Reason::Returned(value) = &halt.reason {
            text += &format!("Value returned is {}", self.numbered(value));
        }
        for (number, rest) in (1..).zip(self.displayed.clone()) {
            // One that is out of scope here is left out, as gdb does.
            text.extend(self.evaluated(&rest).map(|value| format!("{number}: {rest} = {}\n", value.shown)));
        }
        self.say(&text)
    }

    /// `rest` is "[/FORMAT] EXPR".
    fn evaluated(&mut self, rest: &str) -> Outcome<Value> {
        let (format, rest) = match rest.strip_prefix('/').map(|rest| rest.split_once(' ').unwrap_or((rest, ""))) {
            Some((letter, rest)) => {
                (Some(letter.parse().map_err(|_| "a format is one letter, as in `print/x`")?), rest)
            }
            None => (None, rest),
        };
        let request = Request::Evaluate { frame: self.session.frame, expression: expression(rest)?, format };
        self.session.values(request)?.pop().ok_or_else(|| "it has no value".into())
    }

    fn print(&mut self, rest: &str) -> Outcome {
        let shown = self.evaluated(rest)?.shown;
        let text = self.numbered(&shown);
        self.say(&text)
    }

    fn display(&mut self, rest: &str) -> Outcome {
        let shown = self.evaluated(rest)?.shown;
        self.displayed.push(rest.into());
        self.say(&format!("{}: {rest} = {shown}\n", self.displayed.len()))
    }

    fn whatis(&mut self, rest: &str) -> Outcome {
        let name = self.evaluated(rest)?.type_name;
        self.say(&format!("type = {name}\n"))
    }

    fn lanes(&mut self, rest: &str) -> Outcome {
        let values =
            self.session.values(Request::Lanes { frame: self.session.frame, expression: expression(rest)? })?;
        self.say(&values.iter().map(|value| format!("{}: {}\n", value.name, value.shown)).collect::<String>())
    }

    fn why(&mut self, rest: &str) -> Outcome {
        if let Reply::Answer(answer) =
            self.session.ask(Request::Why { frame: self.session.frame, expression: expression(rest)? })?
        {
            (self.session.output)(Stream::Reply, &(self.style.answer(&answer) + "\n"));
        }
        Ok(())
    }

    fn info(&mut self, rest: &str) -> Outcome {
        let topic = INFO_TOPICS.into_iter().find(|topic| !rest.is_empty() && topic.starts_with(rest));
        let lines: Vec<String> = match topic.ok_or("expected `info locals`, `info args` or `info breakpoints`")? {
            "breakpoints" => {
                let entries = self.session.breakpoints.entries.iter();
                let state = |is_enabled| if is_enabled { "" } else { ", disabled" };
                entries
                    .map(|own| format!("{} (hits: {}{})\n", own.description(), own.hits, state(own.is_enabled)))
                    .collect()
            }
            topic => {
                let values = self.session.values(Request::Variables {
                    frame: self.session.frame,
                    parameters: topic == "args",
                    locals: topic != "args",
                })?;
                values.iter().map(|value| format!("{} = {}\n", value.name, value.shown)).collect()
            }
        };
        self.say(&if lines.is_empty() { format!("No {}.\n", topic.unwrap_or_default()) } else { lines.concat() })
    }

    fn backtrace(&mut self, _: &str) -> Outcome {
        let frames = self.session.halted()?.frames.iter().enumerate();
        self.say(&frames.map(|(number, frame)| format!("#{number:<2} {}", stops::call(frame))).collect::<String>())
    }

    fn select(&mut self, number: Option<usize>) -> Outcome {
        let frames = &self.session.halted()?.frames;
        let found = number.and_then(|number| Some((number, frames.get(number)?.clone())));
        let (number, frame) = found.ok_or(format!("the frames are 0 to {}", frames.len() - 1))?;
        (self.session.frame, self.listed) = (number, None);
        self.say(&format!("#{number:<2} {}{}", stops::call(&frame), stops::source_line(&frame)))
    }

    fn list(&mut self, rest: &str) -> Outcome {
        let (file, what) = self.file_of(rest);
        let here = self.session.halt.as_ref().and_then(|halt| halt.frames[self.session.frame].location.as_ref());
        let start = file.map(|file| (file, here.map_or(1, |location| listing::around(location.line))));
        let (file, next) = self
            .listed
            .clone()
            .filter(|_| rest.is_empty())
            .or(start)
            .ok_or("no source is known before the program stops")?;
        let (text, next) = listing::list(&file, what, next)?;
        self.listed = Some((file, next));
        self.say(&text)
    }

    fn cuda(&mut self, rest: &str) -> Outcome {
        const FORM: &str = "expected `cuda block X,Y,Z thread X,Y,Z`";
        let (mut block, mut thread) = (None, None);
        let packed = rest.split(',').map(str::trim).collect::<Vec<_>>().join(",");
        let mut words = packed.split_whitespace().peekable();
        while let Some(word) = words.next() {
            let given = words.next_if(|next| !next.starts_with(char::is_alphabetic)).map(point).transpose()?;
            match word {
                "block" => block = given,
                "thread" => thread = given,
                "lane" => {
                    let lane = given.ok_or("expected `cuda lane NUMBER`")?[0];
                    thread = Some(in_same_warp(self.session.halted()?, lane)?);
                }
                "kernel" if given.is_none() => {}
                _ => return Err(FORM.into()),
            }
        }
        if block.or(thread).is_none() {
            return self.say(&stops::focus(self.session.halted()?));
        }
        self.session.focus(block, thread)?;
        self.tell_of_stop(None)
    }
}
