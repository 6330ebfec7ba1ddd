//! Fuses a multiplication with the additions that use it, as NVIDIA's assembler does when none has a rounding mode.
//!
//! Measured on ptxas 13.0: a product is fused if all its uses are such additions in its own basic block. Of two
//! products in one sum the first is fused, unless only the second has a single use.

use super::builder::Draft;
use crate::code::{Code, Op};
use crate::lanes::Reg;
use crate::lanes::ops::*;
use rustc_hash::FxHashMap;
use std::sync::Arc;

const LONGEST_COPY_CHAIN: usize = 8;

/// A multiplication, addition or subtraction with no rounding mode.
pub(super) struct Contractible {
    /// Its place among the operations.
    at: usize,
    /// The type with any `.ftz`, in which a product and its sum must agree.
    kind: String,
    /// For a sum: the fused operation, when the product is its first or its second operand.
    fused: Option<[Code; 2]>,
}

impl Contractible {
    pub fn of(mnemonic: &str, at: usize) -> Option<Self> {
        let (opcode, kind) = mnemonic.split_once('.').filter(|(opcode, _)| ["add", "sub", "mul"].contains(opcode))?;
        let [plain, negated_addend, negated_product] = match kind {
            "f32" => [&FMA_F32, &FMS_F32, &FNMA_F32].map(Code::Lane),
            "ftz.f32" => [&FMA_FTZ, &FMS_FTZ, &FNMA_FTZ].map(Code::Lane),
            "f64" => [&FMA_F64, &FMS_F64, &FNMA_F64].map(Code::Lane),
            "f16" | "f16x2" => [&FMA_F16, &FMS_F16, &FNMA_F16].map(Code::Lane),
            "bf16" | "bf16x2" => [&FMA_BF16, &FMS_BF16, &FNMA_BF16].map(Code::Lane),
            "ftz.f16" | "ftz.f16x2" => {
                [fused_halves(kind, None)?, fused_halves(kind, Some(2))?, fused_halves(kind, Some(0))?]
            }
            _ => return None,
        };
        let fused = match opcode {
            "add" => Some([plain.clone(), plain]),
            "sub" => Some([negated_addend, negated_product]),
            _ => None,
        };
        Some(Self { at, kind: kind.into(), fused })
    }
}

fn fused_halves(kind: &str, negated: Option<usize>) -> Option<Code> {
    let scalar = isa::decode(&format!("fma.rn.{kind}"), "", &[])?;
    let run = Box::new(move |inputs: &[u64; 5]| {
        let mut inputs = *inputs;
        negated.inspect(|&operand| inputs[operand] ^= 0x8000_8000);
        (scalar.run)(&inputs)
    });
    Some(Code::Scalar(Arc::new(isa::Scalar { run, ..scalar })))
}

/// Where registers are read and written, and where basic blocks start.
struct Flow {
    reads: Vec<usize>,
    writes: Vec<Vec<usize>>,
    boundaries: Vec<usize>,
}

fn none_within(sorted: &[usize], from: usize, to: usize) -> bool {
    sorted.get(sorted.partition_point(|&at| at < from)).is_none_or(|&at| at >= to)
}

impl Flow {
    fn of(draft: &mut Draft) -> Self {
        let (mut reads, mut writes) = (vec![0; draft.classes.len()], vec![Vec::new(); draft.classes.len()]);
        let mut boundaries = Vec::new();
        for (index, op) in draft.ops.iter_mut().enumerate() {
            op.inputs.iter().for_each(|&reg| reads[reg as usize] += 1);
            op.outputs.iter().for_each(|&reg| writes[reg as usize].push(index));
            boundaries.extend(op.code.targets_mut().iter().map(|target| draft.labels[**target as usize]));
        }
        boundaries.sort_unstable();
        Self { reads, writes, boundaries }
    }

    fn runs_into(&self, from: usize, to: usize) -> bool {
        from < to && none_within(&self.boundaries, from + 1, to + 1)
    }

    /// Makes a sum read a product itself where it read a copy, as a cast leaves one.
    fn skip_copies(&mut self, ops: &mut [Op], (sum, side): (usize, usize), is_product: impl Fn(Reg) -> bool) {
        let (mut copies, mut source, mut user) = (Vec::new(), ops[sum].inputs[side], sum);
        while let [at] = self.writes[source as usize][..]
            && self.runs_into(at, user)
            && copies.len() < LONGEST_COPY_CHAIN
        {
            if is_product(source) {
                ops[sum].inputs[side] = source;
                self.reads[source as usize] += 1;
                // A copy that nothing reads any more gives up its own read.
                for reg in copies.into_iter().chain([source]) {
                    self.reads[reg as usize] -= 1;
                    if self.reads[reg as usize] != 0 {
                        break;
                    }
                }
                return;
            } else if !matches!(ops[at].code, Code::Lane(op) if std::ptr::eq(op, op.result.copy())) {
                return;
            }
            copies.push(std::mem::replace(&mut source, ops[at].inputs[0]));
            user = at;
        }
    }
}

pub(super) fn fuse(draft: &mut Draft) {
    let mut flow = Flow::of(draft);
    let (sums, products): (Vec<_>, Vec<_>) = draft.contractible.iter().partition(|op| op.fused.is_some());
    // By result: the multiplication, and how many of its uses could be fused.
    let mut fusable: FxHashMap<Reg, (&Contractible, usize)> =
        products.iter().map(|&product| (draft.ops[product.at].outputs[0], (product, 0))).collect();
    for operand in sums.iter().flat_map(|sum| [(sum.at, 0), (sum.at, 1)]) {
        flow.skip_copies(&mut draft.ops, operand, |reg| fusable.contains_key(&reg));
    }
    for sum in sums.iter().filter(|sum| draft.ops[sum.at].inputs[0] != draft.ops[sum.at].inputs[1]) {
        for input in &draft.ops[sum.at].inputs {
            if let Some((product, uses)) = fusable.get_mut(input) {
                let is_unchanged = |&factor: &Reg| none_within(&flow.writes[factor as usize], product.at, sum.at);
                let fits = product.kind == sum.kind && flow.runs_into(product.at, sum.at);
                *uses += usize::from(fits && draft.ops[product.at].inputs.iter().all(is_unchanged));
            }
        }
    }
    fusable.retain(|&reg, (_, uses)| *uses == flow.reads[reg as usize] && flow.writes[reg as usize].len() == 1);
    for sum in &sums {
        if let [first, second] = draft.ops[sum.at].inputs[..]
            && let (Some(&(_, first_uses)), Some(&(_, second_uses))) = (fusable.get(&first), fusable.get(&second))
        {
            fusable.remove(if second_uses == 1 && first_uses > 1 { &first } else { &second });
        }
    }
    for sum in sums {
        let chosen = (0..2).find_map(|side| Some((side, fusable.get(&draft.ops[sum.at].inputs[side])?.0)));
        if let (Some((side, product)), Some(forms)) = (chosen, &sum.fused) {
            let (factors, sum) = (draft.ops[product.at].inputs.clone(), &mut draft.ops[sum.at]);
            sum.inputs = [factors[0], factors[1], sum.inputs[1 - side]].into_iter().collect();
            sum.code = forms[side].clone();
        }
    }
}
