//! `cuwhy debug`: reads commands from a terminal, with history and completion, or from a script.

use super::commands::{self, Commands, INFO_TOPICS};
use super::program::exit_on_signals;
use super::session::{Session, Stream};
use crate::args::DebugOptions;
use crate::cache::Cache;
use crate::console;
use report::render::printable;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Context, Editor};
use std::collections::BTreeSet;
use std::io::{self, BufRead, IsTerminal, Write};

/// An empty line repeats these.
const REPEATED: [&str; 10] =
    ["continue", "next", "step", "finish", "reverse-continue", "reverse-next", "reverse-step", "up", "down", "list"];

/// Returns the exit status: that of `cuwhy run`, as far as the latest run has come.
pub fn main(options: DebugOptions) -> i32 {
    // Wrong usage shows before the first prompt.
    drop(options.job());
    exit_on_signals();
    // A reader that has gone must not keep the program from being ended.
    let output = |stream, text: &str| match stream {
        Stream::Check => drop(io::stderr().write_all(text.as_bytes())),
        _ => drop(io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush())),
    };
    let mut commands =
        Commands::new(Session::new(Some(options), false, Box::new(output)), console::style_for(io::stdout()));
    match io::stdin().is_terminal().then(editor).flatten() {
        Some(editor) => converse(&mut commands, editor),
        None => {
            let mut lines = io::stdin().lock().split(b'\n').map_while(Result::ok);
            while !commands.has_quit
                && let Some(line) = lines.next()
            {
                execute(&mut commands, &String::from_utf8_lossy(&line));
            }
        }
    }
    commands.session.kill();
    commands.session.status
}

fn execute(commands: &mut Commands, line: &str) {
    if let Err(problem) = commands.execute(line) {
        let _ = writeln!(io::stderr(), "error: {}", printable(&problem));
    }
}

fn editor() -> Option<Editor<Completer, FileHistory>> {
    Editor::with_config(Config::builder().completion_type(CompletionType::List).auto_add_history(true).build()).ok()
}

fn converse(commands: &mut Commands, mut editor: Editor<Completer, FileHistory>) {
    let history = Cache::open().map(|cache| cache.root.join("debug-history")).unwrap_or_default();
    let _ = editor.load_history(&history);
    println!("Set a breakpoint with `break LINE`, and then `run`. `help` lists the commands.");
    let mut repeat = "";
    while !commands.has_quit {
        editor.set_helper(Some(Completer { source: commands.session.source() }));
        match editor.readline("(cuwhy) ") {
            Ok(line) if line.trim().is_empty() => execute(commands, repeat),
            Ok(line) => {
                repeat = commands::parse(line.trim())
                    .ok()
                    .map(|(name, ..)| name)
                    .filter(|name| REPEATED.contains(name))
                    .unwrap_or("");
                execute(commands, &line);
            }
            Err(ReadlineError::Interrupted) => {}
            Err(_) => break,
        }
    }
    let _ = editor.append_history(&history);
}

/// Offers commands, and after those the names in the source.
struct Completer {
    source: Option<String>,
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

impl rustyline::completion::Completer for Completer {
    type Candidate = String;

    fn complete(&self, line: &str, end: usize, _: &Context) -> rustyline::Result<(usize, Vec<String>)> {
        let typed = line[..end].trim_start();
        let is_command = !typed.contains(' ');
        let begun = if is_command { typed } else { &typed[typed.trim_end_matches(is_word).len()..] };
        let text = self.source.as_ref().and_then(report::read_source).unwrap_or_default();
        let all: BTreeSet<&str> = match commands::parse(typed).map(|(name, ..)| name) {
            _ if is_command => commands::names().collect(),
            Ok("info") => INFO_TOPICS.into(),
            Ok("cuda") => ["block", "thread"].into(),
            _ => text.split(|c| !is_word(c)).filter(|word| word.starts_with(|c: char| !c.is_numeric())).collect(),
        };
        let ending = if is_command { " " } else { "" };
        Ok((
            end - begun.len(),
            all.into_iter().filter(|word| word.starts_with(begun)).map(|word| format!("{word}{ending}")).collect(),
        ))
    }
}

impl rustyline::hint::Hinter for Completer {
    type Hint = String;
}
impl rustyline::highlight::Highlighter for Completer {}
impl rustyline::validate::Validator for Completer {}
impl rustyline::Helper for Completer {}
