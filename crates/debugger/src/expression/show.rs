//! Writes values as gdb does.

use super::evaluate::Problem;
use super::operand::members;
use super::{Lanes, Node, Operand, Type};
use emulator::Unreadable;
use explain::numbers::NumberType;

/// No more numbers of one value are shown.
const MOST_NUMBERS: usize = 200;
/// So many elements in a row that cannot be read are shown as one.
const LEAST_REPEATS: usize = 4;

fn number(ty: &Type, number: NumberType, bits: u64, format: Option<char>) -> Result<String, String> {
    let (bits, whole) =
        (number.cut(bits), || if number.is_float() { number.real(bits) as i128 } else { number.whole(bits) });
    let character = || match bits as u8 {
        byte @ b' '..=b'~' => format!("{} '{}'", whole(), byte as char),
        byte => format!("{} '\\{byte:03o}'", whole()),
    };
    let declared = if let Type::Number(_, declared) = ty { declared.as_ref() } else { None };
    let enumerator = declared.and_then(|(debug, id)| debug.enumerator(*id, whole() as i64));
    Ok(match (format, declared) {
        (Some('x'), _) => format!("{bits:#x}"),
        (Some('t'), _) => format!("{bits:b}"),
        (Some('o'), _) => format!("0{bits:o}"),
        (Some('u'), _) if !number.is_float() => bits.to_string(),
        (Some('d' | 'u'), _) => whole().to_string(),
        (Some('c'), _) => character(),
        (Some(other), _) => return Err(format!("there is no format `{other}`; there are x, t, o, d, u and c")),
        (None, Some((debug, id))) if debug.name(*id).is_some_and(|name| name.ends_with("char")) => character(),
        _ => enumerator.map_or_else(|| number.show(bits).trim_end_matches(".0").into(), String::from),
    })
}

impl Operand {
    pub fn has_parts(&self) -> bool {
        match self.ty() {
            Some(Type::Pointer(pointee)) => !matches!(**pointee, Type::Void),
            Some(ty) => ty.number().is_none(),
            None => true,
        }
    }

    /// Its members or first elements, by name. Those of a pointer go to the end of the object that it points into.
    pub fn parts(&self, lanes: &Lanes) -> Result<Vec<(String, Operand)>, String> {
        let to_end = |element: &Type| {
            let (target, offset) = lanes.paused.target(lanes.lanes[0], self.scalar().ok()?.1.value(lanes).ok()?)?;
            // Where a thread's own array ends is not known from a pointer.
            let is_local = matches!(target, emulator::Target::Local { .. });
            Some(if is_local { 1 } else { target.bytes().checked_sub(offset as u64)?.checked_div(element.size()?)? })
        };
        let length = match (self, self.ty()) {
            (Operand::Parts(parts), _) => return Ok(parts.clone()),
            (Operand::View { axes, .. }, _) => axes.first().map_or(Ok(0), |[length, _]| length.value(lanes))?,
            (_, Some(Type::Record(record))) => {
                return members(record).into_iter().map(|(name, ..)| Ok((name.clone(), self.member(&name)?))).collect();
            }
            (_, Some(Type::Pointer(element) | Type::Array(element, 0))) => to_end(element).unwrap_or(0),
            (_, Some(Type::Array(_, length))) => *length,
            _ => 0,
        };
        let element = |index| Ok((format!("[{index}]"), self.element(Node::Constant(index))?));
        (0..length.min(MOST_NUMBERS as u64 + 1)).map(element).collect()
    }

    /// For the first lane.
    pub fn show(&self, lanes: &Lanes, format: Option<char>) -> Result<String, String> {
        self.show_within(lanes, format, &mut MOST_NUMBERS.clone())
    }

    fn show_within(&self, lanes: &Lanes, format: Option<char>, room: &mut usize) -> Result<String, String> {
        *room =
            room.saturating_sub(usize::from(!self.has_parts() || self.ty().is_some_and(|ty| ty.number().is_some())));
        if let Some((ty, kind)) = self.ty().and_then(|ty| Some((ty, ty.number()?))) {
            return match self.scalar()?.1.evaluate(lanes).get(0) {
                Ok(bits) => number(ty, kind, bits, format),
                Err(problem @ (Problem::Unset | Problem::Unreadable(Unreadable::Unwritten))) => {
                    Ok(format!("<{problem}>"))
                }
                Err(problem) => Err(problem.to_string()),
            };
        } else if let Some(Type::Void) = self.ty() {
            return Err("its type is not known".into());
        }
        let mut texts = Vec::new();
        for (name, part) in self.parts(lanes)? {
            if *room == 0 {
                texts.push("...".into());
                break;
            }
            let shown = part.show_within(lanes, format, room).unwrap_or_else(|problem| format!("<{problem}>"));
            texts.push(if name.starts_with('[') { shown } else { format!("{name} = {shown}") });
        }
        let run = |same: &[String]| match same.len() {
            count if count >= LEAST_REPEATS && same[0].starts_with('<') => {
                format!("{} <repeats {count} times>", same[0])
            }
            _ => same.join(", "),
        };
        Ok(format!("{{{}}}", texts.chunk_by(|one, other| one == other).map(run).collect::<Vec<_>>().join(", ")))
    }
}
