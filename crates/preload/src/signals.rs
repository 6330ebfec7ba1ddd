//! Faults of host code on CUDA's memory, and Ctrl-C. Whatever is not cuwhy's goes on to the program's own handler.
#![allow(unsafe_code)]

use crate::instruction;
use crate::session::{self, Session};
use libc::{SIGBUS, SIGINT, SIGSEGV, SIGTRAP, c_int, siginfo_t, ucontext_t};
use model::HostStack;
use process::signals::{on_roomy_stack, pass_on};
use runtime::Touch;
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const TRAP_FLAG: i64 = 1 << 8;
const WRITE_FAULT: i64 = 2;
const ACCESS_DENIED: c_int = 2;
/// This many steps take about a second.
const NOTICEABLE_STEPS: u64 = 200_000;

thread_local! {
    /// The addresses whose pages are open for the one instruction that is being stepped over. A gather has the most.
    static STEPPING: Cell<[u64; 32]> = const { Cell::new([0; 32]) };
}

fn take_over(signal: c_int) {
    process::signals::take_over(signal, handle);
}

pub fn install() {
    [SIGSEGV, SIGBUS, SIGINT].into_iter().for_each(take_over);
}

/// Gets ahead of any handler that the program has installed since, which would take a protected page for a crash.
pub fn reclaim() {
    take_over(SIGSEGV);
}

/// Gives the program the Ctrl-C that stopped a launch.
pub fn deliver_interrupt() {
    // SAFETY: raising a signal has no precondition.
    unsafe { libc::raise(SIGINT) };
}

extern "C" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut ucontext_t) {
    // SAFETY: the kernel passes both structures, and errno is the thread's own.
    let (details, machine, errno) = unsafe { (&*info, &mut (*context).uc_mcontext.gregs, *libc::__errno_location()) };
    let handled = session::existing().filter(|_| !session::is_forked()).is_some_and(|session| match signal {
        SIGINT => session.activity.interrupt(),
        SIGTRAP => end_step(session, machine),
        _ if details.si_code == libc::SI_KERNEL => {
            blame_device_pointer(session, machine);
            false
        }
        SIGSEGV if details.si_code == ACCESS_DENIED => {
            // SAFETY: a fault has an address.
            let address = unsafe { details.si_addr() };
            page_fault(session, address as u64, machine)
        }
        _ => false,
    });
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
    if !handled {
        pass_on(signal, info, context);
    }
}

type Machine = [libc::greg_t; 23];

fn interrupted_stack() -> HostStack {
    HostStack::new(process::stack::uncached(), process::python::frames_behind)
}

/// If the runtime is busy, its next call reports them.
pub fn report_races(session: &Session) {
    if session.watch.has_news() && !session::is_in_runtime() {
        on_roomy_stack(|| _ = session.try_with(1, runtime::Runtime::report_host_races));
    }
}

fn page_fault(session: &Session, address: u64, machine: &mut Machine) -> bool {
    let write = machine[libc::REG_ERR as usize] & WRITE_FAULT != 0;
    match session.watch.touch(address..address + 1, write, &interrupted_stack) {
        Touch::Foreign => return blame(session, &[address], Some(write)) && crate::arenas::open_page(address),
        Touch::Step => begin_step(address, machine),
        Touch::Retry => report_races(session),
    }
    true
}

fn begin_step(address: u64, machine: &mut Machine) {
    static STEPS: AtomicU64 = AtomicU64::new(0);
    let mut open = STEPPING.get();
    open.iter_mut().find(|slot| **slot == 0).into_iter().for_each(|slot| *slot = address);
    STEPPING.set(open);
    take_over(SIGTRAP);
    machine[libc::REG_EFL as usize] |= TRAP_FLAG;
    if STEPS.fetch_add(1, Relaxed) == NOTICEABLE_STEPS {
        let text = "the host works on the same pages as unfinished device work, which is slow under cuwhy; \
            give each side its own allocation to avoid that";
        on_roomy_stack(|| {
            _ = process::run::reporter().inspect(|reporter| reporter.send(report::Event::Note(text.into())))
        });
    }
}

fn end_step(session: &Session, machine: &mut Machine) -> bool {
    let open = STEPPING.take();
    if open[0] != 0 {
        open.into_iter()
            .filter(|address| *address != 0)
            .for_each(|address| session.watch.restore(address..address + 1));
        machine[libc::REG_EFL as usize] &= !TRAP_FLAG;
    }
    open[0] != 0
}

fn blame_device_pointer(session: &Session, machine: &Machine) {
    use libc::{REG_R8, REG_RAX, REG_RBP, REG_RBX, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP};
    let low = [REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI];
    let registers: [u64; 16] = std::array::from_fn(|number| {
        machine[low.get(number).map_or_else(|| REG_R8 + number as c_int - 8, |index| *index) as usize] as u64
    });
    let start = machine[REG_RIP as usize] as u64;
    // SAFETY: the byte's page is mapped, and holds code.
    let byte = |address: u64| process::is_mapped(address..address + 1).then(|| unsafe { *(address as *const u8) });
    match instruction::memory_operand((start..start.saturating_add(15)).map_while(byte), &registers) {
        Some((address, write)) => blame(session, &[address], write),
        None => blame(session, &[REG_RSI, REG_RDI].map(|register| machine[register as usize] as u64), None),
    };
}

/// Reports the first of `addresses` that is in or beside CUDA's memory. Says whether the program may go on.
fn blame(session: &Session, addresses: &[u64], write: Option<bool>) -> bool {
    let mut survives = false;
    if !session::is_in_runtime() {
        let stack = interrupted_stack();
        let report = |runtime: &mut runtime::Runtime| {
            let found = addresses.iter().find(|address| runtime.host_touched(**address, write, stack.clone()));
            found.is_some_and(|address| runtime.is_beside_shared_memory(*address))
        };
        on_roomy_stack(|| survives = session.try_with(1000, report) == Some(true));
    }
    survives
}
