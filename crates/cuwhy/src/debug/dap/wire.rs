//! The Debug Adapter Protocol's messages on stdin and stdout: JSON, each behind a header with its length.

use serde_json::{Value, json};
use std::io::{self, BufRead, Read, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// `None` at the end of the input. A body that is no JSON gives null.
pub fn receive(input: &mut impl BufRead) -> Option<Value> {
    let mut length = None;
    loop {
        let mut line = String::new();
        input.read_line(&mut line).ok().filter(|&count| count > 0)?;
        match (line.trim().split_once(':'), length) {
            (Some((name, value)), _) if name.eq_ignore_ascii_case("Content-Length") => {
                length = value.trim().parse().ok()
            }
            (None, Some(length)) => {
                let mut body = Vec::new();
                input.take(length).read_to_end(&mut body).ok()?;
                return Some(serde_json::from_slice(&body).unwrap_or_default());
            }
            _ => {}
        }
    }
}

fn send(mut message: Value) {
    static SENT: AtomicU64 = AtomicU64::new(0);
    let mut output = io::stdout().lock();
    message["seq"] = (SENT.fetch_add(1, Relaxed) + 1).into();
    let body = message.to_string();
    // An editor that has gone closes stdin too, which ends the adapter.
    let _ = write!(output, "Content-Length: {}\r\n\r\n{body}", body.len()).and_then(|()| output.flush());
}

pub fn event(name: &str, body: Value) {
    send(json!({"type": "event", "event": name, "body": body}));
}

pub fn respond(request: &Value, outcome: Result<Value, String>) {
    let mut response = json!({"type": "response", "request_seq": request["seq"], "command": request["command"], "success": outcome.is_ok()});
    match outcome {
        Ok(body) => response["body"] = body,
        Err(problem) => (response["message"], response["body"]) = (problem.into(), json!({})),
    }
    send(response);
}
