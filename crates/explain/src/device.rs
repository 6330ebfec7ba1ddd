//! Places in device code, in terms of the user's source.

use crate::draft::SourceCache;
use crate::host::is_user_file;
use crate::source::{Expr, FunctionText, Sources, Span};
use emulator::{Kernel, Site, SiteId};
use report::Location;

#[derive(Clone)]
pub struct SourcePlace {
    pub location: Location,
    pub statement: Option<Span>,
}

fn own_location<'a>(site: &Site<'a>) -> Option<&'a ptx::Loc> {
    // Line 0 marks code that the compiler merged; the nearest line before it is the best there is.
    site.function.locations.get(..=site.instruction.location? as usize)?.iter().rev().find(|loc| loc.line > 0)
}

/// Whether an instruction is of the user's own code, and not of a library's that is inlined there.
pub fn is_users(site: &Site) -> bool {
    own_location(site).and_then(|loc| site.unit.files.get(&loc.file)).is_some_and(|path| is_shown(path))
}

/// The user's lines of a site, inlined ones too, innermost first. nvcc marks only where a new line begins, so each
/// statement is the first of its line to run, and the site may be in a later one.
pub fn lines(kernel: &Kernel, site: SiteId, cache: &SourceCache) -> Vec<SourcePlace> {
    let site = kernel.site(site);
    let marked =
        std::iter::successors(own_location(&site), |loc| site.function.locations.get(loc.inlined_at? as usize));
    let mut lines: Vec<[u32; 3]> = marked.map(|loc| [loc.file, loc.line, loc.column]).collect();
    // Unoptimized code has its inlined calls in the DWARF alone.
    if lines.len() == 1 {
        let debug = cache.debug_info(kernel, site.unit);
        let calls = debug.function(&site.function.name).into_iter().flat_map(|own| own.inlined.iter().rev());
        lines.extend(
            calls.filter(|call| call.statements.contains(&site.statement)).map(|call| [call.file, call.line, 0]),
        );
    }
    let places = lines.into_iter().filter_map(|[file, line, column]| {
        let path = site.unit.files.get(&file).filter(|path| line > 0 && is_shown(path))?;
        let statement = cache.sources.borrow_mut().file(path).and_then(|file| Span::statement_at(&file, line, column));
        Some(SourcePlace { location: Location::line(path, line), statement })
    });
    places.collect()
}

/// The user's frames of a stack, innermost first, each with the likeliest statement of its line.
pub fn places(kernel: &Kernel, stack: &[SiteId], cache: &SourceCache) -> Vec<SourcePlace> {
    let mut places: Vec<SourcePlace> = stack.iter().flat_map(|&site| lines(kernel, site, cache)).collect();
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
pub fn is_shown(path: &str) -> bool {
    const FRAMEWORKS: [&str; 8] = ["cuda", "cupy", "cupyx", "numba", "numba_cuda", "nvidia", "torch", "triton"];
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
