//! Writes the checked form of one function.

/// Appends a formatted line of PTX.
macro_rules! put {
    ($writer:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $writer.out.push_str(&line);
        $writer.out.push('\n');
    }};
}

mod ahead;
mod bounds;
mod check;
mod control;
mod joint;
mod region;
mod screen;

use crate::access::{CheckedAccess, Touches, touches};
use crate::calls::{CallGraph, instructions};
use crate::device::record_and_exit;
use crate::flatten::flatten;
use crate::provenance::{Bounds, Provenance};
use crate::repeats::repeats;
use crate::{Checked, Kernel, Root, Site, SiteKind, Variable, Window, operands};
use ptx::{Function, Instruction, Module, Operand, Space, Statement};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

/// A kernel's added parameter.
const LAST_ARGUMENT: &str = "__cuwhy_launch";
/// What a device function is passed after its own arguments: see `support.ptx`. `stack` is what is left of the limit.
const CONTEXT: [(&str, &str); 4] =
    [("b64", "%cw_control"), ("b32", "%cw_launch"), ("b64", "%cw_outer"), ("b32", "%cw_allowance")];

/// The time that the driver takes to compile grows faster than a kernel does, so a long one is not compiled twice.
const LONGEST_WITH_LEAN_FORM: usize = 3000;

/// What is the same for all functions of a module.
pub struct Surroundings<'a> {
    module: &'a Module,
    calls: &'a CallGraph<'a>,
    /// The index and alignment of each variable of the module.
    variables: FxHashMap<String, (usize, u64)>,
    screens_floats: bool,
}

impl<'a> Surroundings<'a> {
    pub fn new(module: &'a Module, calls: &'a CallGraph<'a>, variables: &[Variable], screens_floats: bool) -> Self {
        let entries = variables.iter().enumerate().map(|(index, it)| (it.name.clone(), (index, it.alignment)));
        Surroundings { module, calls, variables: entries.collect(), screens_floats }
    }
}

struct Writer<'a> {
    around: &'a Surroundings<'a>,
    index: usize,
    function: &'a Function,
    provenance: &'a Provenance<'a>,
    checked: &'a mut Checked,
    /// The registers whose bounds are kept beside them, numbered.
    tracked: FxHashMap<&'a str, usize>,
    /// The function calls `free`, after which tracked bounds may be out of date.
    frees: bool,
    recursive: bool,
    /// This is a kernel's lean form: see [`Kernel::lean_form`].
    lean: bool,
    /// This is a kernel whose pointers all have fixed roots, so it can do without `__cuwhy_check`.
    searches_inline: bool,
    /// `None` unless threads may wait for each other. Then, whether one has stored since it last met its warp.
    hands_over: Option<bool>,
    /// Empty unless floats are screened.
    floats: FxHashMap<&'a str, screen::Float>,
    /// It has stores that [`screen`] looks at.
    screens: bool,
    /// The statements whose accesses an earlier check has covered.
    repeats: FxHashSet<usize>,
    label_uses: FxHashMap<&'a str, usize>,
    windows: Vec<Window>,
    sites: FxHashMap<Site, usize>,
    labels: usize,
    out: String,
    /// Slow copies, which go after the function's own code.
    cold: String,
}

