//! Random runs of operations, with registers in every kind of home, against their scalar functions.

use super::{Candidate, Region, Runner, Setting};
use crate::code::{Code, Function, Op, ZERO};
use crate::lanes::tests::number;
use crate::lanes::{Affine, Class, Reg, Registers, ops};
use crate::{Geometry, LaneSet, SiteId};
use analysis::BitSet;
use fastrand::Rng;
use std::rc::Rc;

/// More than the processor has, so that some live in words.
const VARIABLES: usize = 48;
const REGISTERS: usize = VARIABLES + 24;

fn op(code: Code, regs: [Reg; 4], outputs: usize, inputs: usize) -> Op {
    Op { regs, ..Op::new(code, &regs[..outputs], &regs[1..=inputs], SiteId(0)) }
}

/// Applies the operations that it makes up to `values`.
fn random_body(rng: &mut Rng, classes: &[Class], values: &mut [u64]) -> Vec<Op> {
    let (mut body, spread) = (Vec::new(), rng.usize(2..=VARIABLES / 3));
    for _ in 0..60 {
        let lane = rng.choice(ops::ALL).unwrap();
        let mut pick = |class: Class, may_be_constant: bool| {
            let is_constant = may_be_constant && rng.u8(..3) == 0;
            let third = if is_constant { rng.usize(VARIABLES / 3..REGISTERS / 3) } else { rng.usize(1..spread) };
            (third * 3 + classes.iter().position(|&known| known == class).unwrap()) as Reg
        };
        let [a, b, c] = lane.sources.map(|class| class.map_or(ZERO, |class| pick(class, true)));
        let result = pick(lane.result, false);
        let value = (lane.scalar)(values[a as usize], values[b as usize], values[c as usize]);
        // Which NaN a double operation gives is up to the processor.
        if !lane.name.ends_with("F64") || !f64::from_bits(value).is_nan() {
            values[result as usize] = value;
            body.push(op(Code::Lane(lane), [result, a, b, c], 1, lane.sources.iter().flatten().count()));
        }
    }
    body
}

#[test]
fn native_results_equal_the_scalar_ones() {
    let (rng, geometry) = (&mut Rng::with_seed(1), Rc::new(Geometry::new([64, 1, 1])));
    let classes: Vec<_> = [Class::Narrow, Class::Wide, Class::Predicate].into_iter().cycle().take(REGISTERS).collect();
    for trial in 0..if geometry.has_avx2() { 3000 } else { 0 } {
        let start = |(reg, class): (usize, &Class)| match class {
            _ if reg == ZERO as usize => 0,
            Class::Predicate => rng.u64(..2),
            Class::Narrow => u64::from(number(rng) as u32),
            Class::Wide => number(rng),
        };
        let mut values: Vec<u64> = classes.iter().enumerate().map(start).collect();
        let mut registers = Registers::new(&classes, geometry.clone());
        values.iter().zip(0..).for_each(|(&value, reg)| registers.reset(reg, Affine::uniform(value)));
        let constants = (0..).zip(values.iter().copied()).skip(VARIABLES).collect();
        let mut ops = random_body(rng, &classes, &mut values);
        let (body, mut live) = (0..ops.len(), BitSet::new(VARIABLES));
        ops.push(op(Code::Exit, [ZERO; 4], 0, 0));
        (1..VARIABLES).for_each(|reg| live.insert(reg));
        let function = Function {
            source: 0,
            ops,
            classes: classes.clone(),
            constants,
            lasting: VARIABLES as Reg,
            live: vec![live.clone()],
            steering: live,
            loops: Vec::new(),
            params: Vec::new(),
            declared_bytes: 0,
            frame_bytes: 0,
        };
        let region = Region { span: body.clone(), loops: vec![body] };
        let (candidate, lane) = (Candidate::of(&function, &region, &|_| 0).unwrap(), rng.usize(..64));
        let mut runner =
            Runner::new((&function, &candidate), &geometry, Setting { granule: 2, uninit: true, logs: false }).unwrap();
        assert!(matches!(
            runner.run((&registers, &LaneSet::single(lane)), (std::iter::empty(), None), &mut |_, _| {}, 1),
            Ok(0)
        ));
        assert_eq!(runner.commit(&mut registers).count(), 1);
        let found: Vec<_> = (0..REGISTERS as Reg).map(|reg| registers.get(reg, lane)).collect();
        assert_eq!(found, values, "trial {trial}");
    }
}
