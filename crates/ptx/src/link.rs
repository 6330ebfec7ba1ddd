//! Makes one module of several units, as a real driver needs it.

use crate::{Function, Linkage, Module, parse};
use rustc_hash::FxHashSet;

/// The functions that the driver supplies.
const BUILT_IN: [&str; 4] = ["vprintf", "malloc", "free", "__assertfail"];
/// What Numba and older headers take from NVIDIA's device runtime for `grid.sync()`.
const GRID_BARRIER: &str = include_str!("grid_barrier.ptx");
/// Each unit numbers its labels in `.debug_str` from 0.
const STRING_LABEL: &str = "$L__info_string";

/// Adds `suffix` to each name for which `is_taken` holds.
fn renamed(text: &str, suffix: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let is_part = |letter: char| letter.is_ascii_alphanumeric() || "_$%".contains(letter);
    let mut out = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        for piece in line.split_inclusive(|letter| !is_part(letter)) {
            let (name, rest) = piece.split_at(piece.trim_end_matches(|letter| !is_part(letter)).len());
            let clashes = is_taken(name) && !line.trim_start().starts_with(".file");
            out.extend([name, if clashes { suffix } else { "" }, rest]);
        }
    }
    out
}

fn names(unit: &Module) -> impl Iterator<Item = (&str, Linkage)> {
    let functions = unit.functions.iter().map(|own| (&*own.name, own.linkage));
    functions.chain(unit.variables.iter().map(|own| (&*own.name, own.linkage)))
}

fn architecture(unit: &Module) -> Option<u32> {
    unit.target.iter().find_map(|word| word.strip_prefix("sm_")?.trim_end_matches(char::is_alphabetic).parse().ok())
}

fn undefined(module: &Module) -> Option<&str> {
    let defined: FxHashSet<&str> =
        module.functions.iter().filter(|own| own.body.is_some()).map(|own| &*own.name).collect();
    let is_known = |name: &&str| {
        defined.contains(name) || BUILT_IN.contains(name) || module.aliases.iter().any(|(alias, _)| alias == name)
    };
    module.functions.iter().map(|own| &*own.name).find(|name| !is_known(name))
}

/// Of several units, only the lines are kept of the debug information. Fails if a function has no definition.
pub fn link(texts: &[impl AsRef<str>]) -> Result<Module, String> {
    let mut texts = Vec::from_iter(texts.iter().map(AsRef::as_ref));
    if texts.iter().any(|text| text.contains("cudaCGSynchronize")) {
        texts.push(GRID_BARRIER);
    }
    let mut units = texts.iter().map(|text| parse(text)).collect::<Result<Vec<_>, _>>().map_err(|it| it.to_string())?;
    if let [_] = units[..] {
        return Ok(units.remove(0));
    }
    let mut taken = FxHashSet::default();
    taken.extend(units.iter().flat_map(names).filter(|own| own.1 != Linkage::Internal).map(|own| own.0.to_owned()));
    let mut all = Module::default();
    for (index, (unit, text)) in units.iter().zip(texts).enumerate() {
        let own: FxHashSet<&str> = names(unit).filter(|own| own.1 == Linkage::Internal).map(|own| own.0).collect();
        let is_taken = |name: &str| name.starts_with(STRING_LABEL) || own.contains(name) && taken.contains(name);
        all.absorb(parse(&renamed(text, &format!("${index}"), is_taken)).map_err(|it| it.to_string())?);
        taken.extend(own.into_iter().map(str::to_owned));
    }
    all.keep_one_of_each();
    undefined(&all).map_or(Ok(()), |name| Err(format!("it calls `{name}`, which has no PTX")))?;
    Ok(all)
}

impl Module {
    fn absorb(&mut self, mut unit: Module) {
        self.version = self.version.max(unit.version);
        if architecture(&unit) > architecture(self) {
            self.target = Vec::from_iter(unit.target.into_iter().filter(|word| word != "debug"));
        }
        let files_before = self.files.keys().next_back().map_or(0, |last| last + 1);
        self.files.extend(unit.files.into_iter().map(|(number, path)| (number + files_before, path)));
        unit.functions.iter_mut().flat_map(|own| &mut own.locations).for_each(|own| own.file += files_before);
        self.functions.append(&mut unit.functions);
        self.variables.append(&mut unit.variables);
        self.aliases.append(&mut unit.aliases);
        for (name, text) in unit.sections.into_iter().filter(|(name, _)| name == ".debug_str") {
            match self.sections.first_mut() {
                Some((_, strings)) => *strings += &text,
                None => self.sections.push((name, text)),
            }
        }
    }

    /// A definition wins over a weak one, and that over a declaration. Every device function is declared first.
    fn keep_one_of_each(&mut self) {
        let rank = |linkage| [Linkage::Common, Linkage::Weak, Linkage::Extern].iter().position(|own| *own == linkage);
        let mut seen = FxHashSet::default();
        let strongest = |name: &str| {
            self.variables.iter().filter(|own| own.name == name).map(|own| rank(own.linkage)).min().flatten()
        };
        let is_kept = |own: &&crate::Variable| {
            (own.linkage == Linkage::Internal || rank(own.linkage) == strongest(&own.name))
                && seen.insert(own.name.clone())
        };
        self.variables = self.variables.iter().filter(is_kept).cloned().collect();

        self.functions.sort_by_key(|own| (own.body.is_none(), rank(own.linkage)));
        self.functions.retain(|own| seen.insert(own.name.clone()));
        let declared = |own: &Function| Function {
            name: own.name.clone(),
            linkage: own.linkage,
            returns: own.returns.clone(),
            params: own.params.clone(),
            directives: own.directives.clone(),
            ..Function::default()
        };
        let mut functions = Vec::from_iter(self.functions.iter().filter(|own| !own.is_kernel).map(declared));
        functions.extend(self.functions.drain(..).filter(|own| own.body.is_some()));
        self.functions = functions;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAD: &str = ".version 8.0\n.target sm_80\n.address_size 64\n";

    #[test]
    fn units_share_their_public_names_and_keep_their_own() {
        let caller = ".extern .func twice();\n.extern .global .u32 total;\n.global .u32 own;\n.file 1 \"own\"
            .visible .entry k() { .reg .b64 %d; .loc 1 3 0\n mov.u64 %d, own; call twice; ret; }";
        let callee = ".visible .global .u32 total = 7;\n.global .u32 own;\n.file 1 \"own\"
            .visible .func twice() { .reg .b64 %d; .loc 1 9 0\n mov.u64 %d, own; ret; }";
        let linked = link(&[HEAD.to_owned() + caller, HEAD.to_owned() + callee]).unwrap();
        let variables = Vec::from_iter(linked.variables.iter().map(|own| (&*own.name, own.initializer.len())));
        assert_eq!(variables, [("own", 0), ("total", 1), ("own$1", 0)]);
        let twice = linked.functions.iter().rfind(|own| own.name == "twice").unwrap();
        assert!(twice.to_string().contains("own$1") && twice.locations[0].file != 1);
        assert_eq!(linked.files[&twice.locations[0].file], "own");
        assert_eq!(parse(&linked.to_string()).unwrap().functions.len(), 3);
    }

    #[test]
    fn a_function_that_no_unit_defines_is_named() {
        let error = link(&[HEAD.to_owned() + ".extern .func gone();", HEAD.to_owned()]).unwrap_err();
        assert!(error.contains("`gone`"), "{error}");
    }
}
