//! The `cuwhy` command: builds a program, starts it with the checker inside, and reports what all its processes find.

mod answers;
mod args;
mod assemble;
mod cache;
mod collect;
mod compile;
mod console;
mod debug;
mod descendants;
mod doctor;
mod failure;
mod files;
mod fix;
mod inbox;
mod inject;
mod machine;
mod manual;
mod merge;
mod processes;
mod run;
mod sanitizer;
mod supervise;
mod suppress;
mod toolkit;

use args::Command;
use console::Console;
use failure::{Context, Result};
use std::ffi::OsString;
use std::io::{self, Write};

const EXIT_USAGE: i32 = 2;
const EXIT_FINDINGS: i32 = 66;
const EXIT_INCOMPLETE: i32 = 125;

fn main() {
    let words: Vec<OsString> = std::env::args_os().collect();
    let status = std::panic::catch_unwind(|| match args::parse(&words) {
        Some(command) => subcommand(command).unwrap_or_else(|failure| {
            Console::stderr().incomplete(&failure);
            EXIT_INCOMPLETE
        }),
        None => sanitizer::main(&words),
    });
    std::process::exit(status.unwrap_or(EXIT_INCOMPLETE));
}

fn subcommand(command: Command) -> Result<i32> {
    let text = match command {
        Command::Run(options) => return Ok(run::main(options.job())),
        Command::Fix(options) => return fix::main(&|| options.job(), options.write),
        Command::Debug(options) => return Ok(debug::prompt::main(*options)),
        Command::Merge(options) => return Ok(merge::main(options)),
        Command::Dap => return Ok(debug::dap::main()),
        Command::Doctor => return Ok(doctor::main()),
        Command::Explain { markdown: true, .. } => manual::markdown(),
        Command::Explain { topic, .. } => {
            manual::explain(&topic.join(" ")).unwrap_or_else(|problem| args::usage_error(problem))
        }
        Command::Compiler => format!("{}\n", toolkit::Compiler::find_or_fetch(&cache::Cache::open()?)?.nvcc.display()),
        Command::Completions { shell } => args::completions(shell),
        Command::Assemble { request } => return assemble::main(&request).map(|()| 0),
        Command::OpenLaunch { file } => return Ok(machine::open_launch(&file)),
        Command::DebugPtx { build } => {
            compile::debug_ptx(&build)?.iter().map(|path| format!("{}\n", path.display())).collect()
        }
    };
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(0),
        written => written.context("cannot write to stdout").map(|()| 0),
    }
}
