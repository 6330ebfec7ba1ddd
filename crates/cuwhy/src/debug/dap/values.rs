//! An editor's view of the stack and of variables.

use super::Adapter;
use crate::debug::session::Outcome;
use report::debug::{self, Request};
use serde_json::{Value, json};

/// Asks for some variables, in a frame.
pub type Reference = (usize, Request);

impl Adapter {
    /// A frame's id is its number plus one, since some editors take 0 for none.
    pub(super) fn frame_of(&self, arguments: &Value) -> usize {
        let frames = self.commands.session.halt.as_ref().map_or(0, |halt| halt.frames.len());
        arguments["frameId"]
            .as_u64()
            .and_then(|id| (id as usize).checked_sub(1))
            .filter(|&frame| frame < frames)
            .unwrap_or(0)
    }

    fn refer(&mut self, frame: usize, request: Request) -> usize {
        self.references.push((frame, request));
        self.references.len()
    }

    fn referred(&mut self, arguments: &Value) -> Outcome<(usize, Vec<debug::Value>)> {
        let index = arguments["variablesReference"].as_u64().and_then(|number| (number as usize).checked_sub(1));
        let (frame, request) =
            index.and_then(|index| self.references.get(index)).cloned().ok_or("those variables are gone")?;
        Ok((frame, self.session().values(request)?))
    }

    pub(super) fn stack_trace(&mut self, arguments: &Value) -> Outcome<Value> {
        let frames = &self.commands.session.halted()?.frames;
        let described = |(index, frame): (usize, &debug::Frame)| {
            let mut described = json!({"id": index + 1, "name": frame.function, "line": 0, "column": 0});
            if let Some(location) = &frame.location {
                let path = std::path::absolute(&location.file).unwrap_or_default();
                described["source"] = json!({"name": path.file_name().map(|name| name.to_string_lossy()), "path": path.to_string_lossy()});
                (described["line"], described["column"]) =
                    ((location.line + self.first_line - 1).into(), self.first_column.into());
            }
            described["presentationHint"] = if frame.is_host { "subtle" } else { "normal" }.into();
            described
        };
        let [first, most] = ["startFrame", "levels"].map(|key| arguments[key].as_u64().unwrap_or(0) as usize);
        let wanted = frames.iter().enumerate().skip(first).take(if most == 0 { usize::MAX } else { most });
        Ok(json!({"stackFrames": wanted.map(described).collect::<Vec<_>>(), "totalFrames": frames.len()}))
    }

    pub(super) fn scopes(&mut self, arguments: &Value) -> Outcome<Value> {
        let frame = self.frame_of(arguments);
        if self.session().halted()?.frames[frame].is_host {
            return Ok(json!({"scopes": []}));
        }
        let locals = self.refer(frame, Request::Variables { frame, parameters: true, locals: true });
        let place = self.refer(frame, Request::Expand { frame, expression: "cuda".into() });
        Ok(json!({"scopes": [
            {"name": "Locals", "presentationHint": "locals", "variablesReference": locals, "expensive": false},
            {"name": "Thread", "variablesReference": place, "expensive": false},
        ]}))
    }

    /// `key` is the protocol's name for the value's text.
    fn variable(&mut self, frame: usize, value: debug::Value, key: &str) -> Value {
        let debug::Value { name, shown, type_name, expression, has_parts } = value;
        let parts = has_parts.then(|| self.refer(frame, Request::Expand { frame, expression: expression.clone() }));
        json!({"name": name, key: shown, "type": type_name, "evaluateName": expression, "variablesReference": parts.unwrap_or(0)})
    }

    pub(super) fn variables(&mut self, arguments: &Value) -> Outcome<Value> {
        let (frame, values) = self.referred(arguments)?;
        Ok(
            json!({"variables": values.into_iter().map(|value| self.variable(frame, value, "value")).collect::<Vec<_>>()}),
        )
    }

    pub(super) fn evaluate(&mut self, arguments: &Value) -> Outcome<Value> {
        let (frame, expression) =
            (self.frame_of(arguments), arguments["expression"].as_str().unwrap_or_default().into());
        let format = (arguments["format"]["hex"] == true).then_some('x');
        let value =
            self.session().values(Request::Evaluate { frame, expression, format })?.pop().ok_or("it has no value")?;
        Ok(self.variable(frame, value, "result"))
    }

    /// The frame and the expression for a `name`, which is one of some variables or else an expression itself.
    pub(super) fn member_of(&mut self, arguments: &Value) -> Outcome<(usize, String)> {
        let name = arguments["name"].as_str().ok_or("`name` is missing")?;
        if arguments["variablesReference"].as_u64().unwrap_or(0) == 0 {
            return Ok((self.frame_of(arguments), name.into()));
        }
        let (frame, values) = self.referred(arguments)?;
        Ok((frame, values.into_iter().find(|value| value.name == name).map_or(name.into(), |value| value.expression)))
    }
}
