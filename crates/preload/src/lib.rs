//! The C ABI of the CUDA APIs, and getting into the process.

#[macro_use]
mod session;

mod arenas;
mod argument;
mod code;
mod cudart;
mod driver;
mod host;
mod instruction;
mod io;
mod libraries;
mod lookup;
mod pages;
mod redirect;
mod refused;
mod signals;
mod startup;
mod tensors;
