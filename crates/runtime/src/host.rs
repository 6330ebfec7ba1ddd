//! What the runtime needs from the process that it runs in.

use emulator::{DeviceMemory, Object, ObjectKind};
use model::{HostBlock, HostStack, Protection};
use std::ops::Range;
use std::sync::Arc;

pub const PAGE: u64 = 4096;

pub trait Host: Sync {
    fn stack(&self) -> HostStack;

    /// The version of the CUDA runtime that the program was built with, such as 12040.
    fn runtime_version(&self) -> u32;

    fn is_mapped(&self, range: Range<u64>) -> bool;

    /// The live `malloc` block or the variable that holds `address`, if its extent is known.
    fn block(&self, address: u64) -> Option<HostBlock>;

    /// Lends the program's bytes. The runtime asks only for ranges that the program passed and that are mapped.
    fn view(&self, range: Range<u64>, reader: &mut dyn FnMut(&[u8]));

    /// As [`Host::view`], for writing.
    fn edit(&self, range: Range<u64>, writer: &mut dyn FnMut(&mut [u8]));

    /// Makes memory for both sides, on pages of its own that can be protected from the host alone. If it is `fresh`,
    /// it counts as unwritten.
    fn share(&self, memory: &mut DeviceMemory, size: u64, kind: ObjectKind, fresh: bool) -> Option<Arc<Object>>;

    /// The offsets that the host has written between the end of a live object from [`Host::share`] and that of its page.
    fn overrun(&self, object: &Object) -> Option<Range<u64>>;

    /// Gives back the pages of a freed object from [`Host::share`].
    fn release(&self, object: &Object);

    /// Shows the program's own memory to the device.
    fn adopt(&self, memory: &mut DeviceMemory, range: Range<u64>) -> Arc<Object>;
    /// The tensor in an allocation that one of a script's variables holds.
    fn variable_in(&self, base: u64, size: u64) -> Option<model::NamedTensor>;
    /// The device array that a script's variable of this name holds now.
    fn array_named(&self, name: &str) -> Option<model::Tensor>;
    /// Whether a test runner may ask why a value is wrong, though the command line has not.
    fn expects_questions(&self) -> bool;
    /// Makes device memory of bytes that Python has offered.
    fn take_over(&self, memory: &mut DeviceMemory, address: u64, size: u64) -> Option<Arc<Object>>;

    /// Sets addresses aside that the host cannot touch.
    fn reserve(&self, size: u64, alignment: u64) -> Option<u64>;

    /// Makes pages that can be mapped into reserved ranges, any number of times.
    fn create_pages(&self, size: u64) -> Option<u64>;

    fn destroy_pages(&self, pages: u64, size: u64);

    fn map_pages(&self, pages: u64, range: Range<u64>, reserved: Range<u64>) -> bool;

    /// Shows a range that is all mapped to the device.
    fn show_pages(&self, memory: &mut DeviceMemory, range: Range<u64>, reserved: Range<u64>) -> Arc<Object>;

    fn protect(&self, pages: Range<u64>, protection: Protection);

    /// Writes to the program's standard output, in order with its own `printf`.
    fn print(&self, text: &[u8]);
}
