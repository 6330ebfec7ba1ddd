//! Reads an index from the source as a sum of multiples of the thread's positions in the launch.

use explain::scene::Scene;
use explain::source::{Expr, Node, Span, apply};
use explain::words::AXES;

/// Definitions are followed this far.
const DEEPEST: usize = 24;

/// A number that the launch's shape decides, with code for it.
#[derive(Clone)]
pub struct Count {
    pub value: i128,
    pub code: String,
}

impl Count {
    pub fn of(value: i128) -> Count {
        Count { value, code: value.to_string() }
    }

    pub fn times(self, other: Count) -> Count {
        Count { value: self.value.saturating_mul(other.value), code: format!("{} * {}", self.code, other.code) }
    }
}

/// A built-in value such as `threadIdx.x`, as its name and axis.
pub type BuiltIn<'a> = (&'a str, usize);

/// An addend that differs between threads, such as `threadIdx.x` or a lane's number.
pub struct Position {
    pub weight: i128,
    /// How many values it takes.
    count: Count,
    pub made_from: Vec<BuiltIn<'static>>,
    pub keeps_low_bits: Option<bool>,
}

pub fn built_in(expr: &Expr) -> Option<BuiltIn<'_>> {
    let Node::Member(owner, axis) = &expr.node else { return None };
    let (Node::Name(name) | Node::Member(_, name)) = &owner.node else { return None };
    Some((name, AXES.iter().position(|own| own == axis)?))
}

/// Numba's `cuda.grid`, which gives the position in the whole grid.
fn is_grid_call(expr: &Expr) -> bool {
    expr.span.is_python() && matches!(expr.call(), Some(("grid", _)))
}

/// Whether it keeps the low bits of its operand, as a lane's number does, or the high ones, as a warp's does.
pub fn keeps_low_bits(expr: &Expr) -> Option<bool> {
    match expr.operator()? {
        "%" | "&" => Some(true),
        "/" | "//" | ">>" => Some(false),
        _ => None,
    }
}

/// How many values the first few take together, as long as those leave no gaps.
pub fn side_by_side(positions: &[Position]) -> Option<Count> {
    let (first, others) = positions.split_first()?;
    let mut total = first.count.clone();
    for next in others {
        if Some(next.weight) != first.weight.checked_mul(total.value) {
            break;
        }
        total = total.times(next.count.clone());
    }
    Some(total)
}

pub struct Reader<'a>(pub &'a Scene<'a>);

