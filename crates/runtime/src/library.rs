//! Device code that the program loads and links itself, and looks things up in by name.

use crate::{Handle, Result, Runtime, Status};
use emulator::Object;
use std::sync::Arc;

impl Runtime {
    pub fn kernel_names(&mut self, module: Handle) -> Result<Vec<String>> {
        let units = self.units(module)?;
        let functions = units.iter().flat_map(|unit| &unit.functions);
        Ok(functions.filter(|function| function.is_kernel && function.body.is_some()).map(|f| f.name.clone()).collect())
    }

    /// The same name always gives the same handle.
    pub fn kernel_named(&mut self, module: Handle, name: &str) -> Result<Handle> {
        self.usable()?;
        if let Some(known) = self.modules.named.get(&(module, name.to_owned())) {
            return Ok(*known);
        }
        let names = self.kernel_names(module)?;
        if !names.iter().any(|known| known == name) {
            let mangled = names.iter().find(|known| checks::kernel_name(known) == name);
            return Err(match mangled {
                Some(mangled) => Status::SYMBOL_NOT_FOUND
                    .because(format!("C++ has named the kernel `{mangled}`; declare `{name}` as `extern \"C\"`")),
                None => Status::SYMBOL_NOT_FOUND.tolerably(format!("the module has no kernel `{name}`")),
            });
        }
        let function = self.add_function(module, None, name.to_owned());
        self.modules.named.insert((module, name.to_owned()), function);
        Ok(function)
    }

    pub fn module_of(&mut self, function: Handle) -> Result<Handle> {
        self.function_entry(function).map(|entry| entry.module)
    }

    /// Libraries ask for variables that only some of their modules have, so a missing one is no finding.
    pub fn variable_named(&mut self, module: Handle, name: &str) -> Result<Arc<Object>> {
        self.usable()?;
        self.load_module(module)?.variable(name).ok_or_else(|| Status::SYMBOL_NOT_FOUND.quietly())
    }

    pub fn create_link(&mut self, options: String) -> Handle {
        self.modules.links.add(Link { options, ..Link::default() })
    }

    pub fn link(&mut self, link: Handle) -> Result<&mut Link> {
        self.modules.links.get_mut(link)
    }

    pub fn destroy_link(&mut self, link: Handle) -> Result {
        self.modules.links.remove(link).map(drop)
    }
}

#[derive(Default)]
pub struct Link {
    /// The PTX that has been added.
    pub units: Vec<String>,
    /// For ptxas.
    pub options: String,
    /// The result, which the program borrows.
    pub image: Vec<u8>,
}
