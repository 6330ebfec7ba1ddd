//! What cuwhy's Python package calls, through ctypes, to tell of tensors and operators.
//!
//! A request is a row of 64-bit words, which `python/cuwhy/runtime.py` packs. It starts with the name of the call that
//! a finding would show. A name is the number that `cuwhy_name` gave for it.
#![allow(unsafe_code)]

use crate::argument::Ptr;
use crate::session::{self, Entry};
use model::{Argument, BadIndex, NamedTensor, Passed, Tensor, Value};
use runtime::{Fate, Operand, Result, Runtime, Status};
use std::ffi::c_char;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

/// The room that an answer has for the loans that have ended.
const MOST_ENDED: usize = 254;
/// In place of a number of picked elements.
const ALL: u64 = u64::MAX;

static NAMES: RwLock<Vec<&'static str>> = RwLock::new(Vec::new());

/// Takes an allocation's base and size, and room for a named tensor. Says whether it has filled that.
type Describe = extern "C" fn(u64, u64, *mut u64) -> bool;
static DESCRIBE: OnceLock<Describe> = OnceLock::new();

/// The tensor in an allocation that one of the script's variables holds.
pub fn variable_in(base: u64, size: u64) -> Option<NamedTensor> {
    // PyTorch allows 64 axes.
    let mut words = [0; 5 + 2 * 64];
    let describe = DESCRIBE.get().filter(|_| process::python::is_running())?;
    describe(base, size, words.as_mut_ptr()).then(|| Request(Ptr::to(&words)).named_tensor().ok())?
}

#[unsafe(no_mangle)]
extern "C" fn cuwhy_name(text: Ptr<c_char>) -> u64 {
    let mut names = NAMES.write().unwrap_or_else(PoisonError::into_inner);
    names.push(text.text().unwrap_or_default().leak());
    names.len() as u64 - 1
}

/// Between two tests. It is no use of CUDA.
#[unsafe(no_mangle)]
extern "C" fn cuwhy_recover() {
    session::existing().and_then(|session| session.try_with(100, Runtime::recover));
}

/// The words that are still to be read.
struct Request(Ptr<u64>);

impl Request {
    fn word(&mut self) -> Result<u64> {
        let next = self.0.at(1);
        std::mem::replace(&mut self.0, next).get()
    }

    fn name(&mut self) -> Result<&'static str> {
        let number = self.word()? as usize;
        Ok(NAMES.read().unwrap_or_else(PoisonError::into_inner).get(number).copied().unwrap_or_default())
    }

    fn several<T>(&mut self, count: u64, mut each: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..count).map(|_| each(self)).collect()
    }

    fn list<T>(&mut self, each: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let count = self.word()?;
        self.several(count, each)
    }

    fn tensor(&mut self) -> Result<Tensor> {
        let (address, dtype, element_bytes) = (self.word()?, self.name()?, self.word()?);
        let sizes = self.list(Self::word)?;
        let axes = sizes.into_iter().map(|size| Ok((size, self.word()?))).collect::<Result<_>>()?;
        Ok(Tensor { address, dtype, element_bytes, axes })
    }

    fn named_tensor(&mut self) -> Result<NamedTensor> {
        Ok(NamedTensor { name: self.name()?, tensor: self.tensor()? })
    }

    fn operands(&mut self, runtime: &mut Runtime) -> Result<Vec<Operand>> {
        self.list(|request| {
            let (role, tensor, count) = (request.word()?, request.tensor()?, request.word()?);
            let picks = (count != ALL).then(|| request.several(count, Self::word)).transpose()?;
            runtime.operand(&tensor, role & 1 != 0, role & 2 != 0, picks.as_deref())
        })
    }

    fn fate(&mut self) -> Result<Fate> {
        Ok(match self.word()? {
            0 => Fate::Copied,
            1 => Fate::Computed,
            _ => Fate::CopiedToHost,
        })
    }

    /// The bytes of a CPU tensor.
    fn buffer<'a>(&mut self) -> Result<&'a mut [u8]> {
        let (address, length) = (self.word()?, self.word()?);
        // SAFETY: Python lends them for this call, and never passes an empty tensor.
        Ok(unsafe { std::slice::from_raw_parts_mut(address as *mut u8, length as usize) })
    }

    fn argument(&mut self) -> Result<Argument> {
        let (name, slots) = (self.name()?, self.word()? as usize);
        let value = match self.word()? {
            0 => Value::Other,
            1 => Value::Integer(self.word()? as i64),
            _ => Value::Tensor(self.tensor()?),
        };
        Ok(Argument { name, slots, value })
    }
}

