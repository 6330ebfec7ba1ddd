//! Parameters, calls and returns. A parameter lives in registers: one narrow one, or a wide one per eight bytes.

use super::builder::Builder;
use super::memory::Address;
use super::{Lowered, Refusal, malformed};
use crate::code::{Code, Intrinsic, Order, Symbol};
use crate::lanes::{Class, Element, Reg, ops};
use ptx::{Instruction, Operand, Space};

/// CUDA's limit on a kernel's arguments.
const MAX_PARAM_BYTES: u64 = 32_764;

fn intrinsic(name: &str) -> Option<Intrinsic> {
    let device_runtime = ["__cudaCDP2", "cuda"].iter().find_map(|start| name.strip_prefix(start));
    Some(match (name, device_runtime.map(|name| name.trim_end_matches("_ptsz"))) {
        ("vprintf", _) => Intrinsic::Printf,
        ("malloc", _) => Intrinsic::Malloc,
        ("free", _) => Intrinsic::Free,
        ("__assertfail", _) => Intrinsic::AssertFail,
        (_, Some("Malloc")) => Intrinsic::DeviceMalloc,
        (_, Some("Free")) => Intrinsic::DeviceFree,
        (_, Some("GetParameterBufferV2")) => Intrinsic::ParameterBuffer,
        (_, Some("LaunchDeviceV2")) => Intrinsic::LaunchChild,
        (_, Some("StreamCreateWithFlags" | "EventCreateWithFlags")) => Intrinsic::NewHandle,
        (_, Some("StreamDestroy" | "EventDestroy" | "EventRecord" | "EventRecordWithFlags" | "StreamWaitEvent")) => {
            Intrinsic::Ordering
        }
        (_, Some("GetLastError")) => Intrinsic::LastError { clears: true },
        (_, Some("PeekAtLastError")) => Intrinsic::LastError { clears: false },
        (_, Some("GetErrorName")) => Intrinsic::ErrorText(0),
        (_, Some("GetErrorString")) => Intrinsic::ErrorText(1),
        (_, Some("MemcpyAsync")) => Intrinsic::Memcpy,
        (_, Some("MemsetAsync")) => Intrinsic::Memset,
        (_, Some("GraphSetConditional")) => Intrinsic::SetConditional,
        _ => return None,
    })
}

impl Builder<'_, '_> {
    fn param_slots(&mut self, declaration: usize) -> Vec<Reg> {
        let variable = self.names.declarations()[declaration];
        if variable.space == Space::Reg {
            return self.parts(&variable.name).unwrap_or_default();
        }
        let bytes = variable.bytes().min(MAX_PARAM_BYTES) as u32;
        (0..bytes.div_ceil(8))
            .map(|slot| self.register((declaration, 0, slot), Class::of_bits(bytes.max(1) * 8)))
            .collect()
    }

    /// An aggregate is written piece by piece, into registers that must start out defined.
    pub fn clear_param(&mut self, name: &str) {
        if let Some((declaration, ..)) = self.declared(name).filter(|(_, _, variable)| !variable.dimensions.is_empty())
        {
            for slot in self.param_slots(declaration) {
                let zero = self.constant(0, self.class(slot));
                self.copy(slot, zero);
            }
        }
    }

    pub fn prologue(&mut self) -> Lowered {
        let (params, returns) = (&self.function.params, &self.function.returns);
        if self.function.is_kernel {
            let mut end = 0u64;
            for param in params {
                let start = end.next_multiple_of(param.alignment()).min(MAX_PARAM_BYTES + 1);
                end = start.saturating_add(param.bytes()).min(MAX_PARAM_BYTES + 1);
                self.linker.program.params.push(start as usize..end as usize);
            }
            return if end > MAX_PARAM_BYTES {
                Err(Refusal(format!("over {MAX_PARAM_BYTES} bytes of arguments")))
            } else {
                Ok(())
            };
        }
        for (declaration, param) in params.iter().enumerate() {
            let slots = self.param_slots(declaration);
            self.draft.params.extend(&slots);
            if let Some(&offset) = self.frame.get(&declaration) {
                let to = Address {
                    base: self.frame_address(offset, param.bytes(), None)?,
                    displacement: 0,
                    shared: false,
                    local: false,
                };
                let unit = 1 << (param.bytes() | param.alignment() | 4).trailing_zeros();
                for at in (0..param.bytes() as u32).step_by(unit as usize) {
                    let element = Element::of(unit, false).unwrap_or(Element::U8);
                    let value = self.read_param(declaration, at, element)?;
                    self.write(to.plus(at.into()), element, &[value], Order::default());
                }
            }
        }
        for (declaration, result) in (params.len()..).zip(returns) {
            self.clear_param(&result.name);
            let slots = self.param_slots(declaration);
            self.draft.results.extend(slots);
        }
        Ok(())
    }