impl Reader<'_> {
    /// If it is the same in all threads.
    pub fn value(&self, expr: &Expr) -> Option<i128> {
        self.value_at(expr, 0)
    }

    fn value_at(&self, expr: &Expr, depth: usize) -> Option<i128> {
        let (launch, arguments) = (self.0.launch, &self.0.arguments);
        let argument = || {
            arguments.position_of(&expr.declaration().filter(|own| own.assignments().is_empty())?)?;
            arguments.integers().into_iter().find(|own| own.name() == expr.name())?.value
        };
        match (&expr.node, built_in(expr)) {
            _ if depth > DEEPEST => None,
            (_, Some(("blockDim", axis))) => Some(launch.block[axis].into()),
            (_, Some(("gridDim", axis))) => Some(launch.grid[axis].into()),
            (Node::Cast(_, inner), _) => self.value_at(inner, depth + 1),
            (Node::Binary(operator, left, right), _) => {
                apply(operator, self.value_at(left, depth + 1)?, self.value_at(right, depth + 1)?)
            }
            _ => expr.constant().or_else(argument).or_else(|| self.value_at(&expr.definition()?, depth + 3)),
        }
    }

    /// Those in a sum, the one that moves it least first.
    pub fn positions(&self, sum: &Expr) -> Vec<Position> {
        self.positions_at(sum, 0)
    }

    fn positions_at(&self, sum: &Expr, depth: usize) -> Vec<Position> {
        let inner = |expr: &Expr| self.positions_at(expr, depth + 1);
        let scaled = |expr: &Expr, by: &Expr| {
            let by = self.value(by).filter(|&value| value > 0)?;
            let scale = |own: Position| Position { weight: own.weight.saturating_mul(by), ..own };
            Some(inner(expr).into_iter().map(scale).collect())
        };
        let mut found: Vec<Position> = match &sum.node {
            _ if depth > DEEPEST => Vec::new(),
            Node::Cast(_, expr) => inner(expr),
            Node::Binary("+", left, right) => inner(left).into_iter().chain(inner(right)).collect(),
            Node::Binary("*", left, right) => scaled(left, right).or_else(|| scaled(right, left)).unwrap_or_default(),
            Node::Binary(_, left, right) => self.part(sum, inner(left), right).into_iter().collect(),
            Node::Name(_) => sum.definition().map(|own| self.positions_at(&own, depth + 3)).unwrap_or_default(),
            _ => self.whole(sum).into_iter().collect(),
        };
        found.sort_by_key(|own| (own.weight, own.count.value));
        found
    }

    fn whole(&self, expr: &Expr) -> Option<Position> {
        let (launch, module) = (self.0.launch, if expr.span.is_python() { "cuda." } else { "" });
        let shape = |name: &str, extents: [u32; 3], axis: usize| Count {
            value: extents[axis].into(),
            code: format!("{module}{name}.{}", AXES[axis]),
        };
        let (count, made_from) = match built_in(expr) {
            Some(("threadIdx", axis)) => (shape("blockDim", launch.block, axis), vec![("threadIdx", axis)]),
            Some(("blockIdx", axis)) => (shape("gridDim", launch.grid, axis), vec![("blockIdx", axis)]),
            _ if is_grid_call(expr) && expr.arguments().first()?.constant() == Some(1) => {
                let value = i128::from(launch.block[0]) * i128::from(launch.grid[0]);
                (Count { value, code: "cuda.gridsize(1)".into() }, vec![("threadIdx", 0), ("blockIdx", 0)])
            }
            _ => return None,
        };
        Some(Position { weight: 1, count, made_from, keeps_low_bits: None })
    }

    /// `expr` divides the sum of `positions` by `by`, or takes a remainder.
    fn part(&self, expr: &Expr, positions: Vec<Position>, by: &Expr) -> Option<Position> {
        let whole = side_by_side(&positions).filter(|_| positions[0].weight == 1)?;
        let (value, operator) = (self.value(by).filter(|&value| value > 0)?, expr.operator()?);
        let divisor = match operator {
            "&" => Count::of(Some(value + 1).filter(|own| own.count_ones() == 1)?),
            ">>" => Count::of(apply("<<", 1, value)?),
            _ if by.name().is_some() => Count { value, code: by.span.text() },
            _ => Count::of(value),
        };
        let count = if keeps_low_bits(expr)? {
            divisor
        } else {
            let operator = if expr.span.is_python() { "//" } else { "/" };
            Count { value: whole.value / divisor.value, code: format!("{} {operator} {}", whole.code, divisor.code) }
        };
        let made_from = positions.into_iter().flat_map(|own| own.made_from).collect();
        Some(Position { weight: 1, count, made_from, keeps_low_bits: keeps_low_bits(expr) })
    }
}

impl Position {
    pub fn along(name: &'static str, axis: usize, extent: u32) -> Position {
        Position { weight: 1, count: Count::of(extent.into()), made_from: vec![(name, axis)], keeps_low_bits: None }
    }
}

/// What Python's `for` takes the values of `name` from, if this is its place in the loop's head.
pub fn range_at(name: &Span) -> Option<Expr> {
    let head = name.statement().filter(|_| name.is_python() && name.word_before() == "for")?;
    let (from, last) = (head.find("in").into_iter().next()?, head.last_token());
    Some(from.until(&last).through(&last).expr())
}
