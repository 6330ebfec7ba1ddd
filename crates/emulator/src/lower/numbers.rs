//! Finds the operations that make floats, and the stores that those can reach.

use super::Constant;
use super::builder::Draft;
use crate::code::{Code, FloatOp, Module, Numeric, Op, Program};
use crate::lanes::{LaneOp, Reg, Rule};
use crate::numbers::Formats;
use analysis::spread;
use isa::{Format, Opcode, Unit};
use ptx::{Instruction, Number, Operand, Statement};
use rustc_hash::{FxHashMap, FxHashSet};

/// Flows forward, beside a bit for each format.
const FROM_EXPONENTIAL: u64 = 1 << 8;

/// The format that a word such as `f16x2` names, and how many of it.
fn float_type(word: &str) -> Option<(Format, u8)> {
    let (name, count) = word.strip_suffix("x2").map_or((word, 1), |name| (name, 2));
    Some((Format::parse(name).map(|format| if format == Format::TF32 { Format::F32 } else { format })?, count))
}

fn of_lane_op(op: &LaneOp, instruction: &Instruction) -> Option<FloatOp> {
    let format = |name: &str| Format::parse(&name.replace("FTZ", "F32").to_lowercase());
    let (result, operands, count) = match op.name.split_once("_FROM_") {
        Some((to, from)) => (format(to)?, format(from), 1),
        None if op.result == crate::lanes::Class::Predicate => return None,
        None => {
            let own = format(op.name.rsplit('_').next()?)?;
            (own, Some(own), instruction.modifiers().next_back().and_then(float_type).map_or(1, |(_, count)| count))
        }
    };
    Some(FloatOp { operands, result, count, packs: false, is_sum: false, is_of_library: false, picks: 0 })
}

fn of_instruction(instruction: &Instruction) -> Option<FloatOp> {
    let mut types = instruction.modifiers().rev().map(float_type);
    let source = types.next()?;
    let (result, count) = match Opcode::named(instruction.opcode()).unit {
        Unit::Conversion => types.next()??,
        Unit::Number => source?,
        _ => return None,
    };
    let packs = source.is_some_and(|(_, own)| own < count);
    Some(FloatOp {
        operands: source.map(|(format, _)| format),
        result,
        count,
        packs,
        is_sum: false,
        is_of_library: false,
        picks: 0,
    })
}

fn of_matrices(instruction: &Instruction) -> Option<Numeric> {
    let types: Vec<Format> = instruction.modifiers().filter_map(float_type).map(|(format, _)| format).collect();
    // `wmma` does not name factors that are halves.
    Some(Numeric::Matrix { result: *types.first()?, factors: if types.len() > 2 { types[1] } else { Format::F16 } })
}

/// The expressions that hold a math library's function. That has no lines of its own, so it is known by its polynomial.
fn with_polynomials<'a>(instructions: impl Iterator<Item = (u64, &'a Instruction)>) -> FxHashSet<u64> {
    const FEWEST_COEFFICIENTS: usize = 5;
    /// A number that a person would write, such as 0.5, has none of these bits.
    const LOW_BITS: u64 = 0xfff;
    let mut coefficients: FxHashMap<u64, FxHashSet<u64>> = FxHashMap::default();
    for (expression, instruction) in instructions {
        let literals = instruction.operands.iter().filter_map(|operand| match operand {
            Operand::Number(Number::F32(bits)) => Some(u64::from(*bits)),
            Operand::Number(Number::F64(bits)) => Some(*bits),
            _ => None,
        });
        for bits in literals.filter(|bits| bits & LOW_BITS != 0) {
            coefficients.entry(expression).or_default().insert(bits);
        }
    }
    coefficients.into_iter().filter(|(_, own)| own.len() >= FEWEST_COEFFICIENTS).map(|(own, _)| own).collect()
}

/// The source of a draft's operations.
struct Text<'a> {
    unit: &'a ptx::Module,
    function: &'a ptx::Function,
    program: &'a Program,
    constants: FxHashMap<Reg, u64>,
    polynomials: FxHashSet<u64>,
}

