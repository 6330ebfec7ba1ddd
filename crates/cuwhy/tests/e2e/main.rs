//! Runs the built `cuwhy` as its users do. `tests/README.md` describes the programs.

mod bad_input;
mod building;
mod cases;
mod command_line;
mod driver;
mod fix;
mod host;
mod instrumented;
mod manual;
mod pytorch;
mod reports;
mod sanitizer;
mod structure;
mod support;
mod tools;
mod unchecked;
mod values;
