//! Rewrites PTX so that a paused thread's line and variables can be read.
//!
//! The emulator drops what nothing uses and reuses registers, so neither survives lowering by itself. A *mark* is an
//! instruction with no effect that lowering keeps, at the start of each line and after each store and call. A variable
//! that lives in registers gets a *slot* in local memory, and is stored there whenever the DWARF gives it a new value.
//! That follows the path that a thread takes, which the DWARF's ranges of statements do not.

use crate::copies::{self, Store};
use analysis::{Binding, Names};
use debuginfo::{DebugInfo, Holder, Type, Variable};
use explain::chain::destinations;
use ptx::{Function, Instruction, Module, Operand, Statement};

pub const SLOTS: &str = "__cuwhy_slots";
pub const SLOT_BYTES: usize = 8;
const MARK: &str = "%cuwhy_mark";

pub fn is_mark(instruction: &Instruction) -> bool {
    matches!(instruction.operands.first(), Some(Operand::Name(name)) if name == MARK)
}

/// The value of a variable that never has another.
pub fn constant(variable: &Variable) -> Option<u64> {
    match &variable.holders[..] {
        [(statements, Holder::Constant(bits))] if statements.start == 0 => Some(*bits),
        _ => None,
    }
}

/// Each such variable's slot has its place among the function's variables. The slot after the last has the result.
pub fn has_slot(variable: &Variable) -> bool {
    let is_known = variable.holders.iter().all(|(_, holder)| *holder != Holder::Unknown);
    is_known && !variable.holders.is_empty() && constant(variable).is_none()
}

pub fn mark(unit: &Module) -> Module {
    let (debug, mut marked) = (DebugInfo::read(unit), unit.clone());
    for (function, copy) in unit.functions.iter().zip(&mut marked.functions) {
        let (body, described) = (function.body.as_deref().unwrap_or_default(), debug.function(&function.name));
        let marker = Marker { unit, debug: &debug, function, body, described, names: Names::new(function) };
        if (0..body.len()).any(|statement| marker.is_users(statement)) {
            copy.body = Some(marker.rewritten());
        }
    }
    marked
}

struct Marker<'a> {
    unit: &'a Module,
    debug: &'a DebugInfo,
    function: &'a Function,
    body: &'a [Statement],
    described: Option<&'a debuginfo::Function>,
    names: Names<'a>,
}

fn add(body: &mut Vec<Statement>, code: &str, location: Option<u32>) {
    for mut statement in ptx::parse_statements(code).unwrap_or_default() {
        if let Statement::Instruction(instruction) = &mut statement {
            instruction.location = location;
        }
        body.push(statement);
    }
}