impl<'a> Text<'a> {
    fn new(draft: &Draft, program: &'a Program, module: &'a Module) -> Self {
        let (unit, function) = module.function(draft.source);
        let bits = |(&(constant, _), &reg): (&(Constant, _), &Reg)| match constant {
            Constant::Bits(bits) => Some((reg, bits)),
            Constant::Shared(_) => None,
        };
        let constants = draft.constants.iter().filter_map(bits).collect();
        let mut text = Text { unit, function, program, constants, polynomials: FxHashSet::default() };
        let placed = draft.ops.iter().filter_map(|op| Some((text.expression(op), text.instruction(op)?)));
        text.polynomials = with_polynomials(placed);
        text
    }

    fn expression(&self, op: &Op) -> u64 {
        self.program.sites[op.site.0 as usize].expression
    }

    fn instruction(&self, op: &Op) -> Option<&'a Instruction> {
        match self.function.body.as_ref()?.get(self.program.sites[op.site.0 as usize].statement as usize)? {
            Statement::Instruction(instruction) => Some(instruction),
            _ => None,
        }
    }

    /// A debug build calls the library's functions, and they are those without lines.
    fn is_of_math_library(&self, op: &Op) -> bool {
        self.function.locations.is_empty() && !self.unit.files.is_empty() && !self.function.is_kernel
            || self.polynomials.contains(&self.expression(op))
    }

    fn inputs_where(&self, op: &Op, test: impl Fn(u64) -> bool) -> u8 {
        let passes = |reg: &Reg| self.constants.get(reg).is_some_and(|&bits| test(bits));
        op.inputs.iter().rev().fold(0, |set, reg| set << 1 | u8::from(passes(reg)))
    }

    fn pick(&self, op: &Op, instruction: &Instruction) -> Option<Numeric> {
        let file =
            instruction.location.and_then(|at| self.unit.files.get(&self.function.locations.get(at as usize)?.file));
        let found = |format: Format, inputs: u8| (inputs != 0).then_some(Numeric::Pick(format, inputs));
        // Conversions to fp8 that do not saturate are done in integers.
        if file.is_some_and(|path| path.ends_with("cuda_fp8.hpp")) {
            return [Format::E4M3, Format::E5M2]
                .into_iter()
                .find_map(|format| found(format, self.inputs_where(op, |bits| bits == format.infinity())));
        }
        let (format, _) = instruction.modifiers().next_back().and_then(float_type)?;
        found(format, self.inputs_where(op, |bits| format.is_invalid(bits))).filter(|_| self.is_of_math_library(op))
    }

    fn role(&self, op: &Op) -> Option<Numeric> {
        let instruction = self.instruction(op)?;
        let float = match &op.code {
            Code::Lane(lane) if matches!(lane.rule, Rule::Copy | Rule::Select) => return self.pick(op, instruction),
            Code::Lane(lane) if ["DIV_U", "DIV_S", "REM_"].iter().any(|start| lane.name.starts_with(start)) => None,
            Code::Lane(lane) => Some(of_lane_op(lane, instruction)?),
            Code::Scalar(_) => of_instruction(instruction),
            Code::Matrix(..) => return of_matrices(instruction),
            Code::Atomic(..) if instruction.has("add") => {
                return Some(Numeric::AtomicSum(instruction.modifiers().rev().find_map(float_type)?.0));
            }
            _ => return None,
        };
        let Some(mut float) = float else {
            return matches!(instruction.opcode(), "div" | "rem").then_some(Numeric::Quotient);
        };
        float.is_of_library = self.is_of_math_library(op);
        if let Some(format) = float.operands.filter(|_| float.is_of_library) {
            float.picks = self.inputs_where(op, |bits| format.is_invalid(bits));
        }
        Some(Numeric::Float(float))
    }

    /// What the floats are that an operation makes.
    fn made_by(&self, op: &Op) -> u64 {
        let opcode = self.instruction(op).map_or("", Instruction::opcode);
        let format = match op.numeric {
            Numeric::Float(FloatOp { result, .. }) | Numeric::Matrix { result, .. } => result,
            Numeric::Pick(format, _) | Numeric::AtomicSum(format) => format,
            _ if opcode == "wgmma" && !op.outputs.is_empty() => match self.instruction(op).and_then(of_matrices) {
                Some(Numeric::Matrix { result, .. }) => result,
                _ => return 0,
            },
            _ => return 0,
        };
        u64::from(Formats::only(format).0) | if opcode == "ex2" { FROM_EXPONENTIAL } else { 0 }
    }

    fn is_global(&self, op: &Op) -> bool {
        let is_named = |instruction: &Instruction| instruction.has("global") || instruction.has("const");
        op.code.memory().is_some_and(|memory| !memory.shared) && self.instruction(op).is_some_and(is_named)
    }

    /// For each register, the floats that it may hold. `elsewhere` are those of the kernel's other functions.
    fn labels(&self, draft: &Draft, elsewhere: u64) -> Vec<u64> {
        // One more label stands for shared and local memory, and for what calls pass.
        let (memory, mut edges) = (draft.classes.len(), Vec::new());
        let mut labels = vec![0; memory + 1];
        labels[memory] = elsewhere;
        edges.extend(draft.params.iter().map(|&reg| (memory, reg as usize, !0)));
        for op in &draft.ops {
            let (made, inputs) = (self.made_by(op), op.inputs.iter().map(|&reg| reg as usize));
            let kept = match (&op.code, op.numeric) {
                (Code::Store(_) | Code::Atomic(..), _) if !self.is_global(op) => {
                    labels[memory] |= made;
                    edges.extend(inputs.skip(1).map(|input| (input, memory, !0)));
                    continue;
                }
                (Code::Load(_) | Code::Call(_), _) if !self.is_global(op) => {
                    edges.extend(op.outputs.iter().map(|&output| (memory, output as usize, !0)));
                    continue;
                }
                (_, Numeric::Float(_) | Numeric::Matrix { .. }) => FROM_EXPONENTIAL,
                (Code::Lane(lane), _) if lane.only_routes_bits() => !0,
                (Code::Scalar(_) | Code::Collective(_), _) => !0,
                _ => 0,
            };
            for &output in &op.outputs {
                labels[output as usize] |= made;
                edges.extend(inputs.clone().map(|input| (input, output as usize, kept)));
            }
        }
        spread(&mut labels, edges);
        labels
    }
}

