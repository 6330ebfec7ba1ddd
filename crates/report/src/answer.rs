//! What `--why` asks, and what it is told.

use crate::{Finding, Location, Related, Thread};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// An element of a buffer, such as `d_out[17]`, `out[3, 5]` or `points[2].x`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Question {
    pub name: String,
    /// Empty for a buffer of one element.
    pub index: Vec<i64>,
    /// What follows the index, such as `.x`.
    pub member: String,
}

impl FromStr for Question {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "expected a buffer's name and whole numbers, as in `d_out[17]` or `out[3, 5]`";
        let text: String = text.split_whitespace().collect();
        let (path, member) = text.split_at(text.rfind(']').map_or(text.len(), |end| end + 1));
        // The index is the last run of subscripts, so that a name may have its own, as `layers[0].weight` does.
        let last_part = path[..path.rfind('[').unwrap_or(path.len())].rfind(['.', '>']).unwrap_or(0);
        let (name, subscripts) = path.split_at(path[last_part..].find('[').map_or(path.len(), |at| last_part + at));
        let index = match subscripts.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(inside) => {
                inside.replace("][", ",").split(',').map(str::parse).collect::<Result<_, _>>().or(Err(FORM))?
            }
            None => Some(Vec::new()).filter(|_| subscripts.is_empty()).ok_or(FORM)?,
        };
        let is_path = |text: &str| text.chars().all(|c| c.is_alphanumeric() || "_.[]->:".contains(c));
        let is_name = name.starts_with(|c: char| c.is_alphabetic() || c == '_') && is_path(name);
        let is_member = member.is_empty() || member.starts_with('.') && is_path(member);
        (is_name && is_member).then(|| Question { name: name.into(), index, member: member.into() }).ok_or(FORM)
    }
}

impl fmt::Display for Question {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.index.iter().map(i64::to_string).collect::<Vec<_>>().join(", ") {
            index if index.is_empty() => write!(out, "{}{}", self.name, self.member),
            index => write!(out, "{}[{index}]{}", self.name, self.member),
        }
    }
}

/// Who last wrote a value, and from what. Its fields mean what a [`Finding`]'s do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub question: String,
    /// If not, the question names no element, and `message` says why.
    pub answered: bool,
    pub message: String,
    pub location: Option<Location>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    pub related: Vec<Related>,
    pub notes: Vec<String>,
    pub help: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<Thread>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test: Option<String>,
}

impl Answer {
    /// With the words of a finding, whose kind means nothing.
    pub fn worded_as(question: String, finding: Finding) -> Self {
        let Finding { message, location, label, related, notes, help, kernel, thread, test, .. } = finding;
        Answer { question, answered: true, message, location, label, related, notes, help, kernel, thread, test }
    }

    pub fn refusal(question: &Question, message: String, help: Option<String>) -> Self {
        Answer { question: question.to_string(), message, help: Vec::from_iter(help), ..Answer::default() }
    }

    /// Gives its files as the user would write them.
    pub fn shorten_paths(&mut self, settings: &crate::Settings) {
        let places = self.related.iter_mut().map(|related| &mut related.location).chain([&mut self.location]);
        places.flatten().for_each(|location| location.file = settings.display_path(&location.file));
    }
}

#[cfg(test)]
mod tests {
    use super::Question;

    #[test]
    fn questions_are_read_as_c_or_python_writes_them() {
        let read = |text: &str| text.parse::<Question>().map(|own| (own.name, own.index, own.member)).ok();
        assert_eq!(read("out[3, -5]"), Some(("out".into(), vec![3, -5], String::new())));
        assert_eq!(read("tile[3][5].x"), Some(("tile".into(), vec![3, 5], ".x".into())));
        assert_eq!(read("net[0].größe[2]"), Some(("net[0].größe".into(), vec![2], String::new())));
        assert_eq!(read("total"), Some(("total".into(), Vec::new(), String::new())));
        for bad in ["", "[3]", "out[", "out[]", "out[i]", "out[1.5]", "out[1]x", "a;b[0]", "out[99999999999999999999]"]
        {
            assert_eq!(read(bad), None, "{bad}");
        }
    }
}
