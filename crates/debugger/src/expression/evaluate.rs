//! Operations on bits, and running them for some lanes of a paused block.

use emulator::{Anchor, Paused, Unreadable};
use explain::numbers::NumberType;
use explain::words::unflatten;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Problem {
    Unreadable(Unreadable),
    Unset,
    DivisionByZero,
    OutOfRange,
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Problem::Unreadable(Unreadable::Outside) => "out of bounds",
            Problem::Unreadable(Unreadable::Unwritten) => "never written",
            Problem::Unset => "not set yet",
            Problem::DivisionByZero => "division by zero",
            Problem::OutOfRange => "index out of range",
        })
    }
}

pub type Outcome = Result<u64, Problem>;

#[derive(Clone, Copy)]
pub enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    /// As Python has these two.
    FloorDivide,
    Modulo,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    Equal,
    Unequal,
    Less,
    AtMost,
    /// The place that Python's index means on an axis of some length.
    Wrap,
}

#[derive(Clone)]
pub enum Node {
    Constant(u64),
    ThreadIndex(usize),
    BlockIndex(usize),
    /// A PTX variable's address, in the frame that is looked at.
    Address(Anchor),
    Load {
        address: Box<Node>,
        bytes: u32,
        is_variable: bool,
    },
    Convert(Box<Node>, NumberType, NumberType),
    /// Both sides have the type. A comparison gives 0 or 1.
    Binary(Operation, NumberType, Box<[Node; 2]>),
    Function(fn(f64) -> f64, NumberType, Box<Node>),
    /// A lane's problem in the side that it does not choose is none.
    Choice(Box<[Node; 3]>),
}

/// The threads that an expression is evaluated for.
#[derive(Clone, Copy)]
pub struct Lanes<'l, 'a> {
    pub paused: &'l Paused<'l, 'a>,
    pub lanes: &'l [usize],
    /// That of the call whose variables are meant.
    pub depth: u32,
    /// All are about to run the paused operation, so they have one frame.
    pub are_running: bool,
}

pub enum Column {
    Same(Outcome),
    Each(Vec<Outcome>),
}

impl Column {
    #[inline]
    pub fn get(&self, index: usize) -> Outcome {
        match self {
            Column::Same(outcome) => *outcome,
            Column::Each(outcomes) => outcomes[index],
        }
    }

    pub fn is_all_zero(&self) -> bool {
        match self {
            Column::Same(outcome) => *outcome == Ok(0),
            Column::Each(outcomes) => outcomes.iter().all(|own| matches!(own, Ok(0))),
        }
    }

    #[inline]
    fn map(self, change: impl Fn(usize, Outcome) -> Outcome) -> Column {
        match self {
            Column::Same(outcome) => Column::Same(change(0, outcome)),
            Column::Each(mut outcomes) => {
                outcomes.iter_mut().enumerate().for_each(|(index, own)| *own = change(index, *own));
                Column::Each(outcomes)
            }
        }
    }

    /// With an entry for each lane, unless `other` has only one too.
    fn widened_to(self, other: &Column) -> Column {
        match (self, other) {
            (Column::Same(outcome), Column::Each(each)) => Column::Each(vec![outcome; each.len()]),
            (own, _) => own,
        }
    }
}

impl Node {
    pub fn binary(operation: Operation, number: NumberType, left: Node, right: Node) -> Node {
        Node::Binary(operation, number, [left, right].into())
    }

    /// An address, some bytes further.
    pub fn plus(self, bytes: Node) -> Node {
        Node::binary(Operation::Add, NumberType::LONG, self, bytes)
    }

    /// For the first lane.
    pub fn value(&self, lanes: &Lanes) -> Result<u64, String> {
        self.evaluate(lanes).get(0).map_err(|problem| problem.to_string())
    }