/// The checked forms of a function, and the names of its instructions that stay unchecked.
pub fn function(around: &Surroundings, index: usize, checked: &mut Checked) -> (Vec<Function>, BTreeSet<String>) {
    let flat = flatten(&around.module.functions[index]);
    let signature = Function { body: None, ..flat.clone() };
    let mut forms = vec![signature.clone()];
    let mut added = CONTEXT.map(|(ty, name)| format!(".reg .{ty} {name};")).concat();
    let mut skipped = BTreeSet::new();
    if flat.body.is_some() {
        let provenance = Provenance::new(&flat, index, &around.variables, &mut checked.variables);
        let mut writer = Writer {
            around,
            index,
            function: &flat,
            provenance: &provenance,
            checked,
            tracked: FxHashMap::default(),
            frees: false,
            recursive: around.calls.is_recursive(index),
            lean: false,
            searches_inline: false,
            hands_over: instructions(&flat).any(|(_, instruction)| control::may_poll(instruction)).then_some(false),
            floats: if around.screens_floats { screen::computed_floats(&flat) } else { FxHashMap::default() },
            screens: false,
            repeats: repeats(&flat, |own| place_in_variable(&provenance, own)),
            label_uses: ahead::label_uses(&flat),
            windows: Vec::new(),
            sites: FxHashMap::default(),
            labels: 0,
            out: String::new(),
            cold: String::new(),
        };
        // An argument may point into the device heap, which only `__cuwhy_check` knows.
        writer.searches_inline = flat.is_kernel && !writer.looks_up() && !writer.checked.uses_heap;
        forms[0].body = Some(writer.body());
        let is_skipped = |own| matches!(touches(own), Touches::Jointly) && !writer.is_checked_jointly(own);
        let names = instructions(&flat).filter(|(_, own)| is_skipped(own)).map(|(_, own)| own.mnemonic.split('.'));
        skipped.extend(names.map(|words| words.take(2).collect::<Vec<_>>().join(".")));
        if flat.is_kernel {
            let is_short = instructions(&flat).count() <= LONGEST_WITH_LEAN_FORM;
            let gains = is_short && writer.searches_inline && (1..bounds::MOST_WINDOWS).contains(&writer.windows.len());
            let lean = gains.then(|| format!("{}__cuwhy_lean", flat.name));
            if let Some(name) = lean.clone() {
                writer.lean = true;
                forms.push(Function { name, body: Some(writer.body()), ..signature });
            }
            let (params, certain_pointers) = (provenance.params.clone(), provenance.certain_pointers());
            let (follows_pointers, windows) = (writer.looks_up(), writer.windows);
            let kernel =
                Kernel { params, windows, certain_pointers, lean, follows_pointers, unchecked: BTreeSet::new() };
            added = format!(".param .align 8 .b8 {LAST_ARGUMENT}[{}];", kernel.last_argument_bytes());
            checked.kernels.insert(flat.name.clone(), kernel);
        }
    }
    if around.calls.definition(&flat.name).is_some() {
        for statement in ptx::parse_statements(&added).unwrap_or_default() {
            if let Statement::Declare(param) = statement {
                forms.iter_mut().for_each(|form| form.params.push((*param).clone()));
            }
        }
    }
    (forms, skipped)
}

/// The address and any stride of a load or store in a variable. Those bounds never change, and a thread that fails a
/// check against them ends, so one check holds for every repeat.
fn place_in_variable<'a>(provenance: &Provenance, instruction: &'a Instruction) -> Vec<&'a Operand> {
    let is_in_variable = |operand: &&Operand| {
        let Operand::Address { base: Some(base), .. } = operand else { return false };
        matches!(provenance.bounds(base), Bounds::Fixed(Root::Variable(_)))
    };
    let address = instruction.operands.iter().find(is_in_variable);
    match instruction.opcode() {
        "ld" | "st" | "ldmatrix" | "stmatrix" => address.into_iter().collect(),
        "wmma" if address.is_some() => address.into_iter().chain(instruction.operands.get(2)).collect(),
        _ => Vec::new(),
    }
}

