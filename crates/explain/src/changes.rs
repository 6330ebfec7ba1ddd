//! The small changes to an expression that would undo a slip of the hand, each as PTX to replay and as source to show.
//!
//! They are only guesses until a replay has tested them. They need a `-G` build, whose instructions mirror the source.

use crate::chain::{Patch, Slicer, Term, TermKind};
use crate::forecast::Effect;
use crate::source::Span;
use crate::words::{self, AXES, unflatten};
use ptx::{Instruction, Operand};
use report::{Edit, Location};

const MOST_CONSTANTS: usize = 12;

#[derive(Clone)]
pub struct Change {
    pub patch: Patch,
    pub location: Location,
    pub old: String,
    pub new: String,
    pub edit: Option<Edit>,
    pub slip: Slip,
    /// Other names that have the same value as `new` in this run.
    pub equals: Vec<String>,
    /// How many other statements use `new` with the same array.
    pub affinity: usize,
    pub(crate) effect: Effect,
    /// It is made to what each turn of a loop adds.
    pub(crate) is_in_loop_step: bool,
}

/// The commonest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slip {
    /// The wrong built-in value, or `<=` for `<`.
    Word,
    /// The wrong operator, or a block's offset left out.
    Operator,
    /// One size for another.
    Size,
    /// A count that is off by one.
    Count,
    /// One index for another.
    Index,
}

/// Each operator and its opcode, with those that it is mistaken for.
const OPERATORS: [[&str; 4]; 4] =
    [["+", "add", "-", "sub"], ["-", "sub", "+", "add"], ["/", "div", "%", "rem"], ["%", "rem", "/", "div"]];
const COMPARISONS: [[&str; 2]; 4] = [["lt", "le"], ["gt", "ge"], ["<", "<="], [">", ">="]];

fn other_strictness(word: &str) -> Option<&'static str> {
    COMPARISONS.iter().find_map(|pair| Some(pair[1 - pair.iter().position(|own| *own == word)?]))
}

struct Collector<'a> {
    slicer: &'a Slicer<'a>,
    /// The named constants that the expressions use.
    constants: Vec<(String, i128)>,
    is_in_loop_step: bool,
    changes: Vec<Change>,
}

/// The changes to these expressions and to all that went into them, the likeliest first.
pub fn changes(slicer: &Slicer, roots: &[&Term]) -> Vec<Change> {
    if !slicer.replay.literal {
        return Vec::new();
    }
    let terms = roots.iter().flat_map(|root| root.walk_all()).filter(|term| term.kind == TermKind::Constant);
    let constants =
        terms.filter_map(|term| Some((term.span.as_ref()?.expr().name()?.to_owned(), term.value?))).collect();
    let mut collector = Collector { slicer, constants, is_in_loop_step: false, changes: Vec::new() };
    roots.iter().for_each(|root| collector.visit(root, None, root));
    collector.changes.sort_by_key(|change| change.slip);
    collector.changes
}

/// `i + 1`. Taking its step away would not mend an access to a neighbour, but make it another.
fn is_step(term: &Term) -> bool {
    let is_small = |part: &Term| part.kind == TermKind::Constant && part.value.is_some_and(|value| value.abs() <= 2);
    matches!(term.uncast().kind, TermKind::Operator("+" | "-")) && term.uncast().parts.iter().any(is_small)
}

fn width(instruction: &Instruction) -> Option<u32> {
    let ty = instruction.modifiers().next_back().filter(|ty| ty.starts_with(['u', 's', 'b']))?;
    ptx::type_bits(ty).filter(|bits| *bits >= 32)
}

