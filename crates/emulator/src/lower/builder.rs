//! Walks one function's statements, and collects its operations, registers and labels.

use super::contract::Contractible;
use super::{Constant, Linker, Lowered, Refusal, malformed};
use crate::address::MAX_LOCAL_ARRAYS;
use crate::code::{Code, LocalArray, Numeric, Op, SiteInfo, ZERO, is_library_header};
use crate::lanes::{Class, LaneOp, Reg};
use crate::{SiteId, is_toolkit_header};
use analysis::{Binding, Names};
use ptx::{Instruction, Operand, Space, Statement};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::collections::BTreeSet;
use std::hash::BuildHasher;

/// CUDA's limit on a thread's local memory.
const MAX_FRAME_BYTES: u64 = 512 << 10;

/// A function with virtual registers and labels.
#[derive(Default)]
pub(super) struct Draft {
    pub source: usize,
    pub ops: Vec<Op>,
    pub classes: Vec<Class>,
    pub constants: FxHashMap<(Constant, Class), Reg>,
    /// The operation before which each label stands.
    pub labels: Vec<usize>,
    pub contractible: Vec<Contractible>,
    /// What calls to `atomicCAS` expect to find. A debug build does not inline it.
    pub expected_by_swaps: Vec<Reg>,
    pub params: Vec<Reg>,
    pub results: Vec<Reg>,
    pub frame_bytes: u64,
    /// The same, but kept when the frame is refused as too large.
    pub declared_bytes: u64,
}

pub(super) struct Builder<'a, 'b> {
    pub linker: &'b mut Linker<'a>,
    pub draft: Draft,
    pub function: &'a ptx::Function,
    pub unit: usize,
    pub names: Names<'a>,
    /// The function's place in the program.
    pub index: u32,
    pub statement: usize,
    pub site: SiteId,
    /// By declaration, member of a range, and part of a vector or parameter.
    registers: FxHashMap<(usize, u32, u32), Reg>,
    labels: FxHashMap<usize, u32>,
    /// Each local variable's offset in the frame, by declaration.
    pub frame: FxHashMap<usize, u64>,
    /// The compiler merges local arrays into a depot. These are their starts, then its end.
    depot: (u64, BTreeSet<u64>),
    arrays: FxHashMap<(u64, u64), u32>,
    pub carry: Reg,
    /// The temporaries of the current instruction that have been made since its last label.
    pub fresh: Vec<Reg>,
}

impl<'a, 'b> Builder<'a, 'b> {
    pub fn lower(linker: &'b mut Linker<'a>, source: usize, index: u32) -> Draft {
        let (function, unit) = (linker.module.function(source).1, linker.module.unit_of(source));
        let mut builder = Self {
            linker,
            draft: Draft { source, classes: vec![Class::Narrow; 2], ..Draft::default() },
            function,
            unit,
            names: Names::new(function),
            index,
            statement: 0,
            site: SiteId(0),
            registers: FxHashMap::default(),
            labels: FxHashMap::default(),
            frame: FxHashMap::default(),
            depot: (0, BTreeSet::new()),
            arrays: FxHashMap::default(),
            carry: 1,
            fresh: Vec::new(),
        };
        builder.draft.constants.insert((Constant::Bits(0), Class::Narrow), ZERO);
        builder.body();
        builder.draft
    }

