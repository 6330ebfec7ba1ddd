//! The environment variables that put cuwhy into a process.

use serde::{Deserialize, Serialize};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

/// How cuwhy's value stands to what a variable holds already. Lists are parted by colons.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Placement {
    /// It must head the list.
    First,
    /// It joins the front of the list, unless it is in it. Some launchers restart until their own entry is first.
    Front,
    /// It joins the back of the list, unless it is in it.
    Back,
    /// It counts only if the variable is unset.
    Default,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    pub value: String,
    pub placement: Placement,
}

impl Variable {
    /// The value to set, or `None` if the `current` one will do.
    pub fn adjusted(&self, current: Option<&OsStr>) -> Option<OsString> {
        let own = OsStr::new(&self.value);
        let Some(current) = current.filter(|value| !value.is_empty() || self.placement == Placement::Default) else {
            return Some(own.into());
        };
        let position = current.as_bytes().windows(own.len()).position(|part| part == own.as_bytes());
        match (self.placement, position) {
            (Placement::Default, _) | (Placement::First, Some(0)) | (Placement::Front | Placement::Back, Some(_)) => {
                None
            }
            (Placement::First | Placement::Front, _) => Some([own, current].join(OsStr::new(":"))),
            (Placement::Back, None) => Some([current, own].join(OsStr::new(":"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_changes_only_if_it_has_to() {
        let adjusted = |placement, current: Option<&str>| {
            let variable = Variable { name: "LIST".into(), value: "/own".into(), placement };
            variable.adjusted(current.map(OsStr::new)).map(|value| value.into_string().unwrap())
        };
        assert_eq!(adjusted(Placement::Back, None).unwrap(), "/own");
        assert_eq!(adjusted(Placement::Back, Some("/a")).unwrap(), "/a:/own");
        assert_eq!(adjusted(Placement::Front, Some("/a:/own")), None);
        assert_eq!(adjusted(Placement::First, Some("/a:/own")).unwrap(), "/own:/a:/own");
        assert_eq!(adjusted(Placement::Default, Some("")), None);
    }
}
