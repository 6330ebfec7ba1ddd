//! Runs the built `cuwhy` as its users do. `tests/README.md` describes the programs.

mod bad_input;
mod building;
mod cases;
mod command_line;
mod debugger;
mod driver;
mod fix;
mod gpu;
mod host;
mod instrumented;
mod manual;
mod merge;
mod pytorch;
mod reports;
mod reversal;
mod sanitizer;
mod saved;
mod structure;
mod support;
mod tools;
mod unchecked;
mod values;
mod why;
