//! Findings that the user has chosen to accept.

use crate::cache;
use report::{Finding, Kind, read_source};
use serde::Deserialize;
use std::path::{Path, PathBuf};
use wildmatch::WildMatch;

const CONFIG_NAME: &str = "cuwhy.toml";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    #[serde(default)]
    suppress: Vec<toml::Spanned<Entry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    kind: Option<Kind>,
    kernel: Option<String>,
    file: Option<String>,
    reason: Option<String>,
}

/// Says whether a finding is covered, given the absolute path of its file.
pub type Matcher = Box<dyn Fn(&Finding, Option<&Path>) -> bool + Send>;

struct Rule {
    description: String,
    matches: Matcher,
    used: bool,
}

#[derive(Default)]
pub struct Suppressions(Vec<Rule>);

impl Suppressions {
    /// Reads `path`, or else the nearest `cuwhy.toml` in or above the current directory.
    pub fn from_config(path: Option<&Path>) -> Result<Self, String> {
        let mut suppressions = Self::default();
        let here = std::env::current_dir().unwrap_or_default();
        let above = (0..here.ancestors().count()).map(|levels| PathBuf::from("../".repeat(levels) + CONFIG_NAME));
        let Some(path) = path.map(Path::to_owned).or_else(|| above.into_iter().find(|path| cache::is_trusted(path)))
        else {
            return Ok(suppressions);
        };
        let name = path.display();
        let text = read_source(&path).ok_or(format!("cannot read `{name}`"))?;
        let config: Config = toml::from_str(&text).map_err(|error| format!("in `{name}`: {error}"))?;
        let base = here.join(&path).parent().and_then(|base| base.canonicalize().ok()).unwrap_or_default();
        for entry in config.suppress {
            let place = format!("{name}:{}", text[..entry.span().start].matches('\n').count() + 1);
            let entry = entry.into_inner();
            if entry.kind.is_none() && entry.kernel.is_none() && entry.file.is_none() {
                return Err(format!(
                    "the suppression at {place} would hide every finding; give a kind, kernel or file"
                ));
            }
            let description = entry.reason.as_ref().map_or(place.clone(), |reason| format!("{place} ({reason})"));
            let base = base.clone();
            suppressions.add(description, Box::new(move |finding, file| entry.matches(finding, file, &base)));
        }
        Ok(suppressions)
    }

    pub fn add(&mut self, description: String, matches: Matcher) {
        self.0.push(Rule { description, matches, used: false });
    }

    pub fn covers(&mut self, finding: &Finding, working_dir: &Path) -> bool {
        let file = finding.location.as_ref().map(|location| working_dir.join(&location.file));
        let matching = self.0.iter_mut().filter(|rule| (rule.matches)(finding, file.as_deref()));
        matching.map(|rule| rule.used = true).count() > 0
    }

    pub fn unused(&self) -> Vec<String> {
        self.0.iter().filter(|rule| !rule.used).map(|rule| rule.description.clone()).collect()
    }
}

impl Entry {
    fn matches(&self, finding: &Finding, file: Option<&Path>, base: &Path) -> bool {
        let kernel_matches = |pattern: &String| {
            // `scale` covers every `scale<T>`.
            let names = finding.kernel.iter().flat_map(|name| [name, name.split('<').next().unwrap_or(name)]);
            names.into_iter().any(|name: &str| WildMatch::new(pattern).matches(name))
        };
        let file_matches = |pattern: &String| {
            let pattern = WildMatch::new(pattern.trim_start_matches("./").trim_end_matches('/'));
            let within = file.into_iter().flat_map(|file| file.strip_prefix(base).unwrap_or(file).ancestors());
            let mut names =
                within.map(Path::as_os_str).chain(file.map(Path::as_os_str)).chain(file.and_then(Path::file_name));
            names.any(|name| pattern.matches(&name.to_string_lossy()))
        };
        self.kind.is_none_or(|kind| kind == finding.kind)
            && self.kernel.as_ref().is_none_or(kernel_matches)
            && self.file.as_ref().is_none_or(file_matches)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(entry: &str) -> bool {
        let finding = Finding { kernel: Some("scale<float>".into()), ..Finding::new(Kind::DataRace, "") };
        let entry: Entry = toml::from_str(entry).unwrap();
        entry.matches(&finding, Some(Path::new("/project/vendor/fft/a.cu")), Path::new("/project"))
    }

    #[test]
    fn every_given_key_must_match() {
        for entry in [
            "kind='data-race'",
            "kernel='scale'",
            "kernel='sc*'",
            "file='vendor/'",
            "file='a.cu'",
            "file='vendor/*.cu'",
        ] {
            assert!(covers(entry), "{entry}");
        }
        for entry in ["kind='leak'", "kernel='scal'", "file='fft'", "file='project'", "kind='data-race'\nfile='b.cu'"] {
            assert!(!covers(entry), "{entry}");
        }
    }
}
