//! What cuwhy's Python package calls, through ctypes, to tell of tensors and operators.
//!
//! A request is a row of 64-bit words, which `python/cuwhy/runtime.py` packs. It starts with the name of the call that
//! a finding would show. A name is the number that `cuwhy_name` gave for it.
#![allow(unsafe_code)]

use crate::argument::Ptr;
use crate::session::{self, Entry};
use model::{BadIndex, NamedTensor, Tensor, Words};
use runtime::{Fate, Operand, Result, Runtime, Status};
use std::ffi::c_char;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// The room that an answer has for the loans that have ended.
const MOST_ENDED: usize = 254;
/// In place of a number of picked elements.
const ALL: u64 = u64::MAX;

/// Takes an allocation's base and size, and room for a named tensor. Says whether it has filled that.
type Describe = extern "C" fn(u64, u64, *mut u64) -> bool;
static DESCRIBE: OnceLock<Describe> = OnceLock::new();

/// The same for a variable's name.
type LookUp = extern "C" fn(*const c_char, *mut u64) -> bool;
static LOOK_UP: OnceLock<LookUp> = OnceLock::new();
pub static EXPECTS_QUESTIONS: AtomicBool = AtomicBool::new(false);

/// Lets Python fill in a named tensor.
fn described(describe: impl FnOnce(*mut u64) -> bool) -> Option<NamedTensor> {
    // PyTorch allows 64 axes.
    let mut words = [0; 5 + 2 * 64];
    (process::python::is_running() && describe(words.as_mut_ptr()))
        .then(|| Request(Ptr::to(&words)).named_tensor().ok())?
}

/// The tensor in an allocation that one of the script's variables holds.
pub fn variable_in(base: u64, size: u64) -> Option<NamedTensor> {
    DESCRIBE.get().and_then(|describe| described(|words| describe(base, size, words)))
}

pub fn array_named(name: &str) -> Option<Tensor> {
    let (look_up, name) = (LOOK_UP.get()?, std::ffi::CString::new(name).ok()?);
    Some(described(|words| look_up(name.as_ptr(), words))?.tensor)
}

/// Python keeps the callback for good. Neither this nor the next two are a use of CUDA.
#[unsafe(no_mangle)]
extern "C" fn cuwhy_serve_questions(look_up: LookUp) {
    let _ = LOOK_UP.set(look_up);
}

#[unsafe(no_mangle)]
extern "C" fn cuwhy_record_variables() {
    session::existing().and_then(|session| session.try_with(100, Runtime::record_variables));
}

#[unsafe(no_mangle)]
extern "C" fn cuwhy_expect_questions() {
    EXPECTS_QUESTIONS.store(true, Relaxed);
}

/// Between two tests. It is no use of CUDA.
#[unsafe(no_mangle)]
extern "C" fn cuwhy_recover() {
    session::existing().and_then(|session| session.try_with(100, Runtime::recover));
}

/// The words that are still to be read.
struct Request(Ptr<u64>);

impl Words for Request {
    type Error = runtime::Failure;

    fn word(&mut self) -> Result<u64> {
        let next = self.0.at(1);
        std::mem::replace(&mut self.0, next).get()
    }

    fn name(&mut self) -> Result<&'static str> {
        self.word().map(process::python_setup::named)
    }
}

impl Request {
    fn named_tensor(&mut self) -> Result<NamedTensor> {
        Ok(NamedTensor { name: self.name()?, tensor: self.tensor()? })
    }

    fn operands(&mut self, runtime: &mut Runtime) -> Result<Vec<Operand>> {
        self.list(|request| {
            let (role, tensor, count) = (request.word()?, request.tensor()?, request.word()?);
            let picks =
                (count != ALL).then(|| (0..count).map(|_| request.word()).collect::<Result<Vec<_>>>()).transpose()?;
            runtime.operand(tensor, role & 1 != 0, role & 2 != 0, picks.as_deref())
        })
    }

    fn floats(&mut self) -> Result<Vec<f64>> {
        self.list(|request| request.word().map(f64::from_bits))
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
        runtime.describe_launches(request.passed()?);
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
        let (stream, function, key) = (request.word()?, request.word()?, request.word()?);
        let (given, operands) = (request.floats()?, request.operands(runtime)?);
        // SAFETY: it is a ctypes callback of this type, which Python keeps for good.
        let function = unsafe { std::mem::transmute::<u64, extern "C" fn(u64)>(function) };
        runtime.capture_operator(operands, stream, Arc::new(move || function(key)), given)
    }
    cuwhy_offer(runtime, request, answer) {
        let (bytes, format) = (request.buffer()?, model::format_named(request.name()?));
        answer.write(&[u64::from(runtime.follows_numbers() && format.is_some_and(|own| own.any_invalid(bytes)))])?;
        let address = bytes.as_ptr() as u64;
        runtime.offer(address..address + bytes.len() as u64)
    }
    cuwhy_judge_results(runtime, request, _) {
        runtime.judge_results(request.list(Request::tensor)?, &request.floats()?)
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
    cuwhy_answer_for_test(runtime, request, answer) {
        let (asked, index) = (request.named_tensor()?, request.list(|request| Ok(request.word()? as i64))?);
        let notes = request.list(|request| Ok(request.name()?.to_owned()))?;
        answer.write(&[runtime.answer_for_test(&asked, index, notes).into()])
    }
    cuwhy_refuse(_, request, _) {
        Err(runtime::Failure::unsupported(request.name()?))
    }
}