impl<'a> Writer<'a> {
    fn statements(&self) -> &'a [Statement] {
        self.function.body.as_deref().unwrap_or_default()
    }

    fn body(&mut self) -> Vec<Statement> {
        let statements = self.statements();
        for statement in statements.iter().filter(|statement| matches!(statement, Statement::Declare(_))) {
            put!(self, "{statement}");
        }
        self.choose_tracked();
        self.prologue();
        self.start_screen();
        let (mut at, calls) = (0, self.calls_by_start());
        // A call's results must all be loaded before another call is made to look one up.
        let mut untracked = Vec::new();
        while at < statements.len() {
            let loads_param =
                matches!(&statements[at], Statement::Instruction(it) if it.mnemonic.starts_with("ld.param"));
            if !loads_param || self.needs_check(at) {
                untracked.drain(..).for_each(|instruction| self.track(instruction));
            }
            if let Some(&call) = calls.get(&at) {
                self.before_arguments(call);
            }
            if let Some(end) = self.run_of_ifs(at) {
                at = end;
                continue;
            }
            match &statements[at] {
                Statement::Instruction(_) if self.needs_check(at) => at = self.region(at) - 1,
                Statement::Instruction(instruction) if loads_param => {
                    put!(self, "{instruction};");
                    untracked.push(instruction);
                }
                Statement::Instruction(instruction) => {
                    self.screen(at);
                    if !self.repeats.contains(&at) {
                        for access in self.checked_joint_accesses(instruction) {
                            self.check_joint_access(at, instruction, access);
                        }
                    }
                    if !self.control_transfer(at, instruction) {
                        self.copy(instruction);
                    }
                }
                Statement::Verbatim(text) if text.contains(".callprototype") => self.prototype(text),
                Statement::Declare(_) => {}
                other => put!(self, "{other}"),
            }
            at += 1;
        }
        put!(self, "ret;\n{}", std::mem::take(&mut self.cold));
        vec![Statement::Verbatim(std::mem::take(&mut self.out))]
    }

    /// Writes an instruction as it is, with the upkeep that goes with it.
    fn copy(&mut self, instruction: &'a Instruction) {
        self.keep_order(instruction);
        put!(self, "{instruction};");
        self.track(instruction);
        self.leave_if_abandoned(instruction);
    }

    fn instruction(&self, at: usize) -> Option<&'a Instruction> {
        if let Statement::Instruction(instruction) = self.statements().get(at)? { Some(instruction) } else { None }
    }

    /// The accesses of a statement that are not known to be good.
    fn accesses(&self, at: usize) -> Vec<CheckedAccess<'a>> {
        let Some(Touches::Checked(mut accesses)) = self.instruction(at).map(touches) else { return Vec::new() };
        accesses.retain(|access| !self.repeats.contains(&at) && !self.is_settled(access));
        accesses
    }

    fn all_accesses(&self) -> impl Iterator<Item = CheckedAccess<'a>> {
        let joint = |at| self.instruction(at).into_iter().flat_map(|own| self.checked_joint_accesses(own));
        (0..self.statements().len())
            .flat_map(move |at| self.accesses(at).into_iter().chain(joint(at).map(|own| own.first)))
    }

    fn needs_check(&self, at: usize) -> bool {
        !self.accesses(at).is_empty()
    }

    /// Whether a statement may stand in both the fast and the slow copy: no other thread can tell which one ran.
    fn may_be_copied(&self, at: usize) -> bool {
        match &self.statements()[at] {
            Statement::Instruction(instruction) => match touches(instruction) {
                Touches::Checked(accesses) => accesses.iter().all(|access| access.space != Some(Space::Param)),
                _ => operands::is_arithmetic(instruction),
            },
            Statement::Verbatim(text) => text.is_empty(),
            other => matches!(other, Statement::Declare(_)),
        }
    }

    fn site(&mut self, statement: usize, kind: SiteKind) -> usize {
        *self.sites.entry(Site { function: self.index, statement, kind }).or_insert_with_key(|site| {
            self.checked.sites.push(*site);
            self.checked.sites.len() - 1
        })
    }

    fn label(&mut self) -> String {
        self.labels += 1;
        format!("$cw_{}", self.labels)
    }

    /// Records the fault in `%cw_site` and `%cw_a`, and ends the thread. Each region has its own copy: where paths out
    /// of several loops join, ptxas no longer brings a warp back together after those loops.
    fn record_and_exit(&mut self) {
        self.load_context();
        put!(self, "{}", record_and_exit(""));
    }

    /// Runs `write` with its output going after the function's own code.
    fn in_cold(&mut self, write: impl FnOnce(&mut Self)) {
        std::mem::swap(&mut self.out, &mut self.cold);
        write(self);
        std::mem::swap(&mut self.out, &mut self.cold);
    }

    /// Skips to a new label, which the caller must place, when the instruction's guard is false.
    fn skip_unless_guard(&mut self, instruction: &Instruction) -> String {
        let after = self.label();
        if let Some(guard) = &instruction.guard {
            put!(self, "@{}{} bra {after};", if guard.negated { "" } else { "!" }, guard.predicate);
        }
        after
    }

    /// Gives an instruction's results a value, for when it does not run.
    fn clear_results(&mut self, instruction: &Instruction) {
        let mut seen = FxHashSet::default();
        for name in operands::written(instruction).into_iter().filter(|name| seen.insert(*name)) {
            match self.provenance.bits(name) {
                Some(bits @ (16 | 32 | 64)) => put!(self, "mov.b{bits} {name}, 0;"),
                Some(128) => put!(self, "mov.b64 %cw_a, 0; mov.b128 {name}, {{%cw_a, %cw_a}};"),
                _ => {}
            }
        }
    }
}
