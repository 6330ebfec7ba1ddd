//! Places in device code, in terms of the user's source.

use crate::host::is_user_file;
use crate::source::{Expr, FunctionText, Sources, Span};
use emulator::{Kernel, SiteId};
use report::Location;

#[derive(Clone)]
pub struct SourcePlace {
    pub location: Location,
    pub statement: Option<Span>,
}

/// The user's lines of a site, inlined ones too, innermost first. nvcc marks only where a new line begins, so each
/// statement is the first of its line to run, and the site may be in a later one.
pub fn lines(kernel: &Kernel, site: SiteId, sources: &mut Sources) -> Vec<SourcePlace> {
    let site = kernel.site(site);
    let locations = &site.function.locations;
    // Line 0 marks code that the compiler merged; the nearest line before it is the best there is.
    let in_force = site.instruction.location.and_then(|last| locations.get(..=last as usize));
    let own = in_force.and_then(|earlier| earlier.iter().rev().find(|loc| loc.line > 0));
    let places = std::iter::successors(own, |loc| locations.get(loc.inlined_at? as usize)).filter_map(|loc| {
        let path = site.unit.files.get(&loc.file).filter(|path| loc.line > 0 && is_shown(path))?;
        let statement = sources.file(path).and_then(|file| Span::statement_at(&file, loc.line, loc.column));
        Some(SourcePlace { location: Location::line(path, loc.line), statement })
    });
    places.collect()
}

/// The user's frames of a stack, innermost first, each with the likeliest statement of its line.
pub fn places(kernel: &Kernel, stack: &[SiteId], sources: &mut Sources) -> Vec<SourcePlace> {
    let mut places: Vec<SourcePlace> = stack.iter().flat_map(|&site| lines(kernel, site, sources)).collect();
    let opcode = stack.first().map(|&site| kernel.site(site).instruction.opcode()).unwrap_or_default();
    let mut callee: Option<FunctionText> = None;
    for place in &mut places {
        let mates = place.statement.as_ref().map(Span::line_mates).unwrap_or_default();
        let fits = |statement: &Span| match &callee {
            Some(callee) => callee.call_in(statement).is_some(),
            None => can_compile_to(statement, opcode),
        };
        place.statement = mates.into_iter().rev().max_by_key(|statement| (fits(statement), !statement.is_control()));
        callee = place.statement.as_ref().and_then(Span::function);
        if let Some(statement) = place.statement.as_ref().filter(|statement| statement.line() == place.location.line) {
            place.location = statement.location();
        }
    }
    places
}

/// A kernel of an installed Python package may be the user's own. A framework's is shown at the line that called it.
fn is_shown(path: &str) -> bool {
    const FRAMEWORKS: [&str; 7] = ["cuda", "cupy", "cupyx", "numba", "numba_cuda", "nvidia", "torch"];
    match path.rsplit_once("-packages/").and_then(|(_, inside)| inside.split(['/', '.']).next()) {
        Some(package) => !FRAMEWORKS.contains(&package) && !emulator::is_toolkit_header(path),
        None => is_user_file(path),
    }
}

fn can_compile_to(statement: &Span, opcode: &str) -> bool {
    let signs: &[&str] = match isa::Opcode::named(opcode).unit {
        _ if opcode == "trap" => &["trap"],
        _ if matches!(opcode, "bra" | "setp") => return statement.is_control(),
        isa::Unit::Barrier | isa::Unit::Collective => &["sync", "shfl"],
        isa::Unit::Atomic => &["atomic", "fetch_", "exchange"],
        isa::Unit::Call => &["assert", "malloc", "free", "new", "delete"],
        isa::Unit::Store => {
            return statement.subexpressions().iter().filter_map(Expr::assignment).any(|(to, _)| to.name().is_none());
        }
        _ => &["[", "->", "atomic"],
    };
    statement.words().any(|word| signs.iter().any(|sign| word.contains(sign)))
}

/// The source of a PTX function.
pub fn function_text(unit: &ptx::Module, function: &ptx::Function, sources: &mut Sources) -> Option<FunctionText> {
    let loc = function.locations.iter().find(|loc| loc.line > 0 && loc.inlined_at.is_none())?;
    let path = unit.files.get(&loc.file).filter(|path| is_shown(path))?;
    Span::function_on(&sources.file(path)?, loc.line)
}

/// The source of the function that has this PTX name.
pub fn function_named(kernel: &Kernel, name: &str, sources: &mut Sources) -> Option<FunctionText> {
    kernel.module().units().iter().find_map(|unit| {
        function_text(
            unit,
            unit.functions.iter().find(|function| function.name == name && function.body.is_some())?,
            sources,
        )
    })
}
