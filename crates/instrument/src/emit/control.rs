//! Calls, traps and the other ways in which a thread leaves straight code.

use super::{CONTEXT, Writer};
use crate::SiteKind;
use crate::calls::{Call, instructions};
use crate::device::Object;
use crate::operands::{is_arithmetic, read, written};
use ptx::{Instruction, Number, Operand, Space, Statement};
use rustc_hash::{FxHashMap, FxHashSet};

/// The return address, which every frame of a recursive function holds.
const LEAST_FRAME: u64 = 8;
/// How often a thread that may be spinning looks whether another has faulted. A power of two.
const POLLS_BETWEEN_LOOKS: u32 = 4096;

/// Whether an instruction may be how this thread waits for another.
pub fn may_poll(instruction: &Instruction) -> bool {
    let has = |words: &[&str]| words.iter().any(|word| instruction.has(word));
    match instruction.opcode() {
        "ld" => has(&["volatile", "acquire", "relaxed", "mmio"]),
        "atom" => has(&["cas", "exch"]) || instruction.operands.get(2) == Some(&Operand::Number(Number::Int(0))),
        "mbarrier" => has(&["try_wait", "test_wait"]),
        _ => false,
    }
}

impl<'a> Writer<'a> {
    /// Sets `%cw_stack` to what this function leaves for its callees. Only recursion is charged, and for no more than
    /// its frame surely takes: the local arrays, and the values that it needs again after its first call.
    pub(super) fn charge_stack(&mut self) {
        let mut frame = 0;
        if self.recursive {
            let own = self.checked.variables.iter().rev().take_while(|it| it.function == Some(self.index));
            let arrays = own.filter(|it| it.space == Space::Local && it.statement.is_none()).filter_map(|it| it.bytes);
            frame = LEAST_FRAME + arrays.sum::<u64>() + self.bytes_kept_over_call();
        }
        put!(self, "sub.s32 %cw_stack, %cw_allowance, {};", frame.min(i32::MAX as u64));
    }

    /// The size of the loaded values that the straight code after the first call reads. They cannot be recomputed.
    fn bytes_kept_over_call(&self) -> u64 {
        let Some((call, _)) = instructions(self.function).find(|(_, it)| it.opcode() == "call") else { return 0 };
        let before = instructions(self.function).take_while(|(at, _)| *at < call);
        let mut loaded: FxHashSet<_> =
            before.filter(|(_, it)| it.opcode() == "ld").flat_map(|(_, it)| written(it)).collect();
        let after = instructions(self.function).skip_while(|(at, _)| *at <= call);
        let mut bytes = 0;
        for (_, instruction) in after.take_while(|(_, it)| !matches!(it.opcode(), "bra" | "ret")) {
            let kept = read(instruction).into_iter().filter(|name| loaded.remove(name));
            bytes += kept.filter_map(|name| self.provenance.bits(name)).map(|bits| u64::from(bits / 8)).sum::<u64>();
            written(instruction).iter().for_each(|name| _ = loaded.remove(name));
        }
        bytes
    }

    /// A thread that waits for one that was ended must end too, or the launch would hang.
    pub(super) fn leave_if_abandoned(&mut self, instruction: &Instruction) {
        if may_poll(instruction) {
            self.load_context();
            put!(self, "add.u32 %cw_polls, %cw_polls, 1; and.b32 %cw_n, %cw_polls, {};", POLLS_BETWEEN_LOOKS - 1);
            put!(self, "setp.eq.u32 %cw_p, %cw_n, 0; @%cw_p ld.volatile.global.u32 %cw_n, [%cw_control+48];");
            put!(self, "setp.ne.and.u32 %cw_p, %cw_n, 0, %cw_p; @%cw_p exit;");
        }
    }

    /// ptxas may move the wait for the warp's other threads, with which a barrier starts, above the stores before it.
    /// If those release a lock that the others spin on, the warp hangs. It moves nothing above a possible exit.
    pub(super) fn keep_order(&mut self, instruction: &Instruction) {
        let Some(has_stored) = &mut self.hands_over else { return };
        if matches!(isa::Opcode::named(instruction.opcode()).unit, isa::Unit::Store | isa::Unit::Atomic) {
            *has_stored = true;
        } else if (instruction.has("sync") || instruction.opcode().starts_with("bar")) && std::mem::take(has_stored) {
            self.load_context();
            put!(self, "setp.eq.u32 %cw_p, %cw_launch, {}; @%cw_p exit;", Object::LIVE);
        }
    }