pub(super) fn annotate(drafts: &mut [Draft], program: &Program, module: &Module) {
    let texts: Vec<Text> = drafts.iter().map(|draft| Text::new(draft, program, module)).collect();
    let mut made = 0;
    for (draft, text) in drafts.iter_mut().zip(&texts) {
        for op in &mut draft.ops {
            op.numeric = text.role(op).unwrap_or(op.numeric);
            made |= text.made_by(op) & Formats::ALL_BITS;
        }
    }
    let elsewhere = if drafts.len() > 1 { made } else { 0 };
    for (draft, text) in drafts.iter_mut().zip(&texts).filter(|_| made != 0) {
        let labels = text.labels(draft, elsewhere);
        for op in &mut draft.ops {
            let opcode = text.instruction(op).map_or("", Instruction::opcode);
            let values = op.inputs.iter().skip(usize::from(op.code.memory().is_some()));
            let label = values.fold(0, |label, &reg| label | labels[reg as usize]);
            match (&op.code, &mut op.numeric) {
                (Code::Store(_), numeric) => *numeric = Numeric::Screened(Formats((label & Formats::ALL_BITS) as u8)),
                (Code::Screen, Numeric::Other) if label & u64::from(Formats::only(Format::F16).0) != 0 => {
                    op.numeric = Numeric::Screened(Formats::only(Format::F16));
                }
                // `1 / (1 + exp(x))` overflows on purpose.
                (_, Numeric::Float(float)) if float.result == Format::F16 => {
                    float.is_sum = matches!(opcode, "add" | "sub") || label & FROM_EXPONENTIAL == 0 && opcode != "ex2";
                }
                _ => {}
            }
        }
    }
}
