//! The processes that cuwhy has started, directly or not.
//!
//! The program shares cuwhy's process group, so that it keeps the terminal. Its processes are found by their parents.

use crate::cache;
use rustix::process::{Pid, Signal, WaitOptions};
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

pub struct Descendant {
    pub id: u32,
    pub name: String,
    parent: u32,
}

/// Makes cuwhy the parent of any descendant whose own parent ends.
pub fn adopt_orphans() {
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
}

/// Gives each child that has ended to `ended`, and says whether any is left.
pub fn reap(mut ended: impl FnMut(u32, ExitStatus)) -> bool {
    loop {
        match rustix::process::wait(WaitOptions::NOHANG) {
            Ok(Some((child, status))) => ended(child.as_raw_pid() as u32, ExitStatus::from_raw(status.as_raw())),
            Ok(None) => return true,
            Err(_) => return false,
        }
    }
}

fn describe(directory: PathBuf) -> Option<Descendant> {
    let id = directory.file_name()?.to_str()?.parse().ok()?;
    let stat = String::from_utf8_lossy(&fs::read(directory.join("stat")).ok()?).into_owned();
    let (name, fields) = stat.split_once('(')?.1.rsplit_once(')')?;
    Some(Descendant { id, name: name.into(), parent: fields.split_whitespace().nth(1)?.parse().ok()? })
}

pub fn all() -> Vec<Descendant> {
    let mut others: Vec<Descendant> = cache::entries(Path::new("/proc")).filter_map(describe).collect();
    let (mut found, mut unvisited) = (Vec::new(), vec![std::process::id()]);
    while let Some(visited) = unvisited.pop() {
        for child in others.extract_if(.., |other| other.parent == visited) {
            unvisited.push(child.id);
            found.push(child);
        }
    }
    found
}

pub fn signal_all(signal: Signal) {
    for process in all().iter().filter_map(|descendant| Pid::from_raw(descendant.id as i32)) {
        let _ = rustix::process::kill_process(process, signal);
    }
}

pub fn exists(process: u32) -> bool {
    let answer = Pid::from_raw(process as i32).map(rustix::process::test_kill_process);
    answer.is_some_and(|answer| answer != Err(rustix::io::Errno::SRCH))
}