    pub fn statements(&self) -> &'a [Statement] {
        self.function.body.as_deref().unwrap_or_default()
    }

    pub fn instructions(&self) -> impl Iterator<Item = (usize, &'a Instruction)> + use<'a> {
        self.statements().iter().enumerate().filter_map(|(index, statement)| match statement {
            Statement::Instruction(instruction) => Some((index, instruction)),
            _ => None,
        })
    }

    fn body(&mut self) {
        let (first, mut location) =
            self.instructions().next().map_or((0, None), |(index, first)| (index, first.location));
        self.enter(first, location);
        // The statements are lowered even after a refusal, and they need the prologue's parameters.
        if let Err(Refusal(what)) = self.lay_out_frame().and(self.prologue()) {
            self.emit(Code::Unsupported(what.into()), &[], &[]);
        }
        for (index, statement) in self.statements().iter().enumerate() {
            self.statement = index;
            match statement {
                Statement::Label(_) => {
                    let label = self.label_of(index);
                    self.place(label);
                }
                Statement::Declare(variable) if variable.space == Space::Param && !variable.dimensions.is_empty() => {
                    // With a site of its own, it cannot pass for a result of the instruction before it.
                    self.enter(index, location);
                    self.clear_param(&variable.name);
                }
                Statement::Instruction(instruction) => {
                    location = instruction.location;
                    self.enter(index, location);
                    self.guarded(instruction);
                }
                _ => {}
            }
        }
        self.enter(self.statements().len(), None);
        self.leave();
    }

    /// Starts a new site.
    fn enter(&mut self, statement: usize, location: Option<u32>) {
        let sites = &mut self.linker.program.sites;
        (self.statement, self.site) = (statement, SiteId(sites.len() as u32));
        let (locations, files) = (&self.function.locations, &self.linker.module.units()[self.unit].files);
        let at = |index: Option<u32>| locations.get(index? as usize);
        let frames: Vec<&ptx::Loc> =
            std::iter::successors(at(location), |frame| at(frame.inlined_at)).take(locations.len()).collect();
        let in_toolkit = |frame: &ptx::Loc| files.get(&frame.file).is_some_and(|path| is_toolkit_header(path));
        let unplaced = u64::from(self.site.0);
        let hash = |seed: u64, frame: &ptx::Loc, column| {
            FxBuildHasher.hash_one((seed, self.unit, frame.file, frame.line, column))
        };
        let placed = frames.first().is_some_and(|frame| frame.line != 0);
        let users = frames.iter().find(|frame| !in_toolkit(frame)).or(frames.last()).filter(|_| placed);
        let named_as_library = ["_ZN3cub", "_ZN6thrust", "_ZN4cuda", "_ZN18cooperative_groups"]
            .iter()
            .any(|start| self.function.name.starts_with(start));
        sites.push(SiteInfo {
            function: self.draft.source as u32,
            statement: statement as u32,
            expression: if placed {
                frames.iter().fold(0, |seed, frame| hash(seed, frame, frame.column))
            } else {
                unplaced
            },
            line: users.map_or(unplaced, |frame| hash(0, frame, 0)),
            // The frames inside the user's innermost one, since a library calls the toolkit's intrinsics in turn.
            library: frames.is_empty() && named_as_library
                || frames
                    .iter()
                    .take_while(|frame| in_toolkit(frame))
                    .any(|frame| files.get(&frame.file).is_some_and(|path| is_library_header(path))),
            foreign: if frames.is_empty() { named_as_library } else { frames.iter().all(|frame| in_toolkit(frame)) },
        });
    }

    /// A guard becomes a branch around its instruction.
    fn guarded(&mut self, instruction: &'a Instruction) {
        let (start, contractible) = (self.draft.ops.len(), self.draft.contractible.len());
        let after = self.new_label();
        let mut body = start;
        let lowered = (|| {
            if let Some(guard) = &instruction.guard {
                let predicate = self.source(&Operand::Name(guard.predicate.clone()), "pred")?;
                let direct = instruction.opcode() == "bra";
                let taken = if direct { self.target(instruction.operands.first())? } else { self.new_label() };
                let (if_true, if_false) = if guard.negated { (after, taken) } else { (taken, after) };
                self.emit(Code::Branch { if_true, if_false }, &[], &[predicate]);
                if direct {
                    return Ok(());
                }
                self.place(taken);
                body = self.draft.ops.len();
            }
            self.instruction(instruction)
        })();
        if let Err(Refusal(what)) = lowered {
            self.draft.ops.truncate(body);
            self.draft.contractible.truncate(contractible);
            self.draft.labels[after as usize..].iter_mut().for_each(|label| *label = (*label).min(body));
            let what = if what.is_empty() { format!("the instruction `{}`", instruction.mnemonic) } else { what };
            self.emit(Code::Unsupported(what.into()), &[], &[]);
        }
        self.place(after);
    }

    fn instruction(&mut self, instruction: &'a Instruction) -> Lowered {
        use isa::Unit;
        match isa::Opcode::named(instruction.opcode()).unit {
            Unit::Store | Unit::Atomic if instruction.has("async") => self.remote_store(instruction),
            Unit::Load => self.load(instruction),
            Unit::Store => self.store(instruction),
            Unit::Atomic => self.atomic(instruction),
            Unit::AddressSpace => self.address_space(instruction),
            Unit::AsyncCopy if instruction.has("bulk") => self.bulk(instruction),
            Unit::AsyncCopy => self.asynchronous_copy(instruction),
            Unit::TensorMap => self.tensor_map(instruction),
            Unit::Warpgroup => self.warpgroup(instruction),
            Unit::Mbarrier => self.mbarrier(instruction),
            Unit::Jump => self.flow(instruction),
            Unit::Call => self.call(instruction),
            Unit::Barrier => self.barrier(instruction),
            Unit::Fence => self.fence(instruction),
            Unit::Collective => self.collective(instruction),
            Unit::Tensor => self.tensor(instruction),
            Unit::Image => self.image(instruction),
            Unit::DependentLaunch => self.dependent_launch(instruction),
            Unit::Hint => Ok(()),
            Unit::CachePolicy => {
                let zero = self.constant(0, Class::Wide);
                self.assign(instruction.operands.first(), zero, false)
            }
            Unit::Number | Unit::Carry | Unit::Logic | Unit::Choice | Unit::Conversion | Unit::Video => {
                self.arithmetic(instruction)
            }
            Unit::Unknown => malformed(),
        }
    }

    fn lay_out_frame(&mut self) -> Lowered {
        let taken: Vec<usize> = self
            .instructions()
            .filter_map(|(index, instruction)| self.param_address_taken(index, instruction))
            .collect();
        for (declaration, variable) in self.names.declarations().iter().enumerate() {
            if variable.space == Space::Local || taken.contains(&declaration) {
                let offset = self.draft.frame_bytes.next_multiple_of(variable.alignment());
                self.draft.frame_bytes = offset.saturating_add(variable.bytes());
                self.draft.declared_bytes = self.draft.frame_bytes.min(u32::MAX.into());
                if self.draft.frame_bytes > MAX_FRAME_BYTES {
                    self.draft.frame_bytes = 0;
                    return Err(Refusal(format!("a stack frame of over {MAX_FRAME_BYTES} bytes")));
                }
                self.frame.insert(declaration, offset);
                if variable.name.starts_with("__local_depot") {
                    let starts = self.instructions().filter_map(|(_, instruction)| depot_offset(instruction));
                    self.depot =
                        (offset, starts.filter(|&start| start < variable.bytes()).chain([variable.bytes()]).collect());
                }
            }
        }
        Ok(())
    }

    fn param_address_taken(&self, statement: usize, instruction: &Instruction) -> Option<usize> {
        let (Operand::Name(name) | Operand::Offset(name, _)) = instruction.operands.get(1)? else { return None };
        let considered = !self.function.is_kernel && matches!(instruction.opcode(), "mov" | "cvta");
        match self.names.lookup(statement, Some(name).filter(|_| considered)?)? {
            Binding::Declared { declaration, .. } => (declaration < self.function.params.len()
                && self.names.declarations()[declaration].space == Space::Param)
                .then_some(declaration),
            Binding::Statement(_) => None,
        }
    }

    /// The address of the local array that an instruction picks out of the depot, if it does.
    pub fn depot_array(&mut self, instruction: &Instruction) -> Lowered<Option<Reg>> {
        let extent =
            depot_offset(instruction).and_then(|start| Some((start, *self.depot.1.range(start + 1..).next()?)));
        extent.map(|(start, end)| self.frame_address(self.depot.0 + start, end - start, Some(self.site))).transpose()
    }

    pub fn frame_address(&mut self, offset: u64, bytes: u64, site: Option<SiteId>) -> Lowered<Reg> {
        let arrays = &mut self.linker.program.arrays;
        let array = *self.arrays.entry((offset, bytes)).or_insert_with(|| {
            arrays.push(LocalArray { function: self.index, offset, bytes, site });
            arrays.len() as u32 - 1
        });
        if array as usize >= MAX_LOCAL_ARRAYS {
            return Err(Refusal(format!("over {MAX_LOCAL_ARRAYS} local arrays in one kernel")));
        }
        arrays[array as usize].site = arrays[array as usize].site.or(site);
        Ok(self.produce(Code::FrameAddress { array }, Class::Wide, &[]))
    }

    fn new_register(&mut self, class: Class) -> Reg {
        self.draft.classes.push(class);
        self.draft.classes.len() as Reg - 1
    }

    pub fn temporary(&mut self, class: Class) -> Reg {
        let reg = self.new_register(class);
        self.fresh.push(reg);
        reg
    }

    pub fn class(&self, reg: Reg) -> Class {
        self.draft.classes[reg as usize]
    }

    pub fn register(&mut self, key: (usize, u32, u32), class: Class) -> Reg {
        let next = self.draft.classes.len() as Reg;
        let reg = *self.registers.entry(key).or_insert(next);
        if reg == next { self.new_register(class) } else { reg }
    }

    pub fn known(&mut self, constant: Constant, class: Class) -> Reg {
        let next = self.draft.classes.len() as Reg;
        let reg = *self.draft.constants.entry((constant, class)).or_insert(next);
        if reg == next { self.new_register(class) } else { reg }
    }

    pub fn constant(&mut self, bits: u64, class: Class) -> Reg {
        self.known(Constant::Bits(if class == Class::Wide { bits } else { bits as u32 as u64 }), class)
    }

    pub fn new_label(&mut self) -> u32 {
        self.draft.labels.push(usize::MAX);
        self.draft.labels.len() as u32 - 1
    }

    pub fn place(&mut self, label: u32) {
        self.fresh.clear();
        self.draft.labels[label as usize] = self.draft.ops.len();
    }

    pub fn label_of(&mut self, statement: usize) -> u32 {
        let next = self.draft.labels.len() as u32;
        let label = *self.labels.entry(statement).or_insert(next);
        if label == next { self.new_label() } else { label }
    }

    /// Emits `body` for the threads whose `condition` holds.
    pub fn when(&mut self, condition: Reg, body: impl FnOnce(&mut Self) -> Lowered) -> Lowered {
        let (if_true, if_false) = (self.new_label(), self.new_label());
        self.emit(Code::Branch { if_true, if_false }, &[], &[condition]);
        self.place(if_true);
        body(self)?;
        self.place(if_false);
        Ok(())
    }

    pub fn emit(&mut self, code: Code, outputs: &[Reg], inputs: &[Reg]) {
        self.draft.ops.push(Op::new(code, outputs, inputs, self.site));
    }

    pub fn screen(&mut self, input: Reg, numeric: Numeric) {
        self.draft.ops.push(Op { numeric, ..Op::new(Code::Screen, &[], &[input], self.site) });
    }

    pub fn produce(&mut self, code: Code, class: Class, inputs: &[Reg]) -> Reg {
        let result = self.temporary(class);
        self.emit(code, &[result], inputs);
        result
    }

    pub fn apply(&mut self, op: &'static LaneOp, inputs: &[Reg]) -> Reg {
        self.produce(Code::Lane(op), op.result, inputs)
    }

    /// Applies an operation whose second operand is a number.
    pub fn apply_with(&mut self, op: &'static LaneOp, input: Reg, number: u64) -> Reg {
        let number = self.constant(number, op.sources[1].unwrap_or(Class::Narrow));
        self.apply(op, &[input, number])
    }

    pub fn copy(&mut self, to: Reg, from: Reg) {
        self.emit(Code::Lane(self.class(to).copy()), &[to], &[from]);
    }
}

fn depot_offset(instruction: &Instruction) -> Option<u64> {
    match &instruction.operands[..] {
        [_, Operand::Name(base), Operand::Number(ptx::Number::Int(offset))] if matches!(&**base, "%SP" | "%SPL") => {
            u64::try_from(*offset).ok().filter(|_| instruction.opcode() == "add")
        }
        _ => None,
    }
}
