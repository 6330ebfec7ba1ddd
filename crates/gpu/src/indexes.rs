//! Finds the index behind a device-side assertion in one of PyTorch's operators.
//!
//! Those have no PTX, and after the assertion nothing can be read from the GPU. So a small kernel looks through the indexes
//! just before each such operator, and leaves what it finds in the host's memory. Nothing waits for it. Its report is
//! read only if an assertion has failed.

use crate::driver::{Answer, Argument, cu, get};
use crate::peek;
use model::{BadIndex, HostCall, HostFault, HostFaultKind, NamedTensor, Tensor};
use runtime::PAGE;
use std::collections::VecDeque;
use std::ffi::CString;
use std::ops::Range;

const CODE: &str = include_str!("indexes.ptx");
const JOB_WORDS: usize = 64;
const THREADS: u64 = 256;
const MOST_BLOCKS: u64 = 256;
/// More than the driver lets wait in its queues.
const REMEMBERED: usize = 1 << 12;

/// The number of a job, its count of bad indexes, and the two halves of the first, each under its position.
type Report = [u64; 4];
const EMPTY_REPORT: Report = [0, 0, u64::MAX, u64::MAX];

/// One tensor of indexes that an operator is about to be given.
pub struct Indexing {
    pub call: HostCall,
    pub indexes: Tensor,
    pub indexed: Tensor,
    pub axis: u64,
    pub allowed: Range<i64>,
    /// One more value that is allowed.
    pub ignored: i64,
}

impl Indexing {
    /// The kernel's argument. `None` for a tensor with no elements, or more elements or axes than that can describe.
    fn job(&self, number: u64, report: u64) -> Option<Vec<u64>> {
        let Indexing { indexes, allowed, ignored, .. } = self;
        let mut job = vec![indexes.address, indexes.element_bytes, indexes.elements()];
        job.extend([allowed.start, allowed.end, *ignored].map(i64::cast_unsigned));
        job.extend([number, report, indexes.axes.len() as u64]);
        job.extend(indexes.axes.iter().rev().flat_map(|&(size, stride)| [size, stride]));
        let fits = job.len() <= JOB_WORDS && (1..1 << 32).contains(&indexes.elements());
        job.resize(JOB_WORDS, 0);
        fits.then_some(job)
    }

    fn bad_index(&self, [_, count, low, high]: Report) -> Option<BadIndex> {
        let unnamed = |tensor: &Tensor| NamedTensor { name: "", tensor: tensor.clone() };
        // A kernel in another stream may have stopped the GPU while the report was being written.
        let is_whole = low != u64::MAX && low >> 32 == high >> 32;
        is_whole.then(|| BadIndex {
            indexes: unnamed(&self.indexes),
            position: position_in(&self.indexes, low >> 32),
            count,
            value: (high << 32 | low & u64::from(u32::MAX)).cast_signed(),
            allowed: self.allowed.clone(),
            indexed: unnamed(&self.indexed),
            axis: self.axis,
            allocation: None,
        })
    }
}

/// For one context.
pub struct IndexScreen {
    function: u64,
    /// The addresses of the [`Report`].
    report: u64,
    report_on_device: u64,
    /// The latest jobs, and the number of the last.
    jobs: VecDeque<Indexing>,
    started: u64,
    is_told: bool,
}

impl IndexScreen {
    pub fn new() -> Answer<Self> {
        const MAPPED: u64 = 2;
        let code = CString::new(CODE).unwrap_or_default();
        let function = get!(cuModuleGetFunction(get!(cuModuleLoadData(&*code))?, c"screen"))?;
        let report = get!(cuMemHostAlloc(PAGE, MAPPED))?;
        for (address, word) in (report..).step_by(8).zip(EMPTY_REPORT) {
            peek::set_word(address, word);
        }
        let report_on_device = get!(cuMemHostGetDevicePointer_v2(report, 0u64))?;
        Ok(IndexScreen { function, report, report_on_device, jobs: VecDeque::new(), started: 0, is_told: false })
    }

    pub fn look_through(&mut self, indexing: Indexing, stream: u64) -> Answer {
        let Some(job) = indexing.job(self.started + 1, self.report_on_device) else { return Ok(()) };
        let count = indexing.indexes.elements();
        let (blocks, arguments) = (count.div_ceil(THREADS).min(MOST_BLOCKS), [job.as_slice().word()]);
        cu!(cuLaunchKernel(self.function, blocks, 1u64, 1u64, THREADS, 1u64, 1u64, 0u64, stream, &arguments, 0u64))?;
        self.started += 1;
        self.jobs.truncate(REMEMBERED - 1);
        self.jobs.push_front(indexing);
        Ok(())
    }