    pub fn evaluate(&self, lanes: &Lanes) -> Column {
        let (paused, launch) = (lanes.paused, lanes.paused.launch());
        match self {
            Node::Constant(bits) => Column::Same(Ok(*bits)),
            Node::Address(anchor) => Column::Same(Ok(anchor.address(lanes.depth))),
            Node::BlockIndex(axis) => Column::Same(Ok(unflatten(paused.block(), launch.grid)[*axis].into())),
            Node::ThreadIndex(axis) => {
                let (step, extent) = (launch.block[..*axis].iter().product::<u32>(), launch.block[*axis]);
                Column::Each(lanes.lanes.iter().map(|&lane| Ok((lane as u32 / step % extent).into())).collect())
            }
            Node::Load { address, bytes, is_variable } => {
                let named = |read: Result<u64, Unreadable>| match read {
                    Err(Unreadable::Unwritten) if *is_variable => Err(Problem::Unset),
                    read => read.map_err(Problem::Unreadable),
                };
                Column::Each(match address.evaluate(lanes) {
                    Column::Same(Ok(address)) if lanes.are_running => {
                        match paused.read_all(lanes.lanes, address, *bytes) {
                            Some(all) => all.into_iter().map(Ok).collect(),
                            None => lanes.lanes.iter().map(|&lane| named(paused.read(lane, address, *bytes))).collect(),
                        }
                    }
                    addresses => {
                        let read = |(index, &lane)| named(paused.read(lane, addresses.get(index)?, *bytes));
                        lanes.lanes.iter().enumerate().map(read).collect()
                    }
                })
            }
            Node::Convert(inner, from, to) => inner.evaluate(lanes).map(|_, own| Ok(convert(own?, *from, *to))),
            Node::Function(function, number, inner) => {
                inner.evaluate(lanes).map(|_, own| Ok(number.nearest(function(number.real(own?)))))
            }
            Node::Binary(operation, number, sides) => {
                let right = sides[1].evaluate(lanes);
                let left = sides[0].evaluate(lanes).widened_to(&right);
                match (operation, &right) {
                    // Most conditions pick a thread by an index, and are tested in millions of others first.
                    (Operation::Equal, &Column::Same(Ok(wanted))) if !number.is_float() => {
                        let mask = number.cut(u64::MAX);
                        left.map(|_, left| left.map(|bits| ((bits ^ wanted) & mask == 0).into()))
                    }
                    _ => left.map(|index, left| operation.apply(*number, left?, right.get(index)?)),
                }
            }
            Node::Choice(parts) => {
                let condition = parts[0].evaluate(lanes);
                let all = || (0..lanes.lanes.len()).map(|index| condition.get(index));
                if condition.is_all_zero() {
                    return parts[2].evaluate(lanes);
                }
                let [chosen, other] = [1, 2].map(|side| parts[side].evaluate(lanes));
                Column::Each(
                    all()
                        .enumerate()
                        .map(|(index, own)| if own? != 0 { chosen.get(index) } else { other.get(index) })
                        .collect(),
                )
            }
        }
    }
}

#[inline]
fn convert(bits: u64, from: NumberType, to: NumberType) -> u64 {
    match (from.is_float(), to) {
        (true, NumberType::Bool) => (from.real(bits) != 0.).into(),
        (false, NumberType::Bool) => (from.cut(bits) != 0).into(),
        (false, to) if !to.is_float() => to.cut(from.whole(bits) as u64),
        _ => to.nearest(from.real(bits)),
    }
}

impl Operation {
    #[inline]
    fn apply(self, number: NumberType, left: u64, right: u64) -> Outcome {
        use Operation::*;
        if number.is_float() {
            let (left, right) = (number.real(left), number.real(right));
            return Ok(match self {
                Equal => (left == right).into(),
                Unequal => (left != right).into(),
                Less => (left < right).into(),
                AtMost => (left <= right).into(),
                Add => number.nearest(left + right),
                Subtract => number.nearest(left - right),
                Multiply => number.nearest(left * right),
                FloorDivide => number.nearest((left / right).floor()),
                Remainder => number.nearest(left % right),
                Modulo => number.nearest(left - (left / right).floor() * right),
                // The operators on bits are refused for these types.
                _ => number.nearest(left / right),
            });
        }
        let (left, right) = (number.whole(left), number.whole(right));
        let floor = || left / right - i128::from(left % right != 0 && (left < 0) != (right < 0));
        let result = match self {
            Divide | Remainder | FloorDivide | Modulo if right == 0 => return Err(Problem::DivisionByZero),
            Wrap if !(-right..right).contains(&left) => return Err(Problem::OutOfRange),
            Wrap => left.rem_euclid(right),
            Add => left + right,
            Subtract => left - right,
            Multiply => left.wrapping_mul(right),
            Divide => left / right,
            Remainder => left % right,
            FloorDivide => floor(),
            Modulo => left - floor() * right,
            And => left & right,
            Or => left | right,
            Xor => left ^ right,
            ShiftLeft => left << right.clamp(0, 64),
            ShiftRight => left >> right.clamp(0, 64),
            Equal => (left == right).into(),
            Unequal => (left != right).into(),
            Less => (left < right).into(),
            AtMost => (left <= right).into(),
        };
        Ok(number.cut(result as u64))
    }
}
