//! What the command line calls, in a process of its own, to run a saved launch.
#![allow(unsafe_code)]

use crate::argument::Ptr;
use crate::session::{self, Entry};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

#[unsafe(no_mangle)]
extern "C" fn cuwhy_open_launch(path: Ptr<u8>, length: usize) -> runtime::Status {
    session::call(&Entry::named("cudaLaunchKernel"), &|runtime| {
        runtime.run_saved_launch(OsStr::from_bytes(&path.read(length)?).as_ref())
    })
}