    /// Gives `tell` the first bad index, once. Says whether there is one.
    pub fn explain(&mut self, tell: impl FnOnce(&HostFault)) -> bool {
        let report @ [number, ..] = [0, 8, 16, 24].map(|offset| peek::word(self.report + offset));
        if !self.is_told
            && let Some(job) = self.jobs.get((self.started - number) as usize)
            && let Some(bad) = job.bad_index(report)
        {
            tell(&HostFault { call: job.call.clone(), kind: HostFaultKind::BadIndex(Box::new(bad)), status: 0 });
            self.is_told = true;
        }
        self.is_told
    }
}

/// The subscripts of an element that is counted row by row.
fn position_in(tensor: &Tensor, mut element: u64) -> Vec<i64> {
    let mut position = vec![0; tensor.axes.len()];
    for (subscript, (size, _)) in position.iter_mut().zip(&tensor.axes).rev() {
        *subscript = (element % size) as i64;
        element /= size;
    }
    position
}

#[cfg(test)]
mod tests {
    use super::*;
    use emulator::{DeviceMemory, Module};
    use instrument::device::words_of;
    use runtime::Shape;

    /// Runs a job for each list of `values`, and gives the report's number with what it says.
    fn screened(lists: &[&[i64]], width: usize, axes: &[(u64, u64)]) -> Option<(u64, Vec<i64>, i64, u64)> {
        let mut memory = DeviceMemory::new();
        let module = Module::load(vec![ptx::parse(CODE).unwrap().into()], &|_| None, &mut memory).unwrap();
        let (report, data) = (memory.allocate(32).unwrap(), memory.allocate((lists[0].len() * width) as u64).unwrap());
        report.write(0, &EMPTY_REPORT.map(u64::to_le_bytes).concat());
        let indexes = Tensor { address: data.base(), dtype: "", element_bytes: width as u64, axes: axes.to_vec() };
        let call = HostCall::default();
        let indexing = Indexing { call, indexed: indexes.clone(), indexes, axis: 0, allowed: -2..10, ignored: -100 };
        for (number, values) in (1..).zip(lists) {
            data.write(0, &Vec::from_iter(values.iter().flat_map(|own| own.to_le_bytes().into_iter().take(width))));
            let arguments =
                indexing.job(number, report.base()).unwrap().into_iter().flat_map(u64::to_le_bytes).collect();
            let shape = Shape { grid: [2, 1, 1], block: [1, 1, 1], ..Shape::default() };
            let launch = shape.launch(module.kernel("screen").unwrap(), arguments, 0, &indexing.call);
            let outcome = checks::run(&launch, &mut memory, Default::default(), &Default::default()).outcome;
            assert!(outcome.faults.is_empty() && outcome.stopped.is_none(), "{:?}", outcome.faults);
        }
        let mut bytes = [0; 32];
        report.read(0, &mut bytes);
        let words: Report = Vec::from_iter(words_of(&bytes)).try_into().unwrap();
        indexing.bad_index(words).map(|bad| (words[0], bad.position, bad.value, bad.count))
    }

    #[test]
    fn the_first_bad_index_of_the_first_bad_job_is_told() {
        let (good, rows) = (&[0, 9, -2, -100, 1, 1][..], [(2, 3), (3, 1)]);
        assert_eq!(screened(&[good], 8, &rows), None);
        assert_eq!(screened(&[good, &[0, 0, 0, -3, 10, 11], &[10; 6]], 4, &rows), Some((2, vec![1, 0], -3, 3)));
        assert_eq!(screened(&[&[0, -1 << 40, 10]], 8, &[(3, 1)]), Some((1, vec![1], -1 << 40, 2)));
        assert_eq!(screened(&[&[10]], 8, &[]), Some((1, Vec::new(), 10, 1)));
    }

    #[test]
    fn only_a_views_own_elements_count() {
        assert_eq!(screened(&[&[0, 77, 1, 77, 2]], 8, &[(3, 2)]), None);
        assert_eq!(screened(&[&[0, 0, 10, 0]], 8, &[(2, 1), (2, 2)]), Some((1, vec![0, 1], 10, 1)));
    }
}
