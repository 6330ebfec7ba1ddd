//! Events: points in a stream that other streams and the host can wait for.

use crate::capture::Position;
use crate::clock::Clock;
use crate::status::check_flags;
use crate::{Handle, Result, Runtime, Status, Work};
use std::time::Instant;

const DISABLE_TIMING: u32 = 2;
const INTERPROCESS: u32 = 4;
/// Of a record or a wait under capture: make it a node of the graph.
const EXTERNAL: u32 = 1;

const CAPTURED: &str = "the event was last recorded in a stream that was being captured";

#[derive(Default)]
pub(crate) struct Event {
    pub device: usize,
    pub clock: Clock,
    pub captured: Option<Position>,
    timed: bool,
    recorded: Option<Instant>,
}

impl Runtime {
    pub fn create_event(&mut self, flags: u32) -> Result<Handle> {
        self.usable()?;
        check_flags(flags, 7)?;
        let timed = flags & DISABLE_TIMING == 0;
        let consistent = flags & INTERPROCESS == 0 || !timed;
        Status::INVALID_VALUE.unless(consistent, "`cudaEventInterprocess` needs `cudaEventDisableTiming`")?;
        Ok(self.events.add(Event { device: self.thread.device, timed, ..Event::default() }))
    }

    pub fn destroy_event(&mut self, event: Handle) -> Result {
        self.usable()?;
        self.report_unanswered(Some(event));
        self.queries.forget(event);
        self.events.remove(event).map(drop)
    }

    pub fn record_event(&mut self, event: Handle, stream: Handle, flags: u32) -> Result {
        check_flags(flags, EXTERNAL)?;
        let stream = self.resolve_stream(stream)?;
        let same_device = self.events.get(event)?.device == self.streams.table.get(stream)?.device;
        Status::INVALID_HANDLE.unless(same_device, "the event and the stream belong to different devices")?;
        let is_captured = self.is_captured(stream)?;
        Status::ILLEGAL_STATE.unless(is_captured || flags != EXTERNAL, "`cudaEventRecordExternal` needs a capture")?;
        self.report_unanswered(Some(event));
        if is_captured && flags != EXTERNAL {
            self.events.get_mut(event)?.captured = self.streams.table.get(stream)?.capture.clone();
            return Ok(());
        }
        self.submit(stream, Work::Record(event))
    }

    pub(crate) fn run_record(&mut self, event: Handle, clock: &Clock) -> Result {
        let event = self.events.get_mut(event)?;
        (event.clock, event.recorded, event.captured) = (clock.clone(), Some(Instant::now()), None);
        Ok(())
    }

    pub fn wait_for_event(&mut self, stream: Handle, event: Handle, flags: u32) -> Result {
        check_flags(flags, EXTERNAL)?;
        let stream = self.resolve_stream(stream)?;
        let is_allowed = flags != EXTERNAL || self.is_captured(stream)?;
        Status::INVALID_VALUE.unless(is_allowed, "`cudaEventWaitExternal` needs a capture")?;
        let Event { captured, recorded, .. } = self.events.get(event)?;
        let recorded = recorded.is_some();
        if let Some(position) = captured.clone().filter(|position| self.captures.contains_key(&position.capture)) {
            return self.join_capture(stream, position);
        }
        match self.is_captured(stream)? && flags != EXTERNAL {
            true if recorded => {
                Err(self.spoil_capture(stream, Status::CAPTURE_ISOLATION, "the event was recorded outside the capture"))
            }
            true => Ok(()),
            false => self.submit(stream, Work::Wait(event)),
        }
    }

    /// The work before an event, and its device.
    fn work_before(&mut self, event: Handle) -> Result<(Clock, usize)> {
        let Event { device, clock, captured, .. } = self.events.get(event)?;
        match captured {
            Some(position) => Err(self.spoil(position.capture, Status::CAPTURED_EVENT, CAPTURED)),
            None => Ok((clock.clone(), *device)),
        }
    }

    pub fn synchronize_event(&mut self, event: Handle) -> Result {
        let (work, device) = self.work_before(event)?;
        self.wait_for(&work, device)
    }

    pub fn query_event(&mut self, event: Handle) -> Result {
        let (work, device) = self.work_before(event)?;
        self.query(event, &work, device)
    }

    pub fn elapsed_milliseconds(&mut self, start: Handle, end: Handle) -> Result<f32> {
        self.usable()?;
        let time = |event: Handle, role: &str| match self.events.get(event)? {
            Event { captured: Some(_), .. } => Err(Status::CAPTURED_EVENT.because(CAPTURED)),
            Event { timed: true, recorded: Some(time), .. } => Ok(*time),
            Event { timed: true, .. } => {
                Err(Status::INVALID_HANDLE.because(format!("the {role} event was never recorded")))
            }
            _ => {
                Err(Status::INVALID_HANDLE.because(format!("the {role} event was made with `cudaEventDisableTiming`")))
            }
        };
        let (from, to) = (time(start, "start")?, time(end, "end")?);
        let (mut work, device) = self.work_before(end)?;
        work.join(&self.work_before(start)?.0);
        self.ready()?;
        self.queries.unanswered.retain(|(asked, _)| *asked != end);
        if !self.timeline.host.includes(&work) && !self.queries.is_idle() {
            if !self.is_polling(end, &work, usize::MAX) {
                let call = self.call();
                self.queries.unanswered.push((end, call));
                return Err(Status::NOT_READY.quietly());
            }
            self.wait_for(&work, device)?;
        }
        let remark = "the times between events are the emulator's, and say nothing about a GPU's";
        self.findings.remark_once(remark, report::Event::Note);
        Ok(((to - from).as_secs_f32() - (from - to).as_secs_f32()) * 1e3)
    }
}
