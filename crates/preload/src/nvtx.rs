//! NVTX's annotations of memory pools, as `nvToolsExtMem.h` declares them.
//!
//! The header's code in the program loads the library that `NVTX_INJECTION64_PATH` names, and has it fill a table of
//! functions. The handle of a pool or a region is its address. Permissions are not checked.
#![allow(unsafe_code)]

use crate::argument::Ptr;
use crate::session::{self, Entry};
use runtime::{Result, Runtime};
use std::ffi::c_char;
use std::ops::Range;

const MEMORY_MODULE: u16 = 1;
/// Its high byte changes with the layout of the structs.
const COMPATIBLE: u16 = 0x0100;
const SUB_ALLOCATOR: u32 = 1;
const VIRTUAL_ADDRESS: u32 = 1;
const ASCII: u32 = 1;

/// Reads `nvtxMemVirtualRangeDesc_t`.
fn range(description: Ptr<u64>) -> Result<Range<u64>> {
    let (size, start) = (description.get()?, description.at(1).get()?);
    Ok(start..start.saturating_add(size))
}

/// The elements of a batch, which has their number, their size and their address in a row at `offset`.
fn elements(batch: Ptr<u8>, offset: usize) -> Result<impl Iterator<Item = Ptr<u64>>> {
    let (count, size) = (batch.field::<usize>(offset).get()?, batch.field::<usize>(offset + 8).get()?);
    let first = batch.field::<Ptr<u8>>(offset + 16).get()?;
    Ok((0..count).map(move |index| first.field(index * size)))
}

fn has_addresses(batch: Ptr<u8>) -> Result<bool> {
    Ok(batch.field::<u32>(4).get()? == VIRTUAL_ADDRESS)
}

fn annotate(name: &'static str, body: &dyn Fn(&mut Runtime) -> Result) {
    session::call(&Entry::of_operator(name), body);
}

extern "C" fn register_heap(_domain: u64, heap: Ptr<u8>) -> u64 {
    let start = std::cell::Cell::new(0);
    annotate("nvtxMemHeapRegister", &|runtime| {
        if [heap.field::<u32>(8).get()?, heap.field::<u32>(12).get()?] == [SUB_ALLOCATOR, VIRTUAL_ADDRESS] {
            let bytes = range(heap.field::<Ptr<u64>>(24).get()?)?;
            start.set(bytes.start);
            runtime.add_pool_of_regions(bytes);
        }
        Ok(())
    });
    start.get()
}

extern "C" fn unregister_heap(_domain: u64, heap: u64) {
    annotate("nvtxMemHeapUnregister", &|runtime| {
        runtime.end_pool_of_regions(heap, false);
        Ok(())
    });
}

extern "C" fn reset_heap(_domain: u64, heap: u64) {
    annotate("nvtxMemHeapReset", &|runtime| {
        runtime.end_pool_of_regions(heap, true);
        Ok(())
    });
}

extern "C" fn register_regions(_domain: u64, batch: Ptr<u8>) {
    annotate("nvtxMemRegionsRegister", &|runtime| {
        let (handles, is_known) = (batch.field::<Ptr<u64>>(40).get()?, has_addresses(batch)?);
        for (index, element) in elements(batch, 16)?.enumerate().filter(|_| is_known) {
            let bytes = range(element)?;
            if !handles.is_null() {
                handles.at(index).set(bytes.start)?;
            }
            runtime.set_region(bytes);
        }
        Ok(())
    });
}

extern "C" fn resize_regions(_domain: u64, batch: Ptr<u8>) {
    annotate("nvtxMemRegionsResize", &|runtime| {
        let is_known = has_addresses(batch)?;
        elements(batch, 8)?
            .filter(|_| is_known)
            .try_for_each(|element| range(element).map(|bytes| runtime.set_region(bytes)))
    });
}

extern "C" fn unregister_regions(_domain: u64, batch: Ptr<u8>) {
    annotate("nvtxMemRegionsUnregister", &|runtime| {
        elements(batch, 8)?.try_for_each(|element| element.get().map(|address| runtime.end_region(address)))
    });
}

extern "C" fn name_regions(_domain: u64, batch: Ptr<u8>) {
    annotate("nvtxMemRegionsName", &|runtime| {
        for element in elements(batch, 8)? {
            if element.field::<u32>(4).get()? == ASCII {
                runtime.name_region(element.at(1).get()?, element.field::<Ptr<c_char>>(16).get()?.text()?);
            }
        }
        Ok(())
    });
}

/// Takes `nvtxExtModuleInfo_t`.
fn fill_table(module: Ptr<u8>) -> Result {
    let (id, version) = (module.field::<u16>(4).get()?, module.field::<u16>(6).get()?);
    if (id, version & 0xff00) != (MEMORY_MODULE, COMPATIBLE) {
        return Ok(());
    }
    let functions = [
        register_heap as *const (),
        unregister_heap as *const (),
        reset_heap as *const (),
        register_regions as *const (),
        resize_regions as *const (),
        unregister_regions as *const (),
        name_regions as *const (),
    ];
    let segment = module.field::<Ptr<u8>>(16).get()?;
    segment.field::<Ptr<usize>>(16).get()?.write(&functions.map(|function| function.addr()))
}

/// A function that is left out of the table does nothing.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjectionNvtxExtension(module: Ptr<u8>) -> i32 {
    fill_table(module).is_ok().into()
}
