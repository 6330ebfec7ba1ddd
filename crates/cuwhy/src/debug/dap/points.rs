//! An editor's breakpoints, which it sets a whole group at a time.

use super::{Adapter, wire};
use crate::debug::session::Outcome;
use report::debug::Trigger;
use serde_json::{Value, json};

#[derive(Default)]
pub struct Points {
    /// The number of the breakpoint for `stopOnEntry`.
    pub entry: Option<u32>,
    set: Vec<Point>,
}

struct Point {
    /// The request's command, and for lines their file.
    group: (String, Value),
    /// As the editor gave it.
    asked: Value,
    number: u32,
    /// The line that the editor was last told.
    line: Option<u32>,
}

impl Adapter {
    pub(super) fn set_points(&mut self, command: &str, arguments: &Value) -> Outcome<Value> {
        let group = (command.to_owned(), arguments["source"]["path"].clone());
        let asked = arguments["breakpoints"].as_array().cloned().unwrap_or_default();
        // One that stays is not made anew, so a watchpoint keeps its address.
        for gone in self.points.set.extract_if(.., |own| own.group == group && !asked.contains(&own.asked)) {
            self.commands.session.breakpoints.remove(gone.number);
        }
        self.session().send_breakpoints();
        let answer = |asked: Value| match self.point(&group, asked) {
            Ok(index) => self.described(index),
            Err(problem) => json!({"verified": false, "message": problem}),
        };
        Ok(json!({"breakpoints": asked.into_iter().map(answer).collect::<Vec<_>>()}))
    }

    /// Gives its place among those that are set.
    fn point(&mut self, group: &(String, Value), asked: Value) -> Outcome<usize> {
        if let Some(index) = self.points.set.iter().position(|own| own.group == *group && own.asked == asked) {
            return Ok(index);
        }
        let line = asked["line"].as_u64().and_then(|line| u32::try_from(line).ok()?.checked_add(1 - self.first_line));
        let data = asked["dataId"].as_str().and_then(|id| id.split_once(' '));
        let trigger = match (line, asked["name"].as_str(), data) {
            (Some(line), ..) => Trigger::Line { file: group.1.as_str().map(String::from), line },
            (_, Some(name), _) => Trigger::Function(name.into()),
            (.., Some((frame, expression))) => {
                self.session().frame = frame.parse().unwrap_or(0);
                Trigger::Watch(expression.into())
            }
            _ => return Err("it has no line, name or `dataId`".into()),
        };
        let condition = asked["condition"].as_str().filter(|text| !text.trim().is_empty()).map(String::from);
        let number = self.session().add_breakpoint(trigger, condition, false)?;
        self.points.set.push(Point { group: group.clone(), asked, number, line });
        Ok(self.points.set.len() - 1)
    }

    fn placed_line(&mut self, index: usize) -> Option<u32> {
        let number = self.points.set[index].number;
        Some(self.session().breakpoints.get(number).ok()?.location()?.line)
    }

    fn described(&mut self, index: usize) -> Value {
        let placed = self.placed_line(index);
        let point = &mut self.points.set[index];
        point.line = placed.or(point.line);
        let mut described = json!({"id": point.number, "verified": true});
        if let Some(line) = point.line {
            described["line"] = (line + self.first_line - 1).into();
        }
        described
    }

    /// Tells of those that a launch has put on another line.
    pub(super) fn update_points(&mut self) {
        for index in 0..self.points.set.len() {
            if self.placed_line(index).is_some_and(|line| Some(line) != self.points.set[index].line) {
                wire::event("breakpoint", json!({"reason": "changed", "breakpoint": self.described(index)}));
            }
        }
    }

    pub(super) fn data_breakpoint(&mut self, arguments: &Value) -> Outcome<Value> {
        let (frame, expression) = self.member_of(arguments)?;
        Ok(
            json!({"dataId": format!("{frame} {expression}"), "description": expression, "accessTypes": ["write"], "canPersist": false}),
        )
    }
}
