//! The C ABI of the CUDA APIs, and getting into the process.

#[macro_use]
mod session;

mod arenas;
mod argument;
mod code;
mod cudart;
mod driver;
mod host;
mod io;
mod libraries;
mod lookup;
mod nvtx;
mod pages;
mod redirect;
mod refused;
mod saved;
mod signals;
mod startup;
mod tensors;
