//! Decides who has to judge an access: no one, the screen, the block's epoch, its table of owners, or a shadow.

use super::detector::{Block, Detector, SHARED, touches};
use super::epoch::Admission;
use super::marks::{self, Standing};
use super::phases::Verdict;
use super::shadow::{Context, KEPT_READERS, Touch};
use super::{Missing, Needs, Scrutiny};
use emulator::{Access, Object, Objection, Reason, Region, Shortcut, Strength};

/// With this many blocks, a run that is given up in the first costs little.
const WORTH_ANOTHER_RUN: u64 = 16;

/// Where an access goes on to, after the screen.
pub(super) struct Route {
    pub region: u64,
    /// No other block's accesses have to be held against it there.
    pub is_own: bool,
    pub is_tracked: bool,
}

impl Detector<'_> {
    /// Has an access judged as what it amounts to.
    #[inline]
    pub(super) fn take(&mut self, access: &Access, objections: &mut Vec<Objection>) {
        if self.needs.shadow {
            return self.judge(access, objections);
        }
        let mark;
        let standing = match access.region {
            region if !self.known.is_empty() && self.known.has_tolerated(Some(region)) => marks::among_peeks(access),
            _ if !self.needs.marks => Standing::Itself,
            Region::Global(object) if object.is_grid_workspace() => Standing::Itself,
            Region::Global(object) => self.screen.standing(object, access),
            Region::Shared { variable, .. } => self.block.marks.admit(variable.into(), access),
        };
        let access = match standing {
            Standing::Itself => access,
            Standing::Atomic => {
                self.screen.shortcuts.note(Shortcut::Mark);
                mark = marks::as_atomic(access);
                &mark
            }
            Standing::Doubted => return self.want(Scrutiny::Precise),
        };
        if self.block.echoes.has(access) && self.block.flights.is_empty() {
            return self.screen.shortcuts.note(Shortcut::Echo);
        }
        let was_in_doubt = self.is_in_doubt();
        self.judge(access, objections);
        if !was_in_doubt && self.is_in_doubt() {
            self.screen.marks_may_help = marks::value_of(access).is_some();
        }
    }

    #[inline]
    fn is_in_doubt(&self) -> bool {
        self.wanted.shadow || self.screen.wanted.shadow
    }

    #[inline]
    pub(super) fn route(&mut self, access: &Access) -> Route {
        let precise = self.needs.scrutiny == Scrutiny::Precise;
        let known = if self.known.is_empty() { None } else { self.known.weight_in(access.region) };
        match access.region {
            Region::Shared { rank, variable } => {
                let region = SHARED | u64::from(rank) << 32 | u64::from(variable);
                Route { region, is_own: !self.clustered, is_tracked: known.is_none() }
            }
            Region::Global(object) => {
                // A race within blocks is known, but one between them would have another cure.
                let is_settled = known >= Some(Missing::GridOrder.weight()) || self.is_grid_barrier(object, access);
                let is_tracked = !is_settled
                    && self.screen.mark(object, access, self.block.clocks.block.index, &self.geometry)
                    && (precise || !access.congruent && known.is_none());
                Route { region: object.id(), is_own: !precise, is_tracked }
            }
        }
    }

    #[inline]
    fn is_grid_barrier(&mut self, object: &Object, access: &Access) -> bool {
        let Some(phases) = &mut self.phases else { return false };
        match phases.note(&mut self.block.passage, access, object.is_grid_workspace()) {
            Verdict::Fine => {}
            Verdict::PhaseEnded => self.screen.end_phase(&self.geometry),
            Verdict::Irregular => self.want(Scrutiny::Precise),
        }
        object.is_grid_workspace()
    }

    pub(super) fn may_skip_reads(&self) -> bool {
        self.needs.scrutiny == Scrutiny::Guess && !self.needs.every_read
    }

    pub(super) fn want(&mut self, scrutiny: Scrutiny) {
        self.wanted = self.wanted.and(Needs::of(scrutiny));
    }

    /// Moves a region's history from the epoch to the block's owners or its own shadow.
    pub(super) fn spill(&mut self, region: u64) {
        let Block { epoch, owners, own, clocks, .. } = &mut *self.block;
        let whole = epoch.spill(region, &self.geometry, |pattern, end, context| {
            if self.needs.shadow {
                let context = own.shadow.context(*context);
                // A cell has room for only a few of the threads that read it together.
                let is_among_first = |touch: &Touch| {
                    let before = pattern.lanes().word(touch.thread / 32) & !(u32::MAX << (touch.thread % 32));
                    !pattern.is_broadcast() || before.count_ones() < KEPT_READERS
                };
                touches(region, pattern, context)
                    .filter(is_among_first)
                    .for_each(|touch| _ = own.shadow.touch(&touch, clocks, &|_| true));
            } else {
                self.wanted.shadow |= !owners.admit(region, (pattern, end), context, clocks);
            }
        });
        if !whole {
            self.wanted.every_read = true;
        }
    }

    /// Whether an access needs no look at a shadow. A run without shadows that finds it needs them asks for another.
    #[inline]
    pub(super) fn is_cleared_cheaply(
        &mut self,
        access: &Access,
        context: &Context,
        (region, is_own): (u64, bool),
        is_tracked: bool,
    ) -> bool {
        if self.options.exact {
            return false;
        } else if self.has_agents {
            return !is_tracked;
        }
        // A lone thread can race only with its own asynchronous copies, and those bring in the shadow.
        let is_alone = self.geometry.threads == 1 && !self.needs.shadow;
        let mut is_cleared = !is_tracked || is_alone;
        if !is_cleared && is_own {
            let guesses = self.may_skip_reads();
            match self.block.epoch.admit(region, access.pattern, context, &self.geometry, guesses) {
                Admission::Safe => {
                    self.screen.shortcuts.note(Shortcut::Epoch);
                    is_cleared = true;
                }
                _ => {
                    let is_news = !self.needs.scatters && !self.needs.rewrites && !self.needs.shadow;
                    if is_news && self.launch.blocks() >= WORTH_ANOTHER_RUN && self.screen.is_output(region) {
                        (self.wanted.scatters, self.wanted.bitmaps) = (true, true);
                    }
                    self.spill(region);
                }
            }
        }
        if self.needs.shadow {
            return is_cleared;
        }
        if !is_cleared {
            let Block { owners, clocks, echoes, .. } = &mut *self.block;
            // Between the phases of a cooperative launch, the screen forgets.
            if self.phases.is_none() {
                echoes.remember(access);
            }
            self.screen.shortcuts.note(Shortcut::Owners);
            self.wanted.shadow |= !owners.admit(region, (access.pattern, access.pattern.span().end), context, clocks);
        }
        // A lone thread has no owners in which a copy could land.
        self.wanted.shadow |= is_alone && access.order.strength == Strength::Async;
        true
    }
}
