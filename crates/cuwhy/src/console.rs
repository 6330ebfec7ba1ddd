//! Where cuwhy's own words go.

use report::render::{Terminal, counted, printable};
use report::{Finding, Incomplete, Pulse};
use std::env;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::Ordering::Relaxed;

const CLEAR_LINE: &str = "\r\x1b[K";

pub struct Console {
    sink: Box<dyn Write>,
    style: Terminal,
    /// Starts every line.
    prefix: String,
    /// Whether the sink is a terminal that can redraw a line.
    pub interactive: bool,
    progress_shown: bool,
}

impl Console {
    pub fn stderr() -> Self {
        let set = |name| env::var_os(name).is_some_and(|value| !value.is_empty() && value != "0");
        let interactive = io::stderr().is_terminal() && env::var_os("TERM").is_none_or(|name| name != "dumb");
        let colour = !set("NO_COLOR") && (interactive || set("CLICOLOR_FORCE"));
        let width = rustix::termios::tcgetwinsize(io::stderr()).ok().map(|size| usize::from(size.ws_col));
        let style = Terminal { colour, width: width.filter(|&width| width > 0) };
        Self { style, interactive, ..Self::prefixed(Box::new(io::stderr()), String::new()) }
    }

    pub fn prefixed(sink: Box<dyn Write>, prefix: String) -> Self {
        Self { sink, style: Terminal::PLAIN, prefix, interactive: false, progress_shown: false }
    }

    pub fn finding(&mut self, finding: &Finding) {
        self.print(&(self.style.finding(finding) + "\n"));
    }

    pub fn incomplete(&mut self, incomplete: &Incomplete) {
        self.print(&(self.style.incomplete(incomplete) + "\n"));
    }

    pub fn remark(&mut self, text: &str) {
        self.print(&self.style.remark(text));
    }

    /// Prints lines that are safe for a terminal already.
    pub fn print(&mut self, text: &str) {
        self.status(None);
        let line = |line| format!("{}{line}", self.prefix).trim_end().to_owned() + "\n";
        self.write(&text.split('\n').map(line).collect::<String>());
    }

    pub fn progress(&mut self, launch: Option<&Pulse>) {
        let text = launch.map(|pulse| {
            let (done, blocks) = (pulse.blocks_done.load(Relaxed), pulse.blocks.load(Relaxed));
            let percent = u128::from(done) * 100 / u128::from(blocks).max(1);
            format!("{percent}% of {} in `{}`", counted(blocks, "block"), pulse.kernel())
        });
        self.status(text.as_deref());
    }

    /// Shows a line that the next output replaces.
    pub fn status(&mut self, text: Option<&str>) {
        if std::mem::take(&mut self.progress_shown) {
            self.write(CLEAR_LINE);
        }
        if let Some(text) = text.filter(|_| self.interactive) {
            let room = self.style.width.unwrap_or(80).saturating_sub(1);
            self.write(&printable(&format!("cuwhy: {text}")).chars().take(room).collect::<String>());
            self.progress_shown = true;
        }
    }

    /// A closed pipe must not end the run: the exit status and the report files still count.
    fn write(&mut self, text: &str) {
        let _ = self.sink.write_all(text.as_bytes()).and_then(|()| self.sink.flush());
    }
}
