//! One launch under the debugger: its state, and the requests that change that.

use crate::code::Code;
use crate::motion::{Ahead, Mover};
use crate::tape::{Position, Tape, refusal};
use crate::triggers::{Hit, Placed, Triggers, Watch};
use crate::{Debuggee, findings, focus};
use emulator::{Camera, Control, Launch, ThreadId, Timeline};
use explain::why::Inquiry;
use explain::words::unflatten;
use model::HostCall;
use report::debug::{Breakpoint, Line, Motion, Placement, Reason, Reply, Request, Stride, Trigger};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

struct Found {
    position: Position,
    id: u64,
    has_stopped: bool,
}

pub struct Session<'s> {
    pub code: Arc<Code>,
    pub launch: &'s Launch,
    pub call: &'s HostCall,
    debuggee: &'s mut dyn Debuggee,
    line: Line,
    /// Made when it is first needed, since it copies all memory.
    tape: Option<Tape>,
    /// `None` before the first stop.
    pub position: Option<Position>,
    /// The last lane for which a breakpoint has been reported at this moment.
    reported: Option<usize>,
    /// Where `continue` goes on from, after a finding that lay behind it.
    detour: Option<(Position, Option<usize>)>,
    /// By site.
    breakpoints: Vec<Vec<Placed>>,
    watches: &'s mut Vec<Watch>,
    /// `None` until the launch has been checked.
    findings: Option<Vec<Found>>,
}

impl<'s> Session<'s> {
    pub fn new(
        code: Arc<Code>,
        launch: &'s Launch,
        call: &'s HostCall,
        watches: &'s mut Vec<Watch>,
        debuggee: &'s mut dyn Debuggee,
        line: Line,
    ) -> Self {
        let (tape, position, reported, detour, breakpoints, findings) = Default::default();
        Session { code, launch, call, debuggee, line, tape, position, reported, detour, breakpoints, watches, findings }
    }

    pub fn serve(mut self) {
        while let Some(request) = self.next_request() {
            let reply = self.obey(request).unwrap_or_else(Reply::Refused);
            if self.line.send(&reply).is_none() || matches!(reply, Reply::LaunchOver { .. }) {
                break;
            }
        }
        if self.findings.is_none() {
            self.debuggee.check();
        }
    }

    /// A pause has had its effect, or has come too late for one.
    fn next_request(&mut self) -> Option<Request> {
        std::iter::from_fn(|| self.line.receive()).find(|request| !matches!(request, Request::Pause))
    }

    pub fn inquire<T>(&mut self, ask: impl FnOnce(Inquiry) -> T) -> T {
        let (mut ask, mut result) = (Some(ask), None);
        self.debuggee.inquire(&mut |inquiry| result = ask.take().map(|ask| ask(inquiry)));
        result.expect("the runtime calls it once")
    }

    pub fn tape(&mut self) -> Result<&mut Tape, String> {
        if self.tape.is_none() {
            let (launch, code) = (self.launch.clone(), self.code.clone());
            let timeline = self.inquire(|inquiry| {
                let start = inquiry.history.latest_start().ok_or("the launch's memory is too large to keep")?;
                // The launch changes nothing that it cannot reach, but the user may want to look at that too.
                let (mut start, module) = (start.clone(), code.kernel.module());
                let variables = module.units().iter().flat_map(|unit| &unit.variables);
                let mut bases: Vec<u64> =
                    variables.filter_map(|own| Some(module.variable(&own.name)?.base())).collect();
                bases.extend((inquiry.allocations)().iter().filter(|own| own.freed.is_none()).map(|own| own.base));
                inquiry.memory.lend(&mut |memory| Camera::default().add(&mut start, bases.iter().copied(), memory));
                Timeline::new(launch.clone(), start, inquiry.locator.settings.seed).map_err(refusal)
            })?;
            self.tape = Some(Tape { launch, timeline });
        }
        self.tape.as_mut().ok_or_else(String::new)
    }

