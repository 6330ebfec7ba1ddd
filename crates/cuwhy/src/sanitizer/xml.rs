//! compute-sanitizer's XML records, which `--save` writes and `--suppressions` reads.

use crate::collect::is_failed_call;
use crate::suppress::Suppressions;
use regex_lite::Regex;
use report::render::{Report, escape_markup};
use report::{Check, Finding, Kind, read_source};
use roxmltree::{Document, Node};
use std::path::Path;

/// The `<kind>` of record that compute-sanitizer gives such a fault.
fn record_kind(finding: &Finding) -> &'static str {
    match finding.kind.check() {
        Check::Leak => "Leak",
        Check::Uninit if finding.call.is_some() => "InitcheckApiError",
        Check::Uninit => "Initcheck",
        Check::Race => "Analysis",
        Check::Sync => "Synccheck",
        _ if is_failed_call(finding) || finding.kind == Kind::InvalidCopy => "Api",
        _ => "Precise",
    }
}

pub fn records(report: &Report) -> String {
    let element = |name: &str, text: Option<String>| {
        text.map_or(String::new(), |text| format!("<{name}>{}</{name}>", escape_markup(&text)))
    };
    let record = |finding: &Finding| {
        let (call, location) = (finding.call.as_ref(), finding.location.as_ref());
        let what = element("text", Some(finding.message.clone()))
            + &element("api", call.map(|call| call.name.clone()))
            + &element("result", call.map(|call| call.status.to_string()));
        let place = element("func", finding.kernel.clone())
            + &element("path", location.map(|location| location.file.clone()))
            + &element("line", location.map(|location| location.line.to_string()));
        let (kind, level) = (record_kind(finding), finding.severity);
        format!(
            "  <record>\n    <kind>{kind}</kind>\n    <level>{level:?}</level>\n    <what>{what}</what>\n    <where>{place}</where>\n  </record>\n"
        )
    };
    let records: String = report.findings.iter().map(record).collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<ComputeSanitizerOutput>\n{records}</ComputeSanitizerOutput>\n"
    )
}

fn for_each_record(path: &Path, mut visit: impl FnMut(Node) -> Result<(), String>) -> Result<(), String> {
    const EXPECTED: &str = "expected <ComputeSanitizerOutput>, as `--xml --save` writes it";
    let text = read_source(path).ok_or("the file cannot be read")?;
    let document = Document::parse(text.trim_start()).map_err(|error| format!("{error}; {EXPECTED}"))?;
    if !document.root_element().has_tag_name("ComputeSanitizerOutput") {
        return Err(EXPECTED.into());
    }
    document.root_element().children().filter(|node| node.has_tag_name("record")).try_for_each(&mut visit)
}

/// The text of the first element of this name within `parent`.
fn field(parent: Node, name: &str) -> Option<String> {
    let node = parent.descendants().find(|node| node.has_tag_name(name))?;
    Some(node.text()?.trim().to_owned()).filter(|text| !text.is_empty())
}

/// A record as `--read` shows it.
pub struct Saved {
    pub text: String,
    pub is_error: bool,
}

pub fn saved(path: &Path) -> Result<Vec<Saved>, String> {
    let mut records = Vec::new();
    for_each_record(path, |record| {
        let level = field(record, "level").unwrap_or("Error".into());
        let what = field(record, "text").or(field(record, "kind")).ok_or("a <record> has no <kind>")?;
        let mut text = format!("{level}: {what}\n");
        text.extend(field(record, "func").map(|function| format!("    in {function}\n")));
        text.extend(
            field(record, "path").zip(field(record, "line")).map(|(file, line)| format!("    at {file}:{line}\n")),
        );
        records.push(Saved { text, is_error: !matches!(level.to_lowercase().as_str(), "warning" | "info") });
        Ok(())
    })?;
    Ok(records)
}

pub fn add_suppressions(path: &Path, suppressions: &mut Suppressions) -> Result<(), String> {
    for_each_record(path, |record| {
        let rule = Rule::read(record)?;
        let description = format!("{}:{}", path.display(), record.document().text_pos_at(record.range().start).row);
        suppressions.add(description, Box::new(move |finding, _| rule.matches(finding)));
        Ok(())
    })
}

/// The parts of a record that mean the same to cuwhy. Addresses, sizes and wording differ between the tools.
struct Rule {
    kind: String,
    api: Option<Name>,
    result: Option<u32>,
    /// A finding's kernel must be among these, if there are any.
    functions: Vec<Name>,
    /// Likewise for the files and lines that a finding names.
    places: Vec<(Name, Option<u32>)>,
    /// The record is narrowed by host functions or modules alone, which findings do not carry.
    unmatchable: bool,
}

/// A field that is either the name itself or a regular expression for it.
struct Name(String);

impl Name {
    fn matches(&self, name: &str) -> bool {
        // compute-sanitizer names a kernel with its return type and parameters; findings do without.
        let bare = self.0.trim_start_matches("void ").split('(').next().unwrap_or_default().trim_end_matches('\\');
        let is = |pattern: &str| {
            pattern == name || Regex::new(&format!("^(?:{pattern})$")).is_ok_and(|regex| regex.is_match(name))
        };
        is(&self.0) || is(bare)
    }

    fn matches_file(&self, file: &str) -> bool {
        self.matches(file) || Path::new(&self.0).ends_with(file) || Path::new(file).ends_with(&self.0)
    }
}

impl Rule {
    fn read(record: Node) -> Result<Self, String> {
        let named = |name: &'static str| record.descendants().filter(move |node| node.has_tag_name(name));
        let on_host = |node: &Node| node.ancestors().any(|above| above.has_tag_name("hostStack"));
        let functions: Vec<Name> =
            named("func").filter(|node| !on_host(node)).filter_map(|node| field(node, "func").map(Name)).collect();
        let place = |node: Node| {
            Some((Name(field(node, "path")?), field(node.parent()?, "line").and_then(|line| line.parse().ok())))
        };
        // A place in the kernel is narrower than the frames that launched it.
        let in_kernel = !functions.is_empty();
        let places: Vec<_> = named("path").filter(|node| !(in_kernel && on_host(node))).filter_map(place).collect();
        let api = field(record, "api").map(Name);
        Ok(Self {
            kind: field(record, "kind").ok_or("a <record> has no <kind>")?,
            result: field(record, "result").and_then(|status| status.parse().ok()),
            unmatchable: api.is_none() && !in_kernel && places.is_empty() && named("frame").next().is_some(),
            api,
            functions,
            places,
        })
    }

    fn matches(&self, finding: &Finding) -> bool {
        let kind = record_kind(finding);
        let same_kind = self.kind.eq_ignore_ascii_case(kind)
            || (kind == "Analysis" && matches!(&*self.kind, "Hazard" | "Racecheck"));
        let call = finding.call.as_ref();
        let in_function = |name: &Name| finding.kernel.as_ref().is_some_and(|kernel| name.matches(kernel));
        let at_place = |(file, line): &(Name, Option<u32>)| {
            finding
                .location
                .as_ref()
                .is_some_and(|at| file.matches_file(&at.file) && line.is_none_or(|line| line == at.line))
        };
        same_kind
            && !self.unmatchable
            && self.api.as_ref().is_none_or(|api| call.is_some_and(|call| api.matches(&call.name)))
            && self.result.is_none_or(|status| call.is_some_and(|call| call.status == status))
            && (self.functions.is_empty() || self.functions.iter().any(in_function))
            && (self.places.is_empty() || self.places.iter().any(at_place))
    }
}
