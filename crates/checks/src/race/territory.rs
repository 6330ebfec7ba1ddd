//! Shows that no two blocks share a byte of an object, where each keeps to its own stretch or tile of it. That takes a
//! rectangle for each run of blocks, where bitmaps take a bit for each word.

use emulator::{Layout, Pattern};

/// Past this many separate rectangles, comparing them costs more than bitmaps would.
const MAX_SETTLED: usize = 2048;

/// The first and last position along one axis.
#[derive(Clone, Copy, PartialEq)]
struct Side(u64, u64);

impl Side {
    fn meets(self, other: Self) -> bool {
        self.0 <= other.1 && other.0 <= self.1
    }

    fn adjoins(self, other: Self) -> bool {
        self.1 + 1 == other.0 || other.1 + 1 == self.0
    }

    fn hull(self, other: Self) -> Self {
        Self(self.0.min(other.0), self.1.max(other.1))
    }
}

/// Bytes of an object that is seen as rows of one length.
#[derive(Clone, Copy)]
struct Rectangle {
    rows: Side,
    columns: Side,
}

impl Rectangle {
    fn meets(self, other: Self) -> bool {
        self.rows.meets(other.rows) && self.columns.meets(other.columns)
    }

    fn lines_up(self, other: Self) -> bool {
        self.rows == other.rows || self.columns == other.columns
    }

    fn adjoins(self, other: Self) -> bool {
        self.lines_up(other) && (self.rows.adjoins(other.rows) || self.columns.adjoins(other.columns))
    }

    fn hull(self, other: Self) -> Self {
        Self { rows: self.rows.hull(other.rows), columns: self.columns.hull(other.columns) }
    }
}

/// For a pattern of several rows with gaps between them, the distance from one row to the next.
fn pitch_of(pattern: &Pattern, [width, height]: [u64; 2]) -> Option<u64> {
    let Layout::Strided { dx, dy, .. } = pattern.layout() else { return None };
    let (dx, dy, size) = (dx.unsigned_abs(), dy.unsigned_abs(), u64::from(pattern.size()));
    let (pitch, row) = if dx < dy { (dy, dx * (width - 1) + size) } else { (dx, dy * (height - 1) + size) };
    (height > 1 && row < pitch).then_some(pitch)
}

/// Where one core's blocks have been in one object.
#[derive(Default)]
pub(crate) struct Territory {
    /// From the first access. With `None`, the object is one long row.
    pitch: Option<u64>,
    /// The latest block, and the rectangle around its accesses.
    latest: Option<(u64, Rectangle)>,
    /// The last of some blocks in a row before it, and the rectangle around all theirs.
    run: Option<(u64, Rectangle)>,
    settled: Vec<Rectangle>,
    /// Two blocks may share a byte.
    pub contested: bool,
}

impl Territory {
    /// `shape` is the block's width and its number of rows.
    #[inline]
    pub fn claim(&mut self, pattern: &Pattern, shape: [u64; 2], block: u64) {
        if self.latest.is_none() && self.run.is_none() {
            self.pitch = pitch_of(pattern, shape);
        }
        let area = self.rectangle_around(pattern, shape);
        match &mut self.latest {
            Some((latest, around)) if *latest == block => *around = around.hull(area),
            _ => {
                self.end_block();
                self.latest = Some((block, area));
            }
        }
    }

    #[inline]
    fn rectangle_around(&self, pattern: &Pattern, shape: [u64; 2]) -> Rectangle {
        let (span, size) = (pattern.span(), u64::from(pattern.size()));
        let corners = self.corners(span.start, span.end - 1);
        // A strided pattern's span runs from one corner to the opposite one, so only rows that wrap leave those columns.
        let is_tight = pattern.ascends() || matches!(pattern.layout(), Layout::Strided { .. });
        let is_upright = || corners.columns.0 <= corners.columns.1 && pitch_of(pattern, shape) == self.pitch;
        if is_tight && (corners.rows.0 == corners.rows.1 || is_upright()) {
            return corners;
        }
        let lanes = pattern.lanes().iter().map(|lane| {
            let area = self.corners(pattern.offset(lane), pattern.offset(lane) + size - 1);
            if area.rows.0 == area.rows.1 { area } else { Rectangle { columns: Side(0, u64::MAX - 1), ..area } }
        });
        lanes.reduce(Rectangle::hull).unwrap_or(corners)
    }

    #[inline]
    fn corners(&self, first: u64, last: u64) -> Rectangle {
        match self.pitch {
            Some(pitch) => {
                Rectangle { rows: Side(first / pitch, last / pitch), columns: Side(first % pitch, last % pitch) }
            }
            None => Rectangle { rows: Side(0, 0), columns: Side(first, last) },
        }
    }

    fn area_of(&self, block: u64) -> Option<Rectangle> {
        self.latest.filter(|(latest, _)| *latest == block).map(|(_, area)| area)
    }

    /// Whether copies of the block's area, a step apart, would stay clear of each other.
    pub fn can_repeat(&self, block: u64, step: i64) -> bool {
        let is_clear = |Rectangle { columns, .. }| self.pitch.is_none() && columns.1 - columns.0 < step.unsigned_abs();
        self.area_of(block).is_none_or(is_clear)
    }

    /// Claims such copies for the `blocks` blocks that follow.
    pub fn repeat(&mut self, block: u64, step: i64, blocks: u64) {
        let Some(area) = self.area_of(block) else { return };
        let moved = |by: i64| Side(area.columns.0.wrapping_add_signed(by), area.columns.1.wrapping_add_signed(by));
        self.end_block();
        self.latest = Some((block + 1, Rectangle { columns: moved(step).hull(moved(step * blocks as i64)), ..area }));
        self.end_block();
        self.run = self.run.map(|(_, run)| (block + blocks, run));
    }

    fn end_block(&mut self) {
        let Some((block, area)) = self.latest.take() else { return };
        self.contested |= self.run.is_some_and(|(_, run)| run.meets(area));
        match self.run.replace((block, area)) {
            Some((last, run)) if last + 1 == block && run.lines_up(area) => self.run = Some((block, run.hull(area))),
            Some((_, run)) => self.settle(run),
            None => {}
        }
    }

    fn settle(&mut self, area: Rectangle) {
        self.contested = self.contested
            || self.settled.len() >= MAX_SETTLED
            || self.settled.iter().any(|settled| settled.meets(area));
        match self.settled.last_mut() {
            Some(last) if last.adjoins(area) => *last = last.hull(area),
            _ => self.settled.push(area),
        }
    }

    /// Call it when the core's last block has ended.
    pub fn close(&mut self) {
        self.end_block();
        if let Some((_, run)) = self.run.take() {
            self.settle(run);
        }
    }

    /// Takes in another core's. Both are closed.
    pub fn absorb(&mut self, other: Self) {
        if self.settled.is_empty() {
            *self = other;
        } else {
            self.contested |= other.contested || other.pitch != self.pitch;
            other.settled.into_iter().for_each(|area| self.settle(area));
        }
    }
}
