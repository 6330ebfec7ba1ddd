//! Lines of source, as `list` and a stop show them.

use super::session::Outcome;
use report::Location;
use std::ops::RangeInclusive;

const LISTED: u32 = 10;

fn numbered(file: &str, lines: RangeInclusive<u32>) -> Outcome<String> {
    let text = report::read_source(file).ok_or_else(|| format!("cannot read `{file}`"))?;
    let wanted = (1..).zip(text.lines()).filter(|(number, _)| lines.contains(number));
    let listing: String = wanted.map(|(number, line)| format!("{number}\t{line}\n")).collect();
    Some(listing)
        .filter(|own| !own.is_empty())
        .ok_or_else(|| format!("`{file}` has lines 1 to {}", text.lines().count()))
}

pub fn line(location: &Location) -> String {
    numbered(&location.file, location.line..=location.line).unwrap_or_default()
}

/// The first line that has `name` just before a parenthesis.
fn definition(file: &str, name: &str) -> Outcome<u32> {
    let (text, call) = (report::read_source(file).unwrap_or_default(), format!("{name}("));
    let has_it = |line: &str| {
        line.match_indices(&call).any(|(at, _)| !line[..at].ends_with(|c: char| c.is_alphanumeric() || c == '_'))
    };
    (1..)
        .zip(text.lines())
        .find(|(_, line)| has_it(line))
        .map(|(number, _)| number)
        .ok_or(format!("`{file}` has no `{name}`"))
}

/// `what` is a line, `FIRST,LAST` or a function. Gives the text, and the line to go on from.
pub fn list(file: &str, what: &str, next: u32) -> Outcome<(String, u32)> {
    let number = |text: &str| text.trim().parse::<u32>().ok();
    let first = match what.split_once(',') {
        _ if what.is_empty() => next,
        Some((first, _)) => number(first).ok_or("expected `list FIRST,LAST`")?,
        None => around(number(what).map_or_else(|| definition(file, what), Ok)?),
    };
    let last = what.split_once(',').and_then(|(_, last)| number(last)).unwrap_or(first.saturating_add(LISTED - 1));
    Ok((numbered(file, first..=last)?, last.saturating_add(1)))
}

/// The first line of a listing that has this one in its middle.
pub fn around(line: u32) -> u32 {
    line.saturating_sub(LISTED / 2).max(1)
}
