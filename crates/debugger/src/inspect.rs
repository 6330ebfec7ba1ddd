//! The requests that look at the thread in focus, and change nothing.

use crate::code::Level;
use crate::expression::{Lanes, Named, Node, Operand, Scope, names_in};
use crate::session::Session;
use crate::tape::Position;
use crate::triggers::Hit;
use emulator::{Paused, SiteId, Target};
use explain::why::{Buffer, Element};
use explain::words::{kernel_name, unflatten};
use report::debug::{Frame, Halt, Reply, Value};
use report::{Location, Thread};

const WARP: usize = 32;
/// A longer argument is not spelled out in a frame's line.
const LONGEST_ARGUMENT: usize = 24;

fn value(name: String, expression: String, operand: Result<Operand, String>, lanes: &Lanes) -> Value {
    let shown = operand.as_ref().map_err(String::clone).and_then(|operand| operand.show(lanes, None));
    Value {
        name,
        has_parts: shown.is_ok() && operand.as_ref().is_ok_and(Operand::has_parts),
        shown: shown.unwrap_or_else(|problem| format!("<{problem}>")),
        type_name: operand.map(|operand| operand.type_name()).unwrap_or_default(),
        expression,
    }
}

impl Session<'_> {
    pub fn shortened(&mut self, location: Location) -> Location {
        Location::line(self.inquire(|inquiry| inquiry.locator.settings.display_path(&location.file)), location.line)
    }

    /// The host's buffers that an expression names, where the scope has nothing of that name.
    fn buffers_in(&mut self, expression: &str, level: &Level) -> Vec<(String, Buffer)> {
        let code = self.code.clone();
        let scope = Scope::new(&code, self.launch, level);
        let unknown = names_in(expression).into_iter().filter(|name| scope.lacks(name));
        unknown.filter_map(|name| Some((name.clone(), self.inquire(|inquiry| inquiry.buffer(&name))?))).collect()
    }

    pub fn condition(&mut self, site: SiteId, text: &str) -> Result<Node, String> {
        let level = self.code.levels(&[site]).into_iter().next().ok_or("it is in none of the user's code")?;
        let buffers = self.buffers_in(text, &level);
        Scope::new(&self.code, self.launch, &level).with_buffers(buffers).condition(text)
    }

    fn in_focus(&self) -> Result<Position, String> {
        self.position.ok_or_else(|| "no thread is in focus".into())
    }

    /// Lets `look` see a frame of a thread, and the time of its block.
    fn in_frame<T>(
        &mut self,
        position: Position,
        frame: usize,
        look: impl FnOnce(Scope, &Lanes, u64) -> Result<T, String>,
    ) -> Result<T, String> {
        let code = self.code.clone();
        self.tape()?.at(position, |paused, time| {
            let levels = code.levels(&paused.stack(position.lane()).unwrap_or_default());
            let level = levels.get(frame).ok_or("that frame is the host's, whose variables cuwhy does not read")?;
            let lanes = Lanes { paused, lanes: &[position.lane()], depth: level.depth, are_running: false };
            look(Scope::new(&code, paused.launch(), level), &lanes, time)
        })?
    }

    pub fn with_operand<T>(
        &mut self,
        position: Position,
        frame: usize,
        expression: &str,
        look: impl FnOnce(&Operand, &Lanes, u64) -> Result<T, String>,
    ) -> Result<T, String> {
        let mut look = Some(look);
        let mut run = |scope: Scope, lanes: &Lanes, time| {
            let operand = scope.compile(expression)?;
            look.take().map_or(Err(String::new()), |look| look(&operand, lanes, time))
        };
        // Finding the host's names takes a look at its source, so the kernel's own are tried first.
        let first = self.in_frame(position, frame, |scope, lanes, time| match scope.compile(expression) {
            Ok(_) => run(scope, lanes, time).map(Ok),
            Err(_) => Ok(Err(scope.level.clone())),
        })?;
        first.or_else(|level| {
            let buffers = self.buffers_in(expression, &level);
            self.in_frame(position, frame, |scope, lanes, time| run(scope.with_buffers(buffers), lanes, time))
        })
    }

    pub fn evaluate(&mut self, frame: usize, expression: &str, format: Option<char>) -> Result<Reply, String> {
        self.with_operand(self.in_focus()?, frame, expression, |operand, lanes, _| {
            let plain = value(expression.into(), expression.into(), Ok(operand.clone()), lanes);
            Ok(Reply::Values(vec![Value { shown: operand.show(lanes, format)?, ..plain }]))
        })
    }

    pub fn expand(&mut self, frame: usize, expression: &str) -> Result<Reply, String> {
        self.with_operand(self.in_focus()?, frame, expression, |operand, lanes, _| {
            let is_plain = expression.chars().all(|c| c.is_alphanumeric() || "_.[]".contains(c));
            let whole = if is_plain { expression.to_owned() } else { format!("({expression})") };
            let part = |(name, part): (String, Operand)| {
                let dot = if name.starts_with('[') { "" } else { "." };
                value(name.clone(), format!("{whole}{dot}{name}"), Ok(part), lanes)
            };
            Ok(Reply::Values(operand.parts(lanes)?.into_iter().map(part).collect()))
        })
    }

    pub fn variables(&mut self, frame: usize, parameters: bool, locals: bool) -> Result<Reply, String> {
        self.in_frame(self.in_focus()?, frame, |scope, lanes, _| {
            let kinds = [parameters.then(|| scope.variables(true)), locals.then(|| scope.variables(false))];
            let all = kinds.into_iter().flatten().collect::<Result<Vec<_>, _>>()?.into_iter().flatten();
            Ok(Reply::Values(all.map(|(name, operand)| value(name.clone(), name, operand, lanes)).collect()))
        })
    }

    pub fn lanes(&mut self, frame: usize, expression: &str) -> Result<Reply, String> {
        let (position, code) = (self.in_focus()?, self.code.clone());
        self.with_operand(position, frame, expression, |operand, own, _| {
            let (paused, extent) = (own.paused, own.paused.launch().block);
            let stack = |lane| paused.stack(lane).unwrap_or_default();
            let function =
                |lane| Some(&code.kernel.site(*stack(lane).iter().rev().nth(own.depth as usize)?).function.name);
            let line = |lane| Some(code.levels(&stack(lane)).first()?.location.line);
            let of_lane = |lane: usize| {
                let [x, y, z] = unflatten(lane as u64, extent);
                let operand = match () {
                    () if !paused.is_alive(lane) => Err("has ended".into()),
                    () if function(lane) != function(position.lane()) => Err("not in this call".into()),
                    () => Ok(operand.clone()),
                };
                let name = format!("lane {:2}, thread ({x},{y},{z})", lane % WARP);
                let mut value = value(name, expression.into(), operand, &Lanes { lanes: &[lane], ..*own });
                if let Some(line) = line(lane).filter(|&own| Some(own) != line(position.lane())) {
                    value.shown += &format!(" (waiting at line {line})");
                }
                value
            };
            let (first, threads) = (position.lane() / WARP * WARP, explain::words::volume(extent) as usize);
            Ok(Reply::Values((first..threads.min(first + WARP)).map(of_lane).collect()))
        })
    }

    pub fn why(&mut self, frame: usize, expression: &str) -> Result<Reply, String> {
        let position = self.in_focus()?;
        let (element, bits, time) = self.with_operand(position, frame, expression, |operand, lanes, time| {
            let (ty, address) = operand.in_memory(lanes)?;
            let number = ty.number().ok_or("it is no single number; ask for one of its elements or members")?;
            match lanes.paused.target(position.lane(), address) {
                Some((Target::Params { .. }, _)) => {
                    return Err("it is an argument of the launch, as the host passed it".into());
                }
                Some((target, offset)) if (offset as u64) < target.bytes() => {}
                _ => return Err("it is in no device memory".into()),
            }
            let bits = lanes.paused.read(position.lane(), address, number.bytes()).ok();
            Ok((Element { name: expression.trim().into(), address, number }, bits, time))
        })?;
        self.inquire(|inquiry| {
            let mut answer = inquiry
                .answer_within_launch(element, bits, position.thread, time)
                .ok_or("the launch cannot be run again")?;
            answer.shorten_paths(inquiry.locator.settings);
            Ok(Reply::Answer(answer.into()))
        })
    }

    /// Moves to a hit, and says where that is.
    pub fn halt(&mut self, Hit { position, reason, remark, .. }: Hit) -> Result<Reply, String> {
        let (code, launch, call) = (self.code.clone(), self.launch, self.call);
        let mut frames: Vec<Frame> = self.tape()?.at(position, |paused, _| {
            let levels = code.levels(&paused.stack(position.lane()).unwrap_or_default());
            levels.iter().map(|level| device_frame(Scope::new(&code, launch, level), paused, position.lane())).collect()
        })?;
        let (kernel, has_lines) = (kernel_name(launch.kernel.name()), !frames.is_empty());
        if !has_lines {
            frames.push(Frame { function: kernel.clone(), arguments: String::new(), location: None, is_host: false });
        }
        let number = self.inquire(|inquiry| {
            let host = inquiry.locator.frames(call).0.into_iter();
            frames.extend(host.map(|own| Frame {
                function: own.function,
                arguments: String::new(),
                location: own.location,
                is_host: true,
            }));
            for location in frames.iter_mut().filter_map(|frame| frame.location.as_mut()) {
                *location = Location::line(inquiry.locator.settings.display_path(&location.file), location.line);
            }
            inquiry.history.launches
        });
        let is_bare = self.position.is_none() && code.described(SiteId(0)).is_none();
        let advice =
            is_bare.then(|| format!("`{kernel}` has no debug information, so no variables; compile it with -G."));
        self.position = Some(position);
        let (grid, block, thread) = (launch.grid, launch.block, position.thread);
        let focus = Thread { block: unflatten(thread.block, grid), thread: unflatten(thread.thread.into(), block) };
        let remarks = remark.into_iter().chain(advice).collect();
        Ok(Reply::Halted(Halt { reason, launch: number, kernel, grid, block, focus, frames, remarks }.into()))
    }
}

fn device_frame(scope: Scope, paused: &Paused, lane: usize) -> Frame {
    let lanes = Lanes { paused, lanes: &[lane], depth: scope.level.depth, are_running: false };
    let argument = |(name, operand): Named| {
        let is_single = |own: &Operand| own.ty().is_some_and(|ty| ty.number().is_some());
        let shown = operand.ok().filter(is_single).and_then(|operand| operand.show(&lanes, None).ok());
        format!("{name}={}", shown.filter(|text| text.len() <= LONGEST_ARGUMENT).unwrap_or("...".into()))
    };
    let arguments: Vec<String> = scope.variables(true).unwrap_or_default().into_iter().map(argument).collect();
    let Level { function, location, .. } = scope.level.clone();
    Frame { function, arguments: arguments.join(", "), location: Some(location), is_host: false }
}