    /// The declaration and offset in an address such as `[param0+8]`.
    pub fn param_operand(&self, operand: Option<&Operand>) -> Option<(usize, u32)> {
        let Operand::Address { base: Some(name), offset } = operand? else { return None };
        let (declaration, _, variable) = self.declared(name)?;
        (variable.space == Space::Param && (0..=MAX_PARAM_BYTES as i64).contains(offset))
            .then_some((declaration, *offset as u32))
    }

    fn slot_at(&mut self, declaration: usize, offset: u32, element: Element) -> Lowered<Reg> {
        let bytes = self.names.declarations()[declaration].bytes();
        if u64::from(offset + element.bytes()) > bytes.next_multiple_of(4) || !offset.is_multiple_of(element.bytes()) {
            return malformed();
        }
        Ok(self.register((declaration, 0, offset / 8), Class::of_bits(bytes.clamp(1, 8) as u32 * 8)))
    }

    pub fn read_param(&mut self, declaration: usize, offset: u32, element: Element) -> Lowered<Reg> {
        if self.function.is_kernel && declaration < self.function.params.len() {
            let offset = self.linker.program.params[declaration].start as u32 + offset;
            return Ok(self.produce(Code::Argument { offset, element }, element.class(), &[]));
        }
        let slot = self.slot_at(declaration, offset, element)?;
        if element == Element::B64 {
            return Ok(slot);
        }
        let value = self.extract(slot, offset % 8 * 8);
        Ok(self.extend(value, element.bytes() * 8, matches!(element, Element::S8 | Element::S16)))
    }

    pub fn write_param(&mut self, declaration: usize, offset: u32, element: Element, value: Reg) -> Lowered {
        let slot = self.slot_at(declaration, offset, element)?;
        let (class, bits, shift) = (self.class(slot), element.bytes() * 8, offset % 8 * 8);
        if class == element.class() && bits >= 32 {
            self.copy(slot, value);
            return Ok(());
        }
        let [shl, and, or] = if class == Class::Wide {
            [&ops::SHL_64, &ops::AND_64, &ops::OR_64]
        } else {
            [&ops::SHL_32, &ops::AND_32, &ops::OR_32]
        };
        let value = self.extend(value, bits, false);
        let value = self.convert(value, class, false)?;
        let inputs =
            [self.apply_with(shl, value, shift.into()), self.apply_with(and, slot, !(((1 << bits) - 1) << shift))];
        self.emit(Code::Lane(or), &[slot], &inputs);
        Ok(())
    }

    fn call_registers(&mut self, list: Option<&Operand>) -> Lowered<Vec<Reg>> {
        let Some(Operand::List(entries)) = list else { return Ok(Vec::new()) };
        let mut regs = Vec::new();
        for entry in entries {
            let declared = if let Operand::Name(name) = entry { self.declared(name) } else { None };
            match declared.filter(|(_, _, variable)| variable.space == Space::Param) {
                Some((declaration, ..)) => regs.extend(self.param_slots(declaration)),
                None => regs.extend(self.flattened(entry)?),
            }
        }
        Ok(regs)
    }

    pub fn call(&mut self, instruction: &Instruction) -> Lowered {
        let operands = &instruction.operands;
        let at = usize::from(matches!(operands.first(), Some(Operand::List(_))));
        let Some(Operand::Name(callee)) = operands.get(at) else { return malformed() };
        let (results, mut arguments) =
            (self.call_registers(operands.first())?, self.call_registers(operands.get(at + 1))?);
        let defined = match self.linker.module.resolve(self.unit, callee) {
            Some(&Symbol::Function(function)) if !self.linker.module.function(function).1.is_kernel => Some(function),
            _ => None,
        };
        match (&**callee, &results[..], &arguments[..], defined) {
            ("cudaCGGetIntrinsicHandle", &[handle], _, None) => return self.grid_handle(handle),
            ("cudaCGSynchronize", &[status], &[handle, _], None) => return self.synchronize_grid(status, handle),
            _ => {}
        }
        // The toolkit gives device-runtime calls weak bodies that only fail, for programs built without it.
        let code = match (intrinsic(callee).filter(|_| defined.is_none() || callee.contains("cuda")), defined) {
            _ if self.declared(callee).is_some() => {
                arguments.push(self.source(&operands[at], "u64")?);
                self.linker.reach_all_callable();
                Code::Call(None)
            }
            (Some(intrinsic), _) => Code::Intrinsic(intrinsic),
            (None, Some(function)) => Code::Call(Some(self.linker.reach(function))),
            (None, None) => return Err(Refusal(format!("a call to `{callee}`, which no PTX of the program defines"))),
        };
        self.draft.expected_by_swaps.extend(arguments.get(1).filter(|_| callee.contains("atomicCAS")));
        self.emit(code, &results, &arguments);
        Ok(())
    }

    pub fn leave(&mut self) {
        let results = self.draft.results.clone();
        self.emit(if self.function.is_kernel { Code::Exit } else { Code::Return }, &[], &results);
    }
}
