//! Where cuwhy's own words go.

use report::render::{Report, Terminal, counted, printable};
use report::{Answer, Finding, Incomplete, Pulse};
use std::env;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::atomic::Ordering::Relaxed;

/// Unchecked kernels that the summary names; the report has them all.
const NAMED_KERNELS: usize = 5;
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

fn can_redraw(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && env::var_os("TERM").is_none_or(|name| name != "dumb")
}

pub fn style_for(stream: impl IsTerminal + AsFd) -> Terminal {
    let set = |name| env::var_os(name).is_some_and(|value| !value.is_empty() && value != "0");
    let colour = !set("NO_COLOR") && (can_redraw(&stream) || set("CLICOLOR_FORCE"));
    let width = rustix::termios::tcgetwinsize(stream).ok().map(|size| usize::from(size.ws_col));
    Terminal { colour, width: width.filter(|&width| width > 0) }
}

impl Console {
    pub fn stderr() -> Self {
        let interactive = can_redraw(&io::stderr());
        Self { style: style_for(io::stderr()), interactive, ..Self::prefixed(Box::new(io::stderr()), String::new()) }
    }

    /// For words that another thread passes on, to stderr if `keeps_style`.
    pub fn redirected(self, sink: Box<dyn Write>, keeps_style: bool) -> Self {
        Self { style: if keeps_style { self.style } else { Terminal::PLAIN }, ..Self::prefixed(sink, String::new()) }
    }

    pub fn prefixed(sink: Box<dyn Write>, prefix: String) -> Self {
        Self { sink, style: Terminal::PLAIN, prefix, interactive: false, progress_shown: false }
    }

    pub fn finding(&mut self, finding: &Finding) {
        self.print(&(self.style.finding(finding) + "\n"));
    }

    pub fn answer(&mut self, answer: &Answer) {
        self.print(&(self.style.answer(answer) + "\n"));
    }

    pub fn incomplete(&mut self, incomplete: &Incomplete) {
        self.print(&(self.style.incomplete(incomplete) + "\n"));
    }

    pub fn remark(&mut self, text: &str) {
        self.print(&self.style.remark(text));
    }

    /// Says what a report leaves unchecked, and which suppressions it had no use for.
    pub fn caveats(&mut self, report: &Report) {
        for spot in &report.blind_spots {
            self.remark(&format!("not checked: {spot}"));
        }
        let unchecked = &report.unchecked_kernels;
        if !unchecked.is_empty() {
            let named = unchecked.iter().take(NAMED_KERNELS).map(|it| format!("\n`{}`: {}", it.kernel, it.reason));
            let more = (unchecked.len() > NAMED_KERNELS).then(|| "\n... (a JSON report names them all)".to_owned());
            let list: String = named.chain(more).collect();
            self.remark(&format!("{} ran unchecked:{list}", counted(unchecked.len() as u64, "kernel")));
        }
        for unused in &report.unused_suppressions {
            self.remark(&format!("unused suppression: {unused}"));
        }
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
