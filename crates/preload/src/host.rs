//! The process as the runtime sees it.
#![allow(unsafe_code)]

use crate::session::{self, Entry};
use crate::{arenas, pages, redirect, signals};
use emulator::{DeviceMemory, Object, ObjectKind};
use model::{HostBlock, HostStack};
use runtime::{Host, Protection, Status};
use std::ops::Range;
use std::sync::Arc;

/// Reports CUDA's memory that is passed to `free` or `delete`, which would crash on it.
pub fn claim_free(address: u64) -> bool {
    (emulator::is_device_address(address) || arenas::holds(address))
        && session::call(&Entry::named("free"), &|runtime| runtime.freed_by_host(address)) == Status::INVALID_VALUE
}

pub struct Process;

impl Host for Process {
    fn stack(&self) -> HostStack {
        HostStack::new(process::stack::capture(), process::python::frames_behind)
    }

    fn runtime_version(&self) -> u32 {
        redirect::runtime_version()
    }

    fn is_mapped(&self, range: Range<u64>) -> bool {
        process::is_mapped(range)
    }

    fn block(&self, address: u64) -> Option<HostBlock> {
        let block = process::blocks::or_variable(address)?;
        Some(HostBlock { base: block.base, size: block.size, allocated: block.stack.map(HostStack::Native) })
    }

    fn view(&self, range: Range<u64>, reader: &mut dyn FnMut(&[u8])) {
        // SAFETY: the range is mapped, and the program lent it for this call.
        reader(unsafe { std::slice::from_raw_parts(range.start as _, (range.end - range.start) as usize) });
    }

    fn edit(&self, range: Range<u64>, writer: &mut dyn FnMut(&mut [u8])) {
        // SAFETY: as in `view`.
        writer(unsafe { std::slice::from_raw_parts_mut(range.start as _, (range.end - range.start) as usize) });
    }

    fn share(&self, memory: &mut DeviceMemory, size: u64, kind: ObjectKind, fresh: bool) -> Option<Arc<Object>> {
        arenas::share(memory, size, kind, fresh)
    }

    fn overrun(&self, object: &Object) -> Option<Range<u64>> {
        arenas::overrun(object)
    }

    fn release(&self, object: &Object) {
        arenas::release(object);
    }

    fn adopt(&self, memory: &mut DeviceMemory, range: Range<u64>) -> Arc<Object> {
        // SAFETY: the program must keep registered memory mapped until it unregisters it.
        unsafe { memory.map_host(range.start, range.start as _, range.end - range.start, 0, ObjectKind::Pinned, false) }
    }

    fn take_over(&self, memory: &mut DeviceMemory, address: u64, size: u64) -> Option<Arc<Object>> {
        // SAFETY: Python has offered these bytes, aligned, and keeps them until it hears that the object is freed.
        unsafe { memory.allocate_at(address as _, size) }
    }

    fn variable_in(&self, base: u64, size: u64) -> Option<model::NamedTensor> {
        crate::tensors::variable_in(base, size)
    }

    fn array_named(&self, name: &str) -> Option<model::Tensor> {
        crate::tensors::array_named(name)
    }

    fn expects_questions(&self) -> bool {
        crate::tensors::EXPECTS_QUESTIONS.load(std::sync::atomic::Ordering::Relaxed)
    }

    fn reserve(&self, size: u64, alignment: u64) -> Option<u64> {
        pages::reserve(size, alignment)
    }

    fn create_pages(&self, size: u64) -> Option<u64> {
        pages::create(size)
    }

    fn destroy_pages(&self, pages: u64, size: u64) {
        pages::destroy(pages, size);
    }

    fn map_pages(&self, pages: u64, range: Range<u64>, reserved: Range<u64>) -> bool {
        pages::place(pages, range, reserved)
    }

    fn show_pages(&self, memory: &mut DeviceMemory, range: Range<u64>, reserved: Range<u64>) -> Arc<Object> {
        pages::show(memory, range, reserved)
    }

    fn protect(&self, pages: Range<u64>, protection: Protection) {
        if protection != Protection::Open {
            signals::reclaim();
            process::io::guard_with(&crate::io::SystemCalls);
        }
        process::protect(pages, protection);
    }

    fn print(&self, text: &[u8]) {
        unsafe extern "C" {
            static stdout: *mut libc::FILE;
        }
        // SAFETY: `stdout` is libc's own stream, and the text is live.
        unsafe {
            libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout);
            libc::fflush(stdout);
        }
    }
}