    /// Adds the context to the parameters of a `.callprototype`.
    pub(super) fn prototype(&mut self, text: &str) {
        let added = CONTEXT.map(|(ty, _)| format!(".reg .{ty} _")).join(", ");
        let (head, tail) = text.rsplit_once(')').unwrap_or((text, ""));
        let comma = if head.trim_end().ends_with('(') { "" } else { ", " };
        put!(self, "{head}{comma}{added}){tail}");
    }

    /// Writes a call or trap that needs more than copying, and says whether it was one.
    pub(super) fn control_transfer(&mut self, at: usize, instruction: &'a Instruction) -> bool {
        if instruction.opcode() == "trap" {
            let after = self.skip_unless_guard(instruction);
            self.end_thread(at, SiteKind::Trap, "0");
            put!(self, "{after}:");
            return true;
        }
        let Some(call) = Call::of(instruction) else { return false };
        let (callee, last) = match call.callee {
            name if call.prototype.is_some() || self.around.calls.definition(name).is_some() => {
                (name, "%cw_scopes, %cw_stack".to_owned())
            }
            "malloc" => ("__cuwhy_malloc", self.site(at, SiteKind::Malloc).to_string()),
            "free" => ("__cuwhy_free", self.site(at, SiteKind::Free).to_string()),
            "__assertfail" => ("__cuwhy_assert", self.site(at, SiteKind::Assert).to_string()),
            _ => return false,
        };
        let mut redirected = Instruction { operands: Vec::new(), ..instruction.clone() };
        let added = ["%cw_control", "%cw_launch", &last].map(|text| Operand::Name(text.to_owned()));
        redirected.operands.extend((!call.results.is_empty()).then(|| Operand::List(call.results.to_vec())));
        redirected
            .operands
            .extend([Operand::Name(callee.to_owned()), Operand::List([call.arguments, &added].concat())]);
        redirected.operands.extend(call.prototype.map(|name| Operand::Name(name.to_owned())));
        put!(self, "{redirected};");
        if call.callee == "free" {
            put!(self, "setp.eq.u32 %cw_freed, 0, 0;");
        }
        self.track(instruction);
        true
    }

    /// Each call, by the statement at which the storing of its arguments starts.
    pub(super) fn calls_by_start(&self) -> FxHashMap<usize, usize> {
        let start_of = |(at, call): (usize, &Instruction)| {
            let prepares = |&earlier: &usize| match self.instruction(earlier) {
                Some(it) if is_arithmetic(it) => written(it).iter().all(|name| !read(call).contains(name)),
                Some(it) => it.mnemonic.starts_with("st.param"),
                None => !matches!(self.statements()[earlier], Statement::Label(_)),
            };
            let stores = (0..at).rev().take_while(prepares);
            (
                stores
                    .filter(|&earlier| self.instruction(earlier).is_some_and(|it| it.opcode() == "st"))
                    .last()
                    .unwrap_or(at),
                at,
            )
        };
        instructions(self.function).filter(|(_, instruction)| instruction.opcode() == "call").map(start_of).collect()
    }

    /// `value` is recorded as the address.
    fn end_thread(&mut self, at: usize, kind: SiteKind, value: &str) {
        let site = self.site(at, kind);
        put!(self, "mov.u64 %cw_a, {value}; mov.u32 %cw_site, {site};");
        self.record_and_exit();
    }

    /// Checks the call that comes next. This goes before its arguments are stored: no branch may come between.
    pub(super) fn before_arguments(&mut self, at: usize) {
        let Some((instruction, call)) = self.instruction(at).and_then(|it| Some((it, Call::of(it)?))) else { return };
        self.load_context();
        let after = self.skip_unless_guard(instruction);
        if call.prototype.is_some() {
            let known = self.label();
            put!(self, "call (%cw_n), __cuwhy_callable, ({}); setp.ne.u32 %cw_p, %cw_n, 0;", call.callee);
            put!(self, "@%cw_p bra {known};");
            self.end_thread(at, SiteKind::IndirectCall, call.callee);
            put!(self, "{known}:");
        }
        if self.recursive {
            put!(self, "setp.ge.s32 %cw_p, %cw_stack, 0; @%cw_p bra {after};");
            put!(self, "mov.b64 %cw_a, {{%cw_stack, %cw_allowance}};");
            self.end_thread(at, SiteKind::Recursion, "%cw_a");
        }
        put!(self, "{after}:");
    }
}
