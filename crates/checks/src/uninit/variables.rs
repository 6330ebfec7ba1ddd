//! A variable that is read before anything has set it. Only the `-G` build shows that.

use super::consequence;
use emulator::{Site, SiteId, Usage};
use explain::draft::Draft;
use explain::scene::Scene;
use explain::source::{Declaration, Scope, Span, only};
use ptx::{Instruction, Operand, Statement};
use report::Role;

fn registers(operands: &[Operand]) -> impl Iterator<Item = &str> {
    operands.iter().filter_map(|operand| match operand {
        Operand::Name(name) | Operand::Not(name) | Operand::Address { base: Some(name), .. } => Some(name.as_str()),
        _ => None,
    })
}

fn sources(instruction: &Instruction) -> impl Iterator<Item = &str> {
    let has_result = !matches!(instruction.opcode(), "st" | "red" | "bra");
    let guard = instruction.guard.iter().map(|guard| guard.predicate.as_str());
    registers(instruction.operands.get(usize::from(has_result)..).unwrap_or_default()).chain(guard)
}

/// The registers that copies take the unset value to, and the first statement that does more with one of them.
fn follow<'a>(site: &Site<'a>) -> (Vec<&'a str>, usize) {
    let body = site.function.body.iter().flatten().enumerate();
    let all = || {
        body.clone().filter_map(|(at, own)| if let Statement::Instruction(own) = own { Some((at, own)) } else { None })
    };
    let mut held: Vec<&str> = Vec::new();
    for (at, instruction) in all().skip_while(|(at, _)| *at < site.statement) {
        if at > site.statement && !sources(instruction).any(|source| held.contains(&source)) {
            continue;
        } else if instruction.opcode() != "mov" {
            return (held, at);
        }
        held.extend(registers(&instruction.operands));
    }
    (held, site.statement)
}

fn is_bare(declaration: &Declaration) -> bool {
    let is_stored_elsewhere = ["__shared__", "static", "extern"].iter().any(|word| declaration.specifiers().has(word));
    declaration.scope() == Scope::Local
        && declaration.initializer().is_none()
        && declaration.dimensions().is_empty()
        && !is_stored_elsewhere
}

/// Leaves the draft without a headline if no variable of the user's is behind it.
pub fn explain(scene: &Scene, used_at: &[SiteId], usage: Usage, draft: &mut Draft) -> Option<()> {
    let kernel = &scene.launch.kernel;
    let site = kernel.site(scene.fault.stack[0]);
    let (held, statement) = follow(&site);
    let code = scene.place(&[kernel.site_of(&site.function.name, statement)?])?.statement?;
    let debug = scene.locator.cache.debug_info(kernel, site.unit);
    let function = debug.function(&site.function.name)?;
    let named: Vec<&str> = held.iter().flat_map(|own| function.in_register(own)).map(|own| own.name.as_str()).collect();

    let exprs: Vec<_> = code.line_mates().iter().flat_map(Span::subexpressions).collect();
    let reads = exprs
        .iter()
        .filter(|own| own.span.word_after() != "=")
        .filter_map(|own| Some((own.name().and(own.declaration())?, own)));
    // A variable that is never set has no register of its own.
    let is_it = |own: &Declaration| {
        named.contains(&own.name().first()) || named.is_empty() && own.assignments().is_empty() && !own.escapes()
    };
    let mut reads: Vec<_> = reads.filter(|(own, _)| is_bare(own) && is_it(own)).collect();
    reads.dedup_by(|one, other| one.0 == other.0);
    let elsewhere = || {
        only(
            named
                .iter()
                .filter_map(|name| code.lookup(name).or_else(|| scene.statement()?.lookup(name)))
                .filter(is_bare)
                .take(1),
        )
    };
    let (variable, place) = match reads.into_iter().next() {
        Some((variable, read)) => (variable, read.span.clone()),
        None => (elsewhere()?, code.clone()),
    };

    let (name, consequence) = (variable.name(), consequence(usage));
    draft.headline(format!("`{}` reads `{name}` before it is set, and the value {consequence}", scene.name));
    draft.primary(&place, format!("read {}", scene.in_thread()));
    let used = scene.place(used_at).filter(|used| used.location.line != place.line());
    draft.relate(Role::Used, &used, format!("the value {consequence} here"));
    draft.note(scene.pattern("use it unset"));
    draft.cause(&variable.span(), "a variable starts with an arbitrary value");
    let assignments = variable.assignments();
    let plain = assignments
        .iter()
        .find(|own| own.operator.is_none() && !own.value.as_ref().is_some_and(|value| value.span.has(name.first())));
    match (plain, assignments.first().and_then(|own| own.operator)) {
        (Some(assignment), _) => {
            draft.cause(&assignment.span, "this thread had not come here");
            draft.help(format!("give `{name}` a value in its declaration, for the threads that skip the assignment"));
        }
        (None, Some(operator @ ("+" | "-" | "|" | "^" | "*"))) => {
            let start = u8::from(operator == "*");
            draft.help(format!("start it in its declaration: `{name} = {start}`"));
            draft.fix("give it a value to start with", [name.followed_by(format!(" = {start}"))]);
        }
        _ => draft.help(format!("give `{name}` a value in its declaration")),
    }
    draft.settle();
    Some(())
}
