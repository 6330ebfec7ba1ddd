//! Says who last wrote a value, and from what.
//!
//! **Method.** While a program runs, `history` keeps each launch with a snapshot of the memory that it could reach, and
//! each copy, memset and operator. A question is turned into an address (`buffers`). The history is searched backwards
//! for the last write to it, by running each launch that stored to its buffer again (`search`, `writes`). The writing
//! thread is then traced (`study`), its loads are asked about in the same way, and all that is worded (`story`).
//!
//! **Truth.** The launch's own code decides who wrote what. A `-G` build lends names, and only if it stores the same value.
//!
//! **Misses.** A chain ends at a matrix instruction, a texture, a bulk copy, a library's call or an operator.

mod buffers;
mod history;
mod inputs;
mod labels;
mod nearest;
mod search;
mod stores;
mod story;
mod study;
mod writes;

pub use buffers::{Buffer, ElementType};
pub use history::History;

use crate::Process;
use crate::chain::Lend;
use crate::draft::Locator;
use crate::numbers::NumberType;
use emulator::{Object, ThreadId};
use model::{Allocation, Tensor};
use report::{Answer, Question};
use search::{Before, Lead};
use std::sync::Arc;
use story::Story;
use study::{Block, Study};

/// What questions about one process are answered from.
#[derive(Clone, Copy)]
pub struct Inquiry<'a> {
    pub locator: Locator<'a>,
    pub process: &'a dyn Process,
    pub history: &'a History,
    pub memory: &'a dyn Lend,
    /// Gives all that the program has allocated, the latest first.
    pub allocations: &'a dyn Fn() -> Vec<Allocation>,
}

/// A number in memory.
#[derive(Clone)]
pub struct Element {
    /// Such as "d_out[17]".
    pub name: String,
    /// A generic one.
    pub address: u64,
    pub number: NumberType,
}

impl Inquiry<'_> {
    /// An element that is a struct gets an answer for each of its first members.
    pub fn answer(&self, question: &Question) -> Vec<Answer> {
        match self.elements(question) {
            Ok(elements) => elements.into_iter().map(|element| self.answer_now(element)).collect(),
            Err(refusal) => vec![*refusal],
        }
    }

    /// `None` unless a kernel has stored to the tensor's memory.
    pub fn answer_for_tensor(&self, name: &str, tensor: &Tensor, index: Vec<i64>) -> Option<Answer> {
        let question = Question { name: name.into(), index, member: String::new() };
        let buffer = Buffer::of_tensor(name.into(), tensor, self.object_at(tensor.address)?);
        self.history.has_kernel_written(&buffer.object).then_some(())?;
        Some(self.answer_now(buffer.elements(&question).ok()?.pop()?))
    }

    /// For what a thread of the latest launch sees at a time of its block.
    pub fn answer_within_launch(
        &self,
        element: Element,
        bits: Option<u64>,
        thread: ThreadId,
        time: u64,
    ) -> Option<Answer> {
        let study = Study::open(*self, self.history.latest_launch()?)?;
        let block = Block::new(&study, study.launch().clone(), thread.block);
        Some(Story::tell(*self, Lead { element, bits, before: Before::Moment { block, lane: thread.thread, time } }))
    }

    fn answer_now(&self, element: Element) -> Answer {
        let bits = self.object_at(element.address).and_then(|object| self.history.latest_bits(&object, &element));
        Story::tell(*self, Lead { element, bits, before: Before::Entry(self.history.entries.len()) })
    }

    fn object_at(&self, address: u64) -> Option<Arc<Object>> {
        let mut object = None;
        self.memory.lend(&mut |memory| object = memory.find(address));
        object
    }
}
