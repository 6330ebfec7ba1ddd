//! The host of a replay: the program's own memory is out of reach, and its output has been printed by the GPU.

use crate::{Host, Protection};
use emulator::{DeviceMemory, Object, ObjectKind};
use model::{HostBlock, HostStack, NamedTensor, Tensor};
use std::ops::Range;
use std::sync::Arc;

pub struct Absent;

impl Host for Absent {
    fn stack(&self) -> HostStack {
        HostStack::default()
    }
    fn runtime_version(&self) -> u32 {
        0
    }
    fn is_mapped(&self, _: Range<u64>) -> bool {
        false
    }
    fn block(&self, _: u64) -> Option<HostBlock> {
        None
    }
    fn view(&self, _: Range<u64>, _: &mut dyn FnMut(&[u8])) {}
    fn edit(&self, _: Range<u64>, _: &mut dyn FnMut(&mut [u8])) {}
    fn share(&self, _: &mut DeviceMemory, _: u64, _: ObjectKind, _: bool) -> Option<Arc<Object>> {
        None
    }
    fn overrun(&self, _: &Object) -> Option<Range<u64>> {
        None
    }
    fn release(&self, _: &Object) {}
    fn adopt(&self, _: &mut DeviceMemory, _: Range<u64>) -> Arc<Object> {
        unreachable!("no range is mapped, so none can be registered")
    }
    fn variable_in(&self, _: u64, _: u64) -> Option<NamedTensor> {
        None
    }
    fn array_named(&self, _: &str) -> Option<Tensor> {
        None
    }
    fn expects_questions(&self) -> bool {
        false
    }
    fn take_over(&self, _: &mut DeviceMemory, _: u64, _: u64) -> Option<Arc<Object>> {
        None
    }
    fn reserve(&self, _: u64, _: u64) -> Option<u64> {
        None
    }
    fn create_pages(&self, _: u64) -> Option<u64> {
        None
    }
    fn destroy_pages(&self, _: u64, _: u64) {}
    fn map_pages(&self, _: u64, _: Range<u64>, _: Range<u64>) -> bool {
        false
    }
    fn show_pages(&self, _: &mut DeviceMemory, _: Range<u64>, _: Range<u64>) -> Arc<Object> {
        unreachable!("no pages can be made, so none can be shown")
    }
    fn protect(&self, _: Range<u64>, _: Protection) {}
    fn print(&self, _: &[u8]) {}
}