    /// Runs some of the launch, in a way that Ctrl-C can stop.
    fn attend<T>(&mut self, run: impl FnOnce(&mut Mover) -> Result<T, String>) -> Result<T, String> {
        self.tape()?;
        let (mut run, mut result) = (Some(run), None);
        let Session { tape: Some(tape), code, breakpoints, watches, findings, debuggee, line, .. } = self else {
            return Err(String::new());
        };
        debuggee.attend(&mut |control: &Control| {
            let triggers = Triggers { code, breakpoints, watches, unsettled: Vec::new() };
            let mut mover = Mover { tape, triggers, control, line, heeds_faults: findings.is_none() };
            result = run.take().map(|run| run(&mut mover));
            control.interrupt.store(false, Relaxed);
        });
        result.expect("the runtime calls it once")
    }

    fn obey(&mut self, request: Request) -> Result<Reply, String> {
        match request {
            Request::Break { breakpoints, frame } => Ok(Reply::Placed(self.place(&breakpoints, frame))),
            Request::Move(motion) => self.go(motion),
            Request::Focus { block, thread } => self.focus(block, thread),
            Request::Evaluate { frame, expression, format } => self.evaluate(frame, &expression, format),
            Request::Expand { frame, expression } => self.expand(frame, &expression),
            Request::Variables { frame, parameters, locals } => self.variables(frame, parameters, locals),
            Request::Lanes { frame, expression } => self.lanes(frame, &expression),
            Request::Why { frame, expression } => self.why(frame, &expression),
            Request::Heed(_) | Request::Pause => Err("no motion is under way".into()),
        }
    }

    fn place(&mut self, all: &[Breakpoint], frame: usize) -> Vec<Placement> {
        let (code, mut placements) = (self.code.clone(), Vec::new());
        self.breakpoints = (0..code.sites()).map(|_| Vec::new()).collect();
        self.watches.iter_mut().for_each(|watch| watch.is_enabled = false);
        for Breakpoint { number, trigger, condition } in all {
            let mut placement = Placement { number: *number, location: None, problem: None };
            if let Trigger::Watch(expression) = trigger {
                placement.problem = self.watch(*number, expression, condition, frame).err();
                placements.push(placement);
                continue;
            }
            for (site, location) in self.inquire(|inquiry| code.marks_for(trigger, inquiry.locator.settings)) {
                let condition = condition.as_ref().map(|text| self.condition(site, text));
                placement.problem = placement.problem.or(condition.clone().and_then(Result::err));
                placement.location = Some(self.shortened(location));
                self.breakpoints[site.0 as usize].push(Placed { number: *number, condition });
            }
            placements.extend(placement.location.is_some().then_some(placement));
        }
        placements
    }

    /// One that was set before the program stopped is evaluated at the start of each launch, until it names memory.
    fn watch(&mut self, number: u32, expression: &str, condition: &Option<String>, frame: usize) -> Result<(), String> {
        if self.watches.iter().all(|watch| watch.number != number) {
            let code = self.code.clone();
            let position = match self.position {
                Some(position) => position,
                None => focus::entry(self.tape()?, &code)?.ok_or("the kernel has no lines")?,
            };
            let watch =
                self.with_operand(position, frame, expression, |operand, lanes, _| Watch::on(number, operand, lanes))?;
            self.watches.push(watch);
        }
        for watch in self.watches.iter_mut().filter(|watch| watch.number == number) {
            (watch.is_enabled, watch.condition) = (true, condition.clone());
        }
        Ok(())
    }

    fn focus(&mut self, block: Option<[u32; 3]>, thread: Option<[u32; 3]>) -> Result<Reply, String> {
        let from = self.position.ok_or("no thread is in focus")?;
        let linear = |noun: &str, point: Option<[u32; 3]>, now: u64, extent: [u32; 3]| {
            let [x, y, z] = point.unwrap_or(unflatten(now, extent)).map(u64::from);
            let [width, height, depth] = extent.map(u64::from);
            let is_inside = x < width && y < height && z < depth;
            is_inside
                .then(|| (z * height + y) * width + x)
                .ok_or(format!("the launch has no {noun} ({x},{y},{z}); they are ({width},{height},{depth})"))
        };
        let block = linear("block", block, from.thread.block, self.launch.grid)?;
        let thread = linear("thread", thread, from.thread.thread.into(), self.launch.block)? as u32;
        let hit = self.attend(|mover| {
            focus::switch(mover.tape, mover.triggers.code, from, ThreadId { block, thread }, mover.control)
        })?;
        if hit.position.moment != from.moment {
            (self.reported, self.detour) = (None, None);
        }
        self.halt(hit)
    }