impl Collector<'_> {
    /// `sum` is the largest expression of sums and products around the term.
    fn visit(&mut self, term: &Term, parent: Option<&Term>, sum: &Term) {
        self.is_in_loop_step =
            term.statement.as_ref().is_some_and(|own| !own.loops().is_empty() && own.expr().assignment().is_some());
        if term.value.is_some() && !term.is_pointer {
            self.change_built_in(term, parent, sum);
            self.change_operator(term);
            self.change_position_formula(term, parent);
            if !parent.is_some_and(is_step) || term.is_uniform() {
                self.change_name(term);
                self.change_member(term);
            }
            if !is_step(term) && !parent.is_some_and(is_step) {
                self.change_count(term, parent);
            }
        }
        let is_library = term.kind == TermKind::Call && term.definition.is_none();
        let inner = if term.kind == TermKind::Conversion || is_library { parent } else { Some(term) };
        let is_in_sum = matches!(term.kind, TermKind::Operator("+" | "-" | "*") | TermKind::Conversion);
        term.parts.iter().for_each(|part| self.visit(part, inner, if is_in_sum { sum } else { part }));
        term.pickers.iter().for_each(|picker| self.visit(picker, None, picker));
    }

    fn add(
        &mut self,
        term: &Term,
        event: usize,
        code: String,
        new: String,
        (slip, effect): (Slip, Effect),
    ) -> Option<()> {
        let replay = self.slicer.replay;
        let patch = Patch { site: replay.events[event].site, code };
        if let Some(known) = self.changes.iter_mut().find(|known| known.patch == patch) {
            known.equals.extend(Some(new).filter(|new| *new != known.new && !known.equals.contains(new)));
            return None;
        }
        replay.is_users(event).then_some(())?;
        let span = term.span.as_ref().map(Span::unwrapped);
        let location = span.as_ref().or(replay.statement(event))?.location();
        let affinity = span.as_ref().map_or(0, |span| affinity(span, &new));
        let edit = span.and_then(|span| span.replaced_by(&new));
        let (old, equals, is_in_loop_step) = (term.to_string(), Vec::new(), self.is_in_loop_step);
        self.changes.push(Change { patch, location, old, new, edit, slip, equals, affinity, effect, is_in_loop_step });
        Some(())
    }

    fn change_built_in(&mut self, term: &Term, parent: Option<&Term>, sum: &Term) -> Option<()> {
        let (names, axis, across_blocks) = match term.kind {
            TermKind::Position { axis, across_blocks, .. } => {
                ([("threadIdx", "tid"), ("blockIdx", "ctaid")], axis, across_blocks)
            }
            TermKind::Shape { axis, across_blocks } => {
                ([("blockDim", "ntid"), ("gridDim", "nctaid")], axis, across_blocks)
            }
            _ => return None,
        };
        let (event, launch, own) = (term.event?, &self.slicer.replay.launch, usize::from(across_blocks));
        let to = self.slicer.replay.instruction(event).operands.first()?;
        let thread = self.slicer.replay.thread;
        let values = match term.kind {
            TermKind::Position { .. } => {
                [unflatten(thread.thread.into(), launch.block), unflatten(thread.block, launch.grid)]
            }
            _ => [launch.block, launch.grid],
        };
        let used_axes = (0..3).filter(|&other| other != axis && launch.block[other].max(launch.grid[other]) > 1);
        // A position in the grid is computed along one axis.
        let neighbours = sum.inputs().into_iter().filter(|other| !std::ptr::eq(*other, term));
        let axes: Vec<usize> = neighbours.filter_map(Term::axis).collect();
        for (owner, new_axis) in used_axes.map(|other| (own, other)).chain([(1 - own, axis)]) {
            let breaks_accord = new_axis != axis && !axes.is_empty() && axes.iter().all(|&other| other == axis);
            let ((name, register), axis) = (names[owner], AXES[new_axis]);
            let is_other_position = owner != own && matches!(term.kind, TermKind::Position { .. });
            let slip = if breaks_accord || is_other_position { Slip::Index } else { Slip::Word };
            self.add(
                term,
                event,
                format!("mov.u32 {to}, %{register}.{axis};"),
                format!("{name}.{axis}"),
                (slip, Effect::Becomes(None, values[owner][new_axis].into())),
            );
        }
        let has_block = |sum: &Term| {
            sum.walk().iter().any(|own| matches!(own.kind, TermKind::Position { across_blocks: true, .. }))
        };
        if names[own].1 == "tid" && launch.grid[axis] > 1 && !has_block(sum) {
            let (effect, axis) =
                (Effect::Grows(None, i128::from(values[1][axis]) * i128::from(launch.block[axis])), AXES[axis]);
            let code = format!(
                ".reg .b32 %block, %width; mov.u32 %block, %ctaid.{axis}; mov.u32 %width, %ntid.{axis}; \
                 mov.u32 {to}, %tid.{axis}; mad.lo.s32 {to}, %block, %width, {to};"
            );
            let sum = format!("blockIdx.{axis} * blockDim.{axis} + threadIdx.{axis}");
            self.add(term, event, code, enclosed(sum, parent), (Slip::Operator, effect));
        }
        Some(())
    }

    fn change_operator(&mut self, term: &Term) -> Option<()> {
        let (TermKind::Operator(operator), event) = (term.kind, term.event?) else { return None };
        let mut instruction = self.slicer.replay.instruction(event).clone();
        let written = term.span.as_ref().and_then(|span| span.expr().operator_token());
        let (new, slip) = if let Some(other) = other_strictness(operator) {
            let test = instruction.modifiers().next()?;
            instruction.mnemonic = instruction.mnemonic.replacen(test, other_strictness(test)?, 1);
            (written.as_ref().and_then(|token| other_strictness(token.first())).unwrap_or(other), Slip::Word)
        } else {
            let row = OPERATORS.iter().find(|row| row[0] == operator && row[1] == instruction.opcode())?;
            // A counter's step and a neighbour's side are not mistaken in this way.
            (!is_step(term) && (written.is_some() || term.span.is_none())).then_some(())?;
            instruction.mnemonic = instruction.mnemonic.replacen(row[1], row[3], 1);
            (row[2], Slip::Operator)
        };
        let text = match (&term.span, &written, &term.parts[..]) {
            (Some(span), Some(token), _) => span.unwrapped().replacing(token, new),
            (None, _, [left, right]) => {
                format!("{} {new} {}", left.as_operand(new, false), right.as_operand(new, true))
            }
            _ => return None,
        };
        let effect = Effect::Applies(other_strictness(operator).unwrap_or(new));
        self.add(term, event, format!("{instruction};"), text, (slip, effect))
    }

    /// `blockIdx.x + blockDim.x` for their product, or a product with `threadIdx.x` for the sum.
    fn change_position_formula(&mut self, term: &Term, parent: Option<&Term>) -> Option<()> {
        let (TermKind::Operator(operator), [left, right]) = (term.kind, &term.parts[..]) else { return None };
        let is_block = |own: &Term| matches!(own.kind, TermKind::Position { across_blocks: true, .. });
        let is_width = |own: &Term| matches!(own.kind, TermKind::Shape { across_blocks: false, .. });
        let is_either_way = |one: &dyn Fn(&Term) -> bool, other: &dyn Fn(&Term) -> bool| {
            one(left.uncast()) && other(right.uncast()) || one(right.uncast()) && other(left.uncast())
        };
        let has_block = |own: &Term| own.inputs().into_iter().any(is_block);
        let is_factor = parent.is_some_and(|own| own.operands("*").is_some());
        let (new, opcode) = match operator {
            "+" if is_either_way(&is_block, &is_width) => ("*", "mul.lo"),
            "*" if is_either_way(&Term::is_thread_index, &has_block) && !is_factor => ("+", "add"),
            _ => return None,
        };
        let (event, span) = term.event.zip(term.span.as_ref())?;
        let mut instruction = self.slicer.replay.instruction(event).clone();
        instruction.mnemonic =
            format!("{opcode}.s{}", width(&instruction).filter(|_| instruction.operands.len() == 3)?);
        let text = span.unwrapped().replacing(&span.expr().operator_token()?, new);
        self.add(term, event, format!("{instruction};"), text, (Slip::Operator, Effect::Applies(new)))
    }

    /// The event that uses a term, and the width of its operands, if another register can stand for the term there.
    fn user_of(&self, term: &Term) -> Option<(usize, usize, u32)> {
        let (event, number) = term.user?;
        let instruction = self.slicer.replay.instruction(event);
        let is_plain = matches!(instruction.operands.get(number)?, Operand::Name(_) | Operand::Number(_));
        let is_shift = matches!(instruction.opcode(), "shl" | "shr") && number == 2;
        (is_plain && !is_shift && !instruction.has("wide")).then_some((event, number, width(instruction)?))
    }

    /// Code that sets `%other` by `setting`, and then uses that as an operand.
    fn with_operand(&self, (event, number, bits): (usize, usize, u32), setting: String) -> String {
        let mut instruction = self.slicer.replay.instruction(event).clone();
        let old = std::mem::replace(&mut instruction.operands[number], Operand::Name("%other".into()));
        format!(".reg .b{bits} %other; mov.b{bits} %other, {old}; {setting}; {instruction};")
    }

    fn change_name(&mut self, term: &Term) -> Option<()> {
        let is_name = matches!(term.kind, TermKind::Variable | TermKind::Argument(_) | TermKind::Constant);
        let span = term.span.as_ref().filter(|span| is_name && span.expr().name().is_some())?;
        let user @ (event, number, bits) = self.user_of(term)?;
        // Each with its register, if it is not the same in all threads.
        let mut others: Vec<(String, Option<&str>, i128)> = Vec::new();
        for (name, register, other) in self.slicer.in_scope(event) {
            let is_alike = other.ty.is_some_and(|ty| ty.bits == bits)
                && !other.is_pointer
                && other.is_uniform() == term.is_uniform();
            let register = Some(register).filter(|_| !other.is_uniform());
            others.extend(other.value.filter(|_| is_alike).map(|value| (name.to_owned(), register, value)));
        }
        if term.is_uniform() {
            // The compiler drops an argument that nothing uses, and folds a constant.
            let arguments = self
                .slicer
                .arguments
                .integers()
                .into_iter()
                .filter_map(|own| Some((own.name()?.to_owned(), own.value?)));
            let is_visible = |(name, _): &(String, i128)| {
                span.lookup(name).is_some_and(|own| self.slicer.arguments.position_of(&own).is_some())
            };
            let template = template_arguments(span, &self.slicer.replay.site(event).function.name);
            let fixed = arguments
                .filter(is_visible)
                .chain(template)
                .chain(self.constants.clone())
                .chain(written_constants(span));
            others.extend(fixed.map(|(name, value)| (name, None, value)));
            others.retain(|(.., value)| Some(*value) != term.value);
        }
        others.sort_by_cached_key(|(name, ..)| std::cmp::Reverse(affinity(span, name)));
        let slip = if term.is_uniform() { Slip::Size } else { Slip::Index };
        let mut seen = vec![term.to_string()];
        for (name, register, value) in others {
            if !seen.contains(&name) {
                let code = self.with_operand(
                    user,
                    format!("mov.b{bits} %other, {}", register.map_or(value.to_string(), str::to_owned)),
                );
                self.add(term, event, code, name.clone(), (slip, Effect::Becomes(Some(number), value)));
                seen.push(name);
            }
        }
        Some(())
    }

    /// `m.height` for `m.width`, also inside a method of `m`.
    fn change_member(&mut self, term: &Term) -> Option<()> {
        let (span, member) = (term.span.as_ref()?.unwrapped(), term.core());
        (member.name()?.rsplit_once('.')?.1 == span.last()).then_some(())?;
        let user @ (event, number, bits) = self.user_of(term)?;
        for (name, value) in self.slicer.sibling_members(member) {
            let code = self.with_operand(user, format!("mov.b{bits} %other, {value}"));
            let text = span.replacing(&span.last_token(), &name);
            self.add(term, event, code, text, (Slip::Size, Effect::Becomes(Some(number), value)));
        }
        Some(())
    }

    fn change_count(&mut self, term: &Term, parent: Option<&Term>) -> Option<()> {
        let is_number = term.kind == TermKind::Constant && !term.is_named();
        (!is_number && !matches!(term.kind, TermKind::Conversion | TermKind::Turns | TermKind::Unknown))
            .then_some(())?;
        for (sign, step) in [("-", -1), ("+", 1)] {
            let (event, code) = match self.user_of(term) {
                Some(user @ (event, _, bits)) => {
                    (event, self.with_operand(user, format!("add.s{bits} %other, %other, {step}")))
                }
                None => {
                    let event =
                        term.event.filter(|_| term.user.is_none() && matches!(term.kind, TermKind::Operator(_)))?;
                    let instruction = self.slicer.replay.instruction(event);
                    let (to, bits) =
                        (instruction.operands.first()?, width(instruction).filter(|_| instruction.opcode() != "setp")?);
                    (event, format!("{instruction}; add.s{bits} {to}, {to}, {step};"))
                }
            };
            let is_enclosed = term.span.as_ref().is_some_and(|span| span.unwrapped() != *span);
            let sum = format!("{} {sign} 1", term.as_operand(sign, false));
            self.add(
                term,
                event,
                code,
                enclosed(sum, parent.filter(|_| !is_enclosed)),
                (Slip::Count, Effect::Grows(term.user.map(|(_, number)| number), step)),
            );
        }
        Some(())
    }
}

