//! Device variables that a kernel's parameter hides, or that host code passes by value.

use emulator::Kernel;
use explain::device::{self};
use explain::draft::{Draft, Locator};
use explain::source::{Declaration, Expr, Span};
use explain::words::{self};
use model::HostCall;
use report::{Kind, Role};

fn quoted<'a>(names: impl Iterator<Item = &'a Declaration>) -> String {
    words::list(&names.map(|variable| format!("`{}`", variable.name())).collect::<Vec<_>>())
}

/// A variable whose value the host has no copy of.
fn device_variable(variable: Option<Declaration>) -> Option<Declaration> {
    let is_constant =
        |variable: &Declaration| variable.specifiers().has("const") || variable.specifiers().has("constexpr");
    variable.filter(|variable| variable.is_device_variable() && !(is_constant(variable) && variable.stars() == 0))
}

fn through(declarations: &[(Declaration, Declaration)]) -> Option<Span> {
    Some(declarations.first()?.0.span().through(&declarations.last()?.0.span()))
}

pub fn shadowed_symbols(locator: Locator, kernel: &Kernel, call: &HostCall) -> Option<Draft> {
    let is_device_variable =
        |variable: &ptx::Variable| matches!(variable.space, ptx::Space::Global | ptx::Space::Const);
    kernel.module().units().iter().flat_map(|unit| &unit.variables).any(is_device_variable).then_some(())?;
    let function = device::function_named(kernel, kernel.name(), &mut locator.cache.sources.borrow_mut())
        .filter(|own| own.is_kernel())?;
    let frames = locator.frames(call);
    let arguments = frames.launch(kernel.name()).map(|text| text.arguments).unwrap_or_default();
    // An array that is passed by name gives a host pointer, which is reported when the kernel follows it.
    let by_value = |argument: &Expr| {
        argument.name().and_then(|_| device_variable(argument.declaration())).filter(|own| own.dimensions().is_empty())
    };
    let passed: Vec<(&Expr, Declaration)> =
        arguments.iter().filter_map(|argument| Some((argument, by_value(argument)?))).collect();
    // A pointer parameter may well be given the variable's own address.
    let hides =
        |parameter: Declaration| Some((device_variable(parameter.name().global(parameter.name().first()))?, parameter));
    let hiding = function
        .parameters()
        .into_iter()
        .filter_map(hides)
        .filter(|(variable, parameter)| parameter.rank() == variable.stars() && variable.dimensions().is_empty());
    let hidden: Vec<(Declaration, Declaration)> = hiding.map(|(variable, parameter)| (parameter, variable)).collect();

    let name = words::kernel_name(kernel.name());
    let mut draft = Draft::new(Kind::ShadowedSymbol);
    let passing = passed.first().zip(passed.last()).map(|((first, _), (last, _))| first.span.through(&last.span));
    let (hidden_names, passed_names) =
        (quoted(hidden.iter().map(|(_, own)| own)), quoted(passed.iter().map(|(_, own)| own)));
    let stand_ins =
        "the host cannot read a device variable: it passes its own stand-in, which `cudaMemcpyToSymbol` never sets";
    if let Some(parameters) = through(&hidden) {
        let (parameter, hide, variable) =
            if hidden.len() == 1 { ("a parameter", "hides", "variable") } else { ("parameters", "hide", "variables") };
        draft.headline(format!("{parameter} of `{name}` {hide} the device {variable} {hidden_names}"));
        draft.primary(
            &parameters,
            format!("in the kernel, {hidden_names} can only mean the {}", parameter.trim_start_matches("a ")),
        );
        draft.cause(&parameters, "");
        draft.cause(&passing, stand_ins);
        draft.help(format!("to use the device {variable}, remove {hidden_names} from the parameters and from the launch; otherwise pass ordinary host values, under other names"));
    } else {
        draft.headline(format!("host code passes the device variable {passed_names} to `{name}` by value"));
        draft.primary(&Some(passing.clone()?), stand_ins);
        draft.cause(&passing, "");
        draft.help(format!(
            "use {passed_names} directly in the kernel, or fetch the value with `cudaMemcpyFromSymbol` first"
        ));
    }
    for variable in hidden.iter().map(|(_, own)| own).chain(passed.iter().map(|(_, own)| own)) {
        draft.relate(Role::Value, &variable.span(), "on the device");
    }
    draft.relate(Role::Launched, &frames, "");
    draft.finding.kernel = Some(name);
    Some(draft)
}
