//! The `cuwhy` command: builds a program, starts it with the checker inside, and reports what all its processes find.

mod args;
mod assemble;
mod cache;
mod collect;
mod compile;
mod console;
mod descendants;
mod doctor;
mod failure;
mod inbox;
mod inject;
mod machine;
mod manual;
mod processes;
mod run;
mod sanitizer;
mod supervise;
mod suppress;
mod toolkit;

use clap::ArgMatches;
use console::Console;
use failure::{Context, Result};
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;

const EXIT_USAGE: i32 = 2;
const EXIT_FINDINGS: i32 = 66;
const EXIT_INCOMPLETE: i32 = 125;

fn main() {
    let words: Vec<OsString> = std::env::args_os().collect();
    let status = std::panic::catch_unwind(|| match args::parse(&words) {
        Some((name, options)) => subcommand(&name, &options).unwrap_or_else(|failure| {
            Console::stderr().incomplete(&failure);
            EXIT_INCOMPLETE
        }),
        None => sanitizer::main(&words),
    });
    std::process::exit(status.unwrap_or(EXIT_INCOMPLETE));
}

fn subcommand(name: &str, options: &ArgMatches) -> Result<i32> {
    let text = match name {
        "run" => return Ok(run::main(args::job(options))),
        "doctor" => return Ok(doctor::main()),
        "explain" if options.get_flag("markdown") => manual::markdown(),
        "explain" => {
            let topic: Vec<&str> =
                options.get_many::<String>("topic").into_iter().flatten().map(String::as_str).collect();
            manual::explain(&topic.join(" ")).unwrap_or_else(|problem| args::usage_error(problem))
        }
        "compiler" => format!("{}\n", toolkit::Compiler::find_or_fetch(&cache::Cache::open()?)?.nvcc.display()),
        "completions" => args::completions(options),
        "assemble" => return assemble::main(options.get_one::<String>("request").expect("it is required")).map(|()| 0),
        "debug-ptx" => {
            let paths = compile::debug_ptx(options.get_one::<PathBuf>("build").expect("it is required"))?;
            paths.iter().map(|path| format!("{}\n", path.display())).collect()
        }
        _ => unreachable!("clap accepts no other subcommand"),
    };
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(0),
        written => written.context("cannot write to stdout").map(|()| 0),
    }
}