impl Marker<'_> {
    /// Whether a statement is an instruction on one of the user's lines.
    fn is_users(&self, statement: usize) -> bool {
        let Some(Statement::Instruction(instruction)) = self.body.get(statement) else { return false };
        let site = emulator::Site { unit: self.unit, function: self.function, statement, instruction };
        explain::device::is_users(&site)
    }

    /// The file, the line and the inlined calls of a statement, unless it only sets the function up.
    fn line(&self, statement: usize, instruction: &Instruction) -> Option<(u32, u32, Vec<usize>)> {
        let (loc, head) =
            (self.function.locations.get(instruction.location? as usize)?, self.function.locations.first()?);
        let is_python = self.unit.files.get(&loc.file).is_some_and(|path| path.ends_with(".py"));
        let is_prologue = (loc.column == 0 || is_python) && (loc.file, loc.line) == (head.file, head.line);
        let calls = self.described.iter().flat_map(|own| own.inlined.iter().enumerate());
        let calls = calls.filter(|(_, call)| call.statements.contains(&statement)).map(|(index, _)| index);
        (loc.line > 0 && !is_prologue && self.is_users(statement)).then(|| (loc.file, loc.line, calls.collect()))
    }

    /// The code that puts a holder's value in a slot.
    fn store(&self, slot: usize, holder: &Holder, statement: usize) -> Option<String> {
        let address = format!("[{SLOTS}+{}]", slot * SLOT_BYTES);
        let register = match holder {
            Holder::Register(name) => name,
            Holder::Constant(bits) => return Some(format!("st.local.b64 {address}, {};", *bits as i64)),
            Holder::Unknown => return None,
        };
        let Binding::Declared { declaration, .. } = self.names.lookup(statement, register)? else { return None };
        Some(match &*self.names.declarations()[declaration].ty {
            "pred" => format!("selp.u32 %cuwhy_flag, 1, 0, {register}; st.local.u32 {address}, %cuwhy_flag;"),
            ty => format!("st.local.b{} {address}, {register};", ptx::type_bits(ty).filter(|&bits| bits <= 64)?),
        })
    }

    /// Any 8-byte access widens the pieces in which the threads' local memory is interleaved, and that slows all the
    /// narrower ones. Nearly every kernel has pointers, so those are stored as two words.
    fn store_pointer(&self, slot: usize, variable: &Variable, holder: &Holder, statement: usize) -> Option<String> {
        let (Holder::Register(register), Type::Pointer(_)) = (holder, self.debug.resolve(variable.ty?)?) else {
            return None;
        };
        let Binding::Declared { declaration, .. } = self.names.lookup(statement, register)? else { return None };
        let (halves, offset) = ("{%cuwhy_low, %cuwhy_high}", slot * SLOT_BYTES);
        (ptx::type_bits(&self.names.declarations()[declaration].ty) == Some(64))
            .then(|| format!("mov.b64 {halves}, {register}; st.local.v2.b32 [{SLOTS}+{offset}], {halves};"))
    }

    /// The stores that are due just after a statement.
    fn stores_after<'v>(&self, index: usize, variables: &[(usize, &'v Variable)], has_begun: bool) -> Vec<Store<'v>> {
        let written = match &self.body[index] {
            Statement::Instruction(instruction) => destinations(instruction),
            _ => Vec::new(),
        };
        let is_due = |(statements, holder): &&(std::ops::Range<usize>, Holder)| match holder {
            // The range of a parameter's register starts before that has been loaded.
            Holder::Register(name) if written.contains(&&**name) => statements.contains(&index),
            Holder::Register(_) => statements.start == index && has_begun,
            _ => statements.start == index,
        };
        let mut stores = Vec::new();
        for &(slot, variable) in variables {
            for (_, holder) in variable.holders.iter().filter(is_due) {
                let register = if let Holder::Register(name) = holder { Some(name.as_str()) } else { None };
                let code =
                    self.store_pointer(slot, variable, holder, index).or_else(|| self.store(slot, holder, index));
                stores.extend(code.map(|code| Store { slot, register, code }));
            }
        }
        stores
    }

    /// The store of a result that fits a slot.
    fn result(&self, instruction: &Instruction, slot: usize, index: usize) -> Option<String> {
        let [Operand::Address { base: Some(name), offset: 0 }, value] = &instruction.operands[..] else { return None };
        self.function.returns.first().filter(|own| own.name == *name && own.dimensions.is_empty())?;
        let holder = match *value {
            Operand::Name(ref register) => Holder::Register(register.clone()),
            Operand::Number(ptx::Number::Int(value)) => Holder::Constant(value as u64),
            Operand::Number(ptx::Number::F32(bits)) => Holder::Constant(bits.into()),
            Operand::Number(ptx::Number::F64(bits)) => Holder::Constant(bits),
            _ => return None,
        };
        self.store(slot, &holder, index)
    }

    fn rewritten(&self) -> Vec<Statement> {
        let all = self.described.map_or(&[][..], |own| &own.variables);
        let is_shown = |own: &Variable| own.inlined_in.is_none() || own.scope.clone().any(|at| self.is_users(at));
        let variables: Vec<_> = all.iter().enumerate().filter(|(_, own)| has_slot(own) && is_shown(own)).collect();
        let (mut body, mark) = (Vec::new(), format!("mov.u32 {MARK}, %nctaid.x;"));
        add(&mut body, &format!(".reg .b32 {MARK}, %cuwhy_flag, %cuwhy_low, %cuwhy_high;"), None);
        if self.described.is_some() {
            add(&mut body, &format!(".local .align 8 .b8 {SLOTS}[{}];", (all.len() + 1) * SLOT_BYTES), None);
        }
        let targets = self.branch_targets();
        let first = self.body.iter().position(|own| matches!(own, Statement::Instruction(_))).unwrap_or(0);
        let stores: Vec<_> =
            (0..self.body.len()).map(|index| self.stores_after(index, &variables, index > first)).collect();
        // The instruction before, and the line of the last mark on the path to here.
        let (mut previous, mut marked_line) = (None::<&Instruction>, None);
        let mut is_at_join = false;
        for ((index, statement), mut after) in self.body.iter().enumerate().zip(copies::needed(self.body, &stores)) {
            let mut has_effect = !after.is_empty();
            match statement {
                Statement::Label(name) if targets.contains(&&**name) => (marked_line, is_at_join) = (None, true),
                Statement::Instruction(instruction) => {
                    // The copies where paths meet have no line of their own, and only seem to have the one above.
                    is_at_join &= previous.is_some_and(|own| own.location == instruction.location)
                        && matches!(instruction.opcode(), "mov" | "bra");
                    let line = self.line(index, instruction).filter(|_| !is_at_join);
                    if line.is_some() && line != marked_line {
                        add(&mut body, &mark, instruction.location);
                    }
                    let writes = matches!(instruction.opcode(), "st" | "atom" | "red") && !instruction.has("param");
                    has_effect |= writes || instruction.opcode() == "call";
                    after.extend(self.result(instruction, all.len(), index).filter(|_| self.described.is_some()));
                    (previous, marked_line) = (Some(instruction), line);
                }
                _ => {}
            }
            body.push(statement.clone());
            let location = previous.and_then(|own| own.location);
            add(&mut body, &after, location);
            if has_effect && marked_line.is_some() && previous.and_then(|own| self.line(index, own)) == marked_line {
                add(&mut body, &mark, location);
            }
        }
        body
    }

    fn branch_targets(&self) -> Vec<&str> {
        let targets = self.body.iter().flat_map(|statement| match statement {
            Statement::BranchTargets { labels, .. } => labels.iter().map(String::as_str).collect(),
            Statement::Instruction(own) if own.opcode() == "bra" => match own.operands.first() {
                Some(Operand::Name(label)) => vec![label.as_str()],
                _ => Vec::new(),
            },
            _ => Vec::new(),
        });
        targets.collect()
    }
}