macro_rules! requests {
    ($($name:ident($runtime:pat, $request:pat, $answer:pat) $body:block)*) => { $(
        #[unsafe(no_mangle)]
        extern "C" fn $name(words: Ptr<u64>, answer: Ptr<u64>) -> Status {
            let entry = Entry::of_operator(Request(words).name().unwrap_or_default());
            session::call(&entry, &|$runtime| {
                let ($request, $answer) = (&mut Request(words.at(1)), answer);
                $body
            })
        }
    )* };
}

requests! {
    cuwhy_serve_pytorch(runtime, request, _) {
        // SAFETY: it is a ctypes callback of this type, which Python keeps for good.
        let _ = DESCRIBE.set(unsafe { std::mem::transmute::<u64, Describe>(request.word()?) });
        runtime.serve_pytorch();
        Ok(())
    }

    cuwhy_describe_launches(runtime, request, _) {
        let (is_triton, arguments) = (request.word()? != 0, request.list(Request::argument)?);
        runtime.describe_launches((is_triton || !arguments.is_empty()).then_some(Passed { is_triton, arguments }));
        Ok(())
    }
    cuwhy_declare_operator(runtime, request, answer) {
        let (stream, waits, operands) = (request.word()?, request.word()? != 0, request.operands(runtime)?);
        let verdict = runtime.declare_operator(operands, stream, waits)?;
        let ended = runtime.take_ended_loans(MOST_ENDED);
        answer.write(&[verdict as u64, ended.len() as u64])?;
        answer.at(2).write(&ended)
    }
    cuwhy_capture_operator(runtime, request, _) {
        let (stream, function, key, operands) = (request.word()?, request.word()?, request.word()?, request.operands(runtime)?);
        // SAFETY: it is a ctypes callback of this type, which Python keeps for good.
        let function = unsafe { std::mem::transmute::<u64, extern "C" fn(u64)>(function) };
        runtime.capture_operator(operands, stream, Arc::new(move || function(key)))
    }
    cuwhy_offer(runtime, request, _) {
        let (address, length) = (request.word()?, request.word()?);
        runtime.offer(address..address + length)
    }
    cuwhy_borrow(runtime, request, answer) {
        let found = runtime.borrow(request.word()?);
        answer.write(&found.ok_or_else(|| Status::ILLEGAL_ADDRESS.because("a tensor's memory is not the device's"))?)
    }
    cuwhy_read_shadow(runtime, request, _) {
        runtime.read_shadow(&request.tensor()?, request.buffer()?)
    }
    cuwhy_write_shadow(runtime, request, _) {
        runtime.write_shadow(&request.tensor()?, request.buffer()?, request.named_tensor()?, request.fate()?)
    }
    cuwhy_report_unwritten(runtime, request, _) {
        runtime.report_unwritten(request.named_tensor()?, request.fate()?)
    }
    cuwhy_report_bad_index(runtime, request, _) {
        runtime.report_bad_index(BadIndex {
            indexes: request.named_tensor()?,
            position: request.list(|request| Ok(request.word()? as i64))?,
            count: request.word()?,
            value: request.word()? as i64,
            allowed: request.word()? as i64..request.word()? as i64,
            indexed: request.named_tensor()?,
            axis: request.word()?,
            allocation: None,
        });
        Ok(())
    }
    cuwhy_report_bad_values(runtime, request, _) {
        runtime.report_bad_values(request.name()?.to_owned());
        Ok(())
    }
    cuwhy_refuse(_, request, _) {
        Err(runtime::Failure::unsupported(request.name()?))
    }
}