/// A sum, fit to be an operand of `parent`.
fn enclosed(sum: String, parent: Option<&Term>) -> String {
    let binds = parent.is_some_and(|own| matches!(own.kind, TermKind::Operator("*" | "/" | "%" | "-")));
    if binds { format!("({sum})") } else { sum }
}

/// How many other statements use `name` beside the array that `code` is an index or an offset of.
fn affinity(code: &Span, name: &str) -> usize {
    let Some((statement, function)) = code.statement().zip(code.function()) else { return 0 };
    let exprs = statement.subexpressions();
    let element = exprs.iter().rev().find(|own| own.span.contains(code) && !own.subscripts().is_empty());
    let array = element.map(|own| own.root().span.clone()).or_else(|| statement.assignee());
    let others = function.body().statements().into_iter().filter(|own| *own != statement && own.has(name));
    others.filter(|own| array.as_ref().is_some_and(|array| own.has(array.first()))).count()
}

/// The integer parameters of the template around `code`, with the values that its PTX name gives them.
fn template_arguments(code: &Span, symbol: &str) -> Vec<(String, i128)> {
    let (names, demangled) =
        (code.function().map(|own| own.template_parameters()).unwrap_or_default(), words::demangle(symbol));
    let list = demangled.strip_suffix('>').and_then(|own| own.split_once('<')).map_or("", |(_, list)| list);
    let values: Vec<&str> = list.split(", ").collect();
    let number = |text: &str| text.rsplit(')').next()?.trim_end_matches(['u', 'l']).parse().ok();
    let is_flat = values.len() == names.len() && !list.contains('<');
    names.into_iter().zip(values).filter(|_| is_flat).filter_map(|(name, value)| Some((name, number(value)?))).collect()
}

/// The constants that code can name, with the values that their definitions suggest.
fn written_constants(code: &Span) -> Vec<(String, i128)> {
    let locals = code.function().map(|own| own.body().up_to(code).declarations()).unwrap_or_default();
    let globals = code.visible_files().into_iter().flat_map(|file| file.constant_names());
    let names = locals.into_iter().filter(|own| own.reach().contains(code)).map(|own| own.name()).chain(globals);
    names.filter_map(|name| Some((name.text(), name.expr().constant()?))).take(MOST_CONSTANTS).collect()
}
