//! `cuwhy explain`: what each kind of finding is, and what lies behind each CUDA error.
//!
//! A kind's page, `KIND.md` in the folder of its check, is prose and one diff, which holds both the faulty and the mended example.

mod errors;

use report::{Kind, Severity};

fn page(kind: Kind) -> &'static str {
    const PAGES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/pages.rs"));
    PAGES.iter().find(|(name, _)| *name == kind.name()).expect("each kind has a page").1
}

/// The kind's prose and both examples, with each program set by `code`.
fn describe(kind: Kind, code: impl Fn(String) -> String) -> String {
    let (prose, diff) = page(kind).split_once("```diff\n").expect("each page has a diff");
    let without = |sign: char| {
        let lines = diff.lines().take_while(|line| *line != "```").filter(|line| !line.starts_with(sign));
        code(lines.map(|line| format!("{}\n", line.get(1..).unwrap_or_default())).collect())
    };
    format!("{prose}Faulty:\n\n{}\nMended:\n\n{}", without('+'), without('-'))
}

fn severity(kind: Kind) -> &'static str {
    if kind.severity() == Severity::Error { "error" } else { "warning" }
}

/// A kind's prose on one line, without its examples.
pub fn prose(kind: Kind) -> String {
    page(kind).split("```").next().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The start of a kind's prose, up to its first full stop or colon.
fn gist(kind: Kind) -> String {
    let prose = prose(kind);
    let end = [". ", ": "].iter().filter_map(|end| prose.find(end)).min().unwrap_or(prose.len());
    format!("{}.", &prose[..end])
}

fn list(kinds: &[Kind]) -> String {
    kinds.iter().map(|&kind| format!("  {kind:<23} {}\n", gist(kind))).collect()
}

pub fn explain(topic: &str) -> Result<String, String> {
    if topic.is_empty() {
        return Ok(format!("Give one of these kinds, or a CUDA error's name, text or number:\n\n{}", list(Kind::ALL)));
    }
    let name = topic.trim().to_lowercase().replace([' ', '_'], "-");
    let name = match name.trim_start_matches("error[").trim_start_matches("warning[").trim_end_matches(']') {
        "nan" | "inf" | "infinity" => Kind::InvalidNumber.name(),
        name => name,
    };
    if let Ok(kind) = name.parse() {
        let indented =
            |code: String| code.lines().map(|line| format!("    {line}").trim_end().to_owned() + "\n").collect();
        return Ok(format!(
            "{kind} ({} of the `{}` check)\n\n{}",
            severity(kind),
            kind.check(),
            describe(kind, indented)
        ));
    }
    let error = errors::find(topic).ok_or_else(|| {
        format!("`{topic}` is no kind of finding and no CUDA error that cuwhy knows; `cuwhy explain` lists the kinds")
    })?;
    let mut text = format!("{} ({}): \"{}\"\n\n{}\n", error.name, error.number, error.text, error.meaning);
    if !error.kinds.is_empty() {
        text += &format!("\n`cuwhy run` finds the line, and reports it as:\n\n{}", list(&error.kinds));
        text += "\n`cuwhy explain KIND` has an example of each.\n";
    }
    Ok(text)
}

/// The page `docs/findings.md`.
pub fn markdown() -> String {
    let link = |kind: &Kind| format!("[`{kind}`](#{kind})");
    let mut text = "# Findings\n\n<!-- Made by `cuwhy explain --markdown` from the pages in crates/checks/src. -->\n\n\
        `cuwhy explain KIND` prints each section of this page. The tests run every example.\n\n\
        | Kind | Check | Severity | What it is |\n|---|---|---|---|\n"
        .to_owned();
    for &kind in Kind::ALL {
        text += &format!("| {} | {} | {} | {} |\n", link(&kind), kind.check(), severity(kind), gist(kind));
    }
    text += "\n## Behind CUDA's errors\n\n| Error | Text | Kinds |\n|---|---|---|\n";
    for error in errors::all().filter(|error| !matches!(error.kinds[..], [] | [Kind::ApiError])) {
        let kinds: Vec<String> = error.kinds.iter().map(link).collect();
        text += &format!("| {} `{}` | {} | {} |\n", error.number, error.name, error.text, kinds.join(", "));
    }
    for &kind in Kind::ALL {
        text += &format!("\n## {kind}\n\n{}", describe(kind, |code| format!("```cuda\n{code}```\n")));
    }
    text
}
