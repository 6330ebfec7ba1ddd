//! What the debugger's front ends and a debugged process say to each other.
//!
//! A process connects at the start of each launch, with [`Event::Launch`](crate::Event::Launch). It then gives one
//! [`Reply`] to each [`Request`], until it replies that the launch is over.

use crate::{Answer, Location, Thread};
use rustix::net::{RecvFlags, SendFlags};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io::{BufRead, BufReader};
use std::os::unix::net::UnixStream;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Breakpoint {
    pub number: u32,
    pub trigger: Trigger,
    pub condition: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Trigger {
    /// `file` is a path or its last parts. Without it, the kernel's own file is meant.
    Line {
        file: Option<String>,
        line: u32,
    },
    Function(String),
    /// The first line of any kernel.
    Entry,
    /// An expression that names memory.
    Watch(String),
}

/// What a breakpoint has come to mean in a launch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Placement {
    pub number: u32,
    /// `None` for a watchpoint.
    pub location: Option<Location>,
    /// Why its expression or condition cannot be evaluated.
    pub problem: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stride {
    /// To the next breakpoint, watchpoint or finding.
    Continue,
    /// To the next line, over calls.
    Next,
    /// To the next line, into calls.
    Step,
    /// Out of the frame with this number.
    Finish(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Motion {
    pub stride: Stride,
    pub is_reverse: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// All of them. A watchpoint that is new is evaluated in `frame`.
    Break {
        breakpoints: Vec<Breakpoint>,
        frame: usize,
    },
    Move(Motion),
    /// Ends the motion that is under way, if one is. It gets no reply of its own.
    Pause,
    /// The reply to [`Reply::Found`]: the findings that the user has been shown.
    Heed(Vec<u64>),
    /// What is left out stays as it is.
    Focus {
        block: Option<[u32; 3]>,
        thread: Option<[u32; 3]>,
    },
    /// `format` is one of the letters of gdb's `print/x`.
    Evaluate {
        frame: usize,
        expression: String,
        format: Option<char>,
    },
    /// The members or elements of a value.
    Expand {
        frame: usize,
        expression: String,
    },
    Variables {
        frame: usize,
        parameters: bool,
        locals: bool,
    },
    Lanes {
        frame: usize,
        expression: String,
    },
    Why {
        frame: usize,
        expression: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reply {
    /// The breakpoints that apply to the launch.
    Placed(Vec<Placement>),
    /// During a motion, the launch has been checked, and has made findings with these ids.
    Found(Vec<u64>),
    Halted(Box<Halt>),
    /// With the watchpoints on its shared and local memory.
    LaunchOver {
        expired: Vec<u32>,
    },
    Values(Vec<Value>),
    Answer(Box<Answer>),
    Refused(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Halt {
    pub reason: Reason,
    /// From 1.
    pub launch: u64,
    pub kernel: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub focus: Thread,
    /// The thread's calls, the innermost first, and then those of the host that made the launch.
    pub frames: Vec<Frame>,
    pub remarks: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reason {
    Breakpoint(u32),
    /// `old` is the value on the side that the motion came from.
    Watchpoint {
        number: u32,
        old: String,
        new: String,
    },
    Finding(u64),
    Stepped,
    Returned(String),
    Focused,
    /// The thread has run its last line, or going back, its first.
    ThreadEnd,
    ThreadStart,
    Interrupted,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Frame {
    pub function: String,
    /// "n=4, x=1.5"
    pub arguments: String,
    pub location: Option<Location>,
    pub is_host: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Value {
    pub name: String,
    pub shown: String,
    pub type_name: String,
    /// One that gives it.
    pub expression: String,
    pub has_parts: bool,
}

/// Either end of a connection. Each message is a line of JSON.
pub struct Line(BufReader<UnixStream>);

impl Line {
    pub fn new(connection: UnixStream) -> Self {
        Line(BufReader::new(connection))
    }

    pub fn try_clone(&self) -> Option<Self> {
        self.0.get_ref().try_clone().ok().map(Line::new)
    }

    /// Whether [`Line::receive`] would return without waiting.
    pub fn is_ready(&self) -> bool {
        let look = RecvFlags::PEEK | RecvFlags::DONTWAIT;
        !self.0.buffer().is_empty() || rustix::net::recv(self.0.get_ref(), &mut [0], look).is_ok()
    }

    /// `None` if the other end has gone.
    pub fn send(&mut self, message: &impl Serialize) -> Option<()> {
        let mut text = serde_json::to_vec(message).ok()?;
        text.push(b'\n');
        let mut rest = &text[..];
        while !rest.is_empty() {
            let send = || rustix::net::send(self.0.get_ref(), rest, SendFlags::NOSIGNAL);
            rest = &rest[rustix::io::retry_on_intr(send).ok()?..];
        }
        Some(())
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        let mut text = String::new();
        self.0.read_line(&mut text).ok()?;
        serde_json::from_str(&text).ok()
    }
}
