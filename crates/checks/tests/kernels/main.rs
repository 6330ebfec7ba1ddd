//! Runs kernels written in PTX through the emulator and the race detector.

mod columns;
mod differential;
mod happens_before;
mod idioms;
mod in_place;
mod marks;
mod native;
mod observers;
mod phases;
mod plans;
mod precedents;
mod rows;
mod samples;
mod scheduling;
mod support;
mod tiles;
