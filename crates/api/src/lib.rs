//! Every call of CUDA's runtime and driver APIs, declared once in `calls.txt`.
//!
//! The emulator's refusals, the GPU library's wrappers and `docs/supported.md` are made from that table. Tests hold it
//! against NVIDIA's headers, and against what the emulator's library really exports.

use std::collections::BTreeMap;
use std::sync::LazyLock;

macro_rules! roles {
    ($($(#[$doc:meta])* $role:ident,)*) => {
        /// What the library for a real GPU does about a call.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Role { $($(#[$doc])* $role,)* }

        impl Role {
            fn named(name: &str) -> Option<Role> {
                match name {
                    "-" => None,
                    $(stringify!($role) => Some(Role::$role),)*
                    _ => panic!("calls.txt has the unknown role `{name}`"),
                }
            }
        }
    };
}

roles! {
    /// Passes it on, reports its failure, and lets a fault stick.
    Watch,
    LookUp,
    LoadImage,
    LoadFile,
    Unload,
    FindKernel,
    ListKernels,
    KernelOwner,
    ParameterInfo,
    Launch,
    LaunchConfigured,
    Node,
    Instantiate,
    UpdateGraph,
    /// It changes one node of an executable graph.
    ChangeGraph,
    LaunchGraph,
    DestroyGraph,
    Allocate,
    Free,
    Map,
    Unmap,
    AddressRange,
    PointerAttribute,
    /// Its answer depends on which freed memory is still held back.
    Pool,
    EndStream,
    Limit,
    EndContext,
    Transfer,
    TensorMap,
}

/// One exported name of a call.
pub struct Symbol {
    pub name: String,
    pub is_emulated: bool,
    /// Its arguments are those that the call's role expects.
    pub is_wrapped: bool,
}

pub struct Call {
    /// As a program spells it, without `_v2` or `_ptsz`.
    pub name: &'static str,
    pub role: Option<Role>,
    forms: &'static str,
}

impl Call {
    pub fn symbols(&self) -> impl Iterator<Item = Symbol> {
        self.forms.split_whitespace().map(|form| Symbol {
            name: format!("{}{}", self.name, form.trim_matches(['!', '~', '.'])),
            is_emulated: !form.contains('!'),
            is_wrapped: self.role.is_some() && !form.contains('~'),
        })
    }

    pub fn is_of_runtime(&self) -> bool {
        self.name.trim_start_matches('_').starts_with("cuda")
    }
}

static CALLS: LazyLock<BTreeMap<&str, Call>> = LazyLock::new(|| {
    let call = |row: &'static str| {
        let (name, rest) = row.split_once(' ')?;
        let (role, forms) = rest.trim_start().split_once(' ')?;
        Some((name, Call { name, role: Role::named(role), forms }))
    };
    let rows = include_str!("calls.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    rows.map(|row| call(row).unwrap_or_else(|| panic!("calls.txt has the short row `{row}`"))).collect()
});

pub fn all() -> impl Iterator<Item = &'static Call> {
    CALLS.values()
}

pub fn named(name: &str) -> Option<&'static Call> {
    CALLS.get(name)
}

/// A call of `macro_name!` with the symbols that are `wanted`, for a build script to write out.
pub fn invocation(macro_name: &str, wanted: impl Fn(&Symbol) -> bool) -> String {
    let names: Vec<String> = all().flat_map(Call::symbols).filter(wanted).map(|symbol| symbol.name).collect();
    format!("{macro_name}! {{ {} }}", names.join(" "))
}