    fn go(&mut self, Motion { stride, is_reverse }: Motion) -> Result<Reply, String> {
        let goes_on = stride == Stride::Continue && !is_reverse;
        let (from, reported) = match self.detour.take().filter(|_| goes_on) {
            Some((position, reported)) => (Some(position), reported),
            None => (self.position, self.reported),
        };
        let hit = match from {
            Some(from) if is_reverse => Some(self.attend(|mover| mover.back(from, stride))?),
            _ => loop {
                let ahead = match from {
                    Some(from) if !goes_on => self.attend(|mover| mover.step(from, stride))?,
                    None if self.runs_freely() => Ahead::End,
                    _ => self.attend(|mover| mover.onward(from, reported))?,
                };
                match ahead {
                    Ahead::Hit(hit) => break Some(hit),
                    Ahead::Fault => self.check(),
                    Ahead::End => {
                        self.check();
                        break None;
                    }
                }
            },
        };
        let finding = if is_reverse { None } else { self.finding_before(from, hit.as_ref(), goes_on) };
        if let Some(finding) = &finding {
            self.detour = from.filter(|from| finding.position.moment < from.moment).map(|from| (from, reported));
        }
        let Some(hit) = finding.or(hit) else {
            let expired = self.watches.extract_if(.., |watch| !watch.outlasts_launch()).map(|watch| watch.number);
            return Ok(Reply::LaunchOver { expired: expired.collect() });
        };
        self.reported = matches!(hit.reason, Reason::Breakpoint(_) if goes_on).then(|| hit.position.lane());
        self.halt(hit)
    }

    /// A launch that nothing could stop in is only checked, which is faster.
    fn runs_freely(&self) -> bool {
        let is_watched = self.watches.iter().any(|watch| watch.is_enabled);
        !is_watched && self.breakpoints.iter().all(Vec::is_empty) && !self.line.is_ready()
    }

    /// The first finding on the way to a hit. `continue` also goes back for one that was known too late, such as a race.
    fn finding_before(&mut self, from: Option<Position>, hit: Option<&Hit>, goes_on: bool) -> Option<Hit> {
        let (start, end) = (from.map(|own| own.moment), hit.map(|hit| hit.position.moment));
        let is_due = |own: &&mut Found| {
            let is_ahead = Some(own.position.moment) > start;
            (is_ahead || goes_on && !own.has_stopped) && end.is_none_or(|end| own.position.moment <= end)
        };
        let first = self.findings.iter_mut().flatten().filter(is_due).min_by_key(|own| own.position.moment)?;
        first.has_stopped = true;
        Some(Hit::new(first.position, Reason::Finding(first.id)))
    }

    /// Runs the launch for the program, unless it has been.
    fn check(&mut self) {
        if self.findings.is_some() {
            return;
        }
        let mut faults = self.debuggee.check();
        self.findings = Some(Vec::new());
        if faults.is_empty() {
            return;
        }
        let ids = faults.iter().map(|(_, id)| *id).collect();
        let Some(Request::Heed(ids)) = self.line.send(&Reply::Found(ids)).and_then(|()| self.next_request()) else {
            return;
        };
        faults.retain(|(_, id)| ids.contains(id));
        let found = self.attend(|mover| {
            let find = |(fault, id): &(_, u64)| {
                Some(Found {
                    position: findings::position_of(fault, mover.tape, mover.control)?,
                    id: *id,
                    has_stopped: false,
                })
            };
            Ok(faults.iter().filter_map(find).collect())
        });
        self.findings = Some(found.unwrap_or_default());
    }
}
